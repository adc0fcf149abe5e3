"""What pausing a DAG would hold up, and what unpausing it would set going."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from stillair import schedules
from stillair.engine.claims import runs_gate
from stillair.engine.planning import plan, scheduled_run
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts
from stillair.records.backfills import Target, look_up
from stillair.records.dags import DagHead
from stillair.records.gates import read_gate
from stillair.records.runs import Run, run_key, runs_group
from stillair.schedules import PlannedRun
from stillair.store.stack import Store

RUNS_LOOKED_AT = 100
RUNS_FORESEEN = 500


def unfinished_runs(store: Store, dag_id: str) -> list[Run]:
    """Among its latest, and those that hold a slot of `max_active_runs`."""
    latest = store.db.listed("runs", runs_group(dag_id), ascending=False, limit=RUNS_LOOKED_AT)
    holders = read_gate(store.db, runs_gate(dag_id)).holders
    keys = dict.fromkeys([*latest, *(run_key(dag_id, each.partition("#")[2]) for each in holders)])
    return [run for run in store.db.get_all(Run, list(keys)) if not run.state.is_finished]


def runs_due_at_unpause(store: Store, head: DagHead) -> tuple[list[RunFacts], bool] | None:
    """The first that its schedule would make now, and whether that is all. None if only a worker knows."""
    dag = store.dag(head.version.dag_hash)
    if schedules.is_own_timetable(dag.timetable):
        return None
    now = store.runtime.now()
    due = list(islice(_due(dag, head.last_run, min(now, head.horizon or now)), RUNS_FORESEEN + 1))
    targets = look_up(store.db, [scheduled_run(head.dag_id, run) for run in due[:RUNS_FORESEEN]])
    return [target.facts for target in targets if not _is_taken(target)], len(due) <= RUNS_FORESEEN


def _due(dag: SerializedDag, last: PlannedRun | None, now: datetime) -> Iterator[PlannedRun]:
    while (last := plan(dag, last, None, now)) and last.run_after <= now:
        yield last


def _is_taken(target: Target) -> bool:
    """A partition may have many runs, so only a backfill's stands in for the schedule's."""
    run = target.existing
    return target.is_id_taken or bool(
        run and (target.facts.partition_key is None or run.facts.run_type is RunType.BACKFILL)
    )
