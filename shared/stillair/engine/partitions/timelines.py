"""The periods that a family of partition keys stands for, one after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from itertools import count, islice, pairwise
from typing import Literal, NamedTuple

from stillair import partitions
from stillair.engine.partitions.periods import periods_from
from stillair.errors import StillairError
from stillair.partitions import TemporalMapper
from stillair.partitions.local_time import in_zone
from stillair.partitions.temporal import directives, zone_of
from stillair.schedules import CronPartitionTimetable
from stillair.times import as_utc

Unit = Literal["minute", "hour", "day", "week", "month", "quarter", "year"]

LENGTHS: dict[Unit, timedelta] = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=28),
    "quarter": timedelta(days=89),
    "year": timedelta(days=365),
}
MAPPERS: dict[Unit, type[TemporalMapper]] = {
    "hour": partitions.StartOfHourMapper,
    "day": partitions.StartOfDayMapper,
    "week": partitions.StartOfWeekMapper,
    "month": partitions.StartOfMonthMapper,
    "quarter": partitions.StartOfQuarterMapper,
    "year": partitions.StartOfYearMapper,
}
# These years are well inside what a `datetime` holds, so that no step from them can overflow.
FIRST_YEAR, LAST_YEAR = 1900, 2999
# The bounds have a day to spare, so that those years are whole in every zone.
EARLIEST, LATEST = datetime(FIRST_YEAR - 1, 12, 31, tzinfo=UTC), datetime(LAST_YEAR + 1, 1, 2, tzinfo=UTC)
TICKS_MEASURED = 30


class Period(NamedTuple):
    key: str
    start: datetime
    # From then on the period is missing if nothing has come. None means that nothing is expected.
    due_at: datetime | None


@dataclass(frozen=True)
class Timeline:
    unit: Unit
    zone: tzinfo
    key_format: str
    # This is the shortest time from one period's start to the next.
    step: timedelta
    periods_from: Callable[[datetime], Iterator[Period]]
    read: Callable[[str], datetime | None]

    @property
    def has_year(self) -> bool:
        """Keys without one, such as the hour of the day, come round again and name no one period."""
        return bool(directives(self.key_format) & set("YGygcxDF"))

    @property
    def is_sorted_by_year(self) -> bool:
        """The keys of a range then sort together, apart from those of other years."""
        return self.key_format.partition("%")[2].startswith(("Y", "G"))

    def time_of(self, key: str) -> datetime | None:
        try:
            time = self.read(key)
        except (StillairError, ValueError, OverflowError):
            return None
        return time if time and EARLIEST <= time < LATEST else None

    def period_of(self, key: str) -> Period | None:
        """The period that starts at the key's time. It may spell its own key differently."""
        time = self.time_of(key)
        period = time and next(self.periods_from(time), None)
        return period if period and (period.start == time or period.key == key) else None

    def expected_between(self, first: datetime | None, last: datetime | None) -> "Timeline":
        """A copy that expects nothing outside a DAG's `start_date` and `end_date`."""

        def bounded(time: datetime) -> Iterator[Period]:
            for period in self.periods_from(time):
                due_at = period.due_at
                is_outside = due_at and ((first and due_at < first) or (last and period.start > last))
                yield period._replace(due_at=None) if is_outside else period

        return replace(self, periods_from=bounded) if first or last else self


def unit_of(mapper: TemporalMapper) -> Unit:
    return next(unit for unit, kind in MAPPERS.items() if isinstance(mapper, kind))


def timeline_of(unit: Unit, zone: tzinfo, key_format: str) -> Timeline:
    mapper = MAPPERS.get(unit, partitions.StartOfHourMapper)(timezone=zone, output_format=key_format)
    periods = partial(_minutes, zone, key_format) if unit == "minute" else partial(_periods, mapper)
    return Timeline(unit, zone_of(mapper) or zone, key_format, LENGTHS[unit], periods, partial(_read, mapper))


def timeline_of_cron(timetable: CronPartitionTimetable, now: datetime) -> Timeline:
    def periods(first: datetime) -> Iterator[Period]:
        return (
            Period(run.partition_key or "", run.date, run.run_after) for run in timetable.runs_from(first)
        )

    # Ticks are measured by the wall clock, so that a 23-hour day is still a day.
    ticks = islice(timetable.runs_from(now), TICKS_MEASURED)
    walls = sorted({run.date.astimezone(timetable.timezone).replace(tzinfo=None) for run in ticks})
    step = min((later - earlier for earlier, later in pairwise(walls)), default=LENGTHS["day"])
    fitting = [unit for unit, length in LENGTHS.items() if length <= step + step / 20]
    unit = fitting[-1] if fitting else "minute"
    read = timetable.resolve_partition_date
    return Timeline(unit, timetable.timezone, timetable.key_format, step, periods, read)


def _periods(mapper: TemporalMapper, first: datetime) -> Iterator[Period]:
    for period, following in pairwise(periods_from(mapper, first)):
        yield Period(period.partition_key or "", period.run_after, following.run_after)


def _minutes(zone: tzinfo, key_format: str, first: datetime) -> Iterator[Period]:
    origin, minute = as_utc(first).replace(second=0, microsecond=0), LENGTHS["minute"]
    for start in (origin + minute * number for number in count()):
        yield Period(start.astimezone(zone).strftime(key_format), start, start + minute)


def _read(mapper: TemporalMapper, key: str) -> datetime:
    return as_utc(in_zone(mapper.decode_downstream(key), zone_of(mapper) or UTC))
