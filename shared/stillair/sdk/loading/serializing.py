"""Turning a live DAG into its serialized DAG. Whatever is wrong with one DAG alone is raised here."""

import os
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import pendulum

from stillair import limits, names, partitions, schedules
from stillair.documents import JsonObject
from stillair.engine.params import check_value
from stillair.engine.serialized import (
    AssetSchedule,
    Expansion,
    RetryPolicy,
    SerializedDag,
    SerializedParam,
    SerializedTask,
    TaskEmail,
)
from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError, LimitError, StillairError
from stillair.events.assets import AssetSelector
from stillair.names import DEFAULT_OWNER, DEFAULT_TASK_QUEUE
from stillair.sdk.assets.assets import SingleAsset
from stillair.sdk.assets.events import AssetIndex
from stillair.sdk.assets.schedules import (
    AssetTriggeredTimetable,
    PartitionedAssetTimetable,
    PartitionedAtRuntime,
)
from stillair.sdk.authoring import values
from stillair.sdk.authoring.arguments import DAG_ARGUMENTS, TASK_ARGUMENTS, warn_ignored
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.graph import LocatedError, Reach, in_order
from stillair.sdk.authoring.kinds import (
    container_kind_of,
    container_objections,
    frees_its_worker,
    waits_for_job,
)
from stillair.sdk.authoring.mapping import mapped_over_by
from stillair.sdk.authoring.setup_teardown import check_role, check_setups_before
from stillair.sdk.authoring.values import as_list
from stillair.sdk.loading import folder
from stillair.sdk.loading.misspellings import warn_of_misspelt_defaults
from stillair.sdk.operators.extra_links import links_of
from stillair.sdk.operators.python import EmptyOperator
from stillair.sdk.scheduling.deadlines import serialized_deadlines
from stillair.sdk.scheduling.run_arguments import Bounds, scheduling_fields, stored_run_types
from stillair.sdk.watchers.serializing import serialized_watchers

Result = TypeVar("Result")


def serialize_dag(dag: DAG) -> SerializedDag:
    limits.check_id("DAG id", dag.dag_id)
    DAG_ARGUMENTS.judge(dag, dag.dag_id, dag.source_line)
    _check_count("tasks", len(dag.task_dict), limits.TASKS_PER_DAG)
    for task in dag.tasks:
        # A templated field may have been set after the task was made.
        task.follow_arguments()
    warn_of_misspelt_defaults(dag)
    for path in dag.template_searchpath:
        if not os.path.isdir(folder.located(path, dag.folder)):
            message = (
                f"The template_searchpath {str(path)!r} is not a folder here. Give a path from the DAG "
                "file's folder, or name its folder in `beside` under [dags] in stillair.toml."
            )
            warn_ignored(message, dag.dag_id, dag.source_line)
    timetable, assets = _serialized_timetable(dag), _asset_schedule(dag)
    start, end = _bounds(dag, is_catching_up=bool(timetable and dag.catchup))
    ordered = in_order(dag)
    _for_each(ordered, _check)
    reach = Reach(ordered)
    return SerializedDag(
        dag_id=dag.dag_id,
        tasks=_for_each(ordered, lambda task: _serialized_task(task, reach, (start, end))),
        description=dag.description and limits.shorten(dag.description),
        tags=sorted(dag.tags),
        timetable=timetable,
        assets=assets,
        **serialized_watchers(dag),
        **_partition_settings(dag),
        partitioned_at_runtime=isinstance(dag.timetable, PartitionedAtRuntime),
        start_date=start,
        end_date=end,
        catchup=dag.catchup,
        max_active_runs=dag.max_active_runs,
        max_active_tasks=dag.max_active_tasks,
        concurrency=values.checked_limit("concurrency", dag.concurrency),
        timeout_seconds=_seconds(dag.dagrun_timeout),
        fail_fast=bool(dag.fail_fast),
        max_consecutive_failures=values.checked_count(
            "max_consecutive_failed_dag_runs", dag.max_consecutive_failed_dag_runs or 0, 0
        ),
        allowed_run_types=stored_run_types(dag.allowed_run_types, bool(assets), bool(timetable)),
        callbacks=_callbacks(dag, "success", "failure"),
        deadlines=serialized_deadlines(dag.deadline, dag.dag_id, dag.source_line),
        timezone=_zone_name(dag),
        groups={
            name: sorted(task.task_id for task in group if task.has_dag())
            for name, group in sorted(dag.task_group_dict.items())
        },
        is_paused_upon_creation=dag.is_paused_upon_creation,
        is_paused_by_option=folder.options().dags_are_paused_at_creation,
        default_queue=folder.options().default_queue or DEFAULT_TASK_QUEUE,
        params=_params(dag, is_scheduled=bool(timetable or assets)),
        display_name=_label(dag.dag_display_name, default=dag.dag_id),
        doc_md=_label(_dag_doc(dag), characters=limits.DOC_CHARACTERS),
        task_docs=_task_docs(ordered),
        renders_native_objects=bool(dag.render_template_as_native_obj),
    )


def _label(value: object, default: str = "", characters: int = limits.ID_CHARACTERS) -> str | None:
    return limits.shorten(value, characters) if isinstance(value, str) and value != default else None


def _dag_doc(dag: DAG) -> object:
    """As in Airflow, a DAG's `doc_md` may be the path of a Markdown file, and a task's may not."""
    if isinstance(dag.doc_md, str) and dag.doc_md.endswith(".md"):
        path = folder.located(dag.doc_md, dag.folder)
        if os.path.isfile(path):
            return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    return dag.doc_md


def _task_docs(tasks: list[BaseOperator]) -> dict[str, list[str]]:
    """If the texts are too long together, the longest are cut."""
    texts = {task.task_id: task.doc_md for task in tasks if isinstance(task.doc_md, str) and task.doc_md}
    distinct, room, kept = sorted(dict.fromkeys(texts.values()), key=len), limits.TASK_DOCS_CHARACTERS, {}
    for done, text in enumerate(distinct):
        kept[text] = limits.shorten(text, min(limits.DOC_CHARACTERS, room // (len(distinct) - done)))
        room -= len(kept[text])
    docs: dict[str, list[str]] = {}
    for task_id, text in sorted(texts.items()):
        docs.setdefault(kept[text], []).append(task_id)
    return docs


def _check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise LimitError(f"The DAG has {count:,} {what}; the limit is {limit:,}. Split it into several DAGs.")


def _seconds(duration: timedelta | None) -> float | None:
    return duration.total_seconds() if duration else None


def _callbacks(owner: DAG | BaseOperator, *kinds: str) -> list[str]:
    names = {kind: f"on_{kind}_callback" for kind in kinds}
    return [kind for kind, name in names.items() if values.checked_callbacks(name, getattr(owner, name))]


def _zone_name(dag: DAG) -> str:
    if name := getattr(dag.timezone, "key", None):
        return str(name)
    # A load that reads the clock is repeated after each save under `stillair dev`.
    is_fixed = dag.timezone.utcoffset(None) is not None
    moment = pendulum.datetime(2000, 1, 1) if is_fixed else pendulum.now()
    offset = moment.in_timezone(dag.timezone).format("Z")
    return "UTC" if offset == "+00:00" else offset


def _serialized_timetable(dag: DAG) -> JsonObject | None:
    timetable = dag.clock_timetable
    if timetable is None:
        return None
    limit = timetable.active_runs_limit
    if limit is not None and dag.max_active_runs > limit:
        raise DefinitionError(f"The schedule {timetable.summary} needs max_active_runs={limit}. Set it.")
    return schedules.to_serialized(timetable)


def _asset_schedule(dag: DAG) -> AssetSchedule | None:
    if isinstance(dag.timetable, PartitionedAssetTimetable):
        schedule = dag.timetable.to_serialized(_serialized_mapper)
    elif isinstance(dag.timetable, AssetTriggeredTimetable):
        schedule = AssetSchedule(condition=dag.timetable.asset_condition.to_condition())
    else:
        return None
    selectors = list(schedule.condition.selectors())
    _check_count("assets in its schedule", len(selectors), limits.ASSETS_PER_SCHEDULE)
    # What a reference or an alias stands for is not known until it is published.
    assets = [selector.asset for selector in selectors if selector.asset]
    for choice in schedule.mappers if len(assets) == len(selectors) else []:
        alone = AssetSchedule(condition=schedule.condition, mappers=[choice])
        if not any(alone.mapper_for(asset.name, asset.uri) for asset in assets):
            message = f"The mapper for {choice.selector.label!r} has no effect: it is not in assets=."
            warn_ignored(message, dag.dag_id, dag.source_line)
    return schedule


def _partition_settings(dag: DAG) -> dict[str, Any]:
    timetable = dag.timetable
    if not isinstance(timetable, PartitionedAssetTimetable):
        return {}
    deadline = timetable.deadline.to_serialized() if timetable.deadline else None
    return {"partition_deadline": deadline, "refresh_seconds": timetable.refresh_seconds}


def _serialized_mapper(mapper: partitions.PartitionMapper) -> JsonObject:
    serialized = partitions.to_serialized(mapper)
    if reason := partitions.refusal(mapper):
        raise DefinitionError(reason)
    return serialized


def _params(dag: DAG, is_scheduled: bool) -> dict[str, SerializedParam]:
    params = {name: dag.params.get_param(name).to_serialized(name) for name in dag.params}
    for name, param in params.items() if is_scheduled else ():
        if param.default is None:
            raise DefinitionError(
                f"The param {name!r} has no default, and a scheduled run has no conf. Give it one."
            )
        check_value(name, param.default["value"], param.json_schema)
    return params


def _bounds(dag: DAG, is_catching_up: bool) -> Bounds:
    """Returns the DAG's own dates or, failing those, the widest that its tasks have."""
    starts = [task.start_date for task in dag.tasks if task.start_date]
    ends = [task.end_date for task in dag.tasks if task.end_date]
    start = dag.own_start_date or min(starts, default=dag.start_date)
    end = dag.end_date or (max(ends, default=None) if len(ends) == len(dag.task_dict) else None)
    if is_catching_up and start is None:
        raise DefinitionError("With catchup=True the DAG needs a start_date to catch up from. Give it one.")
    return start, end


def _for_each(tasks: list[BaseOperator], function: Callable[[BaseOperator], Result]) -> list[Result]:
    """An error is put at the line of the task that caused it."""
    results = []
    for task in tasks:
        try:
            results.append(function(task))
        except StillairError as error:
            raise LocatedError(str(error), task.source_line) from None
    return results


def _check(task: BaseOperator) -> None:
    """Arguments are checked again, since attributes can be assigned."""
    limits.check_id("task id", task.task_id)
    TASK_ARGUMENTS.judge(task, task.dag_id, task.source_line)
    for objection in container_objections(task):
        # An error fails only its own task, and `dags check` lists it.
        if not objection.is_error:
            warn_ignored(objection.message, task.dag_id, task.source_line)
    _check_count("outlets on one task", len(task.outlets), limits.EVENTS_PER_TASK)
    task.trigger_rule = values.checked_trigger_rule(task.trigger_rule)
    values.checked_queue(task.queue)
    values.checked_pool(task.pool)
    values.checked_count("pool_slots", task.pool_slots, 1)
    values.checked_weight(task.priority_weight)
    values.checked_limit("max_active_tis_per_dag", task.max_active_tis_per_dag)
    values.checked_limit("max_active_tis_per_dagrun", task.max_active_tis_per_dagrun)
    check_role(task)
    check_setups_before(task)
    if task.trigger_rule == TriggerRule.ALWAYS and task.expand_input and task.expand_input.length.sources():
        raise DefinitionError(
            f"The task {task.task_id!r} is mapped over a result, so it must wait for that, which the trigger "
            "rule 'always' does not. Use all_done."
        )


def _expansion(task: BaseOperator) -> Expansion | None:
    if task.expand_input is None:
        return None
    return Expansion(
        group=task.mapped_group.group_id if task.mapped_group else None, length=task.expand_input.length
    )


def _retry_policy(task: BaseOperator) -> RetryPolicy:
    policy = RetryPolicy(
        retries=task.retries,
        delay_seconds=task.retry_delay.total_seconds(),
        backoff=task.retry_exponential_backoff,
        max_delay_seconds=_seconds(task.max_retry_delay),
    )
    if policy.backoff not in (0, 1) and (longest := folder.options().max_task_retry_delay) is not None:
        policy.max_backoff_seconds = longest
    return policy


def _serialized_task(task: BaseOperator, reach: Reach, bounds: Bounds) -> SerializedTask:
    return SerializedTask(
        task_id=task.task_id,
        operator=task.operator_name,
        upstream=sorted(task.upstream_task_ids),
        trigger_rule=task.trigger_rule,
        queue=task.queue,
        retry=_retry_policy(task),
        timeout_seconds=_seconds(task.execution_timeout),
        is_empty=_is_empty(task),
        frees_worker=frees_its_worker(task),
        runs_container=bool(container_kind_of(task)),
        waits_for_job=waits_for_job(task),
        inlets=_selectors(task.inlet_assets),
        outlets=_selectors(task.outlet_assets),
        expansion=_expansion(task),
        is_setup=task.is_setup,
        is_teardown=task.is_teardown,
        fails_run=task.on_failure_fail_dagrun,
        required_setups=reach.required_setups(task),
        cleared_with=reach.cleared_with(task),
        pool=task.pool,
        pool_slots=task.pool_slots,
        **scheduling_fields(task, reach, bounds),
        max_active_in_dag=task.max_active_tis_per_dag,
        max_active_in_run=task.max_active_tis_per_dagrun,
        callbacks=_callbacks(task, "failure", "retry"),
        email=email_of(task),
        extra_links={str(name): link.xcom_key for name, link in links_of(task).items()},
        linked_dag=_linked_dag(task),
        owner=_label(task.owner, default=DEFAULT_OWNER),
        display_name=_label(task.task_display_name, default=task.task_id),
    )


def _linked_dag(task: BaseOperator) -> str | None:
    named = (getattr(task, name, None) for name in ("trigger_dag_id", "external_dag_id"))
    return next((limits.shorten(each, 300) for each in named if isinstance(each, str)), None)


def _selectors(assets: Iterable[SingleAsset]) -> list[AssetSelector]:
    # They are sorted, since they may have come from a set.
    return sorted((asset.to_selector() for asset in AssetIndex(assets).members), key=AssetSelector.to_json)


def _is_empty(task: BaseOperator) -> bool:
    has_no_body = all(
        getattr(type(task), name) is getattr(EmptyOperator, name)
        for name in ("execute", "pre_execute", "post_execute")
    )
    has_callbacks = _callbacks(task, "execute", "success", "failure", "retry", "skipped")
    has_hooks = task.pre_execute_hook or task.post_execute_hook
    return has_no_body and not (
        task.inlets or task.outlets or has_hooks or has_callbacks or mapped_over_by(task)
    )


def email_of(task: BaseOperator) -> TaskEmail | None:
    settings = vars(task)
    on = [kind for kind in ("failure", "retry") if settings[f"email_on_{kind}"]]
    parts = (part.strip() for each in as_list(settings["email"]) for part in re.split("[,;]", str(each)))
    addresses: set[str] = set()
    for part in filter(None, parts if on else ()):
        address = part.removesuffix(">").rpartition("<")[2]
        if re.fullmatch(names.EMAIL_PATTERN, address, re.ASCII) and len(addresses) < limits.EMAIL_ADDRESSES:
            addresses.add(address)
        else:
            warn_ignored(
                f"Nothing is sent to the email {limits.shorten(part, 80)!r}. Give up to "
                f"{limits.EMAIL_ADDRESSES} addresses such as ops@example.com.",
                task.dag_id,
                task.source_line,
            )
    return TaskEmail(to=sorted(addresses), on=on) if addresses else None
