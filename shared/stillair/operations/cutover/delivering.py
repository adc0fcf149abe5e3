"""Bringing a consumer the events that it had yet to take in Airflow. No other DAG hears of them."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from stillair.documents import Payload
from stillair.events.assets import AssetEvent
from stillair.operations.cutover.backlog import ID_PREFIX, Owed
from stillair.records.events import event_key
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.partitions import Arrival, Partition, firing_prefix, partition_owner
from stillair.rules.events.routing import Consumer, Route, find_routes
from stillair.scheduler.keeping import event_writes, stored_event
from stillair.scheduler.replaying import new_replay
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

# For the scheduler to admit them. It is more than the check that makes up for a lost wake can take.
ADMITTING_SECONDS = 180
LOOK_SECONDS = 0.2


def deliver(store: Store, dag_id: str, owed: Collection[Owed]) -> bool:
    """Whether they all count by now. Repeating it adds nothing, since an event counts once."""
    if not owed:
        return True
    runtime, events = store.runtime, sorted((each.event for each in owed), key=lambda each: each.timestamp)
    stored = store.db.read(event_key(each.id) for each in events)
    runtime.parallel([partial(_keep, store, each) for each in events if event_key(each.id) not in stored])
    handover = new_replay(store, dag_id, [each.id for each in events])
    if keys := {each.event.id: sorted(each.keys) for each in owed if each.keys}:
        handover.only_keys = store.blobs.of(handover.key).pack(keys)
    store.db.transact(handover.save())
    store.queues.wake([Wake(key=handover.key)])
    give_up_at = runtime.elapsed() + ADMITTING_SECONDS
    while store.db.read([handover.key]):
        if runtime.elapsed() > give_up_at:
            return False
        runtime.sleep(LOOK_SECONDS)
    return True


def misplaced(store: Store, consumer: Consumer, owed: Collection[Owed]) -> set[str]:
    """Events that the mapper here does not send where Airflow's did. One's own mapper cannot be asked."""
    routes = [Route(each.event, Payload()) for each in owed]
    find_routes(store, consumer, routes, None, is_live=False)
    return {
        f"{each.event.asset.name} {each.event.partition_key}"
        for each, route in zip(owed, routes, strict=True)
        if route.answer.refusal
        or (route.answer.placements and (each.keys or set()) - {one.key for one in route.answer.placements})
    }


def outdated(store: Store, dag_id: str, owed: Collection[str]) -> list[Partition]:
    """The partitions that wait with an event from an earlier switch which Airflow has taken since."""

    def is_outdated(partition: Partition) -> bool:
        owner, prefix = partition_owner(dag_id, partition.partition_key), firing_prefix(partition.firing)
        ids = (each.event_id for each in store.db.records(Arrival, Kind.ARRIVAL, owner, prefix))
        return any(each.startswith(ID_PREFIX) and each not in owed for each in ids)

    partitions = store.db.records(Partition, Kind.PARTITION, dag_id)
    return [each for each in partitions if each.collection.inputs and is_outdated(each)]


def _keep(store: Store, event: AssetEvent) -> None:
    stored = stored_event(store, event)
    stored.kept_since = store.runtime.now()
    with suppress(LostRaceError):  # Another consumer's move has stored it.
        store.db.commit(*event_writes(event, stored))
