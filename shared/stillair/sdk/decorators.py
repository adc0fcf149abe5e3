"""`@task`: a function as a task."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from stillair.errors import DefinitionError
from stillair.sdk.baseoperator import BaseOperator
from stillair.sdk.bash import BashOperator
from stillair.sdk.branching import BranchPythonOperator, ShortCircuitOperator
from stillair.sdk.calls import call_with_context, finish
from stillair.sdk.context import Context
from stillair.sdk.docker import NO_DOCKER
from stillair.sdk.exceptions import AirflowSkipException
from stillair.sdk.groups import GroupFunction
from stillair.sdk.operators import PythonOperator
from stillair.sdk.providers import task_decorator
from stillair.sdk.sensors.python import PythonSensor
from stillair.sdk.task_function import TaskFunction, task_decorator_factory
from stillair.sdk.unavailable_operators import unavailable_operator


class PythonTask(PythonOperator):
    custom_operator_name = "@task"


class BranchTask(BranchPythonOperator):
    custom_operator_name = "@task.branch"


class ShortCircuitTask(ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"


class SensorTask(PythonSensor):
    custom_operator_name = "@task.sensor"


class BashTask(BashOperator):
    """Its function returns the command, which is then rendered like any other."""

    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Sequence[Any],
        op_kwargs: dict[str, Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(bash_command="", **kwargs)
        self.python_callable = python_callable
        self.op_args = op_args
        self.op_kwargs = op_kwargs

    def execute(self, context: Context) -> Any:
        command = call_with_context(self.python_callable, self.op_args, self.op_kwargs, context)
        if not isinstance(command, str) or not command.strip():
            raise TypeError(
                f"A @task.bash function must return the command as text. It returned {command!r}."
            )
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


class _TaskDecorators:
    """`@task` and its kinds, each with or without operator arguments."""

    def python(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return _decorate(python_callable, PythonTask, kwargs)

    def bash(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return _decorate(python_callable, BashTask, {"multiple_outputs": False} | kwargs)

    def branch(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return _decorate(python_callable, BranchTask, kwargs)

    def short_circuit(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return _decorate(python_callable, ShortCircuitTask, kwargs)

    def sensor(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return _decorate(python_callable, SensorTask, kwargs)

    def run_if(self, condition: Callable[[Context], Any], skip_message: str | None = None) -> Any:
        return _skipping(condition, False, skip_message or "The run_if condition is false.")

    def skip_if(self, condition: Callable[[Context], Any], skip_message: str | None = None) -> Any:
        return _skipping(condition, True, skip_message or "The skip_if condition is true.")

    __call__ = python

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if operator := _rarer_operator(name):
            return lambda python_callable=None, **kwargs: _decorate(python_callable, operator, kwargs)
        if decorator := task_decorator(name):
            return decorator
        raise AttributeError(f"@task.{name} is unknown. Require the provider package that has it.")


_OTHER_PYTHONS = {
    "virtualenv": "PythonVirtualenvOperator",
    "external_python": "ExternalPythonOperator",
    "branch_virtualenv": "BranchPythonVirtualenvOperator",
    "branch_external_python": "BranchExternalPythonOperator",
}


@functools.cache
def _rarer_operator(kind: str) -> type[BaseOperator] | None:
    if kind == "docker" and not task_decorator(kind):
        return unavailable_operator("@task.docker", NO_DOCKER)
    if kind not in _OTHER_PYTHONS:
        return None
    base = getattr(import_module("stillair.sdk.other_pythons"), _OTHER_PYTHONS[kind])
    return type(base.__name__, (base,), {"custom_operator_name": f"@task.{kind}"})


def _decorate(
    function: Callable[..., Any] | None, operator: type[BaseOperator], kwargs: dict[str, Any]
) -> Any:
    return task_decorator_factory(function, decorated_operator_class=operator, **kwargs)


def _skipping(
    condition: Callable[[Context], Any], skips_when: bool, message: str
) -> Callable[[TaskFunction], TaskFunction]:
    def decorate(decorated: TaskFunction) -> TaskFunction:
        if not isinstance(decorated, TaskFunction):
            raise DefinitionError("@task.run_if and @task.skip_if apply to a task. Put @task under them.")
        earlier = decorated.kwargs.get("pre_execute")

        def check(context: Context) -> None:
            if earlier:
                finish(earlier(context), context)
            if bool(finish(condition(context), context)) == skips_when:
                raise AirflowSkipException(message)

        return decorated.override(pre_execute=check)

    return decorate


task = _TaskDecorators()


def setup(func: Callable[..., Any]) -> TaskFunction:
    return _marked(func, BaseOperator.as_setup)


def teardown(_func: Callable[..., Any] | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    mark = functools.partial(BaseOperator.as_teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    return _marked(_func, mark) if _func else lambda function: _marked(function, mark)


def _marked(function: Callable[..., Any], mark: Callable[[BaseOperator], object]) -> TaskFunction:
    if isinstance(function, GroupFunction):
        raise DefinitionError("A task group cannot be a setup or a teardown. Mark tasks inside it.")
    decorated = function if isinstance(function, TaskFunction) else TaskFunction(function, PythonTask, {})
    return decorated.changed(mark=mark)
