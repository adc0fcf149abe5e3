"""Storing an event once under its id, and delivering it to each consumer. A slow one holds up no other."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stillair.actions.evaluating import find_routes
from stillair.events.assets import AssetEvent
from stillair.limits import shorten
from stillair.records.assets import AssetDirectory
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, Delivery, Route, delivery_key
from stillair.records.events import StoredEvent, event_key, event_writes, stored_event
from stillair.records.items import Write
from stillair.records.messages import Wake
from stillair.rules.events.admission import OutdatedHeadError, plan_admission
from stillair.rules.events.routing import NO_KEYS
from stillair.scheduler.agenda import Agenda, LaterError
from stillair.scheduler.retention import expire_event
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

EVENTS_PER_STEP = 50
# This gives what to write with an event, or None if the event has been counted under another id.
IfNew = Callable[[], list[Write] | None]


class Received(NamedTuple):
    """A message of the events queue."""

    id: str
    text: str
    sender: str | None


def keep_event(
    agenda: Agenda, directory: AssetDirectory, message: Received, event: AssetEvent, if_new: IfNew = list
) -> None:
    """Store the event and deliver it, unless it is a repeat."""
    store = agenda.store
    stored = stored_event(store.blobs, event)
    stored.sender = message.sender
    stored.due_at = agenda.next_check()
    if store.db.until_won(partial(_store_once, store, event, stored, message.text, if_new)):
        agenda.attempt(Wake(key=stored.key), partial(deliver, agenda, stored, directory))


def keep_refusal(
    store: Store,
    message: Received,
    event_id: str,
    reason: str,
    asset: str | None = None,
    partition_key: str | None = None,
) -> bool:
    """Store a refused event. Returns False if an earlier message has that id."""
    refused = StoredEvent(
        id=event_id,
        received_at=store.runtime.now(),
        asset=asset,
        partition_key=partition_key,
        content=store.blobs.of(event_key(event_id)).pack(message.text),
        sender=message.sender,
        refusal=shorten(reason),
    )
    with suppress(LostRaceError):
        store.db.commit(refused.save())
        names = refused.model_dump(include={"asset", "partition_key", "sender"})
        log_rejection(store, event_id=event_id, reason=refused.refusal, **names)
        return True
    return False


def _store_once(store: Store, event: AssetEvent, stored: StoredEvent, text: str, if_new: IfNew) -> bool:
    if (others := if_new()) is None:
        return False
    try:
        store.db.commit(*event_writes(event, stored), *others)
    except LostRaceError:
        earlier = store.db.get(StoredEvent, stored.key)
        if earlier is None or earlier.refusal:
            stored.replace(earlier)
            raise
        if not earlier.has_expired:
            _note_if_different(store, earlier, event, text)
        return False
    return True


def _note_if_different(store: Store, earlier: StoredEvent, repeat: AssetEvent, text: str) -> None:
    first = store.blobs.document(AssetEvent, earlier.content)
    if repeat.model_copy(update={"timestamp": first.timestamp}).to_json() != first.to_json():
        earlier.differing_repeat = store.blobs.of(earlier.key).pack(text)
        store.db.commit(earlier.save())
        store.runtime.log.warning("An event's id was reused", action="event_id_reused", event_id=earlier.id)


def deliver_event(agenda: Agenda, wake: Wake) -> None:
    stored = agenda.store.db.get(StoredEvent, wake.key)
    if stored and stored.due_at:
        deliver(agenda, stored, AssetDirectory(agenda.store))
    elif stored:
        expire_event(agenda, stored)


def deliver(agenda: Agenda, stored: StoredEvent, directory: AssetDirectory) -> None:
    store = agenda.store
    event = Route.of(store, stored.content).event
    dag_ids = [dag_id for dag_id in directory.consumers(event) if dag_id not in stored.served]
    found = store.db.read(
        key for dag_id in dag_ids for key in (dag_key(dag_id), delivery_key(event.id, dag_id))
    )
    pending = set(dag_ids)

    def serve(dag_id: str) -> None:
        head, route = found.record(DagHead, dag_key(dag_id)), Route(event, stored.content)
        if head and delivery_key(event.id, dag_id) not in found:
            consumer = Consumer.of(store, head)
            if not find_routes(store, consumer, [route], stored.key, is_first_delivery=True):
                return
            admit_or_refuse(agenda, consumer, route, None)
        pending.remove(dag_id)

    for dag_id in dag_ids:
        agenda.attempt(Wake(key=stored.key), partial(serve, dag_id))
    stored.served = sorted({*stored.served, *dag_ids} - pending) if pending else []
    stored.due_at = agenda.next_check() if pending else None
    store.db.commit(stored.save())


def record_refusal(store: Store, delivery: Delivery, route: Route) -> None:
    if delivery.outcome != "rejected":
        delivery.dismissed_at = None  # That dismissed an earlier rejection, which has since been mended.
    delivery.outcome, delivery.reason = route.refused_as, shorten(route.answer.refusal or NO_KEYS)
    store.db.commit(delivery.save())
    if delivery.outcome == "rejected":
        names = delivery.model_dump(include={"event_id", "dag_id", "reason"})
        log_rejection(store, asset=route.event.asset.name, partition_key=route.event.partition_key, **names)


def log_rejection(store: Store, **fields: object) -> None:
    counted = store.runtime.counted("EventsRejected")
    store.runtime.log.warning("Event rejected", extra={"action": "event_rejected", **fields, **counted})


def admit_or_refuse(agenda: Agenda, consumer: Consumer, route: Route, batch: str | None) -> None:
    if route.answer.placements:
        admit(agenda, consumer, route, batch)
        return
    delivery = Delivery(
        event_id=route.event.id, dag_id=consumer.head.dag_id, at=agenda.now(), outcome="rejected"
    )
    with suppress(LostRaceError):  # Another scheduler has recorded it.
        record_refusal(agenda.store, delivery, route)


def admit(
    agenda: Agenda, consumer: Consumer, route: Route, batch: str | None = None, is_readmission: bool = False
) -> None:
    """Admit the event at each of its downstream keys, in a transaction for each."""
    placements = route.answer.placements
    if len(placements) > 1:
        # A wide fan-out can take several invocations, so pass over what earlier ones did.
        keys = [delivery_key(route.event.id, consumer.head.dag_id, each.key) for each in placements]
        earlier = agenda.store.db.get_all(Delivery, keys)
        done = {
            each.downstream_key for each in earlier if not is_readmission or each.epoch == consumer.head.epoch
        }
        placements = [each for each in placements if each.key not in done]
    for placement in agenda.while_there_is_time(placements):
        try:
            agenda.store.db.until_won(
                partial(agenda.follow, plan_admission, consumer, route, placement, batch, is_readmission)
            )
        except OutdatedHeadError:
            raise LaterError from None
