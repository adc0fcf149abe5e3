"""A task that starts a run of another DAG."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

from stillair import exact_json, limits
from stillair.documents import JsonObject
from stillair.engine.states import RunState
from stillair.engine.tries import RunRequest
from stillair.errors import DefinitionError
from stillair.sdk import airflow2
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mixins import is_running
from stillair.sdk.authoring.values import NOTSET, Unset, as_duration, as_list, as_utc_time, checked_member
from stillair.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    DagRunTriggerException,
)
from stillair.sdk.execution.context import Context
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.execution.interrupts import pause
from stillair.sdk.operators.extra_links import XCOM_RUN_ID as XCOM_RUN_ID
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

XCOM_LOGICAL_DATE_ISO = "trigger_logical_date_iso"


class DagIsPaused(AirflowException):
    """The DAG to trigger is paused, and `fail_when_dag_is_paused` is set."""

    def __init__(self, dag_id: str) -> None:
        super().__init__(dag_id)
        self.dag_id = dag_id

    def __str__(self) -> str:
        return f"The DAG {self.dag_id!r} is paused. Unpause it."


class TriggerDagRunOperator(BaseOperator):
    """With neither `logical_date` nor `run_after`, the run's logical date is the present time.

    It pushes the run's id as the XCom `trigger_run_id`. If a run has that id or date already, the task fails
    with no retry, unless `reset_dag_run` or `skip_when_already_exists` is set. `note` has no effect.

    An id has only letters, digits and `_ . ~ : + -`. It may start with `scheduled__`, `backfill__` or
    `asset_triggered__` only if the other DAG makes no such runs, so "{{ run_id }}" suits `schedule=None`.
    """

    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "run_after",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )
    old_arguments = {"execution_date": "logical_date"}

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: dict[str, Any] | str | None = None,
        logical_date: str | datetime | Unset | None = NOTSET,
        run_after: str | datetime | Unset | None = NOTSET,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        deferrable: bool = False,
        openlineage_inject_parent_info: bool = True,
        **kwargs: "Unpack[keywords.ForTriggerDagRunOperator]",
    ) -> None:
        super().__init__(**kwargs)  # type: ignore[misc]  # The old names have been replaced by now.
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = logical_date
        self.run_after = run_after
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        self.poke_interval = as_duration("poke_interval", poke_interval).total_seconds()
        self.allowed_states = _run_states(allowed_states or [RunState.SUCCESS])
        self.failed_states = _run_states([RunState.FAILED] if failed_states is None else failed_states)
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.deferrable = deferrable
        self.note = note
        self.openlineage_inject_parent_info = openlineage_inject_parent_info
        if note:
            warn_ignored("The task argument 'note' has no effect: only the API sets one.", self.dag_id_if_any)

    def execute(self, context: Context) -> Any:
        if not is_running(context.get("ti")):
            raise self._exception_for_unit_test()
        ti: Any = context["ti"]
        # A task's own code may execute several of these, and runs again from its start after a wait.
        number = ti.runs_triggered = getattr(ti, "runs_triggered", 0) + 1
        key = XCOM_RUN_ID if number == 1 else f"{XCOM_RUN_ID}_{number}"
        if key not in ti.memo:
            ti.memo[key] = self._trigger(ti, request := self._request())
            if request.logical_date and airflow2.has_meaning():
                ti.memo[XCOM_LOGICAL_DATE_ISO] = request.logical_date.isoformat()
        run_id = ti.memo[key]
        ti.xcom_push(XCOM_RUN_ID, run_id)
        if XCOM_LOGICAL_DATE_ISO in ti.memo:
            ti.xcom_push(XCOM_LOGICAL_DATE_ISO, ti.memo[XCOM_LOGICAL_DATE_ISO])
        if not self.wait_for_completion:
            return None
        ends = [*self.allowed_states, *self.failed_states]
        while (state := ti.get_dagrun_state(self.trigger_dag_id, run_id)) not in ends:
            pause(ti, self.poke_interval, frees_worker=self.deferrable)
        if not self.deferrable:
            return self._check_run_state(run_id, state)
        from stillair.sdk.triggers.external import DagStateTrigger

        trigger = DagStateTrigger(self.trigger_dag_id, ends, [run_id], None, self.poke_interval)
        path, arguments = trigger.serialize()
        event = (path, arguments | {run_id: state})
        return self.resume_execution("execute_complete", {"event": event}, context)

    def execute_complete(self, context: Context, event: tuple[str, dict[str, Any]]) -> Any:
        """With `deferrable`, this is called when the wait is over."""
        for run_id in event[1]["run_ids"]:
            self._check_run_state(run_id, event[1].get(run_id))

    def _check_run_state(self, run_id: str, state: str | None) -> Any:
        if state in self.failed_states:
            raise AirflowException(
                f"The run {run_id!r} of {self.trigger_dag_id!r} reached the state {state}."
            )

    def _exception_for_unit_test(self) -> DagRunTriggerException:
        """Airflow's operator raises this for its runner to act on, so teams' unit tests expect it."""
        request = self._request()
        names = (
            "trigger_dag_id conf reset_dag_run skip_when_already_exists wait_for_completion allowed_states "
            "failed_states poke_interval deferrable note"
        )
        run_id = (
            request.run_id or f"manual__{(request.run_after or request.logical_date or utcnow()).isoformat()}"
        )
        return DagRunTriggerException(
            **{name: getattr(self, name) for name in names.split()},
            dag_run_id=run_id,
            logical_date=request.logical_date,
            run_after=request.run_after,
        )

    def _trigger(self, ti: TaskInstance, request: RunRequest) -> str:
        if self.fail_when_dag_is_paused:
            target = ti.services.dag_summary(self.trigger_dag_id)
            if target and target.is_paused:
                raise DagIsPaused(self.trigger_dag_id)
        receipt = ti.services.trigger_run(request)
        if receipt.is_conflict:
            message = f"The DAG {self.trigger_dag_id!r} already has the run {receipt.run_id!r}."
            if self.skip_when_already_exists:
                raise AirflowSkipException(message)
            raise AirflowFailException(f"{message} Set reset_dag_run or skip_when_already_exists.")
        self.log.info("Triggered the run %s of %s", receipt.run_id, self.trigger_dag_id)
        return receipt.run_id

    def _request(self) -> RunRequest:
        logical_date = self.logical_date
        if logical_date is NOTSET:
            logical_date = utcnow() if self.run_after is NOTSET else None
        return RunRequest(
            dag_id=self.trigger_dag_id,
            run_id=str(self.trigger_run_id) if self.trigger_run_id else None,
            logical_date=as_utc_time("logical_date", logical_date),
            run_after=None if self.run_after is NOTSET else as_utc_time("run_after", self.run_after),
            conf=self._conf(),
            reset=self.reset_dag_run,
        )

    def _conf(self) -> JsonObject:
        try:
            conf = exact_json.read(self.conf) if self.conf and isinstance(self.conf, str) else self.conf or {}
        except ValueError as error:
            raise DefinitionError(f"conf is text that is not JSON ({error}). Give a dict.") from None
        if not isinstance(conf, dict):
            raise DefinitionError(f"conf is of type {type(conf).__name__}. Give a dict.")
        checked: JsonObject = exact_json.checked("conf", conf, limits.CONF_BYTES)
        return checked


def _run_states(given: Iterable[str]) -> list[RunState]:
    return [checked_member("run state", RunState, state) for state in as_list(given)]
