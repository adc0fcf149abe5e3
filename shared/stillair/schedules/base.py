"""The timetable interface, ours and Airflow's, and the stand-in for a user's own timetable."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from stillair.documents import Document, Instant, as_utc
from stillair.errors import StillairError

if TYPE_CHECKING:
    from pendulum import DateTime

    # Teams' timetables are given pendulum's times, and may return plain ones.
    UsersTime = DateTime | Any
else:
    UsersTime = datetime


class PlannedRun(Document):
    run_after: Instant
    logical_date: Instant | None = None
    data_interval: tuple[Instant, Instant] | None = None
    partition_key: str | None = None
    partition_date: Instant | None = None

    @property
    def date(self) -> datetime:
        """The time that the run is for."""
        return self.partition_date or self.logical_date or self.run_after


class Bounds(NamedTuple):
    """A DAG's `start_date`, `end_date` and `catchup`.

    Both dates are inclusive. They bound a trigger's tick and an interval's start, so the last interval may
    run after `end_date`. If `start_date` moves past the last run, the schedule resumes at the new date.
    """

    earliest: datetime | None
    latest: datetime | None
    catchup: bool

    def ended_before(self, time: datetime) -> bool:
        return self.latest is not None and self.latest < time


class DataInterval(NamedTuple):
    start: UsersTime
    end: UsersTime

    @classmethod
    def exact(cls, at: datetime) -> Self:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    earliest: UsersTime | None
    latest: UsersTime | None
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: datetime
    data_interval: DataInterval | None
    partition_date: datetime | None = None
    partition_key: str | None = None

    @classmethod
    def exact(cls, at: datetime) -> Self:
        return cls.interval(at, at)

    @classmethod
    def interval(cls, start: datetime, end: datetime) -> Self:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> datetime | None:
        return self.data_interval[0] if self.data_interval else None


class NoMoreTicksError(Exception):
    """A cron has no match in the direction asked, as when its year field has run out."""


class Timetable:
    """When a DAG runs. A subclass defines `next_dagrun_info` and `infer_manual_data_interval`.

    It may be in a plugin, a module or the DAG's file. A worker of the `default` queue asks it for each next
    run. After None it is asked every 15 minutes until the DAG's `end_date`, and by `stillair run` only once.
    After an error, or a run that is not later than the last, it is asked every 4 minutes.

    The tasks of a manual run see the interval that it infers, but the stored run has an empty one. Under
    `dags next --now` it reads the real clock. `generate_run_id` has no effect. Overriding a built-in
    timetable's `_get_next`, `_get_prev`, `_align_to_next`, `_align_to_prev` or `_skip_to_latest` is an error,
    since they are never called.
    """

    # The highest `max_active_runs` that the timetable works with; None for any.
    active_runs_limit: ClassVar[int | None] = None
    # Whether any range of time has runs of its own, as a backfill needs.
    has_ticks: ClassVar[bool] = True

    # Airflow's timetables have these attributes. Nothing here acts on them.
    description: str | None = ""
    periodic = True
    can_be_scheduled = True
    partitioned = False
    partitioned_at_runtime = False
    asset_condition: Any = None
    dataset_condition: Any = None

    @property
    def summary(self) -> str:
        """The schedule in Airflow's words."""
        return type(self).__name__

    @property
    def caption(self) -> str:
        """The schedule as the commands and the console show it."""
        return self.summary

    @property
    def type_name(self) -> str:
        kind = type(self)
        is_ours = kind.__module__.startswith("stillair.")
        return kind.__name__ if is_ours else f"{kind.__module__}.{kind.__name__}"

    @property
    def clock_part(self) -> "Timetable | None":
        """The part of this timetable that starts runs by the clock."""
        return self

    def next_run(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        """The run that follows `last`, which any timetable may have planned. Its `run_after` is later.

        Without catchup or a start date the answer depends on `now`, so store it until it is due.
        """
        earliest, latest = (time and as_utc(time) for time in (bounds.earliest, bounds.latest))
        try:
            run = self._plan(last, Bounds(earliest, latest, bounds.catchup), as_utc(now))
        except (NoMoreTicksError, OverflowError):
            return None
        # A relativedelta that mixes signs or fixes fields can stall on a date that no check tried.
        return None if run and last and run.run_after <= last.run_after else run

    def runs_from(self, first: datetime) -> Iterator[PlannedRun]:
        """Yield the runs whose `date` is `first` or later, in order. A delta is counted from there."""
        bounds, run = Bounds(self._earliest_for(first), None, catchup=True), None
        while run := self.next_run(run, bounds, first):
            if run.date >= first:
                yield run

    def manual_interval(self, logical_date: datetime) -> tuple[datetime, datetime]:
        """The data interval of a run that is triggered by hand with this logical date."""
        time = as_utc(logical_date)
        try:
            return self._interval_at(time)
        except (NoMoreTicksError, OverflowError):
            return time, time

    # Airflow's interface, which users' own timetables override and call. It alone reads the clock.

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = run_covering(*last_automated_data_interval) if last_automated_data_interval else None
        return info_of(self.next_run(last, Bounds(*restriction), datetime.now(UTC)))

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if type(self).next_dagrun_info is Timetable.next_dagrun_info:
            last = planned_of(last_dagrun_info)
            return info_of(self.next_run(last, Bounds(*restriction), datetime.now(UTC)))
        interval = last_dagrun_info.data_interval if last_dagrun_info else None
        return self.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)

    def infer_manual_data_interval(self, run_after: UsersTime) -> DataInterval:
        return DataInterval(*map(for_users, self.manual_interval(run_after)))

    def serialize(self) -> dict[str, Any]:
        """Only subclasses and tests call this, since a worker has the very object that the file made."""
        from stillair.schedules.serialized import airflow_arguments

        return airflow_arguments(self)

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "Timetable":
        from stillair.schedules.serialized import from_airflow_arguments

        return from_airflow_arguments(cls, data)

    def resolve_partition_date(self, partition_key: str | None) -> datetime | None:
        """The date that a key stands for, if the timetable has keys of its own."""
        return None

    def validate(self) -> None:
        """Called when the DAG's file loads."""

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        raise NotImplementedError

    def _earliest_for(self, logical_date: datetime) -> datetime:
        """The start date under which a run can have this logical date."""
        return logical_date

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        return time, time

    def _arguments(self) -> dict[str, Any]:
        """What the constructor needs to build an equal timetable."""
        return {}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._arguments() == self._arguments()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"


def run_covering(start: datetime, end: datetime) -> PlannedRun:
    return PlannedRun(run_after=end, logical_date=start, data_interval=(start, end))


def upcoming(timetable: Timetable, bounds: Bounds, now: datetime, count: int) -> list[PlannedRun]:
    """A new DAG's first runs, with the clock held at `now`."""
    # Where a run starts when the one before ends, only the first can be foreseen.
    foreseeable = min(count, timetable.active_runs_limit or count)
    runs: list[PlannedRun] = []
    run = None
    while len(runs) < foreseeable and (run := timetable.next_run(run, bounds, now)):
        runs.append(run)
    return runs


def for_users(time: datetime | None) -> Any:
    # This is imported late, since the scheduler has no use for it.
    import pendulum

    return time and pendulum.instance(time).in_timezone("UTC")


def info_of(run: PlannedRun | None) -> DagRunInfo | None:
    if run is None:
        return None
    interval = run.data_interval and DataInterval(*map(for_users, run.data_interval))
    return DagRunInfo(for_users(run.run_after), interval, for_users(run.partition_date), run.partition_key)


def planned_of(info: DagRunInfo | None) -> PlannedRun | None:
    if info is None:
        return None
    return PlannedRun(**info._asdict(), logical_date=info.logical_date)


def runs_after(timetable: Timetable, last: PlannedRun | None, bounds: Bounds, count: int) -> list[PlannedRun]:
    """This calls user code, so use it only in a process that has loaded the DAG's file."""
    restriction = TimeRestriction(for_users(bounds.earliest), for_users(bounds.latest), bounds.catchup)
    name, runs = type(timetable).__name__, list[PlannedRun]()
    while len(runs) < count:
        info: object = timetable.next_dagrun_info_v2(last_dagrun_info=info_of(last), restriction=restriction)
        if not isinstance(info, DagRunInfo | None):
            raise StillairError(f"{name} gave a {type(info).__name__}. Return a DagRunInfo, or None.")
        if (run := planned_of(info)) is None:
            break
        if last and run.run_after <= last.run_after:
            raise StillairError(
                f"{name} gave a run at {run.run_after.isoformat()} to follow that at "
                f"{last.run_after.isoformat()}. Return a later one."
            )
        runs.append(last := run)
    return runs


class OwnTimetable(Timetable):
    """The stand-in for a custom timetable. It knows its runs only if it is given a way to `ask` a worker."""

    def __init__(
        self, name: str, summary: str, ask: Callable[[PlannedRun | None, Bounds], Any] | None = None
    ):
        self._name, self._summary, self.ask = name, summary, ask

    @property
    def summary(self) -> str:
        return self._summary

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        if self.ask is None:
            raise StillairError(f"Only a stack's worker can ask the timetable {self._name} for its runs.")
        planned: PlannedRun | None = self.ask(last, bounds)
        return planned

    def _arguments(self) -> dict[str, Any]:
        return {"name": self._name, "summary": self._summary}
