"""Reading what is stored about many partitions of a DAG or an asset, by ranges of their keys.

It never scans. `tests/calendars/test_requests.py` counts the requests for a year of hours. Keys that do not
begin with the year do not sort by time, so each period may take a query or two of its own. Of a key with over
1,000 events, only those and the newest are read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain, islice
from operator import attrgetter

from stillair.engine.partitions.timelines import LATEST
from stillair.engine.serialized import SerializedDag
from stillair.events.assets import SerializedAsset
from stillair.operations.partitions.subjects import Subject
from stillair.records.assets import load_events
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.dags import DagHead, dag_key, link_owner
from stillair.records.events import LogEntry, history_by_key
from stillair.records.items import Item
from stillair.records.keys import HIGHEST, KEY_PART_BYTES, Kind, part, stamp
from stillair.records.partitions import Partition
from stillair.records.runs import Run, run_key
from stillair.records.staleness import PartitionRef
from stillair.runtime import PARALLEL_REQUESTS
from stillair.store.spans import (
    ITEMS_PER_READ_UNIT,
    Span,
    get_many,
    items_within,
    listed_orders,
    listed_within,
)
from stillair.store.stack import Store

EVERY_KEY: Span = ("", HIGHEST)
EVENTS_OF_A_KEY = 1_000
# `part` ends a key that it has shortened with a tilde and a digest, of this length together.
_SHORTENED_ENDING = len(part("-" * (KEY_PART_BYTES + 1)).lstrip("-"))


@dataclass
class DagPartition:
    """One DAG's partition, and its newest run."""

    dag: SerializedDag
    partition: Partition | None = None
    run: Run | None = None


@dataclass
class Records:
    """All that is stored under one key."""

    stored: list[DagPartition] = field(default_factory=list)
    # When each of the key's unexpired events came.
    event_times: list[datetime] = field(default_factory=list)
    # The name of the newest of them in its asset's history.
    newest_event: str = ""


def some_keys(
    store: Store, subject: Subject, span: Span, limit: int, ascending: bool = True
) -> tuple[list[str], bool]:
    """Return consecutive keys from one end of the span, and whether the span has no others."""
    db, (low, high) = store.db, span

    def names(kind: Kind, dag_id: str, mark: str) -> list[str]:
        items = db.items(kind, dag_id, mark + low, mark + high, ascending, limit)
        return [item.sk.removeprefix(mark) for item in items]

    def logged(asset: SerializedAsset) -> list[str]:
        group = history_by_key(link_owner(asset.name))
        orders = listed_orders(db, "partitions", group, (low, high + HIGHEST), ascending, limit)
        return [order.rpartition("#")[0] for order in orders]

    reads = [partial(logged, asset) for asset in subject.assets]
    for dag in subject.producers:
        reads += [partial(names, Kind.LATEST, dag.dag_id, "")]
        reads += [partial(names, Kind.PARTITION, dag.dag_id, "#")] if dag.assets else []
    pages = store.runtime.parallel(reads)
    keys = sorted({key for key in chain(*pages) if key and low <= key <= high})
    edges = [page[-1] for page in pages if len(page) == limit]
    if edges:
        keys = [key for key in keys if (key <= min(edges) if ascending else key >= max(edges))]
    return keys, not edges


def read_records(
    store: Store, subject: Subject, spans: Sequence[Span], most: int, is_sparse: bool = False
) -> dict[str, Records]:
    """Return the records by key. At most `most` + 1 keys are read from any one DAG or asset."""
    found: dict[str, Records] = defaultdict(Records)
    reader = _Reader(store, most + 1, is_sparse)
    for dag in subject.producers:
        for key, stored in _partitions(reader, dag, spans).items():
            found[key].stored.append(stored)
    producer = subject.name if subject.kind == "dag" else None
    for asset in subject.assets:
        for key, time, name in _events(reader, asset, spans, producer):
            found[key].event_times.append(time)
            found[key].newest_event = max(found[key].newest_event, name)
    return dict(found)


def read_places(store: Store, places: list[PartitionRef]) -> dict[PartitionRef, DagPartition]:
    db = store.db
    found = db.read(key for each in places for key in (each.key, latest_key(*each), dag_key(each.dag_id)))
    latest = {place: found.record(LatestRun, latest_key(*place)) for place in places}
    keys = {
        place: run_key(place.dag_id, each.run_id) for place, each in latest.items() if each and each.run_id
    }
    runs = db.read(keys.values())
    return {
        place: DagPartition(
            store.dag(head.version.dag_hash),
            found.record(Partition, place.key),
            runs.record(Run, keys[place]) if place in keys else None,
        )
        for place in places
        if (head := found.record(DagHead, dag_key(place.dag_id)))
    }


@dataclass(frozen=True)
class _Reader:
    store: Store
    most: int
    # The spans lie all over the history, as days written `01.03.2026` do.
    is_sparse: bool

    def items(self, kind: Kind, dag_id: str, spans: Sequence[Span]) -> Iterator[Item]:
        def read(span: Span, limit: int) -> list[Item]:
            return list(self.store.db.items(kind, dag_id, *span, limit=limit))

        if self.is_sparse:
            return islice(self._sparse(read, attrgetter("sk"), spans), self.most)
        return islice(items_within(self.store.db, kind, dag_id, spans), self.most)

    def history(self, group: str, spans: list[Span]) -> Iterator[Item]:
        def read(span: Span, limit: int) -> list[Item]:
            within = (Item.gsi2pk == group) & Item.gsi2sk.between(*span)
            return list(self.store.db.query("partitions", within, limit, IndexName="gsi2"))

        if self.is_sparse:
            return self._sparse(read, attrgetter("gsi2sk"), spans)
        return _without_long_repeats(self.store, group, spans)

    def _sparse(
        self, read: Callable[[Span, int], list[Item]], order: Callable[[Item], str], spans: Iterable[Span]
    ) -> Iterator[Item]:
        """Yield the spans' items in order. `read` gives the first so many items of one span.

        One query takes the spans that lie close together at the start. Each of the rest has its own, so
        the cost follows the number of spans and not what lies between them.
        """
        left = _merged(spans)
        if len(left) > 1:
            budget = ITEMS_PER_READ_UNIT * len(left)
            found = read((left[0][0], left[-1][1]), budget)
            reached = order(found[-1]) if len(found) == budget else None
            whole = [span for span in left if reached is None or span[1] < reached]
            yield from _within(found, order, whole)
            left = left[len(whole) :]
        for at in range(0, len(left), PARALLEL_REQUESTS):
            reads = [partial(read, span, self.most) for span in left[at : at + PARALLEL_REQUESTS]]
            yield from chain(*self.store.runtime.parallel(reads))


def _without_long_repeats(store: Store, group: str, spans: list[Span]) -> Iterator[Item]:
    """For a key that comes again and again, such as a region, yield only the first events and the newest."""
    previous, repeats = None, 0
    while spans:
        for item in listed_within(store.db, "partitions", group, spans):
            yield item
            key = item.gsi2sk.rpartition("#")[0]
            previous, repeats = key, repeats + 1 if key == previous else 1
            if repeats == EVENTS_OF_A_KEY:
                rest = item.gsi2sk, f"{key}#{stamp(LATEST)}"
                newest = max([item.gsi2sk, *listed_orders(store.db, "partitions", group, rest, False, 1)])
                spans = [(max(low, newest), high) for low, high in spans if high >= newest]
                break
        else:
            return


def _partitions(reader: _Reader, dag: SerializedDag, spans: Sequence[Span]) -> dict[str, DagPartition]:
    db, dag_id = reader.store.db, dag.dag_id
    latest = list(map(LatestRun.from_item, reader.items(Kind.LATEST, dag_id, spans)))
    marked = [(f"#{low}", f"#{high}") for low, high in spans] if dag.assets else []
    collected = map(Partition.from_item, reader.items(Kind.PARTITION, dag_id, marked))
    found = {each.partition_key: DagPartition(dag, each) for each in collected if each.partition_key}
    runs = get_many(db, Run, Kind.RUN, dag_id, (each.run_id for each in latest if each.run_id))
    for each in latest:
        found.setdefault(each.partition_key, DagPartition(dag)).run = runs.get(each.run_id or "")
    return found


def _events(
    reader: _Reader, asset: SerializedAsset, spans: Sequence[Span], producer: str | None
) -> Iterator[tuple[str, datetime, str]]:
    """The index has the key and the time. An entry is read only for a shortened key, or for its producer."""
    store, owner, seen, unread = reader.store, link_owner(asset.name), set[str](), []
    for item in reader.history(history_by_key(owner), list(_in_history(spans))):
        key, _, time = item.gsi2sk.rpartition("#")
        if producer or key[-_SHORTENED_ENDING:][:1] == "~":
            unread.append(item.sk)
        else:
            yield key, datetime.fromisoformat(time), item.sk
        seen.add(key)
        if len(seen) == reader.most:
            break
    entries = list(get_many(store.db, LogEntry, Kind.LOG, owner, unread).values())
    if producer:
        sources = (event.source for event in load_events(store, (entry.event for entry in entries)))
        entries = [each for each, by in zip(entries, sources, strict=True) if by and by.dag_id == producer]
    yield from ((entry.partition_key or "", entry.timestamp, entry.key.name) for entry in entries)


def _in_history(spans: Iterable[Span]) -> Iterator[Span]:
    for low, high in spans:
        yield (f"{part(low)}#", f"{part(low)}#{HIGHEST}") if low == high else (low, high + HIGHEST)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _within(items: list[Item], order: Callable[[Item], str], spans: list[Span]) -> Iterator[Item]:
    at = 0
    for item in items:
        while at < len(spans) and spans[at][1] < order(item):
            at += 1
        if at < len(spans) and spans[at][0] <= order(item):
            yield item
