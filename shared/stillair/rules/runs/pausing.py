"""Pausing a DAG whose runs keep failing, and telling the audit log of it."""

from stillair.engine.stopping import why_to_pause
from stillair.engine.tries import RunSummary
from stillair.records.dags import DagHead, FailurePause
from stillair.records.items import Write
from stillair.records.runs import Run, run_key, runs_group
from stillair.rules.alerts import Herald
from stillair.scheduler.agenda import Agenda
from stillair.store.audit_log import SCHEDULER, AuditLog, Change
from stillair.store.stack import Store

ENDINGS_KEPT = 20


def count_ending(agenda: Agenda, herald: Herald, head: DagHead, run: Run, has_failed: bool) -> list[Write]:
    """For the transaction that ends the run, so that the schedule starts no other before the pause.

    Each ending writes the head. Of two runs that fail at once, one therefore loses, and then sees the other.
    """
    store, run_id = agenda.store, run.facts.run_id
    dag = store.dag(head.version.dag_hash)
    if not dag.max_consecutive_failures:
        return []
    head.lately_ended = [*(each for each in head.lately_ended if each != run_id), run_id][-ENDINGS_KEPT:]
    if not (has_failed and head.takes_new_runs):
        return [head.save()]
    listed = store.db.listed(
        "runs", runs_group(head.dag_id), ascending=False, limit=dag.max_consecutive_failures
    )
    keys = {*listed, *(run_key(head.dag_id, each) for each in head.lately_ended)} - {run.key}
    runs = [run, *store.db.get_all(Run, sorted(keys))]
    summaries = (RunSummary(**dict(each.facts), state=each.state) for each in runs)
    if reason := why_to_pause(dag.max_consecutive_failures, summaries):
        head.is_paused = True
        head.plan_afresh(None)
        head.pause_reason = reason
        head.unlogged_pause = FailurePause(at=agenda.now(), run_id=run_id, reason=reason)
        herald.dag_paused(dag, run.facts, reason)
    return [head.save()]


def log_pause(store: Store, head: DagHead, pause: FailurePause) -> None:
    """The head is due until this is done, since the log is in S3 and cannot join a transaction."""
    change = Change(number=0, at=pause.at, user=SCHEDULER, operation="paused")
    change.describe({"dag_id": head.dag_id, "run_id": pause.run_id, "reason": pause.reason})
    AuditLog(store).add_once(change)
    head.unlogged_pause = None
    store.db.commit(head.save())
