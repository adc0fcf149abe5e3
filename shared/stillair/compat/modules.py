"""Each Airflow module that DAG files can import, and where its names come from."""

from stillair.compat.tables import Names, core, names_in, providers, redirects, sdk, split_rows

AIRFLOW_VERSION = "3.3.2"
MODULES: dict[str, Names] = {module: dict(names) for module, names in redirects.MODULES.items()}
MODULES |= {f"{providers.PREFIX}.{family}": {} for family in providers.FAMILIES}
# By module, the names whose import is a sign that a file was written for Airflow 2.
AIRFLOW2_NAMES = {module: set(names) for module, names in redirects.MODULES.items()}


def _add_row(label: str, source: str, *listed: str) -> None:
    path = label.removesuffix("[2]")
    module = path if path == "airflow" else f"airflow.{path}"
    names = MODULES[source] if listed == ("*",) else names_in(source, listed)
    MODULES.setdefault(module, {}).update(names)
    if path != label:
        AIRFLOW2_NAMES.setdefault(module, set()).update(names)


for _table in (sdk, providers, core):
    for _row in split_rows(_table.ROWS):
        _add_row(*_row)

# The modules, and every package that one of them is in.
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
