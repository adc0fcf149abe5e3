"""A DAG's published versions, and the file that each was made from."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Literal

from stillair.errors import NotFoundError
from stillair.folders import zipped
from stillair.records.dags import DagHead, PublishedVersion, Version, version_key
from stillair.records.keys import Kind
from stillair.records.sources import Source, bundle_under, source_key, version_in_force
from stillair.secrets.masking import masked
from stillair.store.stack import Store
from stillair.yaml_reader import is_document
from stillair.yaml_reader.hiding import without_secrets

# "changed": the DAG's own file, or what it loads as. "rebundled": only other files, such as a helper module.
VersionChange = Literal["added", "changed", "rebundled", "restored"]


def with_changes(history: Sequence[PublishedVersion]) -> list[tuple[PublishedVersion, VersionChange]]:
    """Say how each of a DAG's versions, the oldest first, differs from the one before."""
    return [(each, _change(before, each)) for before, each in zip([None, *history], history, strict=False)]


def changes_in(store: Store, shown: Iterable[PublishedVersion]) -> dict[tuple[str, int], VersionChange]:
    """By DAG id and version number."""
    by_number = {(each.dag_id, each.version.number): each for each in shown}
    wanted = {(dag_id, number - 1) for dag_id, number in by_number if number > 1} - by_number.keys()
    earlier = store.db.get_all(PublishedVersion, [version_key(*each) for each in sorted(wanted)])
    known = by_number | {(each.dag_id, each.version.number): each for each in earlier}
    return {
        (dag_id, number): _change(known.get((dag_id, number - 1)), each)
        for (dag_id, number), each in by_number.items()
    }


def _change(before: PublishedVersion | None, published: PublishedVersion) -> VersionChange:
    if published.restores:
        return "restored"
    if before is None or before.removed_at:
        return "added"
    own = attrgetter("version.dag_hash", "version.file", "file_digest")
    return "rebundled" if own(before) == own(published) else "changed"


class BundlesInForce:
    """The bundles that DAGs' new runs get. Each source is read once, and only under `stillair dev`."""

    def __init__(self, store: Store) -> None:
        self._source = cache(lambda name: store.db.get(Source, source_key(name)))

    def of(self, head: DagHead) -> str:
        return bundle_under(None if head.follows_since is None else self._source(head.source), head)


def has_later_code(store: Store, head: DagHead, version: Version) -> bool:
    return version_in_force(store, head) != version


def publications(
    store: Store, versions: Iterable[tuple[str, Version]]
) -> dict[tuple[str, int], PublishedVersion]:
    """By DAG id and version number, for pairs of a DAG's id and one of its versions."""
    keys = sorted({version_key(dag_id, version.number) for dag_id, version in versions})
    return {(each.dag_id, each.version.number): each for each in store.db.get_all(PublishedVersion, keys)}


def latest_versions(store: Store, dag_id: str, most: int) -> list[PublishedVersion]:
    items = store.db.items(Kind.VERSION, dag_id, ascending=False, limit=most)
    return list(map(PublishedVersion.from_item, items))


def read_version(store: Store, head: DagHead, number: int) -> PublishedVersion:
    is_possible = 1 <= number <= head.version.number
    found = store.db.get(PublishedVersion, version_key(head.dag_id, number)) if is_possible else None
    if found is None:
        raise NotFoundError(
            f"The DAG {head.dag_id!r} has no such version_number. The latest is {head.version.number}."
        )
    return found


def source_text(store: Store, version: Version) -> str | None:
    """The file with recognisable secrets masked, or None if the bundle holds no such file."""
    with zipfile.ZipFile(io.BytesIO(store.blobs.get(version.bundle))) as bundle:
        names, (archive, _, module) = bundle.namelist(), version.file.rpartition("/")
        if version.file in names:
            content = bundle.read(version.file)
        elif archive in names:
            content = zipped.modules_in(bundle.read(archive))[module]
        else:
            return None
    if is_document(version.file):
        return without_secrets(version.file, content)
    return masked(content.decode("utf-8-sig", errors="replace"))
