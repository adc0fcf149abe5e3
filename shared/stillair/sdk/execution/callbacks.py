"""Calling a task's or a DAG's callbacks, and the base of notifiers."""

import copy
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Self

import jinja2

from stillair.sdk.authoring.values import checked_callbacks
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.sdk.execution.tracebacks import call_each
from stillair.sdk.templating.templates import Templated


def call_callbacks(owner: object, kind: str, context: Context) -> list[BaseException]:
    """Calls each one, even if another raises. Returns what they raised, which is logged."""
    name = f"on_{kind}_callback"

    def call(callback: Callable[[Context], Any]) -> None:
        finish(callback(context), context)

    callbacks = checked_callbacks(name, getattr(owner, name))
    return call_each(f"The {name}", (partial(call, callback) for callback in callbacks))


class BaseNotifier(Templated):
    """A callback with templated fields. Subclasses define `notify`, and `async_notify` to be awaited."""

    _log_config_logger_name = "airflow.task.notifiers"
    # The class has a default too, since many subclasses never call `__init__`.
    context: Context | None = None

    def __init__(self, context: Context | None = None) -> None:
        super().__init__()
        self.context = context or {}
        self.resolve_template_files()

    def notify(self, context: Context) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no notify(self, context) method. Define one.")

    async def async_notify(self, context: Context) -> Any:
        return self.notify(context)

    def resolve_template_files(self) -> None:
        """Files are read as the fields are rendered, when the DAG's folders are known."""
        self.prepare_template()

    def _environment_in(self, context: Context) -> jinja2.Environment:
        return self.get_template_env(dag=context.get("dag"))

    def _rendered(self, context: Context) -> tuple[Self, Context]:
        # One notifier may serve several callbacks, and rendering replaces its fields.
        notifier = copy.copy(self)
        context = context | {name: getattr(self, name) for name in self.template_fields}
        notifier.render_template_fields(context)
        return notifier, context

    def __call__(self, context: Context) -> Any:
        notifier, context = self._rendered(context)
        return notifier.notify(context)

    def __await__(self) -> Generator[Any, None, Any]:
        notifier, context = self._rendered(self.context or {})
        return notifier.async_notify(context).__await__()
