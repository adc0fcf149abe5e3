"""Finds, when a DAG is loaded, a mapper that can never fire.

Built-in mappers are tried on keys chosen so that, if none of them leads to a run, no key does.
A user's own `to_downstream` or window is not run: no sample could prove anything about it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime

from stillair import limits
from stillair.partitions.base import (
    AllowedKeyMapper,
    FixedKeyMapper,
    IdentityMapper,
    PartitionMapper,
    downstream_keys,
)
from stillair.partitions.composite import (
    ChainMapper,
    FanOutMapper,
    ProductMapper,
    RollupMapper,
    is_rollup,
    nested_mappers,
)
from stillair.partitions.local_time import DAY, HOUR, clock_changes
from stillair.partitions.parts import is_built_in, overrides
from stillair.partitions.placement import MAPPER_FAILURES, explain, fixed_segments, members, policy_of
from stillair.partitions.policies import WaitForAll, judges_keys, members_needed
from stillair.partitions.temporal import TemporalMapper, literal_text
from stillair.partitions.windows import Window

# Every length of month, and every weekday on which one can start.
_MONTH_STARTS = [datetime(year, month, 1) for year in (2024, 2025) for month in range(1, 13)]
_ANY_NUMBER_OF_KEYS = 100 * limits.WINDOW_MEMBERS
_ORDERS_TRIED = 64


def refusal(mapper: PartitionMapper) -> str | None:
    """Why this mapper can never fire as it is written, or None."""
    if is_rollup(mapper) and overrides(mapper, RollupMapper, "to_upstream"):
        if callable(getattr(mapper, "to_upstream", None)):
            return None
        return f"{type(mapper).__name__} sets is_rollup, so it needs to_upstream(key) to list its window."
    if any(is_rollup(inner) for inner in nested_mappers(mapper)):
        return (
            f"A rollup inside {type(mapper).__name__} would not wait for its window. "
            "Make the RollupMapper the outermost mapper, or roll up in a DAG of its own."
        )
    if is_rollup(mapper):
        return _rollup_refusal(mapper)
    return _mapping_refusal(mapper, outermost=True)


def _mapping_refusal(mapper: PartitionMapper, *, outermost: bool = False) -> str | None:
    if not is_built_in(mapper):
        return None
    if isinstance(mapper, ProductMapper) and (reason := _product_refusal(mapper)):
        return reason
    if isinstance(mapper, ChainMapper | ProductMapper):
        for reason in filter(None, map(_mapping_refusal, mapper.mappers)):
            return reason
    keys = _sample_keys(mapper)
    if keys is None:
        return None
    problems = []
    for key in keys:
        try:
            for mapped in downstream_keys(mapper, key, _ANY_NUMBER_OF_KEYS):
                if outermost:
                    limits.check_id("downstream key", mapped)
            return None
        except MAPPER_FAILURES as error:
            problems.append(explain(mapper, error))
    return f"{type(mapper).__name__} can map no key. " + (problems[0] if problems else "List some keys.")


def _product_refusal(product: ProductMapper) -> str | None:
    if not product.delimiter:
        return "ProductMapper cannot split a key at an empty delimiter. Give it one, such as '|'."
    for mapper in filter(is_built_in, product.mappers):
        if isinstance(mapper, FanOutMapper):
            return "A ProductMapper's segment maps to one key, so it cannot hold a FanOutMapper."
        if (isinstance(mapper, ProductMapper) and product.delimiter in mapper.delimiter) or (
            isinstance(mapper, TemporalMapper)
            and any(product.delimiter in text for text in literal_text(mapper.input_format))
        ):
            return (
                f"ProductMapper splits keys at {product.delimiter!r}, which the keys of its "
                f"{type(mapper).__name__} hold too. Choose another delimiter."
            )
    return None


def _sample_keys(mapper: PartitionMapper) -> list[str] | None:
    """Return sample keys of which one maps if any key does, or None when there is no such list."""
    if not _wholly_built_in(mapper):
        return None
    if isinstance(mapper, AllowedKeyMapper):
        return mapper.allowed_keys
    if isinstance(mapper, FixedKeyMapper):
        return ["key"]
    if isinstance(mapper, TemporalMapper):
        # strptime reads %Z only when it is UTC.
        in_utc = _MONTH_STARTS[0].replace(tzinfo=UTC).strftime(mapper.input_format)
        return [*map(mapper.encode_upstream, _MONTH_STARTS), in_utc]
    if isinstance(mapper, FanOutMapper):
        first = mapper.upstream_mapper
        return ["key"] if isinstance(first, IdentityMapper) else _sample_keys(first)
    if isinstance(mapper, ChainMapper):
        inside = nested_mappers(mapper)
        steps = [step for step in mapper.mappers if not isinstance(step, IdentityMapper)]
        if steps and (
            isinstance(steps[0], AllowedKeyMapper | FixedKeyMapper) or not any(map(_is_selective, inside))
        ):
            return _sample_keys(steps[0])
    return None


def _wholly_built_in(mapper: PartitionMapper) -> bool:
    return all(
        is_built_in(each) and is_built_in(getattr(each, "window", each))
        for each in (mapper, *nested_mappers(mapper))
    )


def _is_selective(mapper: PartitionMapper) -> bool:
    """Whether the mapper may take only some keys of a given shape, so that samples prove nothing."""
    if isinstance(mapper, TemporalMapper):
        return any(character.isdigit() for character in mapper.input_format)
    return isinstance(mapper, AllowedKeyMapper) or (
        isinstance(mapper, FanOutMapper) and isinstance(mapper.upstream_mapper, IdentityMapper)
    )


def _rollup_refusal(rollup: RollupMapper) -> str | None:
    if not (hasattr(rollup, "upstream_mapper") and hasattr(rollup, "window")):
        return (
            f"{type(rollup).__name__} has no upstream_mapper or no window. Call super().__init__ with both."
        )
    if not overrides(rollup, RollupMapper, "to_downstream") and (
        reason := _mapping_refusal(rollup.upstream_mapper, outermost=True)
    ):
        return reason
    if not is_built_in(rollup.window):
        return None
    try:
        return _window_refusal(rollup)
    except MAPPER_FAILURES as error:
        # A user's code may fail on our samples only.
        proven = _wholly_built_in(rollup) and is_built_in(policy_of(rollup))
        return f"The rollup cannot list its window. {explain(rollup, error)}" if proven else None


def _window_refusal(rollup: RollupMapper) -> str | None:
    policy = policy_of(rollup)
    shortfalls = []
    for keys, reachable in _sample_windows(rollup):
        if judges_keys(policy) and _order_matters(rollup, keys):
            return (
                f"{type(policy).__name__} depends on which keys arrive, and a rollup can only count them. "
                "Put just the keys that matter in the window, or decide in is_satisfied(matched, expected)."
            )
        needed = members_needed(policy, keys)
        if reachable >= needed:
            return None
        shortfalls.append((needed - reachable, needed, len(keys), reachable))
    if not shortfalls:
        return None
    _, needed, size, reachable = min(shortfalls)
    window = type(rollup.window).__name__
    waits = repr(policy) if is_built_in(policy) else type(policy).__name__
    if needed > size:
        return (
            f"{waits} can never be met: this {window} has {size:,} distinct keys at most. "
            "Wait for fewer, or use an input_format that tells the members apart."
        )
    backward = rollup.window.direction == Window.Direction.BACKWARD
    return (
        f"This {'backward ' if backward else ''}{window} can never be filled: {waits} needs {needed:,} of "
        f"its {size:,} keys, and {type(rollup.upstream_mapper).__name__} maps only {reachable:,} of them to "
        "the key that waits. Use a forward window that covers the mapper's period, or wait for fewer."
    )


def _sample_windows(rollup: RollupMapper) -> Iterator[tuple[Collection[str], int]]:
    """Windows of every shape, each with the number of its keys that map to its own downstream key."""
    mapper = rollup.upstream_mapper
    own_mapping = overrides(rollup, RollupMapper, "to_downstream")
    if segments := fixed_segments(rollup):
        if own_mapping or not _wholly_built_in(mapper):
            yield segments, len(segments)
        else:
            yield segments, max(_arrivals(mapper, segments).values(), default=0)
    elif isinstance(mapper, TemporalMapper) and not (
        own_mapping or overrides(mapper, TemporalMapper, "to_downstream")
    ):
        yield from _time_windows(rollup, mapper)


def _time_windows(rollup: RollupMapper, mapper: TemporalMapper) -> Iterator[tuple[Collection[str], int]]:
    errors = []
    tried = set()
    for time in _sample_times(rollup, mapper):
        try:
            key = mapper.to_downstream(mapper.encode_upstream(time))
            if key not in tried:
                keys = members(rollup, key).values()
                tried.add(key)
                yield keys, _arrivals(mapper, keys)[key]
        except ValueError as error:
            errors.append(error)
    if not tried:
        raise errors[0]


def _sample_times(rollup: RollupMapper, mapper: TemporalMapper) -> Iterator[datetime]:
    yield from _MONTH_STARTS
    # A count may be met only on a longer or shorter day. A window that is complete only because
    # a clock change skipped the rest of it has not been filled.
    if type(policy_of(rollup)) is not WaitForAll:
        for change in clock_changes(mapper._timezone):
            yield from (change, change + HOUR, change + DAY)


def _arrivals(mapper: PartitionMapper, keys: Iterable[str]) -> Counter[str]:
    """How many of the keys reach each downstream key."""
    reached = Counter[str]()
    for key in keys:
        try:
            limits.check_id("partition key", key)
            reached.update(set(downstream_keys(mapper, key, _ANY_NUMBER_OF_KEYS)))
        except ValueError:
            continue
    return reached


def _order_matters(rollup: RollupMapper, keys: Collection[str]) -> bool:
    ordered = sorted(keys)
    starts = range(0, len(ordered), len(ordered) // _ORDERS_TRIED + 1)
    orders = [ordered[::-1], *(ordered[start:] + ordered[:start] for start in starts)]
    return len({members_needed(policy_of(rollup), order) for order in orders}) > 1
