"""A mapped task. Its operator is constructed anew for each instance, when that runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jinja2

from stillair.errors import DefinitionError, LimitError
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import TASK_ARGUMENTS, ArgumentError
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.default_args import default_args_for, named_parameters, old_arguments_of
from stillair.sdk.authoring.expansions import (
    ExpandInput,
    KeywordSets,
    Product,
    check_not_repeated,
    is_mappable,
)
from stillair.sdk.authoring.mixins import HasFunction
from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.loading import folder
from stillair.sdk.templating.templates import sources_in

if TYPE_CHECKING:
    from stillair.sdk.execution.context import Context

BASE_NAMES = {*named_parameters(BaseOperator.__init__), *TASK_ARGUMENTS.defaults} - {"self"}
# Only these of BaseOperator's arguments can be mapped, since the scheduler needs the others beforehand.
_MAPPABLE_BASE_NAMES = {
    *("params", "do_xcom_push", "multiple_outputs", "pre_execute", "post_execute", "logger_name"),
    *("on_execute_callback", "on_success_callback", "on_skipped_callback"),
    *TASK_ARGUMENTS.kept,
}
# A mapped task shows these attributes of its operator's class as its own.
_OF_CLASS = (
    *("cannot_run", "template_fields", "template_ext", "template_fields_renderers", "ui_color", "ui_fgcolor"),
    *("inherits_from_empty_operator", "inherits_from_skipmixin"),
)
# An instance's operator takes these from the mapped task, and with them its place in the DAG.
_PLACE = (
    *("task_id", "_dag", "task_group", "upstream_task_ids", "downstream_task_ids"),
    *("own_input", "start_date", "end_date"),
)


class OperatorPartial:
    """The arguments that all instances share."""

    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        _check_names(operator_class, kwargs)
        self.operator_class = operator_class
        # As in Airflow, the task is where `partial` is called, wherever `expand` is.
        dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
        self.kwargs = kwargs | ({"dag": dag, "task_group": group or dag.task_group} if dag else {})
        self.params = kwargs.get("params") or {}

    def expand(self, **mapped_kwargs: Any) -> MappedOperator:
        _check_mapped_names(self.operator_class, mapped_kwargs)
        check_not_repeated(_fixed(self.kwargs), mapped_kwargs)
        return mapped(self.operator_class, self.kwargs, Product(mapped_kwargs), strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        return mapped(self.operator_class, self.kwargs, KeywordSets(kwargs), strict)


def _fixed(kwargs: dict[str, Any]) -> set[str]:
    """The names that cannot be mapped as well. `params` can, since mapped ones merge with shared ones."""
    return kwargs.keys() - {"params"}


def mapped(
    operator_class: type[BaseOperator],
    kwargs: dict[str, Any],
    expand_input: ExpandInput,
    strict: bool,
    maps_function: bool = False,
) -> MappedOperator:
    """With `maps_function` the mapped arguments are those of a decorated function, not of its operator."""
    _check_names(operator_class, kwargs)
    if "task_id" not in kwargs:
        raise DefinitionError(f"{operator_class.__name__}.partial() needs a task_id. Give it one.")
    kind = DecoratedMappedOperator if maps_function else MappedOperator
    task = kind(**{name: value for name, value in kwargs.items() if name in BASE_NAMES})
    if group := task.mapped_group:
        raise DefinitionError(
            f"The task {task.task_id!r} is mapped inside the mapped group {group.group_id!r}, which is not "
            "supported. Map one of them, over every combination."
        )
    task._operator_class, task.own_input = operator_class, expand_input
    # The task's params hold those of `default_args` already.
    defaults = default_args_for(kwargs) | {"params": None}
    shared = {name: defaults[name] for name in defaults.keys() & (BASE_NAMES - _MAPPABLE_BASE_NAMES)}
    task.partial_kwargs = {**shared, **kwargs, "default_args": defaults}
    vars(task).update({name: getattr(operator_class, name) for name in _OF_CLASS})
    task.strict = strict
    task.as_built = dict(vars(task))
    task.follow_arguments()
    return task


class MappedOperator(BaseOperator):
    """A task with one instance for each item. An empty list skips it.

    Its result is the list of its instances' results, without those that are None. Values written in the file
    are rendered as templates, and those from a task's result are not. Nothing can be mapped inside a mapped
    group, where a branch skips the instances of its own index.

    `map_index_template` is rendered before an instance runs and again afterwards, and is cut to 250
    characters. One that does not render after a success fails the task.
    """

    _operator_class: type[BaseOperator] = BaseOperator
    is_mapped = True
    shallow_copy_attrs = ("partial_kwargs",)
    partial_kwargs: dict[str, Any] = {}
    strict = True
    maps_function = False
    # This copy of the attributes shows which ones the DAG file assigned after `expand`.
    as_built: dict[str, Any] = {}

    @property
    def operator_class(self) -> type[BaseOperator]:
        return self._operator_class

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        return self.operator_class.custom_operator_name or self.task_type

    def argument_sources(self) -> list[BaseOperator]:
        templated = [self.partial_kwargs.get(name) for name in self.operator_class.template_fields]
        return [*sources_in(templated), *(self.own_input.sources if self.own_input else [])]

    def resolve_template_files(self) -> None:
        """Each instance reads its own template files."""

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        """As in Airflow, the context then has the instance's operator, rendered."""
        task = context["task"] = context["ti"].task = self.for_instance(context)
        context["params"] = context.get("params", {}) | ParamsDict(task.params).unchecked()
        task.render_template_fields(context, jinja_env)

    def for_instance(self, context: Context) -> BaseOperator:
        assert self.own_input
        task = self.unmap(self.own_input.arguments(context))
        task._ids_of_results = frozenset(context["ti"].not_templates)
        return task

    def unmap(self, resolve: Mapping[str, Any]) -> BaseOperator:
        """The operator of the instance that has these mapped arguments."""
        kwargs = {
            name: each for name, each in self.partial_kwargs.items() if name not in ("dag", "task_group")
        }
        if self.strict:
            check_not_repeated(kwargs["op_kwargs"] if self.maps_function else _fixed(kwargs), resolve)
        if self.maps_function:
            kwargs["op_kwargs"] = kwargs["op_kwargs"] | dict(resolve)
        else:
            _check_mapped_names(self.operator_class, resolve)
            kwargs |= resolve
        params = ParamsDict(self.params)
        params.merge(None if self.maps_function else resolve.get("params"), "task")
        kwargs |= {"params": params} if params else {}
        with scope.loading(None) as apart:
            apart.makes_an_instance = True
            apart.dags += [self._dag] if self._dag else []
            apart.groups += [self.task_group] if self.task_group else []
            task = self.operator_class(**kwargs)
        assigned = {name for name, value in vars(self).items() if self.as_built.get(name, self) is not value}
        vars(task).update({name: vars(self)[name] for name in (*assigned - {"params"}, *_PLACE)})
        return task


class DecoratedMappedOperator(MappedOperator, HasFunction):
    """A `@task` that is mapped over its function's arguments."""

    maps_function = True

    @cached_property
    def python_callable(self) -> Any:  # type: ignore[override]
        return self.partial_kwargs["python_callable"]

    @property
    def op_kwargs_expand_input(self) -> ExpandInput | None:
        return self.own_input


def mapped_over_by(task: BaseOperator) -> str | None:
    """A task that needs the length of this one's result. For a mapped task the scheduler counts instead."""
    for other in [] if task.expand_input else task.downstream_list:
        if other.expand_input and task.task_id in other.expand_input.length.sources():
            return other.task_id
    return None


def length_of(task: BaseOperator, result: Any) -> int | None:
    longest = folder.options().longest_map
    if not (user := mapped_over_by(task)):
        # A later version may map over it, and a clear can move the run to that version.
        return len(result) if isinstance(result, list | dict) and len(result) <= longest else None
    if not is_mappable(result):
        found = "it pushed none" if result is None else f"it is of type {type(result).__name__}"
        raise TypeError(f"{user!r} is mapped over this task's result, and {found}. Return a list or a dict.")
    if len(result) > longest:
        raise LimitError(
            f"{user!r} is mapped over this task's result, which has {len(result):,} items; the limit is "
            f"{longest:,}. Return batches, or raise the option core.max_map_length."
        )
    return len(result)


def _check_names(operator_class: type[BaseOperator], names: Collection[str]) -> None:
    inits = [vars(base)["__init__"] for base in operator_class.__mro__ if "__init__" in vars(base)]
    known = BASE_NAMES.union(*map(named_parameters, inits), old_arguments_of(operator_class))
    for name in () if operator_class.cannot_run else names:
        if name not in known:
            raise ArgumentError(TASK_ARGUMENTS.unknown(operator_class, name))


def _check_mapped_names(operator_class: type[BaseOperator], names: Collection[str]) -> None:
    _check_names(operator_class, names)
    for name in names:
        if name in BASE_NAMES and name not in _MAPPABLE_BASE_NAMES:
            raise DefinitionError(
                f"{name} is the same for all instances of a mapped task. Put it in partial()."
            )
