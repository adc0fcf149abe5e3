"""Giving events another chance: those that were rejected or missed, and an asset's past."""

from collections.abc import Collection, Sequence
from datetime import datetime

from stillair import limits
from stillair.actions.stale_dependencies import new_replay
from stillair.documents import Document, Instant
from stillair.engine.partitions.collecting import inputs_fed_by
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.operations.dags.state import read_head
from stillair.operations.events.history import RejectedView, rejected_events, rejections_of
from stillair.operations.events.sending import check_assets, send_event
from stillair.operations.filling import filled
from stillair.operations.wording import suggestion
from stillair.records.assets import AssetDirectory, load_events
from stillair.records.dags import link_owner
from stillair.records.deliveries import Delivery, missed_by
from stillair.records.events import LogEntry, StoredEvent, event_key, history_by_key
from stillair.records.keys import HIGHEST, Kind, part, stamp
from stillair.records.messages import Wake
from stillair.store.stack import Store

Bounds = tuple[datetime | None, datetime | None]
KeyBounds = tuple[str | None, str | None]


class PastEvent(Document):
    id: str
    asset: str | None
    partition_key: str | None
    received_at: Instant


def missed_events(store: Store, dag_id: str) -> list[PastEvent]:
    """List the oldest events that came while the DAG was paused, as many as one replay takes."""
    keys = store.db.listed("partitions", missed_by(dag_id), limit=limits.REPLAYED_EVENTS)
    missed = [each for each in store.db.get_all(Delivery, keys) if each.outcome == "missed"]
    events = store.db.get_all(StoredEvent, [event_key(each.event_id) for each in missed])
    return [filled(PastEvent, each) for each in events if each.is_usable]


def events_for(store: Store, dag_id: str, label: str, times: Bounds, keys: KeyBounds) -> list[PastEvent]:
    """List the asset's past events that the DAG would take, oldest first."""
    head = read_head(store, dag_id)
    check_assets(store, {label: ""})
    asset = AssetDirectory(store).resolve(label)
    schedule = None if head.is_retired else store.dag(head.version.dag_hash).assets
    unscheduled = StillairError(
        f"{dag_id} is not scheduled on {asset.name}. Publish it with that asset first."
    )
    # Any alias may stand for the asset. Only the events themselves say whether they came through it.
    if not schedule or not any(
        each.alias or each.selects(asset.name, asset.uri, []) for each in schedule.condition.selectors()
    ):
        raise unscheduled
    events = load_events(store, (each.event for each in _entries(store, asset.name, times, keys)))
    fed = [each for each in events if inputs_fed_by(schedule.condition, each)]
    if events and not fed:
        raise unscheduled
    return [
        PastEvent(id=each.id, asset=asset.name, partition_key=each.partition_key, received_at=each.timestamp)
        for each in sorted(fed, key=lambda each: each.timestamp)
    ]


def _entries(store: Store, asset: str, times: Bounds, keys: KeyBounds) -> list[LogEntry]:
    """Read the asset's history within the bounds, which are included. Keys are compared as text."""
    (after, before), (first, last), most, owner = times, keys, limits.REPLAYED_EVENTS, link_owner(asset)
    if first and last and first > last and not first.startswith(last):
        raise StillairError(f"The first key, {first!r}, sorts after the last, {last!r}. Swap them.")
    if first or last:
        low, high = part(first or ""), part(last or "") + HIGHEST
        listed = store.db.listed("partitions", history_by_key(owner), low, high, limit=most + 1)
        entries = store.db.get_all(LogEntry, listed)
    else:
        low, high = stamp(after) if after else "", (stamp(before) if before else "") + HIGHEST
        entries = list(map(LogEntry.from_item, store.db.items(Kind.LOG, owner, low, high, limit=most + 1)))
    if len(entries) > most:
        raise LimitError(f"The range holds over {most:,} events, the limit for one replay. Narrow it.")
    return [e for e in entries if (after or e.timestamp) <= e.timestamp <= (before or e.timestamp)]


def replay(store: Store, dag_id: str, event_ids: Sequence[str]) -> None:
    """The scheduler admits all of the events before it starts any run, even if the DAG is paused."""
    if not event_ids:
        return
    batch = new_replay(store, dag_id, event_ids)
    store.db.transact(batch.save())
    store.queues.wake([Wake(key=batch.key)])


def choose_rejected(
    store: Store, ids: Collection[str] = (), dag_id: str | None = None, most: int | None = None
) -> list[RejectedView]:
    """A rejection that was dismissed is chosen only by its event's id."""
    if dag_id is not None:
        read_head(store, dag_id)
    found = [each for each in rejected_events(store, most) if dag_id in (None, each.dag_id)]
    for event_id in sorted({*ids} - {each.id for each in found}):
        named = [each for each in rejections_of(store, event_id) if dag_id in (None, each.dag_id)]
        if not named:
            nearest = suggestion(event_id, {each.id for each in found})
            raise NotFoundError(
                f"No rejected event has the id {event_id!r}.{nearest} `stillair events rejected` lists them."
            )
        found += named
    return [each for each in found if not ids or each.id in ids]


def resend(store: Store, rejected: Sequence[RejectedView]) -> None:
    """An event that a consumer rejected goes to that consumer alone, and any other to the queue."""
    for dag_id in sorted({each.dag_id or "" for each in rejected}):
        ids = [each.id for each in rejected if (each.dag_id or "") == dag_id]
        if dag_id:
            for start in range(0, len(ids), limits.REPLAYED_EVENTS):
                replay(store, dag_id, ids[start : start + limits.REPLAYED_EVENTS])
        else:
            for stored in store.db.get_all(StoredEvent, list(map(event_key, ids))):
                # The event keeps its id, so that it takes the place of its refusal.
                if stored.refusal and not stored.has_expired:
                    send_event(store, store.blobs.value(stored.content), first_id=stored.id)
