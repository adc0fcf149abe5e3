"""The small functions and classes of Airflow's that providers and DAG code import."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from types import ModuleType
from typing import Any, TypeVar

from stillair.sdk.assets import schedules as asset_schedules
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.execution.calls import keywords_for
from stillair.sdk.execution.context import environment_variables
from stillair.sdk.timezone import utcnow

Item = TypeVar("Item")

# What a decorated operator gives its base for an argument that its function will supply.
SET_DURING_EXECUTION = NOTSET


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    day = utcnow() - timedelta(days=n)
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond)


def apply_defaults(func: Item) -> Item:
    """Every operator's constructor gets `default_args` anyway."""
    return func


def determine_kwargs(
    func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return keywords_for(func, args, {}, kwargs)


def context_merge(context: dict[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_to_airflow_vars(context: dict[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    variables = environment_variables(context)
    if in_env_var_format:
        return variables
    return {name.lower().replace("_", ".", 2): value for name, value in variables.items()}


def is_arg_set(value: object) -> bool:
    return value is not NOTSET


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def chunks(items: Sequence[Item], chunk_size: int) -> Iterator[Sequence[Item]]:
    if chunk_size < 1:
        raise ValueError(f"chunk_size is {chunk_size}. Give 1 or more.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    """At every depth. The second wins."""
    shared = [key for key in dict2 if isinstance(dict1.get(key), dict) and isinstance(dict2[key], dict)]
    return dict1 | dict2 | {key: merge_dicts(dict1[key], dict2[key]) for key in shared}


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Without None at any depth or, if the mode is "truthy", without all that is false."""
    if mode not in ("strict", "truthy"):
        raise ValueError(f"The mode is {mode!r}. Give 'strict' or 'truthy'.")
    if not isinstance(val, dict | list):
        return val
    pruned = [
        (key, prune_dict(item, mode))
        for key, item in (val.items() if isinstance(val, dict) else enumerate(val))
    ]
    kept = {key: item for key, item in pruned if (item is not None if mode == "strict" else item)}
    return kept if isinstance(val, dict) else list(kept.values())


def to_boolean(astring: str | None) -> bool:
    return (astring or "").strip().lower() in ("true", "t", "yes", "y", "1")


def import_string(dotted_path: str) -> Any:
    try:
        return pkgutil.resolve_name(":".join(dotted_path.rsplit(".", 1)))
    except (AttributeError, ValueError) as error:
        raise ImportError(f"{dotted_path} cannot be imported: {error}") from None


def iter_namespace(ns: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def qualname(o: Any) -> str:
    named = o if inspect.isclass(o) or inspect.isfunction(o) else type(o)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def add_deprecated_classes(moved: dict[str, dict[str, str]], package: str, **unused: object) -> None:
    """How a provider keeps the names of its old modules. `moved` has each name's new path, by module."""
    for short_name, paths in moved.items():
        name = package if short_name == package else f"{package}.{short_name}"

        def fetch(attribute: str, paths: dict[str, str] = paths) -> Any:
            if attribute not in paths:
                raise AttributeError(attribute)
            return import_string(paths[attribute])

        vars(sys.modules.setdefault(name, ModuleType(name)))["__getattr__"] = fetch


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    dag, task_group = scope.placement(dag, task_group)
    return dag.unused_id(task_id, task_group) if dag else task_id


class DatasetOrTimeSchedule(asset_schedules.AssetOrTimeSchedule):
    def __init__(self, *, timetable: Any, datasets: Any) -> None:
        super().__init__(timetable=timetable, assets=datasets)


class _HookLineage:
    """Hooks report what they read and write here. Stillair's lineage has only inlets and outlets."""

    # The common-compat provider adds its own collecting unless it finds these.
    _extra = collected_assets = ()

    def _drop(self, *args: object, **kwargs: object) -> None: ...

    add_input_asset = add_output_asset = add_extra = create_asset = _drop


get_hook_lineage_collector = _HookLineage
