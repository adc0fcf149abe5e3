"""The range of a calendar: as a person typed it, or else a sensible one."""

import re
from calendar import monthrange
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile

from dateutil.relativedelta import relativedelta

from stillair.engine.partitions.key_shapes import KeyShape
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
from stillair.limits import CALENDAR_PARTITIONS
from stillair.operations.dags.dates import bounds_in_zone, label_of
from stillair.partitions.local_time import in_zone
from stillair.times import as_utc

INSTANT = timedelta(microseconds=1)
_DAY, _MONTH, _YEAR = relativedelta(days=1), relativedelta(months=1), relativedelta(years=1)
# A usual range is so many whole rows of the grid.
_ROWS: dict[Unit, tuple[relativedelta, int]] = {
    "minute": (_DAY, 3),
    "hour": (_DAY, 14),
    "day": (_MONTH, 2),
    "week": (_YEAR, 2),
    "month": (_YEAR, 3),
    "quarter": (_YEAR, 5),
    "year": (_YEAR, 20),
}
_ROWS_OF_A_PRODUCT = 2


def read_bounds(
    shape: KeyShape, start: str | None, end: str | None
) -> tuple[datetime | None, datetime | None]:
    """Each is a year, a month, a date, a time or one of the keys, in the timeline's zone."""
    start, end = (text and _as_iso(shape, text, is_end) for text, is_end in ((start, False), (end, True)))
    bounds = bounds_in_zone(start, end, zone_label(shape.timeline))
    if not all(EARLIEST <= time < LATEST for time in bounds if time):
        raise LimitError(f"A calendar lies within the years {FIRST_YEAR} to {LAST_YEAR}.")
    return bounds


def zone_label(timeline: Timeline) -> str:
    return label_of(timeline.zone)


def complete_range(
    timeline: Timeline,
    bounds: tuple[datetime | None, datetime | None],
    seen: Sequence[datetime],
    now: datetime,
    is_product: bool,
) -> tuple[datetime, datetime]:
    """With no end it reaches to the present, or to the newest partition if that is far from there."""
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
            # The rest of its month or year would be only a heap of periods that were never seen.
            end = next((each.start for each in timeline.periods_from(newest) if each.start > newest), end)
        last = end - INSTANT
    if first is None:
        first, oldest = edge(last, 1 - rows), min(seen, default=now)
        first = max(first, oldest if seen else edge(now, 0)) if oldest <= last else first
    return first, last


def periods_between(timeline: Timeline, first: datetime, last: datetime, series: int = 1) -> list[Period]:
    """From the one that holds `first`. A key that a clock change repeats is one period."""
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
