import itertools
import sys
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stillair import limits
from stillair.partitions import (
    AllowedKeyMapper,
    Anchor,
    ChainMapper,
    DateVerdict,
    DayWindow,
    FixedKeyMapper,
    IdentityMapper,
    MinimumCount,
    MonthWindow,
    PartitionMapper,
    Placement,
    ProductMapper,
    QuarterWindow,
    RollupMapper,
    SegmentWindow,
    StartOfDayMapper,
    StartOfMonthMapper,
    StartOfQuarterMapper,
    StartOfWeekMapper,
    StartOfYearMapper,
    UnmappableKeyError,
    WeekWindow,
    YearWindow,
    carried_date,
    decide_date,
    members,
    merge_carried,
    place,
)

MARCH, APRIL, MAY = (datetime(2026, month, 1, tzinfo=UTC) for month in (3, 4, 5))
DAILY = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())


class Answers(PartitionMapper):
    def __init__(self, answer):
        self.answer = answer

    def to_downstream(self, key):
        return self.answer()


def segments(names, **options):
    return RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(names), **options)


def test_a_member_of_a_rollup():
    (placed,) = place(DAILY, "2026-03-01T05:00:00", APRIL)
    assert placed == Placement(
        key="2026-03-01", member="2026-03-01T05:00:00+00:00", size=24, needed=24, anchor=Anchor(date=MARCH)
    )
    assert Placement.model_validate_json(placed.to_json()) == placed
    assert members(DAILY, "2026-03-01")[placed.member] == "2026-03-01T05:00:00"


@pytest.mark.parametrize(("mapper", "key"), [(DAILY, "2026-03-01T05:30:00"), (segments(["eu"]), "us")])
def test_a_key_that_is_no_member_joins_the_partition_without_counting(mapper, key):
    assert [each.member for each in place(mapper, key, None)] == [None]


@pytest.mark.parametrize(("n", "needed"), [(2, 2), (-1, 2), (-3, 0), (-9, 0), (4, 4)])
def test_minimum_count(n, needed):
    assert place(segments(["a", "b", "c"], wait_policy=MinimumCount(n)), "a", None)[0].needed == needed


def test_only_a_top_level_identity_mapper_carries_the_date():
    assert place(IdentityMapper(), "k", MARCH) == [Placement(key="k", anchor=Anchor(), carried=MARCH)]
    assert place(ChainMapper(IdentityMapper(), IdentityMapper()), "k", MARCH)[0].carried is None
    assert members(IdentityMapper(), "k") == {}


def test_a_segment_window_is_not_listed_for_an_event():
    class NeverListed(frozenset):
        def __iter__(self):
            raise AssertionError("the window was listed")

    mapper = segments([str(number) for number in range(limits.WINDOW_MEMBERS)], wait_policy=MinimumCount(-1))
    mapper.window._segments = NeverListed(mapper.window._segments)
    (placed,) = place(mapper, "77", None)
    assert (placed.member, placed.size, placed.needed) == ("77", 10_000, 9_999)


def test_keys_are_distinct_and_in_order():
    assert [each.key for each in place(Answers(lambda: iter("bab")), "k", None)] == ["b", "a"]
    assert place(Answers(list), "k", None) == []


def test_the_default_limit_allows_a_thousand_keys():
    assert len(place(Answers(lambda: map(str, range(1_000))), "k", None)) == 1_000


@pytest.mark.parametrize(
    ("mapper", "words"),
    [
        (StartOfDayMapper(input_format="%d\\%m'%Y"), ["%d\\%m'%Y", "13\\03'2024"]),
        (DAILY, ["'%Y-%m-%dT%H:%M:%S'", "2024-03-13T10:00:00"]),
        (AllowedKeyMapper([f"r{number}" for number in range(500)]), ["'r0', 'r1'", "and 480 more"]),
        (ProductMapper(StartOfDayMapper(), IdentityMapper()), ["2 segments", "'|'", "%Y-%m-%dT%H:%M:%S"]),
        (ProductMapper(IdentityMapper(), StartOfDayMapper(), delimiter="-"), ["Segment 2", "%Y-%m-%dT"]),
        (Answers(lambda: 1 / 0), ["Answers raised ZeroDivisionError"]),
        (Answers(lambda: sys.exit(3)), ["SystemExit"]),
        (Answers(lambda: None), ["must be text"]),
        (Answers(lambda: b"key"), ["b'key'", "must be text"]),
        (Answers(lambda: ["a", 2]), ["must be text"]),
        (Answers(lambda: ""), ["empty"]),
        (Answers(lambda: "x" * 251), ["too long"]),
        (Answers(lambda: itertools.repeat("a")), ["more than 1,000", "max_downstream_keys"]),
        (ChainMapper(Answers(lambda: itertools.repeat("a")), IdentityMapper()), ["more than 10,000"]),
        (segments(map(str, range(10_001))), ["more than 10,000 members"]),
    ],
)
def test_an_unmappable_key_says_why(mapper, words):
    with pytest.raises(UnmappableKeyError) as caught:
        place(mapper, "bad-key", None)
    assert [word for word in words if word not in str(caught.value)] == []


def test_a_date_that_cannot_be_read_does_not_reject_the_event():
    (placed,) = place(StartOfWeekMapper(output_format="%Y-W%V"), "2026-03-01T05:00:00", None)
    assert placed.key == "2026-W09"
    assert "%G-W%V" in placed.anchor.error


@pytest.mark.parametrize(
    ("anchors", "carried", "date", "why", "detail"),
    [
        ([Anchor(date=MARCH), Anchor(), Anchor(date=MARCH)], MAY, MARCH, "anchor", None),
        ([Anchor()], MAY, MAY, "carried", None),
        ([Anchor()], None, None, "none", None),
        ([Anchor(date=MARCH), Anchor(error="boom")], MAY, None, "mapper_error", "b: boom"),
        (
            [Anchor(date=MARCH), Anchor(date=APRIL)],
            MAY,
            None,
            "conflict",
            "a gives 2026-03-01T00:00:00+00:00; b gives 2026-04-01T00:00:00+00:00",
        ),
    ],
)
def test_the_verdict(anchors, carried, date, why, detail):
    verdict = decide_date(dict(zip("abc", anchors, strict=False)), carried)
    assert verdict == DateVerdict(date=date, why=why, detail=detail)


@pytest.mark.parametrize(
    ("dates", "left"),
    [
        ([None], None),
        ([MARCH, None], MARCH),
        ([MARCH, MARCH.astimezone(timezone(timedelta(hours=9)))], MARCH),
        ([MARCH, APRIL, MARCH], None),
        ([MARCH, APRIL, MAY, None], None),
    ],
)
def test_the_carried_date_does_not_depend_on_order(dates, left):
    for order in itertools.permutations(dates):
        seen = []
        for date in order:
            seen = merge_carried(seen, date)
        assert len(seen) <= 2
        assert carried_date(seen) == left


@pytest.mark.long
@settings(max_examples=200)
@given(
    zone=st.sampled_from(["America/Havana", "America/Asuncion", "Australia/Lord_Howe", "Pacific/Apia"]),
    pair=st.sampled_from(
        [
            (StartOfDayMapper, DayWindow),
            (StartOfWeekMapper, WeekWindow),
            (StartOfMonthMapper, MonthWindow),
            (StartOfQuarterMapper, QuarterWindow),
            (StartOfYearMapper, YearWindow),
        ]
    ),
    input_format=st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M%z", "%Y%m%d"]),
    suffix=st.sampled_from(["", "%z"]),
    time=st.datetimes(datetime(2010, 1, 1), datetime(2025, 1, 1), timezones=st.just(UTC)),
)
def test_every_forward_window_can_be_filled_by_its_own_keys(zone, pair, input_format, suffix, time):
    kind, window = pair
    inner = kind(timezone=zone, input_format=input_format, output_format=kind.default_output_format + suffix)
    mapper = RollupMapper(upstream_mapper=inner, window=window())
    (placed,) = place(mapper, time.astimezone(ZoneInfo(zone)).strftime(input_format), None)
    assert placed.anchor.date <= time
    for member, key in members(mapper, placed.key).items():
        assert [(each.key, each.member) for each in place(mapper, key, None)] == [(placed.key, member)]
