"""Finding published DAGs, pausing them, and foreseeing what a pause or an unpause would do."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

from stillair import limits, schedules
from stillair.actions.installing import make_watchers_due, restart_partition_checks
from stillair.engine.claims import runs_gate
from stillair.engine.planning import scheduled_run
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts
from stillair.errors import NotFoundError
from stillair.operations.dags.serialized import outlines
from stillair.operations.wording import suggestion
from stillair.records.backfills import Target, look_up
from stillair.records.dags import DagHead, dag_key
from stillair.records.gates import count_gate, read_gate
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.runs import Run, runs_group
from stillair.rules.schedule import ticks_due
from stillair.store.holders import holders_of, run_named, runs_under_way
from stillair.store.stack import Store

RUNS_LOOKED_AT = 100
RUNS_FORESEEN = 500


def all_heads(store: Store) -> list[DagHead]:
    return list(store.db.records(DagHead, Kind.DAG, ""))


def live_heads(store: Store) -> list[DagHead]:
    """The DAGs that have not been removed."""
    return [head for head in all_heads(store) if not head.is_retired]


def heads_among(store: Store, dag_ids: Iterable[str]) -> list[DagHead]:
    """In the order given, without the ids that no DAG has."""
    return store.db.get_all(DagHead, list(map(dag_key, dict.fromkeys(dag_ids))))


def live_among(store: Store, dag_ids: Iterable[str]) -> set[str]:
    """Those of the ids whose DAGs have been neither removed nor deleted."""
    return {head.dag_id for head in heads_among(store, dag_ids) if not head.is_retired}


def display_names(store: Store, dag_ids: Iterable[str]) -> dict[str, str]:
    """By DAG id. A deleted DAG's name is its id."""
    names = {dag_id: dag_id for dag_id in dag_ids}
    heads = heads_among(store, names)
    found = outlines(store, (head.version for head in heads))
    return names | {head.dag_id: found[head.version.dag_hash].display_name for head in heads}


def read_head(store: Store, dag_id: str) -> DagHead:
    limits.check_id("DAG id", dag_id)
    head = store.db.get(DagHead, dag_key(dag_id))
    if head is None:
        known = [each.dag_id for each in all_heads(store)]
        raise NotFoundError(f"No DAG called {dag_id!r} is published.{suggestion(dag_id, known)}")
    return head


def read_dag(store: Store, dag_id: str) -> tuple[DagHead, SerializedDag]:
    """Read a DAG at its latest version."""
    head = read_head(store, dag_id)
    return head, store.dag(head.version.dag_hash)


def set_paused(store: Store, dag_id: str, is_paused: bool) -> DagHead:
    return set_all_paused(store, [dag_id], is_paused)[0]


def set_all_paused(store: Store, dag_ids: Sequence[str], is_paused: bool) -> list[DagHead]:
    """The due index grows with the stack, so it is read once for them all."""
    db, parallel = store.db, store.runtime.parallel
    heads = parallel(
        [partial(db.until_won, partial(_set_paused, store, each, is_paused)) for each in dag_ids]
    )
    if not is_paused:
        held = {key for key in runs_under_way(db) if key.owner in dag_ids}
        # The index may lag behind a gate that lists its holders.
        gates = parallel([partial(read_gate, db, runs_gate(each)) for each in dag_ids])
        held |= {run_named(holder) for gate in gates for holder in gate.holders}
        store.queues.wake(Wake(key=key) for key in (*(head.key for head in heads), *sorted(held)))
    return heads


def _set_paused(store: Store, dag_id: str, is_paused: bool) -> DagHead:
    head = read_head(store, dag_id)
    if head.is_paused != is_paused:
        head.is_paused = is_paused
        head.plan_afresh(store.runtime.now())
        dag = store.dag(head.version.dag_hash)
        records = (
            restart_partition_checks(store, head, dag) if dag.partition_deadline and not is_paused else []
        )
        looks = make_watchers_due(store, [dag])
        store.db.commit(head.save(), *(record.save() for record in records))
        store.queues.wake([*looks, *(Wake(key=record.key) for record in records)])
    return head


def count_active_runs(store: Store, dag_id: str) -> int:
    """How many runs hold a slot of the DAG's `max_active_runs`."""
    return count_gate(store.db, runs_gate(dag_id)).used


def unfinished_runs(store: Store, dag_id: str) -> list[Run]:
    """Only the DAG's latest runs, and those that hold a slot of `max_active_runs`, are looked at."""
    latest = store.db.listed("runs", runs_group(dag_id), ascending=False, limit=RUNS_LOOKED_AT)
    holders = holders_of(store.db, count_gate(store.db, runs_gate(dag_id)))
    keys = dict.fromkeys([*latest, *holders])
    return [run for run in store.db.get_all(Run, list(keys)) if not run.state.is_finished]


def runs_due_at_unpause(store: Store, head: DagHead) -> tuple[list[RunFacts], bool] | None:
    """The first runs that the schedule would make now, and whether that is all. None for a user's own."""
    dag = store.dag(head.version.dag_hash)
    if schedules.is_own_timetable(dag.timetable):
        return None
    due = list(islice(ticks_due(head, dag, store.runtime.now()), RUNS_FORESEEN + 1))
    targets = look_up(store.db, [scheduled_run(head.dag_id, run) for run in due[:RUNS_FORESEEN]])
    return [target.facts for target in targets if not _is_taken(target)], len(due) <= RUNS_FORESEEN


def _is_taken(target: Target) -> bool:
    """A partition may have many runs, so only a backfill's stands in for the schedule's."""
    run = target.existing
    return target.is_id_taken or bool(
        run and (target.facts.partition_key is None or run.facts.run_type is RunType.BACKFILL)
    )
