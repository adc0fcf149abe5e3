"""Pausing a DAG whose runs keep failing, and telling the audit log of it."""

from stillair.engine.stopping import why_to_pause
from stillair.engine.tries import RunSummary
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.herald import Herald
from stillair.store.changes import SCHEDULER, AuditLog, Change
from stillair.store.dags import DagHead, FailurePause
from stillair.store.items import Write
from stillair.store.runs import Run, runs_group
from stillair.store.stack import Store


def pause_if_failing(agenda: Agenda, herald: Herald, head: DagHead, run: Run) -> list[Write]:
    """For the transaction that fails the run, so that the schedule starts no other in between.

    The head is written even if it stays as it is. Of two runs that fail at once, one therefore loses, and
    then sees the other's failure.
    """
    store = agenda.store
    form = store.form(head.version.form)
    if not (form.max_consecutive_failures and head.takes_new_runs):
        return []
    keys = store.db.listed(
        "runs", runs_group(head.dag_id), ascending=False, limit=form.max_consecutive_failures
    )
    runs = [run, *store.db.get_all(Run, [key for key in keys if key != run.key])]
    summaries = (RunSummary(**dict(each.facts), state=each.state) for each in runs)
    if reason := why_to_pause(form.max_consecutive_failures, summaries):
        head.is_paused = True
        head.plan_afresh(None)
        head.pause_reason = reason
        head.unlogged_pause = FailurePause(at=agenda.now(), run_id=run.facts.run_id, reason=reason)
        herald.dag_paused(form, run.facts, reason)
    return [head.save()]


def log_pause(store: Store, head: DagHead, pause: FailurePause) -> None:
    """The head is due until this is done, since the log is in S3 and cannot join a transaction."""
    change = Change(number=0, at=pause.at, user=SCHEDULER, operation="paused")
    change.describe({"dag_id": head.dag_id, "run_id": pause.run_id, "reason": pause.reason})
    AuditLog(store).add_once(change)
    head.unlogged_pause = None
    store.db.commit(head.save())
