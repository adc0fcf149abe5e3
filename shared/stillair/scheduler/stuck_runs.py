"""Waking a run whose step may keep failing. A mark then still ends it: see `actions/ending.py`.

The scheduler stores its last error on any item in a `FAILURE` item, with that item's revision. A step that
succeeds changes the revision, so it has nothing to remove. Readers find these by one query of `gsi2`.
"""

from stillair.actions.ending import force_mark, go_on_ending
from stillair.records.logs import item_fields
from stillair.records.messages import Wake
from stillair.records.runs import MARKED, Amendment, Run, states_when_ended
from stillair.rules.runs.advance import BeingEndedError
from stillair.scheduler.agenda import Agenda, log_error
from stillair.scheduler.runs import advance_run
from stillair.store.failures import is_lasting, step_failure
from stillair.store.stack import Store


def advance_or_end(agenda: Agenda, wake: Wake) -> None:
    try:
        advance_run(agenda, wake)
    except BeingEndedError:
        go_on_ending(agenda.store, wake.key)
    except Exception as error:
        if not (is_lasting(error) and _gets_past(agenda.store, wake, error)):
            raise


def _gets_past(store: Store, wake: Wake, error: Exception) -> bool:
    """A task's wake names its serialized DAG, which is read before the run is, and may be what is missing."""
    run = store.db.get(Run, wake.key)
    if run is None or not run.is_busy:
        return wake.dag_hash is not None
    if not run.forced_mark:
        # As in `is_stuck`, one failure is not enough. This one is stored once it has been raised.
        if not ((mark := _last_mark(run)) and step_failure(store, run.key, run.revision)):
            return False
        log_error(store, "A run is ended without its step", "run_forced", error, **item_fields(run.key))
        force_mark(store, run.key, mark)
    go_on_ending(store, run.key)
    return True


def _last_mark(run: Run) -> Amendment | None:
    """The operator's mark that the run has yet to take, unless they have cleared it since."""
    if run.amendments:
        last = run.amendments[-1]
        return last if last.outcome and not last.is_timeout else None
    if run.marked is None:
        return None
    return Amendment(
        others=states_when_ended(run.marked), outcome=run.marked, reason=run.end_reason or MARKED
    )
