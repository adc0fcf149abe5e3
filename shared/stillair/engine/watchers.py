"""Asset watchers that have a trigger: their form, what passes to and from a turn, and the next one's time."""

from typing import Protocol

from pydantic import JsonValue

from stillair.documents import Document, JsonObject, digest
from stillair.names import DEFAULT_TASK_QUEUE

USUAL_INTERVAL_SECONDS = 60
# Just after an event. The pause then grows with the time since, up to the interval.
SHORTEST_PAUSE_SECONDS = 5
FIRST_BACK_OFF_SECONDS = 10
LONGEST_BACK_OFF_SECONDS = 900


class SerializedTriggerWatcher(Document):
    """An `AssetWatcher`. Its trigger's arguments are not stored: a worker takes them from the DAG's file."""

    asset: str
    name: str
    # The dotted path of the class, and a digest of that and the arguments.
    trigger: str
    identity: str
    # A digest of its `shared_stream_key`.
    stream: str | None = None
    # 0 keeps a worker listening all the time.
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
    # In a message, the bundle. In an assignment, the folder in which that is unpacked.
    root: str
    file: str
    asset: str
    name: str
    assets: list[str]


class Memory(Document):
    """What one turn leaves for the next, while the trigger's run has not ended."""

    # The places in its code of the sleeps that a pause has stood for.
    served: list[str] = []
    # How long it took to come to a sleep, and how many turns in a row have ended before it came to one.
    seconds_to_sleep: float = 0
    cut_offs: int = 0
    # See `sdk/watchers/cursors.py`.
    variables: JsonObject = {}


class TurnRequest(Document):
    watcher_id: str
    triggers: list[WatchedTrigger]
    # For how long it may go on taking events.
    seconds: float
    # Its sleeps are waited out in the worker.
    stays: bool = False
    # It has been asked for, so no sleep has to have been served.
    is_asked_for: bool = False
    memory: Memory = Memory()


class TurnReport(Document):
    events: int = 0
    # What the trigger itself asks for.
    rest_seconds: float = 0
    # It stopped at a limit, with events still coming.
    has_more: bool = False
    memory: Memory = Memory()


class WatcherServices(Protocol):
    """What a turn can ask of the stack, besides the assets' state."""

    def store_event(self, trigger: int, payload: JsonValue, messages: list[str]) -> None:
        """Returns once each asset of that trigger has the event. `messages` are those that it holds."""

    def stored_messages(self, messages: list[str]) -> list[str]:
        """Those of a broker's messages that an event holds already."""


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
