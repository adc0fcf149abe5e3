"""Each attempt is claimed on the queue that its task's moves gave it, and each move has its cause.

Each attempt runs on the queue that its task's moves give it. A try that meets Lambda's limit moves its
task, and no try that ended before an undo moves it again.
"""

import json
from collections import defaultdict

from tests.simulation.invariants.base import OLDEST_DECISION, Invariant
from tests.simulation.kernel import seconds_at
from tests.simulation.weather import SKEW_SECONDS


class LongTasks(Invariant):
    def __init__(self, world):
        super().__init__(world)
        # By DAG: the moves that its head had, and until when. By run: its DAG in each of its versions.
        self._earlier_moves, self._versions = defaultdict(list), defaultdict(list)
        # By job: when it was queued, and how many versions its run had had.
        self._queued = {}
        # By job, and by DAG and task: when Lambda's limit last ended a try.
        self._cut_jobs, self._cut_tasks = {}, defaultdict(list)
        # By DAG and task: when an undo was last stored, or the task removed.
        self._undone = defaultdict(lambda: float("-inf"))

    def changed(self, before, row):
        if row and row.kind == "DAG" and before:
            self._head_changed(before, row)
        elif row and row.kind == "RUN" and row["version"] != (before or {}).get("version"):
            self._versions[row.key].append(self.ledger.dag_of(row))
        elif row and row.kind == "TASK" and row["state"] != (before or {}).get("state"):
            if row["state"] == "queued":
                self._queued[row.key] = self.now, len(self._versions[self.ledger.run_of(row).key])
            elif row["state"] == "running" and "worker" in row:
                self._claimed(row, json.loads(row["worker"])["queue"])
            elif before and before["state"] == "running":
                self._ended(row, row["tries"][-1])

    def audit(self):
        for (dag_id, task_id), times in self._cut_tasks.items():
            head = self.ledger.head(dag_id)
            cause = head.get("moves", {}).get(task_id, {}).get("cause")
            is_excused = self._is_undone(dag_id, task_id, max(times)) or not self.ledger.dag_of(head).task(
                task_id
            )
            self.require(is_excused or cause in ("limit", "hand"), f"{dag_id}.{task_id} has not moved")

    def _head_changed(self, before, head):
        old, new = before.get("moves", {}), head.get("moves", {})
        self._earlier_moves[head.name].append((self.now, old))
        for task_id in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
            was, move, name = old.get(task_id, {}), new.get(task_id, {}), f"{head.name}.{task_id}"
            self.world.logged[f"moves stored: {move.get('cause')}"] += 1
            if self.world.cloud.author.role != "operator":
                cuts = self._cut_tasks.get((head.name, task_id), [])
                self.require(move.get("cause") == "limit" and cuts, f"{name} moved with no cause")
                self.require(was.get("cause") != "hand", f"{name} has lost an operator's move")
                since = seconds_at(was["at"]) - SKEW_SECONDS if was.get("cause") == "back" else float("-inf")
                self.require(
                    max(cuts, default=since) >= since, f"an older try has moved {name} after its undo"
                )
            elif move.get("cause") != "hand":
                self.require(move or not self.ledger.dag_of(head).task(task_id), f"{name} has lost its move")
                self._undone[head.name, task_id] = self.now

    def _claimed(self, job, queue):
        (queued_at, versions), run = self._queued[job.key], self.ledger.run_of(job)
        task_id = job.name.partition("#")[0]
        tasks = [task for dag in self._versions[run.key][versions - 1 :] if (task := dag.task(task_id))]
        moves = [
            each for until, each in self._earlier_moves[run.owner] if until > queued_at - OLDEST_DECISION
        ]
        moves.append(self.ledger.head(run.owner).get("moves", {}))
        allowed = {self.ledger.queue_of(task, each) for task in tasks for each in moves}
        self.require(queue in allowed, f"{job} ran on {queue}, and not on {sorted(allowed)}")
        self.world.logged["attempts on a queue that they were moved to"] += all(
            t.queue != queue for t in tasks
        )
        cut_at = self._cut_jobs.get(job.key)
        if cut_at and not self._is_undone(run.owner, task_id, cut_at):
            self.require(queue != "default", f"{job} is on Lambda again after it met the limit")

    def _ended(self, job, record):
        run, task_id = self.ledger.run_of(job), job.name.partition("#")[0]
        is_cut = "Lambda's limit" in record.get("error", "")
        self.require(is_cut == ("outlasted" in record), f"{job} has ended as {record}")
        if is_cut:
            self.require(record["queue"] == "default", f"{job} met Lambda's limit on {record['queue']}")
            self.world.logged["tries that Lambda's limit ended"] += 1
            if self.ledger.dag_of(run).task(task_id).kind != "container":
                self._cut_jobs[job.key] = seconds_at(record["ended_at"])
                self._cut_tasks[run.owner, task_id].append(self._cut_jobs[job.key])

    def _is_undone(self, dag_id, task_id, since):
        return self._undone[dag_id, task_id] + SKEW_SECONDS >= since
