"""What each timetable plans."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest
from croniter import croniter
from dateutil.relativedelta import relativedelta

from stillair.schedules import (
    Bounds,
    CronDataIntervalTimetable,
    CronPartitionTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    DeltaTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    timetable_for,
    upcoming,
)
from tests.schedules.support import NEW_YORK, at, runs_of, ticks_of, times

DAY = timedelta(days=1)
MONTH = relativedelta(months=1)
EVENTS = times("2024-01-05", "2024-01-02", "2024-01-02", "2024-03-09")
REPEATING = [
    timetable_for("@daily", "UTC"),
    timetable_for("@continuous", "UTC"),
    CronTriggerTimetable("@hourly", NEW_YORK, interval=DAY),
    MultipleCronTriggerTimetable("0 0 * * *", "0 */12 * * *", timezone="UTC"),
    CronDataIntervalTimetable("@daily", "UTC"),
    CronDataIntervalTimetable("@monthly", "UTC"),
    CronPartitionTimetable("@daily", timezone="UTC", run_offset=-1),
    DeltaTriggerTimetable(DAY),
    DeltaDataIntervalTimetable(DAY),
    DeltaDataIntervalTimetable(MONTH),
    EventsTimetable(EVENTS),
]


@pytest.mark.parametrize(
    ("preset", "first"),
    [
        ("@once", "2024-01-10T00:30"),
        ("@hourly", "2024-01-10T01:00"),
        ("@daily", "2024-01-11T00:00+09:00"),
        ("@midnight", "2024-01-11T00:00+09:00"),
        ("@weekly", "2024-01-14T00:00+09:00"),
        ("@monthly", "2024-02-01T00:00+09:00"),
        ("@quarterly", "2024-04-01T00:00+09:00"),
        ("@yearly", "2025-01-01T00:00+09:00"),
        ("@Annually", "2025-01-01T00:00+09:00"),
    ],
)
def test_presets_use_the_dags_zone(preset, first):
    assert ticks_of(timetable_for(preset, "Asia/Tokyo"), "2024-01-10T00:30", 1) == times(first)


def test_end_date_bounds_a_triggers_tick_but_an_intervals_start():
    trigger, interval = CronTriggerTimetable("@daily", "UTC"), CronDataIntervalTimetable("@daily", "UTC")
    assert ticks_of(trigger, "2024-01-01", 9, end="2024-01-02") == times("2024-01-01", "2024-01-02")
    assert ticks_of(interval, "2024-01-01", 9, end="2024-01-02") == times("2024-01-02", "2024-01-03")


@pytest.mark.parametrize(
    ("run_immediately", "now", "first"),
    [
        (False, "2024-01-01T02:24", "2024-01-01"),
        (False, "2024-01-01T02:25", "2024-01-02"),
        (True, "2024-01-01T23:00", "2024-01-01"),
        (timedelta(hours=6), "2024-01-01T06:00", "2024-01-01"),
        (timedelta(0), "2024-01-01T00:01", "2024-01-02"),
    ],
)
def test_with_no_start_date_a_recent_tick_still_runs(run_immediately, now, first):
    timetable = CronTriggerTimetable("@daily", "UTC", run_immediately=run_immediately)
    assert ticks_of(timetable, None, 1, now=now) == times(first)


@pytest.mark.parametrize(
    ("timetable", "expected"),
    [
        (CronTriggerTimetable("* * * * *", NEW_YORK), "2900-06-20T07:10"),
        (CronDataIntervalTimetable("* * * * *", NEW_YORK), "2900-06-20T07:10"),
        (CronPartitionTimetable("* * * * *", timezone=NEW_YORK, run_offset=-2), "2900-06-20T07:10"),
        (MultipleCronTriggerTimetable("0 6 * * *", "0 7 * * *", timezone="UTC"), "2900-06-20T07:00"),
        (DeltaTriggerTimetable(timedelta(minutes=1)), "2900-06-20T07:10:30"),
        (DeltaDataIntervalTimetable(timedelta(minutes=1)), "2900-06-20T07:10"),
        (DeltaDataIntervalTimetable(MONTH), "2900-05-28T05:00"),
        (DeltaDataIntervalTimetable(relativedelta(months=1, day=31)), "2900-05-31T05:00"),
        (DeltaDataIntervalTimetable(relativedelta(years=1)), "2900-01-31T05:00"),
    ],
    ids=str,
)
def test_without_catchup_a_long_gap_is_jumped_not_walked(timetable, expected, monkeypatch):
    [last] = runs_of(timetable, "2024-01-31T05:00", 1)
    steps = []

    def counted(method):
        return lambda *arguments: steps.append(method) or method(*arguments)

    for owner, name in ((croniter, "get_next"), (croniter, "get_prev"), (relativedelta, "__radd__")):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    run = timetable.next_run(last, Bounds(at("2024-01-31T05:00"), None, False), at("2900-06-20T07:10:30"))
    assert run.run_after == at(expected)
    assert len(steps) < 60


@pytest.mark.parametrize("catchup", [True, False])
@pytest.mark.parametrize("timetable", REPEATING, ids=str)
def test_a_run_of_any_timetable_can_be_followed_by_any_other(timetable, catchup):
    for earlier in [*REPEATING, timetable_for("@once", "UTC")]:
        [last] = runs_of(earlier, "2024-01-01", 1, now="2024-01-02")
        for _ in range(2):
            run = timetable.next_run(last, Bounds(at("2024-01-01"), None, catchup), at("2024-01-02"))
            if run is None:
                assert isinstance(timetable, EventsTimetable)
                assert last.run_after == max(EVENTS)
                break
            assert run.run_after > last.run_after
            last = run


@pytest.mark.parametrize(
    "timetable", [CronDataIntervalTimetable("@daily", "UTC"), DeltaDataIntervalTimetable(DAY)], ids=str
)
def test_a_switch_to_intervals_does_not_repeat_the_last_logical_date(timetable):
    [last] = runs_of(timetable_for("@daily", "UTC"), "2024-01-01", 1)
    run = timetable.next_run(last, Bounds(at("2024-01-01"), None, True), at("2024-02-01"))
    assert run.data_interval == (at("2024-01-02"), at("2024-01-03"))


@pytest.mark.parametrize("timetable", REPEATING, ids=str)
def test_a_start_date_moved_later_is_honoured(timetable):
    [last] = runs_of(timetable, "2024-01-01", 1, now="2024-01-01")
    run = timetable.next_run(last, Bounds(at("2024-03-01"), None, True), at("2024-02-01"))
    assert run.run_after >= at("2024-03-01")


def test_deltas_count_in_utc_whatever_zone_the_dates_come_in():
    start = pendulum.datetime(2024, 3, 9, 12, tz=NEW_YORK)
    runs = upcoming(timetable_for(pendulum.duration(days=1), NEW_YORK), Bounds(start, None, True), start, 2)
    assert [run.run_after for run in runs] == times("2024-03-09T12:00-05:00", "2024-03-10T13:00-04:00")


def test_a_short_month_pulls_a_monthly_delta_back_for_good():
    ticks = ticks_of(timetable_for(MONTH, "UTC"), "2024-01-31", 3)
    assert ticks == times("2024-01-31", "2024-02-29", "2024-03-29")


def test_several_crons_fire_once_where_they_coincide():
    timetable = MultipleCronTriggerTimetable("0 12 * * *", "0 */12 * * *", "30 6 * * *", timezone="UTC")
    expected = times("2024-01-01", "2024-01-01T06:30", "2024-01-01T12:00", "2024-01-02")
    assert ticks_of(timetable, "2024-01-01", 4) == expected


def test_events_are_sorted_distinct_and_skipped_when_past_without_catchup():
    timetable = EventsTimetable(iter(EVENTS))
    assert ticks_of(timetable, "2024-01-01", 9) == times("2024-01-02", "2024-01-05", "2024-03-09")
    assert ticks_of(timetable, "2024-01-01", 9, now="2024-01-03", end="2024-02-01") == times("2024-01-05")
    assert ticks_of(EventsTimetable([datetime(2024, 1, 2)]), "2024-01-01", 9) == times("2024-01-02")


def test_once_runs_once():
    assert ticks_of(timetable_for("@once", "UTC"), "2024-01-01", 9, now="2025-01-01") == times("2024-01-01")


def test_continuous_covers_the_time_since_the_last_run():
    timetable = timetable_for("@continuous", "UTC")
    [first] = runs_of(timetable, "2024-01-01", 9, now="2024-01-02")
    bounds = Bounds(at("2024-01-01"), at("2024-01-03"), False)
    assert first.data_interval == (at("2024-01-01"), at("2024-01-02"))
    assert timetable.next_run(first, bounds, at("2024-01-03")).data_interval == (
        first.run_after,
        bounds.latest,
    )
    assert timetable.next_run(first, bounds, at("2024-01-04")) is None


def test_a_schedule_ends_with_its_year_field_or_the_calendar():
    only_2031 = "0 0 1 1,7 * 0 2031"
    assert ticks_of(timetable_for(only_2031, "UTC"), None, 9, now="2024-01-01") == times(
        "2031-01-01", "2031-07-01"
    )
    assert ticks_of(CronDataIntervalTimetable(only_2031, "UTC"), None, 9, now="2024-01-01") == times(
        "2031-07-01"
    )
    assert len(ticks_of(timetable_for(relativedelta(years=3000), "UTC"), "2024-01-01", 9)) == 3


@pytest.mark.parametrize(
    ("timetable", "start", "end"),
    [
        (timetable_for("@daily", "UTC"), "2024-01-10T05:00", "2024-01-10T05:00"),
        (timetable_for("@once", "UTC"), "2024-01-10T05:00", "2024-01-10T05:00"),
        (CronTriggerTimetable("@daily", "UTC", interval=MONTH), "2023-12-10T05:00", "2024-01-10T05:00"),
        (
            MultipleCronTriggerTimetable("@daily", timezone="UTC", interval=DAY),
            "2024-01-09T05:00",
            "2024-01-10T05:00",
        ),
        (CronDataIntervalTimetable("@daily", "UTC"), "2024-01-09", "2024-01-10"),
        (CronDataIntervalTimetable("@daily", NEW_YORK), "2024-01-09T05:00", "2024-01-10T05:00"),
        (DeltaDataIntervalTimetable(DAY), "2024-01-09T05:00", "2024-01-10T05:00"),
        (EventsTimetable(EVENTS), "2024-01-10T05:00", "2024-01-10T05:00"),
        (EventsTimetable(EVENTS, restrict_to_events=True), "2024-01-05", "2024-01-05"),
        (EventsTimetable(EVENTS[-1:], restrict_to_events=True), "2024-03-09", "2024-03-09"),
    ],
    ids=str,
)
def test_manual_intervals(timetable, start, end):
    logical_date = at("2024-01-10T05:00").astimezone(ZoneInfo("Asia/Tokyo"))
    assert timetable.manual_interval(logical_date) == (at(start), at(end))


@pytest.mark.parametrize(
    ("key_format", "key", "expected"),
    [
        ("%Y-%m-%d", "2024-03-12", "2024-03-12T00:00-04:00"),
        ("%Y-%m-%dT%H:%M", "2024-11-03T01:10", "2024-11-03T01:10-05:00"),
        ("%Y-%m-%dT%H:%M", "2024-03-10T02:10", "2024-03-10T03:10-04:00"),
        ("%Y-%m-%dT%H:%M%z", "2024-11-03T01:10-0400", "2024-11-03T01:10-04:00"),
        ("%G-W%V", "2025-W01", "2024-12-30T00:00-05:00"),
        ("%Y-W%U", "2024-W02", "2024-01-14T00:00-05:00"),
    ],
)
def test_the_date_of_a_key_given_by_hand(key_format, key, expected):
    timetable = CronPartitionTimetable("10 1 * * *", timezone=NEW_YORK, run_offset=-1, key_format=key_format)
    assert timetable.resolve_partition_date(key) == at(expected)


def test_other_timetables_give_a_key_no_date():
    assert timetable_for("@daily", "UTC").resolve_partition_date("2024-03-12") is None
