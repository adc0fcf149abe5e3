"""Asking a worker for the next run of a user's own timetable."""

from datetime import datetime, timedelta

from stillair.actions.evaluating import evaluate
from stillair.engine.partitions.evaluation import Answers, TimetableQuestion
from stillair.engine.planning import bounds_of
from stillair.errors import StillairError
from stillair.records.dags import DagHead
from stillair.records.keys import Key
from stillair.records.messages import EvaluationOrder
from stillair.scheduler.agenda import Agenda
from stillair.schedules import Bounds, PlannedRun
from stillair.store.stack import Store

ASK_AGAIN_AFTER = timedelta(minutes=4)
# Airflow asks at each parse, so a timetable may wait for a calendar that has yet to be filled.
ASK_AFTER_NO_RUN = timedelta(minutes=15)


class TimetableError(StillairError):
    """User code raised, hung, or gave something that is no run."""


def ask_timetable(
    store: Store,
    head: DagHead,
    last: PlannedRun | None,
    bounds: Bounds,
    count: int,
    at: datetime,
    asker: Key,
    repairs: bool = True,
) -> list[PlannedRun] | None:
    """None while a worker is at it. The answer can depend on the time, so each `at` is a new question."""
    question = TimetableQuestion(last=last, bounds=bounds, count=count, asked_at=at)
    order = EvaluationOrder(
        kind="evaluate", dag_id=head.dag_id, questions=[], asker=asker, timetable=question
    )
    job = evaluate(store, head.version, order, repairs=repairs)
    if not job.state.is_finished:
        return None
    runs = store.blobs.document(Answers, job.result.output).runs if job.result.output else None
    if runs is None:
        raise TimetableError(f"The timetable of {head.dag_id} gave no answer. {job.result.tries[-1].error}")
    return runs


def consult(agenda: Agenda, head: DagHead) -> list[PlannedRun] | None:
    """The next run, if any, which the caller stores. With None, the head has been seen to."""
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
        return None
    if runs is not None:
        head.asked_at = head.timetable_error = None
        may_go_on = not (runs or head.horizon or bounds.ended_before(now))
        head.ask_again_at = now + ASK_AFTER_NO_RUN if may_go_on else None
    return runs
