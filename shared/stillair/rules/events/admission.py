"""Adding an event to a consumer's partition."""

from functools import partial

from stillair.engine.partitions.staleness import Correction
from stillair.events.assets import AssetEvent
from stillair.fault_points import fault_point
from stillair.partitions import Placement
from stillair.records.backfills import latest_key, latest_run_of
from stillair.records.contents import lacked_by
from stillair.records.dags import link_owner
from stillair.records.events import Delivery, LogEntry, delivery_key, history_by_key
from stillair.records.keys import part
from stillair.records.partitions import Arrival, Member, Partition, firing_key, partition_key_of
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.events.routing import Consumer, Route
from stillair.rules.partitions.deadlines import deadline_of
from stillair.rules.partitions.firing import fire, is_ready
from stillair.scheduler.agenda import Agenda, LaterError
from stillair.store.stack import Store


def admit(
    agenda: Agenda, consumer: Consumer, route: Route, batch: str | None = None, is_again: bool = False
) -> None:
    """Admit the event at each of its keys.

    One of a task's `batch`, or one whose collection was superseded, fires nothing: its caller judges later.
    """
    placements = route.answer.placements
    if len(placements) > 1:
        # A wide fan-out can take several invocations, so pass over what earlier ones did.
        keys = [delivery_key(route.event.id, consumer.head.dag_id, each.key) for each in placements]
        earlier = agenda.store.db.get_all(Delivery, keys)
        done = {each.downstream_key for each in earlier if not is_again or each.epoch == consumer.head.epoch}
        placements = [each for each in placements if each.key not in done]
    for placement in placements:
        agenda.stop_if_out_of_time()
        agenda.store.db.until_won(partial(_admit_at, agenda, consumer, route, placement, batch, is_again))


def _admit_at(
    agenda: Agenda, consumer: Consumer, route: Route, placement: Placement, batch: str | None, is_again: bool
) -> None:
    store, event = agenda.store, route.event
    dag_id, key = consumer.head.dag_id, placement.key or None
    delivery = Delivery(
        event_id=event.id, dag_id=dag_id, at=agenda.now(), outcome="admitted", downstream_key=key
    )
    members = [
        Member(dag_id=dag_id, partition_key=key, input_name=name, member=placement.member)
        for name in route.inputs
        if placement.member is not None
    ]
    latest = [latest_key(dag_id, key)] if key else []
    keys = [delivery.key, partition_key_of(dag_id, key), *latest, *(member.key for member in members)]
    found = store.db.read(keys)
    partition = found.record(Partition, partition_key_of(dag_id, key)) or Partition(
        dag_id=dag_id, partition_key=key
    )
    if partition.epoch > consumer.head.epoch:
        raise LaterError  # The DAG was published again since its head was read.
    partition.enter_epoch(consumer.head.epoch)
    if earlier := found.record(Delivery, delivery.key):
        if not is_again or _still_counts(agenda, earlier, partition):
            return
        delivery.replace(earlier)
        delivery.superseded = earlier.firings

    partition.has_run |= any(each in found for each in latest)
    reviews = []
    if corrects(store, partition, event, placement):
        correction = Correction(asset=event.asset.name, partition_key=event.partition_key or "")
        partition.mark_stale(agenda.now()).note(correction, agenda.now())
        reviews = [call_for_review(PartitionRef.of(partition), agenda.next_check())]

    partition.collection.opened_at = partition.collection.opened_at or agenda.now()
    members = [found.record(Member, member.key) or member for member in members]
    newly_counted = {member.input_name: member for member in members if member.firing != partition.firing}
    expected = route.answer.members.get(placement.key)
    expected_members = store.blobs.pack(expected, inline_bytes=1024) if expected else None
    for name in route.inputs:
        partition.collection.add(name, event.asset.name, placement, name in newly_counted, expected_members)
    partition.collection.carry(placement.carried)
    partition.collection.depth = max(partition.collection.depth, event.source.depth if event.source else 0)

    arrival = Arrival(
        dag_id=dag_id, partition_key=key, firing=partition.firing, event_id=event.id, event=route.content
    )
    delivery.firing, delivery.epoch = partition.firing, partition.epoch
    for member in newly_counted.values():
        member.firing = partition.firing
    writes = [record.save() for record in (delivery, arrival, *newly_counted.values())] + reviews
    _set_deadline(agenda, consumer, partition)
    if batch:
        partition.note_batch(batch)
    if not (batch or is_again) and is_ready(consumer, partition):
        fire(agenda, consumer, partition, writes)
    else:
        store.db.commit(partition.save(), *writes)
    for review in reviews:
        agenda.wake(review.key)


def _still_counts(agenda: Agenda, earlier: Delivery, partition: Partition) -> bool:
    """Whether an earlier admission is in the open collection, or in one that a run took."""
    if earlier.firing is None:
        return False
    if earlier.firing in partition.inherited:
        return True
    fired = firing_key(partition.dag_id, partition.partition_key, earlier.firing)
    return earlier.firing == partition.firing or fired in agenda.store.db.read([fired])


@fault_point("timer_of_a_deadline")
def _set_deadline(agenda: Agenda, consumer: Consumer, partition: Partition) -> None:
    partition.deadline_at = deadline_of(agenda.store, consumer, partition)


# Of a key's events, the latest so many are looked at.
EVENTS_SEARCHED = 10


def corrects(store: Store, partition: Partition, event: AssetEvent, placement: Placement) -> bool:
    """A member of a rollup that comes after the run is news whether or not it came before."""
    if not partition.has_run or event.partition_key is None:
        return False
    if partition.stale:
        return True
    if placement.size is not None:
        return placement.member is not None
    if event.partition_key == partition.partition_key:
        return True
    return _was_consumed(store, partition, event) or _was_lacked(store, partition, event)


def _was_lacked(store: Store, partition: Partition, event: AssetEvent) -> bool:
    run = latest_run_of(store.db, partition.dag_id, partition.partition_key or "")
    return run is not None and event.asset.name in lacked_by(store, run)


def _was_consumed(store: Store, partition: Partition, event: AssetEvent) -> bool:
    group, prefix = history_by_key(link_owner(event.asset.name)), f"{part(event.partition_key or '')}#"
    keys = store.db.listed_under("partitions", group, prefix, ascending=False, limit=EVENTS_SEARCHED)
    others = store.db.get_all(LogEntry, [key for key in keys if not key.name.endswith(f"#{part(event.id)}")])
    deliveries = [
        delivery_key(each.event_id, partition.dag_id, partition.partition_key)
        for each in others
        if each.partition_key == event.partition_key
    ]
    return any(each.firing not in (None, partition.firing) for each in store.db.get_all(Delivery, deliveries))
