"""Where one event lands: its downstream keys, its place in each one's window, and their `partition_date`."""

from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from datetime import datetime
from typing import Literal

from stillair import limits
from stillair.documents import Document, Instant, as_utc
from stillair.errors import LimitError, StillairError
from stillair.partitions.base import PartitionMapper, UnmappableKeyError, as_key, downstream_keys
from stillair.partitions.composite import WINDOW_TOO_LARGE, RollupMapper, is_rollup, window_keys
from stillair.partitions.parts import at_most, overrides
from stillair.partitions.policies import WaitForAll, WaitPolicy, members_needed
from stillair.partitions.temporal import TemporalMapper, read_upstream
from stillair.partitions.windows import SegmentWindow

DEFAULT_MAX_DOWNSTREAM_KEYS = 1_000
# A user's mapper that calls sys.exit has failed like any other.
MAPPER_FAILURES = (Exception, SystemExit)


class Anchor(Document):
    """What one mapper says about a downstream key's date. A mapper that is not temporal says nothing."""

    date: Instant | None = None
    error: str | None = None


class DateVerdict(Document):
    """How a run's `partition_date` was decided, once, from the mappers of the assets that contributed.

    `anchor`: the temporal mappers agree on an instant. `carried`: none is temporal, and one date was carried.
    The date is null for the rest. `none`: no date was carried, or two different ones. `conflict`: the mappers
    disagree. `mapper_error`: one raised.
    """

    date: Instant | None
    why: Literal["anchor", "carried", "conflict", "mapper_error", "none"]
    detail: str | None = None


class Placement(Document):
    key: str
    # Which of the window's members the event is. None outside a rollup, and for a key that is no member.
    member: str | None = None
    size: int | None = None
    # Distinct members that the wait policy needs. At 0, the first event is enough, member or not.
    needed: int = 1
    anchor: Anchor
    carried: Instant | None = None


def place(
    mapper: PartitionMapper,
    upstream_key: str,
    partition_date: datetime | None,
    windows: dict[str, dict[str, str]] | None = None,
) -> list[Placement]:
    """One placement for each distinct downstream key. Any failure is an `UnmappableKeyError`.

    The `members` that had to be listed on the way are put in `windows`, by downstream key.
    """
    windows = {} if windows is None else windows
    try:
        limit = mapper.max_downstream_keys or DEFAULT_MAX_DOWNSTREAM_KEYS
        keys = dict.fromkeys(downstream_keys(mapper, upstream_key, limit))
        carried = as_date(mapper, "carry_partition_date", mapper.carry_partition_date(partition_date))
        return [_place_under(mapper, upstream_key, key, carried, windows) for key in keys]
    except MAPPER_FAILURES as error:
        raise UnmappableKeyError(explain(mapper, error)) from error


def members(mapper: PartitionMapper, downstream_key: str) -> dict[str, str]:
    """Each member's identity, and its key as a producer would write it, in window order."""
    if not is_rollup(mapper):
        return {}
    try:
        return _members(mapper, downstream_key)
    except MAPPER_FAILURES as error:
        raise UnmappableKeyError(explain(mapper, error)) from error


def policy_of(rollup: PartitionMapper) -> WaitPolicy:
    """A user's own class that sets `is_rollup` need not have a policy."""
    return getattr(rollup, "wait_policy", None) or WaitForAll()


def fixed_segments(rollup: RollupMapper) -> frozenset[str] | None:
    """Return the members if they are the same for every key, and so need no listing."""
    if overrides(rollup, RollupMapper, "to_upstream") or type(rollup.window) is not SegmentWindow:
        return None
    if overrides(rollup.upstream_mapper, PartitionMapper, "encode_upstream"):
        return None
    segments = rollup.window.to_upstream(None)
    if len(segments) > limits.WINDOW_MEMBERS:
        raise LimitError(WINDOW_TOO_LARGE.format(limit=f"{limits.WINDOW_MEMBERS:,}"))
    return segments


def _place_under(
    mapper: PartitionMapper,
    upstream_key: str,
    key: str,
    carried: datetime | None,
    windows: dict[str, dict[str, str]],
) -> Placement:
    limits.check_id("downstream key", key)
    placement = Placement(key=key, anchor=anchor_of(mapper, key), carried=carried)
    if not is_rollup(mapper):
        return placement
    identity = _identity(mapper, upstream_key)
    written: Collection[str]
    if segments := fixed_segments(mapper):
        written, is_member = segments, identity in segments
    else:
        window = windows[key] = _members(mapper, key)
        written, is_member = window.values(), identity in window
    placement.member = identity if is_member else None
    placement.size = len(written)
    placement.needed = members_needed(policy_of(mapper), written)
    return placement


def _members(rollup: RollupMapper, downstream_key: str) -> dict[str, str]:
    if not overrides(rollup, RollupMapper, "to_upstream"):
        return {_identity(rollup, key): key for key in window_keys(rollup, downstream_key)}
    listed = rollup.to_upstream(downstream_key)
    keys = (
        as_key(rollup, "to_upstream", k) for k in at_most(limits.WINDOW_MEMBERS, listed, WINDOW_TOO_LARGE)
    )
    pairs = [(_identity(rollup, key), key) for key in keys]
    return dict(sorted(pairs) if isinstance(listed, Set) else pairs)


def _identity(rollup: RollupMapper, upstream_key: str) -> str:
    """The instant that a key names, or else its text: a user's subclass may write keys its own way."""
    reader = getattr(rollup, "upstream_mapper", rollup)
    if isinstance(reader, TemporalMapper):
        with suppress(UnmappableKeyError):
            return as_utc(read_upstream(reader, upstream_key)).isoformat()
    return upstream_key


def anchor_of(mapper: PartitionMapper, downstream_key: str) -> Anchor:
    try:
        return Anchor(date=as_date(mapper, "to_partition_date", mapper.to_partition_date(downstream_key)))
    except MAPPER_FAILURES as error:
        return Anchor(error=explain(mapper, error))


def decide_date(anchors: Mapping[str, Anchor], carried: datetime | None) -> DateVerdict:
    """Judge the anchors of the assets that contributed, keyed by asset name."""
    ordered = sorted(anchors.items())
    errors = [f"{asset}: {anchor.error}" for asset, anchor in ordered if anchor.error is not None]
    if errors:
        return DateVerdict(date=None, why="mapper_error", detail=limits.shorten("; ".join(errors)))
    first_to_say: dict[datetime, str] = {}
    for asset, anchor in ordered:
        if anchor.date is not None:
            first_to_say.setdefault(anchor.date, asset)
    if len(first_to_say) > 1:
        sides = "; ".join(f"{asset} gives {date.isoformat()}" for date, asset in first_to_say.items())
        return DateVerdict(date=None, why="conflict", detail=limits.shorten(sides))
    if first_to_say:
        return DateVerdict(date=next(iter(first_to_say)), why="anchor")
    return DateVerdict(date=carried, why="none" if carried is None else "carried")


def resolve_partition_date(
    mappers: Iterable[PartitionMapper], key: str, carried: datetime | None
) -> datetime | None:
    """The `partition_date` of the run for this downstream key, as the scheduler decides it."""
    anchors = {str(position): anchor_of(mapper, key) for position, mapper in enumerate(mappers)}
    return decide_date(anchors, carried).date


def merge_carried(seen: list[datetime], new: datetime | None) -> list[datetime]:
    """The distinct carried dates so far. Two settle the matter, so no more are kept."""
    return sorted({as_utc(date) for date in (*seen, new) if date is not None})[:2]


def carried_date(seen: list[datetime]) -> datetime | None:
    return seen[0] if len(seen) == 1 else None


def as_date(mapper: PartitionMapper, method: str, value: object) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise StillairError(
            f"{type(mapper).__name__}.{method} gave {value!r}. Return a datetime with a time zone, or None."
        )
    return as_utc(value)


def explain(mapper: PartitionMapper, error: BaseException) -> str:
    """A mapper's failure as text that is safe to store."""
    if isinstance(error, StillairError):
        return limits.shorten(str(error))
    return limits.shorten(f"{type(mapper).__name__} raised {type(error).__name__}: {error}")
