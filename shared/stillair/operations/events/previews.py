"""Where events would go, found by the scheduler's own routing, with nothing sent."""

from collections.abc import Iterator, Sequence
from typing import Literal

from stillair.actions.evaluating import find_routes
from stillair.documents import Document, Payload
from stillair.events.assets import AssetEvent
from stillair.events.bodies import EventBody
from stillair.operations.partitions.records import read_places
from stillair.operations.partitions.states import State, status_of
from stillair.records.assets import AssetDirectory
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, Route
from stillair.records.events import StoredEvent, event_key
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

MOST_EFFECTS = 200
OWN_MAPPER = "The DAG's own mapper decides, once the event has been sent."

Effect = Literal["admitted", "rejected", "missed", "ignored", "unknown"]
# A consumer, its key, and what becomes of an event there, with the reason.
Landing = tuple[str, str | None, Effect, str | None]


class EventEffect(Document):
    dag_id: str
    partition_key: str | None
    outcome: Effect
    reason: str | None
    # How many of the events have this effect.
    events: int = 0
    # These three describe the partition as it is now. The state is null if nothing has reached it.
    state: State | None = None
    have: int | None = None
    needed: int | None = None


class EventsPreview(Document):
    effects: list[EventEffect]
    is_truncated: bool
    # The ids of the events that have counted already, and so would change nothing.
    repeats: list[str]


def preview_events(store: Store, bodies: Sequence[EventBody]) -> EventsPreview:
    earlier = store.db.get_all(StoredEvent, [event_key(each.id) for each in bodies if each.id])
    repeats = {each.id for each in earlier if each.is_usable}
    distinct = {each.id or number: each for number, each in enumerate(bodies) if each.id not in repeats}
    effects: dict[Landing, EventEffect] = {}
    is_truncated = False
    for landing in _landings(store, list(distinct.values())):
        if is_truncated := landing not in effects and len(effects) == MOST_EFFECTS:
            break
        dag_id, key, outcome, reason = landing
        new = EventEffect(dag_id=dag_id, partition_key=key, outcome=outcome, reason=reason)
        effects.setdefault(landing, new).events += 1
    keyed = {
        PartitionRef(each.dag_id, each.partition_key): each for each in effects.values() if each.partition_key
    }
    for place, stored in read_places(store, list(keyed)).items():
        if status := status_of(store, place.partition_key, stored):
            effect = keyed[place]
            effect.state, effect.have, effect.needed = status.state, status.have, status.needed
    return EventsPreview(effects=list(effects.values()), is_truncated=is_truncated, repeats=sorted(repeats))


def _landings(store: Store, bodies: Sequence[EventBody]) -> Iterator[Landing]:
    directory, now = AssetDirectory(store), store.runtime.now()
    by_consumer: dict[str, list[AssetEvent]] = {}
    for body in bodies:
        keyed = body.model_dump(include={"partition_key", "partition_date"})
        event = AssetEvent(id=body.id or "", asset=directory.resolve(body.asset), timestamp=now, **keyed)
        for dag_id in directory.consumers(event):
            by_consumer.setdefault(dag_id, []).append(event)
    for head in store.db.get_all(DagHead, list(map(dag_key, sorted(by_consumer)))):
        consumer = Consumer(head, store.dag(head.version.dag_hash))
        for event in by_consumer[head.dag_id]:
            route = Route(event, Payload())
            if not find_routes(store, consumer, [route], asker=None, is_first_delivery=True):
                yield head.dag_id, None, "unknown", OWN_MAPPER
            elif route.answer.refusal:
                yield head.dag_id, None, route.refused_as, route.answer.refusal
            yield from ((head.dag_id, each.key or None, "admitted", None) for each in route.answer.placements)
