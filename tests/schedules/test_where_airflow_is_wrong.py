"""The cron faults of Airflow 3.3.2, each in its reported form and in others of its kind."""

from datetime import date, timedelta

import pytest

from stillair.schedules import (
    Bounds,
    CronDataIntervalTimetable,
    CronPartitionTimetable,
    CronTriggerTimetable,
    MultipleCronTriggerTimetable,
)
from tests.schedules.support import NEW_YORK, at, runs_of, ticks_of, times


@pytest.mark.parametrize("offset", [-3, -1, 0, 1, 2])
@pytest.mark.parametrize(
    ("cron", "zone", "first_day"),
    [
        ("30 2 * * *", NEW_YORK, "2024-03-05"),
        ("30 1 * * *", NEW_YORK, "2024-10-29"),
        ("10 2 * * *", "Australia/Lord_Howe", "2024-10-01"),
        ("0 0 * * *", "America/Santiago", "2024-09-03"),
        ("30 0 * * *", "America/Havana", "2024-10-29"),
        # 23:00 becomes midnight, so the skipped tick fires on the next day.
        ("30 23 * * *", "America/Nuuk", "2024-03-25"),
    ],
)
def test_a_daily_partition_cron_gives_each_day_once(cron, zone, first_day, offset):
    timetable = CronPartitionTimetable(cron, timezone=zone, run_offset=offset, key_format="%Y-%m-%d")
    midnight = timetable.resolve_partition_date(first_day)
    keys = [run.partition_key for run in runs_of(timetable, midnight.isoformat(), 10)]
    assert keys == [str(date.fromisoformat(first_day) + timedelta(days=offset + day)) for day in range(10)]


def test_the_partition_of_a_skipped_time_is_the_tick_that_stood_for_it():
    timetable = CronPartitionTimetable("30 2 * * *", timezone=NEW_YORK, run_offset=-1)
    assert [(run.run_after, run.partition_key) for run in runs_of(timetable, "2024-03-10", 3)] == [
        (at("2024-03-10T03:30-04:00"), "2024-03-09T02:30:00"),
        (at("2024-03-11T02:30-04:00"), "2024-03-10T03:30:00"),
        (at("2024-03-12T02:30-04:00"), "2024-03-11T02:30:00"),
    ]


@pytest.mark.parametrize(
    ("zone", "midnight"),
    [
        (NEW_YORK, "2024-03-11T00:00-04:00"),
        (NEW_YORK, "2024-11-04T00:00-05:00"),
        ("Australia/Lord_Howe", "2024-10-07T00:00+11:00"),
        ("Antarctica/Troll", "2024-04-01T00:00+02:00"),
    ],
)
def test_an_hourly_cron_on_the_monday_after_a_change_has_all_its_hours(zone, midnight):
    monday = at(midnight)
    ticks = ticks_of(CronTriggerTimetable("0 * * * 1", zone), str(monday - timedelta(days=4)), 25)
    assert ticks == [*(monday + timedelta(hours=hour) for hour in range(24)), monday + timedelta(weeks=1)]


LONDON_TICKS = times("2024-03-30T01:10Z", "2024-03-31T02:10+01:00", "2024-04-01T01:10+01:00")


def test_london_keeps_the_tick_that_the_spring_change_skips():
    assert ticks_of(CronTriggerTimetable("10 1 * * *", "Europe/London"), "2024-03-30", 3) == LONDON_TICKS


@pytest.mark.parametrize(
    "moment", ["2024-03-31T00:59", "2024-03-31T01:00", "2024-03-31T01:05", "2024-03-31T01:10"]
)
def test_a_start_date_inside_the_gap_still_gets_the_skipped_tick(moment):
    assert ticks_of(CronTriggerTimetable("10 1 * * *", "Europe/London"), moment, 2) == LONDON_TICKS[1:]


def test_the_interval_that_ends_at_a_skipped_tick_is_not_empty():
    timetable = CronDataIntervalTimetable("10 1 * * *", "Europe/London")
    [run] = runs_of(timetable, "2024-01-01", 1, now="2024-03-31T12:00")
    assert run.data_interval == timetable.manual_interval(at("2024-03-31T12:00")) == tuple(LONDON_TICKS[:2])


def test_several_crons_with_an_interval_skip_no_tick_without_catchup():
    timetable = MultipleCronTriggerTimetable(
        "0 1 * * *", "0 13 * * *", timezone="UTC", interval=timedelta(days=1)
    )
    run, ticks = None, []
    for _ in range(4):
        now = run.run_after if run else at("2026-03-01T02:00")
        run = timetable.next_run(run, Bounds(at("2026-01-01"), None, catchup=False), now)
        ticks.append(run.run_after)
    assert ticks == times("2026-03-01T01:00", "2026-03-01T13:00", "2026-03-02T01:00", "2026-03-02T13:00")
