"""The state of each trigger that watches assets, and the messages that its events hold."""

from collections.abc import Iterable
from datetime import datetime

from stillair.documents import Instant, Payload
from stillair.records.items import Due, ExpiringRecord, Record
from stillair.records.keys import Key, Kind


def trigger_owner(watcher_id: str) -> str:
    """Of the links from a watcher to the DAGs that declare it."""
    return f"trigger:{watcher_id}"


def watcher_key(watcher_id: str) -> Key:
    return Key(Kind.WATCHER, watcher_id)


def turn_key(watcher_id: str) -> Key:
    """Its one job, of which each turn is an attempt."""
    return Key(Kind.WATCHER, watcher_id, "turn")


class Watcher(Record):
    """One trigger, or one shared stream, however many DAGs and assets have it."""

    id: str
    # Digests of what its turns were last given: the triggers with their assets, and their code.
    # Empty while no unpaused DAG is scheduled on its assets.
    watched: str = ""
    code: str = ""
    # The attempt whose result it has yet to take.
    attempt: int | None = None
    next_turn_at: Instant | None = None
    last_turn_at: Instant | None = None
    last_event_at: Instant | None = None
    # A `TurnReport`, from the last turn that went well.
    report: Payload | None = None
    # In a row.
    failures: int = 0
    error: str | None = None
    # Where set, it takes only so many more turns, at once. `stillair run` sets it, to come to an end.
    turns_asked: int | None = None
    due_at: Instant | None = None

    @property
    def key(self) -> Key:
        return watcher_key(self.id)

    @property
    def due(self) -> Due | None:
        return Due(self.due_at, is_timer=self.due_at == self.next_turn_at) if self.due_at else None


def receipt_key(message: str) -> Key:
    return Key(Kind.WATCHER, f"message:{message}")


class Receipt(ExpiringRecord):
    """A broker's message that an event holds. If it comes again, it is only acknowledged."""

    message: str

    @property
    def key(self) -> Key:
        return receipt_key(self.message)


def receipts(messages: Iterable[str], now: datetime) -> list[Receipt]:
    return [Receipt(message=message, at=now) for message in dict.fromkeys(messages)]
