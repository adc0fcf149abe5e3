"""Expiring an event. The first write is the decision, and the rest can be repeated after a crash.

The event's own item goes last, so its id is remembered for as long as any consumer remembers it.
"""

from botocore.exceptions import ClientError

from stillair.events.assets import AssetEvent
from stillair.fault_points import fault_point
from stillair.records.backfills import latest_run_of
from stillair.records.deliveries import Delivery
from stillair.records.events import StoredEvent, batch_of, log_entries
from stillair.records.items import ITEMS_PER_TRANSACTION
from stillair.records.keys import HIGHEST, Kind
from stillair.records.partitions import (
    Firing,
    Member,
    Partition,
    arrival_key,
    firing_key,
    firing_prefix,
    partition_key_of,
    partition_owner,
)
from stillair.records.runs import Run, run_key
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention.sweep import FRESH_VALUE, Retention
from stillair.store.stack import Store


def expire_event(agenda: Agenda, stored: StoredEvent) -> None:
    store, retention = agenda.store, Retention.of_events(agenda.store)
    if not retention.is_over(stored.idle_since):
        return
    deliveries = list(store.db.records(Delivery, Kind.DELIVERY, stored.id))
    if stored.expired_entries is None:
        event = None if stored.refusal else _read_event(store, stored)
        if event and (_is_wanted(store, event, stored) or _is_held_by_consumers(store, deliveries)):
            stored.kept_since = retention.reprieve
            store.db.commit(stored.save())
            return
        stored.expired_entries = [entry.key for entry in log_entries(event, stored)] if event else []
        store.db.commit(stored.save())
    for delivery in agenda.while_there_is_time(deliveries):
        for firing in delivery.firings:
            _leave_collection(store, stored, delivery, firing)
        store.db.commit(delivery.delete())
    store.db.delete_all(stored.expired_entries, stored)
    if stored.content.blob or stored.differing_repeat:
        store.blobs.of(stored.key).delete_older_than(retention.now - FRESH_VALUE)
    store.db.commit(stored.delete())


def _read_event(store: Store, stored: StoredEvent) -> AssetEvent:
    try:
        return store.blobs.document(AssetEvent, stored.content)
    except ClientError:
        # It is only a lost race if another scheduler has expired the event since it was read.
        store.db.commit(stored.check_unchanged())
        raise


def _is_wanted(store: Store, event: AssetEvent, stored: StoredEvent) -> bool:
    """It is its asset's newest, which tasks often ask for, or has yet to reach all of its consumers."""
    own = log_entries(event, stored)[0].key
    if not any(store.db.items(Kind.LOG, own.owner, own.name + "\0", limit=1)):
        return True
    if event.source is None:
        return False
    source = store.db.get(Run, run_key(event.source.dag_id, event.source.run_id))
    return bool(source and source.is_busy) or any(
        store.db.items(Kind.EVENT_BATCH, batch_of(event.id), limit=1)
    )


@fault_point("expiry_of_a_waiting_event")
def _is_held_by_consumers(store: Store, deliveries: list[Delivery]) -> bool:
    """It waits, may be judged again, or belongs to a run that could yet be cleared."""
    db = store.db
    places = [
        (each.dag_id, each.downstream_key, each.firing) for each in deliveries if each.firing is not None
    ]
    # In this order, since a firing and its run are stored with the partition's move past them.
    partitions = db.read(partition_key_of(dag_id, key) for dag_id, key, _ in places)
    for dag_id, key, firing in places:
        partition = partitions.record(Partition, partition_key_of(dag_id, key))
        if partition and firing in (partition.firing, *partition.superseded, *partition.refused):
            return True
        if partition and key and firing in partition.inherited:
            heir = latest_run_of(db, dag_id, key)
            if heir and heir.remains is None:
                return True
    firings = db.get_all(Firing, [firing_key(*place) for place in places])
    runs = db.get_all(Run, [run_key(each.dag_id, each.run_id) for each in firings])
    return any(run.remains is None for run in runs)


def _leave_collection(store: Store, stored: StoredEvent, delivery: Delivery, firing: int) -> None:
    """The last event to leave takes the rest of the collection with it."""
    db, dag_id, key = store.db, delivery.dag_id, delivery.downstream_key
    owner, prefix = partition_owner(dag_id, key), firing_prefix(firing)
    db.delete_all([arrival_key(dag_id, key, firing, stored.id)], stored)
    if any(db.items(Kind.ARRIVAL, owner, prefix, prefix + HIGHEST, limit=1)):
        return
    members = [
        member.delete() for member in db.records(Member, Kind.MEMBER, owner) if member.firing == firing
    ]
    for start in range(0, len(members), ITEMS_PER_TRANSACTION):
        db.commit(*members[start : start + ITEMS_PER_TRANSACTION])
    db.delete_all([firing_key(dag_id, key, firing)], stored)
