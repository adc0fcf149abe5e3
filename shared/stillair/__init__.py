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
    from stillair.sdk.assets.assets import Asset, AssetAlias, AssetAll, AssetAny, Metadata
    from stillair.sdk.assets.decorators import asset
    from stillair.sdk.assets.s3_watcher import S3Watcher
    from stillair.sdk.assets.schedules import (
        AssetOrTimeSchedule,
        PartitionDeadline,
        PartitionedAssetTimetable,
        PartitionedAtRuntime,
    )
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG, dag
    from stillair.sdk.authoring.decorators import setup, task, teardown
    from stillair.sdk.authoring.dependencies import EdgeModifier, Label, chain, chain_linear, cross_downstream
    from stillair.sdk.authoring.groups import TaskGroup, task_group
    from stillair.sdk.authoring.params import Param, ParamsDict
    from stillair.sdk.authoring.values import WeightRule
    from stillair.sdk.authoring.xcom_arg import XComArg
    from stillair.sdk.connections.connections import Connection
    from stillair.sdk.connections.hooks import BaseHook
    from stillair.sdk.connections.secrets import mask_secret
    from stillair.sdk.connections.variables import Variable
    from stillair.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowNotFoundException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from stillair.sdk.execution.callbacks import BaseNotifier
    from stillair.sdk.execution.context import Context, get_current_context
    from stillair.sdk.execution.instance import DagRunState, TaskInstance, TaskInstanceState
    from stillair.sdk.operators.bash import BashOperator
    from stillair.sdk.operators.branching import (
        BaseBranchOperator,
        BranchMixIn,
        BranchPythonOperator,
        ShortCircuitOperator,
        SkipMixin,
    )
    from stillair.sdk.operators.python import EmptyOperator, PythonOperator
    from stillair.sdk.operators.time_branches import (
        BranchDateTimeOperator,
        BranchDayOfWeekOperator,
        LatestOnlyOperator,
        WeekDay,
    )
    from stillair.sdk.operators.trigger_run import TriggerDagRunOperator
    from stillair.sdk.scheduling.deadlines import (
        AsyncCallback,
        DeadlineAlert,
        DeadlineReference,
        SyncCallback,
    )
    from stillair.sdk.scheduling.retry_policies import (
        ExceptionRetryPolicy,
        RetryAction,
        RetryDecision,
        RetryPolicy,
        RetryRule,
    )
    from stillair.sdk.sensors.base import BaseSensorOperator, PokeReturnValue, PythonSensor
    from stillair.sdk.sensors.clock import (
        DateTimeSensor,
        DayOfWeekSensor,
        TimeDeltaSensor,
        TimeSensor,
        WaitSensor,
    )
    from stillair.sdk.sensors.external import ExternalTaskSensor
    from stillair.sdk.sensors.local import BashSensor, FileSensor
    from stillair.sdk.templating import macros
    from stillair.sdk.templating.templates import literal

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

# These are searched in order, so that a pure name does not load the SDK, nor a common one the sensors.
_SOURCES = (
    "stillair.producing",
    "stillair.engine.states",
    "stillair.partitions",
    "stillair.schedules",
    "stillair.sdk.assets.schedules",
    "stillair.sdk.assets.assets",
    "stillair.sdk.authoring.baseoperator",
    "stillair.sdk.operators.bash",
    "stillair.sdk.execution.context",
    "stillair.sdk.authoring.dag",
    "stillair.sdk.authoring.decorators",
    "stillair.sdk.exceptions",
    "stillair.sdk.authoring.groups",
    "stillair.sdk.execution.instance",
    "stillair.sdk.authoring.dependencies",
    "stillair.sdk.operators.python",
    "stillair.sdk.authoring.params",
    "stillair.sdk.templating.templates",
    "stillair.sdk.connections.variables",
    "stillair.sdk.authoring.xcom_arg",
    "stillair.sdk.operators.branching",
    "stillair.sdk.assets.decorators",
    "stillair.sdk.execution.callbacks",
    "stillair.sdk.authoring.values",
    "stillair.sdk.scheduling.retry_policies",
    "stillair.sdk.connections.connections",
    "stillair.sdk.scheduling.deadlines",
    "stillair.sdk.connections.hooks",
    "stillair.sdk.assets.s3_watcher",
    "stillair.sdk.connections.secrets",
    "stillair.sdk.sensors.base",
    "stillair.sdk.operators.time_branches",
    "stillair.sdk.sensors.clock",
    "stillair.sdk.sensors.external",
    "stillair.sdk.sensors.local",
    "stillair.sdk.operators.trigger_run",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for source in map(import_module, _SOURCES):
            if name in vars(source):
                # The name is kept, so that a worker's host searches once for all of its tries.
                return globals().setdefault(name, vars(source)[name])
    raise AttributeError(f"module 'stillair' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
