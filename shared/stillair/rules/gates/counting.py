"""The gates that one transaction changes, and the items to which those changes go.

A step works on each gate as if it were one item. For a spread gate, the slots that it needs are first drawn
from shards, and at the end the difference goes to one shard, chosen by chance. Slots only ever move, within a
transaction, between a gate, its shards and the runs. So the limit is exact, whichever shards are read.

While a spread gate has room, a step whose shard is short takes half of another's slots, and a run that must
wait marks the gate as full. While it is full, a step keeps its own slots unless a better waiter stands
there, and what it gives back is added to a shard's count of returned slots. Every step reads the gate's own
item, so a hold or a new size applies at once, but hardly any writes it.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stillair.fault_points import fault_point
from stillair.records.gates import (
    FIRST_PAGE,
    Gate,
    Shard,
    Waiter,
    gate_key,
    read_gate,
    read_shards,
    shard_key,
    waiters_of,
)
from stillair.records.items import Write
from stillair.records.keys import Key
from stillair.rules.known import Known

# A run's step draws on no more shards than this, besides one of its own at each gate. Past that it waits.
SHARDS_PER_STEP = 8
# When its own shard is short, a step looks in so many more before it takes from the gate's item.
NEAR_SHARDS = 4
COUNTS = {"unlisted", "waiting"}


class Gates:
    def __init__(self, known: Known, most_shards: int = SHARDS_PER_STEP, page: int = FIRST_PAGE) -> None:
        self._known, self._most_shards, self._page = known, most_shards, page
        self._gates: dict[str, Gate] = {}
        self._as_read: dict[str, Gate] = {}
        self._changed: dict[str, Gate] = {}
        # By gate: the slots that have been drawn from each shard, and the limit that they were wanted for.
        self._drawn: dict[str, Counter[Key]] = defaultdict(Counter)
        self._limits: dict[str, int] = {}
        # By gate and run: the places that this transaction gives, or None where it takes one away.
        self._places: dict[str, dict[Key, Waiter | None]] = defaultdict(dict)

    def __getitem__(self, name: str) -> Gate:
        return self._gates[name]

    def is_read(self, name: str) -> bool:
        return gate_key(name) in self._known.items

    def read(self, names: Sequence[str], likely_next: Iterable[str] = ()) -> None:
        if unread := [name for name in names if not self.is_read(name)]:
            self._known.db.read(map(gate_key, [*unread, *likely_next]))
        for name in (name for name in names if name not in self._gates):
            self._gates[name] = read_gate(self._known.db, name)
            self._as_read[name] = self._gates[name].model_copy()

    def note_change(self, gate: Gate) -> None:
        self._changed[gate.name] = gate

    def move_waiter(self, gate: Gate, run: Key, place: Waiter | None) -> None:
        self._places[gate.name][run] = place

    @fault_point("order_of_a_grant")
    def waiters(self, gate: Gate) -> Iterator[Waiter]:
        """The waiters in order, as they will stand after this transaction."""
        places = self._places[gate.name]
        stored = (each for each in waiters_of(self._known.db, gate, self._page) if each.run not in places)
        moved = (each for each in places.values() if each and gate.can_ever_admit(each.place))
        return heapq.merge(stored, sorted(moved, key=_order), key=_order)

    @property
    def shards_drawn_on(self) -> int:
        return sum(len(drawn.keys() - {self._own_shard(name)}) for name, drawn in self._drawn.items())

    @property
    def most_writes(self) -> int:
        return 2 * len(self._gates) + self.shards_drawn_on

    def read_near_shards(self, name: str) -> None:
        self.read([name])
        if (gate := self._gates[name]).shards and not gate.full_since:
            read_shards(self._known.db, gate, self._around(gate)[: 1 + NEAR_SHARDS])

    def find_room(self, gate: Gate, wanted: int, limit: int) -> None:
        """Draw on a spread gate's shards, so that it can count `wanted` slots as used, if there are any."""
        if not gate.shards or gate.full_since:
            return
        self._limits[gate.name], before, around = limit, gate.used, self._around(gate)
        # Up to what it had given out already, the gate's own item need not be written.
        unwritten = min(limit, self._as_read[gate.name].used)
        for numbers, ceiling in (
            (around[:1], unwritten),
            (around[: 1 + NEAR_SHARDS], unwritten),
            (around, limit),
        ):
            if (lacking := wanted - (before - gate.used) - ceiling) > 0:
                self.draw(gate, read_shards(self._known.db, gate, numbers), lacking)

    def draw(self, gate: Gate, shards: Iterable[Shard], lacking: int | None = None) -> int:
        """Move free slots from shards to the gate: what is lacking, or else all. Returns how many."""
        drawn, total = self._drawn[gate.name], 0
        for shard in sorted(shards, key=lambda each: drawn[each.key] - each.free):
            left, is_own = shard.free - drawn[shard.key], shard.key == self._own_shard(gate.name)
            if not left or (lacking is not None and total >= lacking):
                break
            if is_own or shard.key in drawn or self.shards_drawn_on < self._most_shards:
                # Taking half evens the shards out, so that the next steps find slots in their own.
                slots = left if lacking is None else min(left, max(lacking - total, left // 2))
                drawn[shard.key] += slots
                total += slots
        gate.unlisted -= total
        return total

    def writes(self, whole: str | None = None) -> list[Write]:
        """The gate that `whole` names keeps what was drawn for it in its own item."""
        return [
            write for name, gate in self._changed.items() for write in self._writes_of(gate, name == whole)
        ]

    def _writes_of(self, gate: Gate, is_whole: bool) -> list[Write]:
        if not gate.shards:
            return [gate.save()]
        as_read, own = self._as_read[gate.name], self._own_shard(gate.name)
        free = {key: -slots for key, slots in self._drawn[gate.name].items()}
        if is_whole or self._needs_its_item(gate):
            lent = 0 if gate.full_since else max(0, self._limits.get(gate.name, 0) - gate.used) // 2
            gate.unlisted += lent
            free[own] = free.get(own, 0) + lent
            return [gate.save(), *self._additions(free)]
        spare = as_read.unlisted - gate.unlisted
        returned, kept = (spare, 0) if gate.full_since else (0, spare)
        counts = free.pop(own, 0) + kept, returned, gate.waiting - as_read.waiting
        return [*self._additions(free), *([Shard(own).add(self._known.now, *counts)] if any(counts) else [])]

    @fault_point("slots_of_a_spread_gate")
    def _needs_its_item(self, gate: Gate) -> bool:
        as_read = self._as_read[gate.name]
        # A gate that has been made smaller must get its slots back for good, or another run could take them.
        is_overdrawn = as_read.used > self._limits.get(gate.name, as_read.used)
        has_more_than_counts = gate.model_dump(exclude=COUNTS) != as_read.model_dump(exclude=COUNTS)
        return gate.unlisted > as_read.unlisted or is_overdrawn or has_more_than_counts

    def _additions(self, free: dict[Key, int]) -> list[Write]:
        return [Shard(key).add(self._known.now, free=slots) for key, slots in free.items() if slots]

    def _around(self, gate: Gate) -> list[int]:
        """The numbers of the gate's shards, from this transaction's own."""
        own = self._own_number(gate)
        return [*range(own, gate.shards), *range(own)]

    def _own_number(self, gate: Gate) -> int:
        return int(self._known.token, 16) % gate.shards

    def _own_shard(self, name: str) -> Key:
        return shard_key(name, self._own_number(self._gates[name]))


def _order(waiter: Waiter) -> str:
    return waiter.key.name
