"""Timetables: when the clock starts a DAG's runs. Pure: the time is always an argument."""

# Pyright takes a name for an export only if it is imported as itself.
from stillair.schedules.base import Bounds as Bounds
from stillair.schedules.base import PlannedRun as PlannedRun
from stillair.schedules.base import Timetable as Timetable
from stillair.schedules.base import upcoming as upcoming
from stillair.schedules.intervals import CronDataIntervalTimetable as CronDataIntervalTimetable
from stillair.schedules.intervals import DeltaDataIntervalTimetable as DeltaDataIntervalTimetable
from stillair.schedules.partitioned import CronPartitionTimetable as CronPartitionTimetable
from stillair.schedules.serialized import from_serialized as from_serialized
from stillair.schedules.serialized import is_own as is_own
from stillair.schedules.serialized import is_own_timetable as is_own_timetable
from stillair.schedules.serialized import to_serialized as to_serialized
from stillair.schedules.shorthand import timetable_for as timetable_for
from stillair.schedules.simple import ContinuousTimetable as ContinuousTimetable
from stillair.schedules.simple import EventsTimetable as EventsTimetable
from stillair.schedules.simple import OnceTimetable as OnceTimetable
from stillair.schedules.triggers import CronTriggerTimetable as CronTriggerTimetable
from stillair.schedules.triggers import DeltaTriggerTimetable as DeltaTriggerTimetable
from stillair.schedules.triggers import MultipleCronTriggerTimetable as MultipleCronTriggerTimetable
