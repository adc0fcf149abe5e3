"""How long finished runs and events are kept, and the hourly sweep that wakes those whose time is up."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

from stillair.names import Table
from stillair.records.messages import LONGEST_DELAY_SECONDS, Wake, outgoing_wake
from stillair.store.stack import Store

# Of runs, and of events.
ITEMS_PER_SWEEP = 10_000
LOOK_AGAIN_AFTER = timedelta(days=7)
# A value this new belongs to a run or an event that has come back, not to the one that expired.
FRESH_VALUE = timedelta(hours=1)


class Retention(NamedTuple):
    days: int
    now: datetime

    @classmethod
    def of_runs(cls, store: Store) -> Self:
        return cls(store.runtime.settings.run_retention_days, store.runtime.now())

    @classmethod
    def of_events(cls, store: Store) -> Self:
        return cls(store.runtime.settings.event_retention_days, store.runtime.now())

    @property
    def cutoff(self) -> datetime:
        return self.now - timedelta(days=self.days)

    @property
    def reprieve(self) -> datetime:
        """The `kept_since` of something that is still needed."""
        return min(self.cutoff + LOOK_AGAIN_AFTER, self.now)

    def is_over(self, idle_since: datetime | None) -> bool:
        return bool(self.days and idle_since and idle_since <= self.cutoff)


def sweep(store: Store) -> None:
    tables: dict[Table, Retention] = {
        "runs": Retention.of_runs(store),
        "partitions": Retention.of_events(store),
    }
    keys = [
        key
        for table, retention in tables.items()
        if retention.days
        for key in store.db.idle(table, retention.cutoff, ITEMS_PER_SWEEP)
    ]
    # Spread out, so that they hold up no live work.
    delays = (
        number * LONGEST_DELAY_SECONDS // (len(tables) * ITEMS_PER_SWEEP) for number in range(len(keys))
    )
    store.queues.send(
        outgoing_wake(Wake(key=key))._replace(delay_seconds=delay)
        for key, delay in zip(keys, delays, strict=True)
    )
