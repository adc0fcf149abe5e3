"""Telling of failures, successes and lateness: in the log, in metrics and in alerts."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from stillair.engine.monitoring import Occasion
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.tries import RunFacts
from stillair.limits import shorten
from stillair.records.alerts import Addressed, Alert, Notice
from stillair.records.health import Late
from stillair.records.items import Write
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind
from stillair.records.logs import Fields, run_fields, scheduler_url, try_fields, try_url
from stillair.scheduler.agenda import Agenda

REASON_CHARACTERS = 500


class Herald:
    """Make one for each decision. Commit its `writes` with the decision's own, and then `announce`."""

    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._runtime = agenda.store.runtime
        self._alerts: dict[str, Addressed] = {}
        self._late: dict[Key, Late] = {}
        self._lines: list[Callable[[], None]] = []
        self._notice: Notice | None = None

    def try_ended(self, dag: SerializedDag, run: RunFacts, task: SerializedTask, job: Job) -> None:
        """Says nothing of a task that an operator has marked."""
        if job.state not in (TaskState.FAILED, TaskState.UP_FOR_RETRY) or (result := job.result).note:
            return
        record, fields = result.tries[-1], try_fields(run, job.key.name, job.try_number)
        url = try_url(self._runtime, fields, record)
        self._task_failed(dag, task, job.state, fields, record.error or "", url)

    def task_refused(self, dag: SerializedDag, run: RunFacts, task: SerializedTask, reason: str) -> None:
        """It could not be expanded, and so never ran."""
        fields = run_fields(run) | {"task_id": task.task_id}
        url = scheduler_url(self._runtime, fields, run.run_after)
        self._task_failed(dag, task, TaskState.FAILED, fields, reason, url)

    def run_ended(self, dag: SerializedDag, run: RunFacts, occasion: Occasion, reason: str = "") -> None:
        self._alert(dag, occasion, run_fields(run), reason, run.run_after)

    def dag_paused(self, dag: SerializedDag, run: RunFacts, reason: str) -> None:
        self._log("A DAG was paused for failing", "dag_paused", None, run_fields(run), reason=reason)
        self._alert(dag, "failure", run_fields(run), reason, run.run_after, is_pause=True)

    def is_late(self, dag: SerializedDag, late: Late) -> None:
        fields = late.model_dump(include={"dag_id", "run_id", "partition_key"})
        self._late[late.key] = late
        self._log("A deadline has passed", "deadline_missed", "DeadlinesMissed", fields, reason=late.reason)
        self._alert(dag, "late", fields, late.reason, late.deadline)

    def writes(self) -> list[Write]:
        writes = [late.put() for late in self._late.values()]
        if not self._alerts:
            return writes
        notice_id = self._runtime.token()
        alerts = [each.model_dump(mode="json", exclude_defaults=True) for each in self._alerts.values()]
        packed = self._agenda.store.blobs.of(Key(Kind.NOTICE, notice_id)).pack(alerts)
        self._notice = Notice(id=notice_id, alerts=packed, due_at=self._agenda.next_check())
        return [*writes, self._notice.save()]

    def announce(self) -> None:
        for line in self._lines:
            line()
        if self._notice:
            self._agenda.wake(self._notice.key)

    def _task_failed(
        self, dag: SerializedDag, task: SerializedTask, state: TaskState, fields: Fields, error: str, url: str
    ) -> None:
        occasion: Occasion = "failure" if state is TaskState.FAILED else "retry"
        metric = "TasksFailed" if state is TaskState.FAILED else None
        more = {"state": state.value, "error": error, "queue": task.queue, "log_url": url}
        self._log("A task failed", "task_failed", metric, fields, **more)
        has_email = task.email and occasion in task.email.on and self._agenda.store.monitoring.email_from
        self._alert(dag, occasion, fields, error, url, task.email.to if task.email and has_email else [])

    def _alert(
        self,
        dag: SerializedDag,
        occasion: Occasion,
        fields: Fields,
        reason: str,
        log: str | datetime,
        emails: list[str] | None = None,
        *,
        is_pause: bool = False,
    ) -> None:
        """`log` is a link, or the time from which to link to the scheduler's lines."""
        channels = self._agenda.store.monitoring.channels_for(dag, occasion)
        if not (channels or emails):
            return
        alert = Alert(
            occasion=occasion,
            at=self._agenda.now(),
            reason=shorten(reason, REASON_CHARACTERS),
            log_url=log if isinstance(log, str) else scheduler_url(self._runtime, fields, log),
            is_pause=is_pause,
            **fields,
        )
        if like := self._alerts.get(alert.kind):
            like.alert.count += 1
        else:
            self._alerts[alert.kind] = Addressed(alert=alert, channels=channels, emails=emails or [])

    def _log(self, message: str, action: str, metric: str | None, fields: Fields, **more: object) -> None:
        counted = self._runtime.counted(metric) if metric else {}
        extra = {"action": action, **fields, **more, **counted}
        self._lines.append(partial(self._runtime.log.warning, message, extra=extra))
