"""One run's task instances: their states, and which wait for which."""

from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from stillair.engine.graph import Graph
from stillair.engine.instances import UNMAPPED, node_of, split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.trigger_rules import Role, Tally
from stillair.operations.why.causes import Subject
from stillair.records.history import instances_in, jobs_of_run
from stillair.records.jobs import Job
from stillair.records.runs import Run
from stillair.rules.runs.step import still_needed
from stillair.store.instances import as_placed
from stillair.store.stack import Store


class Upstream(NamedTuple):
    role: Role
    # The upstream task's instances that count for this one.
    jobs: list[Job]
    # Set if the run lacks the upstream task, which then never ends.
    left_out: SerializedTask | None = None

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if not job.state.is_finished]

    @property
    def is_pending(self) -> bool:
        return bool(self.left_out or self.unfinished)


def state_of(graph: Graph, run: Run, job: Job, now: datetime) -> TaskState:
    """No job is stored as "scheduled": it is so when its run has it ready, or its timer has passed."""
    if job.is_in_flight or job.state.is_finished:
        return job.state
    node, resume_at = graph.node(job.key.name), job.result.resume_at
    is_ready = node is not None and run.progress.is_ready(node)
    return TaskState.SCHEDULED if is_ready or (resume_at and resume_at <= now) else job.state


class RunInstances:
    def __init__(self, store: Store, run: Run, now: datetime) -> None:
        self.run, self.graph, self._now = run, store.graph(run.version.dag_hash), now
        jobs = jobs_of_run(store, run)
        self.by_task = {task.task_id: instances_in(jobs, run, task) for task in self.graph.dag.tasks}
        self.all = [job for instances in self.by_task.values() for job in instances]

    def task(self, job: Job) -> SerializedTask:
        return as_placed(self.graph.dag.task(split_name(job.key.name)[0]), self.run, job)

    def position(self, job: Job) -> int:
        return self.graph.positions[split_name(job.key.name)[0]]

    def node(self, job: Job) -> int:
        return node_of(self.position(job), split_name(job.key.name)[1])

    def subject(self, job: Job) -> Subject:
        return Subject.of(self.run, *split_name(job.key.name))

    def named(self, subject: Subject) -> list[Job]:
        jobs, index = self.by_task.get(subject.task_id or "", []), subject.map_index
        return jobs if index is None else jobs[index : index + 1]

    def state(self, job: Job) -> TaskState:
        return state_of(self.graph, self.run, job, self._now)

    def upstreams(self, job: Job) -> list[Upstream]:
        index, found = split_name(job.key.name)[1], []
        for task, role, is_inner in self._edges_into[self.position(job)]:
            jobs = self.by_task[task.task_id]
            if not jobs:
                found.append(Upstream(role, [], task))
            elif not is_inner:
                found.append(Upstream(role, jobs))
            elif index != UNMAPPED:
                found.append(Upstream(role, jobs[index : index + 1] or jobs))
        return found

    def awaited(self, job: Job) -> list[Upstream]:
        """The upstream tasks that keep an instance with no state from being decided."""
        upstreams, tally = self.upstreams(job), Tally()
        # Only a join stores its tally, and that lags behind the jobs.
        for each in upstreams:
            ended = [other.state for other in each.jobs if other.state.is_finished]
            tally = tally.with_result(each.role, ended, not each.is_pending)
        direct, indirect = still_needed(self.graph, self.run.progress, self.node(job), tally)
        return [
            each for each in upstreams if each.is_pending and (direct if each.role.is_direct else indirect)
        ]

    def origins(self, jobs: list[Job], passed_on: TaskState) -> list[Job]:
        """Where a wait or a failure began: the first jobs upstream that are not in the state `passed_on`."""
        found, seen, pending = [], {job.key for job in jobs}, list(jobs)
        for job in pending:
            above = self._behind(job) if self.state(job) is passed_on else []
            if not above:
                found.append(job)
            pending += (new := [each for each in above if each.key not in seen])
            seen.update(each.key for each in new)
        return found

    def failed_upstreams(self, job: Job) -> list[Job]:
        failures = (TaskState.FAILED, TaskState.UPSTREAM_FAILED)
        return [other for each in self.upstreams(job) for other in each.jobs if other.state in failures]

    def _behind(self, job: Job) -> list[Job]:
        if job.state is TaskState.UPSTREAM_FAILED:
            return self.failed_upstreams(job)
        return [other for each in self.awaited(job) for other in each.unfinished]

    @cached_property
    def _edges_into(self) -> dict[int, list[tuple[SerializedTask, Role, bool]]]:
        edges = defaultdict(list)
        for is_inner, followers in ((False, self.graph.outer), (True, self.graph.inner)):
            for task, outgoing in zip(self.graph.tasks, followers, strict=True):
                for edge in outgoing:
                    edges[edge.follower].append((task, edge.role, is_inner))
        return edges
