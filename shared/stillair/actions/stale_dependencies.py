"""Marking what was built from a stale partition, and taking those marks off again.

Each change writes both partitions, so that neither can be decided on without it.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from stillair.actions.downstream import Downstream
from stillair.engine.ranges import Ranges
from stillair.records.backfills import latest_key
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer
from stillair.records.events import EventBatch
from stillair.records.items import CHECK_AFTER, Write
from stillair.records.keys import Key
from stillair.records.partitions import Correction, Partition
from stillair.records.staleness import PartitionRef, StaleDependency, call_for_review, neighbours, reachable
from stillair.rules.events.firing import is_left_to_refresh
from stillair.store.stack import Store

PLACES_SEARCHED_FOR_A_LOOP = 500


def mark_downstream(store: Store, source: Partition, places: Collection[PartitionRef]) -> Iterator[Key]:
    """Yields the review to wake after each."""
    db, origin, stale = store.db, PartitionRef.of(source), source.stale
    assert stale
    known = neighbours(db, origin, "dependent") if stale.dependents else []
    for place in sorted({*places} - {*known}):
        found = db.read([place.key, latest_key(*place)])
        dependent = found.record(Partition, place.key)
        if dependent is None or (stale.sources and _leads_to(store, dependent, origin)):
            continue
        dependent.has_run |= latest_key(*place) in found
        mark = dependent.mark_stale(store.runtime.now())
        mark.sources, stale.dependents = mark.sources + 1, stale.dependents + 1
        mark.is_asked |= stale.is_asked and dependent.has_run
        review = call_for_review(place, store.runtime.now() + CHECK_AFTER)
        db.commit(
            source.save(),
            dependent.save(),
            review,
            *(each.save() for each in StaleDependency.pair(origin, place)),
        )
        yield review.key


def unmark_downstream(store: Store, source: Partition, downstream: Downstream) -> Iterator[Key]:
    """Yields what to wake after each. `downstream` says which DAGs did not get the new events."""
    db, origin, stale = store.db, PartitionRef.of(source), source.stale
    assert stale
    for place in neighbours(db, origin, "dependent") if stale.dependents else ():
        now, pair = store.runtime.now(), StaleDependency.pair(origin, place)
        # Its own side is gone if its DAG has been deleted.
        dependent = db.get(Partition, place.key) if db.read([pair[1].key]) else None
        writes = [Write(each.key, None, deletes=True) for each in pair]
        stale.dependents -= 1
        review, replays = call_for_review(place, now + CHECK_AFTER), []
        if dependent and dependent.stale:
            dependent.stale.sources -= 1
            if dependent.has_run and place.dag_id in downstream.passed_over:
                dependent.stale.note(Correction(asset=origin.dag_id, partition_key=origin.partition_key), now)
                replays = _catch_up(store, dependent, downstream.missed.get(place.dag_id, []))
            writes += [dependent.save(), review, *(each.save() for each in replays)]
        db.commit(source.save(), *writes)
        yield from (each.key for each in replays)
        yield review.key


def _catch_up(store: Store, dependent: Partition, missed: list[str]) -> list[EventBatch]:
    """A refresh runs it even if its DAG was paused, and must not do so with the source's old events."""
    head = store.db.get(DagHead, dag_key(dependent.dag_id)) if missed else None
    if head is None or not is_left_to_refresh(Consumer.of(store, head), dependent):
        return []
    replay = new_replay(store, dependent.dag_id, missed)
    dependent.note_batch(replay.batch)
    return [replay]


def _leads_to(store: Store, start: Partition, goal: PartitionRef) -> bool:
    """Partitions that are built from one another in a ring would each wait for the other."""
    if not (start.stale and start.stale.dependents):
        return False
    return goal in islice(
        reachable(store.db, [PartitionRef.of(start)], "dependent"), PLACES_SEARCHED_FOR_A_LOOP
    )


def new_replay(store: Store, dag_id: str, event_ids: Sequence[str]) -> EventBatch:
    """Past events, to be brought to one consumer again. Save the batch, and wake it."""
    due_at = store.runtime.now() + CHECK_AFTER
    replay = EventBatch(batch=store.runtime.token(), dag_id=dag_id, numbers=Ranges(), due_at=due_at)
    replay.replayed = store.blobs.of(replay.key).pack(list(dict.fromkeys(event_ids)))
    return replay
