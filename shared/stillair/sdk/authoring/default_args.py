"""Filling in an operator's arguments from `default_args` and, failing those, from Airflow's options."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from stillair.errors import DefinitionError
from stillair.sdk import airflow2
from stillair.sdk.authoring import job_operators, scope
from stillair.sdk.authoring.arguments import TASK_ARGUMENTS, ArgumentError
from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.authoring.groups import TaskGroup

# For each constructor, these options give its arguments' defaults. A subclass's own default wins over them.
_OPTIONS = {
    "BaseOperator.__init__": {
        "retries": "default_task_retries",
        "retry_delay": "default_task_retry_delay",
        "execution_timeout": "default_task_execution_timeout",
        "weight_rule": "default_task_weight_rule",
        "ignore_first_depends_on_past": "ignore_first_depends_on_past_by_default",
        "owner": "default_owner",
        "queue": "default_queue",
        "email_on_failure": "default_email_on_failure",
        "email_on_retry": "default_email_on_retry",
    },
    "BaseSensorOperator.__init__": {"timeout": "default_timeout"},
    **{
        f"{kind}.__init__": {"deferrable": "default_deferrable"}
        for kind in (
            "TimeSensor",
            "TimeDeltaSensor",
            "WaitSensor",
            "ExternalTaskSensor",
            "FileSensor",
            "TriggerDagRunOperator",
        )
    },
}
# None asks for the default of these. For other arguments it is a value, such as no retries.
_NONE_ASKS_FOR_DEFAULT = ("queue", "timeout")


def default_args_for(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The task's own `default_args` win over its groups', which win over its DAG's."""
    dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
    return {
        **(dag.default_args if dag else {}),
        **(group.default_args if group else {}),
        **(kwargs.get("default_args") or {}),
    }


def params_for(dag: DAG | None, group: TaskGroup | None, own: Any, default_args: Any) -> ParamsDict:
    """The task's own params win over its groups', which win over its DAG's."""
    params = ParamsDict(dag.params if dag else None)
    for given in (group and group.default_args.get("params"), own, (default_args or {}).get("params")):
        if given:
            params.merge(given, "task")
    return params


def _implicit_arguments(kwargs: dict[str, Any], default_args: dict[str, Any]) -> dict[str, Any]:
    """Airflow adds these arguments, and a team's constructor may read them before it calls its base's."""
    dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
    found: dict[str, Any] = {}
    if dag and not airflow2.has_names():
        found = {"dag": dag, "task_group": group or dag.task_group}
    if params := params_for(dag, group, kwargs.get("params"), kwargs.get("default_args")):
        found["params"] = params
    return found | {"default_args": {name: each for name, each in default_args.items() if name != "params"}}


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: each
        for name, each in inspect.signature(function).parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def old_arguments_of(operator_class: type) -> dict[str, str | None]:
    return {
        old: new
        for base in operator_class.__mro__
        for old, new in vars(base).get("old_arguments", {}).items()
    }


def _with_new_names(old_names: dict[str, str | None], kwargs: dict[str, Any]) -> dict[str, Any]:
    for old, new in old_names.items():
        if old in kwargs and new in kwargs:
            raise DefinitionError(f"The task has both {new} and {old}, its old name. Remove one.")
    return {new: value for name, value in kwargs.items() if (new := old_names.get(name, name))}


def _with_options(options: dict[str, str], kwargs: dict[str, Any]) -> dict[str, Any]:
    chosen = folder.options()
    for name, option in options.items():
        is_open = kwargs.get(name) is None if name in _NONE_ASKS_FOR_DEFAULT else name not in kwargs
        if is_open and (value := getattr(chosen, option)) is not None:
            kwargs[name] = value
    return kwargs


def _refuse_misspelt(
    error: TypeError, kind: type[Any], init: Callable[..., None], kwargs: dict[str, Any]
) -> None:
    """Python names the required argument that is missing, and not the keyword that was meant for it."""
    # With a deeper frame, the error is the constructor's own.
    if error.__traceback__ and error.__traceback__.tb_next:
        return
    required = [name for name, each in named_parameters(init).items() if each.default is each.empty]
    known = {name for base in kind.__mro__ for name in named_parameters(vars(base).get("__init__", init))}
    unknown = kwargs.keys() - known - TASK_ARGUMENTS.defaults.keys()
    for missing in (name for name in required[1:] if name not in kwargs):
        for given in get_close_matches(missing, unknown, n=1):
            raise ArgumentError(
                f"The task argument {given!r} is unknown. Did you mean {missing!r}?"
            ) from None


def with_default_args(
    init: Callable[..., None], more_names: Iterable[str] = (), old_names: dict[str, str | None] | None = None
) -> Callable[..., None]:
    """Wrap a constructor, so that `default_args` fills the arguments that it names."""
    # Params are merged, not replaced.
    names = {*named_parameters(init), *more_names} - {"self", "params"}
    is_ours = init.__module__.startswith("stillair.")
    options = _OPTIONS.get(init.__qualname__, {}) if init.__module__.startswith("stillair.sdk.") else {}
    runs_a_job = job_operators.service_of(init.__module__, init.__qualname__.removesuffix(".__init__"))
    # Our constructors look the implicit arguments up themselves, which is quicker.
    wants_implicit = not is_ours and any(
        each.kind is each.VAR_KEYWORD for each in inspect.signature(init).parameters.values()
    )

    @functools.wraps(init)
    def construct(self: BaseOperator, *args: Any, **kwargs: Any) -> None:
        if args:
            raise ArgumentError(f"{type(self).__name__} takes keyword arguments only. Write task_id=...")
        kwargs = _with_new_names(old_names, kwargs) if old_names else kwargs
        given = default_args_for(kwargs)
        is_outermost = type(self).__init__ is construct
        # A subclass's constructor has usually passed the implicit arguments on to its base's already.
        if wants_implicit and (is_outermost or "default_args" not in kwargs):
            kwargs |= _implicit_arguments(kwargs, given)
        for name in given.keys() & names:
            kwargs.setdefault(name, given[name])
        for old, new in old_names.items() if old_names else ():
            # The new name may be an argument of a base class.
            if new and old in given:
                kwargs.setdefault(new, given.get(new, given[old]))
        if runs_a_job:
            job_operators.note_construction(self, kwargs)
        try:
            init(self, **_with_options(options, kwargs) if options else kwargs)
        except TypeError as error:
            _refuse_misspelt(error, type(self), init, kwargs)
            raise
        # Only the outermost constructor has seen every templated field set.
        if is_outermost:
            self.follow_arguments()

    vars(construct)["fills_default_args"] = True
    return construct
