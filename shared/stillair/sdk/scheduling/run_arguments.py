"""Checking and serializing the arguments that say which runs a DAG has, and when a task starts in them."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError
from stillair.sdk import airflow2
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.graph import Reach
from stillair.sdk.authoring.values import WeightRule, as_list, as_utc_time, checked_member
from stillair.sdk.exceptions import FailFastDagInvalidTriggerRule
from stillair.sdk.scheduling.retry_policies import checked_policy
from stillair.sdk.scheduling.weights import checked_weight_rule, weights_of

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator

# The DAG is scheduled between these dates.
Bounds = tuple[datetime | None, datetime | None]


class DagRunType(StrEnum):
    """Airflow's names for `RunType`, whose members equal these. No run is an asset's materialization."""

    BACKFILL_JOB = "backfill"
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    OPERATOR_TRIGGERED = "operator_triggered"
    ASSET_TRIGGERED = "asset_triggered"
    ASSET_MATERIALIZATION = "asset_materialization"
    BACKFILL = BACKFILL_JOB
    DATASET_TRIGGERED = ASSET_TRIGGERED

    def generate_run_id(self, logical_date: datetime | None = None, *, suffix: str = "") -> str:
        """Airflow 2 passes the date, and Airflow 3 a suffix."""
        return f"{self}__{logical_date.isoformat() if logical_date else suffix}"

    @staticmethod
    def from_run_id(run_id: str) -> DagRunType:
        return next((each for each in DagRunType if run_id.startswith(f"{each}__")), DagRunType.MANUAL)


def check_fail_fast(task: BaseOperator) -> None:
    """The other trigger rules are for running after a failure, which `fail_fast` prevents."""
    if task.trigger_rule not in (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS):
        raise FailFastDagInvalidTriggerRule(
            f"The task {task.task_id!r} has the trigger rule {task.trigger_rule}, and a DAG with fail_fast "
            "takes only all_success. Make the task a teardown, or remove its trigger_rule or fail_fast."
        )


def checked_run_types(given: str | Collection[str] | None) -> frozenset[DagRunType] | None:
    """None, like an empty list, allows every type."""
    return frozenset(checked_member("run type", DagRunType, each) for each in as_list(given)) or None


def stored_run_types(
    given: Collection[str] | None, has_assets: bool, has_timetable: bool
) -> list[str] | None:
    if (allowed := checked_run_types(given)) is None:
        return None
    if has_assets:
        needed, how = DagRunType.ASSET_TRIGGERED, "is scheduled on assets"
    elif has_timetable:
        needed, how = DagRunType.SCHEDULED, "has a schedule"
    else:
        needed, how = DagRunType.MANUAL, "has no schedule"
    if needed not in allowed:
        raise DefinitionError(
            f"The DAG {how}, so its allowed_run_types must include {needed.value!r}. Add it."
        )
    return sorted(map(str, allowed))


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
    """The DAG's dates bound only its schedule, so a manual run outside them still has its tasks."""
    dag = task.dag
    start, end = as_utc_time("start_date", task.start_date), as_utc_time("end_date", task.end_date)
    end_of_dag = dag.end_date or as_utc_time("end_date", dag.default_args.get("end_date"))
    # A date from `default_args` counts as the task's own if another task takes the schedule past it.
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
    if hasattr(task, "serialized_marker"):
        return task.serialized_marker()
    if hasattr(getattr(task, "operator_class", None), "serialized_marker"):
        message = f"The marker {task.task_id!r} has no effect, since it is mapped. Make one for each task."
        warn_ignored(message, task.dag_id, task.source_line)
    return None
