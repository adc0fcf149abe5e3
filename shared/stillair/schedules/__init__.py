"""Timetables: when the clock starts a DAG's runs. Pure: the time is always an argument."""

from stillair.schedules.base import Bounds, PlannedRun, Timetable, upcoming
from stillair.schedules.intervals import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from stillair.schedules.partitioned import CronPartitionTimetable, partition_date_of
from stillair.schedules.serialized import from_serialized, is_own, is_own_timetable, to_serialized
from stillair.schedules.shorthand import timetable_for
from stillair.schedules.simple import ContinuousTimetable, EventsTimetable, OnceTimetable
from stillair.schedules.triggers import (
    CronTriggerTimetable,
    DeltaTriggerTimetable,
    MultipleCronTriggerTimetable,
)

__all__ = [
    "Bounds",
    "ContinuousTimetable",
    "CronDataIntervalTimetable",
    "CronPartitionTimetable",
    "CronTriggerTimetable",
    "DeltaDataIntervalTimetable",
    "DeltaTriggerTimetable",
    "EventsTimetable",
    "MultipleCronTriggerTimetable",
    "OnceTimetable",
    "PlannedRun",
    "Timetable",
    "from_serialized",
    "is_own",
    "is_own_timetable",
    "partition_date_of",
    "timetable_for",
    "to_serialized",
    "upcoming",
]
