"""One run's dealings with gates during one step. A gate counts the slots of a pool or of another limit.

The run says what it holds and where it waits, and the gates are brought into line in the transaction that
moves the run. So a slot can be neither leaked nor given back twice, and one that passes from a task to
its successor costs no write. A run takes a slot only when no better waiter stands at the gate. Whoever
leaves room wakes the front waiter, which takes the slot or leaves, and wakes the next. At a gate that is
spread it wakes the gate instead, for `rules/gates/granting.py`.

The default pool has an item of its own instead of sharing `parallelism`'s. That costs one more item in a
transaction that changes both, and keeps one mechanism.

A waiter whose step keeps failing is set aside, so that it holds up no other, and is tried again each
minute.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

from stillair.engine.claims import PARALLELISM, Claim, rank
from stillair.fault_points import fault_point
from stillair.records.gates import Gate, Waiter, WaitPosition
from stillair.records.items import Write
from stillair.records.jobs import task_owner
from stillair.records.keys import Key
from stillair.records.runs import Run
from stillair.rules.gates.counting import Gates
from stillair.rules.known import Known

V = TypeVar("V")

# The gate, one of its shards, the run's old place and its new one.
ITEMS_PER_GATE = 4


def run_claim(run: Run, max_active_runs: int) -> Claim:
    return Claim(run.gate, limit=run.backfill.max_active_runs if run.backfill else max_active_runs)


def limit_of(gate: Gate, claim: Claim, latest_limits: Mapping[str, int]) -> int | None:
    """Runs of different versions share a DAG's gates, so the latest version's limits hold for all."""
    return latest_limits.get(claim.gate, gate.limit_for(claim))


def fits(used: int, slots: int, limit: int | None) -> bool:
    return limit is None or used + slots <= limit


def goes_first(own_rank: str, other_rank: str) -> bool:
    """Of two with the same rank, the one whose run is being looked at goes first."""
    return own_rank <= other_rank


def is_kept_for(front: Waiter, own_rank: str, used: int, limit: int) -> bool:
    """For `why`: whether a gate's free slots stay free for a front waiter that needs more."""
    return goes_first(front.place.rank, own_rank) and not fits(used, front.place.slots, limit)


class Slots:
    def __init__(
        self,
        known: Known,
        run: Run,
        latest_limits: Mapping[str, int] | None = None,
        shared: Gates | None = None,
    ) -> None:
        """Steps that are committed together have `shared` gates, which their maker writes."""
        self._latest_limits = latest_limits or {}
        self._known = known
        self._run = run
        self._holder = task_owner(run.facts.dag_id, run.facts.run_id)
        self._gates, self._is_shared = shared or Gates(known), shared is not None
        self._limits: dict[str, int | None] = {}
        self._fronts: dict[str, Waiter | None] = {}
        # By gate: what the run is to hold after this step, and where it is to wait.
        self._holds: Counter[str] = Counter()
        self._waits: dict[str, WaitPosition] = {}
        # The gates at which no lesser task may pass the one that waits, and those with a slot newly taken.
        self._blocked: set[str] = set()
        self._taken: set[str] = set()
        # The gates at which this step has changed what the run holds or waits for.
        self._moved: set[str] = set()
        # Filled by `writes`: who to wake after the commit, and whether gates are left for another step.
        self.to_wake: list[Key] = []
        self.has_more = False

    def keep(self, claims: Sequence[Claim]) -> None:
        """Go on holding these. What is not kept or taken is given back."""
        self._read([claim.gate for claim in claims if claim.gate not in self._run.holds])
        for claim in claims:
            if claim.gate in self._run.holds or self._limit(claim) is not None:
                self._holds[claim.gate] += claim.slots

    def let_go(self, gate: str) -> None:
        del self._holds[gate]

    def keep_places(self) -> None:
        """For a step that did not get round to all of its ready tasks."""
        self._waits = self._run.waits | self._waits

    def try_take(self, claims: Sequence[Claim], priority: int) -> bool:
        """Take all of the claims' slots, or none and a place among the waiters."""
        own_rank = rank(priority, self._run.facts.run_after)
        self._read([claim.gate for claim in claims])
        limited = [(claim, limit) for claim in claims if (limit := self._limit(claim)) is not None]
        looked_at = self._worth_a_look(limited)
        self._known.parallel([partial(self._find_room, *each) for each in looked_at])
        for claim, limit in looked_at:
            if claim.gate in self._blocked or not self._has_turn(claim, limit, own_rank):
                self._wait(claim, limit, own_rank)
                if claim.gate == PARALLELISM:
                    # The run keeps its place at its pool too. Otherwise the pool's next waiter would be
                    # woken, only to be blocked by `parallelism` as well.
                    for narrower, narrower_limit in limited:
                        if narrower.gate in self._run.waits:
                            self._wait(narrower, narrower_limit, own_rank)
                return False
        for claim, _ in limited:
            self._holds[claim.gate] += claim.slots
            self._taken.add(claim.gate)
            self._note_move(claim.gate)
        return True

    @property
    def items_to_write(self) -> int:
        return ITEMS_PER_GATE * len(self._moved) + self._other_shards

    def writes(self, room: int) -> list[Write]:
        """Update the run's own record of its gates, and give the writes that must go with it."""
        run = self._run
        names = {*run.holds, *run.waits, *self._holds, *self._waits}
        changed = sorted(filter(self._differs, names), key=lambda name: (name not in self._taken, name))
        most = (room - self._other_shards) // ITEMS_PER_GATE
        self.has_more, changed = len(changed) > most, changed[:most]
        assert not any(map(self._differs, self._taken - set(changed))), (
            "A slot was taken with no room to say so."
        )
        self._read(changed)
        self._read(unchanged := sorted(filter(self._gates.is_read, run.waits.keys() - changed)))
        quiet = [self._gates[name] for name in (*changed, *unchanged) if not self._gates[name].shards]
        due = [gate for gate in quiet if gate.name in unchanged and gate.due_at]
        # Before any gate is changed, since the count of its waiters tells whether it has others.
        self._known.parallel(
            [partial(self._front, gate) for gate in quiet if gate.name in changed or gate.due_at]
        )
        writes = [write for name in changed for write in self._update_gate(self._gates[name])]
        for gate in due[: most - len(changed)]:
            # The run was woken for room that is gone, or that it cannot use.
            if not self._call_front(gate):
                self._gates.note_change(gate)
        return writes if self._is_shared else [*self._gates.writes(), *writes]

    @property
    def _other_shards(self) -> int:
        return 0 if self._is_shared else self._gates.shards_drawn_on

    def _worth_a_look(self, limited: list[tuple[Claim, int]]) -> list[tuple[Claim, int]]:
        """Where one spread gate is known to be full, no other's shards are read to see whether it is too."""
        gates = [(self._gates[claim.gate], claim, limit) for claim, limit in limited]
        if all(fits(self._used(gate), claim.slots, limit) for gate, claim, limit in gates if gate.full_since):
            return limited
        return [(claim, limit) for gate, claim, limit in gates if gate.full_since or not gate.shards]

    def _find_room(self, claim: Claim, limit: int) -> None:
        if (gate := self._gates[claim.gate]).shards and fits(0, claim.slots, limit):
            self._gates.find_room(gate, self._used(gate) + claim.slots, limit)

    @fault_point("limit_check")
    def _has_turn(self, claim: Claim, limit: int, own_rank: str) -> bool:
        gate = self._gates[claim.gate]
        if not fits(self._used(gate), claim.slots, limit):
            return False
        front = self._front(gate)
        return front is None or goes_first(own_rank, front.place.rank)

    def _wait(self, claim: Claim, limit: int, own_rank: str) -> None:
        if claim.gate in self._blocked:
            return
        place = WaitPosition(rank=own_rank, slots=claim.slots)
        if fits(0, claim.slots, limit):
            self._blocked.add(claim.gate)
            self._waits[claim.gate] = place
        else:
            # The task cannot fit until the gate is resized, so it holds up none of the run's other tasks.
            self._waits.setdefault(claim.gate, place)
        self._note_move(claim.gate)

    def _note_move(self, name: str) -> None:
        (self._moved.add if self._differs(name) else self._moved.discard)(name)

    def _update_gate(self, gate: Gate) -> list[Write]:
        run, name = self._run, gate.name
        slots, old, new = self._holds[name], run.waits.get(name), self._waits.get(name)
        makes_way = old is not None or slots < run.holds.get(name, 0)
        self._note_holder(gate, slots)
        gate.waiting += (new is not None) - (old is not None)
        run.holds, run.waits = _with(run.holds, name, slots), _with(run.waits, name, new)
        self._gates.note_change(gate)
        if gate.shards:
            self._call_gate(gate, new is not None, makes_way)
        else:
            self._call_front(gate)
        if old == new:
            return []
        waiter = Waiter(gate=name, run=run.key, place=new) if new else None
        self._gates.move_waiter(gate, run.key, waiter)
        writes = [waiter.put()] if waiter else []
        if old and not (new and new.rank == old.rank):
            writes.append(Waiter(gate=name, run=run.key, place=old).remove())
        return writes

    @fault_point("slot_release")
    def _note_holder(self, gate: Gate, slots: int) -> None:
        gate.hold(self._holder, self._run.holds.get(gate.name, 0), slots)

    def _call_gate(self, gate: Gate, is_waiting: bool, makes_way: bool) -> None:
        """A spread gate is always due, in case this wake is lost."""
        has_filled = is_waiting and gate.full_since is None
        if has_filled:
            gate.full_since = self._known.now
        if gate.full_since and (has_filled or makes_way) and not gate.is_being_granted(self._known.now):
            self.to_wake.append(gate.key)

    def _call_front(self, gate: Gate) -> bool:
        """Wake the front waiter if it has room. The gate is then due, in case that wake is lost."""
        front, own = self._front(gate), self._waits.get(gate.name)
        # If this step only gave slots back to a DAG's own gate, the limit is left to the waiter to check.
        limit = gate.own_limit if gate.is_set_by_operators else self._limits.get(gate.name)
        is_outranked = front and own and gate.name in self._blocked and goes_first(own.rank, front.place.rank)
        if front is None or is_outranked or not fits(self._used(gate), front.place.slots, limit):
            gate.due_at = gate.due_at if gate.was_resized else None
            return False
        gate.due_at = gate.due_at or self._known.next_check
        self.to_wake.append(front.run)
        return True

    def _differs(self, name: str) -> bool:
        run = self._run
        return (self._holds[name], self._waits.get(name)) != (run.holds.get(name, 0), run.waits.get(name))

    def _used(self, gate: Gate) -> int:
        return gate.used - self._run.holds.get(gate.name, 0) + self._holds[gate.name]

    def _front(self, gate: Gate) -> Waiter | None:
        """The best waiter but this run."""
        if gate.name not in self._fronts:
            if gate.shards and not gate.full_since and gate.name in self._run.waits:
                # This run began to wait just as the gate emptied, unseen by it, and so may have others.
                gate = gate.model_copy(update={"full_since": self._known.now})
            others = (waiter for waiter in self._gates.waiters(gate) if waiter.run != self._run.key)
            has_others = gate.shards or gate.waiting > (gate.name in self._run.waits)
            self._fronts[gate.name] = next(others, None) if has_others else None
        return self._fronts[gate.name]

    def _limit(self, claim: Claim) -> int | None:
        self._limits[claim.gate] = limit_of(self._gates[claim.gate], claim, self._latest_limits)
        return self._limits[claim.gate]

    def _read(self, names: Sequence[str]) -> None:
        self._gates.read(names, likely_next=[*[PARALLELISM] * self._run.has_slot, *self._run.waits])


def _with(mapping: dict[str, V], name: str, value: V | None) -> dict[str, V]:
    """A copy with that entry or, for an empty value, without it."""
    others = {key: each for key, each in mapping.items() if key != name}
    return others | {name: value} if value else others
