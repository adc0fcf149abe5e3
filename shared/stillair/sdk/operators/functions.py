"""What the operators that have a `python_callable` share."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from stillair.sdk.execution.calls import keywords_for


class HasFunction:
    python_callable: Callable[..., Any]
    op_args: Collection[Any]
    op_kwargs: Mapping[str, Any]

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return keywords_for(self.python_callable, list(self.op_args), self.op_kwargs, context)

    def get_python_source(self) -> str:
        return source_of(self.python_callable)


def source_of(function: Callable[..., Any]) -> str:
    """Its text, without its decorators."""
    # Under an `if`, since dedenting would change its multi-line strings.
    source = inspect.getsource(function)
    tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    found = next(each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
    found.decorator_list, found.name = [], function.__name__
    return f"{ast.unparse(found)}\n"
