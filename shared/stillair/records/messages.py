"""What Stillair sends to itself. A message is a hint: it may come twice, late or never."""

import json
import math
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from stillair import names
from stillair.documents import FORMAT_WRITTEN, Document, Instant, Payload, digest, reading
from stillair.engine.monitoring import Monitoring
from stillair.engine.partitions.evaluation import Question, TimetableQuestion
from stillair.engine.serialized import RetryPolicy
from stillair.engine.tries import RunFacts
from stillair.engine.watchers import WatchedTrigger
from stillair.records.dags import Version
from stillair.records.items import TICK_LOOKAHEAD
from stillair.records.keys import Key
from stillair.records.logs import Fields, run_fields, try_fields
from stillair.records.runs import Consumed, PendingCallback

LONGEST_DELAY_SECONDS = 900


class Message(Document):
    def to_body(self) -> str:
        # ASCII only: SQS refuses most control characters.
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps({**fields, "format": FORMAT_WRITTEN}, separators=(",", ":"))

    @classmethod
    def from_body(cls, body: str) -> Self:
        with reading("The message"):
            fields = json.loads(body)
            format_version = int(fields.pop("format"))
        with reading("The message", format_version):
            return cls.model_validate(fields)


class Wake(Message):
    """Asks the scheduler to handle one item."""

    key: Key
    # A run's wake names the instances with a result, and its DAG, so one read fetches all that they affect.
    tasks: list[str] = []
    dag_hash: str | None = Field(default=None, alias="form")
    # So many invocations in a row have passed this work on.
    hops: int = 0
    # From a scheduler to itself, and only among the wakes for a run: see `rules/runs/polling.py`.
    poll: Literal["keep", "last"] | None = Field(default=None, alias="watch")
    # So many workers have met a rival for the run's step, and left it to the scheduler.
    lost_races: int = 0


class TaskOrder(Document):
    kind: Literal["task"]
    run: RunFacts
    run_started_at: Instant
    conf: Payload | None = None
    consumed: Consumed | None = None
    depth: int = 0
    # This digest of the version's tasks and edges shows a worker when the file has given it others.
    shape: str | None = None
    task_id: str
    map_index: int = -1
    lengths: dict[str, int] = {}
    # A task that is mapped over results has its run's generation, for `engine/gaps.py`.
    generation: int | None = None
    retry: RetryPolicy
    timeout_seconds: float | None = None
    # With this, the job is a callback about the task or its run, and not the task itself.
    callback: PendingCallback | None = None


class EvaluationOrder(Document):
    kind: Literal["evaluate"]
    dag_id: str
    questions: list[Question]
    # The asker is woken once the answers are stored.
    asker: Key
    # A probe comes from `stillair doctor`, which wants to know the worker's release too.
    is_probe: bool = False
    timetable: TimetableQuestion | None = None
    # With this, the whole file is parsed afresh, for the round that began then.
    parsed_at: Instant | None = None
    # With this, the connection is tested once the DAG's file has loaded.
    conn_id: str | None = None


class WatcherOrder(Document):
    kind: Literal["watch"]
    watcher_id: str
    # There are several triggers only if they share a stream. `TurnRequest` explains the flags.
    triggers: list[WatchedTrigger]
    stays: bool = False
    is_asked_for: bool = False
    last_report: Payload | None = None


class JobMessage(Message):
    """Asks a worker to claim one attempt of a job."""

    job: Key
    attempt: int
    queue: str
    version: Version
    order: TaskOrder | EvaluationOrder | WatcherOrder
    # Without the scheduler's settings, a worker takes no step of the run. A crowded run's tasks get none.
    monitoring: Monitoring | None = None
    # A scheduler was polling the run when it sent this. See `rules/runs/polling.py`.
    is_polled: bool = False

    def fields(self, try_number: int) -> Fields:
        """The fields of each log line about this job."""
        order = self.order
        if isinstance(order, EvaluationOrder):
            return {"dag_id": order.dag_id or None, "file": self.version.file}
        if isinstance(order, WatcherOrder):
            return {"watcher": order.triggers[0].name, "watcher_id": order.watcher_id}
        if callback := order.callback:
            named = {
                "callback": callback.name,
                "callback_number": callback.number,
                "about": callback.instance,
            }
            return run_fields(order.run) | {name: value or None for name, value in named.items()}
        return try_fields(order.run, self.job.name, try_number)


class Outgoing(NamedTuple):
    queue: str
    body: str
    delay_seconds: int = 0
    # When the API sends an event, this is the caller for whom it does.
    sent_for: str | None = None
    # SQS's fair queues deliver other groups' messages first while one group has most of the workers.
    group: str | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        caller = {names.SENT_FOR_ATTRIBUTE: {"DataType": "String", "StringValue": self.sent_for}}
        group: dict[str, Any] = {"MessageGroupId": self.group} if self.group else {}
        return group | ({"MessageAttributes": caller} if self.sent_for else {})


def outgoing_job(message: JobMessage) -> Outgoing:
    """A group's id is up to 128 characters of ASCII, which a DAG's id need not be."""
    order = message.order
    # SQS takes a message with no group for a group of its own, and adds nothing to its price.
    group = digest(order.run.dag_id) if isinstance(order, TaskOrder) else None
    return Outgoing(names.task_queue(message.queue), message.to_body(), group=group)


def outgoing_wake(wake: Wake) -> Outgoing:
    return Outgoing(names.WAKE_QUEUE, wake.to_body())


def outgoing_timer(wake: Wake, at: datetime, now: datetime) -> list[Outgoing]:
    """A delayed wake, if SQS can hold one that long. Otherwise the tick sends it when the time is near."""
    delay = max(0, math.ceil((at - now).total_seconds()))
    return [Outgoing(names.WAKE_QUEUE, wake.to_body(), delay)] if delay <= LONGEST_DELAY_SECONDS else []


def near_timer(key: Key, at: datetime, now: datetime) -> list[Outgoing]:
    """A delayed wake for an item that is due soon. The tick sets the timers that are further off."""
    return outgoing_timer(Wake(key=key), at, now) if at <= now + TICK_LOOKAHEAD else []
