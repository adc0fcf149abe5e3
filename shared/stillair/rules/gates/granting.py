"""Admitting the waiters of a spread gate: by priority, and many in one transaction.

Each look collects the slots that runs have returned to the shards, and takes the steps of the front waiters
for as long as they fit. Every run that returns a slot wakes the gate, so looks would race. A scheduler that
finds much to do therefore sets `granting_until`, and looks again and again while it admits anyone. Runs that
see that time send no wake. If that scheduler dies, the time passes, and the next wake or check goes on.

A grant takes the steps of up to 24 waiters, under a lease of 5 s. The counts of returned slots only rise,
so it writes no shard, and races with no run that ends.

A step can land after the gate has filled, emptied or lost its lease, and then sends no wake although one is
needed. So the gate looks again 1 s after each such change. A step that has taken over half of that reads
the gate again once it has landed, and wakes it if it has changed.
"""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import accumulate, islice
from typing import Any

from stillair.engine.claims import DEFAULT_SIZES
from stillair.records.dags import DagHead, dag_key
from stillair.records.gates import LOOK_AGAIN_AFTER, Gate, Shard, Waiter, gate_key, read_shards
from stillair.records.items import ITEMS_PER_TRANSACTION, Write
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.rules.gates.counting import Gates
from stillair.rules.known import Known, read_ahead
from stillair.rules.plan import Plan
from stillair.rules.runs.advance import RunPlan, plan_run
from stillair.rules.runs.slots import fits

# A run of one task takes three of a transaction's items. The rest are for gates and their shards.
RUNS_PER_GRANT = 24
SHARDS_PER_GRANT = 20
WAITERS_READ = RUNS_PER_GRANT + 1
# Each run is parsed again after every read, so large ones would hold up the others.
RUN_BYTES_PER_GRANT = 1_000_000
GRANTING_LASTS = timedelta(seconds=5)


@dataclass
class GrantPlan(Plan):
    # The steps that the transaction holds, by run.
    steps: dict[Key, RunPlan] = field(default_factory=dict)
    # This waiter has room, but its step cannot share a transaction.
    steps_alone: Waiter | None = None


class _DoesNotFitError(Exception):
    """The last step cannot join the transaction. It has changed the gates, so the rest are decided again."""


def plan_grants(
    known: Known, name: str, wake: Wake, lost_races: int = 0, most: int = RUNS_PER_GRANT
) -> GrantPlan:
    """With `most` at 0, the slots are only collected, and the front waiter is left to step alone."""
    grant = _Grant(known, name, wake, lost_races)
    try:
        return grant.decide(most)
    except _DoesNotFitError:
        return plan_grants(known, name, wake, lost_races, len(grant.plan.steps))


class _Grant:
    def __init__(self, known: Known, name: str, wake: Wake, lost_races: int) -> None:
        self.plan = GrantPlan()
        self._known, self._wake, self._lost_races = known, wake, lost_races
        self._gates = Gates(known, SHARDS_PER_GRANT, page=WAITERS_READ)
        self._gates.read([name])
        self._gate: Gate = self._gates[name]
        self._as_read = self._gate.model_copy()
        self._limit = self._gate.known_limit
        self._writes: list[Write] = []
        # Slots or waiters are left for another look.
        self._has_more = False

    def decide(self, most: int) -> GrantPlan:
        gate, now = self._gate, self._known.now
        if not gate.shards or (gate.is_being_granted(now) and self._wake.poll != "keep"):
            return self.plan
        shards = read_shards(self._known.db, gate)
        in_shards, freed = sum(shard.waiting for shard in shards), gate.collect(shards)
        if gate.waiting + in_shards > 0:
            # A command can fill a gate too, and its clock may be ahead.
            gate.full_since = min(gate.full_since or now, now)
            freed += self._draw(shards)
            # The steps must not wake the gate, since this look goes on to the next waiter.
            gate.granting_until = now + GRANTING_LASTS
            self._admit(most, freed)
        if gate.waiting + in_shards <= 0:
            gate.full_since = None
        self._go_on_or_stop()
        if self.plan.steps or gate.to_json() != self._as_read.to_json():
            self._gates.note_change(gate)
        if writes := [*self._gates.writes(whole=gate.name), *self._writes]:
            self.plan.commit(*writes)
        return self.plan

    def _draw(self, shards: list[Shard]) -> int:
        """Slots lie free in shards from before the gate was full."""
        drawn = self._gates.draw(self._gate, shards)
        self._has_more = drawn < sum(shard.free for shard in shards)
        return drawn

    def _admit(self, most: int, freed: int) -> None:
        gate, steps = self._gate, self.plan.steps
        room = (most + 1 if gate.is_off else freed + 1) if self._limit is None else self._limit - gate.used
        if room <= 0:
            return
        read = self._read_runs([waiter.run for waiter in islice(self._gates.waiters(gate), min(room, most))])
        while (front := self._front_with_room()) and front.run not in steps:
            later = (partial(self._try_apart, key) for key in read if key not in steps and key != front.run)
            if front.run not in read or not read_ahead(partial(self._take_step, front.run), later):
                self._has_more |= bool(steps)
                self.plan.steps_alone = None if steps else front
                return
        # A run that gave way to those after it is at the front again.
        self._has_more |= front is not None and front.run != next(reversed(steps))

    def _front_with_room(self) -> Waiter | None:
        front = next(self._gates.waiters(self._gate), None)
        return front if front and fits(self._gate.used, front.place.slots, self._limit) else None

    def _read_runs(self, keys: list[Key]) -> list[Key]:
        """Read what the steps are likely to need, in two rounds. Returns as many runs as are small enough."""
        if not keys:
            return []
        known, heads = self._known, [dag_key(key.owner) for key in keys]
        found = known.db.read([*keys, *heads, *map(gate_key, DEFAULT_SIZES)])
        graphs = {head.version.dag_hash for head in known.db.get_all(DagHead, list(dict.fromkeys(heads)))}
        shards = (partial(self._gates.read_near_shards, each) for each in DEFAULT_SIZES)
        look_ups: list[Any] = [*(partial(known.graph, each) for each in sorted(graphs)), *shards]
        known.parallel(look_ups)
        sizes = accumulate(len(found[key].body.encode()) if key in found else 0 for key in keys)
        return [key for key, size in zip(keys, sizes, strict=True) if size <= RUN_BYTES_PER_GRANT]

    def _try_apart(self, key: Key) -> None:
        """This only finds out what the run's step would read."""
        plan_run(self._known, Wake(key=key), gates=Gates(self._known, page=WAITERS_READ))

    def _take_step(self, key: Key) -> bool:
        plan, step = self.plan, plan_run(self._known, Wake(key=key), gates=self._gates)
        if step.decides_again:  # The step has yet to touch a gate.
            return False
        writes = [*self._writes, *(write for each in step.transactions for write in each)]
        has_repeats = len({write.key for write in writes}) < len(writes)
        if has_repeats or len(writes) + self._gates.most_writes > ITEMS_PER_TRANSACTION:
            raise _DoesNotFitError
        self._writes, plan.steps[key] = writes, step
        plan.uploads |= step.uploads
        plan.logs += step.logs
        plan.wakes += step.wakes
        plan.messages += step.messages
        plan.job_moves += step.job_moves
        return True

    def _go_on_or_stop(self) -> None:
        gate, plan, now = self._gate, self.plan, self._known.now
        admitted = sum(bool(step.transactions) for step in plan.steps.values())
        was_ours = self._wake.poll == "keep"
        pays = admitted > 1 or (admitted and (was_ours or self._lost_races))
        # A wake that was requeued for lack of time is dropped after a few hops, so it must not be relied on.
        goes_on = pays and gate.full_since is not None and not self._wake.hops
        gate.granting_until = now + GRANTING_LASTS if goes_on else None
        if goes_on or was_ours or self._has_more:
            plan.wakes.append(Wake(key=gate.key, poll="keep" if goes_on else None))
        has_just_filled = gate.full_since is not None and gate.full_since + LOOK_AGAIN_AFTER > now
        has_emptied = self._as_read.full_since is not None and gate.full_since is None
        has_room_over = gate.full_since is not None and gate.used < self._as_read.used
        if not goes_on and (self._as_read.granting_until or has_just_filled or has_emptied or has_room_over):
            plan.set_timer(gate.key, now + LOOK_AGAIN_AFTER, now)
