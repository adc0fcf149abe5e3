"""Spreading a gate over shards when steps race for it, and folding it back when they no longer do.

A scheduler that loses three races for it *spreads* it over 16 shards, and doubles them, up to 256, while
nearly all are written four times a second. The gate's check folds quiet shards back in.
"""

from datetime import datetime, timedelta

from stillair.fault_points import fault_point
from stillair.records.gates import Gate, Shard, read_gate, read_shards, shard_key
from stillair.rules.known import Known
from stillair.rules.plan import Log, Plan

# A gate gets so many shards at first, and loses so many at a time.
FIRST_SHARDS = 16
MOST_SHARDS = 256
# With the gate, these fit in one transaction.
ADDED_AT_ONCE = 96
# When nearly every shard was written this lately, about one write in ten meets another.
BUSY_WITHIN, BUSY_SHARE = timedelta(seconds=0.25), 0.9
QUIET_WITHIN, QUIET_SHARE = timedelta(seconds=1), 0.25


def plan_spread(known: Known, name: str) -> Plan:
    """Give a gate its first shards or, if those that it has are busy, twice as many."""
    plan, gate = Plan(), read_gate(known.db, name)
    if gate.shards == MOST_SHARDS:
        return plan
    if gate.shards and _share_written(read_shards(known.db, gate), known.now - BUSY_WITHIN) < BUSY_SHARE:
        return plan
    added = min(gate.shards or FIRST_SHARDS, ADDED_AT_ONCE, MOST_SHARDS - gate.shards)
    shards = [Shard(shard_key(name, gate.shards + number)) for number in range(added)]
    if gate.waiting > 0 and not gate.shards:
        gate.full_since = known.now
        plan.wake(gate.key)
    gate.stop_listing()
    gate.shards, gate.due_at = gate.shards + added, gate.due_at or known.next_check
    plan.commit(gate.save(), *(shard.create() for shard in shards))
    plan.is_contested = True
    plan.logs.append(_log(gate, "A busy limit was spread over more items", "gate_spread"))
    return plan


def plan_fold(known: Known, name: str) -> Plan:
    """At a spread gate's check, take away shards for as long as they are quiet."""
    plan, gate = Plan(), read_gate(known.db, name)
    shards = read_shards(known.db, gate)
    if not shards:
        return plan
    if _share_written(shards, known.now - QUIET_WITHIN) >= QUIET_SHARE:
        gate.due_at = known.next_check
        plan.commit(gate.save())
        return plan
    gate.collect(shards)
    folded = shards[-FIRST_SHARDS:]
    for shard in folded:
        _absorb(gate, shard)
    gate.shards -= len(folded)
    if not gate.shards:
        gate.full_since = gate.granting_until = gate.due_at = None
        gate.call_waiters(known.next_check)
        plan.logs.append(_log(gate, "A limit is in one item again", "gate_folded"))
    plan.commit(gate.save(), *(shard.delete() for shard in folded))
    plan.decides_again = True
    return plan


@fault_point("counts_of_a_folded_shard")
def _absorb(gate: Gate, shard: Shard) -> None:
    gate.absorb(shard)


def _share_written(shards: list[Shard], since: datetime) -> float:
    return sum(each.written_at is not None and each.written_at >= since for each in shards) / len(shards)


def _log(gate: Gate, message: str, action: str) -> Log:
    return Log("info", message, action, {"gate": gate.name, "shards": gate.shards})
