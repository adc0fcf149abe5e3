"""A run's task instances as people and programs see them, with the reason for each failure and wait."""

from typing import Any

from stillair import limits
from stillair.documents import Document
from stillair.engine.human_input import ShownState
from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.task_dates import why_left_out
from stillair.errors import NotFoundError
from stillair.operations.dags.state import read_head
from stillair.operations.publishing.checking import suggestion
from stillair.operations.runs.xcoms import returned_by
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.reasons import task_reason
from stillair.records.history import has_task, instances_among, jobs_of_run
from stillair.records.jobs import Job, task_key
from stillair.records.results import TryRecord
from stillair.records.runs import Run, run_key
from stillair.store.stack import Store


class TaskView(Document):
    task_id: str
    map_index: int
    # What its `map_index_template` gave.
    rendered_map_index: str | None = None
    # Null, as in Airflow, until the task has a state.
    state: ShownState | None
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


def task_of(store: Store, run: Run, task_id: str) -> SerializedTask:
    dag = store.dag(run.version.dag_hash)
    if task_id not in dag.task_positions:
        raise NotFoundError(f"The run has no task {task_id!r}.{suggestion(task_id, dag.task_positions)}")
    if not has_task(store, run, dag.task(task_id)):
        raise NotFoundError(why_left_out(dag.task(task_id), run.facts))
    return dag.task(task_id)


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
    inquiry = Inquiry(store)
    return [_view(inquiry, run, job) for job in inquiry.instances(run).all]


def _tries(store: Store, job: Job) -> list[TryRecord]:
    result = job.result
    if job.state is TaskState.RUNNING:
        result.tries = result.continued(job.running_attempt(store.runtime.now()))
    return result.all_tries(store.blobs)


def _view(inquiry: Inquiry, run: Run, job: Job) -> TaskView:
    state = inquiry.instances(run).state(job)
    task_id, map_index = split_name(job.key.name)
    return TaskView(
        task_id=task_id,
        map_index=map_index,
        rendered_map_index=job.result.label,
        state=None if state is TaskState.NONE else job.shown(state),
        try_number=job.try_number,
        return_value=returned_by(inquiry.store, job),
        reason=task_reason(inquiry, run, job),
        tries=_tries(inquiry.store, job),
    )
