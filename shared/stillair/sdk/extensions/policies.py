"""Cluster policies: those of `airflow_local_settings`, and then those of installed packages.

While a module of policies fails to import, no DAG file loads. `AirflowClusterPolicySkipDag` leaves a DAG out.
`dag_policy` and `task_policy` run again in each try. `get_dagbag_import_timeout` may give up to 120 s, or 45
s in a reparse. A package with an entry point must be in the requirements, and installed where you publish.
From config/, only the Python modules and the files that they name are published.
"""

from __future__ import annotations

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from stillair.errors import DefinitionError
from stillair.folders.settings import LOCAL_SETTINGS
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.graph import LocatedError
from stillair.sdk.configuration import conf
from stillair.sdk.exceptions import AirflowClusterPolicySkipDag
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.extensions import installed
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG

MUTATION_HOOK = "task_instance_mutation_hook"
_ARGUMENTS = {
    "dag_policy": ("dag",),
    "task_policy": ("task",),
    MUTATION_HOOK: ("task_instance", "dag_run"),
    "pod_mutation_hook": ("pod",),
    "get_airflow_context_vars": ("context",),
    "get_dagbag_import_timeout": ("dag_file_path",),
}

# Each function takes its hook's arguments in order.
Policies = dict[str, list[Callable[..., Any]]]


class UIAlert:
    """`airflow_local_settings` also holds the banners of Airflow's pages, and must load all the same."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        warn_ignored("A UIAlert has no effect.", None)


def load_policies() -> Policies:
    """Raises if a policy does not load, since a DAG must not get past a policy that way."""
    here = folder.current
    if here.policies is None:
        found: Policies = {}
        if importlib.util.find_spec(LOCAL_SETTINGS):
            _add_functions(found, _imported(LOCAL_SETTINGS, partial(importlib.import_module, LOCAL_SETTINGS)))
        for point in installed.entry_points(installed.POLICIES):
            _add_hooks(found, point.name, _imported(point.value, point.load))
        here.policies = found
    return here.policies


def has(name: str) -> bool:
    return name in load_policies()


def call(name: str, *arguments: Any) -> Any:
    """Returns the first result that is not None."""
    results = [policy(*arguments) for policy in load_policies().get(name, [])]
    return next((result for result in results if result is not None), None)


def in_force(name: str) -> Callable[..., Any]:
    """Returns the policy, or the mock that a team's test has put in `airflow.settings`."""
    patched = getattr(sys.modules.get("airflow.settings"), "__dict__", {}).get(name)
    return patched or partial(call, name)


def look_at_dags() -> bool:
    """False if `admits` would do nothing."""
    patched = getattr(sys.modules.get("airflow.settings"), "__dict__", {})
    return any(has(name) or name in patched for name in ("dag_policy", "task_policy"))


def admits(dag: DAG) -> bool:
    """Let the policies change the DAG and its tasks. False if one skips it."""
    # What a policy imports says nothing of the Airflow that the file is written for.
    signs, subject, line = dict(folder.current.signs), f"dag_policy refuses the DAG {dag.dag_id!r}", None
    try:
        in_force("dag_policy")(dag)
        task_policy = in_force("task_policy")
        for task in dag.tasks:
            subject, line = f"task_policy refuses the task {task.task_id!r}", task.source_line
            task_policy(task)
    except AirflowClusterPolicySkipDag:
        return False
    except (Exception, SystemExit) as error:
        raise LocatedError(f"The cluster's {subject}. {_located(error)}", line or dag.source_line) from None
    finally:
        folder.current.signs = signs
    return True


def import_timeout(path: str) -> float | None:
    """Zero or less asks for no limit."""
    seconds = call("get_dagbag_import_timeout", path)
    if not isinstance(seconds, int | float | None):
        raise DefinitionError(f"get_dagbag_import_timeout returned {seconds!r}. Return a number of seconds.")
    return conf.getfloat("core", "dagbag_import_timeout", None) if seconds is None else seconds


def context_variables(context: dict[str, Any]) -> dict[str, str]:
    """Returns the policy's variables, named as in the environment but without `AIRFLOW_CTX_`."""
    given = call("get_airflow_context_vars", context) or {}
    if not isinstance(given, dict) or not all(
        isinstance(each, str) for pair in given.items() for each in pair
    ):
        raise TypeError("get_airflow_context_vars must return a dict whose keys and values are text.")
    return {key.upper().removeprefix("AIRFLOW_CTX_"): value for key, value in given.items()}


# `airflow.settings` has each policy under its name. The Kubernetes provider calls this one.
pod_mutation_hook = partial(call, "pod_mutation_hook")
dag_policy = partial(call, "dag_policy")
task_policy = partial(call, "task_policy")
get_airflow_context_vars = partial(call, "get_airflow_context_vars")


def _imported(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise DefinitionError(
            f"No DAG can load until the cluster policies in {name} do. {_located(error)}"
        ) from None


def _located(error: BaseException) -> str:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if LOCAL_SETTINGS in each.filename]
    return one_line(error) + (f" (in {LOCAL_SETTINGS}, line {frames[-1].lineno})" if frames else "")


def _add_functions(found: Policies, module: ModuleType) -> None:
    """Airflow asks for no decorator there, nor for the arguments' usual names."""
    offered = {name: getattr(module, name, None) for name in getattr(module, "__all__", vars(module))}
    # `task_policy` was called `policy` until Airflow 2.
    offered.setdefault(
        "task_policy", offered.get("policy") if inspect.isfunction(offered.get("policy")) else None
    )
    for name in _ARGUMENTS:
        if callable(function := offered.get(name)) and function is not globals().get(name):
            count = len(inspect.signature(function).parameters)
            found.setdefault(name, []).append(partial(_call_with_first, function, count))


def _add_hooks(found: Policies, source: str, owner: object) -> None:
    from stillair.sdk.extensions.markers import hooks_of, policy_hookimpl

    for name, hook in hooks_of(owner, policy_hookimpl).items():
        if name in _ARGUMENTS:
            found.setdefault(name, []).append(partial(_call_by_names, hook, _ARGUMENTS[name]))
        else:
            warn_ignored(f"The policy {source!r} has {name}, which is not a policy's name in Airflow.", None)


def _call_with_first(function: Callable[..., Any], count: int, *arguments: Any) -> Any:
    return function(*arguments[:count])


def _call_by_names(hook: Callable[..., list[Any]], names: tuple[str, ...], *arguments: Any) -> Any:
    return next(iter(hook(**dict(zip(names, arguments, strict=True)))), None)
