"""All that a rule may look at: the time, the stack's settings, and what has been read so far.

A `Known` is plain data. Asked for something that has not been read, it raises `NeedError`. The executor
then reads that, and calls the rule again from its start. So a rule must change none of its arguments,
and each look-up gives it records of its own to change.

A loop with a read in each turn would start over once for each, which is quadratic. So such a loop names its
reads together, with `Known.parallel`, or names those of its next turns too, with `read_ahead`.

Where reads depend on one another, as in the replay after a clear, each takes in twice as much as the last,
so the rule starts over only a few times.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, cast

from stillair.engine.graph import Graph
from stillair.engine.long_queues import LongQueues
from stillair.engine.monitoring import Monitoring
from stillair.engine.serialized import SerializedDag
from stillair.names import Table
from stillair.records.bucket import Bucket
from stillair.records.history import ITEMS_PER_UNIT
from stillair.records.items import CHECK_AFTER, Item, Snapshot
from stillair.records.keys import HIGHEST, Key, Kind
from stillair.records.reading import Reader, T, Tables


@dataclass(frozen=True)
class LookUp:
    """A read that is not of one key: a method of `Reader`, such as "db.items", and its arguments."""

    method: str
    arguments: tuple[Hashable, ...]


class NeedError(Exception):
    def __init__(self, needed: Iterable[Key | LookUp]) -> None:
        self.needed = list(dict.fromkeys(needed))


def read_ahead(look_up: Callable[[], T], likely_next: Iterable[Callable[[], object]]) -> T:
    """Make the look-up. Only if it needs a read are the others tried, so that their reads go with it."""
    try:
        return look_up()
    except NeedError as need:
        raise NeedError([*need.needed, *_try_all(likely_next)[1]]) from None


def _try_all(look_ups: Iterable[Callable[[], T]]) -> tuple[list[T], list[Key | LookUp]]:
    found, needed = [], []
    for look_up in look_ups:
        try:
            found.append(look_up())
        except NeedError as need:
            needed += need.needed
    return found, needed


class Known(Reader):
    def __init__(
        self,
        now: datetime,
        token: str,
        monitoring: Monitoring,
        stack: str,
        region: str,
        long_queues: LongQueues,
    ) -> None:
        self.now, self.stack, self.region, self.long_queues = now, stack, region, long_queues
        # An id for an item that has no other, such as a notice of alerts.
        self.token = token
        self._monitoring = monitoring
        self.db: KnownTables = KnownTables(self)
        self.blobs: KnownBucket = KnownBucket(self, {})
        # None for an item that does not exist.
        self.items: dict[Key, Item | None] = {}
        self.answers: dict[LookUp, Any] = {}
        # The items of a range that have been written since it was read.
        self.outdated: dict[LookUp, set[Key]] = {}
        # What earlier plans of this decision have written, and the jobs that another writer moved first.
        self.written: set[Key] = set()
        self.lost: set[Key] = set()
        # Counts the reads of keys, to tell which item was read after which.
        self._requests = 0
        self._request_of: dict[Key, int] = {}

    @property
    def monitoring(self) -> Monitoring:
        return self._monitoring

    @property
    def next_check(self) -> datetime:
        return self.now + CHECK_AFTER

    def dag(self, dag_hash: str) -> SerializedDag:
        graph = self.answers.get(LookUp("graph", (dag_hash,)))
        dag: SerializedDag = graph.dag if graph else self.answer("dag", dag_hash)
        return dag

    def graph(self, dag_hash: str) -> Graph:
        graph: Graph = self.answer("graph", dag_hash)
        return graph

    def parallel(self, look_ups: Sequence[Callable[[], T]]) -> list[T]:
        found, needed = _try_all(look_ups)
        if needed:
            raise NeedError(needed)
        return found

    def answer(self, method: str, *arguments: Hashable) -> Any:
        if (look_up := LookUp(method, arguments)) not in self.answers:
            raise NeedError([look_up])
        return self.answers[look_up]

    def read_after(self, key: Key, other: Key) -> None:
        """Have `key` read in a later request than `other`, so that it is as new. A batch is not atomic."""
        if self._request_of.get(key, 0) <= self._request_of.get(other, 0):
            raise NeedError([key])

    def learn(self, keys: Iterable[Key], found: Snapshot) -> None:
        self._requests += 1
        for key in keys:
            self.items[key], self._request_of[key] = found.get(key), self._requests

    def forget(self, written: Sequence[Key]) -> None:
        """After writes, these items are out of date, and so is any range of them.

        A run's tasks are many, so a range of those is kept if few were written. Only those are read again.
        """
        self.written.update(written)
        for key in written:
            self.items.pop(key, None)
            self._request_of.pop(key, None)
        kinds = {key.kind for key in written}
        tasks = [key for key in written if key.kind is Kind.TASK]
        self.answers = {
            each: found
            for each, found in self.answers.items()
            if each.arguments[0] not in kinds or self._outdate(each, found, tasks)
        }

    def _outdate(self, look_up: LookUp, found: list[Item], tasks: list[Key]) -> bool:
        """Note which of a range's items have been written. False if it is better read again whole."""
        outdated = self.outdated.pop(look_up, set())
        if look_up.method != "db.items" or look_up.arguments[0] is not Kind.TASK:
            return False
        _, owner, low, high, ascending, limit = cast(tuple[Any, ...], look_up.arguments)
        outdated |= {key for key in tasks if key.owner == owner and low <= key.name <= high}
        if limit or not ascending or len(outdated) * ITEMS_PER_UNIT > len(found):
            return False
        self.outdated[look_up] = outdated
        return True


@dataclass
class KnownTables(Tables):
    known: Known

    def read(self, keys: Iterable[Key]) -> Snapshot:
        wanted, items = list(keys), self.known.items
        if unread := [key for key in wanted if key not in items]:
            raise NeedError(unread)
        return Snapshot((key, item) for key in wanted if (item := items[key]) is not None)

    def items(
        self,
        kind: Kind,
        owner: str,
        low: str = "",
        high: str = HIGHEST,
        ascending: bool = True,
        limit: int | None = None,
    ) -> Iterator[Item]:
        arguments = kind, owner, low, high, ascending, limit
        items: list[Item] = self.known.answer("db.items", *arguments)
        if outdated := self.known.outdated.get(LookUp("db.items", arguments)):
            names = {key.name for key in outdated}
            fresh = self.read(sorted(outdated)).values()
            items = sorted([*(item for item in items if item.sk not in names), *fresh], key=attrgetter("sk"))
        return iter(items)

    def listed(
        self,
        table: Table,
        group: str,
        low: str = "",
        high: str = HIGHEST,
        ascending: bool = True,
        limit: int | None = None,
    ) -> list[Key]:
        return list(self.known.answer("db.listed", table, group, low, high, ascending, limit))


@dataclass
class KnownBucket(Bucket):
    """What is packed is only noted in `uploads`, so pack with `Plan.blobs`."""

    known: Known
    uploads: dict[str, bytes]

    def get(self, name: str) -> bytes:
        content: bytes = self.known.answer("blobs.get", name)
        return content

    def put(self, name: str, content: bytes) -> None:
        assert self.uploads is not self.known.blobs.uploads, "Only a plan can store a value."
        self.uploads[name] = content

    def _now(self) -> datetime:
        return self.known.now
