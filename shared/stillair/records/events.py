"""Asset events, their batches, and each asset's history."""

from datetime import datetime
from functools import partial
from typing import Literal

from stillair.documents import Instant, Payload, digest
from stillair.engine.ranges import Ranges
from stillair.engine.tries import RunFacts
from stillair.events.assets import AssetEvent
from stillair.fault_points import fault_point
from stillair.records.bucket import Bucket
from stillair.records.dags import link_owner
from stillair.records.items import Due, Listing, Record, Write
from stillair.records.keys import Key, Kind, part, stamp

REJECTED = "REJECTED"


def event_key(event_id: str) -> Key:
    return Key(Kind.EVENT, event_id)


class StoredEvent(Record):
    id: str
    received_at: Instant
    # These two are as the sender gave them, so that a refused event can be shown.
    asset: str | None = None
    partition_key: str | None = None
    # SQS names the sender by an account, or by the id of a role or user.
    sender: str | None = None
    # The content is an accepted event's `AssetEvent`, or a refused one's message body.
    content: Payload
    # This says why no consumer can have the event. Sending the same id again replaces a refused event.
    refusal: str | None = None
    # An operator has taken the refusal off the list of rejected events.
    dismissed_at: Instant | None = None
    # This is the latest message that reused the id with other content, and so did not count.
    differing_repeat: Payload | None = None
    # The event is due until every consumer has it. Those that a task emits together have an `EventBatch`.
    due_at: Instant | None = None
    # While the event is due, this lists the consumers that already have it.
    served: list[str] = []
    # The event was still needed when its retention ended, so that now counts from here.
    kept_since: Instant | None = None
    # An expired event lists its entries in assets' histories here, until they and it are deleted.
    expired_entries: list[Key] | None = None

    @property
    def key(self) -> Key:
        return event_key(self.id)

    @property
    @fault_point("event_due_time")
    def due(self) -> Due | None:
        return Due(self.due_at) if self.due_at else None

    @property
    def idle_since(self) -> datetime | None:
        return None if self.due_at else self.kept_since or self.received_at

    @property
    def listing(self) -> Listing | None:
        return Listing(REJECTED, stamp(self.received_at)) if self.is_open_rejection else None

    @property
    def is_open_rejection(self) -> bool:
        return bool(self.refusal) and not self.dismissed_at

    @property
    def has_expired(self) -> bool:
        return self.expired_entries is not None

    @property
    def is_usable(self) -> bool:
        return not (self.refusal or self.has_expired)


def batch_for(run: RunFacts, instance: str, attempt: int) -> str:
    """The id of the batch that holds one task result's events."""
    return digest(run.dag_id, run.run_id, instance, str(attempt), length=20)


def emitted_id(batch: str, number: int) -> str:
    return f"{batch}-{number:04}"


def batch_of(emitted_event_id: str) -> str:
    return emitted_event_id.partition("-")[0]


def batch_key(batch: str, dag_id: str) -> Key:
    return Key(Kind.EVENT_BATCH, batch, dag_id)


class EventBatch(Record):
    """A task result's events, or a replay's, on their way to one consumer. No run starts until all are in."""

    batch: str
    dag_id: str
    # Only the batch's events with these numbers go to this consumer.
    numbers: Ranges
    # JSON: for a replay, the ids of its events, in place of `numbers`.
    replayed: Payload | None = None
    # JSON, by event id: the only downstream keys at which it is to count.
    only_keys: Payload | None = None
    # Once all events are admitted, the phase "judge" starts the runs of the partitions that are complete.
    phase: Literal["admit", "judge"] = "admit"
    next_event: int = 0
    due_at: Instant

    @property
    def key(self) -> Key:
        return batch_key(self.batch, self.dag_id)

    @property
    def event_ids(self) -> list[str]:
        return [emitted_id(self.batch, number) for number in self.numbers.members()]

    @property
    def due(self) -> Due:
        return Due(self.due_at)


def history_by_key(owner: str) -> str:
    return f"KEYS#{owner}"


class LogEntry(Record):
    """An event in the history of one asset or alias, by time and by partition key."""

    owner: str
    event_id: str
    timestamp: Instant
    partition_key: str | None = None
    event: Payload

    @property
    def key(self) -> Key:
        return Key(Kind.LOG, self.owner, f"{stamp(self.timestamp)}#{part(self.event_id)}")

    @property
    def listing(self) -> Listing | None:
        if self.partition_key is None:
            return None
        return Listing(history_by_key(self.owner), f"{part(self.partition_key)}#{stamp(self.timestamp)}")


def log_entries(event: AssetEvent, stored: StoredEvent) -> list[LogEntry]:
    """The event's entry in its asset's history, and then in each alias's."""
    owners = [
        link_owner(event.asset.name),
        *(link_owner(alias, is_alias=True) for alias in dict.fromkeys(event.aliases)),
    ]
    entry = partial(
        LogEntry,
        event_id=event.id,
        timestamp=event.timestamp,
        partition_key=event.partition_key,
        event=stored.content,
    )
    return [entry(owner=owner) for owner in owners]


def stored_event(blobs: Bucket, event: AssetEvent) -> StoredEvent:
    return StoredEvent(
        id=event.id,
        received_at=event.timestamp,
        asset=event.asset.name,
        partition_key=event.partition_key,
        content=blobs.of(event_key(event.id)).pack(event),
    )


def event_writes(event: AssetEvent, stored: StoredEvent) -> list[Write]:
    return [stored.save(), *(entry.save() for entry in log_entries(event, stored))]
