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

PARTITIONS_SEARCHED_FOR_A_LOOP = 500


def mark_downstream(store: Store, source: Partition, targets: Collection[PartitionRef]) -> Iterator[Key]:
    """Mark each target as stale through the source, and yield the key of its review, to be woken."""
    db, origin, stale = store.db, PartitionRef.of(source), source.stale
    assert stale
    known = neighbours(db, origin, "dependent") if stale.dependents else []
    for target in sorted({*targets} - {*known}):
        found = db.read([target.key, latest_key(*target)])
        dependent = found.record(Partition, target.key)
        if dependent is None or (stale.sources and _leads_to(store, dependent, origin)):
            continue
        dependent.has_run |= latest_key(*target) in found
        mark = dependent.mark_stale(store.runtime.now())
        mark.sources, stale.dependents = mark.sources + 1, stale.dependents + 1
        mark.is_asked |= stale.is_asked and dependent.has_run
        review = call_for_review(target, store.runtime.now() + CHECK_AFTER)
        db.commit(
            source.save(),
            dependent.save(),
            review,
            *(each.save() for each in StaleDependency.pair(origin, target)),
        )
        yield review.key


def unmark_downstream(store: Store, source: Partition, downstream: Downstream) -> Iterator[Key]:
    """Take the source's mark off each of its dependents, and yield the keys to be woken."""
    db, origin, stale = store.db, PartitionRef.of(source), source.stale
    assert stale
    for target in neighbours(db, origin, "dependent") if stale.dependents else ():
        now, pair = store.runtime.now(), StaleDependency.pair(origin, target)
        # The dependent's half of the pair is gone if its DAG has been deleted.
        dependent = db.get(Partition, target.key) if db.read([pair[1].key]) else None
        writes = [Write(each.key, None, deletes=True) for each in pair]
        stale.dependents -= 1
        review, replays = call_for_review(target, now + CHECK_AFTER), []
        if dependent and dependent.stale:
            dependent.stale.sources -= 1
            if dependent.has_run and target.dag_id in downstream.not_reached:
                # No event of the new run has reached the dependent to correct it, so this stands in.
                dependent.stale.note(Correction(asset=origin.dag_id, partition_key=origin.partition_key), now)
                replays = _catch_up(store, dependent, downstream.missed.get(target.dag_id, []))
            writes += [dependent.save(), review, *(each.save() for each in replays)]
        db.commit(source.save(), *writes)
        yield from (each.key for each in replays)
        yield review.key


def _catch_up(store: Store, dependent: Partition, missed: list[str]) -> list[EventBatch]:
    """Replay what the dependent missed while paused, or its refresh would run on the source's old events."""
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
        reachable(store.db, [PartitionRef.of(start)], "dependent"), PARTITIONS_SEARCHED_FOR_A_LOOP
    )


def new_replay(store: Store, dag_id: str, event_ids: Sequence[str]) -> EventBatch:
    """A batch that brings past events to one consumer again. The caller saves and wakes it."""
    due_at = store.runtime.now() + CHECK_AFTER
    replay = EventBatch(batch=store.runtime.token(), dag_id=dag_id, numbers=Ranges(), due_at=due_at)
    replay.replayed = store.blobs.of(replay.key).pack(list(dict.fromkeys(event_ids)))
    return replay
