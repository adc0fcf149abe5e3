"""Ending a partition's wait by hand: with a run, or with none."""

from functools import partial

from stillair.documents import Document
from stillair.engine.tries import RunFacts
from stillair.errors import ConflictError, StillairError
from stillair.operations.dags.state import read_head
from stillair.operations.partitions.waiting import describe_contents, latest_run, read_partition
from stillair.records.contents import Contents
from stillair.records.items import CHECK_AFTER
from stillair.records.messages import Wake
from stillair.records.partitions import Partition
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.events.routing import Consumer
from stillair.rules.partitions.firing import fire_anyway
from stillair.store.stack import Store

DROPPED = "It was dropped by hand."


class Wait(Document):
    """What a person has been shown. It is overruled only if it has not ended since."""

    dag_id: str
    partition_key: str | None
    firing: int
    has_run: bool
    reason: str


def plan_firing(store: Store, dag_id: str, key: str | None) -> Wait:
    partition = read_partition(store, dag_id, key)
    _consumer(store, partition)
    if not (partition.collection.inputs or partition.dropped or partition.is_overdue or partition.is_stale):
        raise StillairError(f"{_name(partition)} has nothing waiting. To run it again, clear its run.")
    return _wait(store, partition)


def plan_dropping(store: Store, dag_id: str, key: str | None) -> Wait:
    partition = read_partition(store, dag_id, key)
    stale = partition.stale if partition.is_stale else None
    is_stale_itself = stale is not None and (stale.corrections is not None or stale.is_rerun)
    if not (partition.collection.inputs or partition.is_overdue or is_stale_itself):
        fix = " It is stale only through what it is built from: drop or refresh that." if stale else ""
        raise StillairError(f"{_name(partition)} has nothing waiting.{fix}")
    return _wait(store, partition)


def fire(store: Store, wait: Wait) -> RunFacts:
    def write() -> RunFacts:
        partition = _as_shown(store, wait)
        run = fire_anyway(store, _consumer(store, partition), partition, "hand", [])
        store.queues.wake([Wake(key=run.key)])
        return run.facts

    return store.db.until_won(write)


def drop(store: Store, wait: Wait) -> None:
    """A partition that has run is taken as it is, and so is no longer stale for its own corrections."""
    store.db.until_won(partial(_drop, store, wait))


def _drop(store: Store, wait: Wait) -> None:
    partition, now = _as_shown(store, wait), store.runtime.now()
    partition.drop(now, DROPPED)
    reviews = [call_for_review(PartitionRef.of(partition), now + CHECK_AFTER)] if partition.stale else []
    if partition.stale:
        partition.stale.corrections, partition.stale.is_rerun, partition.stale.is_asked = None, False, False
    store.db.transact(partition.save(), *reviews)
    store.queues.wake(Wake(key=review.key) for review in reviews)


def _as_shown(store: Store, wait: Wait) -> Partition:
    partition = read_partition(store, wait.dag_id, wait.partition_key)
    if partition.firing != wait.firing:
        raise ConflictError(f"{_name(partition)} has run or been dropped meanwhile. Look at it again.")
    return partition


def _consumer(store: Store, partition: Partition) -> Consumer:
    head = read_head(store, partition.dag_id)
    dag = store.dag(head.version.dag_hash)
    if head.is_retired or not dag.assets or dag.assets.is_partitioned != bool(partition.partition_key):
        raise StillairError(
            f"{head.dag_id} has been removed, or is no longer scheduled that way. Publish it."
        )
    if partition.superseded or (partition.collection.inputs and partition.epoch != head.epoch):
        raise StillairError(f"The schedule of {head.dag_id} has just changed. Try again in a minute.")
    return Consumer(head, dag)


def _wait(store: Store, partition: Partition) -> Wait:
    head, run = read_head(store, partition.dag_id), latest_run(store, partition)
    schedule = store.dag(head.version.dag_hash).assets
    reason = "The DAG's schedule has changed."
    if schedule and not (partition.collection.inputs and partition.epoch != head.epoch):
        reason = describe_contents(Contents(store, schedule, partition, run))
    names = partition.model_dump(include={"dag_id", "partition_key", "firing"})
    return Wait(**names, has_run=run is not None, reason=reason)


def _name(partition: Partition) -> str:
    key = partition.partition_key
    return f"The partition {key!r} of {partition.dag_id}" if key else partition.dag_id
