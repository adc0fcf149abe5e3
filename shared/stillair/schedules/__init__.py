"""Timetables: when the clock starts a DAG's runs. Pure: the time is always an argument."""
# Each name that is imported here is the package's to export.
# ruff: noqa: F401
# mypy: implicit-reexport

from stillair.schedules.base import Bounds, PlannedRun, Timetable, upcoming
from stillair.schedules.intervals import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from stillair.schedules.partitioned import CronPartitionTimetable
from stillair.schedules.serialized import from_serialized, is_own, is_own_timetable, to_serialized
from stillair.schedules.shorthand import timetable_for
from stillair.schedules.simple import ContinuousTimetable, EventsTimetable, OnceTimetable
from stillair.schedules.triggers import (
    CronTriggerTimetable,
    DeltaTriggerTimetable,
    MultipleCronTriggerTimetable,
)
