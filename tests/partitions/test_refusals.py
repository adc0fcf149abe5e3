import pytest

from stillair.partitions import (
    AllowedKeyMapper,
    ChainMapper,
    DayWindow,
    FanOutMapper,
    FixedKeyMapper,
    HourWindow,
    IdentityMapper,
    MinimumCount,
    MonthWindow,
    ProductMapper,
    RollupMapper,
    SegmentWindow,
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    StartOfWeekMapper,
    WeekWindow,
    Window,
    describe,
    refusal,
    to_serialized,
)

OFFSET = "%Y-%m-%dT%H:%M:%S%z"
BACKWARD = Window.Direction.BACKWARD
DAY, HOUR, SAME = StartOfDayMapper, StartOfHourMapper, IdentityMapper()


def rollup(mapper, window, count=None):
    return RollupMapper(upstream_mapper=mapper, window=window, wait_policy=count and MinimumCount(count))


def fan_out(mapper, window, **options):
    return FanOutMapper(upstream_mapper=mapper, window=window, **options)


@pytest.mark.parametrize(
    ("mapper", "words"),
    [
        (rollup(DAY(), DayWindow(), 25), "24 distinct keys at most"),
        (rollup(DAY(timezone="America/New_York"), DayWindow(), 25), "24 distinct keys at most"),
        (rollup(DAY(timezone="America/New_York", input_format=OFFSET), DayWindow(), 26), "25 distinct"),
        (rollup(StartOfMonthMapper(), MonthWindow(), 32), "31 distinct"),
        (rollup(DAY(input_format="%Y-%m-%d"), DayWindow(), 2), "input_format"),
        (rollup(DAY(), DayWindow(direction=BACKWARD), 2), "maps only 1"),
        (rollup(FixedKeyMapper("all"), SegmentWindow(["a", "b", "a"]), 3), "2 distinct"),
        (rollup(SAME, SegmentWindow(["a", "b"])), "maps only 1"),
        (rollup(AllowedKeyMapper(["c"]), SegmentWindow(["a"])), "maps only 0"),
        (rollup(FixedKeyMapper("all"), SegmentWindow(["a", "b" * 251])), "maps only 1"),
        (rollup(FixedKeyMapper("all"), SegmentWindow(map(str, range(10_001)))), "more than 10,000"),
        (rollup(StartOfWeekMapper(output_format="%Y-W%V"), WeekWindow()), "%G-W%V"),
        (rollup(DAY(input_format="%F"), DayWindow()), "bad directive"),
        (DAY(input_format="%Y %Y"), "can map no key"),
        (AllowedKeyMapper([]), "can map no key"),
        (FixedKeyMapper("x" * 251), "too long"),
        (ChainMapper(SAME, DAY(), StartOfMonthMapper()), "'%Y-%m-%dT%H:%M:%S'"),
        (ChainMapper(FixedKeyMapper("a"), AllowedKeyMapper(["b"])), "not allowed"),
        (ProductMapper(SAME, AllowedKeyMapper([])), "can map no key"),
        (ProductMapper(SAME, fan_out(DAY(), DayWindow())), "cannot hold a FanOutMapper"),
        (ProductMapper(SAME, DAY(), delimiter=":"), "another delimiter"),
        (ProductMapper(SAME, ProductMapper(SAME, SAME)), "another delimiter"),
        (ProductMapper(SAME, SAME, delimiter=""), "empty delimiter"),
        (fan_out(SAME, DayWindow()), "can map no key"),
        (fan_out(fan_out(StartOfWeekMapper(), WeekWindow()), DayWindow()), "exactly one key"),
    ],
)
def test_a_mapper_that_can_never_fire_is_refused(mapper, words):
    assert words in refusal(mapper)


@pytest.mark.parametrize(
    "mapper",
    [
        rollup(DAY(timezone="America/New_York", input_format=OFFSET), DayWindow(), 25),
        rollup(DAY(timezone="America/Sao_Paulo", input_format=OFFSET), DayWindow(), 25),
        rollup(StartOfMonthMapper(), MonthWindow(), 31),
        rollup(DAY(), DayWindow(direction=BACKWARD), 1),
        rollup(DAY(), DayWindow(direction=BACKWARD), -23),
        rollup(StartOfMonthMapper(), MonthWindow(direction=BACKWARD), -27),
        rollup(StartOfWeekMapper(), MonthWindow(), 7),
        rollup(DAY(input_format="%Y-%m-%d"), DayWindow()),
        rollup(StartOfMonthMapper(), DayWindow()),
        rollup(SAME, SegmentWindow(["a", "b"]), 1),
        fan_out(DAY(), MonthWindow()),
        fan_out(DAY(), DayWindow(), max_downstream_keys=1),
        DAY(timezone="Asia/Tokyo", input_format="%Y-%m-%d %Z"),
        ChainMapper(DAY(), AllowedKeyMapper(["2019-03-05"])),
        ChainMapper(DAY(), StartOfMonthMapper(input_format="2019-%m-%d")),
        ChainMapper(FixedKeyMapper("x" * 251), FixedKeyMapper("short")),
        ProductMapper(HOUR(), ProductMapper(SAME, SAME), delimiter="/"),
    ],
    ids=lambda mapper: describe(to_serialized(mapper))[:120],
)
def test_a_mapper_that_can_fire_is_not_refused(mapper):
    assert refusal(mapper) is None


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: DAY(timezone="Mars/Olympus"), "IANA name"),
        (lambda: DAY(input_format=None), "input_format must be a str"),
        (lambda: IdentityMapper(max_downstream_keys=0), "from 1 up"),
        (lambda: AllowedKeyMapper("eu"), "Give a list"),
        (lambda: SegmentWindow([1]), "quote it"),
        (lambda: SegmentWindow([]), "at least one"),
        (lambda: MinimumCount(0), "number of members"),
        (lambda: DayWindow(direction="sideways"), "FORWARD or BACKWARD"),
        (lambda: rollup(DAY(), DayWindow), "to make one"),
        (lambda: rollup(SAME, DayWindow()), "StartOf mapper"),
        (lambda: fan_out(HOUR(), HourWindow()), "needs a downstream_mapper"),
    ],
)
def test_a_bad_argument_names_its_fix(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()
