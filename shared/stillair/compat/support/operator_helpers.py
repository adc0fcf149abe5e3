"""The helpers that operators and hooks take from Airflow: for arguments, the context and templates."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import jinja2

from stillair.sdk.authoring import scope
from stillair.sdk.authoring.task_function import TaskFunction
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.execution.calls import keywords_for
from stillair.sdk.execution.context import environment_variables
from stillair.sdk.execution.lazy import actual

# What a decorated operator gives its base for an argument that its function will supply.
SET_DURING_EXECUTION = NOTSET
DEFAULT_FORMAT_PREFIX, ENV_VAR_FORMAT_PREFIX = "airflow.ctx.", "AIRFLOW_CTX_"
_IN_ENVIRONMENT = "dag_id task_id logical_date try_number dag_run_id dag_owner dag_email team_name"
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name.upper(),
    }
    for name in _IN_ENVIRONMENT.split()
}


def is_arg_set(value: object) -> bool:
    return value is not NOTSET


def determine_kwargs(
    func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return keywords_for(func, args, {}, kwargs)


@dataclass
class KeywordParameters:
    kwargs: Mapping[str, Any]

    @classmethod
    def determine(
        cls, func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "KeywordParameters":
        return cls(keywords_for(func, args, {}, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self.kwargs


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    """The function that is returned drops the keywords that `func` does not name."""
    return functools.wraps(func)(lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs)))


def prevent_duplicates(kwargs1: Mapping[str, Any], kwargs2: Mapping[str, Any], *, fail_reason: str) -> None:
    if repeated := sorted(kwargs1.keys() & kwargs2.keys()):
        raise TypeError(f"{fail_reason}: {', '.join(repeated)}")


def coerce_timedelta(value: float | timedelta, *, key: str | None = None) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(seconds=value)


def is_decorated_task(f: object) -> bool:
    return isinstance(f, TaskFunction)


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    dag, task_group = scope.placement(dag, task_group)
    return dag.unused_id(task_id, task_group) if dag else task_id


def context_merge(context: dict[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_copy_partial(source: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: source[key] for key in keys if key in source}


def context_get_outlet_events(context: Mapping[str, Any]) -> Any:
    return context["outlet_events"]


def context_to_airflow_vars(context: dict[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    variables = environment_variables(context)
    if in_env_var_format:
        return variables
    return {name.lower().replace("_", ".", 2): value for name, value in variables.items()}


def parse_template_string(template_string: str) -> tuple[str | None, jinja2.Template | None]:
    return (None, jinja2.Template(template_string)) if "{{" in template_string else (template_string, None)


def render_template(template: jinja2.Template, context: Mapping[str, Any], *, native: bool) -> Any:
    result = template.render({key: actual(value) for key, value in context.items()})
    return result if native else str(result)


def render_template_to_string(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    return render_template(template, context, native=False)


def render_template_as_native(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    return render_template(template, context, native=True)


class _HookLineage:
    """Hooks report what they read and write here. Stillair's lineage has only inlets and outlets."""

    # The common-compat provider adds its own collecting unless it finds these.
    _extra = collected_assets = ()

    def _drop(self, *args: object, **kwargs: object) -> None: ...

    add_input_asset = add_output_asset = add_extra = create_asset = _drop


get_hook_lineage_collector = _HookLineage
