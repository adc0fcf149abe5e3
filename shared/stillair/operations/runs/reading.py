"""A run's task instances as people and programs see them, with the reason for each failure and wait."""

from stillair import limits
from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.engine.task_dates import why_left_out
from stillair.errors import NotFoundError
from stillair.operations.dags.state import read_head
from stillair.operations.publishing.checking import suggestion
from stillair.records.history import has_task, instances_among, instances_in, jobs_of_run, read_instances
from stillair.records.jobs import Job, task_key
from stillair.records.results import TryRecord
from stillair.records.runs import Run, run_key
from stillair.store.instances import Instance as Instance
from stillair.store.stack import Store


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
    return job.state, all_tries(store, job)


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


def all_tries(store: Store, job: Job) -> list[TryRecord]:
    result = job.result
    if job.state is TaskState.RUNNING:
        result.tries = result.continued(job.running_attempt(store.runtime.now()))
    return result.all_tries(store.blobs)


def as_amended(run: Run) -> Run:
    """A copy to show, and never to store. A run that has not ended keeps its state until it does."""
    if not (run.amendments and run.state.is_finished):
        return run
    if outcome := run.amendments[-1].outcome:
        return run.model_copy(update={"state": outcome})
    return run.model_copy(update={"state": RunState.QUEUED, "started_at": None, "ended_at": None})


def instances_of(store: Store, run: Run, tasks: list[SerializedTask] | None = None) -> list[Instance]:
    """Of these tasks, or of all, in the DAG's order."""
    graph = store.graph(run.version.dag_hash)
    if tasks is None:
        stored = jobs_of_run(store, run)
        jobs = [job for task in graph.dag.tasks for job in instances_in(stored, run, task)]
    else:
        jobs = read_instances(store, run, tasks)
    return instances_from(store, run, jobs)


def instances_from(store: Store, run: Run, jobs: list[Job]) -> list[Instance]:
    """Those of tasks that the run no longer has are left out."""
    graph, now = store.graph(run.version.dag_hash), store.runtime.now()
    jobs = [job for job in jobs if split_name(job.key.name)[0] in graph.positions]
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
        Instance(run, graph.dag.task(split_name(job.key.name)[0]), job, state_of(job), now) for job in jobs
    ]


def instances_of_task(store: Store, run: Run, task_id: str) -> list[Instance]:
    return instances_of(store, run, [task_of(store, run, task_id)])


def one_instance(store: Store, run: Run, task_id: str, map_index: int) -> Instance:
    instances = instances_of_task(store, run, task_id)
    for each in instances:
        if each.map_index == map_index:
            return each
    is_mapped = instances[0].map_index != UNMAPPED
    fix = f"Give a map_index from 0 to {len(instances) - 1}." if is_mapped else "Give no map_index."
    raise NotFoundError(f"The task {task_id!r} has no instance {map_index}. {fix}")
