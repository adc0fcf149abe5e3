"""The import paths of Airflow 3's SDK and its standard provider."""

import stillair
from stillair.compat.tables.names import Names, names_in, ours, public
from stillair.sdk import exceptions, timezone
from stillair.sdk.templating import macros

_CLOCK_SENSORS = "stillair.sdk.sensors.clock"
STANDARD = {
    "exceptions": names_in(
        "stillair.sdk.sensors.external",
        "AirflowExternalTaskSensorException ExternalDagFailedError ExternalDagNotFoundError "
        "ExternalTaskFailedError ExternalTaskGroupFailedError ExternalTaskGroupNotFoundError "
        "ExternalTaskNotFoundError",
    ),
    "operators.bash": public("BashOperator"),
    "operators.branch": public("BaseBranchOperator BranchMixIn"),
    "operators.datetime": public("BranchDateTimeOperator"),
    "operators.empty": public("EmptyOperator"),
    "operators.latest_only": public("LatestOnlyOperator"),
    "operators.python": public("BranchPythonOperator PythonOperator ShortCircuitOperator get_current_context")
    | ours(
        "sdk.operators.other_pythons",
        "BranchExternalPythonOperator BranchPythonVirtualenvOperator ExternalPythonOperator "
        "PythonVirtualenvOperator is_venv_installed",
    ),
    "hooks.filesystem": ours("sdk.sensors.local", "FSHook"),
    "hooks.subprocess": ours("sdk.operators.bash", "SubprocessHook SubprocessResult"),
    "triggers.file": ours(
        "sdk.triggers.standard", "DirectoryFileDeleteTrigger FileDeleteTrigger FileTrigger"
    ),
    "triggers.temporal": ours("sdk.triggers.standard", "DateTimeTrigger TimeDeltaTrigger"),
    "operators.trigger_dagrun": names_in(
        "stillair.sdk.operators.trigger_run", "DagIsPaused TriggerDagRunOperator"
    ),
    "operators.weekday": public("BranchDayOfWeekOperator"),
    "sensors.bash": public("BashSensor"),
    "sensors.date_time": names_in(_CLOCK_SENSORS, "DateTimeSensor DateTimeSensorAsync"),
    "sensors.external_task": ours("sdk.sensors.external", "ExternalTaskMarker ExternalTaskSensor"),
    "sensors.filesystem": public("FileSensor"),
    "sensors.python": public("PythonSensor"),
    "sensors.time": names_in(_CLOCK_SENSORS, "TimeSensor TimeSensorAsync"),
    "sensors.time_delta": names_in(_CLOCK_SENSORS, "TimeDeltaSensor TimeDeltaSensorAsync WaitSensor"),
    "sensors.weekday": public("DayOfWeekSensor"),
    "utils.skipmixin": public("SkipMixin"),
    "utils.weekday": public("WeekDay"),
}
_NOT_IN_THE_SDK = {"S3Watcher", "mask_secret", "resolve_partition_date", "send_event"}.union(
    *STANDARD.values()
) - {
    "BaseBranchOperator",
    "BranchMixIn",
    "SkipMixin",
    "get_current_context",
}
SDK = {name: "stillair" for name in stillair.__all__ if name not in {*_NOT_IN_THE_SDK, *exceptions.__all__}}
SDK |= ours("sdk.watchers.declaring", "AssetWatcher")
SDK |= ours("sdk.assets.assets", "AssetAccessControl") | ours("sdk.operators.extra_links", "BaseOperatorLink")
SDK |= ours("sdk.triggers.base", "StartTriggerArgs") | ours("sdk", "timezone")
TIMEZONE = dict.fromkeys(timezone.__all__, timezone.__name__)
EXCEPTIONS = dict.fromkeys(exceptions.__all__, exceptions.__name__)
MACROS = dict.fromkeys(macros.__all__, macros.__name__)
_ASSET_TIMETABLES = names_in(
    "stillair.sdk.assets.schedules",
    "AssetOrTimeSchedule AssetTriggeredTimetable PartitionedAssetTimetable PartitionedAtRuntime",
)

_MAPPERS = {
    "allowed_key": "AllowedKeyMapper",
    "base": "PartitionMapper RollupMapper is_rollup",
    "chain": "ChainMapper",
    "fixed_key": "FixedKeyMapper",
    "identity": "IdentityMapper",
    "product": "ProductMapper",
    "temporal": "FanOutMapper StartOfHourMapper StartOfDayMapper StartOfWeekMapper StartOfMonthMapper "
    "StartOfQuarterMapper StartOfYearMapper",
    "wait_policy": "MinimumCount PartitionSatisfaction WaitForAll WaitPolicy",
    "window": "Window HourWindow DayWindow WeekWindow MonthWindow QuarterWindow YearWindow SegmentWindow",
}

_TEMPORAL_BASE = {"_BaseTemporalMapper": "stillair.partitions:TemporalMapper"}

_TIMETABLES = {
    "assets": _ASSET_TIMETABLES,
    "base": ours("schedules.base", "DagRunInfo DataInterval TimeRestriction Timetable"),
    "events": public("EventsTimetable"),
    "interval": public("CronDataIntervalTimetable DeltaDataIntervalTimetable"),
    "simple": names_in("stillair.schedules", "ContinuousTimetable OnceTimetable") | _ASSET_TIMETABLES,
    "trigger": public(
        "CronPartitionTimetable CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable"
    ),
}

MODULES: dict[str, Names] = {
    "airflow": public("DAG Asset XComArg"),
    "airflow.exceptions": EXCEPTIONS,
    **{f"airflow.providers.standard.{module}": names for module, names in STANDARD.items()},
    "airflow.sdk": SDK,
    "airflow.sdk.bases.branch": public("BaseBranchOperator BranchMixIn"),
    "airflow.sdk.bases.hook": public("BaseHook"),
    "airflow.sdk.bases.notifier": public("BaseNotifier"),
    "airflow.sdk.bases.sensor": names_in(
        "stillair.sdk.sensors.base", "BaseSensorOperator PokeReturnValue poke_mode_only"
    ),
    "airflow.sdk.bases.skipmixin": public("SkipMixin"),
    "airflow.sdk.bases.operator": public("BaseOperator chain chain_linear cross_downstream"),
    "airflow.sdk.definitions.asset": names_in(
        "stillair.sdk.assets.assets",
        "Asset AssetAlias AssetAll AssetAny AssetNameRef AssetRef AssetUriRef BaseAsset",
    ),
    "airflow.sdk.definitions.asset.decorators": public("asset"),
    "airflow.sdk.definitions.asset.metadata": public("Metadata"),
    "airflow.sdk.definitions.callback": public("AsyncCallback SyncCallback"),
    "airflow.sdk.definitions.connection": public("Connection"),
    "airflow.sdk.definitions.context": public("Context get_current_context"),
    "airflow.sdk.definitions.dag": public("DAG dag"),
    "airflow.sdk.definitions.deadline": public("AsyncCallback DeadlineAlert DeadlineReference SyncCallback"),
    "airflow.sdk.definitions.decorators": public("dag setup task task_group teardown"),
    "airflow.sdk.definitions.decorators.setup_teardown": public("setup teardown")
    | names_in("stillair.sdk.authoring.setup_teardown", "context_wrapper"),
    "airflow.sdk.definitions.decorators.task_group": public("task_group"),
    "airflow.sdk.definitions.edges": public("EdgeModifier Label"),
    "airflow.sdk.definitions.mappedoperator": names_in(
        "stillair.sdk.authoring.mapping", "MappedOperator OperatorPartial"
    ),
    "airflow.sdk.definitions.param": names_in("stillair.sdk.authoring.params", "DagParam Param ParamsDict"),
    "airflow.sdk.definitions.taskgroup": public("TaskGroup"),
    "airflow.sdk.definitions.template": public("literal"),
    "airflow.sdk.definitions.variable": public("Variable"),
    "airflow.sdk.definitions.xcom_arg": public("XComArg"),
    "airflow.sdk.exceptions": EXCEPTIONS,
    "airflow.sdk.execution_time.macros": MACROS,
    "airflow.sdk.log": public("mask_secret"),
    "airflow.sdk.timezone": TIMEZONE,
    "airflow.task.trigger_rule": public("TriggerRule"),
    "airflow.task.weight_rule": public("WeightRule"),
    **{
        f"{package}.partition_mappers.{module}": names_in("stillair.partitions", names)
        | (_TEMPORAL_BASE if module == "temporal" else {})
        for package in ("airflow", "airflow.sdk.definitions")
        for module, names in _MAPPERS.items()
    },
    **{
        f"{package}.timetables.{module}": names
        for package in ("airflow", "airflow.sdk.definitions")
        for module, names in _TIMETABLES.items()
    },
}
