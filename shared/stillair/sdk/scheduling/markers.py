"""An `ExternalTaskMarker`'s templates, which a clear renders from the serialized DAG, with no DAG file."""

from __future__ import annotations

from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pendulum
from dateutil.relativedelta import relativedelta
from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from stillair.documents import JsonObject
from stillair.engine.serialized import SerializedMarker
from stillair.engine.tries import RunFacts
from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.templating import macros
from stillair.sdk.templating.templates import TIME_FORMATS

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator

_DATES = ("logical_date", "data_interval_start", "data_interval_end")
_NAMES = {*_DATES, *TIME_FORMATS, "execution_date", "run_id", "dag_run", "params", "macros"}
# The macros include no module, since these templates are rendered with the rights of whoever clears.
_MACROS = SimpleNamespace(
    datetime=datetime,
    timedelta=timedelta,
    ds_add=macros.ds_add,
    ds_format=macros.ds_format,
    dateutil=SimpleNamespace(relativedelta=SimpleNamespace(relativedelta=relativedelta)),
)


def serialized_marker(
    task: BaseOperator, dag_id: object, task_id: object, date: object, depth: int
) -> SerializedMarker | None:
    if not (isinstance(dag_id, str) and isinstance(task_id, str) and isinstance(date, str | None)):
        message = f"The marker {task.task_id!r} has no effect, since its fields are not text. Give it text."
        warn_ignored(message, task.dag_id, task.source_line)
        return None
    try:
        trees = [_environment().parse(text) for text in (dag_id, task_id, date or "")]
        used = set().union(*map(meta.find_undeclared_variables, trees))
    except TemplateSyntaxError as error:
        raise DefinitionError(
            f"A clear cannot read a template of the marker {task.task_id!r}: {error}"
        ) from None
    if lacking := sorted(used - _NAMES):
        message = (
            f"A clear cannot follow the marker {task.task_id!r}, whose templates use {', '.join(lacking)}. "
            "Use only the run's dates, macros, params and dag_run.conf there."
        )
        warn_ignored(message, task.dag_id, task.source_line)
    return SerializedMarker(dag_id=dag_id, task_id=task_id, logical_date=date, recursion_depth=depth)


def render(text: str, run: RunFacts, params: JsonObject, conf: JsonObject) -> str:
    dates = {name: pendulum.instance(date) for name in _DATES if (date := getattr(run, name))}
    names: dict[str, Any] = {"run_id": run.run_id, "params": params | conf, "macros": _MACROS, **dates}
    names["dag_run"] = SimpleNamespace(**dict(run) | dates, conf=conf)
    if date := dates.get("logical_date"):
        names |= {"execution_date": date} | {name: write(date) for name, write in TIME_FORMATS.items()}
    return _environment().from_string(text).render(names)


def _environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    environment.filters.update(TIME_FORMATS)
    return environment
