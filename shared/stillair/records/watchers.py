"""The state of each trigger that watches assets, and the messages that its events hold."""

from collections.abc import Iterable
from datetime import datetime

from stillair.documents import Instant, Payload
from stillair.records.items import Due, ExpiringRecord, Record
from stillair.records.keys import Key, Kind


def trigger_owner(watcher_id: str) -> str:
    """The owner of the links from a watcher to the DAGs that declare it."""
    return f"trigger:{watcher_id}"


def watcher_key(watcher_id: str) -> Key:
    return Key(Kind.WATCHER, watcher_id)


def turn_key(watcher_id: str) -> Key:
    """The key of the watcher's one job, of which each turn is an attempt."""
    return Key(Kind.WATCHER, watcher_id, "turn")


class Watcher(Record):
    """One trigger, or one shared stream, however many DAGs and assets have it."""

    id: str
    # These are digests of what the last turn was given: the triggers with their assets, and their code.
    # Both are empty while no unpaused DAG is scheduled on the watcher's assets.
    watched: str = ""
    code: str = ""
    # The scheduler has yet to take this attempt's result.
    attempt: int | None = None
    next_turn_at: Instant | None = None
    last_turn_at: Instant | None = None
    last_event_at: Instant | None = None
    # JSON: the `TurnReport` of the last turn that went well.
    report: Payload | None = None
    # So many turns in a row have failed.
    failures: int = 0
    error: str | None = None
    # With this, the watcher takes only so many more turns, at once. `stillair run` sets it, so that it ends.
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
