"""Reading many short stretches of keys that lie all over a history, as days written `01.03.2026` do."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Literal

from stillair.records.items import Item
from stillair.runtime import PARALLEL_REQUESTS, Runtime
from stillair.store.spans import ITEMS_PER_READ_UNIT, Span


def read_scattered(
    runtime: Runtime,
    read: Callable[[Span, int], list[Item]],
    sort_key: Literal["sk", "gsi2sk"],
    spans: Iterable[Span],
    most: int,
) -> Iterator[Item]:
    """In order. `read` gives the first so many of one span, and no span gives more than `most`.

    One query takes the spans that lie close together at the start. Each of the rest has its own, so
    the cost follows the number of spans and not what lies between them.
    """
    left, order = _merged(spans), attrgetter(sort_key)
    if len(left) > 1:
        budget = ITEMS_PER_READ_UNIT * len(left)
        found = read((left[0][0], left[-1][1]), budget)
        reached = order(found[-1]) if len(found) == budget else None
        whole = [span for span in left if reached is None or span[1] < reached]
        yield from _within(found, order, whole)
        left = left[len(whole) :]
    for at in range(0, len(left), PARALLEL_REQUESTS):
        for some in runtime.parallel(
            [partial(read, span, most) for span in left[at : at + PARALLEL_REQUESTS]]
        ):
            yield from some


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _within(items: list[Item], order: Callable[[Item], str], spans: list[Span]) -> Iterator[Item]:
    at = 0
    for item in items:
        while at < len(spans) and spans[at][1] < order(item):
            at += 1
        if at < len(spans) and spans[at][0] <= order(item):
            yield item
