"""Deliberate faults in the product, to show that the simulation can fail. `make sim-breakages` runs them.

Each is called in place of the function that has `@fault_point` with its name, and is given that function.

They are applied to a copy of the library, and in the product the decorator does nothing. The Fargate seeds
look for the six in the launcher, and `python -m tests.simulation gates N` for the three in a spread gate.
"""

from dataclasses import replace
from functools import partial
from itertools import chain, islice

from stillair.engine.ranges import Ranges
from stillair.records.items import Item
from tests.simulation.busy_gates import simulate_busy_gates
from tests.simulation.fargate.seeds import simulate_fargate
from tests.simulation.releases import TINY_THRESHOLDS, Release
from tests.simulation.seeds import simulate


def _gives(value):
    return lambda *_: value


def _claims_a_running_job_too(claim, job, *args):
    write, is_running = claim(job, *args), (Item.state == "running") & (Item.attempt == job.attempt)
    return replace(write, condition=write.condition | is_running)


def _claims_as_if_never_tried(with_claim, queuing, _, *args):
    write, item = with_claim(queuing, None, *args)
    return replace(write, condition=queuing.condition), item


def _waits_for_one_upstream_task(decide, rule, tally, needs):
    return decide(rule, tally, needs._replace(direct=tally.finished.direct or needs.direct))


def _writes_the_body_alone(call_for_review, *args):
    write = call_for_review(*args)
    return replace(write, actions=write.actions[:1])


def _leaves_the_gate_unwritten(needs_its_item, gates, gate):
    return gate.full_since != gates._as_read[gate.name].full_since


def _overlooks_the_first_waiter(waiters, gates, gate):
    first_two = list(islice(rest := waiters(gates, gate), 2))
    return chain(first_two[-1:] if gate.shards else first_two, rest)


def _overlooks_what_was_removed(difference, base, pieces):
    """Two slices of the base that have nothing between them become one."""
    parts = []
    for part in difference(base, pieces):
        if parts and isinstance(part, list) and isinstance(parts[-1], list) and parts[-1][1] < part[0]:
            parts[-1][1] = part[1]
        else:
            parts.append(part)
    return parts


FAULTS = {
    "write_condition": lambda save, record: replace(save(record), condition=None),
    "attempt_check": lambda _, job, state: Item.state == state.value,
    "claim_condition": _claims_a_running_job_too,
    "stop_by_own_clock": _gives(float("inf")),
    "due_time": lambda due, run: due(run.model_copy(update={"check_at": None})),
    "slot_release": lambda note, slots, gate, count: count and note(slots, gate, count),
    "limit_check": lambda has_turn, slots, claim, limit, rank: has_turn(slots, claim, limit + 1, rank),
    "slots_of_a_spread_gate": _leaves_the_gate_unwritten,
    "counts_of_a_folded_shard": lambda absorb, gate, shard: absorb(gate, replace(shard, waiting=0)),
    "order_of_a_grant": _overlooks_the_first_waiter,
    "tries_of_a_kept_task": _claims_as_if_never_tried,
    "race_for_a_workers_step": lambda commit, step, settings: commit(step, settings) or bool(step._kept),
    "settings_of_a_workers_step": lambda current, store, sent: current(store, sent) and store.monitoring,
    "event_due_time": _gives(None),
    "tasks_beside_a_clear": _gives(()),
    "events_of_a_cleared_success": _gives([]),
    "due_time_of_a_notice": _gives(None),
    "order_of_a_refresh": _gives(False),
    "due_time_of_a_review": _writes_the_body_alone,
    "timer_of_a_deadline": _gives(None),
    "trigger_rule": _waits_for_one_upstream_task,
    "stop_after_a_failure": _gives(None),
    "pause_after_failures": _gives(None),
    "dates_of_a_task": lambda outcome, progress: outcome(progress.model_copy(update={"stranded": Ranges()})),
    "expiry_of_a_waiting_event": _gives(False),
    "difference_from_a_base": _overlooks_what_was_removed,
    "timers_in_pages": _gives(None),
    "launch_token": lambda token, fargate, request: token(fargate, [request, fargate._store.runtime.token()]),
    "launch_without_an_answer": _gives(True),
    "launch_note_condition": lambda *_: Item.pk.exists(),
    "launch_that_stopped": _gives(True),
    "launch_waiting_for_capacity": _gives(False),
    "launch_after_false_starts": _gives(True),
    "why_naming_only_missing_keys": lambda _, need: list(need.window),
    "why_seeing_a_full_limit": lambda fits, gate, _, size: fits(gate, 0, size),
    "why_making_room": lambda size, gate, demands, unread: size(gate, demands, unread) - sum(demands),
    "why_sending_the_right_key": lambda send, purpose, asset, key: send(purpose, asset, key and f"{key}0"),
}

# Only a large run would meet these.
OF_SIZE = ("difference_from_a_base", "timers_in_pages")
BREAKAGES = {
    name: Release(f"stillair_without_{name}", TINY_THRESHOLDS * (name in OF_SIZE), {name: each})
    for name, each in FAULTS.items()
}
OF_WHY = [name for name in BREAKAGES if name.startswith("why_")]
OF_FARGATE = [name for name in BREAKAGES if name.startswith("launch_")]
OF_BUSY_GATES = ("slots_of_a_spread_gate", "counts_of_a_folded_shard", "order_of_a_grant")
# The breakages that the usual seeds do not look for.
FAMILIES = dict.fromkeys(OF_FARGATE, simulate_fargate) | dict.fromkeys(OF_BUSY_GATES, simulate_busy_gates)


def first_to_notice(name, seeds=500):
    judge = FAMILIES.get(name) or partial(simulate, asks_why=name in OF_WHY)
    verdicts = (judge(seed, BREAKAGES[name]) for seed in range(seeds))
    # A seed that fails anyway shows nothing.
    return next((each for each in verdicts if each.failures and not judge(each.seed).failures), None)
