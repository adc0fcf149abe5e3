"""Listing task instances."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import AfterValidator

from stillair import limits
from stillair.api.models.dags import heads_for
from stillair.api.models.task_instances import TaskInstanceCollectionResponse, instance_responses
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, RUN, TASK, Routes, ThisCall
from stillair.api.searches import ANY, Batch, Paged, Pattern, Ranges, Several, Window, is_among
from stillair.api.shapes import Id, PathId, ordered
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import FINISHED_STATES, TaskState
from stillair.errors import NotFoundError
from stillair.operations.dags.serialized import dag_of
from stillair.operations.runs.reading import Instance, instances_of, read_run, task_of
from stillair.operations.runs.search import latest_run_keys, read_runs, runs_named
from stillair.records.dags import DagHead
from stillair.records.runs import Run
from stillair.runtime import PARALLEL_REQUESTS
from stillair.store.stack import Store
from stillair.times import seconds_between

routes = Routes(AIRFLOW, "Task Instance")

ORDERS: dict[str, Callable[[Instance], Any]] = {
    "id": attrgetter("run.facts.run_after", "name"),
    "map_index": attrgetter("map_index"),
    "rendered_map_index": lambda each: (each.result.label or "", each.map_index),
    **{name: attrgetter(f"task.{name}") for name in ("task_id", "operator")},
    **{
        name: attrgetter(f"run.facts.{name}")
        for name in ("run_after", "logical_date", "data_interval_start", "data_interval_end")
    },
    "state": lambda each: None if each.state is TaskState.NONE else each.shown_state,
    "try_number": attrgetter("job.try_number"),
    "start_date": lambda each: each.span[0],
    "end_date": lambda each: each.span[1],
    "duration": lambda each: seconds_between(*each.span),
}
# These are Airflow's names. No instance has one of the last three.
StateName = Literal[
    "none",
    "no_status",
    "scheduled",
    "queued",
    "running",
    "up_for_retry",
    "up_for_reschedule",
    "awaiting_input",
    "success",
    "failed",
    "skipped",
    "upstream_failed",
    "removed",
    "restarting",
    "deferred",
]
States = Annotated[
    Several[StateName],
    AfterValidator(lambda names: ["none" if each == "no_status" else each for each in names]),
]


class MappedFilters(Paged, Ranges):
    state: States = []
    pool: Several[Pattern] = []
    queue: Several[Pattern] = []
    operator: Several[Pattern] = []
    version_number: Several[int] = []
    try_number: Several[int] = []
    map_index: Several[int] = []
    pool_name_pattern: Pattern | None = None
    pool_name_prefix_pattern: Pattern | None = None
    queue_name_pattern: Pattern | None = None
    queue_name_prefix_pattern: Pattern | None = None
    rendered_map_index_pattern: Pattern | None = None
    rendered_map_index_prefix_pattern: Pattern | None = None
    operator_name_pattern: Pattern | None = None
    operator_name_prefix_pattern: Pattern | None = None


class InstanceFilters(MappedFilters):
    cursor: Pattern | None = None
    task_id: Pattern | None = None
    task_group_id: Pattern | None = None
    task_display_name_pattern: Pattern | None = None
    task_display_name_prefix_pattern: Pattern | None = None
    dag_id_pattern: Pattern | None = None
    dag_id_prefix_pattern: Pattern | None = None
    run_id_pattern: Pattern | None = None
    run_id_prefix_pattern: Pattern | None = None


class TaskInstancesBatchBody(Batch):
    dag_run_ids: Several[Id] | None = None
    task_ids: Several[Pattern] | None = None
    state: Several[StateName | None] | None = None
    pool: Several[Pattern] | None = None
    queue: Several[Pattern] | None = None
    executor: Several[Pattern] | None = None


@routes.get(f"{RUN}/taskInstances")
def get_task_instances(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, filters: Annotated[InstanceFilters, Query()]
) -> TaskInstanceCollectionResponse:
    """The task instances of a run or, with `~` for the run or for the DAG too, of many

    Of the latest 1,000 runs in the range, this route opens the latest 200 that could match, or fewer once
    it has read 10,000 instances.
    """
    store = call.store
    heads, task_ids = heads_for(store, dag_id), None if filters.task_id is None else [filters.task_id]
    if ANY not in (dag_id, dag_run_id):
        read_run(store, dag_id, dag_run_id)
    return _search(store, heads, None if dag_run_id == ANY else [dag_run_id], task_ids, filters)


@routes.post("/dags/~/dagRuns/~/taskInstances/list", only_reads=True)
def get_task_instances_batch(call: ThisCall, body: TaskInstancesBatchBody) -> TaskInstanceCollectionResponse:
    """The task instances of several DAGs and runs

    This route looks as far as `get_task_instances` does.
    """
    if body.executor:
        raise FieldError(("body", "executor"), "Stillair has no executors. Choose by queue.")
    states = [state or "none" for state in body.state or []]
    filters = InstanceFilters(**body.as_query(), state=states, pool=body.pool or [], queue=body.queue or [])
    return _search(
        call.store, heads_for(call.store, ANY, body.dag_ids), body.dag_run_ids, body.task_ids, filters
    )


@routes.get(f"{TASK}/listMapped")
def get_mapped_task_instances(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    filters: Annotated[MappedFilters, Query()],
) -> TaskInstanceCollectionResponse:
    """The instances of a mapped task

    There are none until it has expanded.
    """
    store = call.store
    run = read_run(store, dag_id, dag_run_id)
    instances = instances_of(store, run, [task_of(store, run, task_id)])
    if instances[0].task.expansion is None:
        raise NotFoundError(f"The task {task_id!r} is not mapped. Leave /listMapped out.")
    wanted = InstanceFilters(**filters.model_dump())
    expanded = [each for each in instances if each.map_index != UNMAPPED and _could_match(each.run, wanted)]
    return _collection(store, heads_for(store, dag_id), expanded, wanted, None)


def _search(
    store: Store,
    heads: list[DagHead],
    run_ids: list[str] | None,
    task_ids: list[str] | None,
    wanted: InstanceFilters,
) -> TaskInstanceCollectionResponse:
    dag_ids = [head.dag_id for head in heads if wanted.finds("dag_id", head.dag_id)]
    if run_ids and len(run_ids) * len(dag_ids) > limits.LISTED_INSTANCES:
        raise FieldError(
            ("body", "dag_run_ids"), "That is too many to look for in so many DAGs. Give dag_ids."
        )
    keys = [] if run_ids else latest_run_keys(store, dag_ids, wanted.period, limits.LISTED_RUNS)
    found = runs_named(store, dag_ids, run_ids) if run_ids else read_runs(store, keys)
    runs = [run for run in found if _could_match(run, wanted)]
    runs.sort(key=attrgetter("facts.run_after", "key"), reverse=True)
    opened = list(_open(store, runs[: limits.OPENED_RUNS], task_ids, wanted.task_group_id))
    instances = [each for own in reversed(opened) for each in own]
    is_cut = len(opened) < len(runs) or len(keys) == limits.LISTED_RUNS
    return _collection(store, heads, instances, wanted, len(instances) if is_cut else None)


def _could_match(run: Run, wanted: InstanceFilters) -> bool:
    """A run that is at rest has no task that is still to end."""
    return (
        (run.is_busy or not wanted.state or any(each in (*FINISHED_STATES, "none") for each in wanted.state))
        and is_among(run.version.number, wanted.version_number)
        and wanted.holds(run_after=run.facts.run_after, logical_date=run.facts.logical_date)
        and wanted.finds("run_id", run.facts.run_id)
    )


def _open(
    store: Store, runs: list[Run], task_ids: list[str] | None, group_id: str | None
) -> Iterator[list[Instance]]:
    """Each run's instances, until there are enough."""

    def reader(run: Run) -> Callable[[], list[Instance]]:
        dag = dag_of(store, run.version)
        members = None if group_id is None else set(dag.groups.get(group_id, ()))
        tasks = [
            task
            for task in dag.tasks
            if is_among(task.task_id, task_ids) and (members is None or task.task_id in members)
        ]
        return partial(instances_of, store, run, tasks if len(tasks) < len(dag.tasks) else None)

    count = largest = 0
    while runs and count < limits.LISTED_INSTANCES:
        # The first run is read alone, as it may be enough.
        size = min(PARALLEL_REQUESTS, limits.LISTED_INSTANCES // largest) if largest else 1
        batch, runs = runs[:size], runs[size:]
        for own in store.runtime.parallel(list(map(reader, batch))):
            count, largest = count + len(own), max(largest, len(own), 1)
            yield own


def _collection(
    store: Store,
    heads: list[DagHead],
    instances: list[Instance],
    wanted: InstanceFilters,
    looked_at: int | None,
) -> TaskInstanceCollectionResponse:
    now = store.runtime.now()
    found = ordered(
        (each for each in instances if _fits(each, wanted, now)), wanted.order_by or ["map_index"], ORDERS
    )
    window = Window(found, wanted, wanted.cursor, attrgetter("name"))
    shown = instance_responses(store, heads, window.entries)
    return TaskInstanceCollectionResponse(task_instances=shown, **window.facts(looked_at))


def _fits(instance: Instance, wanted: InstanceFilters, now: datetime) -> bool:
    task = instance.task
    return (
        is_among(instance.shown_state, wanted.state)
        and is_among(instance.map_index, wanted.map_index)
        and is_among(instance.job.try_number, wanted.try_number)
        and is_among(task.pool, wanted.pool)
        and is_among(task.queue, wanted.queue)
        and is_among(task.operator, wanted.operator)
        and wanted.finds("rendered_map_index", instance.result.label or str(instance.map_index))
        and wanted.finds("pool_name", task.pool)
        and wanted.finds("queue_name", task.queue)
        and wanted.finds("operator_name", task.operator)
        and wanted.finds("task_display_name", instance.display_name)
        and wanted.holds_span(*instance.span, now)
    )
