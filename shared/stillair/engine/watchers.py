"""Asset watchers that have a trigger: how one is serialized, what a turn gets and gives, and its pauses."""

from typing import Protocol

from pydantic import JsonValue

from stillair.documents import Document, JsonObject, digest
from stillair.names import DEFAULT_TASK_QUEUE

USUAL_INTERVAL_SECONDS = 60
# This is the pause just after an event. It grows with the time since, up to the interval.
SHORTEST_PAUSE_SECONDS = 5
FIRST_BACK_OFF_SECONDS = 10
LONGEST_BACK_OFF_SECONDS = 900


class SerializedTriggerWatcher(Document):
    """An `AssetWatcher`. Its trigger's arguments are not stored: a worker takes them from the DAG's file."""

    asset: str
    name: str
    # `trigger` is the class's dotted path, and `identity` a digest of that and the arguments.
    trigger: str
    identity: str
    # This is a digest of the trigger's `shared_stream_key`.
    stream: str | None = None
    # An interval of 0 keeps a worker listening all the time.
    interval: float = USUAL_INTERVAL_SECONDS
    queue: str = DEFAULT_TASK_QUEUE

    @property
    def id(self) -> str:
        """Watchers with the same id share their turns."""
        return digest("stream", self.stream, length=16) if self.stream else self.identity

    @property
    def trigger_name(self) -> str:
        return self.trigger.rpartition(".")[2]


class WatchedTrigger(Document):
    """Where a worker finds one trigger, and the assets that get its events."""

    dag_id: str
    # The root is the bundle in a message and, once a worker has unpacked that, its folder.
    root: str
    file: str
    asset: str
    name: str
    assets: list[str]


class Memory(Document):
    """What one turn leaves for the next, while the trigger's run has not ended."""

    # These sleeps, named by their positions in the trigger's code, were waited out between turns.
    served: list[str] = []
    # The trigger took so long to reach a sleep, and so many turns in a row ended before it reached one.
    seconds_to_sleep: float = 0
    cut_offs: int = 0
    # See `sdk/watchers/cursors.py`.
    variables: JsonObject = {}


class TurnRequest(Document):
    watcher_id: str
    triggers: list[WatchedTrigger]
    # The turn may go on taking events for so long.
    seconds: float
    # The trigger's sleeps are waited out in the worker.
    stays: bool = False
    # A command has asked for this turn, so no sleep has to have been waited out.
    is_asked_for: bool = False
    memory: Memory = Memory()


class TurnReport(Document):
    events: int = 0
    # The trigger itself asks for this pause.
    rest_seconds: float = 0
    # The turn stopped at a limit, with events still coming.
    has_more: bool = False
    memory: Memory = Memory()


class WatcherServices(Protocol):
    """What a turn can ask of the stack, besides the assets' state."""

    def store_event(self, trigger: int, payload: JsonValue, messages: list[str]) -> None:
        """Store the event for each asset of that trigger. `messages` names the broker's messages in it."""

    def stored_messages(self, messages: list[str]) -> list[str]:
        """Return those of a broker's messages that are in a stored event already."""


def trigger_id(watcher_id: str) -> int:
    """Airflow's id is a number. This one is exact in JavaScript too."""
    return int(watcher_id[:12], 16)


def pause_after(report: TurnReport, interval: float, seconds_since_event: float | None) -> float:
    if report.has_more or not interval:
        return report.rest_seconds
    quiet = interval if seconds_since_event is None else max(seconds_since_event, SHORTEST_PAUSE_SECONDS)
    return max(report.rest_seconds, min(interval, quiet))


def back_off_after(failures: int) -> float:
    return float(min(FIRST_BACK_OFF_SECONDS * 2 ** min(failures - 1, 16), LONGEST_BACK_OFF_SECONDS))
