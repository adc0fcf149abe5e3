"""Waking a DAG: its schedule's next run, and a pause that the audit log has yet to hear of."""

from datetime import timedelta

from stillair.actions.evaluating import TimetableError, ask_timetable
from stillair.engine.planning import allows, bounds_of
from stillair.engine.states import RunType
from stillair.records.dags import DagHead, FailurePause
from stillair.records.messages import Wake
from stillair.rules.schedule import plan_next_run, plan_schedule
from stillair.scheduler.agenda import Agenda, AgendaExecutor
from stillair.schedules import is_own_timetable
from stillair.store.audit_log import SCHEDULER, AuditLog, Change
from stillair.store.stack import Store

ASK_AGAIN_AFTER = timedelta(minutes=4)
# Airflow asks at each parse, so a timetable may wait for a calendar that has yet to be filled.
ASK_AFTER_NO_RUN = timedelta(minutes=15)


def advance_schedule(agenda: Agenda, wake: Wake) -> None:
    executor = AgendaExecutor(agenda)
    head = executor.ask(lambda known: known.db.get(DagHead, wake.key))
    if head is None:
        return
    if head.unlogged_pause:
        _log_pause(agenda.store, head, head.unlogged_pause)
    if head.ask_again_at and head.ask_again_at <= agenda.now():
        head.plan_afresh(agenda.now())
    if head.due_at is None:
        return
    dag = agenda.store.dag(head.version.dag_hash)
    is_own = is_own_timetable(dag.timetable) and allows(dag, RunType.SCHEDULED)
    if is_own and head.takes_new_runs and head.next_run is None:
        _ask_own_timetable(agenda, head)
    else:
        executor.follow(plan_schedule, head)


def _ask_own_timetable(agenda: Agenda, head: DagHead) -> None:
    """A worker runs the user's timetable, and wakes the DAG when it has the answer."""
    store, now = agenda.store, agenda.now()
    if head.asked_at is None or (head.due_at and head.due_at <= now):
        head.asked_at, head.due_at = head.asked_at or now, agenda.next_check()
        store.db.commit(head.save())
    bounds = bounds_of(store.dag(head.version.dag_hash))
    try:
        runs = ask_timetable(store, head, head.last_run, bounds, 1, head.asked_at, head.key)
    except TimetableError as error:
        head.asked_at, head.due_at, head.timetable_error = None, now + ASK_AGAIN_AFTER, str(error)
        store.db.commit(head.save())
        facts = {"action": "timetable_failed", "dag_id": head.dag_id, "error": str(error)}
        store.runtime.log.error("A timetable failed", extra=facts | store.runtime.counted("SchedulerErrors"))
        return
    if runs is not None:
        head.asked_at = head.timetable_error = None
        may_go_on = not (runs or head.horizon or bounds.ended_before(now))
        head.ask_again_at = now + ASK_AFTER_NO_RUN if may_go_on else None
        agenda.follow(plan_next_run, head, next(iter(runs), None))


def _log_pause(store: Store, head: DagHead, pause: FailurePause) -> None:
    """The head is due until this is done, since the log is in S3 and cannot join a transaction."""
    change = Change(number=0, at=pause.at, user=SCHEDULER, operation="paused")
    change.describe({"dag_id": head.dag_id, "run_id": pause.run_id, "reason": pause.reason})
    AuditLog(store).add_once(change)
    head.unlogged_pause = None
    store.db.commit(head.save())
