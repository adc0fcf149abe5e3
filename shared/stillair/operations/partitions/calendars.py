"""A calendar: the state of each partition of a DAG or an asset, over a given or a default range.

The period, format and zone come from the DAG's timetable or mappers, or from an asset's producers and
consumers. Where none declares them, common formats are recognised in the keys, and the zone is that of the
DAG's first input, or UTC. With no range, it has up to 14 days of hours, 2 months of days or 3 years of
months. That ends at the present or, if nothing has come in that time, with the newest partition.
"""

import re
from calendar import monthrange
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice, takewhile

from dateutil.relativedelta import relativedelta

from stillair.documents import Document, Instant
from stillair.engine.partitions.key_shapes import USUAL_DELIMITER, KeyShape, TimeSegment
from stillair.engine.partitions.periods import serialized_mappers
from stillair.engine.partitions.timelines import (
    EARLIEST,
    FIRST_YEAR,
    LAST_YEAR,
    LATEST,
    Period,
    Timeline,
    Unit,
)
from stillair.errors import LimitError, StillairError
from stillair.limits import CALENDAR_PARTITIONS, CALENDAR_SERIES, check_id
from stillair.operations.dags import dates
from stillair.operations.dags.dates import bounds_in_zone, is_bare_date, label_of
from stillair.operations.partitions.records import EVERY_KEY, read_records, some_keys
from stillair.operations.partitions.states import Standing, State, expired_statuses, judge_for, unseen
from stillair.operations.partitions.subjects import Subject, SubjectKind, is_partitioned, shape_of
from stillair.partitions.local_time import in_zone
from stillair.partitions.temporal import directives
from stillair.records.keys import HIGHEST
from stillair.schedules.cron import INSTANT
from stillair.store.spans import Span
from stillair.store.stack import Store
from stillair.times import as_utc

KEYS_SAMPLED = 30
KEYS_PER_LEAP = 500
# A key with another offset than ours names the same instant in text that is this far away, at most.
WIDEST_OFFSETS = timedelta(hours=26)
TOO_MANY = f"The range holds over {CALENDAR_PARTITIONS:,} partitions. Narrow it with --from and --to."

Series = tuple[str, ...]
_DAY, _MONTH, _YEAR = relativedelta(days=1), relativedelta(months=1), relativedelta(years=1)
_ROWS_OF_A_PRODUCT = 2


class Calendar(Document):
    kind: SubjectKind
    name: str
    # These four are null where the keys name no periods.
    unit: Unit | None = None
    timezone: str | None = None
    first: Instant | None = None
    last: Instant | None = None
    # What separates the segments of product keys.
    delimiter: str | None = None
    counts: dict[State, int] = {}
    # Sorted by series and then by time or, in a list, by key.
    partitions: list[Standing] = []
    # Only a list of keys is ever cut short. A grid that is too large is refused.
    is_truncated: bool = False
    notes: list[str] = []


@dataclass
class Sample:
    """A subject's lowest and highest keys, which show their shape and how far they reach."""

    keys: list[str]
    is_whole: bool


@dataclass
class Reach:
    series: set[Series] = field(default_factory=set)
    times: list[datetime] = field(default_factory=list)


def sample_keys(store: Store, subject: Subject) -> Sample:
    lowest, is_whole = some_keys(store, subject, EVERY_KEY, KEYS_SAMPLED)
    highest = [] if is_whole else some_keys(store, subject, EVERY_KEY, KEYS_SAMPLED, ascending=False)[0]
    if not lowest and subject.kind == "dag" and not is_partitioned(subject.producers[0]):
        raise StillairError(
            f"The DAG {subject.name!r} has no partitions. For its runs: stillair runs list {subject.name}"
        )
    return Sample(sorted({*lowest, *highest}), is_whole)


def read_calendar(
    store: Store, subject: Subject, start: str | None = None, end: str | None = None, as_list: bool = False
) -> Calendar:
    """If the keys name no periods, or with `as_list`, `start` and `end` are compared with them as text."""
    calendar, sample = Calendar(kind=subject.kind, name=subject.name), sample_keys(store, subject)
    shape = None if as_list else shape_of(store, subject, sample.keys)
    if shape:
        _fill_periods(store, subject, calendar, shape, sample, _read_bounds(shape, start, end))
    else:
        _fill_list(store, subject, calendar, start, end)
    if subject.is_paused:
        calendar.notes += [
            "The DAG is paused, so it starts no run, and the events that it misses are not shown."
        ]
    counts = Counter(each.state for each in calendar.partitions)
    calendar.counts = {state: counts[state] for state in State}
    return calendar


def key_for_date(store: Store, subject: Subject, text: str) -> str | None:
    """The key of the one partition that a date or a time names, if the text is that and there is one."""
    with suppress(StillairError):
        bounds_in_zone(text, text, "UTC")
        calendar = read_calendar(store, subject, text, text)
        if calendar.timezone and len(calendar.partitions) == 1 and (only := calendar.partitions[0]).start:
            given, start = datetime.fromisoformat(text), dates.in_zone(only.start, calendar.timezone)
            # A time that a clock change skips must not pass for the next partition's.
            if is_bare_date(text) or given == (start if given.tzinfo else start.replace(tzinfo=None)):
                return only.partition_key
    return None


def _fill_list(store: Store, subject: Subject, calendar: Calendar, low: str | None, high: str | None) -> None:
    for bound in filter(None, (low, high)):
        check_id("partition key", bound)
    if low and high and low > high + HIGHEST:
        raise StillairError(f"The first key, {low!r}, sorts after the last, {high!r}. Swap them.")
    found = read_records(store, subject, [(low or "", (high or "") + HIGHEST)], CALENDAR_PARTITIONS)
    judge, keys = judge_for(store, subject), sorted(found)
    calendar.partitions = [
        each for key in keys[:CALENDAR_PARTITIONS] if (each := judge.status(key, found[key]))
    ]
    calendar.is_truncated = len(keys) > CALENDAR_PARTITIONS
    if calendar.is_truncated:
        calendar.notes += [
            f"These are the first {CALENDAR_PARTITIONS:,}. The next is {keys[CALENDAR_PARTITIONS]!r}."
        ]
    mappers = (each for dag in subject.producers if dag.assets for each in serialized_mappers(dag.assets))
    delimiter = next((str(each["delimiter"]) for each in mappers if "delimiter" in each), USUAL_DELIMITER)
    calendar.delimiter = delimiter if keys and all(delimiter in key for key in keys) else None


def _fill_periods(
    store: Store,
    subject: Subject,
    calendar: Calendar,
    shape: KeyShape,
    sample: Sample,
    bounds: tuple[datetime | None, datetime | None],
) -> None:
    timeline, slot, now = shape.timeline, shape.slot, store.runtime.now()
    reach = reach_of(store, subject, shape, sample)
    first, last = _complete_range(timeline, bounds, reach.times, now, slot.segments > 1)
    periods = periods_between(timeline, first, last, max(1, len(reach.series)))
    first = min(first, periods[0].start) if periods else first
    calendar.unit, calendar.timezone = timeline.unit, label_of(timeline.zone)
    calendar.first, calendar.last, calendar.delimiter = first, last, slot.delimiter or None
    if reach.times and bounds == (None, None) and max(reach.times) <= last < now:
        calendar.notes += ["Nothing has come for any later period."]

    spans, is_sparse = spans_of(shape, reach.series, periods), not timeline.is_sorted_by_year
    found = read_records(store, subject, spans, 2 * CALENDAR_PARTITIONS, is_sparse)
    if len(found) > 2 * CALENDAR_PARTITIONS:
        raise LimitError(TOO_MANY)
    judge, starts = judge_for(store, subject), {period.key: period.start for period in periods}
    statuses = []
    for key, records in found.items():
        series, text = slot.split(key) or ((), "")
        start = starts.get(text) or timeline.time_of(text)
        if start and first <= start <= last and (status := judge.status(key, records)):
            status.start, status.series = start, list(series)
            statuses.append(status)
    statuses += _absent(store, subject, slot, reach.series, periods, statuses)
    calendar.partitions = sorted(statuses, key=lambda each: (each.series, each.start, each.partition_key))
    if strays := [key for key in sample.keys if shape.time_of(key) is None]:
        calendar.notes += [f"Keys that name no {timeline.unit}, such as {strays[0]!r}, are shown by --keys."]


def _absent(
    store: Store,
    subject: Subject,
    slot: TimeSegment,
    known: set[Series],
    periods: list[Period],
    present: list[Standing],
) -> Iterator[Standing]:
    now, taken = store.runtime.now(), {(tuple(each.series), each.start) for each in present}
    every_series = known | {series for series, _ in taken}
    _check_series(every_series)
    if len(every_series) * (len(periods) - 1) > CALENDAR_PARTITIONS:
        raise LimitError(TOO_MANY)
    places = {
        slot.join(series, period.key): (series, period)
        for series in every_series
        for period in periods
        if (series, period.start) not in taken
    }
    expired = expired_statuses(store, subject, [key for key, (_, each) in places.items() if each.start < now])
    for key, (series, period) in places.items():
        status = expired.get(key) or unseen(key, period.due_at, now)
        status.start, status.series = period.start, list(series)
        yield status


def reach_of(store: Store, subject: Subject, shape: KeyShape, sample: Sample) -> Reach:
    slot, keys = shape.slot, list(sample.keys)
    if slot.position and not sample.is_whole:
        keys += _leap_through_series(store, subject, slot)
    timed = {key: time for key in keys if (time := shape.time_of(key))}
    # The sample's ends are the oldest and the newest only if keys sort by time.
    times = list(timed.values()) if sample.is_whole or shape.timeline.is_sorted_by_year else []
    series = {parts[0] for parts in map(slot.split, timed) if parts}
    if slot.segments == 1:
        series.add(())
    _check_series(series)
    return Reach(series, times)


def _leap_through_series(store: Store, subject: Subject, slot: TimeSegment) -> Iterator[str]:
    """Yield the newest keys of each series, without reading the series' history."""
    high = HIGHEST
    for _ in range(CALENDAR_SERIES + 1):
        keys, is_whole = some_keys(store, subject, ("", high), KEYS_PER_LEAP, ascending=False)
        yield from keys
        if is_whole or not keys:
            return
        parts = slot.split(keys[0])
        high = slot.prefix(parts[0]) if parts else keys[0]


def _check_series(series: set[Series]) -> None:
    if len(series) > CALENDAR_SERIES:
        raise LimitError(
            f"The keys make over {CALENDAR_SERIES} series, the limit for a grid. List them with --keys."
        )


def spans_of(shape: KeyShape, series: set[Series], periods: list[Period]) -> list[Span]:
    timeline, texts = shape.timeline, [period.key for period in periods]
    if periods and "z" in directives(timeline.key_format):
        beyond = (periods[0].start - WIDEST_OFFSETS, periods[-1].start + WIDEST_OFFSETS)
        texts += [time.astimezone(timeline.zone).strftime(timeline.key_format) for time in beyond]
    spans = (
        [(min(texts), max(texts))] if texts and timeline.is_sorted_by_year else zip(texts, texts, strict=True)
    )
    prefixes = {shape.slot.prefix(each) for each in series}
    return [(prefix + low, prefix + high + HIGHEST) for low, high in spans for prefix in prefixes]


# By unit: what one row of the grid spans, and how many rows the default range has.
_ROWS: dict[Unit, tuple[relativedelta, int]] = {
    "minute": (_DAY, 3),
    "hour": (_DAY, 14),
    "day": (_MONTH, 2),
    "week": (_YEAR, 2),
    "month": (_YEAR, 3),
    "quarter": (_YEAR, 5),
    "year": (_YEAR, 20),
}


def _read_bounds(
    shape: KeyShape, start: str | None, end: str | None
) -> tuple[datetime | None, datetime | None]:
    """Each bound is a year, a month, a date, a time or one of the keys, in the timeline's zone."""
    start, end = (text and _as_iso(shape, text, is_end) for text, is_end in ((start, False), (end, True)))
    bounds = bounds_in_zone(start, end, label_of(shape.timeline.zone))
    if not all(EARLIEST <= time < LATEST for time in bounds if time):
        raise LimitError(f"A calendar lies within the years {FIRST_YEAR} to {LAST_YEAR}.")
    return bounds


def _complete_range(
    timeline: Timeline,
    bounds: tuple[datetime | None, datetime | None],
    seen: Sequence[datetime],
    now: datetime,
    is_product: bool,
) -> tuple[datetime, datetime]:
    """Fill in missing bounds. A range ends at the present or, if that is far off, at the newest partition."""
    (first, last), (row, rows) = bounds, _ROWS[timeline.unit]
    rows = min(rows, _ROWS_OF_A_PRODUCT) if is_product else rows
    while rows > 1 and now + row * rows - now > timeline.step * CALENDAR_PARTITIONS:
        rows -= 1

    def edge(time: datetime, rows_later: int) -> datetime:
        wall = time.astimezone(timeline.zone).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
        wall = wall if row == _DAY else wall.replace(day=1, month=wall.month if row == _MONTH else 1)
        return as_utc(in_zone(wall.replace(fold=0) + row * rows_later, timeline.zone))

    if last is None and first:
        is_within_reach = first <= now and edge(now, 1) - first <= timeline.step * CALENDAR_PARTITIONS
        last = (edge(now, 1) if is_within_reach else edge(first, rows)) - INSTANT
    if last is None:
        near = [time for time in seen if time < edge(now, rows)]
        newest = max(near or seen, default=now)
        is_recent = newest >= edge(now, 1 - rows)
        end = edge(max(now, newest) if is_recent else newest, 1)
        if not is_recent and row != _DAY:
            # Stop at the newest partition, or the rest of its month or year would show as never seen.
            end = next((each.start for each in timeline.periods_from(newest) if each.start > newest), end)
        last = end - INSTANT
    if first is None:
        first, oldest = edge(last, 1 - rows), min(seen, default=now)
        first = max(first, oldest if seen else edge(now, 0)) if oldest <= last else first
    return first, last


def periods_between(timeline: Timeline, first: datetime, last: datetime, series: int = 1) -> list[Period]:
    """The periods start with the one that holds `first`. A key that a clock change repeats is one period."""
    most = CALENDAR_PARTITIONS // series
    each = f" for each of its {series:,} series" if series > 1 else ""
    refusal = LimitError(
        f"A calendar holds at most {CALENDAR_PARTITIONS:,} partitions, which here is "
        f"{_in_words(timeline.step * most)}{each}. Narrow the range with --from and --to."
    )
    if last - first > timeline.step * most:
        raise refusal
    periods: dict[str, Period] = {}
    for period in islice(takewhile(lambda each: each.start <= last, timeline.periods_from(first)), 2 * most):
        earlier = periods.get(period.key)
        periods[period.key] = period._replace(start=earlier.start) if earlier else period
    if len(periods) > most + 1:
        raise refusal
    return list(periods.values())


def _in_words(length: timedelta) -> str:
    return f"{length.days:,} days" if length.days > 1 else f"{length // timedelta(hours=1)} hours"


def _as_iso(shape: KeyShape, text: str, is_end: bool) -> str:
    if found := re.fullmatch(r"([1-9]\d{3})(?:-(0[1-9]|1[0-2]))?", text):
        year, month = int(found[1]), int(found[2] or (12 if is_end else 1))
        return f"{year}-{month:02}-{monthrange(year, month)[1] if is_end else 1:02}"
    try:
        datetime.fromisoformat(text)
    except ValueError:
        if (time := shape.time_of(text) or shape.timeline.time_of(text)) is None:
            raise StillairError(
                f"{text!r} is neither a time nor one of the keys. "
                "Write it as 2026, 2026-03, 2026-03-01, 2026-03-01T06:00 or 2026-03-01T06:00+01:00."
            ) from None
        return time.isoformat()
    return text
