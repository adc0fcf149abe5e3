"""Task instances and their tries in Airflow's shapes."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any
from uuid import UUID

from stillair.api.models.dags import DagVersionResponse, Versions
from stillair.api.searches import Collection
from stillair.api.shapes import Reply
from stillair.engine.human_input import ShownState, WaitState
from stillair.engine.instances import try_uuid
from stillair.engine.states import TaskState
from stillair.operations.filling import filled
from stillair.operations.runs.reading import Instance
from stillair.records.dags import DagHead
from stillair.records.results import TryRecord
from stillair.store.stack import Store
from stillair.times import seconds_between

if TYPE_CHECKING:
    StateInReply = ShownState
else:
    # One enumeration of the stored states and those that are only shown. Generated clients know this name.
    StateInReply = StrEnum("TaskState", {each.name: each.value for each in (*TaskState, *WaitState)})


class TaskInstanceHistoryResponse(Reply):
    dag_id: str
    dag_run_id: str
    task_id: str
    map_index: int
    dag_display_name: str
    task_display_name: str
    state: StateInReply | None
    try_number: int
    max_tries: int
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    scheduled_when: datetime | None = None
    queued_when: datetime | None
    hostname: str | None
    unixname: str | None = None
    pid: int | None = None
    pool: str
    pool_slots: int
    queue: str
    priority_weight: int
    operator: str
    operator_name: str
    executor: str | None = None
    executor_config: str = "{}"
    dag_version: DagVersionResponse | None


class TaskInstanceResponse(TaskInstanceHistoryResponse):
    """A task that waits for a person is `awaiting_input`, and a deferred one is `up_for_reschedule`.

    None is `deferred`, `restarting` or `removed`. A decorated task's `operator` is its decorator, such as
    `@task`. `hostname` is the worker's log stream, and `queued_when` is set only while the task is queued.
    `id` and `max_tries` are the same for every try. Only the routes for one instance fill `rendered_fields`.
    Instances have no notes: one that comes with a clear or a mark is kept in the audit log.
    """

    id: UUID
    logical_date: datetime | None
    run_after: datetime
    note: str | None = None
    rendered_map_index: str | None
    rendered_fields: dict[str, Any] = {}
    trigger: None = None
    triggerer_job: None = None


class TaskInstanceCollectionResponse(Collection):
    task_instances: list[TaskInstanceResponse]


def versions_of(store: Store, heads: Iterable[DagHead], instances: Sequence[Instance]) -> Versions:
    return Versions(store, heads, [(each.run.facts.dag_id, each.run.version) for each in instances])


def instance_responses(
    store: Store, heads: Iterable[DagHead], instances: Sequence[Instance]
) -> list[TaskInstanceResponse]:
    versions = versions_of(store, heads, instances)
    return [_response(each, versions) for each in instances]


def try_response(
    instance: Instance, record: TryRecord | None, versions: Versions
) -> TaskInstanceHistoryResponse:
    """For that try or, with none, for the instance as it is."""
    run, task, job = instance.run, instance.task, instance.job
    state = record.state if record else instance.state
    start, end = (record.started_at, record.ended_at) if record else instance.span
    shown = record or instance.present_try
    # A clear that the scheduler has yet to apply has not been counted.
    cleared = job.try_number if instance.state is TaskState.NONE else instance.result.cleared_tries
    tries_before = shown.number - 1 if shown and state is not TaskState.UP_FOR_RETRY else job.try_number
    tries_before -= state is TaskState.QUEUED and not shown
    # Which version a try had before a clear is not kept.
    has_version = not record or record.number > instance.result.cleared_tries
    return filled(
        TaskInstanceHistoryResponse,
        task,
        run.facts,
        instance,
        dag_run_id=run.facts.run_id,
        dag_display_name=versions.display_name(run.version),
        task_display_name=instance.display_name,
        state=None if state is TaskState.NONE else job.shown(state),
        try_number=record.number if record else job.try_number,
        max_tries=cleared + task.retry.retries,
        start_date=start,
        end_date=end,
        duration=seconds_between(start, end),
        queued_when=job.since if state is TaskState.QUEUED else None,
        hostname=shown and shown.worker,
        queue=(shown and shown.queue) or instance.queue,
        priority_weight=task.priority_of(record.number - 1 if record else tries_before, instance.map_index),
        operator_name=task.operator,
        dag_version=versions.response(run.facts.dag_id, run.version) if has_version else None,
    )


def _response(instance: Instance, versions: Versions) -> TaskInstanceResponse:
    facts, index = instance.run.facts, instance.map_index
    uuid = try_uuid(facts, instance.job.key.name, instance.job.try_number)
    label = instance.result.label or (str(index) if index >= 0 else None)
    present = try_response(instance, None, versions)
    return filled(TaskInstanceResponse, present, facts, id=uuid, rendered_map_index=label)
