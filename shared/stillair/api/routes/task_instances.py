"""Listing task instances."""

from collections.abc import Callable, Iterator, Sequence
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
from stillair.operations.dags.long_tasks import queues_with_a_long_one
from stillair.operations.dags.serialized import dag_of
from stillair.operations.runs.listing import Unread, in_flight_among, read_listed, unread_instances
from stillair.operations.runs.reading import Instance, read_run, task_of
from stillair.operations.runs.search import latest_run_keys, read_runs, runs_named
from stillair.records.dags import DagHead
from stillair.records.runs import Run
from stillair.runtime import PARALLEL_REQUESTS
from stillair.store.stack import Store
from stillair.times import seconds_between

routes = Routes(AIRFLOW, "Task Instance")

# These orders need no instance's item.
UNREAD_ORDERS: dict[str, Callable[[Unread | Instance], Any]] = {
    "id": attrgetter("run.facts.run_after", "name"),
    "map_index": attrgetter("map_index"),
    **{name: attrgetter(f"task.{name}") for name in ("task_id", "operator")},
    **{
        name: attrgetter(f"run.facts.{name}")
        for name in ("run_after", "logical_date", "data_interval_start", "data_interval_end")
    },
}
ORDERS: dict[str, Callable[[Instance], Any]] = {
    **UNREAD_ORDERS,
    "rendered_map_index": lambda each: (each.result.label or "", each.map_index),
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

    Of the latest 1,000 runs in the range, this route opens the latest 200 that could match, or fewer once it
    has read 10,000 instances.

    A page reads only the instances that it shows, and one item for each mapped task. A filter or an order by
    state, try number, time or rendered map index reads all that pass the other filters, but `state=queued`
    and `state=running` read only the tasks in flight.
    """
    store = call.store
    heads, task_ids = heads_for(store, dag_id), None if filters.task_id is None else [filters.task_id]
    if ANY not in (dag_id, dag_run_id):
        read_run(store, dag_id, dag_run_id)
    return _search(store, heads, None if dag_run_id == ANY else [dag_run_id], task_ids, filters)


@routes.post("/dags/~/dagRuns/~/taskInstances/list", only_reads=True)
def get_task_instances_batch(call: ThisCall, body: TaskInstancesBatchBody) -> TaskInstanceCollectionResponse:
    """The task instances of several DAGs and runs

    This route looks as far as the `GET` of task instances does.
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
    instances = unread_instances(store, run, [task_of(store, run, task_id)])
    if instances[0].task.expansion is None:
        raise NotFoundError(f"The task {task_id!r} is not mapped, so it has only one instance.")
    wanted = InstanceFilters(**filters.model_dump())
    expanded = instances if instances[0].map_index != UNMAPPED and _could_match(run, wanted) else []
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
            ("body", "dag_run_ids"), "That is too many runs to look for in so many DAGs. Name the DAGs."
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
) -> Iterator[list[Unread]]:
    """Each run's instances, until there are enough."""

    chosen = set(task_ids or ())

    def reader(run: Run) -> Callable[[], list[Unread]]:
        dag = dag_of(store, run.version)
        members = None if group_id is None else set(dag.groups.get(group_id, ()))
        tasks = [
            task
            for task in dag.tasks
            if (not chosen or task.task_id in chosen) and (members is None or task.task_id in members)
        ]
        return partial(unread_instances, store, run, tasks)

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
    entries: list[Unread],
    wanted: InstanceFilters,
    looked_at: int | None,
) -> TaskInstanceCollectionResponse:
    """Only the page's items are read, unless a filter or the order goes by what they hold."""
    order = wanted.order_by or ["map_index"]
    entries = _that_may_fit(store, entries, wanted)
    tests = _tests_of_items(wanted, store.runtime.now())
    if wanted.narrows_by("pool", "queue") and any(map(_may_be_elsewhere(store, wanted), entries)):
        tests.append(lambda each: _is_in_place(each.task.pool, each.queue, wanted))
    window: Window[Any]
    shown: Sequence[Instance]
    if tests or any(field.removeprefix("-") not in UNREAD_ORDERS for field in order):
        fitting = (each for each in read_listed(store, entries) if all(test(each) for test in tests))
        window = Window(ordered(fitting, order, ORDERS), wanted, wanted.cursor, attrgetter("name"))
        shown = window.entries
    else:
        window = Window(ordered(entries, order, UNREAD_ORDERS), wanted, wanted.cursor, attrgetter("name"))
        shown = read_listed(store, window.entries)
    responses = instance_responses(store, heads, shown)
    return TaskInstanceCollectionResponse(task_instances=responses, **window.facts(looked_at))


def _that_may_fit(store: Store, entries: list[Unread], wanted: InstanceFilters) -> list[Unread]:
    """As far as the DAG and the run tell."""
    if wanted.state and set(wanted.state) <= {"queued", "running"}:
        entries = in_flight_among(store, entries)
    if indexes := set(wanted.map_index):
        entries = [each for each in entries if each.map_index in indexes]
    if not wanted.narrows_by("pool", "queue", "operator", "task_display_name"):
        return entries
    may_be_elsewhere = _may_be_elsewhere(store, wanted)
    return [
        each
        for each in entries
        if is_among(each.task.operator, wanted.operator)
        and wanted.finds("operator_name", each.task.operator)
        and wanted.finds("task_display_name", each.display_name)
        and (may_be_elsewhere(each) or _is_in_place(each.task.pool, each.task.queue, wanted))
    ]


def _tests_of_items(wanted: InstanceFilters, now: datetime) -> list[Callable[[Instance], bool]]:
    """One for each filter that is given and goes by an instance's item."""
    tests: dict[tuple[str, ...], Callable[[Instance], bool]] = {
        ("state",): lambda each: each.shown_state in wanted.state,
        ("try_number",): lambda each: each.job.try_number in wanted.try_number,
        ("rendered_map_index",): lambda each: wanted.finds(
            "rendered_map_index", each.result.label or str(each.map_index)
        ),
        ("start_date", "end_date", "duration"): lambda each: wanted.holds_span(*each.span, now),
    }
    return [test for names, test in tests.items() if wanted.narrows_by(*names)]


def _may_be_elsewhere(store: Store, wanted: InstanceFilters) -> Callable[[Unread], bool]:
    """A cluster policy or a long queue can put a try elsewhere than its task says."""
    left = queues_with_a_long_one(store) if wanted.narrows_by("queue") else set()
    return lambda each: bool(each.task.later_tries or each.task.by_run or each.task.queue in left)


def _is_in_place(pool: str, queue: str, wanted: InstanceFilters) -> bool:
    return (
        is_among(pool, wanted.pool)
        and is_among(queue, wanted.queue)
        and wanted.finds("pool_name", pool)
        and wanted.finds("queue_name", queue)
    )
