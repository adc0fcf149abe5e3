"""Deliberate faults in the product, to show that the simulation can fail. `make sim-breakages` runs them."""

from functools import partial

from tests.simulation.releases import Release
from tests.simulation.seeds import simulate

_EDITS = {
    "write_condition": (
        "store/items.py",
        "return Write(self.key, self._is_as_read(), actions, record=self)",
        "return Write(self.key, None, actions, record=self)",
    ),
    "attempt_check": (
        "store/jobs.py",
        "(Item.state == state.value) & (Item.attempt == self.attempt)",
        "Item.state == state.value",
    ),
    "claim_condition": (
        "store/jobs.py",
        "workplace.to_json())]\n        return Write(self.key, ",
        "workplace.to_json())]\n        return Write(self.key, self._is_in(TaskState.RUNNING) | ",
    ),
    "stop_by_own_clock": ("worker/lease.py", "self._sent_at + SAFE_SECONDS", 'float("inf")'),
    "due_time": ("store/runs.py", "[Due(self.check_at)] if self.check_at else []", "[]"),
    "slot_release": (
        "scheduler/slots.py",
        "gate.holders = _with(gate.holders, self._holder, slots)",
        "gate.holders = _with(gate.holders, self._holder, slots) if slots else gate.holders",
    ),
    "limit_check": ("scheduler/slots.py", "+ claim.slots > limit:", "+ claim.slots > limit + 1:"),
    "event_due_time": ("scheduler/keeping.py", "    stored.due_at = agenda.next_check()\n", ""),
    "events_of_a_cleared_success": (
        "scheduler/amending.py",
        "store_emissions(agenda, run, job, emissions)",
        "pass",
    ),
    "due_time_of_a_notice": ("store/alerts.py", "return Due(self.due_at)", "return None"),
    "order_of_a_refresh": ("scheduler/reviews.py", "is_under_way or stale.sources or", "is_under_way or"),
    "due_time_of_a_review": (
        "store/staleness.py",
        "replace(Review(place=place, due_at=check_at).save(), condition=None, record=None)",
        "Review(place=place, due_at=check_at).put()",
    ),
    "timer_of_a_deadline": (
        "scheduler/admission.py",
        "    partition.deadline_at = deadline_of(store, consumer, partition)\n",
        "",
    ),
    "trigger_rule": (
        "engine/trigger_rules.py",
        "tally.finished.direct == needs.direct",
        "tally.finished.direct > 0",
    ),
    "stop_after_a_failure": ("engine/step.py", "self.stopped_by = node", "pass"),
    "pause_after_failures": ("engine/stopping.py", "len(latest) < limit or", "len(latest) <= limit or"),
    "dates_of_a_task": ("engine/progress.py", " or self.stranded else", " else"),
    "expiry_of_a_waiting_event": (
        "scheduler/event_expiry.py",
        " or _is_held_by_consumers(store, deliveries)",
        "",
    ),
    "why_naming_only_missing_keys": (
        "operations/why/partitions.py",
        "missing = [key for key in missing if key in lacking]",
        "pass",
    ),
    "why_seeing_a_full_limit": (
        "operations/why/gates.py",
        "if gate.used + claim.slots <= size:",
        "if gate.used <= size:",
    ),
    "why_making_room": ("operations/why/gates.py", "gate.used + sum(demands) + unread", "gate.used + unread"),
    "why_sending_the_right_key": (
        "operations/why/producers.py",
        "need.asset, partition_key=key)",
        'need.asset, partition_key=key and f"{key}0")',
    ),
}

BREAKAGES = {name: Release(f"stillair_without_{name}", [edit]) for name, edit in _EDITS.items()}
OF_WHY = [name for name in BREAKAGES if name.startswith("why_")]


def first_to_notice(name, seeds=500):
    judge = partial(simulate, asks_why=name in OF_WHY)
    verdicts = (judge(seed, BREAKAGES[name]) for seed in range(seeds))
    # A seed that fails anyway shows nothing.
    return next((each for each in verdicts if each.failures and not judge(each.seed).failures), None)
