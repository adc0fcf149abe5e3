"""What each waiting partition still lacks, and why a stale one is so."""

from collections.abc import Sequence

from stillair import limits
from stillair.documents import Document
from stillair.errors import NotFoundError
from stillair.operations.dags.state import read_head
from stillair.operations.wording import suggestion
from stillair.records.backfills import latest_run_of
from stillair.records.contents import PartitionContents, still_waiting
from stillair.records.dags import DagHead, dag_key
from stillair.records.keys import Kind
from stillair.records.partitions import CORRECTIONS_NAMED, WAITING, Partition, partition_key_of
from stillair.records.runs import Run
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

KEYS_SUGGESTED_FROM = 50


class WaitingView(Document):
    dag_id: str
    partition_key: str | None
    # The missing keys, by asset name. The list is empty where any one event will do.
    missing: dict[str, list[str]]
    reason: str


def waiting_partitions(store: Store) -> list[WaitingView]:
    records = store.db.get_all(Partition, store.db.listed("partitions", WAITING))
    waiting = still_waiting(store, records)
    # A waiting partition has had no run, so none is read.
    return [view for partition, head in waiting if (view := _view(store, head, partition, None))]


def describe_waiting(store: Store, partition: Partition) -> WaitingView | None:
    """Describe any partition with events that no run has taken, even if it has run before."""
    head = store.db.get(DagHead, dag_key(partition.dag_id))
    return _view(store, head, partition, latest_run(store, partition)) if head else None


def _view(store: Store, head: DagHead, partition: Partition, run: Run | None) -> WaitingView | None:
    schedule = None if head.is_retired else store.dag(head.version.dag_hash).assets
    if schedule is None or not partition.collection.inputs:
        return None
    view = WaitingView(dag_id=partition.dag_id, partition_key=partition.partition_key, missing={}, reason="")
    if partition.epoch != head.epoch:
        view.reason = "The DAG's schedule has changed, and these events are about to be judged again."
        return view
    contents = PartitionContents(store, schedule, partition, run)
    view.missing, view.reason = contents.missing, describe_contents(contents)
    return view


def latest_run(store: Store, partition: Partition) -> Run | None:
    key = partition.partition_key
    return latest_run_of(store.db, partition.dag_id, key) if key else None


def describe_contents(contents: PartitionContents) -> str:
    lead = "The partition has had a run." if contents.earlier else ""
    if contents.dropped and not contents.earlier:
        lead = why_given_up(contents.partition)
    return f"{lead} {contents.in_words()}".strip()


def why_given_up(partition: Partition) -> str:
    """The stored reason counts the events that had come by then, so it holds only until another comes."""
    assert partition.dropped
    if not partition.collection.inputs:
        return partition.dropped.reason
    return "Events have come since the partition was given up."


def can_be_fired(partition: Partition) -> bool:
    return bool(
        partition.collection.inputs or partition.dropped or partition.is_overdue or partition.is_stale
    )


def can_be_dropped(partition: Partition) -> bool:
    """A partition that is stale only through what it is built from has nothing of its own to drop."""
    stale = partition.stale if partition.is_stale else None
    is_stale_itself = stale is not None and (stale.corrections is not None or stale.is_rerun)
    return bool(partition.collection.inputs or partition.is_overdue or is_stale_itself)


def read_partition(store: Store, dag_id: str, key: str | None) -> Partition:
    schedule = store.dag(read_head(store, dag_id).version.dag_hash).assets
    if key is not None:
        limits.check_id("partition key", key)
    if partition := store.db.get(Partition, partition_key_of(dag_id, key)):
        return partition
    if key is None:
        fix = "Give a partition key." if schedule and schedule.is_partitioned else "Trigger it instead."
        raise NotFoundError(f"No event without a key waits at {dag_id}. {fix}")
    if not (schedule and schedule.is_partitioned):
        raise NotFoundError(f"{dag_id} is not scheduled on partitioned assets, so no key waits there.")
    nearest = suggestion(key, keys_near(store, dag_id, key))
    raise NotFoundError(
        f"No event has come for the partition {key!r} of {dag_id}.{nearest} "
        "`stillair partitions` lists the DAG's partitions."
    )


def keys_near(store: Store, dag_id: str, key: str) -> list[str]:
    name = partition_key_of(dag_id, key).name
    before = store.db.items(Kind.PARTITION, dag_id, "", name, ascending=False, limit=KEYS_SUGGESTED_FROM)
    after = store.db.items(Kind.PARTITION, dag_id, name, limit=KEYS_SUGGESTED_FROM)
    return [item.sk[1:] for item in (*before, *after)]


def describe_staleness(partition: Partition, sources: Sequence[PartitionRef]) -> str:
    stale, sentences = partition.stale, []
    if found := stale.corrections if stale else None:
        named = ", ".join(f"{each.asset} {each.partition_key}" for each in found.named)
        count = "An event has" if found.count == 1 else f"{found.count:,} events have"
        more = " and maybe others" if len(found.named) == CORRECTIONS_NAMED < found.count else ""
        sentences.append(f"{count} come since the partition's run: {named}{more}.")
    if stale and stale.is_rerun and not found:
        sentences.append("The run that took the partition's corrections has not succeeded.")
    if sources:
        named = ", ".join(map(" ".join, sources[:CORRECTIONS_NAMED]))
        more = f" and {left:,} more" if (left := len(sources[CORRECTIONS_NAMED:])) else ""
        sentences.append(f"The partition is built from what is stale: {named}{more}.")
    return " ".join(sentences) or "The partition is about to be fresh again."
