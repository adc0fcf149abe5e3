"""What one partition needs of one asset, as far as that can be told without running user code."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from stillair import partitions
from stillair.events.assets import AssetSelector
from stillair.operations.why.causes import Subject
from stillair.operations.why.schedules import tick_for_key
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import listed, spans
from stillair.partitions import PartitionMapper, TemporalMapper, UnmappableKeyError
from stillair.partitions.local_time import in_zone
from stillair.partitions.temporal import zone_of
from stillair.records.contents import PartitionContents
from stillair.records.dags import link_owner
from stillair.records.partitions import Partition


class Need:
    def __init__(self, contents: PartitionContents, selector: AssetSelector) -> None:
        self.partition, self.selector, self.input = contents.partition, selector, contents.of(selector)
        self.asset, self.mapper, self.window = self.input.asset, self.input.mapper, self.input.window
        self.placement = self.input.placement
        # An upstream key that would do, if the mapper is not a rollup.
        self.example: str | None = None
        if self.mapper and (key := self.partition.partition_key) and not partitions.is_rollup(self.mapper):
            self.example = next(filter(self.placement, _guesses(self.mapper, key)), None)

    @property
    def subject(self) -> Subject:
        return Subject(dag_id=self.partition.dag_id, partition_key=self.partition.partition_key)

    @property
    def history(self) -> str:
        return link_owner(self.asset, is_alias=self.selector.alias is not None)

    @property
    def is_unreachable(self) -> bool:
        """The mapper cannot read the key as its own, or spells it otherwise, so no event leads here."""
        key = self.partition.partition_key
        if self.mapper is None or key is None or self.window or self.example:
            return False
        is_unreadable = partitions.anchor_of(self.mapper, key).error is not None
        return partitions.is_rollup(self.mapper) or is_unreadable or _is_misspelt(self.mapper, key)

    def is_readable(self, upstream_key: str) -> bool:
        with suppress(UnmappableKeyError):
            return self.mapper is not None and bool(partitions.place(self.mapper, upstream_key, None))
        return False

    def start_of(self, key: str) -> datetime | None:
        with suppress(KeyError, ValueError):
            start = datetime.fromisoformat(self.window[key])
            return start if start.tzinfo else None
        return None

    def in_words(self, keys: list[str]) -> str:
        """Keys that are times are given as ranges. Other keys have no order, and are listed."""
        return spans(keys, list(self.window)) if keys and self.start_of(keys[0]) else listed(keys, 8)


def could_be_key(tracer: Tracer, dag_id: str, key: str) -> bool:
    dag = tracer.dag(dag_id)
    if dag.assets is None or not dag.assets.is_partitioned:
        return tick_for_key(dag, key) is not None
    blank = tracer.contents(dag.assets, Partition(dag_id=dag_id, partition_key=key), None)
    needs = (Need(blank, each) for each in dag.assets.condition.selectors())
    return not all(need.is_unreachable for need in needs)


def _is_misspelt(mapper: PartitionMapper, key: str) -> bool:
    """A misspelt key lacks a leading zero or a segment, or names an hour that a clock change skips."""
    if isinstance(mapper, partitions.FanOutMapper):
        return _is_misspelt(mapper.downstream_mapper, key)
    if isinstance(mapper, partitions.ChainMapper):
        return _is_misspelt(mapper.mappers[-1], key)
    if isinstance(mapper, partitions.ProductMapper):
        segments = key.split(mapper.delimiter)
        if len(segments) == len(mapper.mappers):
            return any(map(_is_misspelt, mapper.mappers, segments))
        # If there are more segments, one of the mappers may have written the delimiter.
        return len(segments) < len(mapper.mappers)
    if isinstance(mapper, TemporalMapper):
        with suppress(UnmappableKeyError, OverflowError):
            time = mapper.decode_downstream(key)
            time = time if time.tzinfo else in_zone(time, zone_of(mapper) or UTC)
            return mapper.format(mapper.normalize(time)) != key
    return False


def _guesses(mapper: PartitionMapper, key: str) -> Iterator[str]:
    """Mappers cannot be run backwards, so each of these is tried forwards."""
    yield key
    if isinstance(mapper, partitions.ProductMapper):
        segments = zip(mapper.mappers, key.split(mapper.delimiter), strict=False)
        yield mapper.delimiter.join([*_guesses(*each)][-1] for each in segments)
    date, reader = partitions.anchor_of(mapper, key).date, mapper
    while True:
        if isinstance(reader, partitions.FanOutMapper):
            reader = reader.upstream_mapper
        elif isinstance(reader, partitions.ChainMapper):
            reader = reader.mappers[0]
        else:
            break
    if date and isinstance(reader, TemporalMapper):
        yield reader.encode_upstream(date)
