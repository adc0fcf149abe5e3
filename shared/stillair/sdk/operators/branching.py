"""Tasks that choose which of the tasks after them are skipped."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from stillair.sdk import airflow2
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mixins import is_running
from stillair.sdk.authoring.values import as_list
from stillair.sdk.exceptions import AirflowException, DownstreamTasksSkipped
from stillair.sdk.execution.context import Context, get_current_context
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.operators.python import PythonOperator

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.execution.instance import TaskInstance
    from stillair.sdk.typed import keywords

Choice = str | Iterable[str] | None


XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED, XCOM_SKIPMIXIN_FOLLOWED = "skipmixin_key", "skipped", "followed"


class Skipping:
    """The skips take effect if the try succeeds. Teardowns are never skipped."""

    def skip(
        self,
        ti: Any = None,
        tasks: Any = None,
        old_tasks: Iterable[BaseOperator] | None = None,
        map_index: int = -1,
        *,
        dag_run: object = None,
        execution_date: object = None,
    ) -> None:
        """Airflow 2's `skip` takes the run, its date and the tasks, and that call works too."""
        if old_tasks is not None or dag_run is not None:
            ti, tasks = get_current_context()["ti"], tasks if old_tasks is None else old_tasks
        skipped = _skippable(ti, tasks)
        if skipped and not is_running(ti):
            _skip_in_unit_test(ti, {XCOM_SKIPMIXIN_SKIPPED: skipped}, skipped)
        elif skipped:
            ti.skips.update(skipped)

    def skip_all_except(self, ti: TaskInstance, branch_task_ids: Choice) -> None:
        """Skip the tasks directly downstream, but for the chosen ones and those that follow them."""
        dag = ti.task.dag
        chosen = {task_id for each in as_list(branch_task_ids) for task_id in _targets(dag, each)}
        followed = dag.with_relatives(chosen, upstream=False)
        others = [task for task in ti.task.downstream_list if task.task_id not in followed]
        follows = sorted(followed & ti.task.downstream_task_ids)
        if is_running(ti):
            self.skip(ti, others)
            ti.follows = follows
        elif ti.task.downstream_task_ids:
            skipped = [(task_id, ti.map_index) for task_id in _skippable(ti, others)]
            _skip_in_unit_test(ti, {XCOM_SKIPMIXIN_FOLLOWED: follows}, skipped)


class SkipMixin(Skipping, LoggingMixin):
    """This is apart from `Skipping`, which sensors inherit, so that a class can list it before a sensor."""


def _skippable(ti: TaskInstance, tasks: Iterable[object]) -> list[str]:
    named = (task.task_id for task in tasks if isinstance(task, BaseOperator) and not task.is_teardown)
    return [task_id for task_id in named if task_id != ti.task_id]


def _skip_in_unit_test(ti: TaskInstance, xcom: dict[str, list[str]], skipped: list[Any]) -> None:
    """In a team's unit test, do what Airflow does: push an XCom and, since Airflow 3, raise."""
    ti.xcom_push(key=XCOM_SKIPMIXIN_KEY, value=xcom)
    if not airflow2.has_meaning():
        raise DownstreamTasksSkipped(tasks=skipped)


def _targets(dag: DAG, name: object) -> list[str]:
    if not isinstance(name, str):
        raise AirflowException(
            f"The branch chose {name!r}. Return a task or group id, a list of them, or None."
        )
    if name in dag.task_group_dict:
        return [task.task_id for task in dag.task_group_dict[name].roots]
    if name not in dag.task_dict:
        raise AirflowException(
            f"The branch chose {name!r}, and the DAG has no task or group with that id. "
            "Inside a group, an id starts with the group's id and a dot."
        )
    return [name]


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Choice) -> Choice:
        choice = branches_to_execute
        if isinstance(choice, Iterable) and not isinstance(choice, str):
            choice = list(choice)
        self.skip_all_except(context["ti"], None if choice is None else as_list(choice))
        return choice


class BaseBranchOperator(BaseOperator, BranchMixIn):
    """Subclasses define `choose_branch`."""

    inherits_from_skipmixin = True

    def choose_branch(self, context: Context) -> Choice:
        raise NotImplementedError(f"{self.task_type} has no choose_branch(self, context) method. Define one.")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))


class BranchPythonOperator(BaseBranchOperator, PythonOperator):
    """Follows the tasks whose ids `python_callable` returns, and skips the others directly after it."""

    def choose_branch(self, context: Context) -> Choice:
        choice: Choice = PythonOperator.execute(self, context)
        return choice


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """A false result skips all that is downstream, or else only the tasks that follow directly."""

    inherits_from_skipmixin = True

    def __init__(
        self,
        *,
        ignore_downstream_trigger_rules: bool = True,
        **kwargs: Unpack[keywords.ForShortCircuitOperator],
    ) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Context) -> Any:
        condition = super().execute(context)
        if not condition and self.downstream_task_ids:
            skips_all = self.ignore_downstream_trigger_rules
            self.skip(context["ti"], self.get_flat_relatives() if skips_all else self.downstream_list)
        return condition
