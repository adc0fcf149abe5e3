"""Admitting an event: counting it in a consumer's partition, or as a correction of one that has run."""

from stillair.events.assets import AssetEvent
from stillair.fault_points import fault_point
from stillair.partitions import Placement
from stillair.records.backfills import latest_key, latest_run_of
from stillair.records.contents import lacked_by
from stillair.records.dags import link_owner
from stillair.records.deliveries import Consumer, Delivery, Route, delivery_key
from stillair.records.events import LogEntry, history_by_key
from stillair.records.items import Record, Write
from stillair.records.keys import part
from stillair.records.partitions import Arrival, Correction, Member, Partition, firing_key, partition_key_of
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.events.deadlines import deadline_of
from stillair.rules.events.firing import fire, is_ready
from stillair.rules.known import Known
from stillair.rules.plan import Plan

# To tell a correction, so many of a key's latest events are looked at.
EVENTS_SEARCHED = 10


class OutdatedHeadError(Exception):
    """The DAG has been published again since its head was read."""


def plan_admission(
    known: Known,
    consumer: Consumer,
    route: Route,
    placement: Placement,
    batch: str | None,
    is_readmission: bool,
) -> Plan:
    """Count the event at one downstream key, and make the run if that completes the partition.

    An event of a task's `batch`, or one that is admitted again, fires nothing: the caller judges later.
    """
    plan, dag_id, key = Plan(), consumer.head.dag_id, placement.key or None
    delivery = Delivery(
        event_id=route.event.id, dag_id=dag_id, at=known.now, outcome="admitted", downstream_key=key
    )
    members = [
        Member(dag_id=dag_id, partition_key=key, input_name=name, member=placement.member)
        for name in route.inputs
        if placement.member is not None
    ]
    own_key = partition_key_of(dag_id, key)
    latest = [latest_key(dag_id, key)] if key else []
    found = known.db.read([delivery.key, own_key, *latest, *(member.key for member in members)])
    partition = found.record(Partition, own_key) or Partition(dag_id=dag_id, partition_key=key)
    if partition.epoch > consumer.head.epoch:
        raise OutdatedHeadError
    partition.enter_epoch(consumer.head.epoch)
    if earlier := found.record(Delivery, delivery.key):
        if not is_readmission or still_counts(known, earlier, partition):
            return plan
        delivery.replace(earlier)
        delivery.superseded = earlier.firings
    delivery.firing, delivery.epoch = partition.firing, partition.epoch
    partition.has_run |= any(each in found for each in latest)
    reviews = _mark_if_corrected(known, partition, route.event, placement)
    members = [found.record(Member, member.key) or member for member in members]
    counted = _collect(known, plan, partition, route, placement, members)
    writes = [*(record.save() for record in (delivery, *counted)), *reviews]
    _set_deadline(known, consumer, partition)
    if batch:
        partition.note_batch(batch)
    if not (batch or is_readmission) and is_ready(consumer, partition):
        fire(known, plan, consumer, partition, writes)
    else:
        plan.commit(partition.save(), *writes)
    plan.wake(*(review.key for review in reviews))
    return plan


def _collect(
    known: Known, plan: Plan, partition: Partition, route: Route, placement: Placement, members: list[Member]
) -> list[Record]:
    """Add the event to the partition's counts. Returns its arrival, and the window members that are new."""
    event, collection = route.event, partition.collection
    collection.opened_at = collection.opened_at or known.now
    new = {member.input_name: member for member in members if member.firing != partition.firing}
    window = route.answer.members.get(placement.key)
    packed = plan.blobs(known).pack(window, inline_bytes=1024) if window else None
    for name in route.inputs:
        collection.add(name, event.asset.name, placement, name in new, packed)
    collection.carry(placement.carried)
    collection.depth = max(collection.depth, event.source.depth if event.source else 0)
    for member in new.values():
        member.firing = partition.firing
    place = partition.model_dump(include={"dag_id", "partition_key", "firing"})
    return [Arrival(**place, event_id=event.id, event=route.content), *new.values()]


def _mark_if_corrected(
    known: Known, partition: Partition, event: AssetEvent, placement: Placement
) -> list[Write]:
    if not _corrects(known, partition, event, placement):
        return []
    correction = Correction(asset=event.asset.name, partition_key=event.partition_key or "")
    partition.mark_stale(known.now).note(correction, known.now)
    return [call_for_review(PartitionRef.of(partition), known.next_check)]


def still_counts(known: Known, earlier: Delivery, partition: Partition) -> bool:
    """Whether an earlier admission is in the open collection, or in one that a run took."""
    if earlier.firing is None:
        return False
    if earlier.firing in partition.inherited:
        return True
    if partition.dropped and earlier.firing in partition.dropped.firings:
        return False
    fired = firing_key(partition.dag_id, partition.partition_key, earlier.firing)
    return earlier.firing == partition.firing or fired in known.db.read([fired])


@fault_point("timer_of_a_deadline")
def _set_deadline(known: Known, consumer: Consumer, partition: Partition) -> None:
    partition.deadline_at = deadline_of(known, consumer, partition)


def _corrects(known: Known, partition: Partition, event: AssetEvent, placement: Placement) -> bool:
    """Whether the event makes a partition stale. For a rollup that has run, any key of its window does."""
    if not partition.has_run or event.partition_key is None:
        return False
    if partition.stale:
        return True
    if placement.size is not None:
        return placement.member is not None
    if event.partition_key == partition.partition_key:
        return True
    return _was_consumed(known, partition, event) or _was_lacked(known, partition, event)


def _was_lacked(known: Known, partition: Partition, event: AssetEvent) -> bool:
    """Whether the partition's latest run was made without this asset."""
    dag_id, key = partition.dag_id, partition.partition_key or ""
    known.read_after(latest_key(dag_id, key), partition.key)
    run = latest_run_of(known.db, dag_id, key)
    return run is not None and event.asset.name in lacked_by(known, run)


def _was_consumed(known: Known, partition: Partition, event: AssetEvent) -> bool:
    """Whether an earlier run of the partition took an event of the same asset and key."""
    group, prefix = history_by_key(link_owner(event.asset.name)), f"{part(event.partition_key or '')}#"
    keys = known.db.listed_under("partitions", group, prefix, ascending=False, limit=EVENTS_SEARCHED)
    others = known.db.get_all(LogEntry, [key for key in keys if not key.name.endswith(f"#{part(event.id)}")])
    deliveries = [
        delivery_key(each.event_id, partition.dag_id, partition.partition_key)
        for each in others
        if each.partition_key == event.partition_key
    ]
    return any(each.firing not in (None, partition.firing) for each in known.db.get_all(Delivery, deliveries))
