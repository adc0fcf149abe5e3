"""Delivering a task's events, or a replay's, to one consumer. All are admitted before any run starts."""

from functools import partial

from stillair.actions.evaluating import find_routes
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, Delivery, Route, delivery_key
from stillair.records.events import EventBatch, StoredEvent, event_key
from stillair.records.keys import Key, Kind
from stillair.records.messages import Wake
from stillair.records.partitions import Partition, partition_key_of
from stillair.rules.events.firing import is_ready
from stillair.rules.events.judging import plan_partition
from stillair.scheduler.agenda import Agenda, LaterError
from stillair.scheduler.events.delivery import EVENTS_PER_STEP, admit, admit_or_refuse, record_refusal


def deliver_batch(agenda: Agenda, wake: Wake) -> None:
    store, head_key = agenda.store, dag_key(wake.key.name)
    found = store.db.read([wake.key, head_key])
    batch, head = found.record(EventBatch, wake.key), found.record(DagHead, head_key)
    if batch is None:
        return
    event_ids = store.blobs.value(batch.replayed) if batch.replayed else batch.event_ids
    page = event_ids[batch.next_event : batch.next_event + EVENTS_PER_STEP]
    batch.due_at = agenda.next_check()
    try:
        do_page = _admit if batch.phase == "admit" else _fire_ready
        goes_on = head is not None and do_page(agenda, Consumer.of(store, head), batch, page)
    except LaterError:
        goes_on = True  # From where the cursor has got to.
    is_at_end = batch.next_event >= len(event_ids)
    if head is None or (is_at_end and batch.phase == "judge"):
        store.db.commit(batch.delete())
        return
    if is_at_end:
        batch.phase, batch.next_event = "judge", 0
    store.db.commit(batch.save())
    if goes_on:
        agenda.add(wake)


def _admit(agenda: Agenda, consumer: Consumer, batch: EventBatch, page: list[str]) -> bool:
    """Admit a page of events. Returns False while a worker is evaluating the consumer's mapper."""
    store, dag_id = agenda.store, batch.dag_id
    found = store.db.read(key for each in page for key in (event_key(each), delivery_key(each, dag_id)))
    is_first_delivery = batch.replayed is None
    wanted = (each for each in page if not (is_first_delivery and delivery_key(each, dag_id) in found))
    events = (found.record(StoredEvent, event_key(each)) for each in wanted)
    routes = {each.id: Route.of(store, each.content) for each in events if each and each.is_usable}
    if not find_routes(store, consumer, list(routes.values()), batch.key, is_first_delivery):
        return False
    only_keys = store.blobs.value(batch.only_keys) if batch.only_keys else {}
    for event_id in page:
        if event_id in routes:
            if event_id in only_keys:
                _confine(routes[event_id], only_keys[event_id])
            (admit_or_refuse if is_first_delivery else _admit_again)(
                agenda, consumer, routes[event_id], batch.batch
            )
        batch.next_event += 1
    return True


def _confine(route: Route, keys: list[str]) -> None:
    answer = route.answer
    answer.placements = [each for each in answer.placements if each.key in keys]
    if not (answer.placements or answer.refusal):
        answer.refusal = f"In Airflow it counted for {', '.join(keys)}, and the mapper here gives other keys."


def _fire_ready(agenda: Agenda, consumer: Consumer, batch: EventBatch, page: list[str]) -> bool:
    store, dag_id = agenda.store, batch.dag_id
    seen: set[Key] = set()
    for event_id in page:
        agenda.stop_if_out_of_time()
        deliveries = store.db.records(Delivery, Kind.DELIVERY, event_id, delivery_key(event_id, dag_id).name)
        keys = {
            partition_key_of(dag_id, each.downstream_key) for each in deliveries if each.firing is not None
        }
        # A partition that has fired is complete no longer, so doing an event again gets further.
        for partition in store.db.get_all(Partition, sorted(keys - seen)):
            if is_ready(consumer, partition):
                agenda.stop_if_out_of_time()
                store.db.until_won(partial(agenda.follow, plan_partition, partition.key))
        seen |= keys
        batch.next_event += 1
    return True


def _admit_again(agenda: Agenda, consumer: Consumer, route: Route, batch: str) -> None:
    """Admit a replayed event, unless it already counts at the consumer."""
    db, event_id, dag_id = agenda.store.db, route.event.id, consumer.head.dag_id
    unkeyed = delivery_key(event_id, dag_id)
    if route.answer.placements:
        admit(agenda, consumer, route, batch, is_readmission=True)
        for refusal in db.records(Delivery, Kind.DELIVERY, event_id, unkeyed.name):
            if refusal.outcome != "admitted":
                refusal.outcome, refusal.reason, refusal.has_moved = "admitted", None, True
                db.commit(refusal.save())
        return
    first = Delivery(event_id=event_id, dag_id=dag_id, at=agenda.now(), outcome="rejected")
    for refusal in list(db.records(Delivery, Kind.DELIVERY, event_id, unkeyed.name)) or [first]:
        if refusal.outcome != "admitted":
            record_refusal(agenda.store, refusal, route)
