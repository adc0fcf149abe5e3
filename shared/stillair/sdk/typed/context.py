"""The task context as DAG files annotate it. At run time it is a plain dict."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypedDict

    from pendulum import DateTime

    from stillair.sdk.assets.events import InletEvents, TriggeringEvents
    from stillair.sdk.assets.outlets import OutletEvents
    from stillair.sdk.assets.state_store import AssetStateStores
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.connections.connections import ConnectionAccessor
    from stillair.sdk.connections.variables import VariableReader
    from stillair.sdk.execution.instance import DagRun, TaskInstance
    from stillair.sdk.execution.state_store import TaskStateStore

    # Pyright objects to reading an optional key, and mypy only to a test's context that lacks a required one.
    # mypy takes this name to be true.
    MYPY = False
    if MYPY:
        from typing import NotRequired as Key
    else:
        from typing import Required as Key

    class Context(TypedDict):
        """What a task can read about its run. A run with no logical date lacks `ds` and the like."""

        dag: Key[DAG]
        dag_run: Key[DagRun]
        run_id: Key[str]
        task: Key[BaseOperator]
        ti: Key[TaskInstance]
        task_instance: Key[TaskInstance]
        task_instance_key_str: Key[str]
        task_reschedule_count: Key[int]
        task_state_store: Key[TaskStateStore]
        map_index_template: Key[str | None]
        params: Key[dict[str, Any]]
        partition_key: Key[str | None]
        partition_date: Key[DateTime | None]
        inlets: Key[list[Any]]
        outlets: Key[list[Any]]
        inlet_events: Key[InletEvents]
        outlet_events: Key[OutletEvents]
        triggering_asset_events: Key[TriggeringEvents]
        macros: Key[Any]
        var: Key[Mapping[str, VariableReader]]
        conn: Key[ConnectionAccessor]
        logical_date: Key[DateTime]
        data_interval_start: Key[DateTime]
        data_interval_end: Key[DateTime]
        ds: Key[str]
        ds_nodash: Key[str]
        ts: Key[str]
        ts_nodash: Key[str]
        ts_nodash_with_tz: Key[str]
        prev_data_interval_start_success: Key[DateTime | None]
        prev_data_interval_end_success: Key[DateTime | None]
        prev_start_date_success: Key[DateTime | None]
        prev_end_date_success: Key[DateTime | None]
        asset_state_store: Key[AssetStateStores]
        expanded_ti_count: Key[int | None]
        templates_dict: Key[dict[str, Any] | None]

        # Only callbacks have these.
        exception: Key[BaseException | None]
        reason: Key[str | None]

        # Only the files that are written for Airflow 2 have these.
        conf: Key[Any]
        test_mode: Key[bool]
        triggering_dataset_events: Key[Mapping[str, list[Any]]]
        execution_date: Key[DateTime]
        next_execution_date: Key[DateTime | None]
        prev_execution_date: Key[DateTime | None]
        prev_execution_date_success: Key[DateTime | None]
        next_ds: Key[str | None]
        next_ds_nodash: Key[str | None]
        prev_ds: Key[str | None]
        prev_ds_nodash: Key[str | None]
        yesterday_ds: Key[str]
        yesterday_ds_nodash: Key[str]
        tomorrow_ds: Key[str]
        tomorrow_ds_nodash: Key[str]

else:
    Context = dict[str, Any]
