"""What Airflow's commands print with -o, key for key and in its order. Scripts depend on both."""

from datetime import datetime
from typing import TYPE_CHECKING

from stillair.cli.results import Row

if TYPE_CHECKING:
    from stillair.engine.tries import RunFacts
    from stillair.operations.dags.serialized import Outline
    from stillair.operations.runs.views import RunView, TaskView
    from stillair.operations.stack.pools import LimitView
    from stillair.records.dags import DagHead

LISTED_OF_A_DAG = ("dag_id", "fileloc", "owners", "is_paused", "bundle_name", "bundle_version")


def dag_row(head: "DagHead", outline: "Outline") -> Row:
    """Those keys of `dags details` that mean something here. `dags list --columns` chooses among them."""
    from stillair.operations.dags.schedules import describe_schedule

    dag, coming = outline.dag, head.next_run
    start, end = (coming.data_interval if coming else None) or (None, None)
    return {
        "dag_id": head.dag_id,
        "dag_display_name": outline.display_name,
        "is_paused": head.is_paused,
        "is_stale": head.is_retired,
        "bundle_name": head.source,
        "bundle_version": None,
        "relative_fileloc": head.version.file,
        "fileloc": head.version.file,
        "description": dag.description,
        "timetable_summary": describe_schedule(dag),
        "tags": [{"name": tag, "dag_id": head.dag_id} for tag in dag.tags],
        "max_active_tasks": dag.max_active_tasks,
        "max_active_runs": dag.max_active_runs,
        "max_consecutive_failed_dag_runs": dag.max_consecutive_failures,
        "has_task_concurrency_limits": outline.has_task_limits,
        "next_dagrun_logical_date": _spaced(coming.logical_date if coming else None),
        "next_dagrun_data_interval_start": _spaced(start),
        "next_dagrun_data_interval_end": _spaced(end),
        "next_dagrun_run_after": _spaced(coming.run_after if coming else None),
        "allowed_run_types": dag.allowed_run_types,
        "owners": outline.owners,
    }


def run_row(run: "RunView") -> Row:
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "run_after": _iso(run.run_after),
        "logical_date": _iso(run.logical_date),
        "start_date": _iso(run.started_at),
        "end_date": _iso(run.ended_at),
    }


def new_run_row(run: "RunFacts", conf: Row) -> Row:
    return {
        "conf": conf,
        "dag_id": run.dag_id,
        "dag_run_id": run.run_id,
        "data_interval_start": _spaced(run.data_interval_start),
        "data_interval_end": _spaced(run.data_interval_end),
        "end_date": None,
        "logical_date": _spaced(run.logical_date),
        "run_type": run.run_type,
        "start_date": None,
        "state": "queued",
    }


def instance_rows(run: "RunFacts", tasks: "list[TaskView]") -> list[Row]:
    return [
        {
            "dag_id": run.dag_id,
            "logical_date": _iso(run.logical_date),
            "task_id": task.task_id,
            "state": task.state or "",
            "start_date": _iso(task.tries[-1].started_at if task.tries else None),
            "end_date": _iso(task.tries[-1].ended_at if task.tries else None),
            "map_index": task.map_index if task.map_index >= 0 else "",
        }
        for task in tasks
    ]


def pool_row(pool: "LimitView") -> Row:
    return {
        "pool": pool.name,
        "slots": -1 if pool.slots is None else pool.slots,
        "description": pool.description,
        "include_deferred": False,
        "team_name": None,
    }


def _iso(time: datetime | None) -> str:
    return time.isoformat() if time else ""


def _spaced(time: datetime | None) -> str | None:
    return str(time) if time else None
