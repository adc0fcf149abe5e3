"""What `@task` makes of a function: calling it adds a task."""

from __future__ import annotations

import copy
import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack, overload

from stillair.errors import DefinitionError
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.default_args import default_args_for
from stillair.sdk.authoring.expansions import (
    ExpandInput,
    KeywordSets,
    Product,
    check_function_takes,
    check_not_repeated,
)
from stillair.sdk.authoring.mapping import mapped
from stillair.sdk.authoring.mixins import HasFunction
from stillair.sdk.authoring.xcom_arg import XComArg
from stillair.sdk.execution.context import context_keys

if TYPE_CHECKING:
    from typing_extensions import ParamSpec, TypeVar

    from stillair.sdk.typed import keywords

    P = ParamSpec("P", default=...)
    R = TypeVar("R", default=Any)
else:
    P, R = typing.ParamSpec("P"), typing.TypeVar("R")


class TaskFunction(Generic[P, R]):
    """Each call adds a task to the current DAG and returns its future result."""

    returns_dag_result = False
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False

    def __init__(
        self, function: Callable[P, R], operator: type[BaseOperator], kwargs: dict[str, Any]
    ) -> None:
        if not callable(function):
            raise DefinitionError(f"@task takes keyword arguments only. Write @task(task_id={function!r}).")
        # The attributes that other decorators gave the function are kept, unless it is a task already.
        functools.update_wrapper(
            self, function, updated=() if isinstance(function, TaskFunction) else ["__dict__"]
        )
        self.function: Callable[P, R] = function
        self.operator_class = operator
        self.kwargs = kwargs | {"task_id": kwargs.get("task_id") or getattr(function, "__name__", None)}
        # These are the function's arguments that `partial` gave.
        self.fixed: dict[str, Any] = {}

    @property
    def multiple_outputs(self) -> bool:
        given = self.kwargs.get("multiple_outputs")
        return _returns_mapping(self.function) if given is None else bool(given)

    def changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def override(self, **kwargs: Unpack[keywords.ForAnyTask]) -> Self:
        """The same function as a task with other arguments, such as another `task_id`."""
        return self.changed(kwargs=self.kwargs | kwargs)

    # An editor shows the first. The second allows for tasks' results, and for what the context supplies.
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> XComArg: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> XComArg: ...
    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        options = self._options(args, self.fixed | kwargs)
        self._check_call(options["task_id"], args, options["op_kwargs"])
        return self._finished(self.operator_class(**options))

    def _check_call(self, task_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Find at load what would be a TypeError at run time. The context supplies the keys that it has."""
        # A provider's operator may supply arguments, such as a Spark or Snowpark session.
        needs_all = not self.operator_class.__module__.startswith("airflow.providers.")
        signature = inspect.signature(self.function)
        try:
            given = signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise DefinitionError(f"The task {task_id!r} is called wrongly: {error}.") from None
        for name, parameter in signature.parameters.items():
            if name in given or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            has_default = parameter.default is not parameter.empty
            if name not in context_keys() and not has_default and needs_all:
                raise DefinitionError(f"Task {task_id!r} is called without its argument {name!r}. Pass it.")
            if name in context_keys() and has_default and parameter.default is not None:
                raise DefinitionError(
                    f"The argument {name!r} of the task {task_id!r} is a context key, so its default would "
                    "be replaced. Rename it, or make the default None."
                )

    def partial(self, **kwargs: Any) -> Self:
        """Give the function's arguments that all instances share. Call `expand` on the result."""
        check_function_takes(self.function, kwargs)
        return self.changed(fixed=self.fixed | kwargs)

    def expand(self, **kwargs: Any) -> XComArg:
        """Add a task that runs once for each combination of the items of these lists, dicts or results."""
        product = Product(kwargs)
        check_not_repeated(self.fixed, kwargs)
        if taken := sorted(context_keys() & kwargs.keys()):
            raise DefinitionError(
                f"The argument {taken[0]!r} is a context key, so it cannot be mapped. Rename it."
            )
        self._check_call(self.function.__name__, (), self.fixed | kwargs)
        return self._mapped(product, strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> XComArg:
        """Add a task that runs once for each dict of arguments in this list or result."""
        return self._mapped(KeywordSets(kwargs), strict)

    def _mapped(self, expand_input: ExpandInput, strict: bool) -> XComArg:
        options = self._options((), self.fixed)
        return self._finished(mapped(self.operator_class, options, expand_input, strict, maps_function=True))

    def _options(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        options = dict(self.kwargs)
        task_id = options.get("task_id") or self.function.__name__
        dag, group = scope.placement(options.get("dag"), options.get("task_group"))
        options["task_id"] = dag.unused_id(task_id, group) if dag else task_id
        if options.get("multiple_outputs") is None:
            shared = default_args_for(options).get("multiple_outputs")
            options["multiple_outputs"] = _returns_mapping(self.function) if shared is None else shared
        return options | {"python_callable": self.function, "op_args": args, "op_kwargs": kwargs}

    def _finished(self, operator: BaseOperator) -> XComArg:
        operator.doc_md = operator.doc_md or self.function.__doc__
        operator.returns_dag_result = self.returns_dag_result
        if self.is_setup:
            operator.as_setup()
        if self.is_teardown:
            operator.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        if operator.is_teardown and "trigger_rule" in self.kwargs:
            raise DefinitionError(f"The teardown {operator.task_id!r} cannot have a trigger_rule. Remove it.")
        return operator.output

    def __get__(self, instance: object, owner: type | None = None) -> TaskFunction[..., R]:
        """On a method, the instance is the first argument."""
        return self if instance is None else self.changed(function=self.function.__get__(instance, owner))

    def __repr__(self) -> str:
        return f"<@task {self.function.__name__}>"


def _returns_mapping(function: Callable[..., Any]) -> bool:
    def returns_alone() -> None:
        """Stands in for the function, whose other annotations may name what is not imported."""

    returns_alone.__annotations__ = {"return": getattr(function, "__annotations__", {}).get("return")}
    names = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        hint = typing.get_type_hints(returns_alone, names)["return"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return False
    kind = typing.get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, Mapping)


class DecoratedOperator(BaseOperator, HasFunction):
    """The base of a provider's own kind of `@task`, beside the operator that does the work."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs")
    shallow_copy_attrs: Sequence[str] = ("python_callable", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Sequence[Any] | None = None,
        op_kwargs: dict[str, Any] | None = None,
        kwargs_to_upstream: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs, **kwargs_to_upstream or {})
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None,
    *,
    multiple_outputs: bool | None = None,
    decorated_operator_class: type[BaseOperator],
    **kwargs: Any,
) -> Any:
    kwargs |= {} if multiple_outputs is None else {"multiple_outputs": multiple_outputs}
    if python_callable is None:
        return lambda function: TaskFunction(function, decorated_operator_class, kwargs)
    return TaskFunction(python_callable, decorated_operator_class, kwargs)
