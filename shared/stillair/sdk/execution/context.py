"""The task context: the names that templates and task functions can ask for, with Airflow 2's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from stillair.engine.states import RunState
from stillair.engine.tries import TaskServices, TryRequest
from stillair.sdk import airflow2
from stillair.sdk.assets.events import InletEvents
from stillair.sdk.assets.outlets import OutletEvents
from stillair.sdk.assets.state_store import AssetStateStores
from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.configuration import conf
from stillair.sdk.connections.connections import ConnectionAccessor
from stillair.sdk.connections.variables import VariableReader
from stillair.sdk.execution.instance import DagRun, TaskInstance
from stillair.sdk.execution.lazy import Lazy
from stillair.sdk.execution.state_store import TaskStateStore
from stillair.sdk.extensions import policies
from stillair.sdk.loading import folder
from stillair.sdk.templating import macros
from stillair.sdk.templating.templates import TIME_FORMATS

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.typed.context import Context as TypedContext

    # Our methods take whatever a subclass or a test calls a context. DAG files import `TypedContext`.
    Context = Any
else:
    Context = dict[str, Any]

# Each of these keys gives that attribute of the last successful run.
PREVIOUS_KEYS = {
    f"prev_{name}_success": name
    for name in ("data_interval_start", "data_interval_end", "start_date", "end_date")
}
# Only a run that has a logical date has these.
DATED_KEYS = ("logical_date", "data_interval_start", "data_interval_end", *TIME_FORMATS)
USUAL_KEYS = (
    "dag",
    "dag_run",
    "run_id",
    "task",
    "ti",
    "task_instance",
    "task_instance_key_str",
    "task_reschedule_count",
    "task_state_store",
    "map_index_template",
    "params",
    "partition_key",
    "partition_date",
    "inlets",
    "outlets",
    "inlet_events",
    "outlet_events",
    "triggering_asset_events",
    "macros",
    "var",
    "conn",
)
# A task has the first if assets are among its inlets or outlets, and the second if it is mapped.
TASKS_OWN_KEYS = ("asset_state_store", "expanded_ti_count")
CONTEXT_KEYS = frozenset((*USUAL_KEYS, *DATED_KEYS, *PREVIOUS_KEYS, *TASKS_OWN_KEYS, "templates_dict"))

# This is a plain list and not a context variable, so that the threads that a task starts see it too.
_current: list[TypedContext] = []
_DAYS = ("ds", "ds_nodash")
OLD_KEYS = frozenset(
    {
        *("conf", "test_mode", "triggering_dataset_events", "execution_date"),
        *("next_execution_date", "prev_execution_date", "prev_execution_date_success"),
        *(f"{day}_{key}" for day in ("next", "prev", "yesterday", "tomorrow") for key in _DAYS),
    }
)


def context_keys() -> frozenset[str]:
    return CONTEXT_KEYS | OLD_KEYS if airflow2.has_names() else CONTEXT_KEYS


def get_current_context() -> TypedContext:
    """The context of the task that is running. Call it inside a task, and not as the file loads."""
    if not _current:
        raise RuntimeError(
            "No task is running, so there is no context. Call get_current_context() in a task."
        )
    return _current[-1]


@contextmanager
def as_current(context: Context) -> Iterator[Context]:
    _current.append(context)
    try:
        yield context
    finally:
        _current.pop()


def run_context(dag: DAG, request: TryRequest, services: TaskServices) -> Context:
    return _run_keys(dag, DagRun.of_try(dag, request, services))


def _run_keys(dag: DAG, run: DagRun) -> Context:
    """The keys that need no task. The params are not checked, so that callbacks run if they are wrong."""
    last_success = functools.cache(lambda: run.get_previous_dagrun(RunState.SUCCESS))

    def of_last_success(name: str) -> Lazy:
        return Lazy(lambda: getattr(last_success(), name, None))

    context = {
        "dag": dag,
        "dag_run": run,
        "run_id": run.run_id,
        "params": dag.params.unchecked() | run.conf,
        "partition_key": run.partition_key,
        "partition_date": run.partition_date,
        "triggering_asset_events": run.triggering_events,
        "macros": macros,
        "var": {
            "value": VariableReader(deserialize_json=False),
            "json": VariableReader(deserialize_json=True),
        },
        "conn": ConnectionAccessor(),
        **_dated_keys(run),
        **{key: of_last_success(name) for key, name in PREVIOUS_KEYS.items()},
    }
    return context | old_keys(context, last_success) if airflow2.has_names() else context


def build_context(ti: TaskInstance) -> Context:
    task = ti.task
    context = _run_keys(task.dag, ti.dag_run)
    if ti.request.ended_at is None:
        ti.dag_run.own_instance = ti
    if assets := [*task.inlet_assets, *task.outlet_assets]:
        context["asset_state_store"] = AssetStateStores(assets, ti.services)
    length, lengths = task.expand_input and task.expand_input.length, ti.request.lengths
    if length and length.sources() <= lengths.keys():
        context["expanded_ti_count"] = length.given(lengths)
    return context | {
        "task": task,
        "ti": ti,
        "task_instance": ti,
        "task_instance_key_str": f"{ti.dag_id}__{task.task_id}__{context.get('ds_nodash', ti.run_id)}",
        "task_reschedule_count": ti.request.reschedule_count,
        "task_state_store": TaskStateStore(ti.services),
        "map_index_template": task.map_index_template,
        "params": params_of(task, ti.request).unchecked(),
        "inlets": task.inlets,
        "outlets": task.outlets,
        "inlet_events": InletEvents(task.inlet_assets, ti.services),
        "outlet_events": OutletEvents(task.outlet_assets, ti.services),
    }


def run_time(context: Context) -> datetime:
    """The run's logical date or, if it has none, its `run_after`."""
    time: datetime = context.get("logical_date") or context["dag_run"].run_after
    return time


def _dated_keys(run: DagRun) -> Context:
    if run.logical_date is None:
        return {}
    return {
        "logical_date": run.logical_date,
        "data_interval_start": run.data_interval_start,
        "data_interval_end": run.data_interval_end,
        **{name: write(run.logical_date) for name, write in TIME_FORMATS.items()},
    }


def params_of(task: BaseOperator, request: TryRequest) -> ParamsDict:
    params = ParamsDict(task.dag.params)
    params.merge(task.params)
    if folder.options().dag_run_conf_overrides_params is not False:
        params.merge(request.conf)
    return params


def environment_variables(context: Context) -> dict[str, str]:
    ti, logical_date = context.get("ti") or context.get("task_instance"), context.get("logical_date")
    if ti is None:
        # A unit test has made up this context.
        return {}
    values = policies.context_variables(context) | {
        "DAG_ID": ti.dag_id,
        "TASK_ID": ti.task_id,
        "DAG_RUN_ID": ti.run_id,
        "TRY_NUMBER": ti.try_number,
        "DAG_OWNER": ti.task.owner,
        "LOGICAL_DATE": logical_date and logical_date.isoformat(),
        "EXECUTION_DATE": "execution_date" in context and logical_date and logical_date.isoformat(),
    }
    return {f"AIRFLOW_CTX_{name}": str(value) for name, value in values.items() if value}


def old_keys(context: Context, last_success: Callable[[], DagRun | None]) -> Context:
    run, dag, date = context["dag_run"], context["dag"], context.get("logical_date")
    keys = {
        "conf": conf,
        "test_mode": False,
        "expanded_ti_count": None,
        "triggering_dataset_events": _EventsByUri(run),
        "prev_execution_date_success": Lazy(lambda: getattr(last_success(), "logical_date", None)),
    }
    if date is None:
        return keys
    days = {
        "next": date if run.external_trigger else dag.following_schedule(date),
        "prev": date if run.external_trigger else dag.previous_schedule(date),
        "yesterday": date - timedelta(days=1),
        "tomorrow": date + timedelta(days=1),
    }
    return {
        **keys,
        "execution_date": date,
        "next_execution_date": days["next"],
        "prev_execution_date": days["prev"],
        **{f"{name}_{key}": day and TIME_FORMATS[key](day) for name, day in days.items() for key in _DAYS},
    }


class _EventsByUri(Mapping[str, list[Any]]):
    """Airflow 2's `triggering_dataset_events`. The events are fetched only when they are read."""

    def __init__(self, run: Any) -> None:
        self._run = run

    def __getitem__(self, uri: str) -> list[Any]:
        return [event for event in self._run.consumed_asset_events if event.asset.uri == uri]

    def __contains__(self, uri: object) -> bool:
        return uri in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(event.asset.uri for event in self._run.consumed_asset_events))

    def __len__(self) -> int:
        return sum(1 for _ in self)
