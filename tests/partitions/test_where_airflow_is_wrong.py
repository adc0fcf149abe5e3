"""One test for each mapper, window and date row of "Where Airflow is wrong", across the fault's kind."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stillair.partitions import (
    ChainMapper,
    DayWindow,
    FanOutMapper,
    HourWindow,
    IdentityMapper,
    MonthWindow,
    ProductMapper,
    QuarterWindow,
    RollupMapper,
    SegmentWindow,
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    StartOfQuarterMapper,
    StartOfWeekMapper,
    StartOfYearMapper,
    WeekWindow,
    Window,
    YearWindow,
    from_serialized,
    members,
    place,
    refusal,
    resolve_partition_date,
    to_serialized,
)

OFFSET = "%Y-%m-%dT%H:%M:%S%z"
NEW_YORK = "America/New_York"
LORD_HOWE = "Australia/Lord_Howe"
BACKWARD = Window.Direction.BACKWARD

# A zone, a day on which its clock changes, and the whole hours that the clock shows on that day.
CHANGE_DAYS = [
    (NEW_YORK, "2024-11-03", 25),
    (NEW_YORK, "2024-03-10", 23),
    ("Europe/London", "2025-10-26", 25),
    ("America/Havana", "2024-11-03", 25),
    ("America/Sao_Paulo", "2018-11-04", 23),
    ("America/Sao_Paulo", "2018-02-17", 25),
    ("Antarctica/Troll", "2024-10-27", 26),
    ("Antarctica/Troll", "2024-03-31", 22),
    ("Pacific/Chatham", "2024-09-29", 23),
    (LORD_HOWE, "2024-10-06", 23),
    (LORD_HOWE, "2024-04-07", 24),
]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def whole_hours(zone, day):
    """Found by watching the clock, without the code under test."""
    ticks = (utc(day) + timedelta(minutes=15 * step) for step in range(-96, 192))
    local = (tick.astimezone(ZoneInfo(zone)) for tick in ticks)
    return [time for time in local if time.minute == 0 and time.date().isoformat() == day]


def day_rollup(zone, **formats):
    return RollupMapper(upstream_mapper=StartOfDayMapper(timezone=zone, **formats), window=DayWindow())


def fills_exactly(mapper, keys):
    """Whether the keys all land in one window, and it needs every one of them."""
    placed = [each for key in keys for each in place(mapper, key, None)]
    (downstream,) = {each.key for each in placed}
    arrived = [each.member for each in placed]
    return arrived == list(members(mapper, downstream)) and placed[0].needed == len(keys)


@pytest.mark.slow
@pytest.mark.parametrize("output_format", [None, "%Y-%m-%d%z"])
@pytest.mark.parametrize(("zone", "day", "hours"), CHANGE_DAYS)
def test_a_day_rollup_waits_for_every_real_hour(zone, day, hours, output_format):
    keys = [time.strftime(OFFSET) for time in whole_hours(zone, day)]
    assert len(keys) == hours
    assert fills_exactly(day_rollup(zone, input_format=OFFSET, output_format=output_format), keys)


@pytest.mark.slow
def test_a_repeated_hour_waits_for_all_the_minutes_that_map_to_its_key():
    keys = [(utc("2024-11-03T05:00") + timedelta(minutes=step)).strftime(OFFSET) for step in range(120)]
    shared, apart = (
        RollupMapper(
            upstream_mapper=StartOfHourMapper(timezone=NEW_YORK, input_format=OFFSET, output_format=output),
            window=HourWindow(),
        )
        for output in (None, "%Y-%m-%dT%H%z")
    )
    assert fills_exactly(shared, keys)
    assert fills_exactly(apart, keys[:60])
    assert fills_exactly(apart, keys[60:])


@pytest.mark.slow
@pytest.mark.parametrize("written_in", ["UTC", "Asia/Kathmandu"])
@pytest.mark.parametrize(("zone", "day", "hours"), CHANGE_DAYS)
def test_keys_that_name_the_same_instant_are_the_same_member(zone, day, hours, written_in):
    keys = [time.astimezone(ZoneInfo(written_in)).strftime(OFFSET) for time in whole_hours(zone, day)]
    assert fills_exactly(day_rollup(zone, input_format=OFFSET), keys)


@pytest.mark.parametrize(("zone", "day", "hours"), CHANGE_DAYS)
def test_a_rollup_waits_only_for_whole_local_hours_that_exist(zone, day, hours):
    keys = dict.fromkeys(time.strftime("%Y-%m-%dT%H:%M:%S") for time in whole_hours(zone, day))
    assert fills_exactly(day_rollup(zone), keys)


@pytest.mark.parametrize(
    ("zone", "month", "skipped"), [("Pacific/Apia", "2011-12", 30), ("Pacific/Kiritimati", "1994-12", 31)]
)
def test_a_day_that_was_skipped_is_in_no_window(zone, month, skipped):
    mapper = StartOfMonthMapper(timezone=zone, input_format="%Y-%m-%d")
    days = [f"{month}-{day:02}" for day in range(1, 32) if day != skipped]
    assert fills_exactly(RollupMapper(upstream_mapper=mapper, window=MonthWindow()), days)
    assert FanOutMapper(upstream_mapper=mapper, window=MonthWindow()).to_downstream(days[0]) == days


@pytest.mark.parametrize(
    ("zone", "day", "absent"),
    [
        (NEW_YORK, "2024-03-10", {2}),
        ("America/Sao_Paulo", "2018-11-04", {0}),
        ("Antarctica/Troll", "2024-03-31", {1, 2}),
        (NEW_YORK, "2024-11-03", set()),
        (LORD_HOWE, "2024-10-06", set()),  # Half of hour 02 exists, and events map to it.
    ],
)
def test_a_fan_out_emits_each_hour_that_exists_once(zone, day, absent):
    fan_out = FanOutMapper(upstream_mapper=StartOfDayMapper(timezone=zone), window=DayWindow())
    expected = [f"{day}T{hour:02}" for hour in range(24) if hour not in absent]
    assert fan_out.to_downstream(f"{day}T12:00:00") == expected
    assert ChainMapper(IdentityMapper(), fan_out).to_downstream(f"{day}T12:00:00") == expected


def test_a_fan_out_that_writes_offsets_emits_both_repeated_hours():
    fan_out = FanOutMapper(
        upstream_mapper=StartOfDayMapper(timezone=NEW_YORK),
        window=DayWindow(),
        downstream_mapper=StartOfHourMapper(timezone=NEW_YORK, output_format=OFFSET),
    )
    dates = [each.anchor.date for each in place(fan_out, "2024-11-03T12:00:00", None)]
    assert dates == [utc("2024-11-03T04:00") + timedelta(hours=step) for step in range(25)]


@pytest.mark.parametrize(
    ("kind", "zone", "instant", "start"),
    [
        (StartOfHourMapper, NEW_YORK, "2024-11-03T05:50", "2024-11-03T05:00"),
        (StartOfHourMapper, NEW_YORK, "2024-11-03T06:50", "2024-11-03T05:00"),
        (StartOfHourMapper, "Europe/London", "2025-10-26T00:10", "2025-10-26T00:00"),
        (StartOfDayMapper, "America/Havana", "2024-11-03T04:30", "2024-11-03T04:00"),
        (StartOfMonthMapper, "America/Havana", "2020-11-01T04:30", "2020-11-01T04:00"),
    ],
)
def test_an_ambiguous_key_means_its_first_occurrence(kind, zone, instant, start):
    mapper = kind(timezone=zone, input_format=OFFSET)
    key = mapper.to_downstream(utc(instant).strftime(OFFSET))
    assert mapper.to_partition_date(key) == utc(start)
    assert resolve_partition_date([ProductMapper(mapper, IdentityMapper())], f"{key}|eu", None) == utc(start)


@pytest.mark.parametrize(
    ("mapper", "key", "start"),
    [
        (StartOfHourMapper(timezone=NEW_YORK), "2024-03-10T02", "2024-03-10T07:00"),
        (StartOfHourMapper(timezone=LORD_HOWE), "2024-10-06T02", "2024-10-05T15:30"),
        (StartOfDayMapper(timezone="America/Sao_Paulo"), "2018-11-04", "2018-11-04T03:00"),
        (StartOfDayMapper(timezone="Pacific/Apia"), "2011-12-30", "2011-12-30T10:00"),
    ],
)
def test_a_time_that_does_not_exist_moves_forward_by_the_gap(mapper, key, start):
    assert mapper.to_partition_date(key) == utc(start)


@pytest.mark.parametrize(
    ("kind", "window"),
    [
        (StartOfDayMapper, DayWindow),
        (StartOfWeekMapper, WeekWindow),
        (StartOfMonthMapper, MonthWindow),
        (StartOfQuarterMapper, QuarterWindow),
        (StartOfYearMapper, YearWindow),
    ],
)
def test_the_default_downstream_mapper_inherits_the_zone(kind, window):
    fan_out = FanOutMapper(upstream_mapper=kind(timezone="Asia/Tokyo"), window=window())
    for mapper in (fan_out, from_serialized(to_serialized(fan_out))):
        assert place(mapper, "2024-01-01T09:00:00", None)[0].anchor.date == utc("2023-12-31T15:00")


@pytest.mark.parametrize(
    ("kind", "output_format", "key", "start"),
    [
        (StartOfWeekMapper, "%Y-%m-%d%z", "2024-12-30-0500", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%Y-%m-%d (W%V) %z", "2024-12-30 (W01) -0500", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%G-W%V", "2025-W01", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%G%V%z", "202501-0500", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%G-W%V-%u", "2025-W01-1", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%G-W%V %Y%m%d", "2025-W01 20241230", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%Y-%W", "2024-53", "2024-12-30T05:00"),
        (StartOfWeekMapper, "%d %b %Y", "30 Dec 2024", "2024-12-30T05:00"),
        (StartOfQuarterMapper, "%Y-Q{quarter}%z", "2024-Q4-0400", "2024-10-01T04:00"),
        (StartOfQuarterMapper, "%Y-%m", "2024-10", "2024-10-01T04:00"),
    ],
)
def test_week_and_quarter_keys_decode_to_their_start(kind, output_format, key, start):
    mapper = kind(timezone=NEW_YORK, output_format=output_format)
    assert mapper.to_downstream("2024-12-31T12:00:00") == key
    assert mapper.to_partition_date(key) == utc(start)


@pytest.mark.parametrize(
    ("kind", "output_format", "key"),
    [
        (StartOfDayMapper, "%Y-%m-%d%z", "2024-01-01+0900"),
        (StartOfWeekMapper, "%G-W%V%z", "2024-W01+09:00"),
        (StartOfQuarterMapper, "%Y-Q{quarter}%z", "2024-Q1+0900"),
    ],
)
def test_an_offset_in_a_downstream_key_is_taken_as_written(kind, output_format, key):
    mapper = kind(timezone=NEW_YORK, output_format=output_format)
    assert mapper.to_partition_date(key) == utc("2023-12-31T15:00")


@pytest.mark.parametrize(
    "nest",
    [
        lambda rollup: ChainMapper(IdentityMapper(), rollup),
        lambda rollup: ChainMapper(rollup, IdentityMapper()),
        lambda rollup: ProductMapper(rollup, IdentityMapper()),
        lambda rollup: ChainMapper(IdentityMapper(), ProductMapper(IdentityMapper(), rollup)),
        lambda rollup: RollupMapper(upstream_mapper=rollup, window=SegmentWindow(["a"])),
        lambda rollup: FanOutMapper(upstream_mapper=rollup, window=DayWindow()),
        lambda rollup: FanOutMapper(
            upstream_mapper=StartOfDayMapper(), window=DayWindow(), downstream_mapper=rollup
        ),
    ],
)
def test_a_rollup_inside_another_mapper_is_refused(nest):
    assert "would not wait for its window" in refusal(nest(day_rollup("UTC")))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", NEW_YORK, "Pacific/Apia"])
@pytest.mark.parametrize(
    ("kind", "window"),
    [
        (StartOfHourMapper, HourWindow(direction=BACKWARD)),
        (StartOfDayMapper, DayWindow(direction=BACKWARD)),
        (StartOfMonthMapper, MonthWindow(direction=BACKWARD)),
        (StartOfYearMapper, YearWindow(direction=BACKWARD)),
        (StartOfDayMapper, WeekWindow()),
        (StartOfMonthMapper, QuarterWindow()),
    ],
)
def test_a_window_that_can_never_be_filled_is_refused(kind, window, zone):
    reason = refusal(RollupMapper(upstream_mapper=kind(timezone=zone), window=window))
    assert f"{type(window).__name__} can never be filled" in reason
