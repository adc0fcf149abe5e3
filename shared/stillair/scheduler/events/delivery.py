"""Bringing stored events to their consumers. A consumer that fails or is slow holds up no other."""

from contextlib import suppress
from functools import partial

from stillair.limits import shorten
from stillair.records.assets import AssetDirectory
from stillair.records.dags import DagHead, dag_key
from stillair.records.events import Delivery, StoredEvent, delivery_key
from stillair.records.messages import Wake
from stillair.rules.events.admission import admit
from stillair.rules.events.routing import Consumer, Route, find_routes
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention.events import expire_event
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

EVENTS_PER_STEP = 50
NO_KEYS = "The mapper gave no downstream key for it."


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
            consumer = Consumer(head, store.dag(head.version.dag_hash))
            if not find_routes(store, consumer, [route], stored.key, is_live=True):
                return
            follow(agenda, consumer, route, None)
        pending.remove(dag_id)

    for dag_id in dag_ids:
        agenda.attempt(Wake(key=stored.key), partial(serve, dag_id))
    stored.served = sorted({*stored.served, *dag_ids} - pending) if pending else []
    stored.due_at = agenda.next_check() if pending else None
    store.db.commit(stored.save())


def record_refusal(store: Store, delivery: Delivery, route: Route) -> None:
    if delivery.outcome != "rejected":
        delivery.dismissed_at = None  # That was of an earlier rejection, since mended.
    delivery.outcome, delivery.reason = route.refused_as, shorten(route.answer.refusal or NO_KEYS)
    store.db.commit(delivery.save())
    if delivery.outcome == "rejected":
        names = delivery.model_dump(include={"event_id", "dag_id", "reason"})
        log_rejection(store, asset=route.event.asset.name, partition_key=route.event.partition_key, **names)


def log_rejection(store: Store, **fields: object) -> None:
    counted = store.runtime.counted("EventsRejected")
    store.runtime.log.warning("Event rejected", extra={"action": "event_rejected", **fields, **counted})


def follow(agenda: Agenda, consumer: Consumer, route: Route, batch: str | None) -> None:
    if route.answer.placements:
        admit(agenda, consumer, route, batch)
        return
    delivery = Delivery(
        event_id=route.event.id, dag_id=consumer.head.dag_id, at=agenda.now(), outcome="rejected"
    )
    with suppress(LostRaceError):  # Another scheduler has recorded it.
        record_refusal(agenda.store, delivery, route)
