"""The names that load DAG files, and with which a team's own tests prepare for that."""

from stillair.compat.tables.names import Names, ours

_BAG = ours("operations.publishing.dagbag", "DagBag FileLoadStat")
_PARSING = ours("sdk.authoring.scope", "AirflowParsingContext get_parsing_context")

MODULES: dict[str, Names] = {
    "airflow.dag_processing.dagbag": _BAG | ours("operations.publishing.dagbag", "BundleDagBag=DagBag"),
    "airflow.models": ours("operations.publishing.dagbag", "DagBag"),
    "airflow.models.dagbag": _BAG,
    "airflow.sdk": ours("sdk.authoring.scope", "get_parsing_context"),
    "airflow.sdk.definitions.context": _PARSING,
    "airflow.settings": ours("compat.connections", "initialize=initdb"),
    "airflow.utils.dag_cycle_tester": ours("sdk.authoring.graph", "check_cycle test_cycle=check_cycle"),
    "airflow.utils.dag_parsing_context": _PARSING,
    "airflow.utils.db": ours("compat.connections", "initdb merge_conn upgradedb=initdb"),
    "airflow.utils.file": ours("operations.publishing.dagbag", "list_py_file_paths"),
}
