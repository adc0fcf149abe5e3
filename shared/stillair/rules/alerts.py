"""Reporting failures, successes and lateness: in the log, in metrics and in alerts.

The scheduler takes an alert as far as its channels' outboxes. The notifier sends it.

A step that sees a failure, a success or a missed deadline, and has a channel for it, adds one `NOTICE` to
its transaction. The scheduler moves its alerts into each channel's `OUTBOX`, where like ones become a
count. The *notifier*, a function on a queue of its own, claims an outbox with a lease and sends one
message. Both items have due times. A run's next deadline is one of its timers, so lateness costs nothing
until it happens.
"""

from datetime import datetime

from stillair.engine.monitoring import TASK_EMAIL, Occasion
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.tries import RunFacts
from stillair.limits import shorten
from stillair.records.alerts import (
    OUTBOX_BYTES,
    AddressedAlert,
    Alert,
    LineageBatch,
    Notice,
    Outbox,
    outbox_key,
)
from stillair.records.health import Late
from stillair.records.items import BYTES_PER_TRANSACTION, Write
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind
from stillair.records.logs import Fields, run_fields, scheduler_url, try_fields, try_url
from stillair.rules.known import Known
from stillair.rules.plan import Log, Plan

REASON_CHARACTERS = 500
# The notice is in their transaction too.
OUTBOXES_AT_ONCE = BYTES_PER_TRANSACTION // OUTBOX_BYTES - 1

# An alert on its way to a channel, or to these addresses.
Post = tuple[str, list[str], Alert]


class AlertBuffer:
    """Collects one decision's alerts. Its `writes` go in the decision's own transaction."""

    def __init__(self, known: Known, plan: Plan) -> None:
        self._known, self._plan = known, plan
        self._alerts: dict[str, AddressedAlert] = {}
        self._late: dict[Key, Late] = {}

    def try_ended(self, dag: SerializedDag, run: RunFacts, task: SerializedTask, job: Job) -> None:
        """A task that an operator has marked gives no alert."""
        if job.state not in (TaskState.FAILED, TaskState.UP_FOR_RETRY) or (result := job.result).note:
            return
        record, fields = result.tries[-1], try_fields(run, job.key.name, job.try_number)
        url = try_url(self._known, fields, record)
        ran = task.model_copy(update={"queue": record.queue or task.queue})
        self._task_failed(dag, ran, job.state, fields, record.error or "", url)

    def task_refused(self, dag: SerializedDag, run: RunFacts, task: SerializedTask, reason: str) -> None:
        """The task could not be expanded, and so never ran."""
        fields = run_fields(run) | {"task_id": task.task_id}
        url = scheduler_url(self._known, fields, run.run_after)
        self._task_failed(dag, task, TaskState.FAILED, fields, reason, url)

    def run_ended(self, dag: SerializedDag, run: RunFacts, occasion: Occasion, reason: str = "") -> None:
        self._alert(dag, occasion, run_fields(run), reason, run.run_after)

    def dag_paused(self, dag: SerializedDag, run: RunFacts, reason: str) -> None:
        self._log("A DAG was paused for failing", "dag_paused", run_fields(run) | {"reason": reason})
        self._alert(dag, "failure", run_fields(run), reason, run.run_after, is_pause=True)

    def deadline_missed(self, dag: SerializedDag, late: Late) -> None:
        fields = late.model_dump(include={"dag_id", "run_id", "partition_key"})
        self._late[late.key] = late
        self._log(
            "A deadline has passed", "deadline_missed", fields | {"reason": late.reason}, "DeadlinesMissed"
        )
        self._alert(dag, "late", fields, late.reason, late.deadline)

    def writes(self) -> list[Write]:
        known, writes = self._known, [late.put() for late in self._late.values()]
        if not self._alerts:
            return writes
        key = Key(Kind.NOTICE, known.token)
        alerts = [each.model_dump(mode="json", exclude_defaults=True) for each in self._alerts.values()]
        packed = self._plan.blobs(known).of(key).pack(alerts)
        self._plan.wake(key)
        return [*writes, Notice(id=known.token, alerts=packed, due_at=known.next_check).save()]

    def _task_failed(
        self, dag: SerializedDag, task: SerializedTask, state: TaskState, fields: Fields, error: str, url: str
    ) -> None:
        occasion: Occasion = "failure" if state is TaskState.FAILED else "retry"
        more = {"state": state.value, "error": error, "queue": task.queue, "log_url": url}
        self._log(
            "A task failed", "task_failed", fields | more, "TasksFailed" if occasion == "failure" else None
        )
        has_email = task.email and occasion in task.email.on and self._known.monitoring.email_from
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
        channels = self._known.monitoring.channels_for(dag, occasion)
        if not (channels or emails):
            return
        alert = Alert(
            occasion=occasion,
            at=self._known.now,
            reason=shorten(reason, REASON_CHARACTERS),
            log_url=log if isinstance(log, str) else scheduler_url(self._known, fields, log),
            is_pause=is_pause,
            **fields,
        )
        if like := self._alerts.get(alert.kind):
            like.alert.count += 1
        else:
            self._alerts[alert.kind] = AddressedAlert(alert=alert, channels=channels, emails=emails or [])

    def _log(self, message: str, action: str, fields: Fields, metric: str | None = None) -> None:
        self._plan.logs.append(Log("warning", message, action, fields, metric))


def plan_notice(known: Known, key: Key) -> Plan:
    """Move a notice's alerts into the outboxes of their channels."""
    notice = known.db.get(Notice, key)
    if notice is None:
        return Plan()
    alerts = known.blobs.documents(AddressedAlert, notice.alerts)
    posts, rest = _first_posts(alerts)
    found = known.db.read(outbox_key(channel, emails) for channel, emails, _ in posts)
    outboxes = {key: Outbox.from_item(item) for key, item in found.items()}
    as_read = {key: outbox.send_at for key, outbox in outboxes.items()}
    for channel, emails, alert in posts:
        outboxes.setdefault(outbox_key(channel, emails), Outbox(channel=channel, emails=emails)).add(alert)
    moved = (outbox for key, outbox in outboxes.items() if outbox.send_at != as_read.get(key))
    plan = Plan(messages=[message for outbox in moved for message in outbox.messages(known.now)])
    if rest:
        notice.alerts = plan.blobs(known).of(key).pack_documents(rest)
        plan.wake(key)
    plan.commit(notice.save() if rest else notice.delete(), *(outbox.save() for outbox in outboxes.values()))
    return plan


def _first_posts(alerts: list[AddressedAlert]) -> tuple[list[Post], list[AddressedAlert]]:
    """The posts of as many alerts as one transaction has room for, and the alerts that are left."""
    posts: list[Post] = []
    keys: set[Key] = set()
    for number, each in enumerate(alerts):
        own: list[Post] = [(channel, [], each.alert) for channel in each.channels]
        own += [(TASK_EMAIL, each.emails, each.alert)] if each.emails else []
        keys |= {outbox_key(channel, emails) for channel, emails, _ in own}
        if posts and len(keys) > OUTBOXES_AT_ONCE:
            return posts, alerts[number:]
        posts += own
    return posts, []


def plan_notifier_call(known: Known, key: Key) -> Plan:
    """Wake the notifier for an item whose own message was lost, or whose time was too far off for one."""
    due = known.db.get(Outbox, key) if key.kind is Kind.OUTBOX else known.db.get(LineageBatch, key)
    return Plan(messages=due.messages(known.now) if due else [])
