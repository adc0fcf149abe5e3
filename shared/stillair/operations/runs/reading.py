"""Reading a run and its task instances.

`as_amended` and the functions that give an `Instance` show the clears and marks that are on their way as if
they had been applied. So someone who asks for a change and looks at once does not see the old ending.
"""

from collections.abc import Callable

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.instances import UNMAPPED, Pick, split_name
from stillair.engine.long_tasks import Routing
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.engine.task_dates import why_left_out
from stillair.errors import NotFoundError
from stillair.operations.dags.state import read_head
from stillair.operations.wording import instance_label, listed, suggestion
from stillair.records.history import TaskItems
from stillair.records.jobs import Job
from stillair.records.results import TryRecord
from stillair.records.runs import MARKED, Run, run_key
from stillair.store.instances import Instance as Instance
from stillair.store.instances import lazy_routing
from stillair.store.stack import Store

# Who a mark is by, where nobody is named.
AN_OPERATOR = "an operator"


def read_run(store: Store, dag_id: str, run_id: str) -> Run:
    limits.check_id("DAG id", dag_id)
    limits.check_id("run id", run_id)
    run = store.db.get(Run, run_key(dag_id, run_id))
    if run is None:
        read_head(store, dag_id)
        raise NotFoundError(f"The DAG {dag_id!r} has no run {run_id!r}. `stillair runs list` shows its runs.")
    return run


def conf_of(store: Store, run: Run) -> JsonObject:
    return dict(store.blobs.value(run.conf)) if run.conf else {}


def tries_of(
    store: Store, dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED
) -> tuple[TaskState, list[TryRecord]]:
    job = read_instance(store, read_run(store, dag_id, run_id), task_id, map_index)
    return job.state, all_tries(store, job)


def task_of(store: Store, run: Run, task_id: str) -> SerializedTask:
    dag = store.dag(run.version.dag_hash)
    if task_id not in dag.task_positions:
        raise NotFoundError(f"The run has no task {task_id!r}.{suggestion(task_id, dag.task_positions)}")
    if not TaskItems(store, run).has(task_id):
        raise NotFoundError(why_left_out(dag.task(task_id), run.facts))
    return dag.task(task_id)


def read_instance(store: Store, run: Run, task_id: str, map_index: int = UNMAPPED) -> Job:
    """A mapped task's other instances are not read."""
    task_of(store, run, task_id)
    items = TaskItems(store, run)
    if not (found := items.at([(task_id, map_index)])):
        raise no_such_instance(task_id, map_index, items.size(task_id))
    return found[0]


def no_such_instance(task_id: str, map_index: int, size: int) -> NotFoundError:
    fix = f"Give a map index from 0 to {size - 1}." if size else "Give no map index."
    return NotFoundError(f"The task {task_id!r} has no instance {map_index}. {fix}")


def all_tries(store: Store, job: Job) -> list[TryRecord]:
    result = job.result
    result.tries = job.tries(store.runtime.now())
    return result.all_tries(store.blobs)


def ended_tries(store: Store, instance: Instance) -> list[TryRecord]:
    return instance.result.all_tries(store.blobs)


def as_amended(run: Run) -> Run:
    """A copy to show, and never to store. A run that has not ended keeps its state until it does."""
    if not (run.amendments and run.state.is_finished):
        return run
    if outcome := run.amendments[-1].outcome:
        return run.model_copy(update={"state": outcome})
    return run.model_copy(update={"state": RunState.QUEUED, "started_at": None, "ended_at": None})


def instances_of(store: Store, run: Run) -> list[Instance]:
    """In the DAG's order."""
    return instances_from(store, run, TaskItems(store, run).all())


def jobs_of(store: Store, run: Run, picks: list[Pick] | None = None) -> list[Job]:
    """The stored item of each of these instances that the run has, or of all, in the DAG's order."""
    items = TaskItems(store, run)
    return items.all() if picks is None else list(items.among(picks).values())


def instances_at(store: Store, run: Run, places: list[Pick]) -> list[Instance]:
    """As `TaskItems.at`."""
    return instances_from(store, run, TaskItems(store, run).at(places))


def instances_from(
    store: Store, run: Run, jobs: list[Job], routing: Callable[[], Routing] | None = None
) -> list[Instance]:
    """Jobs of tasks that the run no longer has are left out. A DAG's runs can share their `routing`."""
    routing = routing or lazy_routing(store, run.facts.dag_id)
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
            # An unfinished task keeps its state, since a mark of the run may spare it as a teardown.
            state = TaskState(wanted or (others.get(state, state) if state.is_finished else state))
        return state

    return [
        Instance(run, graph.dag.task(split_name(job.key.name)[0]), job, state_of(job), now, routing)
        for job in jobs
    ]


def one_instance(store: Store, run: Run, task_id: str, map_index: int) -> Instance:
    (instance,) = instances_from(store, run, [read_instance(store, run, task_id, map_index)])
    return instance


def run_was_marked(state: RunState, by: str = AN_OPERATOR) -> str:
    return f"The run was marked {state} by {by}."


def tasks_were_marked(instance_names: list[str], state: TaskState, by: str = AN_OPERATOR) -> str:
    labels = listed([instance_label(name) for name in instance_names])
    subject = f"Task {labels} was" if len(instance_names) == 1 else f"Tasks {labels} were"
    return f"{subject} marked {state} by {by}."


def note_of(job: Job) -> str | None:
    """Why the task was given its state from outside. A mark that was stored with no reason gets one."""
    note = job.result.note
    return tasks_were_marked([job.key.name], job.state) if note == MARKED else note


def end_reason_of(run: Run) -> str | None:
    """The same for a run."""
    return run_was_marked(run.marked or run.state) if run.end_reason == MARKED else run.end_reason
