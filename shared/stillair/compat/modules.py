"""Each Airflow module that DAG files can import, and where its names come from."""

from importlib import import_module

from stillair.compat.tables.names import Names

AIRFLOW_VERSION = "3.3.2"

# The modules of `tables`. Where two have a name, the later one's stands.
_TABLES = (
    "airflow3",
    "airflow2",
    "authoring",
    "internals",
    "for_providers",
    "providers",
    "triggers",
    "pinned_providers",
    "human_input",
    "loading",
    "scheduling",
    "context",
    "values",
)

MODULES: dict[str, Names] = {}
for _table in _TABLES:
    for _module, _names in import_module(f"stillair.compat.tables.{_table}").MODULES.items():
        MODULES[_module] = MODULES.get(_module, {}) | _names

# With the packages that they are in.
PACKAGES = {module.rsplit(".", cut)[0] for module in MODULES for cut in range(module.count(".") + 1)}

# Airflow's modules import these from one another, so an editor offers them from any, and that works.
_HOMES = {
    "airflow.sdk": "Asset BaseHook BaseOperator BaseSensorOperator Context DAG Param TaskGroup TriggerRule "
    "Variable XComArg get_current_context",
    "airflow.sdk.definitions.mappedoperator": "MappedOperator OperatorPartial",
    "airflow.exceptions": "AirflowException AirflowFailException AirflowSkipException",
    "airflow.models": "DagRun TaskInstance",
    "airflow.datasets": "Dataset",
    "airflow.utils.state": "DagRunState State TaskInstanceState",
    "airflow.utils.log.logging_mixin": "LoggingMixin",
    "airflow.configuration": "conf",
}
PASSED_ON: Names = {name: MODULES[home][name] for home, names in _HOMES.items() for name in names.split()}
