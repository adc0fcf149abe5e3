"""What a simulation came to, in a form that can be compared with its twin's, which has no faults or expiry.

Timing decides some outcomes even without faults, as it does in Airflow. Those runs are *disturbed*, and left
out: one that lost a try, timed out, or was marked or partly cleared, and one in which a task's upstreams
both failed and were skipped, since the first of them to end decides.
"""

from collections import defaultdict

from tests.simulation.bodies import SCRIPTED_ERROR
from tests.simulation.invariants.base import Invariant
from tests.simulation.invariants.rules import FAILURES
from tests.simulation.ledger import FINISHED, JOB_KINDS

CLEARS_ALL = 10


class Outcomes(Invariant):
    def __init__(self, world):
        super().__init__(world)
        # By DAG and identity, then by run id: its version and results, or None if it was disturbed.
        self.results = defaultdict(dict)
        self.backfills = {}
        # By DAG: the runs that its schedule made.
        self.ticks = defaultdict(set)
        # DAGs whose events and triggers may differ in number or kind.
        self.unsteady = set()
        self._disturbed = set()

    def changed(self, before, row):
        if row and row.kind in JOB_KINDS and before and before["state"] == "running" != row["state"]:
            if row["tries"][-1].get("error") not in (None, SCRIPTED_ERROR) and "stop" not in row:
                self._try_lost(row)
        elif row and row.kind == "RUN":
            if row["facts"]["run_type"] == "scheduled":
                self.ticks[row.owner].add(row.name)
            if "remains" in row and "remains" not in before:
                self._note(row)
            for amendment in row.get("amendments", []):
                self.unsteady.add(row.owner)
                if list(amendment.get("others", {}).values()) != ["none"] * CLEARS_ALL:
                    self._disturbed.add(row.key)

    def audit(self):
        for run in self.ledger.rows("RUN"):
            self._note(run)
        for row in self.ledger.rows("BACKFILL"):
            if row.owner and row["created_at"] > "2027-05":
                self.backfills[row.owner] = row["counts"]

    def disturb(self, run):
        self._disturbed.add(run.key)

    def _note(self, run):
        result = None if run.key in self._disturbed else self._result(run)
        self.results[run.owner, self.ledger.identity(run)][run.name] = result
        self.unsteady |= set() if result else {run.owner}

    def _try_lost(self, job):
        if job.kind == "EVALUATION":
            self.world.has_lost_evaluations |= job["state"] == "failed"
        elif job.kind == "TASK":
            self._disturbed.add(self.ledger.run_of(job).key)

    def _result(self, run):
        dag, tasks = self.ledger.dag_of(run), {}
        for task in dag.tasks:
            upstream = {state for each in task.upstream for state in self.ledger.states(run, dag.task(each))}
            if "skipped" in upstream and upstream & FAILURES:
                return None
            for name, row in self.ledger.instances(run, task).items():
                assert row.get("state") in FINISHED or "never start" in run["end_reason"]
                tasks[name] = row.get("state", "none"), row.get("try_number", 0) - row.get("cleared_tries", 0)
        # A date's run may be the schedule's in one and a backfill's in the other, and so have other tasks.
        present = tuple(task.id for task in dag.tasks if self.ledger.has_task(run, task))
        return run["version"]["number"], (run["version"]["bundle"], present), run["state"], tasks


def compare(world, twin):
    """Returns the differences, and how many of the runs could be compared."""
    ours, theirs = world.outcomes, twin.outcomes
    differences, compared = [], 0
    for identity in sorted(ours.results.keys() & theirs.results.keys()):
        expected = {result[:2]: result for result in theirs.results[identity].values() if result}
        for run_id, result in ours.results[identity].items():
            if result and result[:2] in expected:
                compared += 1
                if result != expected[result[:2]]:
                    differences.append(
                        f"{identity[0]} {run_id} is {result[2:]}, not {expected[result[:2]][2:]}"
                    )
    for dag_id in _steady_dags(world, twin):
        made, expected = ({key for key in each.results if key[0] == dag_id} for each in (ours, theirs))
        if made != expected:
            differences.append(f"these have a run in only one of the two: {sorted(made ^ expected)}")
        is_same = all(
            result for each in (ours, theirs) for key in made for result in each.results[key].values()
        )
        if is_same and ours.backfills.get(dag_id) != theirs.backfills.get(dag_id):
            differences.append(
                f"a backfill did {ours.backfills.get(dag_id)}, not {theirs.backfills.get(dag_id)}"
            )
    return differences, compared


def _steady_dags(world, twin):
    """Those that must have the same runs in both: nothing that feeds them depended on timing."""
    if world.has_runs_by_timing:
        return []
    dags = next(iter(world.folders.values())).dags
    unsure = world.disturbed_dags | twin.disturbed_dags
    unsure |= {dag.id for dag in dags if dag.mapper and world.has_lost_evaluations}
    for dag in dags:
        # Without catchup, a delay passes ticks over.
        if not dag.catchup and world.outcomes.ticks[dag.id] != twin.outcomes.ticks[dag.id]:
            unsure.add(dag.id)
        is_fed_unevenly = dag.id in unsure | world.outcomes.unsteady | twin.outcomes.unsteady
        if is_fed_unevenly or dag.inputs or len(world.folders) > 1:
            outlets = {each for task in dag.tasks for each in task.outlets}
            unsure |= {each.id for each in dags if outlets & set(each.inputs)}
            unsure |= {task.target for task in dag.tasks if task.target}
    return [dag.id for dag in dags if dag.id not in unsure]
