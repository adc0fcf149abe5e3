"""An answer: a tree of causes, and the commands that they suggest.

Answers are public as JSON, so codes and fields may be added and never changed.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from stillair.documents import Instant
from stillair.records.runs import Run

END_OF_OPTIONS = "--"
# "fix" removes the cause. "override" does too, by giving something up. "inspect" changes nothing.
Effect = Literal["fix", "override", "inspect"]


class Code(StrEnum):
    """`docs/reference/states.md` says what each means."""

    REMOVED = auto()
    PAUSED = auto()
    ON_HOLD = auto()
    LIMIT_FULL = auto()
    LIMIT_RESERVED = auto()
    LIMIT_TOO_SMALL = auto()
    HOLDER = auto()
    STEP_FAILING = auto()

    NO_SCHEDULE = auto()
    NEXT_TICK = auto()
    TICK_DUE = auto()
    TICK_PASSED_OVER = auto()
    PLANNING = auto()
    SCHEDULE_ENDED = auto()
    RUN_TYPE_NOT_ALLOWED = auto()
    TIMETABLE_ERROR = auto()
    AWAITS_PARTITIONS = auto()

    RUN = auto()
    BEING_CHANGED = auto()
    RUN_NOT_DUE = auto()
    RUN_SLOWED = auto()
    RUN_STARTING = auto()
    RUN_ENDING = auto()
    RUN_SUCCEEDED = auto()
    RUN_FAILED = auto()
    RUN_CUT_SHORT = auto()
    RUN_EXPIRED = auto()

    RUN_NOT_STARTED = auto()
    AWAITS_UPSTREAM = auto()
    BEING_JUDGED = auto()
    DEPENDS_ON_PAST = auto()
    NOT_IN_RUN = auto()
    NEVER_STARTS = auto()
    READY_TO_START = auto()
    AWAITS_WORKER = auto()
    AWAITS_FARGATE = auto()
    RUNNING = auto()
    WORKER_LOST = auto()
    STOPPING = auto()
    AWAITS_RETRY = auto()
    AWAITS_POKE = auto()
    DEFERRED = auto()
    AWAITS_INPUT = auto()
    ANSWERED = auto()
    TASK_SUCCEEDED = auto()
    TASK_FAILED = auto()
    TASK_SKIPPED = auto()
    UPSTREAM_FAILED = auto()
    ON_LONG_QUEUE = auto()

    PARTITION = auto()
    NEVER_SEEN = auto()
    KEYS_MISSING = auto()
    EVENT_MISSING = auto()
    READY_TO_FIRE = auto()
    BEING_REJUDGED = auto()
    SUPERSEDED = auto()
    DEADLINE = auto()
    OVERDUE = auto()
    DROPPED = auto()

    STALE = auto()
    STALE_SOURCE = auto()
    REFRESH_NOT_ASKED = auto()
    QUIET_PERIOD = auto()
    REFRESH_STARTING = auto()
    BECOMING_FRESH = auto()

    EVENTS_MISSED = auto()
    EVENTS_REJECTED = auto()
    EVENTS_IGNORED = auto()
    EVENTS_ON_THEIR_WAY = auto()
    EVENTS_NOT_COUNTED = auto()
    KEYS_NOT_DUE = auto()
    KEY_UNREACHABLE = auto()
    SILENT_PRODUCER = auto()
    PRODUCER = auto()
    WATCHER = auto()
    WATCHER_FAILING = auto()
    NOT_EMITTED = auto()

    DATE_FROM_KEY = auto()
    DATE_FROM_SCHEDULE = auto()
    DATE_CARRIED = auto()
    DATE_CONFLICT = auto()
    DATE_MAPPER_ERROR = auto()
    DATE_NONE = auto()

    MORE = auto()
    SEE_ABOVE = auto()


class Subject(BaseModel):
    """A DAG; with a key, its partition; with a run id, a run; with a task id too, a task or one instance."""

    model_config = ConfigDict(frozen=True)

    dag_id: str
    partition_key: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None

    @classmethod
    def of(cls, run: Run, task_id: str | None = None, map_index: int = -1) -> Self:
        return cls(
            dag_id=run.facts.dag_id,
            partition_key=run.facts.partition_key,
            run_id=run.facts.run_id,
            task_id=task_id,
            map_index=None if map_index < 0 else map_index,
        )

    @property
    def name(self) -> str:
        """What a sentence about the subject begins with."""
        if self.task_id:
            return f"Task {self.task_id}" + ("" if self.map_index is None else f"[{self.map_index}]")
        if self.run_id:
            return "The run"
        return f"Partition {self.partition_key}" if self.partition_key else f"The DAG {self.dag_id}"

    def cause(
        self,
        code: Code,
        message: str,
        commands: Iterable["Command"] = (),
        *,
        causes: Iterable["Cause"] = (),
        until: datetime | None = None,
        **details: Any,
    ) -> "Cause":
        return Cause(
            code=code,
            subject=self,
            message=message,
            until=until,
            details=details,
            commands=[*commands],
            causes=[*causes],
        )


class Command(BaseModel):
    effect: Effect
    purpose: str
    # The words of the command from "stillair" on, with no quoting.
    arguments: list[str]


class Cause(BaseModel):
    code: Code
    # Null for the whole stack.
    subject: Subject | None
    message: str
    # When time alone will end the cause, or the scheduler will look again.
    until: Instant | None = None
    details: dict[str, Any] = {}
    commands: list[Command] = []
    # The subject's page, if the stack has a console.
    url: str | None = None
    # What this cause comes from in turn.
    causes: list["Cause"] = []

    def tree(self) -> Iterator["Cause"]:
        yield self
        for cause in self.causes:
            yield from cause.tree()


class Explanation(BaseModel):
    subject: Subject
    state: str
    causes: list[Cause]
    partition_date: Cause | None = None
    # The subject's page, if the stack has a console.
    url: str | None = None

    def every_cause(self) -> Iterator[Cause]:
        return (each for cause in self.causes for each in cause.tree())


def suggest(
    effect: Effect, purpose: str, name: str, *values: str | None, **options: str | int | bool | None
) -> list[Command]:
    """One command, or none if a name holds NUL, which no process can be given."""
    given = [value for value in values if value is not None]
    flags = [word for option, value in options.items() for word in option_words(option, value)]
    has_dash = any(value.startswith("-") for value in given)
    words = [*flags, END_OF_OPTIONS, *given] if has_dash else [*given, *flags]
    if any("\0" in word for word in words):
        return []
    return [Command(effect=effect, purpose=purpose, arguments=["stillair", *name.split(), *words])]


def option_words(option: str, value: str | int | bool | None) -> list[str]:
    flag = "--" + option.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def add_options(command: Command, words: list[str]) -> None:
    arguments = command.arguments
    end = arguments.index(END_OF_OPTIONS) if END_OF_OPTIONS in arguments else len(arguments)
    arguments[end:end] = words


def ask_why(subject: Subject, purpose: str = "Ask about it") -> list[Command]:
    if subject.run_id is None:
        return suggest("inspect", purpose, "why", subject.dag_id, partition=subject.partition_key)
    names = subject.dag_id, subject.run_id, subject.task_id
    return suggest("inspect", purpose, "why", *names, map_index=subject.map_index)


def read_log(task: Subject) -> list[Command]:
    names = task.dag_id, task.run_id, task.task_id
    return suggest("inspect", "Read its log", "tasks logs", *names, map_index=task.map_index)
