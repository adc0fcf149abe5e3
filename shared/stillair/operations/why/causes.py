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
Effect = Literal["fix", "override", "inspect"]


class Code(StrEnum):
    """The kind of a cause. `docs/reference/states.md` says what each means."""

    # A dagger marks a cause that needs only the scheduler's next step.

    # --- Switches and limits
    REMOVED = auto()
    """The DAG is gone from its folder."""
    PAUSED = auto()
    """The DAG is paused, by a person or for failing. Details: missed_events, reason."""
    ON_HOLD = auto()
    """The whole stack is on hold."""
    LIMIT_FULL = auto()
    """A pool, `parallelism` or a cap has no room. Details: limit, pool, size, used, needs, holders."""
    LIMIT_RESERVED = auto()
    """The limit's room is kept for a larger task that goes first. The details are those of `limit_full`."""
    LIMIT_TOO_SMALL = auto()
    """The task can never fit the limit. The details are those of `limit_full`."""
    HOLDER = auto()
    """This holds slots of the limit above it."""
    STEP_FAILING = auto()
    """The scheduler keeps failing on it, or on a run whose slots it needs. An error that may pass, such as
    throttling, is named only after three in a row over two minutes. Details: error, since, item."""

    # --- Schedules
    NO_SCHEDULE = auto()
    """The DAG has no schedule."""
    NEXT_TICK = auto()
    """The next scheduled run is still ahead."""
    TICK_DUE = auto()
    """The next scheduled run is due. †"""
    TICK_PASSED_OVER = auto()
    """That time of the schedule has no run, and will get none. Details: run_after."""
    PLANNING = auto()
    """The next scheduled run is being worked out. †"""
    SCHEDULE_ENDED = auto()
    """The schedule has no more runs. Details: end_date."""
    RUN_TYPE_NOT_ALLOWED = auto()
    """The DAG's `allowed_run_types` rules such runs out."""
    TIMETABLE_ERROR = auto()
    """The DAG's own timetable has failed. Details: error."""
    AWAITS_PARTITIONS = auto()
    """No partition of the DAG waits or is stale."""

    # --- Runs
    RUN = auto()
    """The causes of one run follow."""
    BEING_CHANGED = auto()
    """A clear, a mark or a timeout is being applied. †"""
    RUN_NOT_DUE = auto()
    """The run's date is still ahead."""
    RUN_SLOWED = auto()
    """Runs have been starting one another in a loop, so this one is delayed."""
    RUN_STARTING = auto()
    """Nothing keeps the run from starting. †"""
    RUN_ENDING = auto()
    """Nothing keeps the run from ending. †"""
    RUN_SUCCEEDED = auto()
    """The run has succeeded."""
    RUN_FAILED = auto()
    """The run has failed by its tasks."""
    RUN_CUT_SHORT = auto()
    """A mark, a timeout, `fail_fast` or a task that can never start has ended the run."""
    RUN_EXPIRED = auto()
    """The run failed too long ago to say why."""

    # --- Tasks
    RUN_NOT_STARTED = auto()
    """The task's run has not started."""
    AWAITS_UPSTREAM = auto()
    """The task waits for other tasks. Details: trigger_rule, upstream."""
    BEING_JUDGED = auto()
    """The task's trigger rule has yet to be applied. †"""
    DEPENDS_ON_PAST = auto()
    """The task waits for the run before. Details: run_id, tasks."""
    NOT_IN_RUN = auto()
    """The task's own dates leave it out of the run."""
    NEVER_STARTS = auto()
    """The task waits for one that is left out of the run. Details: upstream."""
    READY_TO_START = auto()
    """The task waits for nothing. †"""
    AWAITS_WORKER = auto()
    """The task is queued for a worker. Details: queue."""
    AWAITS_FARGATE = auto()
    """The task is queued for a Fargate container. Details: queue."""
    RUNNING = auto()
    """A worker is running the task. Details: try_number."""
    WORKER_LOST = auto()
    """The task's worker has fallen silent. † Details: try_number."""
    STOPPING = auto()
    """The worker is stopping the task. Details: try_number."""
    AWAITS_RETRY = auto()
    """A try has failed, and the next starts at `until`. Details: error."""
    AWAITS_POKE = auto()
    """The sensor pokes again at `until`."""
    DEFERRED = auto()
    """The task is deferred, and goes on at `until`. Details: trigger."""
    AWAITS_INPUT = auto()
    """The task waits for a person's answer, and times out at `until`. Details: options, assigned_users."""
    ANSWERED = auto()
    """The task has its answer. †"""
    TASK_SUCCEEDED = auto()
    """The task has succeeded."""
    TASK_FAILED = auto()
    """The task has failed. Details: error."""
    TASK_SKIPPED = auto()
    """The task was skipped."""
    UPSTREAM_FAILED = auto()
    """A failure upstream keeps the task from running. Details: upstream."""
    ON_LONG_QUEUE = auto()
    """The task's tries now go to a long queue. This holds nothing up. Details: task_id, queue, from_queue,
    cause."""

    # --- Partitions
    PARTITION = auto()
    """The causes of one partition follow."""
    NEVER_SEEN = auto()
    """No event has reached the partition."""
    KEYS_MISSING = auto()
    """A rollup lacks some of its window's keys. Details: asset, keys, have, needed, size."""
    EVENT_MISSING = auto()
    """An asset has had no event. Details: asset."""
    READY_TO_FIRE = auto()
    """The partition is complete. †"""
    BEING_REJUDGED = auto()
    """The DAG's mapper or condition has just changed. †"""
    SUPERSEDED = auto()
    """The DAG's schedule no longer has the partition."""
    DEADLINE = auto()
    """The partition's deadline is still ahead. Details: action."""
    OVERDUE = auto()
    """The partition's deadline has passed."""
    DROPPED = auto()
    """The partition was given up. Details: have, needed, missing."""

    # --- Stale partitions
    STALE = auto()
    """The partition is out of date. Details: corrections, sources."""
    STALE_SOURCE = auto()
    """This partition, from which it was built, is out of date too."""
    REFRESH_NOT_ASKED = auto()
    """Nobody has asked for a refresh."""
    QUIET_PERIOD = auto()
    """The refresh waits for corrections to stop coming."""
    REFRESH_STARTING = auto()
    """The refresh is about to run. †"""
    BECOMING_FRESH = auto()
    """The partition is about to count as up to date. †"""

    # --- Missing events
    EVENTS_MISSED = auto()
    """The events came while the DAG was paused. Details: event_ids, keys."""
    EVENTS_REJECTED = auto()
    """The events came, and were refused. Details: event_ids, keys, reason."""
    EVENTS_IGNORED = auto()
    """The asset's events have a key and the DAG is not partitioned, or the other way round. Details:
    asset, producers, is_certain."""
    EVENTS_ON_THEIR_WAY = auto()
    """The events have only just come. † Details: event_ids, keys."""
    EVENTS_NOT_COUNTED = auto()
    """The events came before the DAG had this schedule. Details: event_ids, keys."""
    KEYS_NOT_DUE = auto()
    """The keys' period has not begun. Details: asset, keys."""
    KEY_UNREACHABLE = auto()
    """This asset's mapper never gives the partition's key. Details: asset."""
    SILENT_PRODUCER = auto()
    """No DAG produces the asset. Details: keys, last_key, last_sent_at."""
    PRODUCER = auto()
    """This DAG should send the events. Details: asset, keys."""
    WATCHER = auto()
    """The asset's watcher has nothing new, or is off. Details: asset, watcher, state."""
    WATCHER_FAILING = auto()
    """The trigger of the asset's watcher fails. Details: asset, watcher, state, error."""
    NOT_EMITTED = auto()
    """The producing task ended, and did not send the events. Details: asset."""

    # --- The partition date
    DATE_FROM_KEY = auto()
    """The `partition_date` comes from the key. Details: date."""
    DATE_FROM_SCHEDULE = auto()
    """The `partition_date` comes from the schedule. Details: date."""
    DATE_CARRIED = auto()
    """The `partition_date` was carried by the events. Details: date."""
    DATE_CONFLICT = auto()
    """Mappers, or carried dates, disagree. Each side has an `asset` and a `date`. Details: sides."""
    DATE_MAPPER_ERROR = auto()
    """A mapper raised an error when it was asked for the date."""
    DATE_NONE = auto()
    """Nothing gives a `partition_date`."""

    # --- The answer itself
    MORE = auto()
    """More causes are left out. The command asks about them."""
    SEE_ABOVE = auto()
    """This has been explained earlier in the answer."""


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
    """`fix` removes the cause. `override` does so by giving something up, such as a limit or missing data.
    `inspect` changes nothing."""
    purpose: str
    """What it is for, in words that may change. Commands with one purpose go together, and the others are
    alternatives."""
    arguments: list[str]
    """Its words from `stillair` on, with no quoting."""


class Cause(BaseModel):
    code: Code
    """One of the codes below."""
    subject: Subject | None
    """What it is about, or null for the whole stack."""
    message: str
    """The cause in words, which may change."""
    until: Instant | None = None
    """When time alone will end it, or the scheduler will look again; or null."""
    details: dict[str, Any] = {}
    """Its facts, by name. Where one task instance speaks for others like it, `alike` names them."""
    commands: list[Command] = []
    """The commands that it suggests."""
    url: str | None = None
    """Its subject's page, if the stack has a console."""
    causes: list["Cause"] = []
    """What it comes from in turn."""

    def tree(self) -> Iterator["Cause"]:
        yield self
        for cause in self.causes:
            yield from cause.tree()


class Explanation(BaseModel):
    subject: Subject
    """The `dag_id`, `partition_key`, `run_id`, `task_id` and `map_index`, each null where it does not
    apply."""
    state: str
    """A run's or a task's state, or `never_seen` for a task that the run lacks. A DAG is `active`,
    `paused` or `removed`. A partition is `waiting`, `stale`, `dropped`, `superseded` or `never_seen`, or
    has its latest run's state."""
    causes: list[Cause]
    """The causes. If the scheduler keeps failing on the subject, that comes first."""
    partition_date: Cause | None = None
    """One more cause, which says where a partition's date comes from; or null."""
    url: str | None = None
    """The subject's page, if the stack has a console."""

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
