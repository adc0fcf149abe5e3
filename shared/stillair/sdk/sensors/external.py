"""`ExternalTaskSensor` and `ExternalTaskMarker`, which tie a task to another DAG's run or tasks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Unpack

from stillair.engine.serialized import SerializedMarker
from stillair.engine.states import RunState, TaskState
from stillair.errors import DefinitionError
from stillair.sdk import airflow2
from stillair.sdk.aliases import alias_of
from stillair.sdk.authoring.mixins import is_running
from stillair.sdk.authoring.values import as_duration, as_list, as_time, checked_count, checked_member
from stillair.sdk.exceptions import AirflowException, AirflowSkipException
from stillair.sdk.execution.calls import finish, keywords_for
from stillair.sdk.execution.context import Context, run_time
from stillair.sdk.models.lookups import Lookups
from stillair.sdk.models.reading import current_services
from stillair.sdk.operators.extra_links import XCOM_EXTERNAL_RUN_IDS as XCOM_EXTERNAL_RUN_IDS
from stillair.sdk.operators.python import EmptyOperator
from stillair.sdk.scheduling import markers
from stillair.sdk.sensors.base import DeferrableSensor
from stillair.sdk.triggers.base import BaseTrigger
from stillair.sdk.unavailable import NO_DATABASE, unavailable

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

# Airflow has these states too, so they are accepted. No task is ever in one on Stillair.
_ABSENT_STATES = ("removed", "restarting", "deferred")


class AirflowExternalTaskSensorException(AirflowException):
    """The base of this sensor's errors."""


class ExternalDagNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalDagDeletedError(AirflowExternalTaskSensorException): ...


class DuplicateStateError(AirflowExternalTaskSensorException, DefinitionError): ...


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalDagFailedError(AirflowExternalTaskSensorException): ...


class ExternalTaskFailedError(AirflowExternalTaskSensorException): ...


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException): ...


class ExternalTaskSensor(DeferrableSensor):
    """Done when all that it watches is in an allowed state. One failed or skipped state ends it at once."""

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )
    external_dates_filter: str | None = None
    poll_interval = alias_of("poke_interval")
    _status: str | None = None

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool = False,
        **kwargs: "Unpack[keywords.ForExternalTaskSensor]",
    ) -> None:
        targets = [each for each in (external_task_id, external_task_ids, external_task_group_id) if each]
        if len(targets) > 1:
            raise DefinitionError(
                "Give only one of external_task_id, external_task_ids and external_task_group_id."
            )
        if execution_delta is not None and execution_date_fn is not None:
            raise DefinitionError("Give only one of execution_delta and execution_date_fn.")
        self.allowed_states = _checked_states(allowed_states or ["success"], bool(targets))
        self.skipped_states = _checked_states(skipped_states, bool(targets))
        self.failed_states = _checked_states(failed_states, bool(targets))
        states = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        if len(set(states)) < len(states):
            raise DuplicateStateError(
                "A state is in allowed_states, skipped_states and failed_states twice. Remove one."
            )
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids
        self.external_task_group_id = external_task_group_id
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.deferrable = deferrable
        if poll_interval is not None:
            self.poke_interval = as_duration("poll_interval", poll_interval).total_seconds()

    def poke(self, context: Context, session: object = None) -> bool:
        ti, dates = context["ti"], self._get_dttm_filter(context)
        self.external_dates_filter = ",".join(date.isoformat() for date in dates)
        if not is_running(ti):
            return self._by_counts(lambda states: count_in(ti, self, states, logical_dates=dates), dates)
        task_ids, services = self._watched_tasks(context), ti.services
        if airflow2.has_meaning() and type(self).get_count is not ExternalTaskSensor.get_count:
            no_session = unavailable("session", NO_DATABASE)
            return self._by_counts(lambda states: self.get_count(dates, no_session, states), dates)
        runs = services.runs(self.external_dag_id, [], dates) if dates else []
        run_ids = [run.run_id for run in runs]
        if task_ids is None:
            states, is_complete = {run.state for run in runs}, len(runs) == len(dates)
        else:
            states, count = _task_states(services, self.external_dag_id, run_ids, task_ids)
            is_complete = bool(task_ids) and count == len(dates) * len(task_ids)
        is_done = is_complete and states.issubset(self.allowed_states)
        if is_done or states.intersection([*self.failed_states, *self.skipped_states]):
            ti.xcom_push(XCOM_EXTERNAL_RUN_IDS, run_ids)
        if self.deferrable and type(self).execute_complete is not ExternalTaskSensor.execute_complete:
            # A subclass's `execute_complete` is told of a failure or a skip too, and decides what follows.
            self._status = status_of(self, lambda some: len(states.intersection(some)), -1)
            return is_done or self._status is not None
        self._end_early(states, dates)
        return is_done

    def get_count(self, dttm_filter: list[datetime], session: object, states: list[str]) -> float:
        """As in Airflow, a subclass's `get_count` is called only in a project written for Airflow 2."""
        return count_in(Lookups, self, states, logical_dates=dttm_filter)

    def get_external_task_group_task_ids(
        self, session: object, dttm_filter: list[datetime]
    ) -> list[tuple[str, int]]:
        dag = current_services().dag_summary(self.external_dag_id)
        task_ids = dag.groups.get(self.external_task_group_id or "", []) if dag else []
        return [(task_id, -1) for task_id in task_ids]

    def _by_counts(self, count: Callable[[list[str]], float], dates: list[datetime]) -> bool:
        return self._ends_as(status_of(self, count, len(dates)), dates)

    def _ends_as(self, status: str | None, dates: list[datetime]) -> bool:
        states = {"failed": self.failed_states, "skipped": self.skipped_states}.get(status or "", [])
        self._end_early(set(states), dates)
        return status == "success"

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        if not self._ends_as((event or {}).get("status"), self._get_dttm_filter(context)):
            raise ExternalTaskNotFoundError(f"The wait for {self.external_dag_id!r} ended with {event!r}.")

    def _airflows_trigger(self, context: Context) -> BaseTrigger:
        # asyncio is slow to import, and few tasks need it.
        from stillair.sdk.triggers.external import WorkflowTrigger

        names = (
            "external_dag_id external_task_ids external_task_group_id failed_states skipped_states "
            "allowed_states poke_interval soft_fail"
        )
        arguments = {name: getattr(self, name) for name in names.split()}
        return WorkflowTrigger(logical_dates=self._get_dttm_filter(context), **arguments)

    def _airflows_event(self, context: Context) -> dict[str, str]:
        return {"status": self._status or "success"}

    def _get_dttm_filter(self, context: Context) -> list[datetime]:
        date = run_time(context)
        if self.execution_date_fn is None:
            return [date - (self.execution_delta or timedelta(0))]
        others = {
            name: value for name, value in context.items() if name not in ("logical_date", "execution_date")
        }
        keywords = keywords_for(self.execution_date_fn, [date], {}, others)
        chosen = finish(self.execution_date_fn(date, **keywords), others)
        return sorted({as_time("The result of execution_date_fn", each) for each in as_list(chosen)})

    def _watched_tasks(self, context: Context) -> list[str] | None:
        """The ids of the tasks to wait for, or None to wait for whole runs."""
        task_ids, group = sorted(set(as_list(self.external_task_ids))), self.external_task_group_id
        dag_id = self.external_dag_id
        dag = context["ti"].services.dag_summary(dag_id) if group or self.check_existence else None
        if self.check_existence:
            if dag is None:
                raise ExternalDagNotFoundError(f"There is no DAG {dag_id!r}.")
            if missing := [task_id for task_id in task_ids if task_id not in dag.task_ids]:
                raise ExternalTaskNotFoundError(f"The DAG {dag_id!r} has no task {missing[0]!r}.")
            if group and group not in dag.groups:
                raise ExternalTaskGroupNotFoundError(f"The DAG {dag_id!r} has no group {group!r}.")
        if group:
            return list(dag.groups.get(group, [])) if dag else []
        return task_ids or None

    def _end_early(self, states: set[str], dates: list[datetime]) -> None:
        part = self.external_task_group_id or ", ".join(as_list(self.external_task_ids)) or "the run"
        subject = f"In {self.external_dag_id!r} for {', '.join(date.isoformat() for date in dates)}, {part}"
        if failed := sorted(states.intersection(self.failed_states)):
            message = f"{subject} reached the state {failed[0]}."
            if self.soft_fail:
                raise AirflowSkipException(message)
            if self.external_task_group_id:
                raise ExternalTaskGroupFailedError(message)
            raise (ExternalTaskFailedError if self.external_task_ids else ExternalDagFailedError)(message)
        if skipped := sorted(states.intersection(self.skipped_states)):
            raise AirflowSkipException(f"{subject} reached the state {skipped[0]}.")


class ExternalTaskMarker(EmptyOperator):
    """A clear of this task, with those downstream, goes on to a task of another DAG."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    old_arguments = {"execution_date": "logical_date"}
    execution_date = alias_of("logical_date")

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = None,
        recursion_depth: int = 10,
        **kwargs: "Unpack[keywords.ForExternalTaskMarker]",
    ) -> None:
        super().__init__(**kwargs)  # type: ignore[misc]  # The old names have been replaced by now.
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        if not isinstance(logical_date, str | datetime | None):
            raise TypeError(f"The marker's logical_date is {logical_date!r}. Give a datetime or a template.")
        self.logical_date = logical_date.isoformat() if isinstance(logical_date, datetime) else logical_date
        self.recursion_depth = checked_count("recursion_depth", recursion_depth, 1)

    def serialized_marker(self) -> SerializedMarker | None:
        return markers.serialized_marker(
            self, self.external_dag_id, self.external_task_id, self.logical_date, self.recursion_depth
        )


def _task_states(services: Any, dag_id: str, run_ids: list[str], task_ids: list[str]) -> tuple[set[str], int]:
    """The states of these tasks in these runs, and how many of the tasks the runs have between them."""
    found = services.instance_states(dag_id, run_ids, task_ids) if run_ids and task_ids else []
    return {each.state for each in found}, len({(each.run_id, each.task_id) for each in found})


def _checked_states(given: Iterable[str] | None, of_tasks: bool) -> list[str]:
    if not of_tasks:
        return [checked_member("run state", RunState, state) for state in as_list(given)]
    return [
        state if state in _ABSENT_STATES else checked_member("task state", TaskState, state or TaskState.NONE)
        for state in as_list(given)
    ]


def count_in(ti: Any, waiter: Any, states: list[str], **runs: Any) -> float:
    """Count as Airflow does, for a sensor or its trigger: a run with half of its tasks in `states` is 0.5."""
    asked = {"dag_id": waiter.external_dag_id, **runs}
    if task_ids := waiter.external_task_ids:
        return float(ti.get_ti_count(**asked, task_ids=list(task_ids), states=states) / len(task_ids))
    if group := waiter.external_task_group_id:
        by_run = ti.get_task_states(**asked, task_group_id=group).values()
        return sum(sum(state in states for state in each.values()) / len(each) for each in by_run if each)
    return float(ti.get_dr_count(**asked, states=states))


def status_of(waiter: Any, count: Callable[[list[str]], float], runs: int) -> str | None:
    """How the wait of a sensor or its trigger ends, or None while it goes on."""
    for status, states in (("failed", waiter.failed_states), ("skipped", waiter.skipped_states)):
        if states and count(list(states)):
            return status
    return "success" if count(list(waiter.allowed_states or ["success"])) == runs else None
