"""The stored events: each asset's latest, what became of one, and those that were rejected."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, Literal

from stillair import limits
from stillair.documents import Document, Instant
from stillair.errors import NotFoundError
from stillair.events.assets import AssetEvent
from stillair.operations.filling import filled
from stillair.operations.partitions.waiting import describe_waiting
from stillair.records.assets import load_events
from stillair.records.backfills import latest_run_of
from stillair.records.contents import consumed_events
from stillair.records.dags import link_owner
from stillair.records.deliveries import Delivery
from stillair.records.events import REJECTED, LogEntry, StoredEvent, event_key
from stillair.records.items import Item
from stillair.records.keys import HIGHEST, Kind, stamp
from stillair.records.partitions import Firing, Partition, firing_key, partition_key_of
from stillair.records.runs import Run
from stillair.store.fed_runs import FedRun as FedRun
from stillair.store.fed_runs import runs_fed_by as runs_fed_by
from stillair.store.stack import Store

SMALLEST_PAGE = 10


def latest_entries(
    store: Store, owners: Collection[str], first: datetime | None, last: datetime | None, most: int
) -> list[LogEntry]:
    """Merge the histories of these assets and aliases, newest first, reading each only as far as needed."""
    low, high = stamp(first) if first else "", (stamp(last) if last else "") + HIGHEST
    if low > high or not owners:
        return []
    page = min(most, max(SMALLEST_PAGE, most // len(owners)))

    def begun(owner: str) -> Iterator[Item]:
        items = store.db.items(Kind.LOG, owner, low, high, ascending=False, page=page)
        return chain(list(islice(items, 1)), items)

    histories = store.runtime.parallel([partial(begun, owner) for owner in owners])
    merged = heapq.merge(*histories, key=lambda item: item.sk, reverse=True)
    # An event is in its asset's history and in each of its aliases', under the same sort key.
    distinct = (next(same) for _, same in groupby(merged, key=lambda item: item.sk))
    return list(map(LogEntry.from_item, islice(distinct, most)))


def latest_events(
    store: Store,
    assets: Iterable[str],
    aliases: Iterable[str],
    first: datetime | None,
    last: datetime | None,
    most: int,
) -> list[AssetEvent]:
    """The events of these assets and aliases between two times, newest first."""
    owners = [*map(link_owner, assets), *(link_owner(alias, is_alias=True) for alias in aliases)]
    return load_events(store, (entry.event for entry in latest_entries(store, owners, first, last, most)))


def events_consumed_by(store: Store, run: Run) -> list[AssetEvent]:
    return consumed_events(store, run.facts.dag_id, run.events_taken) if run.events_taken else []


def last_event_of(store: Store, asset: str) -> AssetEvent | None:
    entries = latest_entries(store, [link_owner(asset)], None, None, most=1)
    return store.blobs.document(AssetEvent, entries[0].event) if entries else None


# What became of an event at one consumer. The class keeps this name because the API's schema publishes it.
class FateView(Document):
    dag_id: str
    partition_key: str | None
    outcome: Literal["consumed", "waiting", "superseded", "dropped", "rejected", "missed", "ignored"]
    run_id: str | None = None
    reason: str | None = None
    # When a person took a rejection off the list.
    dismissed_at: Instant | None = None


class EventView(Document):
    id: str
    received_at: Instant
    sender: str | None
    asset: str | None
    partition_key: str | None
    status: Literal["delivered", "delivering", "rejected"]
    reason: str | None
    dismissed_at: Instant | None = None
    # The event as stored or, if it was rejected, the message's text.
    content: Any
    # The latest message that reused this id with other content, and so did not count.
    differing_repeat: str | None
    consumers: list[FateView]


class RejectedView(Document):
    id: str
    dag_id: str | None
    asset: str | None
    partition_key: str | None
    reason: str | None


def show_event(store: Store, event_id: str) -> EventView:
    limits.check_id("event id", event_id)
    stored = store.db.get(StoredEvent, event_key(event_id))
    if stored is None or stored.has_expired:
        raise NotFoundError(
            f"No event has the id {event_id!r}. One that was just sent may still be in the queue. "
            "An event sent without an id has its SQS message id, and old events expire."
        )
    deliveries = store.db.records(Delivery, Kind.DELIVERY, event_id)
    return filled(
        EventView,
        stored,
        status="rejected" if stored.refusal else "delivering" if stored.due_at else "delivered",
        reason=stored.refusal,
        content=store.blobs.value(stored.content),
        differing_repeat=store.blobs.value(stored.differing_repeat) if stored.differing_repeat else None,
        consumers=[
            _outcome(store, each) for each in deliveries if not (each.has_moved and each.firing is None)
        ],
    )


def rejected_events(store: Store, most: int | None = None) -> list[RejectedView]:
    """List all rejections, or the latest `most`, oldest first."""
    keys = store.db.listed("partitions", REJECTED, ascending=not most, limit=most)[:: -1 if most else 1]
    found = store.db.read([*keys, *(event_key(key.owner) for key in keys)])
    views = []
    for key in keys:
        if key not in found or event_key(key.owner) not in found:
            continue  # The event has expired, and the index lags.
        stored = StoredEvent.from_item(found[event_key(key.owner)])
        rejection = Delivery.from_item(found[key]) if key.kind is Kind.DELIVERY else stored
        if rejection.is_open_rejection:
            views.append(_rejected_view(stored, rejection))
    return views


def rejections_of(store: Store, event_id: str) -> list[RejectedView]:
    """List one event's rejections, including those that were dismissed."""
    limits.check_id("event id", event_id)
    stored = store.db.get(StoredEvent, event_key(event_id))
    if stored is None or stored.has_expired:
        return []
    return [_rejected_view(stored, each) for each in _rejections(store, stored)]


def times_received(store: Store, event_ids: Sequence[str]) -> dict[str, Instant]:
    """By id, for the events that are still stored."""
    return {
        each.id: each.received_at for each in store.db.get_all(StoredEvent, list(map(event_key, event_ids)))
    }


def dismiss(store: Store, rejected: Sequence[RejectedView]) -> None:
    """Take rejections off the list. Each keeps its outcome, and can still be resent by its id."""
    pairs = dict.fromkeys((each.id, each.dag_id) for each in rejected)
    store.runtime.parallel([partial(store.db.until_won, partial(_dismiss, store, *pair)) for pair in pairs])


def _dismiss(store: Store, event_id: str, dag_id: str | None) -> None:
    stored = store.db.get(StoredEvent, event_key(event_id))
    for each in _rejections(store, stored) if stored else []:
        if each.is_open_rejection and dag_id == (each.dag_id if isinstance(each, Delivery) else None):
            each.dismissed_at = store.runtime.now()
            store.db.commit(each.save())


def _rejections(store: Store, stored: StoredEvent) -> Sequence[StoredEvent | Delivery]:
    if stored.refusal:
        return [stored]
    deliveries = store.db.records(Delivery, Kind.DELIVERY, stored.id)
    return [each for each in deliveries if each.outcome == "rejected"]


def _rejected_view(stored: StoredEvent, rejection: StoredEvent | Delivery) -> RejectedView:
    if isinstance(rejection, Delivery):
        return filled(RejectedView, stored, dag_id=rejection.dag_id, reason=rejection.reason)
    return filled(RejectedView, stored, dag_id=None, reason=stored.refusal)


def _outcome(store: Store, delivery: Delivery) -> FateView:
    dag_id, key, firing = delivery.dag_id, delivery.downstream_key, delivery.firing or 0
    view = partial(FateView, dag_id=dag_id, partition_key=key)
    if delivery.outcome != "admitted":
        dismissed_at = delivery.dismissed_at if delivery.outcome == "rejected" else None
        return view(outcome=delivery.outcome, reason=delivery.reason, dismissed_at=dismissed_at)
    # Read the partition first: a firing is stored in the write that moves it on, so one of them is seen.
    partition = store.db.get(Partition, partition_key_of(dag_id, key))
    if partition and partition.firing == delivery.firing:
        waiting = describe_waiting(store, partition)
        unscheduled = "The DAG has been removed, or is no longer scheduled on assets."
        return view(outcome="waiting", reason=waiting.reason if waiting else unscheduled)
    if fired := store.db.get(Firing, firing_key(dag_id, key, firing)):
        return view(outcome="consumed", run_id=fired.run_id)
    if partition and partition.dropped and firing in partition.dropped.firings:
        return view(outcome="dropped", reason=partition.dropped.reason)
    if partition and key and firing in partition.inherited:
        run = latest_run_of(store.db, dag_id, key)
        return view(outcome="consumed", run_id=run and run.facts.run_id)
    reason = "While the event waited, the DAG's mapper or condition changed, or the partition was dropped."
    return view(outcome="superseded", reason=reason)
