"""Looking up assets, their consumers and their past events."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial

from stillair.documents import Payload
from stillair.engine.serialized import AssetSchedule
from stillair.errors import NotFoundError
from stillair.events.assets import AssetEvent, AssetSelector, SerializedAsset, normalize_uri
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.partitions import UnmappableKeyError, place
from stillair.records.dags import AssetLink, DagHead, bucket_owner, dag_key, link_owner
from stillair.records.events import LogEntry, history_by_key
from stillair.records.keys import HIGHEST, Key, Kind, part, stamp
from stillair.records.reading import Reader


class AssetDirectory:
    """Finds assets and their consumers. It caches what it reads, so make one for each piece of work."""

    def __init__(self, store: Reader) -> None:
        self._store = store
        self._links: dict[str, list[AssetLink]] = {}

    def resolve(self, label: str) -> SerializedAsset:
        """The asset with this name or, failing that, this URI."""
        if not self._links_of(link_owner(label)):
            with suppress(ValueError):  # It is no URI.
                label = normalize_uri(label)
        links = self._links_of(link_owner(label))
        if not links:
            raise NotFoundError(
                f"No published DAG names the asset {label!r}. Give an asset's name or URI exactly as a DAG "
                "writes it, or publish that DAG first."
            )
        defined = {asset.name: asset for link in reversed(links) for asset in link.assets}
        if label in defined:
            return defined[label]
        if len(defined) > 1:
            raise NotFoundError(
                f"The URI {label!r} belongs to several assets: {', '.join(sorted(defined))}. Give the name."
            )
        # With only an `Asset.ref` to go by, the one label is both name and URI.
        return next(iter(defined.values()), SerializedAsset(name=label, uri=label))

    def find(self, selector: AssetSelector) -> SerializedAsset | None:
        if selector.asset or selector.alias:
            return selector.asset
        try:
            return self.resolve(selector.label)
        except NotFoundError:
            return None

    def consumers(self, event: AssetEvent) -> list[str]:
        owners = [link_owner(event.asset.name), link_owner(event.asset.uri)]
        owners += [link_owner(alias, is_alias=True) for alias in event.aliases]
        return sorted({link.dag_id for owner in owners for link in self._links_of(owner) if link.consumes})

    def is_watched(self, bucket: str) -> bool:
        return bool(self._links_of(bucket_owner(bucket)))

    def watchers_of(self, bucket: str, object_key: str | None = None) -> list[SerializedS3Watcher]:
        """The current watchers of a bucket or, given a key, of that object."""

        def applies(watcher: SerializedS3Watcher) -> bool:
            return watcher.bucket == bucket and (object_key is None or watcher.watches(object_key))

        links = [link for link in self._links_of(bucket_owner(bucket)) if any(map(applies, link.watchers))]
        heads = self._store.db.get_all(DagHead, [dag_key(link.dag_id) for link in links])
        dags = (self._store.dag(head.version.dag_hash) for head in heads if not head.is_retired)
        distinct = {each.to_json(): each for dag in dags for each in dag.watchers if applies(each)}
        return list(distinct.values())

    def _links_of(self, owner: str) -> list[AssetLink]:
        if owner not in self._links:
            self._links[owner] = list(self._store.db.records(AssetLink, Kind.LINK, owner))
        return self._links[owner]


def past_events(
    store: Reader,
    selector: AssetSelector,
    after: datetime | None,
    before: datetime | None,
    ascending: bool,
    limit: int | None,
    partition_key: str | None = None,
) -> list[AssetEvent]:
    asset = AssetDirectory(store).find(selector)
    owner = link_owner(asset.name if asset else selector.label, is_alias=selector.alias is not None)
    low, high = stamp(after) if after else "", (stamp(before) if before else "") + HIGHEST
    if low > high:
        return []
    entries: Iterable[LogEntry]
    if partition_key is None:
        entries = map(LogEntry.from_item, store.db.items(Kind.LOG, owner, low, high, ascending, limit))
    else:
        start = f"{part(partition_key)}#"
        keys = store.db.listed(
            Kind.LOG.table, history_by_key(owner), start + low, start + high, ascending, limit
        )
        entries = [each for each in store.db.get_all(LogEntry, keys) if each.partition_key == partition_key]
    return load_events(store, (entry.event for entry in entries))


def newest_with_key(store: Reader, schedule: AssetSchedule, partition_key: str) -> list[Key]:
    """Each asset's newest entry with this key. Empty unless those that are left meet the condition."""
    directory, selectors = AssetDirectory(store), list(schedule.condition.selectors())

    def newest(asset: SerializedAsset | None) -> list[Key]:
        if not (asset and (mapper := schedule.built_in_mapper(asset.name, asset.uri))):
            return []
        try:
            place(mapper, partition_key, None)
        except UnmappableKeyError:
            return []
        group, prefix = history_by_key(link_owner(asset.name)), f"{part(partition_key)}#"
        return store.db.listed_under(Kind.LOG.table, group, prefix, ascending=False, limit=1)

    found = store.parallel([partial(newest, directory.find(each)) for each in selectors])
    is_met = schedule.condition.holds(lambda each: bool(found[selectors.index(each)]))
    return sorted({key for keys in found for key in keys}) if is_met else []


def latest_entries(store: Reader, owner: str, limit: int) -> list[LogEntry]:
    """The latest entries in an asset's or an alias's history, newest first."""
    return list(map(LogEntry.from_item, store.db.items(Kind.LOG, owner, ascending=False, limit=limit)))


def load_events(store: Reader, payloads: Iterable[Payload]) -> list[AssetEvent]:
    return store.parallel([partial(store.blobs.document, AssetEvent, each) for each in payloads])
