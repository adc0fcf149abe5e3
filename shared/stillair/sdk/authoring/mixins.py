"""The methods of Airflow's operators that teams' tests, policies and callbacks use."""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Self

from stillair.sdk.aliases import is_set
from stillair.sdk.authoring.dependencies import Node
from stillair.sdk.execution.calls import keywords_for
from stillair.sdk.templating.templates import Templated

# Two tasks of one class are equal if these are. Airflow leaves out an operator's own arguments too.
_COMPARED = (
    "task_id dag_id owner email retry_delay max_retry_delay start_date end_date depends_on_past "
    "priority_weight execution_timeout on_success_callback on_failure_callback on_retry_callback "
    "do_xcom_push multiple_outputs"
)


class Copyable:
    # A deep copy gets shallow copies of these, since they may hold clients or modules.
    shallow_copy_attrs: Sequence[str] = ()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        for name, value in vars(self).items():
            is_shallow = name in self.shallow_copy_attrs
            vars(other)[name] = copy.copy(value) if is_shallow else copy.deepcopy(value, memo)
        return other


class OperatorMixin(Node, Templated, Copyable):
    task_id: str
    is_mapped = False
    is_async = False
    inherits_from_empty_operator = False
    inherits_from_skipmixin = False
    # `@result` and `dag.add_result` set this.
    returns_dag_result = False

    has_on_execute_callback = is_set("on_execute_callback")
    has_on_success_callback = is_set("on_success_callback")
    has_on_failure_callback = is_set("on_failure_callback")
    has_on_retry_callback = is_set("on_retry_callback")
    has_on_skipped_callback = is_set("on_skipped_callback")
    has_retry_policy = is_set("retry_policy")

    def get_needs_expansion(self: Any) -> bool:
        return self.expand_input is not None

    def iter_mapped_dependants(self) -> Iterator[Node]:
        """The mapped tasks and groups that are mapped over this task's result."""
        found = (task.mapped_group or task for task in self.downstream_list if task.expand_input)
        for each in dict.fromkeys(found):
            if any(source.task_id == self.task_id for source in each.iter_mapped_dependencies()):
                yield each

    def prepare_for_execution(self) -> Self:
        """A try gets a copy, since rendering changes the operator's fields."""
        return copy.copy(self)

    def dry_run(self) -> None:
        for name in self.template_fields:
            if isinstance(value := getattr(self, name), str) and value:
                self.log.info("The field %s is: %s", name, value)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(self) is type(other)
            and all(getattr(self, name, None) == getattr(other, name, None) for name in _COMPARED.split())
        )

    def __hash__(self) -> int:
        # A subclass may hash itself before its base's constructor has run.
        return hash(getattr(self, "task_id", None))


class HasFunction:
    """What the operators that have a `python_callable` share."""

    python_callable: Callable[..., Any]
    op_args: Collection[Any]
    op_kwargs: Mapping[str, Any]

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return keywords_for(self.python_callable, list(self.op_args), self.op_kwargs, context)

    def get_python_source(self) -> str:
        """The function's text, without its decorators."""
        source = inspect.getsource(self.python_callable)
        # An indented function goes under an `if`, since dedenting would change its multi-line strings.
        nodes = ast.walk(ast.parse(f"if 1:\n{source}" if source[0].isspace() else source))
        found = next(each for each in nodes if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
        found.decorator_list, found.name = [], self.python_callable.__name__
        return f"{ast.unparse(found)}\n"


def is_running(ti: object) -> bool:
    """Whether `ti` belongs to a real try. A team's unit test passes `execute` a mock, or nothing."""
    return isinstance(getattr(ti, "memo", None), dict)
