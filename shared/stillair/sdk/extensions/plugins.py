"""`AirflowPlugin`, and loading those of the plugins folder and of installed packages."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from stillair.documents import digest
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.extensions import installed
from stillair.sdk.extensions.listeners import ListenerManager
from stillair.sdk.loading import folder
from stillair.sdk.scheduling import weights
from stillair.sdk.templating import macros

# Airflow 1.10 lets each of these be imported from its own package, and Airflow 2 still the macros.
_IMPORTABLE = {f"airflow.{kind}": kind for kind in ("hooks", "macros", "operators", "sensors")}
_WITHOUT_EFFECT = (
    *("admin_views", "appbuilder_menu_items", "appbuilder_views", "external_views", "fastapi_apps"),
    *("fastapi_root_middlewares", "flask_blueprints", "menu_links", "react_apps"),
    *("executors", "hook_lineage_readers", "ti_deps"),
)


class AirflowPlugin:
    """Timetables, mappers and windows need no registering here, so listing them is enough."""

    name: str | None = None
    macros: Sequence[Any] = ()
    priority_weight_strategies: Sequence[Any] = ()
    listeners: Sequence[Any] = ()
    global_operator_extra_links: Sequence[Any] = ()
    operator_extra_links: Sequence[Any] = ()

    def __init_subclass__(cls) -> None:
        if cls.name and (cls.global_operator_extra_links or cls.operator_extra_links):
            folder.current.plugins_with_links.append(cls)
        if cls.name and cls.macros:
            setattr(macros, cls.name, SimpleNamespace(**{macro.__name__: macro for macro in cls.macros}))
        if cls.name and (modules := folder.current.from_plugins) is not None:
            for package, kind in _IMPORTABLE.items():
                for each in getattr(cls, kind, ()):
                    for module in (package, f"{package}.{cls.name}"):
                        modules.setdefault(module, {})[each.__name__] = each
        for strategy in cls.priority_weight_strategies:
            weights.register(strategy)
        if parts := [part for part in _WITHOUT_EFFECT if getattr(cls, part, None)]:
            warn_ignored(f"These parts of the plugin {cls.name!r} have no effect: {', '.join(parts)}.", None)

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Called once, when its file has been loaded."""


def names_from_plugins(module: str) -> dict[str, object]:
    """What plugins add to a module such as `airflow.operators` or `airflow.operators.PLUGIN_NAME`."""
    if not module.startswith(tuple(_IMPORTABLE)):
        return {}
    if folder.current.from_plugins is None and folder.current.unbundled_plugins:
        load_plugins()
    return (folder.current.from_plugins or {}).get(module, {})


def load_plugins() -> None:
    """Runs each file that mentions `AirflowPlugin`. DAG files import the others when they need them."""
    here, started = folder.current, set[object]()
    here.from_plugins = {}
    for path in sorted(here.plugins.rglob("*.py")) if here.plugins.is_dir() else ():
        is_ignored = Path(os.path.relpath(path, here.root)).as_posix() in here.settings.ignored
        if not is_ignored and b"AirflowPlugin" in path.read_bytes():
            name = path.relative_to(here.plugins).as_posix()
            _start(f"file {name}", partial(_run, path, f"stillair_plugin_{digest(name, length=16)}"), started)
    for point in installed.entry_points(installed.PLUGINS):
        _start(point.value, point.load, started)


def _start(source: str, load: Callable[[], Any], started: set[object]) -> None:
    """A plugin is known by its name, since its file may have been imported as a module as well."""
    try:
        loaded = load()
        values: list[Any] = [loaded] if isinstance(loaded, type) else list(vars(loaded).values())
        for value in values:
            is_plugin = isinstance(value, type) and issubclass(value, AirflowPlugin)
            if is_plugin and value is not AirflowPlugin and (value.name or value) not in started:
                started.add(value.name or value)
                plugin = value()
                plugin.on_load()
                for listener in plugin.listeners:
                    ListenerManager().add_listener(listener)
    except (Exception, SystemExit) as error:
        # As in Airflow, DAGs that do not need it still load.
        warn_ignored(f"The plugin {source} does not load, and has no effect. {one_line(error)}", None)


def _run(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
