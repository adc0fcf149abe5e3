"""The ways to read a stack, which each look-up in this package is written against.

`store.stack.Store` answers them with requests. `rules.known.Known` answers them from what has been read.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from stillair.engine.graph import Graph
from stillair.engine.monitoring import Monitoring
from stillair.engine.serialized import SerializedDag
from stillair.names import Table
from stillair.records.bucket import Bucket
from stillair.records.items import Item, R, Snapshot
from stillair.records.keys import HIGHEST, Key, Kind

T = TypeVar("T")


class Tables(ABC):
    @abstractmethod
    def read(self, keys: Iterable[Key]) -> Snapshot: ...

    @abstractmethod
    def items(
        self,
        kind: Kind,
        owner: str,
        low: str = "",
        high: str = HIGHEST,
        ascending: bool = True,
        limit: int | None = None,
    ) -> Iterator[Item]:
        """One owner's items with names from `low` to `high`, both included."""

    @abstractmethod
    def listed(
        self,
        table: Table,
        group: str,
        low: str = "",
        high: str = HIGHEST,
        ascending: bool = True,
        limit: int | None = None,
    ) -> list[Key]:
        """The keys in one group of the listing index, which may lag behind the table."""

    def get(self, record_type: type[R], key: Key) -> R | None:
        return self.read([key]).record(record_type, key)

    def get_all(self, record_type: type[R], keys: Sequence[Key]) -> list[R]:
        """Those of the records that exist, in the keys' order."""
        found = self.read(keys)
        return [record_type.from_item(found[key]) for key in keys if key in found]

    def records(self, record_type: type[R], kind: Kind, owner: str, prefix: str = "") -> Iterator[R]:
        return map(record_type.from_item, self.items(kind, owner, prefix, prefix + HIGHEST))

    def listed_under(
        self, table: Table, group: str, prefix: str, ascending: bool = True, limit: int | None = None
    ) -> list[Key]:
        return self.listed(table, group, prefix, prefix + HIGHEST, ascending, limit)


class Reader(ABC):
    db: Tables
    blobs: Bucket

    @property
    @abstractmethod
    def monitoring(self) -> Monitoring: ...

    @abstractmethod
    def dag(self, dag_hash: str) -> SerializedDag: ...

    @abstractmethod
    def graph(self, dag_hash: str) -> Graph: ...

    @abstractmethod
    def parallel(self, look_ups: Sequence[Callable[[], T]]) -> list[T]:
        """Make look-ups that do not depend on one another, with their requests side by side."""
