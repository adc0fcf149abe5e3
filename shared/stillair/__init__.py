"""What DAG authors import: the supported names of `airflow.sdk`, and the standard operators.

The imports below are for type checkers. The scheduler imports this package and must not load the SDK, so
`__getattr__` loads each name on first use.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stillair.engine.states import TriggerRule as TriggerRule
    from stillair.partitions import AllowedKeyMapper as AllowedKeyMapper
    from stillair.partitions import ChainMapper as ChainMapper
    from stillair.partitions import DayWindow as DayWindow
    from stillair.partitions import FanOutMapper as FanOutMapper
    from stillair.partitions import FixedKeyMapper as FixedKeyMapper
    from stillair.partitions import HourWindow as HourWindow
    from stillair.partitions import IdentityMapper as IdentityMapper
    from stillair.partitions import MinimumCount as MinimumCount
    from stillair.partitions import MonthWindow as MonthWindow
    from stillair.partitions import PartitionMapper as PartitionMapper
    from stillair.partitions import ProductMapper as ProductMapper
    from stillair.partitions import QuarterWindow as QuarterWindow
    from stillair.partitions import RollupMapper as RollupMapper
    from stillair.partitions import SegmentWindow as SegmentWindow
    from stillair.partitions import StartOfDayMapper as StartOfDayMapper
    from stillair.partitions import StartOfHourMapper as StartOfHourMapper
    from stillair.partitions import StartOfMonthMapper as StartOfMonthMapper
    from stillair.partitions import StartOfQuarterMapper as StartOfQuarterMapper
    from stillair.partitions import StartOfWeekMapper as StartOfWeekMapper
    from stillair.partitions import StartOfYearMapper as StartOfYearMapper
    from stillair.partitions import WaitForAll as WaitForAll
    from stillair.partitions import WeekWindow as WeekWindow
    from stillair.partitions import Window as Window
    from stillair.partitions import YearWindow as YearWindow
    from stillair.partitions import resolve_partition_date as resolve_partition_date
    from stillair.producing import send_event as send_event
    from stillair.schedules import CronDataIntervalTimetable as CronDataIntervalTimetable
    from stillair.schedules import CronPartitionTimetable as CronPartitionTimetable
    from stillair.schedules import CronTriggerTimetable as CronTriggerTimetable
    from stillair.schedules import DeltaDataIntervalTimetable as DeltaDataIntervalTimetable
    from stillair.schedules import DeltaTriggerTimetable as DeltaTriggerTimetable
    from stillair.schedules import EventsTimetable as EventsTimetable
    from stillair.schedules import MultipleCronTriggerTimetable as MultipleCronTriggerTimetable
    from stillair.sdk.assets.assets import Asset as Asset
    from stillair.sdk.assets.assets import AssetAlias as AssetAlias
    from stillair.sdk.assets.assets import AssetAll as AssetAll
    from stillair.sdk.assets.assets import AssetAny as AssetAny
    from stillair.sdk.assets.assets import Metadata as Metadata
    from stillair.sdk.assets.decorators import asset as asset
    from stillair.sdk.assets.s3_watcher import S3Watcher as S3Watcher
    from stillair.sdk.assets.schedules import AssetOrTimeSchedule as AssetOrTimeSchedule
    from stillair.sdk.assets.schedules import PartitionDeadline as PartitionDeadline
    from stillair.sdk.assets.schedules import PartitionedAssetTimetable as PartitionedAssetTimetable
    from stillair.sdk.assets.schedules import PartitionedAtRuntime as PartitionedAtRuntime
    from stillair.sdk.authoring.baseoperator import BaseOperator as BaseOperator
    from stillair.sdk.authoring.dag import DAG as DAG
    from stillair.sdk.authoring.dag import dag as dag
    from stillair.sdk.authoring.decorators import setup as setup
    from stillair.sdk.authoring.decorators import task as task
    from stillair.sdk.authoring.decorators import teardown as teardown
    from stillair.sdk.authoring.dependencies import EdgeModifier as EdgeModifier
    from stillair.sdk.authoring.dependencies import Label as Label
    from stillair.sdk.authoring.dependencies import chain as chain
    from stillair.sdk.authoring.dependencies import chain_linear as chain_linear
    from stillair.sdk.authoring.dependencies import cross_downstream as cross_downstream
    from stillair.sdk.authoring.groups import TaskGroup as TaskGroup
    from stillair.sdk.authoring.groups import task_group as task_group
    from stillair.sdk.authoring.params import Param as Param
    from stillair.sdk.authoring.params import ParamsDict as ParamsDict
    from stillair.sdk.authoring.values import WeightRule as WeightRule
    from stillair.sdk.authoring.xcom_arg import XComArg as XComArg
    from stillair.sdk.connections.connections import Connection as Connection
    from stillair.sdk.connections.hooks import BaseHook as BaseHook
    from stillair.sdk.connections.secrets import mask_secret as mask_secret
    from stillair.sdk.connections.variables import Variable as Variable
    from stillair.sdk.exceptions import AirflowException as AirflowException
    from stillair.sdk.exceptions import AirflowFailException as AirflowFailException
    from stillair.sdk.exceptions import AirflowNotFoundException as AirflowNotFoundException
    from stillair.sdk.exceptions import AirflowRescheduleException as AirflowRescheduleException
    from stillair.sdk.exceptions import AirflowSensorTimeout as AirflowSensorTimeout
    from stillair.sdk.exceptions import AirflowSkipException as AirflowSkipException
    from stillair.sdk.exceptions import AirflowTaskTimeout as AirflowTaskTimeout
    from stillair.sdk.execution.callbacks import BaseNotifier as BaseNotifier
    from stillair.sdk.execution.context import get_current_context as get_current_context
    from stillair.sdk.execution.instance import DagRunState as DagRunState
    from stillair.sdk.execution.instance import TaskInstance as TaskInstance
    from stillair.sdk.execution.instance import TaskInstanceState as TaskInstanceState
    from stillair.sdk.operators.bash import BashOperator as BashOperator
    from stillair.sdk.operators.branching import BaseBranchOperator as BaseBranchOperator
    from stillair.sdk.operators.branching import BranchMixIn as BranchMixIn
    from stillair.sdk.operators.branching import BranchPythonOperator as BranchPythonOperator
    from stillair.sdk.operators.branching import ShortCircuitOperator as ShortCircuitOperator
    from stillair.sdk.operators.branching import SkipMixin as SkipMixin
    from stillair.sdk.operators.python import EmptyOperator as EmptyOperator
    from stillair.sdk.operators.python import PythonOperator as PythonOperator
    from stillair.sdk.operators.time_branches import BranchDateTimeOperator as BranchDateTimeOperator
    from stillair.sdk.operators.time_branches import BranchDayOfWeekOperator as BranchDayOfWeekOperator
    from stillair.sdk.operators.time_branches import LatestOnlyOperator as LatestOnlyOperator
    from stillair.sdk.operators.time_branches import WeekDay as WeekDay
    from stillair.sdk.operators.trigger_run import TriggerDagRunOperator as TriggerDagRunOperator
    from stillair.sdk.scheduling.deadlines import AsyncCallback as AsyncCallback
    from stillair.sdk.scheduling.deadlines import DeadlineAlert as DeadlineAlert
    from stillair.sdk.scheduling.deadlines import DeadlineReference as DeadlineReference
    from stillair.sdk.scheduling.deadlines import SyncCallback as SyncCallback
    from stillair.sdk.scheduling.retry_policies import ExceptionRetryPolicy as ExceptionRetryPolicy
    from stillair.sdk.scheduling.retry_policies import RetryAction as RetryAction
    from stillair.sdk.scheduling.retry_policies import RetryDecision as RetryDecision
    from stillair.sdk.scheduling.retry_policies import RetryPolicy as RetryPolicy
    from stillair.sdk.scheduling.retry_policies import RetryRule as RetryRule
    from stillair.sdk.sensors.base import BaseSensorOperator as BaseSensorOperator
    from stillair.sdk.sensors.base import PokeReturnValue as PokeReturnValue
    from stillair.sdk.sensors.base import PythonSensor as PythonSensor
    from stillair.sdk.sensors.clock import DateTimeSensor as DateTimeSensor
    from stillair.sdk.sensors.clock import DayOfWeekSensor as DayOfWeekSensor
    from stillair.sdk.sensors.clock import TimeDeltaSensor as TimeDeltaSensor
    from stillair.sdk.sensors.clock import TimeSensor as TimeSensor
    from stillair.sdk.sensors.clock import WaitSensor as WaitSensor
    from stillair.sdk.sensors.external import ExternalTaskSensor as ExternalTaskSensor
    from stillair.sdk.sensors.local import BashSensor as BashSensor
    from stillair.sdk.sensors.local import FileSensor as FileSensor
    from stillair.sdk.templating import macros as macros
    from stillair.sdk.templating.templates import literal as literal
    from stillair.sdk.typed.context import Context as Context

# The same names for run time, by module. A test holds the two lists equal.
_EXPORTS = {
    "engine.states": "TriggerRule",
    "partitions": (
        "AllowedKeyMapper ChainMapper DayWindow FanOutMapper FixedKeyMapper HourWindow IdentityMapper "
        "MinimumCount MonthWindow PartitionMapper ProductMapper QuarterWindow RollupMapper SegmentWindow "
        "StartOfDayMapper StartOfHourMapper StartOfMonthMapper StartOfQuarterMapper StartOfWeekMapper "
        "StartOfYearMapper WaitForAll WeekWindow Window YearWindow resolve_partition_date"
    ),
    "producing": "send_event",
    "schedules": (
        "CronDataIntervalTimetable CronPartitionTimetable CronTriggerTimetable DeltaDataIntervalTimetable "
        "DeltaTriggerTimetable EventsTimetable MultipleCronTriggerTimetable"
    ),
    "sdk.assets.assets": "Asset AssetAlias AssetAll AssetAny Metadata",
    "sdk.assets.decorators": "asset",
    "sdk.assets.s3_watcher": "S3Watcher",
    "sdk.assets.schedules": (
        "AssetOrTimeSchedule PartitionDeadline PartitionedAssetTimetable PartitionedAtRuntime"
    ),
    "sdk.authoring.baseoperator": "BaseOperator",
    "sdk.authoring.dag": "DAG dag",
    "sdk.authoring.decorators": "setup task teardown",
    "sdk.authoring.dependencies": "EdgeModifier Label chain chain_linear cross_downstream",
    "sdk.authoring.groups": "TaskGroup task_group",
    "sdk.authoring.params": "Param ParamsDict",
    "sdk.authoring.values": "WeightRule",
    "sdk.authoring.xcom_arg": "XComArg",
    "sdk.connections.connections": "Connection",
    "sdk.connections.hooks": "BaseHook",
    "sdk.connections.secrets": "mask_secret",
    "sdk.connections.variables": "Variable",
    "sdk.exceptions": (
        "AirflowException AirflowFailException AirflowNotFoundException AirflowRescheduleException "
        "AirflowSensorTimeout AirflowSkipException AirflowTaskTimeout"
    ),
    "sdk.execution.callbacks": "BaseNotifier",
    "sdk.execution.context": "get_current_context",
    "sdk.execution.instance": "DagRunState TaskInstance TaskInstanceState",
    "sdk.operators.bash": "BashOperator",
    "sdk.operators.branching": (
        "BaseBranchOperator BranchMixIn BranchPythonOperator ShortCircuitOperator SkipMixin"
    ),
    "sdk.operators.python": "EmptyOperator PythonOperator",
    "sdk.operators.time_branches": (
        "BranchDateTimeOperator BranchDayOfWeekOperator LatestOnlyOperator WeekDay"
    ),
    "sdk.operators.trigger_run": "TriggerDagRunOperator",
    "sdk.scheduling.deadlines": "AsyncCallback DeadlineAlert DeadlineReference SyncCallback",
    "sdk.scheduling.retry_policies": "ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule",
    "sdk.sensors.base": "BaseSensorOperator PokeReturnValue PythonSensor",
    "sdk.sensors.clock": "DateTimeSensor DayOfWeekSensor TimeDeltaSensor TimeSensor WaitSensor",
    "sdk.sensors.external": "ExternalTaskSensor",
    "sdk.sensors.local": "BashSensor FileSensor",
    "sdk.templating": "macros",
    "sdk.templating.templates": "literal",
    "sdk.typed.context": "Context",
}
_MODULES = {name: f"stillair.{module}" for module, names in _EXPORTS.items() for name in names.split()}
globals()["__all__"] = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stillair' has no attribute {name!r}")
    # Unlike `import_module`, this also finds a name that is a module itself, as `macros` is.
    module = __import__(_MODULES[name], fromlist=[name])
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
