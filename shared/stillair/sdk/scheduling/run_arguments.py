"""`fail_fast` and `allowed_run_types`, and what each asks of the rest of its DAG."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError
from stillair.sdk.authoring.checks import checked_member
from stillair.sdk.authoring.values import as_list
from stillair.sdk.exceptions import FailFastDagInvalidTriggerRule

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator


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
        """Airflow 2's takes the date."""
        return f"{self}__{logical_date.isoformat() if logical_date else suffix}"

    @staticmethod
    def from_run_id(run_id: str) -> DagRunType:
        return next((each for each in DagRunType if run_id.startswith(f"{each}__")), DagRunType.MANUAL)


def check_fail_fast(task: BaseOperator) -> None:
    """Any other rule is there to outlast a failure, which no task of such a DAG does."""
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
    else:
        needed, how = (
            (DagRunType.SCHEDULED, "has a schedule")
            if has_timetable
            else (DagRunType.MANUAL, "has no schedule")
        )
    if needed not in allowed:
        raise DefinitionError(
            f"The DAG {how}, so its allowed_run_types must include {needed.value!r}. Add it."
        )
    return sorted(map(str, allowed))
