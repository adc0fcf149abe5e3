"""The periods that a partitioned consumer's keys stand for."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from stillair import limits, partitions
from stillair.documents import JsonObject, as_utc
from stillair.engine.serialized import AssetSchedule
from stillair.errors import StillairError
from stillair.partitions import StartOfDayMapper, StartOfHourMapper, TemporalMapper
from stillair.partitions.local_time import in_zone
from stillair.partitions.temporal import zone_of
from stillair.schedules import PlannedRun

# Each stride is shorter than its mapper's periods, even those that a clock change cuts short.
_STRIDES = {StartOfHourMapper: timedelta(minutes=30), StartOfDayMapper: timedelta(hours=12)}
_STRIDE_OF_LONGER_PERIODS = timedelta(days=5)


def serialized_mappers(schedule: AssetSchedule) -> list[JsonObject]:
    named = (selector.asset or selector for selector in schedule.condition.selectors())
    return [schedule.mapper_for(each.name or "", each.uri or "") or {} for each in named]


def date_writers(schedule: AssetSchedule, within_products: bool = False) -> list[TemporalMapper]:
    """The distinct built-in mappers that write the consumer's keys as dates or, if so asked, part of them."""
    writers = (writer for each in serialized_mappers(schedule) for writer in _writers(each, within_products))
    mappers = (partitions.from_serialized(each) for each in writers if not partitions.holds_user_code(each))
    temporal = (mapper for mapper in mappers if isinstance(mapper, TemporalMapper))
    return list({(type(each), zone_of(each), each.output_format): each for each in temporal}.values())


def date_writer(schedule: AssetSchedule | None, within_products: bool = False) -> TemporalMapper | None:
    """As with `partition_date`, the temporal mappers must agree, and the others have no say."""
    if schedule is None or not schedule.is_partitioned:
        return None
    if within_products not in schedule.built_date_writers:
        found = date_writers(schedule, within_products)
        schedule.built_date_writers[within_products] = found[0] if len(found) == 1 else None
    return schedule.built_date_writers[within_products]


def periods_from(mapper: TemporalMapper, first: datetime) -> Iterator[PlannedRun]:
    """Plan a run for each period from the one that holds `first`, with the key and date that events give."""
    for start in _starts_from(mapper, first):
        key = mapper.format(start)
        anchor = partitions.anchor_of(mapper, key)
        if anchor.date is None:
            raise StillairError(f"The partition {key!r} has no date. {anchor.error}")
        limits.check_id("partition key", key)
        yield PlannedRun(run_after=as_utc(start), partition_key=key, partition_date=anchor.date)


def period_end(mapper: TemporalMapper, within: datetime) -> datetime | None:
    """The end of the period that holds this time, or None at the edge of the calendar."""
    try:
        return as_utc(next(islice(_starts_from(mapper, within), 1, None)))
    except OverflowError:
        return None


def _starts_from(mapper: TemporalMapper, first: datetime) -> Iterator[datetime]:
    stride = _STRIDES.get(type(mapper), _STRIDE_OF_LONGER_PERIODS)
    zone, time, previous = zone_of(mapper), first, None
    assert zone
    while True:
        start = mapper.normalize(in_zone(time, zone))
        if as_utc(start) != previous:
            previous = as_utc(start)
            yield start
        time += stride


def _writers(serialized: dict[str, Any], within_products: bool) -> list[dict[str, Any]]:
    """The innermost mappers that write the consumer's keys."""
    match serialized["kind"]:
        case "RollupMapper":
            inner = [serialized["upstream_mapper"]]
        case "FanOutMapper":
            inner = [serialized["downstream_mapper"]]
        case "ChainMapper":
            inner = serialized["mappers"][-1:]
        case "ProductMapper" if within_products:
            inner = serialized["mappers"]
        case _:
            return [serialized]
    return [writer for each in inner for writer in _writers(each, within_products)]
