"""Limits on slots, and the runs that wait for them. Both change only in a transaction with the run."""

from collections.abc import Iterator
from datetime import datetime

from stillair.documents import Document, Instant, digest
from stillair.engine.claims import DEFAULT_SIZES, PARALLELISM, POOL_PREFIX, Claim
from stillair.records.items import CheckedRecord, Due, Record, Snapshot, Write
from stillair.records.keys import Key, Kind, part
from stillair.records.reading import Tables

# The front waiter is nearly always among the first few.
FIRST_PAGE, LONGEST_PAGE = 5, 2_000


def gate_key(name: str) -> Key:
    """Pools share an owner, so that they can be listed."""
    return Key(Kind.GATE, POOL_PREFIX, name) if name.startswith(POOL_PREFIX) else Key(Kind.GATE, name)


class Gate(CheckedRecord):
    """A limit on slots, such as a pool. It is due while its first waiter may have room."""

    name: str
    # A pool, or parallelism, has a size once an operator has set one.
    size: int | None = None
    description: str = ""
    # A gate that is off has no limit, and does not count its holders.
    is_off: bool = False
    # Parallelism has this flag while the whole stack is on hold.
    is_held: bool = False
    # After a resize, a waiter may be too large for the gate, and yet have smaller tasks that fit.
    was_resized: bool = False
    # Each run's slots are under "dag_id#run_id".
    holders: dict[str, int] = {}
    # So many runs wait. Each has a `Waiter` for its task of highest priority.
    waiting: int = 0

    @classmethod
    def found_in(cls, found: Snapshot, name: str) -> "Gate":
        return found.record(cls, gate_key(name)) or cls(name=name)

    @property
    def key(self) -> Key:
        return gate_key(self.name)

    @property
    def used(self) -> int:
        return sum(self.holders.values())

    @property
    def exists(self) -> bool:
        """Whether the pool exists. A deleted pool keeps its item."""
        return self.size is not None or self.is_off or self.name in DEFAULT_SIZES

    @property
    def is_set_by_operators(self) -> bool:
        return self.name == PARALLELISM or self.name.startswith(POOL_PREFIX)

    @property
    def own_limit(self) -> int | None:
        """None for no limit. A pool that does not exist has no slots."""
        if self.is_held or self.is_off:
            return 0 if self.is_held else None
        return DEFAULT_SIZES.get(self.name, 0) if self.size is None else self.size

    def limit_for(self, claim: Claim) -> int | None:
        return self.own_limit if claim.limit is None else claim.limit

    def has_room(self, limit: int) -> bool:
        return self.used + self.waiting < limit

    def call_waiters(self, at: datetime) -> None:
        """Call this after a change that may have made room, and send the gate a wake too."""
        self.due_at = (self.due_at or at) if self.waiting else None


class WaitPosition(Document):
    """Where a run stands among a gate's waiters, and how many slots it needs."""

    rank: str
    slots: int = 1


class Waiter(Record):
    """A run in a gate's queue. It is written unread, guarded by the gate in the same transaction."""

    gate: str
    run: Key
    place: WaitPosition
    # A run whose step keeps failing is set aside until then, so that it holds up no other.
    aside_until: Instant | None = None

    @property
    def key(self) -> Key:
        owner = part(self.gate) + ("#aside" if self.aside_until else "")
        return Key(Kind.WAITER, owner, f"{self.place.rank}#{digest(*self.run, length=12)}")

    @property
    def due(self) -> Due | None:
        return Due(self.aside_until) if self.aside_until else None

    def remove(self) -> Write:
        return Write(self.key, None, deletes=True)


def read_gate(db: Tables, name: str) -> Gate:
    return Gate.found_in(db.read([gate_key(name)]), name)


def waiters_of(db: Tables, gate: Gate) -> Iterator[Waiter]:
    """The waiters in order, without those that need more than the whole gate and would block it for ever."""
    limit = gate.own_limit if gate.is_set_by_operators else None
    if not gate.waiting or limit == 0:
        return
    low, size = "", FIRST_PAGE
    while True:
        items = list(db.items(Kind.WAITER, part(gate.name), low, limit=size))
        yield from (
            each for each in map(Waiter.from_item, items) if limit is None or each.place.slots <= limit
        )
        if len(items) < size:
            return
        low, size = items[-1].sk + "\0", min(4 * size, LONGEST_PAGE)


def oversize_waiters(db: Tables, gate: Gate) -> list[Waiter]:
    limit = gate.own_limit
    waiters = db.records(Waiter, Kind.WAITER, part(gate.name)) if limit else ()
    return [waiter for waiter in waiters if limit and waiter.place.slots > limit]
