"""The one item shape that all three tables use, and conditional writes on it.

A record is rewritten on condition of the token of its last write. `gsi1` holds what is due and what waits
to expire, and `gsi2` serves listings. Both hold keys only.

A partition of an index takes 1,000 writes a second, so `gsi1` has four shards for what is due and four for
what is idle. A hash of the item's key chooses one. Checks of a run, an event, an event batch, a partition,
a notice or lineage go in `due` to `due#3`. Timers, and all other checks, go in `due`. Runs and events wait
to expire in `idle` to `idle#3`.

pynamodb gives an item's attributes, its parsing and its expressions, but sends no request. Its connections
make their own clients, outside the `Runtime` that the simulation replaces, and its batch read takes one
table, where a step reads two in one request.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self, TypeVar

from pydantic import Field
from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition
from pynamodb.expressions.update import Action
from pynamodb.models import Model

from stillair.documents import FORMAT_WRITTEN, Document, Instant, digest, reading
from stillair.fault_points import fault_point
from stillair.names import Table
from stillair.records.keys import Key, Kind, stamp

DUE = "due"
IDLE = "idle"
# Runs that hold a slot while they wait for another have no due time, and are found here.
HOLDING = "holding"
# A partition of an index takes 1,000 writes a second, and each run or event makes two to `DUE`.
# The number is part of the stored format: a release must read a new shard before any writes to it.
SHARDS = 4
# These kinds can be written for every run or event. The others are too rare to need shards.
SHARDED_KINDS = {Kind.RUN, Kind.EVENT, Kind.EVENT_BATCH, Kind.PARTITION, Kind.NOTICE, Kind.LINEAGE}
# This is under a minute, so that the next tick finds whatever was dropped since the last.
CHECK_AFTER = timedelta(seconds=45)
# Two ticks can be almost two minutes apart.
TICK_LOOKAHEAD = timedelta(seconds=120)
ITEMS_PER_TRANSACTION = 100
BYTES_PER_TRANSACTION = 4_000_000
BYTES_PER_ITEM = 400 * 1024
# With their keys, a whole transaction of such records fits. Most of a larger one is kept in the bucket.
INLINE_RECORD_BYTES = 32 * 1024
# DynamoDB removes an `ExpiringRecord` after this time, which is as long as SQS keeps a message.
ITEM_TTL = timedelta(days=14)


class Item(Model):
    """An item's attributes, for building expressions. Requests go through `Database`."""

    pk = UnicodeAttribute(hash_key=True)
    sk = UnicodeAttribute(range_key=True)
    format = NumberAttribute(null=True)
    # A token is unique to a write. It is a record's revision, and shows that a write with no reply landed.
    token = UnicodeAttribute(null=True)
    body = UnicodeAttribute(null=True)
    expires_at = NumberAttribute(null=True)

    # The tick reads this index for what is due, and the sweep reads it for what is idle.
    gsi1pk = UnicodeAttribute(null=True)
    gsi1sk = UnicodeAttribute(null=True)
    # People's queries read this listing index.
    gsi2pk = UnicodeAttribute(null=True)
    gsi2sk = UnicodeAttribute(null=True)

    # Jobs are moved without being read first, so their conditions need attributes of their own.
    state = UnicodeAttribute(null=True)
    attempt = NumberAttribute(null=True)
    try_number = NumberAttribute(null=True)
    since = UnicodeAttribute(null=True)
    deadline = UnicodeAttribute(null=True)
    tally = UnicodeAttribute(null=True)
    worker = UnicodeAttribute(null=True)
    launch = UnicodeAttribute(null=True)
    stop = UnicodeAttribute(null=True)
    size = NumberAttribute(null=True)
    with_values = NumberAttribute(null=True)
    gaps = UnicodeAttribute(null=True)
    request = UnicodeAttribute(null=True)
    answer = UnicodeAttribute(null=True)

    # A gate's shards are added to without being read.
    free = NumberAttribute(null=True)
    returned = NumberAttribute(null=True)
    waiting = NumberAttribute(null=True)

    # This is no attribute. It names what the body was made whole from: see `store/large_records.py`.
    stored_base: str | None = None

    @property
    def key(self) -> Key:
        return Key.parse(self.pk, self.sk)

    @property
    def lacks_its_base(self) -> bool:
        return bool(self.body) and self.body.startswith("[")

    def reading(self) -> AbstractContextManager[None]:
        return reading(f"The item {self.pk} {self.sk}", int(self.format or 0))


def set_ttl(now: datetime) -> Action:
    return Item.expires_at.set(int((now + ITEM_TTL).timestamp()))


def shards_of(group: str, table: Table) -> list[str]:
    """The partitions of a table's index for `DUE` or `IDLE`. Release f2b3b9a knows only the first."""
    is_sharded = any(kind.table == table for kind in SHARDED_KINDS)
    return [_shard(group, number) for number in range(SHARDS if is_sharded else 1)]


def shard_for(group: str, key: Key) -> str:
    """An item keeps to one shard, so a write that leaves its time alone does not touch the index."""
    return _shard(group, int(digest(*key, length=8), 16) % SHARDS if key.kind in SHARDED_KINDS else 0)


def _shard(group: str, number: int) -> str:
    return f"{group}#{number}" if number else group


class Due(NamedTuple):
    at: datetime
    # A timer is meant to fire on time. A check only repairs, and is usually withdrawn before it is due.
    is_timer: bool = False

    def __str__(self) -> str:
        return f"{stamp(self.at)}#{'timer' if self.is_timer else 'check'}"

    @classmethod
    def parse(cls, text: str) -> Self:
        at, _, kind = text.partition("#")
        return cls(datetime.fromisoformat(at), kind == "timer")


class Listing(NamedTuple):
    group: str
    order: str


@dataclass(frozen=True)
class Write:
    """An update; a delete; or, with neither, a check that only a transaction can hold."""

    key: Key
    condition: Condition | None
    actions: Sequence[Action] = ()
    deletes: bool = False
    record: "Record | None" = None
    format: int = FORMAT_WRITTEN
    # The item has this base until the write lands: see `store/large_records.py`.
    old_base: str | None = None


class Record(Document):
    """A document in an item's body. Each write names the revision that its writer read."""

    # The revision is empty until the record is stored. A count would repeat if the item were made again.
    revision: str = Field(default="", exclude=True)
    stored_base: str | None = Field(default=None, exclude=True)

    @property
    def key(self) -> Key:
        raise NotImplementedError

    @property
    def format(self) -> int:
        """The oldest format whose readers understand the record as it is now."""
        return FORMAT_WRITTEN

    @property
    def inline_bytes(self) -> int:
        """Past this size, `save` leaves most of the record in the bucket: see `store/large_records.py`."""
        return INLINE_RECORD_BYTES

    @property
    def due(self) -> Due | None:
        return None

    @property
    def idle_since(self) -> datetime | None:
        """When the record's retention began, if it expires and nothing more is to happen to it."""
        return None

    @property
    def is_holding(self) -> bool:
        return False

    @property
    def listing(self) -> Listing | None:
        return None

    @classmethod
    def from_item(cls, item: Item) -> Self:
        with item.reading():
            if item.lacks_its_base:
                raise ValueError(
                    f"most of it is in an object of the bucket that is gone or damaged: {item.body}"
                )
            record = cls.model_validate_json(item.body)
        record.revision, record.stored_base = item.token, item.stored_base
        return record

    def replace(self, earlier: "Record | None") -> None:
        """Take the place of a stored record, keeping the fields that a newer release gave it."""
        self.revision, self.stored_base = (earlier.revision, earlier.stored_base) if earlier else ("", None)
        for name, value in ((earlier and earlier.model_extra) or {}).items():
            setattr(self, name, value)

    @fault_point("write_condition")
    def save(self) -> Write:
        actions: list[Action] = [Item.body.set(self.to_json())]
        if due := self.due:
            # No message may be on its way for a timer, so it stays where every release finds it.
            shard = DUE if due.is_timer else shard_for(DUE, self.key)
            actions += [Item.gsi1pk.set(shard), Item.gsi1sk.set(str(due))]
        elif idle_since := self.idle_since:
            actions += [Item.gsi1pk.set(shard_for(IDLE, self.key)), Item.gsi1sk.set(stamp(idle_since))]
        elif self.is_holding:
            actions += [Item.gsi1pk.set(HOLDING), Item.gsi1sk.set("-")]
        elif self.revision:
            actions += [Item.gsi1pk.remove(), Item.gsi1sk.remove()]
        if listing := self.listing:
            actions += [Item.gsi2pk.set(listing.group), Item.gsi2sk.set(listing.order)]
        elif self.revision:
            actions += [Item.gsi2pk.remove(), Item.gsi2sk.remove()]
        return Write(
            self.key, self._is_as_read(), actions, record=self, format=self.format, old_base=self.stored_base
        )

    def put(self) -> Write:
        """Replace the item whole, without having read it. It is then in no index."""
        return Write(self.key, None, [Item.body.set(self.to_json())], format=self.format)

    def delete(self) -> Write:
        return Write(self.key, self._is_as_read(), deletes=True, old_base=self.stored_base)

    def check_unchanged(self) -> Write:
        return Write(self.key, self._is_as_read())

    def _is_as_read(self) -> Condition:
        return Item.token == self.revision if self.revision else Item.pk.does_not_exist()


class CheckedRecord(Record):
    """While it has a due time, the tick wakes it from then on. That repairs a lost wake."""

    due_at: Instant | None = None

    @property
    def due(self) -> Due | None:
        return Due(self.due_at) if self.due_at else None


class ExpiringRecord(Record):
    """A record that DynamoDB itself removes, `ITEM_TTL` after its time."""

    at: Instant

    def put(self) -> Write:
        return Write(self.key, None, [*super().put().actions, set_ttl(self.at)], format=self.format)


R = TypeVar("R", bound=Record)


class Snapshot(dict[Key, Item]):
    """The items that a read found. They need not be from one instant: writes check what they rest on."""

    def record(self, record_type: type[R], key: Key) -> R | None:
        return record_type.from_item(self[key]) if key in self else None


def in_transactions(groups: Iterable[list[Write]]) -> list[list[Write]]:
    """The writes in order, with as many whole groups in each transaction as it holds."""
    transactions: list[list[Write]] = []
    for group in groups:
        if not transactions or len(transactions[-1]) + len(group) > ITEMS_PER_TRANSACTION:
            transactions.append([])
        transactions[-1] += group
    return transactions
