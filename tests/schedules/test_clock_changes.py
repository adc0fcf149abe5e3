"""Cron at a clock change: the stated rules, and every minute around a change against a brute-force clock."""

from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stillair.schedules import CronDataIntervalTimetable, CronPartitionTimetable, CronTriggerTimetable
from tests.schedules.support import NEW_YORK, at, runs_of, ticks_of, times


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 1 * * *", "2024-11-03", ["01:30-05:00"]),
        ("30 * * * *", "2024-11-03T05:00", ["01:30-04:00", "01:30-05:00", "02:30-05:00"]),
        ("30 2 * * *", "2024-03-10", ["03:30-04:00"]),
        ("15,45 2 * * *", "2024-03-10", ["03:15-04:00", "03:45-04:00"]),
        ("30 2-4 * * *", "2024-03-10", ["03:30-04:00", "04:30-04:00"]),
        ("30 * * * *", "2024-03-10T06:00", ["01:30-05:00", "03:30-04:00", "04:30-04:00"]),
    ],
)
def test_repeated_and_skipped_times(cron, start, expected):
    ticks = ticks_of(CronTriggerTimetable(cron, NEW_YORK), start, len(expected))
    assert ticks == times(*(f"{start[:10]}T{time}" for time in expected))


def test_the_partition_date_of_a_repeated_time_is_its_tick():
    [run] = runs_of(CronPartitionTimetable("30 1 * * *", timezone=NEW_YORK), "2024-11-03", 1)
    assert run.partition_key == "2024-11-03T01:30:00"
    assert run.partition_date == run.run_after == at("2024-11-03T01:30-05:00")


MINUTE = timedelta(minutes=1)
CHANGES = {
    NEW_YORK: ["2024-03-10T07:00", "2024-11-03T06:00"],
    "Europe/Dublin": ["2024-03-31T01:00", "2024-10-27T01:00"],
    "Australia/Lord_Howe": ["2024-04-06T15:00", "2024-10-05T15:30"],
    "Pacific/Chatham": ["2024-04-06T14:00", "2024-09-28T14:00"],
    "America/Sao_Paulo": ["2018-02-18T02:00", "2018-11-04T03:00"],
    "America/Havana": ["2024-03-10T05:00", "2024-11-03T05:00"],
    "America/Nuuk": ["2024-03-31T01:00", "2024-10-27T01:00"],
    "Antarctica/Troll": ["2024-03-31T01:00", "2024-10-27T01:00"],
    "Asia/Kathmandu": ["1985-12-31T18:30"],
    "Pacific/Apia": ["2011-12-30T10:00"],
}


@cache
def watch_clock(zone, change):
    """Read the clock each minute for 20 days: (reading, instant) as seen, and as a fixed hour treats them."""
    instants = [at(change) + minute * MINUTE for minute in range(-14_400, 14_400)]
    seen = [(instant.astimezone(ZoneInfo(zone)).replace(tzinfo=None), instant) for instant in instants]
    assert len({reading.replace(tzinfo=UTC) - instant for reading, instant in seen}) == 2
    latest = dict(seen)
    for (reading, instant), (following, _) in pairwise(seen):
        for skipped in range(1, (following - reading) // MINUTE):
            latest[reading + skipped * MINUTE] = instant + skipped * MINUTE
    return seen, list(latest.items())


def brute_force_ticks(zone, change, minutes, hours, weekdays):
    seen, latest = watch_clock(zone, change)
    return sorted(
        {
            instant
            for reading, instant in (latest if hours else seen)
            if reading.minute in minutes
            and (not hours or reading.hour in hours)
            and (not weekdays or reading.isoweekday() % 7 in weekdays)
        }
    )


@pytest.mark.sweep(every=4)
@pytest.mark.parametrize("zone", CHANGES)
@settings(max_examples=30)
@given(
    data=st.data(),
    minutes=st.sets(st.sampled_from([0, 10, 29, 30, 35, 45, 59]), min_size=1, max_size=3),
    hours=st.sets(st.sampled_from([0, 1, 2, 3, 4, 22, 23]), max_size=4),
    weekdays=st.sets(st.sampled_from([0, 1, 5, 6]), max_size=3),
    minutes_from_change=st.integers(-150, 150) | st.integers(-1500, 1500),
    microseconds=st.sampled_from([0, 1, -1]),
)
def test_ticks_agree_with_a_brute_force_clock(
    zone, data, minutes, hours, weekdays, minutes_from_change, microseconds
):
    change = data.draw(st.sampled_from(CHANGES[zone]))
    cron = "{} {} * * {}".format(*(",".join(map(str, field)) or "*" for field in (minutes, hours, weekdays)))
    time: datetime = at(change) + timedelta(minutes=minutes_from_change, microseconds=microseconds)
    ticks = brute_force_ticks(zone, change, minutes, hours, weekdays)
    coming = [tick for tick in ticks if tick >= time][:6]
    passed = [tick for tick in ticks if tick <= time]

    assert ticks_of(CronTriggerTimetable(cron, zone), str(time), len(coming)) == coming
    assert ticks_of(CronTriggerTimetable(cron, zone), "1980-01-01", 1, now=str(time)) == passed[-1:]
    intervals = runs_of(CronDataIntervalTimetable(cron, zone), str(time), len(coming) - 1)
    assert [run.data_interval for run in intervals] == list(pairwise(coming))
    partitions = runs_of(CronPartitionTimetable(cron, timezone=zone, run_offset=-1), str(time), len(coming))
    assert [run.partition_date for run in partitions] == [ticks[ticks.index(tick) - 1] for tick in coming]
