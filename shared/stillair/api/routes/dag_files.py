"""What publishing made of DAG files: tasks, versions, source and import errors."""

from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair import limits
from stillair.api.models.dags import DagVersionResponse, bundle_version, heads_for, version_response
from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.searches import ANY, Listing, Paged, Pattern
from stillair.api.shapes import Offset, PathId, PathNumber, Reply, ordered
from stillair.engine.instances import number_for
from stillair.engine.long_tasks import Routing
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.errors import NotFoundError
from stillair.names import DEFAULT_OWNER
from stillair.operations.dags.long_tasks import routing_of
from stillair.operations.dags.serialized import downstream_ids, outlines
from stillair.operations.dags.state import read_dag, read_head
from stillair.operations.dags.versions import (
    changes_in,
    latest_versions,
    publications,
    read_version,
    source_text,
)
from stillair.operations.filling import filled
from stillair.operations.publishing.sources import load_errors
from stillair.operations.wording import suggestion
from stillair.records.dags import DagHead, PublishedVersion
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "DAG")

TASK_ORDERS: dict[str, Callable[[SerializedTask], Any]] = {
    "task_id": attrgetter("task_id"),
    "task_display_name": lambda task: task.display_name or task.task_id,
    "operator_name": attrgetter("operator"),
    "owner": lambda task: task.owner or DEFAULT_OWNER,
    "queue": attrgetter("queue"),
    "pool": attrgetter("pool"),
    "priority_weight": attrgetter("priority"),
}
VERSION_ORDERS = {
    **dict.fromkeys(("id", "created_at"), attrgetter("published_at", "version.number")),
    "version_number": attrgetter("version.number"),
}

import_error_routes = Routes(AIRFLOW, "Import Error")

ERROR_ORDERS = {
    # Airflow's ids rise with time.
    **dict.fromkeys(("id", "import_error_id", "timestamp"), attrgetter("timestamp")),
    **dict.fromkeys(("stacktrace", "stack_trace"), attrgetter("stack_trace")),
    **{name: attrgetter(name) for name in ("filename", "bundle_name")},
}


class TimeDelta(Reply):
    days: int
    seconds: int
    microseconds: int


class TaskResponse(Reply):
    """`priority_weight` has the `weight_rule` applied. Colours and template fields are not stored."""

    task_id: str
    task_display_name: str
    operator_name: str
    class_ref: dict[str, str | None]
    owner: str
    start_date: datetime | None
    end_date: datetime | None
    trigger_rule: str
    depends_on_past: bool
    wait_for_downstream: bool
    downstream_task_ids: list[str]
    is_mapped: bool
    retries: int
    retry_delay: TimeDelta | None
    retry_exponential_backoff: float
    execution_timeout: TimeDelta | None
    queue: str
    pool: str
    pool_slots: int
    priority_weight: int
    weight_rule: str | None = None
    ui_color: str | None = None
    ui_fgcolor: str | None = None
    template_fields: list[str] | None = None
    doc_md: str | None = None
    params: dict[str, Any] | None = None
    extra_links: list[str] = []


class TaskCollectionResponse(Reply):
    tasks: list[TaskResponse]
    total_entries: int


class VersionFilters(Paged):
    version_number: int | None = None
    bundle_name: str | None = None
    bundle_version: Pattern | None = None


class DAGVersionCollectionResponse(Reply):
    dag_versions: list[DagVersionResponse]
    total_entries: int


class DAGSourceResponse(Reply):
    dag_id: str
    dag_display_name: str
    version_number: int
    content: str | None


class ImportErrorFilters(Listing):
    filename_pattern: Pattern | None = None
    filename_prefix_pattern: Pattern | None = None
    filename: str | None = None
    bundle_name: str | None = None


class ImportErrorResponse(Reply):
    import_error_id: int
    timestamp: datetime
    filename: str
    bundle_name: str
    stack_trace: str


class ImportErrorCollectionResponse(Reply):
    import_errors: list[ImportErrorResponse]
    total_entries: int


@routes.get("/dags/<dag_id>/tasks")
def get_tasks(
    call: ThisCall,
    dag_id: PathId,
    order_by: Annotated[str, Query(max_length=100)] = "task_id",
    limit: Annotated[int | None, Query(ge=0, description="Without it, all tasks are given.")] = None,
    offset: Offset = 0,
) -> TaskCollectionResponse:
    """The tasks of a DAG's latest version

    Unlike Airflow's, this route takes `limit` and `offset`, for a DAG whose tasks do not fit one reply. A
    reply holds about 8,000.
    """
    head, dag = read_dag(call.store, dag_id)
    shown = ordered(dag.tasks, [order_by], TASK_ORDERS)[offset:][:limit]
    tasks = _task_responses(dag, shown, routing_of(call.store, head))
    return TaskCollectionResponse(tasks=tasks, total_entries=len(dag.tasks))


@routes.get("/dags/<dag_id>/tasks/<task_id>")
def get_task(call: ThisCall, dag_id: PathId, task_id: PathId) -> TaskResponse:
    """One task of a DAG's latest version"""
    head, dag = read_dag(call.store, dag_id)
    if task_id not in dag.task_positions:
        raise NotFoundError(f"The DAG has no task {task_id!r}.{suggestion(task_id, dag.task_positions)}")
    return _task_responses(dag, [dag.task(task_id)], routing_of(call.store, head))[0]


@routes.get("/dags/<dag_id>/dagVersions")
def get_dag_versions(
    call: ThisCall, dag_id: PathId, filters: Annotated[VersionFilters, Query()]
) -> DAGVersionCollectionResponse:
    """A DAG's latest 1,000 versions

    With `~` for the DAG, the version of each DAG that is in force. `change` is not in Airflow's reply. It is
    `changed` for the DAG's own code, and `rebundled` if only other files that it uses changed.
    """
    store = call.store
    heads = heads_for(store, dag_id)
    by_id = {head.dag_id: head for head in heads if filters.bundle_name in (None, head.source)}
    if dag_id == ANY:
        history = list(publications(store, ((head.dag_id, head.version) for head in heads)).values())
    else:
        history = latest_versions(store, dag_id, limits.LISTED_VERSIONS)
    found = [
        each
        for each in history
        if each.dag_id in by_id
        and filters.version_number in (None, each.version.number)
        and filters.bundle_version in (None, bundle_version(each.version))
    ]
    shown = filters.page_of(found, VERSION_ORDERS, "id")
    versions = _versions(store, by_id, shown)
    return DAGVersionCollectionResponse(dag_versions=versions, total_entries=len(found))


@routes.get("/dags/<dag_id>/dagVersions/<version_number>")
def get_dag_version(call: ThisCall, dag_id: PathId, version_number: PathNumber) -> DagVersionResponse:
    """One version of a DAG"""
    head = read_head(call.store, dag_id)
    return _version(call.store, head, read_version(call.store, head, version_number))


@routes.get("/dagSources/<dag_id>")
def get_dag_source(
    call: ThisCall, dag_id: PathId, version_number: Annotated[int | None, Query()] = None
) -> DAGSourceResponse:
    """The file that a DAG was published from, in its latest version or in another

    The reply is always JSON. Passwords in URIs and webhooks are hidden and, in YAML or JSON, so are the
    values under sensitive names.
    """
    store = call.store
    head = read_head(store, dag_id)
    published = read_version(store, head, head.version.number if version_number is None else version_number)
    content = source_text(store, published.version)
    return filled(DAGSourceResponse, _version(store, head, published), content=content)


@import_error_routes.get("/importErrors")
def get_import_errors(
    call: ThisCall, filters: Annotated[ImportErrorFilters, Query()]
) -> ImportErrorCollectionResponse:
    """The files with errors, one entry for each

    `bundle_name` is the source that the file was published from. An entry goes once its file loads or is
    removed.

    A file is also listed if the stack refused one of its DAGs. `stack_trace` has each error with its line.
    """
    found = [
        each
        for each in _import_errors(call.store)
        if filters.finds("filename", each.filename)
        and filters.filename in (None, each.filename)
        and filters.bundle_name in (None, each.bundle_name)
    ]
    shown = filters.page_of(found, ERROR_ORDERS, "id")
    return ImportErrorCollectionResponse(import_errors=shown, total_entries=len(found))


@import_error_routes.get("/importErrors/<import_error_id>")
def get_import_error(call: ThisCall, import_error_id: PathNumber) -> ImportErrorResponse:
    """One file's errors"""
    for each in _import_errors(call.store):
        if each.import_error_id == import_error_id:
            return each
    raise NotFoundError(f"No file has the import_error_id {import_error_id}. The file may have been mended.")


def _version(store: Store, head: DagHead, published: PublishedVersion) -> DagVersionResponse:
    return _versions(store, {head.dag_id: head}, [published])[0]


def _versions(
    store: Store, heads: dict[str, DagHead], shown: list[PublishedVersion]
) -> list[DagVersionResponse]:
    known, changes = outlines(store, (each.version for each in shown)), changes_in(store, shown)
    replies = [version_response(heads[each.dag_id], each, known[each.version.dag_hash]) for each in shown]
    for reply in replies:
        reply.change = changes[reply.dag_id, reply.version_number]
    return replies


def _task_responses(dag: SerializedDag, tasks: list[SerializedTask], routing: Routing) -> list[TaskResponse]:
    followers = downstream_ids(dag)
    return [
        filled(
            TaskResponse,
            task,
            task_display_name=task.display_name or task.task_id,
            operator_name=task.operator,
            queue=routing.queue_of(task),
            class_ref={"module_path": None, "class_name": task.operator},
            owner=task.owner or DEFAULT_OWNER,
            start_date=dag.start_date,
            end_date=dag.end_date,
            downstream_task_ids=sorted(followers[task.task_id]),
            is_mapped=task.expansion is not None,
            retries=task.retry.retries,
            retry_delay=_delta(task.retry.delay_seconds),
            retry_exponential_backoff=task.retry.backoff,
            execution_timeout=_delta(task.timeout_seconds),
            priority_weight=task.priority,
            extra_links=sorted(task.extra_links),
            doc_md=redacted(dag.docs_by_task.get(task.task_id)),
        )
        for task in tasks
    ]


def _delta(seconds: float | None) -> TimeDelta | None:
    return None if seconds is None else filled(TimeDelta, timedelta(seconds=seconds))


def _import_errors(store: Store) -> list[ImportErrorResponse]:
    responses = []
    for (source, file), group in groupby(load_errors(store), lambda each: (each[0], each[1].file)):
        errors = [error for _, error in group]
        responses.append(
            ImportErrorResponse(
                import_error_id=number_for("import error", source, file),
                timestamp=max(error.at for error in errors),
                filename=file,
                bundle_name=source,
                stack_trace=redacted("\n".join(map(str, errors))),
            )
        )
    return responses
