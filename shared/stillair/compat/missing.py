"""What to say about an import that Stillair does not provide."""

import difflib
import sys

from stillair.compat.modules import MODULES
from stillair.compat.tables import providers
from stillair.providers import provider_module
from stillair.sdk.loading.packages import package_asking_now

_NO_WEB_SERVER = "Stillair has no web server to extend. Remove it."
# By a part of the name.
_ADVICE = {
    "www": _NO_WEB_SERVER,
    "api_fastapi": _NO_WEB_SERVER,
    "security": _NO_WEB_SERVER,
    "api": "Use the `stillair` commands, or TriggerDagRunOperator to start a run.",
    "cli": "Use the `stillair` commands.",
    "executors": "Choose where a task runs with its `queue`.",
    "kubernetes": "Choose where a task runs with its `queue`.",
    "lineage": "Give inlets and outlets as Assets.",
    "example_dags": "Copy that module into the DAG folder or the plugins.",
}


def why_missing(name: str) -> str:
    provider = providers.provider_of(name)
    if provider and provider not in providers.REPLACED:
        if not (known := provider_module(name)):
            return (
                f"{name} is not installed. Check its name, and add its package to the project's requirements."
            )
        package, requirement = known
        if name == package or _is_stood_in_for(provider):
            return f"{name} is not installed. Add {requirement} to the project's requirements."
        return f"{name} is not in the installed {requirement}. Require a version that has it."
    module, _, last = name.rpartition(".")
    source, _, own_name = MODULES.get(module, {}).get(last, "").partition(":")
    if providers.provider_of(source):
        return f"{name} leads into a provider. {why_missing(f'{source}.{own_name or last}')}"
    if package_asking := package_asking_now():
        return package_asking.needs(name)
    return f"{name} is not supported. {_advice(name)} Stillair's docs/airflow.md lists what is missing."


def _is_stood_in_for(provider: str) -> bool:
    return "__file__" not in vars(sys.modules.get(f"{providers.PREFIX}.{provider}", sys))


def _advice(name: str) -> str:
    module, _, last = name.rpartition(".")
    if advice := next((_ADVICE[part] for part in name.split(".") if part in _ADVICE), None):
        return advice
    if home := next(
        (other for other, names in MODULES.items() if last in names and not other.endswith("macros")), None
    ):
        return f"Import {last} from {home}."
    siblings = [other.rpartition(".")[2] for other in MODULES if other.rpartition(".")[0] == module]
    if close := difflib.get_close_matches(last, [*MODULES.get(module, {}), *siblings], n=1, cutoff=0.85):
        return f"Did you mean {close[0]}?"
    if module.startswith(("airflow.contrib", "airflow.operators", "airflow.hooks", "airflow.sensors")):
        return "If it is now in a provider package, require that and import it from airflow.providers."
    return "Use what airflow.sdk has."
