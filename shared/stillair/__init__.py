"""What DAG authors import: the supported names of `airflow.sdk`, and the standard operators.

They load on first use, because the scheduler imports this package and must not load the SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stillair.engine.states import TriggerRule
    from stillair.partitions import (
        AllowedKeyMapper,
        ChainMapper,
        DayWindow,
        FanOutMapper,
        FixedKeyMapper,
        HourWindow,
        IdentityMapper,
        MinimumCount,
        MonthWindow,
        PartitionMapper,
        ProductMapper,
        QuarterWindow,
        RollupMapper,
        SegmentWindow,
        StartOfDayMapper,
        StartOfHourMapper,
        StartOfMonthMapper,
        StartOfQuarterMapper,
        StartOfWeekMapper,
        StartOfYearMapper,
        WaitForAll,
        WeekWindow,
        Window,
        YearWindow,
        resolve_partition_date,
    )
    from stillair.producing import send_event
    from stillair.schedules import (
        CronDataIntervalTimetable,
        CronPartitionTimetable,
        CronTriggerTimetable,
        DeltaDataIntervalTimetable,
        DeltaTriggerTimetable,
        EventsTimetable,
        MultipleCronTriggerTimetable,
    )
    from stillair.sdk import macros
    from stillair.sdk.asset_decorators import asset
    from stillair.sdk.asset_schedules import (
        AssetOrTimeSchedule,
        PartitionedAssetTimetable,
        PartitionedAtRuntime,
    )
    from stillair.sdk.assets import Asset, AssetAlias, AssetAll, AssetAny, Metadata
    from stillair.sdk.baseoperator import BaseOperator
    from stillair.sdk.bash import BashOperator
    from stillair.sdk.branching import (
        BaseBranchOperator,
        BranchMixIn,
        BranchPythonOperator,
        ShortCircuitOperator,
        SkipMixin,
    )
    from stillair.sdk.callbacks import BaseNotifier
    from stillair.sdk.checks import WeightRule
    from stillair.sdk.connections import Connection
    from stillair.sdk.context import Context, get_current_context
    from stillair.sdk.dag import DAG, dag
    from stillair.sdk.deadlines import AsyncCallback, DeadlineAlert, DeadlineReference, SyncCallback
    from stillair.sdk.decorators import setup, task, teardown
    from stillair.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowNotFoundException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from stillair.sdk.groups import TaskGroup, task_group
    from stillair.sdk.hooks import BaseHook
    from stillair.sdk.instance import DagRunState, TaskInstance, TaskInstanceState
    from stillair.sdk.links import EdgeModifier, Label, chain, chain_linear, cross_downstream
    from stillair.sdk.operators import EmptyOperator, PythonOperator
    from stillair.sdk.params import Param, ParamsDict
    from stillair.sdk.partition_deadlines import PartitionDeadline
    from stillair.sdk.s3_watcher import S3Watcher
    from stillair.sdk.scheduling.retry_policies import (
        ExceptionRetryPolicy,
        RetryAction,
        RetryDecision,
        RetryPolicy,
        RetryRule,
    )
    from stillair.sdk.secrets import mask_secret
    from stillair.sdk.sensors.base import BaseSensorOperator, PokeReturnValue
    from stillair.sdk.sensors.clock import (
        DateTimeSensor,
        DayOfWeekSensor,
        TimeDeltaSensor,
        TimeSensor,
        WaitSensor,
    )
    from stillair.sdk.sensors.external import ExternalTaskSensor
    from stillair.sdk.sensors.local import BashSensor, FileSensor
    from stillair.sdk.sensors.python import PythonSensor
    from stillair.sdk.templates import literal
    from stillair.sdk.time_branches import (
        BranchDateTimeOperator,
        BranchDayOfWeekOperator,
        LatestOnlyOperator,
        WeekDay,
    )
    from stillair.sdk.trigger_run import TriggerDagRunOperator
    from stillair.sdk.variables import Variable
    from stillair.sdk.xcom_arg import XComArg

__all__ = [
    "DAG",
    "AirflowException",
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowRescheduleException",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "AllowedKeyMapper",
    "Asset",
    "AssetAlias",
    "AssetAll",
    "AssetAny",
    "AssetOrTimeSchedule",
    "AsyncCallback",
    "BaseBranchOperator",
    "BaseHook",
    "BaseNotifier",
    "BaseOperator",
    "BaseSensorOperator",
    "BashOperator",
    "BashSensor",
    "BranchDateTimeOperator",
    "BranchDayOfWeekOperator",
    "BranchMixIn",
    "BranchPythonOperator",
    "ChainMapper",
    "Connection",
    "Context",
    "CronDataIntervalTimetable",
    "CronPartitionTimetable",
    "CronTriggerTimetable",
    "DagRunState",
    "DateTimeSensor",
    "DayOfWeekSensor",
    "DayWindow",
    "DeadlineAlert",
    "DeadlineReference",
    "DeltaDataIntervalTimetable",
    "DeltaTriggerTimetable",
    "EdgeModifier",
    "EmptyOperator",
    "EventsTimetable",
    "ExceptionRetryPolicy",
    "ExternalTaskSensor",
    "FanOutMapper",
    "FileSensor",
    "FixedKeyMapper",
    "HourWindow",
    "IdentityMapper",
    "Label",
    "LatestOnlyOperator",
    "Metadata",
    "MinimumCount",
    "MonthWindow",
    "MultipleCronTriggerTimetable",
    "Param",
    "ParamsDict",
    "PartitionDeadline",
    "PartitionMapper",
    "PartitionedAssetTimetable",
    "PartitionedAtRuntime",
    "PokeReturnValue",
    "ProductMapper",
    "PythonOperator",
    "PythonSensor",
    "QuarterWindow",
    "RetryAction",
    "RetryDecision",
    "RetryPolicy",
    "RetryRule",
    "RollupMapper",
    "S3Watcher",
    "SegmentWindow",
    "ShortCircuitOperator",
    "SkipMixin",
    "StartOfDayMapper",
    "StartOfHourMapper",
    "StartOfMonthMapper",
    "StartOfQuarterMapper",
    "StartOfWeekMapper",
    "StartOfYearMapper",
    "SyncCallback",
    "TaskGroup",
    "TaskInstance",
    "TaskInstanceState",
    "TimeDeltaSensor",
    "TimeSensor",
    "TriggerDagRunOperator",
    "TriggerRule",
    "Variable",
    "WaitForAll",
    "WaitSensor",
    "WeekDay",
    "WeekWindow",
    "WeightRule",
    "Window",
    "XComArg",
    "YearWindow",
    "asset",
    "chain",
    "chain_linear",
    "cross_downstream",
    "dag",
    "get_current_context",
    "literal",
    "macros",
    "mask_secret",
    "resolve_partition_date",
    "send_event",
    "setup",
    "task",
    "task_group",
    "teardown",
]

# Searched in this order, so that a pure name does not load the SDK, nor a common one the sensors.
_SOURCES = (
    "stillair.producing",
    "stillair.engine.states",
    "stillair.partitions",
    "stillair.schedules",
    "stillair.sdk.asset_schedules",
    "stillair.sdk.assets",
    "stillair.sdk.baseoperator",
    "stillair.sdk.bash",
    "stillair.sdk.context",
    "stillair.sdk.dag",
    "stillair.sdk.decorators",
    "stillair.sdk.exceptions",
    "stillair.sdk.groups",
    "stillair.sdk.instance",
    "stillair.sdk.links",
    "stillair.sdk.operators",
    "stillair.sdk.params",
    "stillair.sdk.templates",
    "stillair.sdk.variables",
    "stillair.sdk.xcom_arg",
    "stillair.sdk.branching",
    "stillair.sdk.asset_decorators",
    "stillair.sdk.callbacks",
    "stillair.sdk.checks",
    "stillair.sdk.scheduling.retry_policies",
    "stillair.sdk.connections",
    "stillair.sdk.deadlines",
    "stillair.sdk.hooks",
    "stillair.sdk.s3_watcher",
    "stillair.sdk.secrets",
    "stillair.sdk.sensors.base",
    "stillair.sdk.sensors.python",
    "stillair.sdk.time_branches",
    "stillair.sdk.sensors.clock",
    "stillair.sdk.sensors.external",
    "stillair.sdk.sensors.local",
    "stillair.sdk.trigger_run",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for source in map(import_module, _SOURCES):
            if name in vars(source):
                # Kept, so that a worker's host searches once for all of its tries.
                return globals().setdefault(name, vars(source)[name])
    raise AttributeError(f"module 'stillair' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
