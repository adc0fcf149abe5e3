"""Airflow's internals, as far as providers and common DAG code use them."""

from stillair.compat.tables.names import Names, absent, names_in, ours, public


def _helpers(names: str) -> Names:
    return ours("compat.helpers", names)


_CONF = ours("sdk.configuration", "conf")
_CONF_METHODS = ("as_dict", "get", "getboolean", "getfloat", "getint", "getsection", "has_option")
_DECORATOR = ours(
    "sdk.authoring.task_function", "DecoratedOperator TaskDecorator=TaskFunction task_decorator_factory"
)
_KEY = ours("sdk.execution.instance", "TaskInstanceKey")
_KEYWORDS = _helpers("determine_kwargs")
_LINEAGE = _helpers("get_hook_lineage_collector")
_LOADING = _helpers("import_string iter_namespace qualname")
_MASK = public("mask_secret")
_NOT_SET = ours("sdk.authoring.values", "NOTSET ArgNotSet=Unset")
_PLUGIN = ours("sdk.extensions.plugins", "AirflowPlugin")
_SESSIONS = absent("NEW_SESSION create_session provide_session")

_TABLE = {
    "api.client.local_client": absent("Client"),
    "api.common.experimental.trigger_dag": absent("trigger_dag"),
    "api.common.trigger_dag": absent("trigger_dag"),
    "configuration": _CONF
    | ours("compat.settings", "AIRFLOW_HOME")
    | {name: f"stillair.sdk.configuration:conf.{name}" for name in _CONF_METHODS},
    "decorators.base": _DECORATOR | _helpers("get_unique_task_id"),
    "lineage.hook": _LINEAGE,
    "models": ours("sdk.authoring.mapping", "MappedOperator")
    | public("Operator=BaseOperator")
    | absent("clear_task_instances")
    | absent("DagModel DagTag Log Pool RenderedTaskInstanceFields SlaMiss TaskFail TaskReschedule"),
    "models.abstractoperator": public("AbstractOperator=BaseOperator"),
    "models.dag": absent("DagModel DagTag get_last_dagrun"),
    "models.log": absent("Log"),
    "models.operator": public("Operator=BaseOperator"),
    "models.pool": absent("Pool"),
    "models.taskinstance": public("Context") | _KEY | absent("clear_task_instances"),
    "models.taskinstancekey": _KEY,
    "plugins_manager": _PLUGIN,
    "providers_manager": ours("sdk.loading.providers", "ProvidersManager"),
    "sdk.bases.decorator": _DECORATOR
    | _KEYWORDS
    | _helpers("get_unique_task_id")
    | names_in("inspect", "is_async_callable=iscoroutinefunction"),
    "sdk": ours("sdk.execution.state_store", "NEVER_EXPIRE ResumableJobMixin") | _CONF,
    "sdk.configuration": _CONF,
    "sdk.definitions._internal.types": _NOT_SET | _helpers("is_arg_set SET_DURING_EXECUTION"),
    "sdk.definitions.context": _helpers("context_merge"),
    "sdk.execution_time.context": ours("sdk.execution.state_store", "NEVER_EXPIRE")
    | _helpers("context_to_airflow_vars"),
    "sdk.execution_time.secrets_masker": _MASK,
    "sdk.lineage": _LINEAGE,
    "sdk.module_loading": _LOADING,
    "sdk.plugins_manager": _PLUGIN,
    "sdk.providers_manager_runtime": ours(
        "sdk.loading.providers", "ProvidersManagerTaskRuntime=ProvidersManager"
    ),
    "sdk.types": _KEY
    | public("TaskInstance RuntimeTaskInstanceProtocol=TaskInstance")
    | ours("sdk.execution.instance", "DagRunProtocol=DagRun"),
    "settings": ours("compat.settings", "AIRFLOW_HOME DAGS_FOLDER PLUGINS_FOLDER TIMEZONE")
    | _CONF
    | absent("Session engine"),
    "timetables.simple": ours("sdk.assets.schedules", "DatasetTriggeredTimetable=AssetTriggeredTimetable"),
    "typing_compat": names_in(
        "typing", "Literal ParamSpec Protocol Self TypedDict TypeGuard runtime_checkable"
    ),
    "utils.db": _SESSIONS,
    "utils.deprecation_tools": _helpers("add_deprecated_classes"),
    "utils.email": ours(
        "compat.email", "build_mime_message get_email_address_list send_email send_email_smtp"
    ),
    "utils.file": names_in("tempfile", "TemporaryDirectory"),
    "utils.helpers": _helpers("chunks exactly_one merge_dicts prune_dict") | public("chain cross_downstream"),
    "utils.log.logging_mixin": ours("sdk.execution.logs", "LoggingMixin"),
    "utils.log.secrets_masker": _MASK,
    "utils.module_loading": _LOADING,
    "utils.operator_helpers": _KEYWORDS | _helpers("context_to_airflow_vars"),
    "utils.platform": names_in("getpass", "getuser"),
    "utils.session": _SESSIONS,
    "utils.state": public("DagRunState TaskInstanceState"),
    "utils.strings": _helpers("to_boolean"),
    "utils.types": _NOT_SET,
    "utils.yaml": names_in("yaml", "YAMLError dump safe_dump safe_load"),
    "version": ours("compat.modules", "version=AIRFLOW_VERSION"),
}
MODULES: dict[str, Names] = {
    "airflow": public("AirflowException") | _CONF | ours("sdk.execution.logs", "LoggingMixin"),
    **{f"airflow.{module}": names for module, names in _TABLE.items()},
}
