"""A user's own mappers, windows and wait policies."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from stillair.partitions import (
    ChainMapper,
    DayWindow,
    FixedKeyMapper,
    IdentityMapper,
    PartitionMapper,
    PartitionSatisfaction,
    RollupMapper,
    SegmentWindow,
    StartOfDayMapper,
    TemporalMapper,
    UnmappableKeyError,
    WaitPolicy,
    Window,
    YearWindow,
    holds_user_code,
    members,
    place,
    refusal,
    resolve_partition_date,
    to_serialized,
)

OFFSET = "%Y-%m-%dT%H:%M:%S%z"


class FiscalYear(TemporalMapper):
    default_output_format = "FY%Y-%m"

    def normalize(self, dt):
        return dt.replace(year=dt.year - (dt.month < 4), month=4, day=1, hour=0, minute=0, second=0)


class BareDay(StartOfDayMapper):
    def __init__(self):
        self.input_format = "%Y%m%d%H"


class Prefixed(StartOfDayMapper):
    def to_downstream(self, key):
        return super().to_downstream(key.removeprefix("dt="))

    def encode_upstream(self, dt):
        return "dt=" + super().encode_upstream(dt)


class Tens(PartitionMapper):
    expected_decoded_type = int

    def to_downstream(self, key):
        return str(int(key) // 10)

    def decode_downstream(self, downstream_key):
        return int(downstream_key) * 10

    def encode_upstream(self, decoded):
        return str(decoded)


class Next(Window):
    expected_decoded_type = int

    def __init__(self, count):
        self.count = count

    def to_upstream(self, decoded_downstream):
        return itertools.islice(itertools.count(decoded_downstream), self.count)

    def serialize(self):
        return {"count": self.count}


class Every(Window):
    expected_decoded_type = datetime

    def __init__(self, hours):
        super().__init__()
        self.hours = hours

    def to_upstream(self, start):
        return (start + timedelta(hours=hour) for hour in range(0, 24, self.hours))


class Pair(PartitionMapper):
    is_rollup = True

    def to_downstream(self, key):
        return key[:-1]

    def to_upstream(self, key):
        return frozenset({key + "b", key + "a"})


class OfficeHours(RollupMapper):
    def __init__(self):
        self.upstream_mapper, self.window = StartOfDayMapper(), DayWindow()

    def to_upstream(self, downstream_key):
        return frozenset(key for key in super().to_upstream(downstream_key) if "09" <= key[11:13] < "17")


class Half(WaitPolicy):
    def is_satisfied(self, matched, expected):
        return 2 * matched >= expected


class ByKeys(WaitPolicy):
    def __init__(self, rule):
        self.rule = rule

    def is_satisfied_by_keys(self, *, matched, expected):
        return PartitionSatisfaction(self.rule(matched), False, None)


def rollup(mapper, window, policy=None):
    return RollupMapper(upstream_mapper=mapper, window=window, wait_policy=policy)


def regions(policy):
    return rollup(FixedKeyMapper("all"), SegmentWindow(["eu", "us", "za"]), policy)


@pytest.mark.parametrize(
    ("mapper", "key", "downstream", "first", "size", "needed"),
    [
        (
            rollup(FiscalYear(), YearWindow()),
            "2026-02-01T00:00:00",
            "FY2025-04",
            "2025-04-01T00:00:00",
            12,
            12,
        ),
        (rollup(BareDay(), DayWindow(), Half()), "2026030105", "2026-03-01", "2026030100", 24, 12),
        (
            rollup(Prefixed(input_format="%Y%m%d"), DayWindow()),
            "dt=20260301",
            "2026-03-01",
            "dt=20260301",
            1,
            1,
        ),
        (rollup(Tens(), Next(10)), "47", "4", "40", 10, 10),
        (Pair(), "xb", "x", "xa", 2, 2),
        (OfficeHours(), "2026-03-01T12:00:00", "2026-03-01", "2026-03-01T09:00:00", 8, 8),
        (regions(ByKeys(lambda matched: len(matched) > 1)), "us", "all", "eu", 3, 2),
    ],
)
def test_a_users_rollup(mapper, key, downstream, first, size, needed):
    (placed,) = place(mapper, key, None)
    window = members(mapper, downstream)
    assert (placed.key, placed.size, placed.needed) == (downstream, size, needed)
    assert (window[placed.member], next(iter(window.values()))) == (key, first)
    assert refusal(mapper) is None
    assert holds_user_code(to_serialized(mapper))


def test_a_users_temporal_mapper_dates_its_rollup():
    mapper = rollup(FiscalYear(timezone="Asia/Tokyo"), YearWindow())
    assert resolve_partition_date([mapper], "FY2025-04", None) == datetime(2025, 3, 31, 15, tzinfo=UTC)


def test_a_users_window_follows_the_clock():
    new_york = StartOfDayMapper(timezone="America/New_York", input_format=OFFSET)
    assert len(members(rollup(new_york, Every(1)), "2024-11-03")) == 25
    assert "2024-03-10T03:00:00-0400" in members(rollup(new_york, Every(2)), "2024-03-10").values()


def test_an_endless_window_is_cut_short():
    with pytest.raises(UnmappableKeyError, match="more than 10,000 members"):
        place(rollup(Tens(), Next(None)), "1", None)


def test_a_date_without_a_zone_is_the_mappers_error():
    class Naive(IdentityMapper):
        def to_partition_date(self, downstream_key):
            return datetime(2026, 3, 1)

    assert "with a time zone" in place(Naive(), "k", None)[0].anchor.error


def test_nested_users_classes_survive_serialize():
    mapper = rollup(Tens(max_downstream_keys=3), Next(10), Half())
    assert RollupMapper.deserialize(mapper.serialize()) == mapper != rollup(Tens(), Next(10), Half())


def test_decoding_needs_encoding():
    with pytest.raises(TypeError, match="needs encode_upstream too"):

        class OneSided(IdentityMapper):
            def decode_downstream(self, downstream_key):
                return int(downstream_key)


def test_refusals_of_users_classes():
    class NoWindow(IdentityMapper):
        is_rollup = True

    assert "needs to_upstream" in refusal(NoWindow())
    assert "never be filled" in refusal(rollup(FiscalYear(), YearWindow(direction="backward")))
    assert "which keys arrive" in refusal(regions(ByKeys(lambda matched: "us" in matched)))
    assert "never be met" in refusal(regions(ByKeys(lambda matched: False)))


def test_loading_does_not_run_a_users_to_downstream():
    calls = []

    class Watched(PartitionMapper):
        def to_downstream(self, key):
            calls.append(key)

    assert refusal(ChainMapper(StartOfDayMapper(), Watched())) is None
    assert refusal(rollup(Watched(), SegmentWindow(["a", "b"]))) is None
    assert calls == []
