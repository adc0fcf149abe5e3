"""Runs and task instances as they stand once the clears and marks that are on their way have been applied.

So whoever asks for a change and looks at once does not take the old ending for the new one.
"""

from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.errors import NotFoundError
from stillair.operations.runs.tasks import task_of
from stillair.records.history import instances_in, jobs_of_run, read_instances
from stillair.records.jobs import Job
from stillair.records.runs import Run
from stillair.store.instances import Instance as Instance
from stillair.store.stack import Store


def run_in_prospect(run: Run) -> Run:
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
