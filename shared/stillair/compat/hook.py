"""The import hook that answers for `airflow`, and says what to do about a name that Stillair lacks."""

import difflib
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from inspect import getattr_static
from operator import attrgetter
from pkgutil import resolve_name
from types import FrameType, ModuleType
from typing import Any

from stillair.compat.docker_types import DockerTypesFinder
from stillair.compat.modules import AIRFLOW2_NAMES, AIRFLOW_VERSION, MODULES, PACKAGES, PASSED_ON
from stillair.compat.tables import Names, providers
from stillair.providers import provider_module
from stillair.sdk import unavailable
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.extensions.plugins import names_from_plugins
from stillair.sdk.loading import folder
from stillair.sdk.loading.packages import package_asking_now, package_of

_NO_WEB_SERVER = "Stillair has no web server to extend. Remove it."
# The advice for a missing module that has this word in its path.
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


def install() -> None:
    """From now on `airflow` is ours in this process, even if the real one is installed."""
    if any(isinstance(finder, AirflowFinder) for finder in sys.meta_path):
        return
    for name in [name for name in sys.modules if _is_airflow(name)]:
        del sys.modules[name]
    sys.meta_path.insert(0, AirflowFinder())
    sys.meta_path.append(DockerTypesFinder())


def _is_airflow(name: str) -> bool:
    return name.partition(".")[0] == "airflow"


class AirflowFinder(MetaPathFinder, Loader):
    """Every module of ours is a package, so that Python asks here for a missing name too."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_airflow(fullname):
            return None
        provider = providers.provider_of(fullname)
        is_theirs = provider and provider not in providers.REPLACED
        if is_theirs and (spec := PathFinder.find_spec(fullname, path)):
            if spec.loader and (fullname in MODULES or fullname in providers.ADAPTERS):
                spec.loader = _FillingIn(spec.loader)
            return spec
        if fullname in PACKAGES and not (is_theirs and _is_not_installed(fullname, provider)):
            return ModuleSpec(fullname, self, is_package=True)
        if names_from_plugins(fullname):
            return ModuleSpec(fullname, self, is_package=True)
        # With `name` set, `from module import name` would swap this error for Python's own.
        raise ModuleNotFoundError(why_missing(fullname))

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name.startswith(providers.PREFIX) and not providers.provider_of(name):
            # This is a namespace package, to which each provider package adds a folder.
            places = (os.path.join(place, *name.split(".")) for place in sys.path)
            module.__path__ = [place for place in places if os.path.isdir(place)]
        table = MODULES.get(name, {})
        # `import *` leaves out the names that need a provider, unless the module has no others.
        names = sorted([key for key, source in table.items() if not _is_airflow(source)] or table)
        vars(module)["__dir__"] = lambda: sorted({*vars(module), *names})
        vars(module).update(__getattr__=_fetcher(name, PASSED_ON), __all__=names, __version__=AIRFLOW_VERSION)


def _is_not_installed(module: str, provider: str | None) -> bool:
    return module == f"{providers.PREFIX}.{provider}" and provider not in providers.STOOD_IN_FOR


class _FillingIn(Loader):
    """Loads a provider's module, and gives it the table's names where it has none of its own."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        vars(module).setdefault("__getattr__", _fetcher(module.__name__, {}))
        if adapter := providers.ADAPTERS.get(module.__name__):
            resolve_name(adapter)(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _fetcher(module: str, passed_on: Names) -> Any:
    names = MODULES.get(module, {})

    def fetch(name: str) -> object:
        """A name is imported on first use, so that a DAG file loads only what it imports."""
        if name not in names:
            # Airflow imports much of itself, so `airflow.utils.dates` works after `import airflow`.
            if f"{module}.{name}" in PACKAGES:
                return import_module(f"{module}.{name}")
            if not name.startswith("_") and name in (added := names_from_plugins(module)):
                return added[name]
            if not (names and name in passed_on):
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
        source, _, own_name = (names.get(name) or passed_on[name]).partition(":")
        value = attrgetter(own_name or name)(import_module(source))
        if isinstance(value, ModuleType) and f"{module}.{name}" in PACKAGES:
            # This must be the module that `mock.patch` finds under that name.
            value = import_module(f"{module}.{name}")
        if _is_dag_code(sys._getframe(1)):
            _note(module, name, value)
        return value

    return fetch


def _is_dag_code(frame: FrameType | None) -> bool:
    """What a provider imports says nothing about the DAG."""
    while frame and (name := frame.f_globals.get("__name__", "")).startswith("importlib"):
        frame = frame.f_back
    if frame is None or _is_airflow(name) or name == __name__:
        return False
    return not ((package := package_of(frame)) and package.is_provider)


def _note(module: str, name: str, value: object) -> None:
    unavailable.note_import(f"{module}.{name}", value)
    if isinstance(message := getattr_static(value, "has_no_effect", None), str):
        warn_ignored(message, None)
    if name in AIRFLOW2_NAMES.get(module, ()):
        folder.current.signs.setdefault(2, f"it imports {module}.{name}")
    elif module.startswith("airflow.sdk"):
        folder.current.signs.setdefault(3, "it imports airflow.sdk")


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
    gaps = "Stillair's docs/how-to/migrate.md#know-what-differs lists the gaps."
    return f"{name} is not supported. {_advice(name)} {gaps}"


def _is_stood_in_for(provider: str) -> bool:
    return "__file__" not in vars(sys.modules.get(f"{providers.PREFIX}.{provider}", sys))


def _advice(name: str) -> str:
    module, _, last = name.rpartition(".")
    if advice := next((_ADVICE[part] for part in name.split(".") if part in _ADVICE), None):
        return advice
    if homes := [other for other, names in MODULES.items() if last in names and not other.endswith("macros")]:
        home = min(homes, key=partial(_unusualness, last))
        return f"Import {last} from {home}."
    siblings = [other.rpartition(".")[2] for other in MODULES if other.rpartition(".")[0] == module]
    if close := difflib.get_close_matches(last, [*MODULES.get(module, {}), *siblings], n=1, cutoff=0.85):
        return f"Did you mean {close[0]}?"
    if module.startswith(("airflow.contrib", "airflow.operators", "airflow.hooks", "airflow.sensors")):
        return "If it is now in a provider package, require that and import it from airflow.providers."
    return "Use what airflow.sdk has."


def _unusualness(name: str, module: str) -> tuple[bool, bool, bool, int]:
    """Of the modules that have a name, the one to advise is Airflow 3's, public, the SDK's, and short."""
    is_sdks = module.startswith(("airflow.sdk", f"{providers.PREFIX}.standard"))
    return name in AIRFLOW2_NAMES.get(module, ()), "._" in module, not is_sdks, module.count(".")
