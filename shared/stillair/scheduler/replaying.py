"""Bringing past events to one consumer again. One that already counts there is passed over."""

from collections.abc import Sequence

from stillair.engine.ranges import Ranges
from stillair.records.events import Delivery, EventBatch, delivery_key
from stillair.records.items import CHECK_AFTER
from stillair.records.keys import Kind
from stillair.rules.events.admission import admit
from stillair.rules.events.routing import Consumer, Route
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.events.delivery import record_refusal
from stillair.store.stack import Store


def new_replay(store: Store, dag_id: str, event_ids: Sequence[str]) -> EventBatch:
    """Save it, and wake it."""
    due_at = store.runtime.now() + CHECK_AFTER
    handover = EventBatch(batch=store.runtime.token(), dag_id=dag_id, numbers=Ranges(), due_at=due_at)
    handover.replayed = store.blobs.of(handover.key).pack(list(dict.fromkeys(event_ids)))
    return handover


def follow_again(agenda: Agenda, consumer: Consumer, route: Route, batch: str) -> None:
    db, event_id, dag_id = agenda.store.db, route.event.id, consumer.head.dag_id
    unkeyed = delivery_key(event_id, dag_id)
    if route.answer.placements:
        admit(agenda, consumer, route, batch, is_again=True)
        for refusal in db.records(Delivery, Kind.DELIVERY, event_id, unkeyed.name):
            if refusal.outcome != "admitted":
                refusal.outcome, refusal.reason, refusal.has_moved = "admitted", None, True
                db.commit(refusal.save())
        return
    earlier = list(db.records(Delivery, Kind.DELIVERY, event_id, unkeyed.name))
    if not earlier:
        earlier = [Delivery(event_id=event_id, dag_id=dag_id, at=agenda.now(), outcome="rejected")]
    for refusal in earlier:
        if refusal.outcome != "admitted":
            record_refusal(agenda.store, refusal, route)
