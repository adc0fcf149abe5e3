"""The Python and Empty operators."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from stillair import limits
from stillair.errors import DefinitionError
from stillair.sdk.async_operator import BaseAsyncOperator
from stillair.sdk.baseoperator import BaseOperator
from stillair.sdk.calls import call_with_context, finish, keywords_for
from stillair.sdk.context import Context
from stillair.secrets.masking import is_sensitive, masked

# A key or a field, as a repr or JSON writes it.
_NAME = re.compile(r"""(?<![\w-])([\w-]+)\\*['"]?[:=]""")


class EmptyOperator(BaseOperator):
    """Does nothing. It gathers dependencies, or emits its outlets."""

    def execute(self, context: Context) -> None:
        return None


class FunctionOperator(BaseOperator):
    """Has a function, which receives its arguments and the context keys that it names."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")
    old_arguments = {"provide_context": None}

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

    def call_function(self, context: Context) -> Any:
        context["templates_dict"] = self.templates_dict
        return call_with_context(self.python_callable, list(self.op_args), self.op_kwargs, context)


class PythonOperator(FunctionOperator, BaseAsyncOperator):
    def __init__(
        self,
        *,
        templates_exts: Sequence[str] | None = None,
        show_return_value_in_logs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.template_ext = templates_exts or self.template_ext
        self.show_return_value_in_logs = show_return_value_in_logs

    @property
    def is_async(self) -> bool:  # type: ignore[override]
        return inspect.iscoroutinefunction(self.python_callable)

    async def aexecute(self, context: Context) -> Any:
        context["templates_dict"], args = self.templates_dict, list(self.op_args)
        return await self.python_callable(
            *args, **keywords_for(self.python_callable, args, self.op_kwargs, context)
        )

    def execute(self, context: Context) -> Any:
        self._context = context
        awaits_itself = self.is_async and type(self).aexecute is not PythonOperator.aexecute
        result = finish(self.aexecute(context), context) if awaits_itself else self.execute_callable()
        if self.show_return_value_in_logs and result is not None:
            self.log.info("Returned %s", _for_the_log(result))
        return result

    def execute_callable(self) -> Any:
        """Subclasses override it, as in Airflow."""
        return self.call_function(self._context)


def _for_the_log(result: object) -> str:
    """A viewer can read the log, so it must not show what the API hides in the XCom."""
    # With room for the end of a URI whose password the shortening would cut.
    text = limits.shorten(masked(repr(result)[: 2 * limits.ERROR_CHARACTERS]))
    name = next(filter(is_sensitive, _NAME.findall(text)), None)
    return (
        f"a {type(result).__name__}, which is not shown because its {name!r} may be a secret"
        if name
        else text
    )
