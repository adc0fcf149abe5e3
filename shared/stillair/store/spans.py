"""Reading thousands of one owner's items in few requests, by the stretches in which their names lie."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from pynamodb.attributes import UnicodeAttribute
from pynamodb.expressions.condition import Condition

from stillair.names import Table
from stillair.records.items import Item, R
from stillair.records.keys import Key, Kind
from stillair.store.database import KEYS_PER_READ, Database, is_within

# A span is the lowest and the highest of some sort keys, both included.
Span = tuple[str, str]

# A query pays by the 4 KB, and a batch for each item.
ITEMS_PER_READ_UNIT = 4
# After so many pages that cost more than batches would have, batches take over.
POOR_PAGES = 3


def get_many(
    db: Database, record_type: type[R], kind: Kind, owner: str, names: Iterable[str]
) -> dict[str, R]:
    """The records by name. Queries read them while they lie close together, and batches read the rest."""
    left, found, poor_pages = sorted(set(names)), list[Item](), 0
    wanted = set(left)
    while len(left) > KEYS_PER_READ and poor_pages < POOR_PAGES:
        condition = (Item.pk == Key(kind, owner).pk) & Item.sk.between(left[0], left[-1])
        items, reached = db.page(kind.table, condition, ConsistentRead=True, Limit=len(left) + 1)
        found += [item for item in items if item.sk in wanted]
        passed = bisect_right(left, reached["sk"]["S"]) if reached else len(left)
        poor_pages += passed < max(KEYS_PER_READ, len(items) // ITEMS_PER_READ_UNIT)
        left = left[passed:]
    found += db.read(Key(kind, owner, name) for name in left).values()
    return {item.sk: record_type.from_item(item) for item in found}


def items_within(db: Database, kind: Kind, owner: str, spans: Iterable[Span]) -> Iterator[Item]:
    return _within(db, kind.table, Item.pk == Key(kind, owner).pk, Item.sk, spans, ConsistentRead=True)


def listed_within(db: Database, table: Table, group: str, spans: Iterable[Span]) -> Iterator[Item]:
    """The items come from the listing index, so they have only their keys, the index's included."""
    return _within(db, table, Item.gsi2pk == group, Item.gsi2sk, spans, IndexName="gsi2")


def listed_orders(
    db: Database, table: Table, group: str, span: Span, ascending: bool, limit: int
) -> list[str]:
    """The listing index's sort keys, from one end of the span."""
    condition = (Item.gsi2pk == group) & is_within(Item.gsi2sk, *span)
    found = db.query(table, condition, limit, IndexName="gsi2", ScanIndexForward=ascending)
    return [item.gsi2sk for item in found]


def _within(
    db: Database,
    table: Table,
    owner: Condition,
    order: UnicodeAttribute,
    spans: Iterable[Span],
    **options: Any,
) -> Iterator[Item]:
    """A page that ends between two spans is followed by a leap, so a gap costs one request at most."""
    left, name = deque(sorted(spans)), order.attr_name
    highest = max((high for _, high in left), default="")
    resume: dict[str, Any] = {}
    while left:
        items, reached = db.page(table, owner & is_within(order, left[0][0], highest), **options, **resume)
        for item in items:
            while left[0][1] < getattr(item, name):
                left.popleft()
            if left[0][0] <= getattr(item, name):
                yield item
        if reached is None:
            return
        resume = {"ExclusiveStartKey": reached} if left[0][0] <= reached[name]["S"] else {}
