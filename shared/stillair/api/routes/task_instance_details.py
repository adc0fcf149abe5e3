"""One task instance, its tries, and what it waits for."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.models.task_instances import (
    TaskInstanceHistoryResponse,
    TaskInstanceResponse,
    instance_responses,
    try_response,
    versions_of,
)
from stillair.api.routing import AIRFLOW, MAPPED, TASK, Routes, ThisCall
from stillair.api.shapes import PathId, PathNumber, Reply
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import TaskState
from stillair.errors import NotFoundError
from stillair.operations.dags.state import read_head
from stillair.operations.logs.reading import TaskLog
from stillair.operations.runs.reading import (
    Instance,
    ended_tries,
    one_instance,
    read_instance,
    read_run,
    task_of,
)
from stillair.operations.runs.xcoms import extra_links
from stillair.operations.why import explain
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Task Instance")

LISTED_TRIES = 1_000

QueryIndex = Annotated[int, Query(ge=UNMAPPED)]


class TaskInstanceHistoryCollectionResponse(Reply):
    task_instances: list[TaskInstanceHistoryResponse]
    total_entries: int


class TaskDependencyResponse(Reply):
    name: str
    reason: str


class TaskDependencyCollectionResponse(Reply):
    dependencies: list[TaskDependencyResponse]


class ExtraLinkCollectionResponse(Reply):
    extra_links: dict[str, str | None]
    total_entries: int


@routes.get(TASK)
def get_task_instance(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId
) -> TaskInstanceResponse:
    """One task instance, with its rendered fields

    The fields are a line of the try's log, so they are kept as long as logs are. Secrets in them are `***`,
    and long values are cut.

    The worker writes that line, with the action `task_rendered`, when the try ends or has run for 2 s, so a
    value that the task first passes to `mask_secret` is masked. It takes no request, and works for a try that
    fails, crashes or still runs. Empty fields are left out, and so are all if rendering fails. Every field is
    `***` if the task takes the result of one with `show_return_value_in_logs=False`. A dataclass, a pydantic
    model or an object with `template_fields` shows its fields, and any other object its class. With
    `overwrite_rtif_after_execution`, the fields are as they were at the end, if the try ended within 15
    minutes and CloudWatch gives both lines in one page.
    """
    return get_mapped_task_instance(call, dag_id, dag_run_id, task_id, UNMAPPED)


@routes.get(MAPPED)
def get_mapped_task_instance(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: PathNumber
) -> TaskInstanceResponse:
    """One instance of a mapped task, with its rendered fields"""
    store = call.store
    instance = _instance(store, dag_id, dag_run_id, task_id, map_index)
    (response,) = instance_responses(store, [read_head(store, dag_id)], [instance])
    if record := instance.present_try:
        log = TaskLog(store, dag_id, dag_run_id, task_id, map_index)
        response.rendered_fields = redacted(log.rendered_fields(record, call.ends_at))
    return response


@routes.get(f"{TASK}/tries")
def get_task_instance_tries(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: QueryIndex = UNMAPPED
) -> TaskInstanceHistoryCollectionResponse:
    """A task instance's latest 1,000 tries, oldest first

    An instance that has never run has none, where Airflow lists a try 0.
    """
    return get_mapped_task_instance_tries(call, dag_id, dag_run_id, task_id, map_index)


@routes.get(f"{MAPPED}/tries")
def get_mapped_task_instance_tries(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: PathNumber
) -> TaskInstanceHistoryCollectionResponse:
    """A mapped instance's latest 1,000 tries, oldest first"""
    tries = _tries(call.store, _instance(call.store, dag_id, dag_run_id, task_id, map_index))
    return TaskInstanceHistoryCollectionResponse(
        task_instances=tries[-LISTED_TRIES:], total_entries=len(tries)
    )


@routes.get(f"{TASK}/tries/<task_try_number>")
def get_task_instance_try_details(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    task_try_number: PathNumber,
    map_index: QueryIndex = UNMAPPED,
) -> TaskInstanceHistoryResponse:
    """One try of a task instance"""
    return get_mapped_task_instance_try_details(call, dag_id, dag_run_id, task_id, map_index, task_try_number)


@routes.get(f"{MAPPED}/tries/<task_try_number>")
def get_mapped_task_instance_try_details(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    map_index: PathNumber,
    task_try_number: PathNumber,
) -> TaskInstanceHistoryResponse:
    """One try of a mapped instance"""
    tries = _tries(call.store, _instance(call.store, dag_id, dag_run_id, task_id, map_index))
    for each in tries:
        if each.try_number == task_try_number:
            return each
    raise NotFoundError(f"The task {task_id!r} has no try with that task_try_number, among its {len(tries)}.")


@routes.get(f"{TASK}/dependencies")
def get_task_instance_dependencies(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: QueryIndex = UNMAPPED
) -> TaskDependencyCollectionResponse:
    """What keeps a task instance from starting

    Each `name` is a code of `stillair why`.
    """
    return get_task_instance_dependencies_by_map_index(call, dag_id, dag_run_id, task_id, map_index)


@routes.get(f"{MAPPED}/dependencies")
def get_task_instance_dependencies_by_map_index(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: PathNumber
) -> TaskDependencyCollectionResponse:
    """What keeps a mapped instance from starting"""
    state = _instance(call.store, dag_id, dag_run_id, task_id, map_index).state
    if state.is_finished or state is TaskState.RUNNING:
        return TaskDependencyCollectionResponse(dependencies=[])
    index = None if map_index == UNMAPPED else map_index
    causes = explain(call.store, dag_id, task_id=task_id, map_index=index, run_id=dag_run_id).causes
    return TaskDependencyCollectionResponse(
        dependencies=[TaskDependencyResponse(name=each.code, reason=each.message) for each in causes]
    )


@routes.get(f"{TASK}/links")
def get_extra_links(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, task_id: PathId, map_index: QueryIndex = UNMAPPED
) -> ExtraLinkCollectionResponse:
    """The addresses of an operator's extra links, which are null until a try has ended or deferred"""
    store = call.store
    run = read_run(store, dag_id, dag_run_id)
    links = extra_links(store, task_of(store, run, task_id), read_instance(store, run, task_id, map_index))
    return ExtraLinkCollectionResponse(extra_links=links, total_entries=len(links))


def _instance(store: Store, dag_id: str, run_id: str, task_id: str, map_index: int) -> Instance:
    return one_instance(store, read_run(store, dag_id, run_id), task_id, map_index)


def _tries(store: Store, instance: Instance) -> list[TaskInstanceHistoryResponse]:
    """The last has the instance's own state, which may be a mark, unless it has been cleared since."""
    versions = versions_of(store, [read_head(store, instance.run.facts.dag_id)], [instance])
    is_present = instance.present_try is not None or instance.state is TaskState.QUEUED
    number = instance.job.try_number
    past = [each for each in ended_tries(store, instance) if each.number < number or not is_present]
    records = [*past, None] if is_present else past
    return [try_response(instance, each, versions) for each in records]
