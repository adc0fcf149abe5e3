"""XComs, to read. They are part of a try's result, which only its worker writes."""

from collections.abc import Callable
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair import limits
from stillair.api.refusals import FieldError, Refusal
from stillair.api.routing import AIRFLOW, TASK, Routes, ThisCall
from stillair.api.searches import ANY, matches
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Limit,
    MapIndex,
    MaybeId,
    Offset,
    OrderBy,
    PathId,
    Reply,
    ordered,
    page,
)
from stillair.engine.instances import UNMAPPED
from stillair.engine.serialized import SerializedDag
from stillair.engine.tries import RunFacts
from stillair.operations.dags.serialized import dag_of
from stillair.operations.filling import filled
from stillair.operations.runs.reading import instances_at, jobs_of, read_instance, read_run, task_of
from stillair.operations.runs.xcoms import XComEntry, find_xcom, list_xcoms

routes = Routes(AIRFLOW, "XCom")

ORDERS: dict[str, Callable[[XComEntry], Any]] = {
    **{name: attrgetter(name) for name in ("key", "task_id", "map_index")},
    "timestamp": attrgetter("stored_at"),
    # A list is of one run, so these orders change nothing.
    **dict.fromkeys(("dag_id", "run_id", "run_after"), lambda _: 0),
}
MaybeIndex = Annotated[int | None, Query(ge=-1)]


class XComResponse(Reply):
    """XComs are stored when a try ends or is rescheduled, and `timestamp` is that time.

    Only the latest try's are kept. For one that a cutover brought with no try, it is the run's `run_after`.
    """

    key: str
    timestamp: datetime
    dag_id: str
    dag_display_name: str
    run_id: str
    logical_date: datetime | None
    run_after: datetime
    task_id: str
    task_display_name: str
    map_index: int


class XComResponseNative(XComResponse):
    value: Any


class XComCollectionResponse(Reply):
    xcom_entries: list[XComResponse]
    total_entries: int


@routes.get(f"{TASK}/xcomEntries")
def get_xcom_entries(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    xcom_key: MaybeId = None,
    xcom_key_pattern: MaybeId = None,
    task_id_pattern: MaybeId = None,
    map_index: MaybeIndex = None,
    map_index_filter: MaybeIndex = None,
    limit: Limit = PAGE_DEFAULT,
    offset: Offset = 0,
    order_by: OrderBy = None,
) -> XComCollectionResponse:
    """The keys of a task's XComs

    With `~` as the task, those of the whole run. `~` as the DAG or the run is a 400.
    """
    for name, value in {"dag_id": dag_id, "dag_run_id": dag_run_id}.items():
        if value == ANY:
            raise FieldError(("path", name), "XComs are listed one run at a time, so name one.", status=400)
    store, run = call.store, read_run(call.store, dag_id, dag_run_id)
    dag, indexes = dag_of(store, run.version), {map_index, map_index_filter} - {None}
    tasks = dag.tasks if task_id == ANY else [task_of(store, run, task_id)]
    named = [task.task_id for task in tasks if matches(task_id_pattern, task.task_id)]
    if len(indexes) > 1:
        jobs = []
    elif (index := next(iter(indexes), None)) is not None:
        jobs = [each.job for each in instances_at(store, run, [(name, index) for name in named])]
    else:
        jobs = jobs_of(
            store, run, None if len(named) == len(dag.tasks) else [(name, UNMAPPED) for name in named]
        )
    entries = [
        entry
        for entry in list_xcoms(store, jobs, lambda: call.seconds_left > 0)
        if xcom_key in (None, entry.key) and matches(xcom_key_pattern, entry.key)
    ]
    shown = page(ordered(entries, order_by or ["task_id", "map_index", "key"], ORDERS), limit, offset)
    return XComCollectionResponse(
        xcom_entries=[_response(dag, run.facts, entry) for entry in shown], total_entries=len(entries)
    )


@routes.get(f"{TASK}/xcomEntries/<xcom_key>")
def get_xcom_entry(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    xcom_key: PathId,
    map_index: MapIndex = -1,
    deserialize: Annotated[bool, Query(description="The value is plain JSON either way.")] = False,
    stringify: Annotated[bool, Query(description="Give the value as Python would print it.")] = False,
) -> XComResponseNative:
    """One XCom, with its value

    The value is plain JSON, with or without `deserialize`. XComs cannot be written or deleted, since mapping
    and the tasks downstream rest on them.

    A time is ISO text, a tuple or a set is a list, a dataclass is an object and a DataFrame is a description.
    Under an XCom backend the value is what that stored. What is under a sensitive name, its key included, is
    `***`.
    """
    store, run = call.store, read_run(call.store, dag_id, dag_run_id)
    xcom = find_xcom(store, read_instance(store, run, task_id, map_index), xcom_key)
    if (size := xcom.size) > limits.REPLY_BYTES:
        raise Refusal(
            413,
            f"The XCom is {size:,} bytes of JSON, and a reply holds {limits.REPLY_BYTES:,}. "
            "A task can pull it, and `stillair runs show --json` gives a return value of any size.",
        )
    value = xcom.shown()
    about = _response(dag_of(store, run.version), run.facts, xcom.entry)
    return XComResponseNative(**dict(about), value=str(value) if stringify and value is not None else value)


def _response(dag: SerializedDag, run: RunFacts, entry: XComEntry) -> XComResponse:
    return filled(
        XComResponse,
        entry,
        run,
        timestamp=entry.stored_at or run.run_after,
        dag_display_name=dag.display_name or dag.dag_id,
        task_display_name=dag.task(entry.task_id).display_name or entry.task_id,
    )
