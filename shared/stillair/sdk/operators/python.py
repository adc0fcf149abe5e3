"""The Python and Empty operators, and the base of an operator whose work is a coroutine."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from stillair import limits
from stillair.errors import DefinitionError
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mixins import HasFunction
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.secrets.masking import is_sensitive, masked

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

# This finds the name of a key or a field in a repr or in JSON.
_NAME = re.compile(r"""(?<![\w-])([\w-]+)\\*['"]?[:=]""")


class EmptyOperator(BaseOperator):
    """Does nothing. It gathers dependencies, or emits its outlets."""

    inherits_from_empty_operator = True

    def execute(self, context: Context) -> None:
        return None


class BaseAsyncOperator(BaseOperator):
    """Subclasses define `aexecute`.

    Each try has its own event loop, as it does for an `async def` under `@task`. A timeout or a stop cancels
    the coroutine and its tasks, gives them 3 s to clean up, and then calls `on_kill`, which may be async.
    """

    @property
    def is_async(self) -> bool:  # type: ignore[override]
        return True

    async def aexecute(self, context: Context) -> Any:
        raise NotImplementedError(
            f"{self.task_type} has no async aexecute(self, context) method. Define one."
        )

    def execute(self, context: Context) -> Any:
        return finish(self.aexecute(context), context)


class FunctionOperator(BaseOperator, HasFunction):
    """The base of PythonOperator and PythonSensor. The function also gets the context keys that it names."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")
    old_arguments = {"provide_context": None}
    shallow_copy_attrs: Sequence[str] = ("python_callable", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not callable(python_callable):
            raise DefinitionError("python_callable is not a function. Pass the function itself, without ().")
        super().__init__(**kwargs)
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        self.templates_dict = templates_dict

    def keywords_in(self, context: Context) -> Mapping[str, Any]:
        """As in Airflow, the context gets `op_kwargs` too, for callbacks to read."""
        context.update({**self.op_kwargs, **context, "templates_dict": self.templates_dict})
        return self.determine_kwargs(context)


class PythonOperator(FunctionOperator, BaseAsyncOperator):
    """Calls `python_callable` with `op_args`, `op_kwargs` and the context keys that its parameters name."""

    _context: Context = {}

    def __init__(
        self,
        *,
        templates_exts: Sequence[str] | None = None,
        show_return_value_in_logs: bool = True,
        **kwargs: "Unpack[keywords.ForPythonOperator]",
    ) -> None:
        super().__init__(**kwargs)
        self.template_ext = templates_exts or self.template_ext
        self.show_return_value_in_logs = show_return_value_in_logs

    @property
    def is_async(self) -> bool:  # type: ignore[override]
        return inspect.iscoroutinefunction(self.python_callable)

    async def aexecute(self, context: Context) -> Any:
        self.op_kwargs = self.keywords_in(context)
        return await self.aexecute_callable()

    async def aexecute_callable(self) -> Any:
        return await self.python_callable(*self.op_args, **self.op_kwargs)

    def execute(self, context: Context) -> Any:
        self._context = context
        if self.is_async and type(self).execute_callable is PythonOperator.execute_callable:
            result = finish(self.aexecute(context), context)
        else:
            self.op_kwargs = self.keywords_in(context)
            result = self.execute_callable()
        if self.show_return_value_in_logs and result is not None:
            self.log.info("Returned %s", _for_the_log(result))
        return result

    def execute_callable(self) -> Any:
        """By now `op_kwargs` has all that the function is to get."""
        return finish(self.python_callable(*self.op_args, **self.op_kwargs), self._context)


class SmoothOperator(BaseOperator):
    """Airflow's joke, which tutorials use as a first task."""

    yt_link = "https://www.youtube.com/watch?v=4TYv2PhG89A"

    def execute(self, context: Context) -> None:
        self.log.info("The song that this task is named after: %s", self.yt_link)


def _for_the_log(result: object) -> str:
    """A viewer can read the log, so it must not show what the API hides in the XCom."""
    # More is masked than is shown, since the password of a URI that is cut short would not be recognised.
    text = limits.shorten(masked(repr(result)[: 2 * limits.ERROR_CHARACTERS]))
    if name := next(filter(is_sensitive, _NAME.findall(text)), None):
        return f"a {type(result).__name__}, which is not shown because its {name!r} may be a secret"
    return text
