"""The import paths of Airflow 2 and 1.10. Importing from one is a sign that a file was written for them."""

from stillair.compat.tables import authoring, redirects
from stillair.compat.tables.airflow3 import MACROS, STANDARD, TIMEZONE
from stillair.compat.tables.names import Names, absent, names_in, ours, public

_CHAINS = "BaseOperator chain chain_linear cross_downstream"
_EMPTY = public("EmptyOperator DummyOperator=EmptyOperator")
_EMAIL = names_in("airflow.providers.smtp.operators.smtp", "EmailOperator")
_SENSOR = ours("sdk.sensors.base", "BaseSensorOperator PokeReturnValue poke_mode_only")
_CONNECTION = ours("compat.connections", "Connection")
_LINK = ours("sdk.operators.extra_links", "BaseOperatorLink")

_AIRFLOW_2 = {
    **{module: names for module, names in STANDARD.items() if module.startswith(("operators", "sensors"))},
    "datasets": public("Dataset=Asset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny"),
    "datasets.metadata": public("Metadata"),
    "decorators": public("dag setup task task_group teardown"),
    "hooks.base": public("BaseHook"),
    "hooks.filesystem": STANDARD["hooks.filesystem"],
    "hooks.subprocess": STANDARD["hooks.subprocess"],
    "macros": MACROS,
    "models": public("BaseOperator DAG Param SkipMixin Variable") | _LINK | _CONNECTION,
    "models.baseoperator": public(_CHAINS) | _LINK,
    "models.baseoperatorlink": _LINK,
    "models.connection": _CONNECTION,
    "models.dag": public("DAG dag"),
    "models.mappedoperator": ours("sdk.authoring.mapping", "MappedOperator"),
    "models.param": ours("sdk.authoring.params", "DagParam Param ParamsDict"),
    "models.skipmixin": public("SkipMixin"),
    "models.variable": public("Variable"),
    "models.xcom_arg": public("XComArg"),
    "notifications.basenotifier": public("BaseNotifier"),
    "operators.email": _EMAIL,
    "operators.generic_transfer": names_in(
        "airflow.providers.common.sql.operators.generic_transfer", "GenericTransfer"
    ),
    "operators.python": STANDARD["operators.python"] | public("task"),
    "operators.subdag": absent("SubDagOperator"),
    "sensors.base": _SENSOR,
    "sensors.time_sensor": STANDARD["sensors.time"],
    "timetables.datasets": ours("compat.helpers", "DatasetOrTimeSchedule"),
    "triggers.file": STANDARD["triggers.file"],
    "triggers.temporal": STANDARD["triggers.temporal"],
    "utils.context": public("Context") | ours("compat.helpers", "context_merge"),
    "utils.dates": ours("compat.helpers", "days_ago") | ours("schedules.cron", "cron_presets=PRESETS"),
    "utils.decorators": ours("compat.helpers", "apply_defaults"),
    "utils.edgemodifier": public("EdgeModifier Label"),
    "utils.task_group": public("TaskGroup"),
    "utils.template": public("literal"),
    "utils.timezone": TIMEZONE,
    "utils.trigger_rule": public("TriggerRule"),
    "utils.weekday": public("WeekDay"),
    "utils.weight_rule": public("WeightRule"),
}

_OLD_SENSORS = (
    _SENSOR
    | public("ExternalTaskSensor")
    | ours("sdk.sensors.clock", "TimeDeltaSensor TimeSensor")
    | names_in("airflow.providers.amazon.aws.sensors.s3", "S3KeySensor")
    | names_in("airflow.providers.common.sql.sensors.sql", "SqlSensor")
    | names_in("airflow.providers.http.sensors.http", "HttpSensor")
)

_AIRFLOW_1 = {
    "hooks": public("BaseHook"),
    "operators": public(
        "BaseOperator BashOperator BranchPythonOperator DummyOperator=EmptyOperator LatestOnlyOperator "
        "PythonOperator ShortCircuitOperator TriggerDagRunOperator"
    )
    | _EMAIL
    | _OLD_SENSORS
    | absent("SubDagOperator"),
    "operators.sensors": _OLD_SENSORS,
    "sensors": _OLD_SENSORS,
    "contrib.hooks.fs_hook": STANDARD["hooks.filesystem"],
    "contrib.sensors.bash_sensor": STANDARD["sensors.bash"],
    "contrib.sensors.file_sensor": STANDARD["sensors.filesystem"],
    "contrib.sensors.python_sensor": STANDARD["sensors.python"],
    "contrib.sensors.weekday_sensor": STANDARD["sensors.weekday"],
    "contrib.utils.weekday": public("WeekDay"),
    "hooks.base_hook": public("BaseHook"),
    "operators.bash_operator": STANDARD["operators.bash"],
    "operators.branch_operator": STANDARD["operators.branch"],
    "operators.dagrun_operator": STANDARD["operators.trigger_dagrun"]
    | authoring.OLD["airflow.operators.trigger_dagrun"],
    "operators.dummy": _EMPTY,
    "operators.dummy_operator": _EMPTY,
    "operators.email_operator": _EMAIL,
    "operators.latest_only_operator": STANDARD["operators.latest_only"],
    "operators.python_operator": STANDARD["operators.python"],
    "operators.subdag_operator": absent("SubDagOperator"),
    "sensors.base_sensor_operator": _SENSOR,
    "sensors.date_time_sensor": STANDARD["sensors.date_time"],
    "sensors.external_task_sensor": STANDARD["sensors.external_task"]
    | authoring.OLD["airflow.sensors.external_task"],
    "sensors.time_delta_sensor": STANDARD["sensors.time_delta"],
}

MODULES: dict[str, Names] = {
    "airflow": public("Dataset=Asset"),
    **{f"airflow.{module}": names for module, names in (_AIRFLOW_2 | _AIRFLOW_1).items()},
}
for _module, _names in (*authoring.OLD.items(), *redirects.MODULES.items()):
    MODULES[_module] = _names | MODULES.get(_module, {})
