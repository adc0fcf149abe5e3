"""What `ti` can be asked about any DAG. The methods are static, since providers call them on the class."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from stillair.engine.states import TaskState
from stillair.engine.tries import InstanceState
from stillair.errors import NotFoundError
from stillair.sdk.authoring.values import as_list, as_utc_time
from stillair.sdk.models.dag_run import DagRun, runs_matching
from stillair.sdk.models.reading import current_services
from stillair.times import seconds_between

# What Airflow calls the bundle of a plain DAG folder.
BUNDLE_NAME = "dags-folder"


class Lookups:
    """`get_ti_count`, `get_dr_count` and `get_task_states` need `run_ids` or `logical_dates`."""

    @staticmethod
    def get_dag(dag_id: str) -> SimpleNamespace:
        dag = current_services().dag_summary(dag_id)
        if dag is None:
            raise NotFoundError(f"No DAG called {dag_id!r} is published.")
        return SimpleNamespace(
            dag_id=dag_id,
            is_paused=dag.is_paused,
            bundle_name=BUNDLE_NAME,
            bundle_version=None,
            relative_fileloc=dag.file,
            owners=", ".join(dag.owners),
            tags=dag.tags,
            next_dagrun=as_utc_time("next_dagrun", dag.next_logical_date),
        )

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> str:
        return DagRun(dag_id, run_id, services=current_services()).state

    @staticmethod
    def get_dr_count(
        dag_id: str,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: list[str] | None = None,
    ) -> int:
        runs = runs_matching(current_services(), dag_id, logical_dates, run_ids)
        return sum(not states or run.state in states for run in runs)

    @staticmethod
    def get_ti_count(
        dag_id: str,
        map_index: int | None = None,
        task_ids: list[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: list[str | None] | None = None,
    ) -> int:
        wanted = [state if state and state != "null" else TaskState.NONE for state in states or []]
        found = _instances(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids)
        return sum(not wanted or each.state in wanted for each in found)

    @staticmethod
    def get_task_states(
        dag_id: str,
        map_index: int | None = None,
        task_ids: list[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
    ) -> dict[str, dict[str, str | None]]:
        """Returns states by run id and task id. A mapped instance is named as in `load_3`."""
        states: dict[str, dict[str, str | None]] = {}
        for each in _instances(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids):
            name = each.task_id if each.map_index < 0 else f"{each.task_id}_{each.map_index}"
            states.setdefault(each.run_id, {})[name] = None if each.state == "none" else each.state.value
        return states

    @staticmethod
    def get_task_breadcrumbs(dag_id: str, run_id: str) -> list[dict[str, Any]]:
        """The run's finished task instances."""
        return [
            {
                "task_id": each.task_id,
                "map_index": each.map_index,
                "state": each.state.value,
                "operator": each.operator,
                "duration": seconds_between(each.started_at, each.ended_at),
            }
            for each in current_services().instance_states(dag_id, [run_id], None)
            if each.state.is_finished
        ]


def _instances(
    dag_id: str,
    map_index: int | None,
    task_ids: list[str] | None,
    task_group_id: str | None,
    logical_dates: Iterable[datetime] | None,
    run_ids: Iterable[str] | None,
) -> list[InstanceState]:
    services, names = current_services(), as_list(task_ids)
    runs = [run.run_id for run in runs_matching(services, dag_id, logical_dates, run_ids)]
    if (task_group_id or not names) and (dag := services.dag_summary(dag_id)):
        names += dag.groups.get(task_group_id, []) if task_group_id else dag.task_ids
    return services.instance_states(dag_id, runs, sorted(set(names)), map_index) if runs and names else []
