"""Pausing a DAG whose runs keep failing.

The scheduler pauses a failing DAG in the transaction that ends the run. The DAG's item then stays due until
the log has the entry.
"""

from stillair.engine.stopping import why_to_pause
from stillair.engine.tries import RunSummary
from stillair.records.dags import DagHead, FailurePause
from stillair.records.items import Write
from stillair.records.runs import Run, run_key, runs_group
from stillair.rules.alerts import AlertBuffer
from stillair.rules.known import Known

ENDINGS_KEPT = 20


def count_ending(known: Known, alerts: AlertBuffer, head: DagHead, run: Run, has_failed: bool) -> list[Write]:
    """For the transaction that ends the run, so that the schedule starts no other before the pause.

    Each ending writes the head. Of two runs that fail at once, one therefore loses, and then sees the other.
    """
    run_id = run.facts.run_id
    dag = known.dag(head.version.dag_hash)
    if not dag.max_consecutive_failures:
        return []
    head.lately_ended = [*(each for each in head.lately_ended if each != run_id), run_id][-ENDINGS_KEPT:]
    if not (has_failed and head.takes_new_runs):
        return [head.save()]
    listed = known.db.listed(
        "runs", runs_group(head.dag_id), ascending=False, limit=dag.max_consecutive_failures
    )
    keys = {*listed, *(run_key(head.dag_id, each) for each in head.lately_ended)} - {run.key}
    runs = [run, *known.db.get_all(Run, sorted(keys))]
    summaries = (RunSummary(**dict(each.facts), state=each.state) for each in runs)
    if reason := why_to_pause(dag.max_consecutive_failures, summaries):
        head.is_paused = True
        head.plan_afresh(None)
        head.pause_reason = reason
        head.unlogged_pause = FailurePause(at=known.now, run_id=run_id, reason=reason)
        alerts.dag_paused(dag, run.facts, reason)
    return [head.save()]
