"""Shows every write, and every body's start, to all of the invariants.

The invariants see each write as raw items, and judge it by their own trigger rules, mappers and table of
moves. A worker's step that queues a task and claims it is shown to them as both moves. After each write,
the gates and their shards must count just what the runs hold and wait for. No task body may outlast its
attempt, and no item may pass 200 KB. After the faults stop, everything must finish within 8 simulated
hours.
"""

import traceback
from copy import copy
from functools import partial

from tests.simulation.invariants.alerts import Alerts
from tests.simulation.invariants.bases import made_whole
from tests.simulation.invariants.events import Emissions, Fates
from tests.simulation.invariants.gates import GateCounts, Priorities
from tests.simulation.invariants.healing import Healing, PartitionDeadlines
from tests.simulation.invariants.limits import Limits
from tests.simulation.invariants.moves import Attempts, LegalMoves
from tests.simulation.invariants.rules import DependsOnPast, TriggerRules
from tests.simulation.invariants.runs import EverythingEnds, OneRunEach
from tests.simulation.invariants.stopping import FailFast, PausingAfterFailures, TaskDates
from tests.simulation.invariants.storage import Expiry, NewerFields, Sizes


class Watch:
    def __init__(self, world, *listeners):
        self.attempts, self.fates, self.runs = Attempts(world), Fates(world), OneRunEach(world)
        self.healing = Healing(world)
        others = (LegalMoves, TriggerRules, DependsOnPast, Limits, Emissions, Expiry, NewerFields, Alerts)
        self._all = [
            EverythingEnds(world),
            self.attempts,
            self.fates,
            self.runs,
            self.healing,
            PartitionDeadlines(world),
            *(each(world) for each in (*others, FailFast, PausingAfterFailures, TaskDates, Sizes)),
        ]
        self._all += [GateCounts(world), Priorities(world), *listeners]
        self.body_started, self.saw_events = self.attempts.body_started, self.fates.saw_events
        self._world = world

    def add(self, *invariants):
        self._all += invariants

    def run_was_promised(self, dag_id, run_id):
        self.runs.promised.add(("RUN", dag_id, run_id))

    def on_change(self, changes):
        world = self._world
        try:
            whole = partial(made_whole, objects=world.cloud.s3.objects)
            rows = [world.ledger.apply(whole(old), whole(new)) for _, old, new in changes if old or new]
            for before, after in self._one_move_each(rows):
                world.trace.change(after or before, before, after)
                for invariant in self._all:
                    invariant.changed(before, after)
                if after:
                    world.lambdas.plan(after)
            for invariant in self._all:
                invariant.written()
        except Exception:
            # Raised, it would reach the product as a failed request.
            world.fail(f"An invariant could not be checked:\n{traceback.format_exc()}")

    def _one_move_each(self, rows):
        """In one write, a worker's step can queue a task and claim it, and a launcher claim one and fail it.

        Both moves must be legal.
        """
        world, author = self._world, self._world.cloud.author
        runs = [after for _, after in rows if after and after.kind == "RUN"]
        ends_a_try = any(old and old.kind == "TASK" and old["state"] == "running" for old, _ in rows)
        world.is_workers_step = bool(runs) and ends_a_try and author.role == "worker"
        world.logged["steps by workers"] += world.is_workers_step
        for before, after in rows:
            is_claimed = after and after.kind == "TASK" and after["state"] == "running"
            if world.is_workers_step and is_claimed and (before or {}).get("state") != "running":
                queued = copy(after)
                queued["state"] = "queued"
                yield before, queued
                before = queued
                author.kept = {"job": after.key, "attempt": after["attempt"], "version": runs[0]["version"]}
                world.logged["tasks kept by workers"] += 1
            elif author.role == "launcher" and (before or {}).get("state") == "queued" != after["state"]:
                claimed = copy(before)
                claimed["state"] = "running"
                yield before, claimed
                before = claimed
            yield before, after

    def audit(self):
        for invariant in self._all:
            if not self._world.failures:
                invariant.audit()
