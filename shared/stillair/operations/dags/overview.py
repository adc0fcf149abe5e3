"""What needs attention in the whole stack, and each DAG's latest runs."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from stillair.engine.states import RunState, TaskState
from stillair.operations.runs.outlook import Instance, instances_of, run_in_prospect
from stillair.records.failed_runs import failed_since
from stillair.records.runs import Run, runs_group
from stillair.store.stack import Store


class Failures(NamedTuple):
    # The latest first, of DAGs and of each one's runs.
    by_dag: dict[str, list[Run]]
    is_whole: bool


class Fault(NamedTuple):
    task_id: str
    map_index: int
    error: str | None


def recent_failures(store: Store, days: int) -> Failures:
    runs, is_whole = failed_since(store, store.runtime.now() - timedelta(days=days))
    by_dag: dict[str, list[Run]] = {}
    for run in map(run_in_prospect, runs):
        if run.state is RunState.FAILED:
            by_dag.setdefault(run.facts.dag_id, []).append(run)
    return Failures(by_dag, is_whole)


def first_fault(store: Store, run: Run) -> Fault | None:
    """Of a run that has ended, whose tasks change only when it does."""

    def find() -> Fault | None:
        failed = (each for each in instances_of(store, run) if each.state is TaskState.FAILED)
        return next((Fault(each.task.task_id, each.map_index, _error(each)) for each in failed), None)

    return store.runtime.cached(("first fault", run.key, run.revision), find)


def recent_runs(store: Store, dag_ids: Sequence[str], count: int) -> dict[str, list[Run]]:
    """Each DAG's, the latest first."""
    latest = partial(store.db.listed, "runs", ascending=False, limit=count)
    lists = store.runtime.parallel([partial(latest, runs_group(dag_id)) for dag_id in dag_ids])
    by_dag: dict[str, list[Run]] = {dag_id: [] for dag_id in dag_ids}
    for run in store.db.get_all(Run, [key for keys in lists for key in keys]):
        by_dag[run.facts.dag_id].append(run_in_prospect(run))
    return by_dag


def _error(instance: Instance) -> str | None:
    return instance.result.note or (instance.present_try.error if instance.present_try else None)
