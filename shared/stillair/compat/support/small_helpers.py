"""The small functions of Airflow's that DAG code and teams' own operators import."""

import functools
import os
import secrets
import socket
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import jinja2

from stillair.compat.helpers import chunks, determine_kwargs
from stillair.sdk.authoring.task_function import TaskFunction
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.execution.lazy import actual


def at_most_one(*args: object) -> bool:
    return sum(bool(each) and each is not NOTSET for each in args) <= 1


def is_container(obj: object) -> bool:
    return isinstance(obj, Iterable) and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def as_flattened_list(iterable: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for part in iterable for item in part]


def partition(pred: Callable[[Any], Any], iterable: Iterable[Any]) -> tuple[Iterable[Any], Iterable[Any]]:
    """Those that fail, and those that pass."""
    items = list(iterable)
    return (each for each in items if not pred(each)), filter(pred, items)


def reduce_in_chunks(
    fn: Callable[..., Any], iterable: Sequence[Any], initializer: Any, chunk_size: int = 0
) -> Any:
    return functools.reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def prevent_duplicates(kwargs1: Mapping[str, Any], kwargs2: Mapping[str, Any], *, fail_reason: str) -> None:
    if repeated := sorted(kwargs1.keys() & kwargs2.keys()):
        raise TypeError(f"{fail_reason}: {', '.join(repeated)}")


def parse_template_string(template_string: str) -> tuple[str | None, jinja2.Template | None]:
    return (None, jinja2.Template(template_string)) if "{{" in template_string else (template_string, None)


def render_template(template: jinja2.Template, context: Mapping[str, Any], *, native: bool) -> Any:
    result = template.render({key: actual(value) for key, value in context.items()})
    return result if native else str(result)


def render_template_to_string(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    return render_template(template, context, native=False)


def render_template_as_native(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    return render_template(template, context, native=True)


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    """It then passes over the keywords that it does not name."""
    return functools.wraps(func)(lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs)))


def context_copy_partial(source: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: source[key] for key in keys if key in source}


def context_get_outlet_events(context: Mapping[str, Any]) -> Any:
    return context["outlet_events"]


def coerce_timedelta(value: float | timedelta, *, key: str | None = None) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(seconds=value)


def is_decorated_task(f: object) -> bool:
    return isinstance(f, TaskFunction)


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(choices) for _ in range(length))


def get_host_ip_address() -> str:
    return socket.gethostbyname(socket.getfqdn())


def mkdirs(path: str, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)
