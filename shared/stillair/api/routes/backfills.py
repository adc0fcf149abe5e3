"""Backfills. The replies have Stillair's progress beside Airflow's fields."""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Path
from pydantic import Field

from stillair import limits
from stillair.api.models.runs import without_secrets_of
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, Call, Routes, ThisCall
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Body,
    DagDate,
    Id,
    Limit,
    MaybeId,
    Offset,
    OrderBy,
    Reply,
    ordered,
    page,
)
from stillair.engine.backfills import Reprocess
from stillair.engine.params import ParamValidationError
from stillair.engine.states import RunState
from stillair.errors import LimitError
from stillair.operations.dags.state import display_names
from stillair.operations.filling import filled
from stillair.operations.runs import backfills
from stillair.operations.runs.backfills import BackfillOptions, BackfillState, BackfillView, Plan
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Backfill")

BackfillId = Annotated[int, Path(ge=0, le=10**9)]


class BackfillPostBody(Body):
    dag_id: Id
    from_date: DagDate
    to_date: DagDate
    run_backwards: bool = False
    dag_run_conf: dict[str, Any] | None = None
    reprocess_behavior: Reprocess | None = None
    max_active_runs: int = Field(10, ge=1, le=limits.BACKFILL_ACTIVE_RUNS)
    run_on_latest_version: bool | None = None


class BackfillProgress(Reply):
    state: BackfillState
    reason: str | None
    planned: int
    created: int
    redone: int
    passed_over: int
    succeeded: int
    failed: int
    active_runs: list[str]
    failed_runs: list[str] = Field(
        description="The latest 100 that had failed when the backfill last looked."
    )


class BackfillResponse(Reply):
    """`timezone` is that of the range, and `updated_at` is when the backfill began or ended.

    `progress` has its state, its counts, its active runs, the latest 100 `failed_runs`, and why it waits.
    """

    id: int
    dag_id: str
    dag_display_name: str
    from_date: datetime
    to_date: datetime
    timezone: str = Field(description="The zone in which a date with no offset is read for this DAG.")
    dag_run_conf: dict[str, Any]
    is_paused: bool = False
    reprocess_behavior: Reprocess
    max_active_runs: int
    created_at: datetime
    completed_at: datetime | None
    updated_at: datetime
    progress: BackfillProgress


class BackfillCollectionResponse(Reply):
    backfills: list[BackfillResponse]
    total_entries: int


class DryRunBackfillResponse(Reply):
    logical_date: datetime | None
    partition_key: str | None
    partition_date: datetime | None
    action: Literal["create", "redo"]
    run_id: str
    state: RunState | None = Field(description="The state of the run that would be redone.")


class DryRunBackfillCollectionResponse(Reply):
    backfills: list[DryRunBackfillResponse]
    total_entries: int
    passed_over: int = Field(description="How many dates have a run that would be left as it is.")
    notes: list[str] = Field(description="How the runs were chosen, such as which keys are left out and why.")


@routes.get("/backfills")
def list_backfills(
    call: ThisCall,
    dag_id: MaybeId = None,
    limit: Limit = PAGE_DEFAULT,
    offset: Offset = 0,
    order_by: OrderBy = None,
) -> BackfillCollectionResponse:
    """The backfills of a DAG, or of the stack

    This route looks at the latest 1,000.
    """
    found = backfills.list_backfills(call.store, dag_id, limits.LISTED_BACKFILLS)
    shown = page(ordered(found, order_by or ["id"], {"id": attrgetter("id")}), limit, offset)
    return BackfillCollectionResponse(backfills=_responses(call.store, shown), total_entries=len(found))


@routes.post("/backfills")
def create_backfill(call: ThisCall, body: BackfillPostBody) -> BackfillResponse:
    """Start a backfill

    The status is 409 while the DAG has another, and 400, where Airflow has 422, for a range or a DAG that
    cannot be backfilled. A backfill cannot be paused, but pausing its DAG holds it.
    """
    view = backfills.start_backfill(call.store, _plan(call, body), call.user)
    call.facts["backfill_id"] = view.id
    return _responses(call.store, [view])[0]


@routes.post("/backfills/dry_run", only_reads=True)
def create_backfill_dry_run(call: ThisCall, body: BackfillPostBody) -> DryRunBackfillCollectionResponse:
    """The runs that a backfill would make or redo, in its order

    The reply adds each one's `action`, `run_id` and `state`, and a count of those `passed_over`.
    """
    plan = _plan(call, body)
    views = plan.views
    runs = [filled(DryRunBackfillResponse, view) for view in views if view.action != "pass_over"]
    return DryRunBackfillCollectionResponse(
        backfills=runs, total_entries=len(runs), passed_over=len(views) - len(runs), notes=plan.notes
    )


@routes.get("/backfills/<backfill_id>")
def get_backfill(call: ThisCall, backfill_id: BackfillId) -> BackfillResponse:
    """A backfill, and its progress"""
    return _responses(call.store, [backfills.show_backfill(call.store, backfill_id)])[0]


@routes.put("/backfills/<backfill_id>/cancel", finds_dags=True)
def cancel_backfill(call: ThisCall, backfill_id: BackfillId) -> BackfillResponse:
    """Start no more of a backfill's runs, and fail those that are unfinished

    The status is 409 if it has ended.
    """
    call.check_dags([backfills.show_backfill(call.store, backfill_id).dag_id])
    view = backfills.cancel_backfill(call.store, backfill_id)
    call.facts["dag_id"] = view.dag_id
    return _responses(call.store, [view])[0]


def _plan(call: Call, body: BackfillPostBody) -> Plan:
    options = BackfillOptions(**body.model_dump(include=set(BackfillOptions.model_fields), exclude_none=True))
    conf = body.dag_run_conf or {}
    try:
        limits.check_json("conf", conf, limits.CONF_BYTES)
    except LimitError as error:
        raise FieldError(("body", "dag_run_conf"), str(error)) from None
    try:
        plan = backfills.plan_backfill(
            call.store, body.dag_id, body.from_date, body.to_date, options, conf, call.ends_at
        )
    except ParamValidationError as error:
        raise FieldError(("body", "dag_run_conf"), without_secrets_of(conf, str(error)), status=400) from None
    backfills.refuse_second(call.store, plan.dag_id)
    return plan


def _responses(store: Store, views: Sequence[BackfillView]) -> list[BackfillResponse]:
    confs, names = backfills.confs_of(store, views), display_names(store, (view.dag_id for view in views))
    zones = backfills.zones_of(store, views)
    return [
        filled(
            BackfillResponse,
            view,
            timezone=zones[view.dag_id],
            dag_display_name=names[view.dag_id],
            dag_run_conf=redacted(confs.get(view.id, {})),
            completed_at=view.ended_at,
            updated_at=view.ended_at or view.created_at,
            progress=view,
        )
        for view in views
    ]
