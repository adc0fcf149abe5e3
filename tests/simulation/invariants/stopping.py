from collections import defaultdict
from operator import methodcaller

from tests.simulation.invariants.base import Invariant
from tests.simulation.ledger import FINISHED


class FailFast(Invariant):
    """Once a failure is taken in, only teardowns and its other instances start, until an operator acts."""

    def __init__(self, world):
        super().__init__(world)
        # By run: the failures that stood when an operator's change was made.
        self._excused = defaultdict(set)

    def changed(self, before, row):
        if row and row.kind == "RUN" and before:
            self._run_changed(before, row)
        elif row and row.kind == "TASK" and row["state"] == "queued" != (before or {}).get("state"):
            run = self.ledger.run_of(row)
            dag, task_id = self.ledger.dag_of(run), row.name.partition("#")[0]
            if dag.fail_fast and not dag.task(task_id).tears_down:
                failed = {name for name, _ in self._failures(run, run) - self._excused[run.key]}
                is_sibling = task_id in {name.partition("#")[0] for name in failed}
                self.require(is_sibling or not failed, f"{row} started after {sorted(failed)} failed")

    def _run_changed(self, before, run):
        first = next(iter(before.get("amendments", [])), None)
        is_applied = first is not None and _generation(run) != _generation(before)
        if is_applied and "failed_task" not in first:
            self._excused[run.key] |= self._failures(run, before)
        elif is_applied:
            self.world.logged["runs stopped by fail_fast"] += 1
            for task in self.ledger.dag_of(run).tasks:
                states = [row.get("state") for row in self.ledger.instances(run, task).values()]
                is_spared = task.tears_down or task.id == first["failed_task"]
                self.require(is_spared or {*states} <= {*FINISHED}, f"{run} left {task.id} as {states}")
        if "fail_fast" in run.get("end_reason", "") and run["state"] in FINISHED:
            self.require(run["state"] == "failed", f"{run} was stopped, and is {run['state']}")

    def _failures(self, run, as_of):
        """Those that the run has taken in, and those that were marked."""
        unseen = as_of.get("progress", {}).get("in_flight", {}).values()
        return {
            (name, row.get("attempt"))
            for task in self.ledger.dag_of(run).tasks
            for name, row in self.ledger.instances(run, task).items()
            if row.get("state") == "failed" and ("note" in row or row.get("attempt") not in unseen)
        }


class PausingAfterFailures(Invariant):
    """A DAG is paused as the last of its latest runs fails, and only then. An operator soon unpauses it."""

    def __init__(self, world):
        super().__init__(world)
        self._pauses = 0

    def changed(self, before, row):
        if row and before and row.kind == "DAG" and self.world.cloud.author.role == "scheduler":
            if row.get("is_paused") and not before.get("is_paused"):
                self._paused(row)
        elif row and before and row.kind == "RUN" and row["state"] == "failed" != before["state"]:
            head, changes = self.ledger.head(row.owner), before.get("amendments", [])
            is_marked = "marked" in before or (changes and not changes[0].get("is_timeout"))
            if not (is_marked or head.get("is_paused")):
                self.require(not self._is_failing(head, self._runs(head)), f"{row} did not pause its DAG")

    def audit(self):
        entries = [name for name in self.world.cloud.s3.objects if name.startswith("changes/asked/")]
        self.require(
            len(entries) == self._pauses, f"the audit log has {len(entries)} of {self._pauses} pauses"
        )

    def _paused(self, head):
        # The scheduler may not have seen a run that was made or cleared as it decided.
        ended = [run for run in self._runs(head) if run["state"] in FINISHED]
        is_changing = any(_generation(run) or run.get("amendments") for run in self._runs(head))
        self.require(is_changing or self._is_failing(head, ended), f"{head} was paused with no cause")
        self.require("pause_reason" in head, f"{head} was paused with no reason")
        self._pauses += 1
        self.world.logged["DAGs paused after failures"] += 1
        self.world.disturbed_dags.add(head.name)
        self.world.at(self.now + 30, methodcaller("unpause", head.name))

    def _runs(self, head):
        return sorted(
            self.ledger.rows("RUN", head.name), key=lambda run: (run["facts"]["run_after"], run.name)
        )

    def _is_failing(self, head, runs):
        limit = self.ledger.dag_of(head).max_failed_runs
        return bool(limit) and [run["state"] for run in runs[-limit:]] == ["failed"] * limit


class TaskDates(Invariant):
    """A task that its dates leave out never starts. A run fails if it ends with one that waits for such."""

    def changed(self, before, row):
        if row and row.kind == "TASK" and row["state"] != "none" and not self.world.is_amending(row):
            run = self.ledger.run_of(row)
            task = self.ledger.dag_of(run).task(row.name.partition("#")[0])
            is_new = row["state"] != (before or {}).get("state")
            self.require(not is_new or self.ledger.has_task(run, task), f"{row} is outside its dates")
        elif row and before and row.kind == "RUN" and row["state"] != before["state"]:
            self._stranded(row)

    def _stranded(self, run):
        if "never start" not in run.get("end_reason", ""):
            return
        dag = self.ledger.dag_of(run)
        self.world.logged["runs with a task that could never start"] += 1
        self.require(run["state"] == "failed", f"{run} has a task that cannot start, and is {run['state']}")
        blocked = {task.id for task in dag.tasks if not self.ledger.has_task(run, task)}
        behind = set(blocked)
        for task in dag.tasks:
            behind |= {task.id} if behind & {*task.upstream} else set()
        unfinished = {task.id for task in dag.tasks if not {*self.ledger.states(run, task)} <= {*FINISHED}}
        self.require(blocked < unfinished <= behind, f"{run} gave up {unfinished} for the lack of {blocked}")


def _generation(run):
    return run.get("progress", {}).get("generation", 0)
