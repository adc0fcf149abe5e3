"""Expiring a finished run. The first write is the decision, and the rest can be repeated after a crash.

A run that stands for a date or a partition keeps its own small item, so that the schedule, backfills and
`depends_on_past` go on as before.
"""

from stillair.records.backfills import read_latest_run
from stillair.records.history import job_keys, remains_of, runs_just_after
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention.sweep import FRESH_VALUE, Retention
from stillair.store.stack import Store


def expire_run(agenda: Agenda, run: Run) -> None:
    store, retention = agenda.store, Retention.of_runs(agenda.store)
    if not retention.is_over(run.idle_since):
        return
    if run.remains is None:
        if _is_still_needed(store, run):
            run.kept_since = retention.reprieve
            store.db.commit(run.save())
            return
        run.remains = remains_of(store, run)
        store.db.commit(run.save())
    store.db.delete_all(agenda.while_there_is_time(job_keys(store, run.key)), run)
    blobs = store.blobs.of(run.key)
    blobs.delete_older_than(retention.now - FRESH_VALUE, spared=run.own_values)
    if _stands_for_something(store, run):
        run.remains.is_swept = True
        store.db.commit(run.save())
        return
    store.db.commit(run.delete())
    # Only now, as the run could be read, or cleared, until it had gone.
    blobs.delete(run.own_values)


def _is_still_needed(store: Store, run: Run) -> bool:
    """Until the run after it has finished, that one may want its XComs, or wait for a task's clear."""
    facts = run.facts
    if facts.logical_date is None:
        return False
    following = store.db.get_all(Run, runs_just_after(store, facts.dag_id, facts.logical_date, 1))
    return not (following and following[0].state.is_finished)


def _stands_for_something(store: Store, run: Run) -> bool:
    latest = read_latest_run(store.db, run.facts)
    return run.facts.logical_date is not None or (latest is not None and latest.run_id == run.facts.run_id)
