"""The fields of a task's form that say in which runs, after which past and with what priority it starts."""

from datetime import datetime
from typing import Any

from stillair.sdk import airflow2
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.checks import WeightRule
from stillair.sdk.authoring.reach import Reach
from stillair.sdk.authoring.values import as_utc_time
from stillair.sdk.scheduling.retry_policies import checked_policy
from stillair.sdk.scheduling.weights import checked_weight_rule, weights_of

# The dates between which the DAG is scheduled.
Bounds = tuple[datetime | None, datetime | None]


def scheduling_fields(task: BaseOperator, reach: Reach, bounds: Bounds) -> dict[str, Any]:
    checked_policy(task.retry_policy)
    looks_back = bool(task.depends_on_past or task.wait_for_downstream)
    return {
        **_own_dates(task, bounds),
        **_priority(task, reach),
        "depends_on_past": looks_back,
        "wait_for_downstream": bool(task.wait_for_downstream),
        "needs_first_past": looks_back and not task.ignore_first_depends_on_past,
        "skip_waits_for_past": looks_back and bool(task.wait_for_past_depends_before_skipping),
        "marker": _marker(task),
    }


def _own_dates(task: BaseOperator, bounds: Bounds) -> dict[str, Any]:
    """The DAG's dates bound only its schedule, so a run by hand outside them still has its tasks."""
    dag = task.dag
    start, end = as_utc_time("start_date", task.start_date), as_utc_time("end_date", task.end_date)
    end_of_dag = dag.end_date or as_utc_time("end_date", dag.default_args.get("end_date"))
    # One from `default_args` is the task's own if another task takes the schedule past it.
    start = None if start == dag.start_date == bounds[0] else start
    end = None if end == end_of_dag == bounds[1] else end
    bound_every_run = bool(start or end) and airflow2.has_meaning()
    return {"start_date": start, "end_date": end, "dates_bound_every_run": bound_every_run}


def _priority(task: BaseOperator, reach: Reach) -> dict[str, Any]:
    rule = checked_weight_rule(task.weight_rule)
    if isinstance(rule, WeightRule):
        return {"priority": reach.priority(task)}
    weights = weights_of(task, rule)
    return {"priority": weights[0][0], "weights": [] if weights == [weights[0][:1]] else weights}


def _marker(task: BaseOperator) -> object:
    if hasattr(task, "marker_form"):
        return task.marker_form()
    if hasattr(getattr(task, "operator_class", None), "marker_form"):
        message = f"The marker {task.task_id!r} has no effect, since it is mapped. Make one for each task."
        warn_ignored(message, task.dag_id, task.source_line)
    return None
