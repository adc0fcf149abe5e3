"""Storing an event once under its id, or a message with the reason that it gave none."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stillair import limits
from stillair.events.assets import AssetEvent
from stillair.records.assets import AssetDirectory
from stillair.records.events import StoredEvent, event_key, log_entries
from stillair.records.items import ITEMS_PER_TRANSACTION, Write
from stillair.records.messages import Wake
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.events.delivery import deliver, log_rejection
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

# Gives what to write with an event, or None if it has been counted under another id.
IfNew = Callable[[], list[Write] | None]


class Received(NamedTuple):
    """A message of the events queue."""

    id: str
    text: str
    sender: str | None


def keep_event(
    agenda: Agenda, directory: AssetDirectory, message: Received, event: AssetEvent, if_new: IfNew = list
) -> None:
    """Store it and deliver it, unless it is a repeat."""
    store = agenda.store
    stored = stored_event(store, event)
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
    """False if an earlier message has that id."""
    refused = StoredEvent(
        id=event_id,
        received_at=store.runtime.now(),
        asset=asset,
        partition_key=partition_key,
        content=store.blobs.of(event_key(event_id)).pack(message.text),
        sender=message.sender,
        refusal=limits.shorten(reason),
    )
    with suppress(LostRaceError):
        store.db.commit(refused.save())
        names = refused.model_dump(include={"asset", "partition_key", "sender"})
        log_rejection(store, event_id=event_id, reason=refused.refusal, **names)
        return True
    return False


def stored_event(store: Store, event: AssetEvent) -> StoredEvent:
    return StoredEvent(
        id=event.id,
        received_at=event.timestamp,
        asset=event.asset.name,
        partition_key=event.partition_key,
        content=store.blobs.of(event_key(event.id)).pack(event),
    )


def event_writes(event: AssetEvent, stored: StoredEvent) -> list[Write]:
    return [stored.save(), *(entry.save() for entry in log_entries(event, stored))]


def commit_in_groups(
    store: Store, groups: Iterable[list[Write]], between: Callable[[], object] = object
) -> None:
    """In order, filling each transaction with whole groups of writes."""
    pending: list[Write] = []
    for group in groups:
        if len(pending) + len(group) > ITEMS_PER_TRANSACTION:
            store.db.commit(*pending)
            pending = []
            between()
        pending += group
    if pending:
        store.db.commit(*pending)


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
