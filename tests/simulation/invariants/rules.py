from tests.simulation.invariants.base import OLDEST_DECISION, Invariant
from tests.simulation.ledger import FINISHED

FAILURES = {"failed", "upstream_failed"}


def may_run(rule, states):
    """Airflow's trigger rules, written apart from the engine's."""
    seen, is_done = set(states), all(state in FINISHED for state in states)
    return (
        not states
        or {
            "always": True,
            "all_success": seen == {"success"},
            "all_failed": seen <= FAILURES,
            "all_skipped": seen == {"skipped"},
            "all_done": is_done,
            "all_done_min_one_success": is_done and "success" in seen and "skipped" not in seen,
            "one_success": "success" in seen,
            "one_failed": bool(seen & FAILURES),
            "one_done": bool(seen & {"success", "failed"}),
            "none_failed": seen <= {"success", "skipped"},
            "none_failed_min_one_success": seen <= {"success", "skipped"} and "success" in seen,
            "none_skipped": is_done and "skipped" not in seen,
        }[rule]
    )


class TriggerRules(Invariant):
    """A task starts only when its rule allows, and is passed over only when its rule no longer can."""

    def changed(self, before, job):
        if not (job and job.kind == "TASK") or job["state"] == "none" or self.world.is_amending(job):
            return
        if before and before["state"] != "none":
            return
        run = self.ledger.run_of(job)
        dag = self.ledger.dag_of(run)
        task = dag.task(job.name.partition("#")[0])
        states = [
            state for each in task.upstream for state in self._upstream_states(run, job, task, dag.task(each))
        ]
        setups = [
            self.ledger.states(run, each)[0] for each in dag.tasks if each.is_setup and each is not task
        ]
        setups = [] if task.rule == "always" else setups
        rule, is_chosen = "all_done" if task.tears_down else task.rule, self._is_chosen(run, dag, task, job)
        if job["state"] in ("queued", "success"):
            is_allowed = may_run(rule, states) and may_run("all_success", setups) and is_chosen
            self.require(is_allowed, f"{job} started under {rule} with {states}, setups {setups}")
            return
        endings = ([state if state in FINISHED else end for state in states] for end in FINISHED)
        could_run = any(may_run(rule, each) for each in endings) and not set(setups) & {*FAILURES, "skipped"}
        self.require(not (could_run and is_chosen), f"{job} is {job['state']} under {rule} with {states}")

    def _upstream_states(self, run, job, task, upstream):
        is_inner = task.group and upstream.group == task.group and "#" in job.name
        if not (is_inner and self.ledger.has_task(run, upstream)):
            return self.ledger.states(run, upstream)
        name = f"{upstream.id}#{job.name.partition('#')[2]}"
        return [self.ledger.tasks_of(run).get(name, {}).get("state", "none")]

    def _is_chosen(self, run, dag, task, job):
        """No branch has left it out, and it has something to map over."""
        rows = [self.ledger.tasks_of(run).get(each, {}) for each in task.upstream]
        is_left_out = any(task.id in self.ledger.value(row["skips"]) for row in rows if "skips" in row)
        has_values = not task.source or self.ledger.tasks_of(run).get(task.source, {}).get("length")
        return bool(has_values) and not is_left_out


class DependsOnPast(Invariant):
    def __init__(self, world):
        super().__init__(world)
        # By run: when it was made or last amended, which a decision in flight may not have seen.
        self._unsettled_at = {}

    def changed(self, before, row):
        if row and row.kind == "RUN" and (not before or before.get("amendments")):
            self._unsettled_at[row.key] = self.now
        if not (row and row.kind == "TASK" and row["state"] == "queued" != (before or {}).get("state")):
            return
        run = self.ledger.run_of(row)
        dag, date = self.ledger.dag_of(run), run["facts"].get("logical_date")
        task = dag.task(row.name.partition("#")[0])
        earlier = [
            (each["facts"]["logical_date"], each)
            for each in self.ledger.rows("RUN", dag.id)
            if task.depends_on_past and date and each["facts"].get("logical_date", date) < date
            if not (dag.catchup and each["facts"]["run_type"] == "manual")
        ]
        if not earlier:
            return
        _, previous = max(earlier, key=lambda pair: pair[0])
        is_in_flux = (
            previous.get("amendments") or self._unsettled_at[previous.key] > self.now - OLDEST_DECISION
        )
        is_older = (
            self._unsettled_at[previous.key] < self._unsettled_at[run.key]
            and "generation" not in previous["progress"]
        )
        if (is_older and not previous.get("amendments")) or not is_in_flux:
            past = self.ledger.dag_of(previous).task(task.id)
            states = (
                self.ledger.states(previous, past) if past and self.ledger.has_task(previous, past) else []
            )
            self.require(set(states) <= {"success", "skipped"}, f"{row} started after {states} in {previous}")
