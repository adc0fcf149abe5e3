"""Branches that go by the clock, the calendar or the schedule."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Unpack

from stillair.engine.states import RunType
from stillair.errors import DefinitionError
from stillair.schedules.base import Bounds, PlannedRun
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.values import as_list, as_time
from stillair.sdk.execution.context import Context, run_time
from stillair.sdk.loading.folder import default_zone
from stillair.sdk.operators.branching import BaseBranchOperator, Choice
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> "WeekDay":
        if (name := str(week_day_str).upper()) not in cls.__members__:
            raise DefinitionError(
                f"week_day holds {week_day_str!r}. Give a WeekDay, or a name such as 'Monday'."
            )
        return cls[name]

    @classmethod
    def convert(cls, day: "str | WeekDay") -> "WeekDay":
        return day if isinstance(day, WeekDay) else cls.get_weekday_number(day)

    @classmethod
    def validate_week_day(cls, week_day: "WeekDays") -> set["WeekDay"]:
        return set(map(cls.convert, as_list(week_day)))


WeekDays = str | WeekDay | Iterable[str | WeekDay]


def zone_of(task: BaseOperator) -> Any:
    return task.dag.timezone if task.has_dag() else default_zone()


class LatestOnlyOperator(BaseBranchOperator):
    """Skips the tasks that follow it directly, if the schedule's next run is due already."""

    def choose_branch(self, context: Context) -> Choice:
        run, now = context["dag_run"], utcnow()
        timetable = self.dag.clock_timetable if self.has_dag() else None
        if run.run_type == RunType.MANUAL or timetable is None:
            return sorted(self.downstream_task_ids)
        start = run.data_interval_start or run_time(context)
        end = run.data_interval_end or start
        this = PlannedRun(
            run_after=end,
            logical_date=run.logical_date,
            data_interval=(start, end),
            partition_key=run.partition_key,
            partition_date=run.partition_date,
        )
        following = timetable.next_run(this, Bounds(start, None, catchup=True), now)
        is_latest = following is None or start < now <= following.run_after
        return sorted(self.downstream_task_ids) if is_latest else []


class _EitherOr(BaseBranchOperator):
    old_arguments = dict.fromkeys(
        ("use_task_execution_date", "use_task_execution_day"), "use_task_logical_date"
    )

    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        use_task_logical_date: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date

    def choose_branch(self, context: Context) -> Choice:
        moment = run_time(context) if self.use_task_logical_date else utcnow().astimezone(zone_of(self))
        return self.follow_task_ids_if_true if self._holds_at(moment) else self.follow_task_ids_if_false

    def _holds_at(self, moment: datetime) -> bool:
        raise NotImplementedError


class BranchDayOfWeekOperator(_EitherOr):
    """Follows one set of tasks on the days of `week_day`, and the other set on other days."""

    def __init__(
        self, *, week_day: WeekDays, **kwargs: "Unpack[keywords.ForBranchDayOfWeekOperator]"
    ) -> None:
        self._days = WeekDay.validate_week_day(week_day)
        super().__init__(**kwargs)
        self.week_day = week_day

    def _holds_at(self, moment: datetime) -> bool:
        return moment.isoweekday() in self._days


class BranchDateTimeOperator(_EitherOr):
    """Both bounds are inclusive. A bound with no time zone is read in the DAG's."""

    def __init__(
        self,
        *,
        target_lower: datetime | time | None,
        target_upper: datetime | time | None,
        **kwargs: "Unpack[keywords.ForBranchDateTimeOperator]",
    ) -> None:
        bounds = [bound for bound in (target_lower, target_upper) if bound is not None]
        if not bounds or not all(isinstance(bound, datetime | time) for bound in bounds):
            raise DefinitionError("Give a datetime or a time as target_lower, target_upper or both.")
        super().__init__(**kwargs)
        self.target_lower = target_lower
        self.target_upper = target_upper

    def _holds_at(self, moment: datetime) -> bool:
        lower, upper = _bounds(moment, self.target_lower, self.target_upper, zone_of(self))
        return (lower or moment) <= moment <= (upper or moment)


def target_times_as_dates(base_date: datetime, lower: Any, upper: Any) -> tuple[Any, ...]:
    """A bound that is a time of day is put on the base date, and has a zone only if it had one."""
    bounds = _bounds(base_date, lower, upper, base_date.tzinfo or UTC)
    return tuple(
        found and found.replace(tzinfo=given.tzinfo)
        for found, given in zip(bounds, (lower, upper), strict=True)
    )


def _bounds(moment: datetime, lower: Any, upper: Any, zone: Any) -> tuple[Any, Any]:
    def on_the_day(bound: datetime | time | None) -> datetime | None:
        if isinstance(bound, time):
            bound = datetime.combine(moment.astimezone(bound.tzinfo or zone).date(), bound)
        return bound and as_time("The bound", bound, zone)

    first, last = on_the_day(lower), on_the_day(upper)
    # As in Airflow, a range whose end is before its start ends tomorrow.
    is_overnight = first and last and last < first and isinstance(upper, time)
    return first, last + timedelta(days=1) if last and is_overnight else last
