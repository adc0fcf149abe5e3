"""Where in a partition key its time stands: as DAGs declare it, or as the keys themselves suggest."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timezone, tzinfo
from typing import Any, NamedTuple

from stillair import partitions, schedules
from stillair.engine.partitions.periods import date_writer, serialized_mappers
from stillair.engine.partitions.timelines import (
    MAPPERS,
    Timeline,
    Unit,
    timeline_of,
    timeline_of_cron,
    unit_of,
)
from stillair.engine.serialized import SerializedDag
from stillair.partitions import TemporalMapper
from stillair.partitions.temporal import DEFAULT_INPUT_FORMAT, directives, zone_of
from stillair.schedules import CronPartitionTimetable

USUAL_DELIMITER = "|"
USUAL_FORMATS = (
    DEFAULT_INPUT_FORMAT,
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%dT%H",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%Y-%m",
)
OFFSET_FORMAT = DEFAULT_INPUT_FORMAT + "%z"
# With fewer keys, days could all be Mondays, or firsts of a month, by chance.
KEYS_TO_TELL_LONG_PERIODS = 3
_MEMBER_UNITS: dict[str, Unit] = {
    "HourWindow": "minute",
    "DayWindow": "hour",
    "WeekWindow": "day",
    "MonthWindow": "day",
    "QuarterWindow": "month",
    "YearWindow": "month",
}


class TimeSegment(NamedTuple):
    """The segment of a key that holds its time. A key that is no product has only the one."""

    position: int = 0
    segments: int = 1
    delimiter: str = ""

    def split(self, key: str) -> tuple[tuple[str, ...], str] | None:
        """Split a key into its series, which is its other segments, and its time."""
        parts = key.split(self.delimiter) if self.delimiter else [key]
        if len(parts) != self.segments:
            return None
        time = parts.pop(self.position)
        return tuple(parts), time

    def join(self, series: tuple[str, ...], time: str) -> str:
        return self.delimiter.join((*series[: self.position], time, *series[self.position :]))

    def prefix(self, series: tuple[str, ...]) -> str:
        return "".join(segment + self.delimiter for segment in series[: self.position])


WHOLE_KEY = TimeSegment()


@dataclass(frozen=True)
class KeyShape:
    timeline: Timeline
    slot: TimeSegment = WHOLE_KEY

    def time_of(self, key: str) -> datetime | None:
        parts = self.slot.split(key)
        return self.timeline.time_of(parts[1]) if parts else None

    def fits(self, keys: Sequence[str]) -> bool:
        """Whether at least half of the keys have this shape, so that a few stray keys cost no calendar."""
        if not self.timeline.has_year:
            return False
        parts = filter(None, map(self.slot.split, keys))
        return 2 * sum(self.timeline.period_of(time) is not None for _, time in parts) >= len(keys)


def shapes_written_by(dag: SerializedDag, now: datetime) -> Iterator[KeyShape]:
    timetable = schedules.from_serialized(dag.timetable) if dag.timetable else None
    if isinstance(timetable, CronPartitionTimetable):
        yield KeyShape(timeline_of_cron(timetable, now).expected_between(dag.start_date, dag.end_date))
    if dag.assets and (writer := date_writer(dag.assets, within_products=True)):
        timeline = timeline_of(unit_of(writer), zone_of(writer) or UTC, writer.output_format)
        slots = (slot for mapper in serialized_mappers(dag.assets) for slot, _ in _temporal_parts(mapper, -1))
        for slot in dict.fromkeys(slots):
            yield KeyShape(timeline.expected_between(dag.start_date, dag.end_date), slot)


def shapes_read_by(mapper: dict[str, Any], keys: Sequence[str]) -> Iterator[KeyShape]:
    """A rollup or a fan-out says how long a period is. For any other mapper, the keys must show it."""
    unit = _MEMBER_UNITS.get(mapper["window"]["kind"]) if mapper["kind"] == "RollupMapper" else None
    for slot, reader in _temporal_parts(mapper, 0):
        zone = zone_of(reader) or UTC
        if unit:
            yield KeyShape(timeline_of(unit, zone, reader.input_format), slot)
        if mapper["kind"] == "FanOutMapper":
            yield KeyShape(timeline_of(unit_of(reader), zone, reader.input_format), slot)
        yield from _longest_first(zone, reader.input_format, slot, keys)


def shapes_suggested_by(keys: Sequence[str], zone: tzinfo) -> Iterator[KeyShape]:
    if not keys:
        return
    typical = keys[len(keys) // 2].split(USUAL_DELIMITER)
    for position, text in enumerate(typical):
        slot = TimeSegment(position, len(typical), USUAL_DELIMITER) if len(typical) > 1 else WHOLE_KEY
        for key_format in USUAL_FORMATS:
            if _is_written_as(text, key_format):
                yield from _longest_first(zone, key_format, slot, keys)
        with suppress(ValueError):
            offset = datetime.strptime(text, OFFSET_FORMAT).utcoffset()
            yield from _longest_first(timezone(offset) if offset else UTC, OFFSET_FORMAT, slot, keys)
        for unit in ("week", "quarter"):
            yield KeyShape(timeline_of(unit, zone, MAPPERS[unit].default_output_format), slot)


def first_that_fits(shapes: Iterable[KeyShape], keys: Sequence[str]) -> KeyShape | None:
    return next((shape for shape in shapes if shape.fits(keys)), None)


def _longest_first(
    zone: tzinfo, key_format: str, slot: TimeSegment, keys: Sequence[str]
) -> Iterator[KeyShape]:
    """Yield each length of period such that every readable key is the start of one."""
    reader = MAPPERS["hour"](timezone=zone, output_format=key_format)
    hours = KeyShape(timeline_of("hour", zone, key_format), slot)
    times = [time.astimezone(zone_of(reader)) for time in set(map(hours.time_of, keys)) if time]
    shortest: Unit = "day" if directives(key_format) & set("dj") else "month"
    for unit, mapper in reversed(MAPPERS.items()) if times else ():
        is_told = unit in ("hour", shortest) or len(times) >= KEYS_TO_TELL_LONG_PERIODS
        if unit == "hour" or (is_told and all(mapper().normalize(time) == time for time in times)):
            yield KeyShape(timeline_of(unit, zone, key_format), slot)


def _is_written_as(text: str, key_format: str) -> bool:
    try:
        return datetime.strptime(text, key_format).strftime(key_format) == text
    except ValueError:
        return False


def _temporal_parts(serialized: dict[str, Any], end: int) -> Iterator[tuple[TimeSegment, TemporalMapper]]:
    """The built-in mappers that read the upstream key (at `end` 0), or write the downstream one (-1)."""
    match serialized["kind"]:
        case "RollupMapper":
            yield from _temporal_parts(serialized["upstream_mapper"], end)
        case "FanOutMapper":
            yield from _temporal_parts(serialized["downstream_mapper" if end else "upstream_mapper"], end)
        case "ChainMapper":
            yield from _temporal_parts(serialized["mappers"][end], end)
        case "ProductMapper":
            for position, inner in enumerate(serialized["mappers"]):
                slot = TimeSegment(position, len(serialized["mappers"]), serialized["delimiter"])
                yield from ((slot, mapper) for _, mapper in _temporal_parts(inner, end))
        case _ if not partitions.holds_user_code(serialized):
            if isinstance(mapper := partitions.from_serialized(serialized), TemporalMapper):
                yield WHOLE_KEY, mapper
