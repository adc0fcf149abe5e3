"""The latest events of many assets at once."""

import heapq
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial
from itertools import chain, groupby, islice

from stillair.events.assets import AssetEvent
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.items import Item
from stillair.records.keys import HIGHEST, Kind, stamp
from stillair.store.stack import Store

SMALLEST_PAGE = 10


def latest_entries(
    store: Store, owners: Collection[str], first: datetime | None, last: datetime | None, most: int
) -> list[LogEntry]:
    """Newest first, from the histories of these assets and aliases. Each is read only as far as is needed."""
    low, high = stamp(first) if first else "", (stamp(last) if last else "") + HIGHEST
    if low > high or not owners:
        return []
    page = min(most, max(SMALLEST_PAGE, most // len(owners)))

    def begun(owner: str) -> Iterator[Item]:
        items = store.db.items(Kind.LOG, owner, low, high, ascending=False, page=page)
        return chain(list(islice(items, 1)), items)

    histories = store.runtime.parallel([partial(begun, owner) for owner in owners])
    merged = heapq.merge(*histories, key=lambda item: item.sk, reverse=True)
    # An event is in its asset's history and in each of its aliases', under one name.
    distinct = (next(same) for _, same in groupby(merged, key=lambda item: item.sk))
    return list(map(LogEntry.from_item, islice(distinct, most)))


def last_event_of(store: Store, asset: str) -> AssetEvent | None:
    entries = latest_entries(store, [link_owner(asset)], None, None, most=1)
    return store.blobs.document(AssetEvent, entries[0].event) if entries else None
