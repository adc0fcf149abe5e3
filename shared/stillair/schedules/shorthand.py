"""What the values of `DAG(schedule=...)` mean."""

from datetime import timedelta

from dateutil.relativedelta import relativedelta

from stillair.errors import DefinitionError
from stillair.schedules.base import Timetable
from stillair.schedules.cron import ZoneLike
from stillair.schedules.simple import ContinuousTimetable, OnceTimetable
from stillair.schedules.triggers import CronTriggerTimetable, DeltaTriggerTimetable


def timetable_for(schedule: str | timedelta | relativedelta | Timetable, timezone: ZoneLike) -> Timetable:
    """`timezone` is the DAG's. Only a cron string uses it."""
    match schedule:
        case Timetable():
            return schedule
        case "@once":
            return OnceTimetable()
        case "@continuous":
            return ContinuousTimetable()
        case str():
            return CronTriggerTimetable(schedule, timezone)
        case timedelta() | relativedelta():
            return DeltaTriggerTimetable(schedule)
    raise DefinitionError(
        f"A {type(schedule).__name__} is not a schedule. Use a cron expression, a preset such as '@daily', "
        "a timedelta, a relativedelta, a timetable, assets or None."
    )
