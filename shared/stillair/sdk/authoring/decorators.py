"""`@task`: a function as a task."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, overload

from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import ArgumentError
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.groups import GroupFunction
from stillair.sdk.authoring.task_function import DecoratedOperator, P, R, TaskFunction, task_decorator_factory
from stillair.sdk.exceptions import AirflowSkipException
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.sdk.loading.providers import task_decorator
from stillair.sdk.operators.bash import BashOperator
from stillair.sdk.operators.branching import BranchPythonOperator, ShortCircuitOperator
from stillair.sdk.operators.python import PythonOperator
from stillair.sdk.operators.unavailable import unavailable_operator
from stillair.sdk.sensors.base import PythonSensor

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

Task = TypeVar("Task", bound=TaskFunction)

_ONLY_PYTHON = "A stub's code is in another language, which no worker runs. Start it with a BashOperator."


class _Decorated(DecoratedOperator):
    """The classes below have Airflow's names, since policies and tests look at `task_type`."""

    template_fields = PythonOperator.template_fields

    def __init__(self, *, python_callable: Callable[..., Any], **kwargs: Any) -> None:
        upstream = {"python_callable": python_callable}
        super().__init__(python_callable=python_callable, kwargs_to_upstream=upstream, **kwargs)


class _PythonDecoratedOperator(_Decorated, PythonOperator):
    custom_operator_name = "@task"


class _BranchPythonDecoratedOperator(_Decorated, BranchPythonOperator):
    custom_operator_name = "@task.branch"


class _ShortCircuitDecoratedOperator(_Decorated, ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"


class DecoratedSensorOperator(_Decorated, PythonSensor):
    custom_operator_name = "@task.sensor"


class _BashDecoratedOperator(DecoratedOperator, BashOperator):
    """The function returns the command, which is then rendered like any other."""

    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command="", **kwargs)

    def execute(self, context: Context) -> Any:
        command = finish(self.python_callable(*self.op_args, **self.determine_kwargs(context)), context)
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"The @task.bash function returned {command!r}. Return the command as text.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


def _decorator(operator: Callable[[], type[BaseOperator]], default: bool | None = None) -> Any:
    """`operator` is called late, since some are slow to import. `default` is for `multiple_outputs`."""

    def decorate(
        python_callable: Callable[..., Any] | None = None, multiple_outputs: bool | None = None, **kwargs: Any
    ) -> Any:
        kwargs["multiple_outputs"] = default if multiple_outputs is None else multiple_outputs
        return task_decorator_factory(python_callable, decorated_operator_class=operator(), **kwargs)

    return decorate


def _in_another_python(kind: str, name: str) -> Any:
    @functools.cache
    def operator() -> type[BaseOperator]:
        base = getattr(import_module("stillair.sdk.operators.other_pythons"), f"{name}Operator")
        own = {"custom_operator_name": f"@task.{kind}", "template_fields": base.template_fields}
        return type(f"_{name}DecoratedOperator", (_Decorated, base), own)

    return _decorator(operator)


python_task: keywords.PythonDecorator = _decorator(lambda: _PythonDecoratedOperator)
bash_task: keywords.BashDecorator = _decorator(lambda: _BashDecoratedOperator, default=False)
branch_task: keywords.PythonDecorator = _decorator(lambda: _BranchPythonDecoratedOperator)
short_circuit_task: keywords.ShortCircuitDecorator = _decorator(lambda: _ShortCircuitDecoratedOperator)
sensor_task: keywords.SensorDecorator = _decorator(lambda: DecoratedSensorOperator)
virtualenv_task: keywords.VirtualenvDecorator = _in_another_python("virtualenv", "PythonVirtualenv")
branch_virtualenv_task: keywords.VirtualenvDecorator = _in_another_python(
    "branch_virtualenv", "BranchPythonVirtualenv"
)
branch_external_python_task = _in_another_python("branch_external_python", "BranchExternalPython")
_external_python_task = _in_another_python("external_python", "ExternalPython")
docker_task: keywords.DockerDecorator = _decorator(
    lambda: import_module("stillair.sdk.containers.docker_operator")._DockerDecoratedOperator
)


def external_python_task(
    python: str | None = None,
    python_callable: Callable[..., Any] | None = None,
    multiple_outputs: bool | None = None,
    **kwargs: Any,
) -> Any:
    if not isinstance(python, str | os.PathLike):
        raise DefinitionError("@task.external_python needs the path of a Python. Give it python=...")
    return _external_python_task(python_callable, multiple_outputs, python=python, **kwargs)


_StubOperator = unavailable_operator("@task.stub", _ONLY_PYTHON)


def stub(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    return _decorator(lambda: _StubOperator)(python_callable, **kwargs)


vars(stub)["cannot_run"] = _ONLY_PYTHON


def run_if(condition: Callable[[Context], Any], skip_message: str | None = None) -> Callable[[Task], Task]:
    """Put this over `@task` to skip the task unless the condition, which is given the context, is true."""
    return _skipping(condition, False, skip_message or "The run_if condition is false.")


def skip_if(condition: Callable[[Context], Any], skip_message: str | None = None) -> Callable[[Task], Task]:
    """Put this over `@task` to skip the task if the condition, which is given the context, is true."""
    return _skipping(condition, True, skip_message or "The skip_if condition is true.")


if TYPE_CHECKING:
    _CalledAsPythonTask = keywords.PythonDecorator
else:
    _CalledAsPythonTask = object
_static: Callable[[Any], Any] = staticmethod


class TaskDecoratorCollection(_CalledAsPythonTask):
    """`@task` and its kinds, each with or without operator arguments."""

    if not TYPE_CHECKING:
        __call__ = _static(python_task)
    python: keywords.PythonDecorator = _static(python_task)
    bash: keywords.BashDecorator = _static(bash_task)
    """The function returns a command, which Bash runs."""
    branch: keywords.PythonDecorator = _static(branch_task)
    """The function returns the ids of the tasks to follow. The others directly after it are skipped."""
    short_circuit: keywords.ShortCircuitDecorator = _static(short_circuit_task)
    """The tasks downstream are skipped unless the function returns something true."""
    sensor: keywords.SensorDecorator = _static(sensor_task)
    """The function is called until it returns something true, or a `PokeReturnValue` that is done."""
    virtualenv: keywords.VirtualenvDecorator = _static(virtualenv_task)
    branch_virtualenv: keywords.VirtualenvDecorator = _static(branch_virtualenv_task)
    external_python: keywords.ExternalPythonDecorator = _static(external_python_task)
    branch_external_python: keywords.ExternalPythonDecorator = _static(branch_external_python_task)
    docker: keywords.DockerDecorator
    """The function runs in the `image`, as a Fargate task."""
    stub = staticmethod(stub)
    run_if = staticmethod(run_if)
    skip_if = staticmethod(skip_if)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if decorator := task_decorator(name):
            return decorator
        if name == "docker":
            return docker_task
        raise AttributeError(f"@task.{name} is unknown. Require the provider package that has it.")


def result(t: Task) -> Task:
    """Marks the task's return value as the DAG's result."""
    if not isinstance(t, TaskFunction):
        raise ArgumentError("@result applies to a task. Put @task under it.")
    return t.changed(returns_dag_result=True)


def _skipping(condition: Callable[[Context], Any], skips_when: bool, message: str) -> Callable[[Task], Task]:
    def decorate(decorated: Task) -> Task:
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


task = TaskDecoratorCollection()
"""Makes a function a task. Calling it in a DAG adds the task, and returns its future result.

A parameter that has the name of a context key, such as `ti` or `ds`, is filled in when the task runs.
"""


def setup(func: Callable[P, R]) -> TaskFunction[P, R]:
    """Makes a function a task that prepares something for the tasks after it, and is cleared with them."""
    return _marked(func, is_setup=True)


@overload
def teardown(_func: Callable[P, R], *, on_failure_fail_dagrun: bool = False) -> TaskFunction[P, R]: ...
@overload
def teardown(*, on_failure_fail_dagrun: bool = False) -> keywords.Decorating: ...
def teardown(_func: Callable[..., Any] | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    """Makes a function a task that cleans up after a setup, even if the tasks between them have failed."""
    mark = functools.partial(_marked, is_teardown=True, on_failure_fail_dagrun=on_failure_fail_dagrun)
    return mark(_func) if _func else mark


def _marked(function: Callable[P, R], **marks: bool) -> TaskFunction[P, R]:
    if isinstance(function, GroupFunction):
        raise DefinitionError("A task group cannot be a setup or a teardown. Mark tasks inside it.")
    decorated = function if isinstance(function, TaskFunction) else python_task(function)
    return decorated.changed(**marks)
