"""Mappers that are built from other mappers, and the listing of a window's members."""

from collections.abc import Iterable, Iterator, Set
from datetime import datetime, tzinfo
from typing import Any, ClassVar, Self, TypeGuard

from stillair import limits
from stillair.errors import DefinitionError
from stillair.partitions.base import (
    PartitionMapper,
    UnmappableKeyError,
    as_key,
    downstream_keys,
    one_downstream_key,
)
from stillair.partitions.local_time import HOUR, in_zone, is_local, real_readings
from stillair.partitions.parts import at_most, expect, pack, unpack
from stillair.partitions.policies import WaitForAll, WaitPolicy
from stillair.partitions.temporal import (
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    TemporalMapper,
    directives,
    zone_of,
)
from stillair.partitions.windows import Window

WINDOW_TOO_LARGE = "The window has more than {limit} members. Roll up in two steps, through a second DAG."


class _WindowedMapper(PartitionMapper):
    """A mapper that pairs a period with the window of its members."""

    _parts: ClassVar[tuple[str, ...]]

    def __init__(self, upstream_mapper: PartitionMapper, window: Window, max_keys: int | None) -> None:
        super().__init__(max_downstream_keys=max_keys)
        expect("upstream_mapper", upstream_mapper, PartitionMapper)
        expect("window", window, Window)
        self.upstream_mapper = upstream_mapper
        self.window = window

    def serialize(self) -> dict[str, Any]:
        return {name: pack(getattr(self, name)) for name in self._parts} | super().serialize()

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data | {name: unpack(data[name]) for name in cls._parts if name in data})


class RollupMapper(_WindowedMapper):
    """Many upstream keys make one run, which waits until the policy is met.

    The key and the `partition_date` are those of `upstream_mapper`. A rollup that fires only on some dates,
    such as `MinimumCount(31)` on a month, is accepted.
    """

    is_rollup: ClassVar[bool] = True
    _parts = ("upstream_mapper", "window", "wait_policy")
    # Also set here, for subclasses whose __init__ does not call ours.
    wait_policy: WaitPolicy = WaitForAll()

    def __init__(
        self,
        *,
        upstream_mapper: PartitionMapper,
        window: Window,
        wait_policy: WaitPolicy | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(upstream_mapper, window, max_downstream_keys)
        self.wait_policy = WaitForAll() if wait_policy is None else wait_policy
        expect("wait_policy", self.wait_policy, WaitPolicy)
        given, wanted = upstream_mapper.expected_decoded_type, window.expected_decoded_type
        if given is not wanted:
            raise TypeError(
                f"{type(window).__name__} lists members from a {wanted.__name__}, and "
                f"{type(upstream_mapper).__name__} decodes keys to {given.__name__}. Use a StartOf mapper "
                "with a time window, FixedKeyMapper with SegmentWindow, or set expected_decoded_type."
            )

    def to_downstream(self, key: str) -> str | Iterable[str]:
        return self.upstream_mapper.to_downstream(key)

    def to_upstream(self, downstream_key: str) -> frozenset[str]:
        """Every upstream key in this downstream key's window."""
        return frozenset(window_keys(self, downstream_key))

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.upstream_mapper.to_partition_date(downstream_key)


class FanOutMapper(_WindowedMapper):
    """One upstream key makes a run for each member of its window.

    `downstream_mapper` writes the keys and gives the `partition_date`. The default one takes the upstream
    mapper's zone.
    """

    _parts = ("upstream_mapper", "window", "downstream_mapper")
    default_downstream_mapper_by_window_name: ClassVar[dict[str, type[TemporalMapper]]] = {
        "DayWindow": StartOfHourMapper,
        "WeekWindow": StartOfDayMapper,
        "MonthWindow": StartOfDayMapper,
        "QuarterWindow": StartOfMonthMapper,
        "YearWindow": StartOfMonthMapper,
    }

    def __init__(
        self,
        *,
        upstream_mapper: PartitionMapper,
        window: Window,
        downstream_mapper: PartitionMapper | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(upstream_mapper, window, max_downstream_keys)
        if downstream_mapper is None:
            default = self.default_downstream_mapper_by_window_name.get(type(window).__name__)
            if default is None:
                raise DefinitionError(
                    f"A fan-out over {type(window).__name__} needs a downstream_mapper to write its keys. "
                    "IdentityMapper() writes each member as it is."
                )
            downstream_mapper = default(timezone=zone_of(upstream_mapper) or "UTC")
        expect("downstream_mapper", downstream_mapper, PartitionMapper)
        self.downstream_mapper = downstream_mapper

    def to_downstream(self, key: str) -> Iterable[str]:
        period = one_downstream_key(self.upstream_mapper, key, "the upstream_mapper of a FanOutMapper")
        zone = self._zone_of_members()
        keys: list[str] = []
        for member in expand(self.upstream_mapper, self.window, period, zone, keep_part_hours=True):
            written = self._write(member, zone)
            if not (isinstance(member, datetime) and member.fold and written in keys):
                keys.append(written)
        return keys

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.downstream_mapper.to_partition_date(downstream_key)

    def _zone_of_members(self) -> tzinfo | None:
        """Members are wall-clock readings for the downstream mapper, unless both sides write offsets."""
        if _writes_offset(self.upstream_mapper) and _writes_offset(self.downstream_mapper):
            return zone_of(self.upstream_mapper)
        return zone_of(self.downstream_mapper) or zone_of(self.upstream_mapper)

    def _write(self, member: Any, zone: tzinfo | None) -> str:
        writer = self.downstream_mapper
        if isinstance(writer, TemporalMapper) and isinstance(member, datetime) and zone:
            if member.tzinfo is None and _writes_offset(writer):
                member = in_zone(member, zone)
            # A period that starts late keeps the key that the mapper itself gives it.
            start = writer.normalize(member)
            if in_zone(start, zone).timestamp() == in_zone(member, zone).timestamp():
                member = start
        if callable(write := getattr(writer, "format", None)):
            return as_key(writer, "format", write(member))
        return member.isoformat() if isinstance(member, datetime) else str(member)


class _ListMapper(PartitionMapper):
    """A mapper made of two or more others."""

    def __init__(
        self,
        mapper0: PartitionMapper,
        mapper1: PartitionMapper,
        /,
        *mappers: PartitionMapper,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.mappers = [mapper0, mapper1, *mappers]
        for mapper in self.mappers:
            expect(f"Each argument of {type(self).__name__}", mapper, PartitionMapper)

    def serialize(self) -> dict[str, Any]:
        return {"mappers": [pack(mapper) for mapper in self.mappers], **super().serialize()}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        options = dict(data)
        return cls(*map(unpack, options.pop("mappers")), **options)


class ChainMapper(_ListMapper):
    """Each mapper reads the keys that the one before it wrote.

    The `partition_date` is the last mapper's.
    """

    def to_downstream(self, key: str) -> str | Iterable[str]:
        limit = max(limits.WINDOW_MEMBERS, self.max_downstream_keys or 0)
        keys = [key]
        for mapper in self.mappers:
            found = (mapped for each in keys for mapped in downstream_keys(mapper, each, limit))
            keys = at_most(limit, found, "A step of the chain gives more than {limit} keys. Fan out less.")
        return keys[0] if len(keys) == 1 else keys

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.mappers[-1].to_partition_date(downstream_key)


class ProductMapper(_ListMapper):
    """A key has one segment for each mapper.

    The `partition_date` is that of its temporal mapper, if it has exactly one. No segment can fan out, and
    the `delimiter` must not occur in a segment's format.
    """

    def __init__(
        self,
        mapper0: PartitionMapper,
        mapper1: PartitionMapper,
        /,
        *mappers: PartitionMapper,
        delimiter: str = "|",
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(mapper0, mapper1, *mappers, max_downstream_keys=max_downstream_keys)
        expect("delimiter", delimiter, str)
        self.delimiter = delimiter

    def to_downstream(self, key: str) -> str:
        mapped = []
        for position, (mapper, segment) in enumerate(self._pairs(key), start=1):
            try:
                mapped.append(one_downstream_key(mapper, segment, "each mapper of a ProductMapper"))
            except UnmappableKeyError as error:
                raise UnmappableKeyError(f"Segment {position} of {key!r}: {error}") from error
        return self.delimiter.join(mapped)

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        if downstream_key.count(self.delimiter) != len(self.mappers) - 1:
            return None
        answers = [mapper.to_partition_date(segment) for mapper, segment in self._pairs(downstream_key)]
        dates = [date for date in answers if date is not None]
        return dates[0] if len(dates) == 1 else None

    def serialize(self) -> dict[str, Any]:
        return {**super().serialize(), "delimiter": self.delimiter}

    def _pairs(self, key: str) -> list[tuple[PartitionMapper, str]]:
        segments = key.split(self.delimiter)
        if len(segments) != len(self.mappers):
            raise UnmappableKeyError(
                f"ProductMapper needs {len(self.mappers)} segments separated by {self.delimiter!r}, and the "
                f"key {key!r} has {len(segments)}. The segments are: {', '.join(map(_reads, self.mappers))}."
            )
        return list(zip(self.mappers, segments, strict=True))


def is_rollup(mapper: PartitionMapper) -> TypeGuard[RollupMapper]:
    return mapper.is_rollup


def window_keys(rollup: RollupMapper, downstream_key: str) -> list[str]:
    """The distinct upstream keys of a window, in its order."""
    mapper = rollup.upstream_mapper
    members = expand(mapper, rollup.window, downstream_key, zone_of(mapper), keep_part_hours=False)
    return list(dict.fromkeys(as_key(mapper, "encode_upstream", mapper.encode_upstream(m)) for m in members))


def nested_mappers(mapper: PartitionMapper) -> Iterator[PartitionMapper]:
    """Every mapper inside this one, at any depth. A user's subclass may have set none."""
    children: list[object] = []
    if isinstance(mapper, _ListMapper):
        children = getattr(mapper, "mappers", [])
    elif isinstance(mapper, _WindowedMapper):
        children = [getattr(mapper, name, None) for name in mapper._parts]
    for child in children:
        if isinstance(child, PartitionMapper):
            yield child
            yield from nested_mappers(child)


def _writes_offset(mapper: PartitionMapper) -> bool:
    return isinstance(mapper, TemporalMapper) and bool(directives(mapper.output_format) & {"z", "Z"})


def _reads(mapper: PartitionMapper) -> str:
    """What a segment should look like, for a message."""
    timed = (each for each in (mapper, *nested_mappers(mapper)) if isinstance(each, TemporalMapper))
    first = next(timed, None)
    return type(mapper).__name__ + (f" (input_format '{first.input_format}')" if first else "")


def expand(
    mapper: PartitionMapper, window: Window, key: str, zone: tzinfo | None, *, keep_part_hours: bool
) -> list[Any]:
    """The members of the mapper's downstream key, in order. Times have a zone only if the key has one."""
    anchor = mapper.decode_downstream(key)
    listed = window.to_upstream(anchor)
    members = at_most(limits.WINDOW_MEMBERS, listed, WINDOW_TOO_LARGE)
    if isinstance(listed, Set):
        members.sort(key=str)
    if zone is None or not _are_readings(members, anchor):
        return members
    if anchor.tzinfo is None:
        return real_readings(members, zone, keep_part_hours=keep_part_hours)
    # A foreign offset is taken as written. So is the hour that ends at a key, which is plain elapsed time.
    if not is_local(anchor, zone) or all(anchor - HOUR < member <= anchor for member in members):
        return members
    walls = [member.replace(tzinfo=None) for member in members]
    times = [in_zone(wall, zone) for wall in real_readings(walls, zone, keep_part_hours=keep_part_hours)]
    return _own_occurrences(mapper, key, times) if isinstance(mapper, TemporalMapper) else times


def _are_readings(members: list[Any], anchor: object) -> bool:
    """A user's window may yield anything, including times to which it gave a zone of its own."""
    return isinstance(anchor, datetime) and all(
        isinstance(member, datetime) and member.tzinfo is anchor.tzinfo for member in members
    )


def _own_occurrences(mapper: TemporalMapper, key: str, times: list[datetime]) -> list[datetime]:
    """With offsets in the keys a repeated hour is two periods, and each keeps its own minutes."""
    period = mapper.format(mapper.normalize(mapper.decode_downstream(key)))
    own = [mapper.format(mapper.normalize(time)) == period for time in times]
    claimed = {time.replace(tzinfo=None) for time, is_own in zip(times, own, strict=True) if is_own}
    return [
        time
        for time, is_own in zip(times, own, strict=True)
        if is_own or time.replace(tzinfo=None) not in claimed
    ]
