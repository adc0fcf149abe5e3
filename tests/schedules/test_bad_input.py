"""A schedule that cannot work is refused when it is written, with the cause."""

from datetime import date, timedelta

import pytest
from dateutil.relativedelta import MO, relativedelta

from stillair.errors import DefinitionError
from stillair.schedules import (
    CronPartitionTimetable,
    CronTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    Timetable,
    timetable_for,
    to_serialized,
)


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ("", "not a cron expression"),
        ("0 0 * *", "five fields"),
        ("61 * * * *", "not a cron expression"),
        ("*/0 * * * *", "not a cron expression"),
        ("every day", "not a cron expression"),
        ("@fortnightly", "not a cron preset.*@quarterly"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 4,6 *", "never fires"),
        ("R 0 * * *", "random"),
        ("0 H(1-5) * * *", "hashed"),
        (timedelta(0), "forward"),
        (timedelta(hours=-1), "forward"),
        (timedelta.max, "leaves the calendar"),
        (relativedelta(), "forward"),
        (relativedelta(weekday=MO), "forward"),
        (relativedelta(months=1, days=-30), "forward"),
        (relativedelta(years=9000), "leaves the calendar"),
        (3600, "not a schedule"),
    ],
)
def test_bad_schedules(schedule, cause):
    with pytest.raises(DefinitionError, match=cause):
        timetable_for(schedule, "UTC")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "America", "../UTC", None, 86_400, 1.5])
def test_bad_zones(zone):
    with pytest.raises(DefinitionError, match="not a known time zone"):
        timetable_for("@daily", zone)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"key_format": "daily"}, "same key"),
        ({"key_format": "%%Y"}, "same key"),
        ({"key_format": "%Y-%Q"}, "'%Q'"),
        ({"key_format": "%Y%"}, "'%'"),
        ({"key_format": "%B" * 40}, "too long"),
        ({"key_format": None}, "not text"),
        ({"run_offset": timedelta(days=1)}, "whole number"),
        ({"run_offset": -10_001}, "within 10,000"),
        ({"run_immediately": "yes"}, "True, False or a timedelta"),
    ],
)
def test_bad_partition_arguments(arguments, cause):
    with pytest.raises(DefinitionError, match=cause):
        CronPartitionTimetable("@daily", timezone="UTC", **arguments)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: CronTriggerTimetable(timezone="UTC"), "is text"),
        (lambda: CronTriggerTimetable("@daily", "UTC", interval=timedelta(hours=-1)), "negative"),
        (lambda: CronTriggerTimetable("@daily", "UTC", interval=60), "timedelta or a relativedelta"),
        (lambda: MultipleCronTriggerTimetable(timezone="UTC"), "at least one"),
        (lambda: EventsTimetable([date(2024, 1, 1)]), "datetimes only"),
        (lambda: EventsTimetable(None), "list of datetimes"),
    ],
)
def test_bad_arguments(build, cause):
    with pytest.raises(DefinitionError, match=cause):
        build()


def test_an_own_timetable_must_plan_runs():
    class Workdays(Timetable):
        pass

    with pytest.raises(DefinitionError, match="Workdays has no next_dagrun_info"):
        to_serialized(timetable_for(Workdays(), "UTC"))


@pytest.mark.parametrize("key", ["yesterday", "", "2024-02-30", "2024-01-01T00"])
def test_an_unreadable_key_is_told_the_format(key):
    timetable = CronPartitionTimetable("@daily", timezone="UTC", key_format="%Y-%m-%d")
    with pytest.raises(DefinitionError, match="key_format '%Y-%m-%d'"):
        timetable.resolve_partition_date(key)
