"""A run's task instances as people and programs see them, with the reason for each failure and wait."""

from typing import Any

from stillair import limits
from stillair.documents import Document
from stillair.engine.claims import Claim, claims_of, describe_gate
from stillair.engine.forms import TaskForm
from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import DEFERRAL, RETURN_VALUE, Deferral
from stillair.errors import NotFoundError
from stillair.operations.checking import suggestion
from stillair.operations.dags import read_head
from stillair.scheduler.past import Past
from stillair.sdk.xcom import plain_value
from stillair.store.gates import Gate, gate_key
from stillair.store.history import instances_among, jobs_of_run
from stillair.store.jobs import Job, task_key
from stillair.store.results import TryRecord
from stillair.store.runs import Run, run_key
from stillair.store.stack import Store


class TaskView(Document):
    task_id: str
    map_index: int
    # Null, as in Airflow, until the task has a state.
    state: TaskState | None
    try_number: int
    return_value: Any
    # Why it failed, or what it waits for.
    reason: str | None
    tries: list[TryRecord]


def read_run(store: Store, dag_id: str, run_id: str) -> Run:
    limits.check_id("DAG id", dag_id)
    limits.check_id("run id", run_id)
    run = store.db.get(Run, run_key(dag_id, run_id))
    if run is None:
        read_head(store, dag_id)
        raise NotFoundError(f"The DAG {dag_id!r} has no run {run_id!r}. `stillair runs list` shows its runs.")
    return run


def tries_of(
    store: Store, dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED
) -> tuple[TaskState, list[TryRecord]]:
    job = read_instance(store, read_run(store, dag_id, run_id), task_id, map_index)
    return job.state, _tries(store, job)


def task_of(store: Store, run: Run, task_id: str) -> TaskForm:
    form = store.form(run.version.form)
    if task_id not in form.task_positions:
        raise NotFoundError(f"The run has no task {task_id!r}.{suggestion(task_id, form.task_positions)}")
    return form.task(task_id)


def read_instance(store: Store, run: Run, task_id: str, map_index: int = UNMAPPED) -> Job:
    """It reads none of a mapped task's other instances."""
    is_mapped, name = task_of(store, run, task_id).expansion is not None, instance_name(task_id, map_index)
    if run.remains:
        stored = jobs_of_run(store, run)
    else:
        keys = (task_key(run.facts.dag_id, run.facts.run_id, each) for each in dict.fromkeys((task_id, name)))
        stored = {key.name: Job.from_item(item) for key, item in store.db.read(keys).items()}
    jobs = {job.key.name: job for job in instances_among(stored, run.key, task_id, is_mapped)}
    job = jobs.get(name)
    if job is None:
        fix = "Give no map index." if task_id in jobs else f"Give a map index from 0 to {len(jobs) - 1}."
        raise NotFoundError(f"The task {task_id!r} has no instance {map_index}. {fix}")
    return job


def task_views(store: Store, run: Run) -> list[TaskView]:
    return _Explainer(store, run).views()


def _tries(store: Store, job: Job) -> list[TryRecord]:
    result = job.result
    if job.state is TaskState.RUNNING:
        result.tries = result.continued(job.running_attempt(store.runtime.now()))
    return result.all_tries(store.blobs)


class _Explainer:
    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self._run = run
        self._graph = store.graph(run.version.form)
        self._past = Past(store, run)
        self._gates = store.db.read(map(gate_key, run.waits))
        jobs = jobs_of_run(store, run)
        self._instances = {
            task.task_id: instances_among(jobs, run.key, task.task_id, task.expansion is not None)
            for task in self._graph.form.tasks
        }
        self._unfinished = {
            task_id
            for task_id, jobs in self._instances.items()
            if not all(job.state.is_finished for job in jobs)
        }

    def views(self) -> list[TaskView]:
        return [
            self._view(task, job) for task in self._graph.form.tasks for job in self._instances[task.task_id]
        ]

    def _view(self, task: TaskForm, job: Job) -> TaskView:
        output, node = job.result.output, self._graph.node(job.key.name)
        xcoms = self._store.blobs.value(output) if output else {}
        is_ready = node is not None and self._run.progress.is_ready(node) and not job.is_in_flight
        state = TaskState.SCHEDULED if is_ready and not job.state.is_finished else job.state
        return TaskView(
            task_id=task.task_id,
            map_index=split_name(job.key.name)[1],
            state=None if state is TaskState.NONE else state,
            try_number=job.try_number,
            return_value=plain_value(xcoms.get(RETURN_VALUE)),
            reason=self._reason(task, job, state),
            tries=_tries(self._store, job),
        )

    def _reason(self, task: TaskForm, job: Job, state: TaskState) -> str | None:
        result = job.result
        error = result.tries[-1].error if result.tries else None
        resume_at = result.resume_at and result.resume_at.isoformat(timespec="seconds")
        if self._run.remains:
            return None
        match state:
            case TaskState.QUEUED if job.launch:
                return job.launch.reason or "Its Fargate container is starting."
            case TaskState.QUEUED:
                return f"It waits for a worker of the queue {task.queue!r}."
            case TaskState.RUNNING:
                return "It is being stopped." if job.stop else None
            case TaskState.UP_FOR_RETRY:
                return f"Next try at {resume_at}. {error}"
            case TaskState.UP_FOR_RESCHEDULE:
                deferral = self._deferral(job)
                return (
                    f"It is deferred on {deferral.trigger_name}, whose next turn is at {resume_at}."
                    if deferral
                    else f"Next poke at {resume_at}."
                )
            case TaskState.SCHEDULED:
                return self._why_not_started(task)
            case TaskState.NONE if self._run.state is RunState.RUNNING:
                awaited = [
                    each for each in (*task.upstream, *task.required_setups) if each in self._unfinished
                ]
                return limits.shorten(f"It waits for {', '.join(awaited)}.", 200) if awaited else None
            case TaskState.SKIPPED | TaskState.UPSTREAM_FAILED if job.try_number == result.cleared_tries:
                return result.note or self._why_not_run(task, job)
        return result.note or (error if state is TaskState.FAILED else None)

    def _deferral(self, job: Job) -> Deferral | None:
        memo = self._store.blobs.value(job.result.memo) if job.result.memo else {}
        return Deferral.model_validate(memo[DEFERRAL]) if DEFERRAL in memo else None

    def _why_not_run(self, task: TaskForm, job: Job) -> str:
        progress = self._run.progress
        if any(
            node in progress.skipped
            for node in map(self._graph.node, (task.task_id, job.key.name))
            if node is not None
        ):
            return "A branch or a short circuit did not choose it."
        sources = task.expansion.length.sources() if task.expansion else set()
        if (
            task.expansion
            and sources <= progress.lengths.keys()
            and not task.expansion.length.given(progress.lengths)
        ):
            return "It had nothing to map over."
        return f"Its trigger rule ({task.trigger_rule}), or its need of a setup, cannot be met."

    def _why_not_started(self, task: TaskForm) -> str:
        run, form = self._run, self._graph.form
        if run.state is RunState.QUEUED:
            return "Its run has not started."
        if task.depends_on_past and (obstacle := self._past.obstacle(task)):
            return obstacle
        if len(run.progress.in_flight) >= form.max_active_tasks:
            return "It waits for a slot of max_active_tasks."
        active = sum(self._graph.task(node) is task for node in run.progress.in_flight)
        if task.max_active_in_run is not None and active >= task.max_active_in_run:
            return "It waits for a slot of max_active_tis_per_dagrun."
        waits = [self._wait_at(claim) for claim in claims_of(form, task) if claim.gate in run.waits]
        return " ".join(waits) or "It is ready to start."

    def _wait_at(self, claim: Claim) -> str:
        gate = Gate.found_in(self._gates, claim.gate)
        if gate.is_held:
            return "The stack is on hold. Run: stillair release"
        slots = "a slot" if claim.slots == 1 else f"{claim.slots} slots"
        latest = self._store.graph(read_head(self._store, self._run.facts.dag_id).version.form)
        taken = f"{gate.used} of {latest.limits.get(gate.name, gate.limit_for(claim))} taken"
        return f"It waits for {slots} of {describe_gate(gate.name)} ({taken})."
