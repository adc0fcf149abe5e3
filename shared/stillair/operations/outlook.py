"""Runs and task instances as they stand once the clears and marks that are on their way have been applied.

So whoever asks for a change and looks at once does not take the old ending for the new one.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from stillair.engine.forms import TaskForm
from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.states import RunState, TaskState
from stillair.errors import NotFoundError
from stillair.operations.checking import suggestion
from stillair.store.history import instances_among, jobs_of_run, read_instances
from stillair.store.jobs import Job
from stillair.store.results import JobResult, TryRecord
from stillair.store.runs import Run
from stillair.store.stack import Store


def run_in_prospect(run: Run) -> Run:
    """A copy to show, and never to store. A run that has not ended keeps its state until it does."""
    if not (run.amendments and run.state.is_finished):
        return run
    if outcome := run.amendments[-1].outcome:
        return run.model_copy(update={"state": outcome})
    return run.model_copy(update={"state": RunState.QUEUED, "started_at": None, "ended_at": None})


@dataclass
class Instance:
    run: Run
    task: TaskForm
    job: Job
    state: TaskState
    now: datetime

    @property
    def map_index(self) -> int:
        return split_name(self.job.key.name)[1]

    @property
    def name(self) -> tuple[str, str, str]:
        return self.run.facts.dag_id, self.run.facts.run_id, self.job.key.name

    @property
    def display_name(self) -> str:
        return self.task.display_name or self.task.task_id

    @cached_property
    def result(self) -> JobResult:
        return self.job.result

    @cached_property
    def present_try(self) -> TryRecord | None:
        """None once it is cleared or queued for another, and if it has its state without having run."""
        if self.state is TaskState.RUNNING:
            return self.job.tries(self.now)[-1]
        last = self.result.tries[-1] if self.result.tries else None
        is_cleared = self.state is TaskState.NONE or self.result.cleared_tries >= self.job.try_number
        return last if last and last.number == self.job.try_number and not is_cleared else None

    @property
    def span(self) -> tuple[datetime | None, datetime | None]:
        """One that ended without running starts and ends when it was given its state."""
        record, settled_at = self.present_try, self.job.since if self.state.is_finished else None
        if record is None:
            return settled_at, settled_at
        goes_on = self.state in (TaskState.RUNNING, TaskState.QUEUED, TaskState.UP_FOR_RESCHEDULE)
        return record.started_at, None if goes_on else record.ended_at


def instances_of(store: Store, run: Run, tasks: list[TaskForm] | None = None) -> list[Instance]:
    """Of these tasks, or of all, in the DAG's order."""
    graph, now = store.graph(run.version.form), store.runtime.now()
    if tasks is None:
        stored = jobs_of_run(store, run)
        jobs = [
            job
            for task in graph.form.tasks
            for job in instances_among(stored, run.key, task.task_id, task.expansion is not None)
        ]
    else:
        jobs = read_instances(store, run, tasks)
    changes = [(store.blobs.value(each.tasks) if each.tasks else {}, each.others) for each in run.amendments]

    def state_of(job: Job) -> TaskState:
        name, state = job.key.name, job.state
        if state is TaskState.RUNNING:
            return state
        node = graph.node(name)
        if node is not None and run.progress.is_ready(node) and not (job.is_in_flight or state.is_finished):
            state = TaskState.SCHEDULED
        for named, others in changes:
            wanted = named.get(name) or named.get(split_name(name)[0])
            # A mark of the run may yet spare an unfinished task, as a teardown.
            state = TaskState(wanted or (others.get(state, state) if state.is_finished else state))
        return state

    return [
        Instance(run, graph.form.task(split_name(job.key.name)[0]), job, state_of(job), now) for job in jobs
    ]


def instances_of_task(store: Store, run: Run, task_id: str) -> list[Instance]:
    form = store.form(run.version.form)
    if task_id not in form.task_positions:
        raise NotFoundError(f"The run has no task {task_id!r}.{suggestion(task_id, form.task_positions)}")
    return instances_of(store, run, [form.task(task_id)])


def one_instance(store: Store, run: Run, task_id: str, map_index: int) -> Instance:
    instances = instances_of_task(store, run, task_id)
    for each in instances:
        if each.map_index == map_index:
            return each
    is_mapped = instances[0].map_index != UNMAPPED
    fix = f"Give a map_index from 0 to {len(instances) - 1}." if is_mapped else "Give no map_index."
    raise NotFoundError(f"The task {task_id!r} has no instance {map_index}. {fix}")
