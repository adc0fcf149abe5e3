"""Listing, pausing and deleting DAGs."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, partial
from operator import attrgetter
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.models.dags import (
    DAGCollectionResponse,
    DAGResponse,
    Dags,
    DagVersionResponse,
    Versions,
    shown_schema,
)
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.searches import Paged, Pattern, RunStateName, Several, matches
from stillair.api.shapes import Body, PathId, Reply, ordered, page
from stillair.engine.serialized import SerializedDag
from stillair.errors import ConflictError
from stillair.events.assets import Condition
from stillair.operations.dags.deleting import delete_small_dag
from stillair.operations.dags.serialized import dag_of
from stillair.operations.dags.state import (
    all_heads,
    count_active_runs,
    live_heads,
    read_head,
    set_all_paused,
    set_paused,
)
from stillair.operations.filling import filled
from stillair.operations.runs.reading import as_amended
from stillair.operations.runs.search import last_runs
from stillair.records.dags import DagHead
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "DAG")

PAUSED_AT_ONCE = 50
# The most runs, and the most partitions, that one request can be sure to delete in its time.
DELETED_ITEMS = 100

PausedMask = Annotated[list[Literal["is_paused"]] | None, Query(max_length=1)]


class DagChoice(Paged):
    dag_id_pattern: Pattern | None = None
    dag_id_prefix_pattern: Pattern | None = None
    tags: Several[Pattern] = []
    tags_match_mode: Literal["any", "all"] | None = None
    owners: Several[Pattern] = []
    exclude_stale: bool = True
    paused: bool | None = None


class DagFilters(DagChoice):
    dag_display_name_pattern: Pattern | None = None
    dag_display_name_prefix_pattern: Pattern | None = None
    has_import_errors: bool | None = None
    last_dag_run_state: RunStateName | None = None
    bundle_name: str | None = None
    bundle_version: str | None = None
    has_asset_schedule: bool | None = None
    asset_dependency: Pattern | None = None


class TagFilters(Paged):
    tag_name_pattern: Pattern | None = None
    tag_name_prefix_pattern: Pattern | None = None


class DAGPatchBody(Body):
    is_paused: bool


class DAGTagCollectionResponse(Reply):
    tags: list[str]
    total_entries: int


class DAGDetailsResponse(DAGResponse):
    catchup: bool
    concurrency: int
    dag_run_timeout: timedelta | None
    start_date: datetime | None
    end_date: datetime | None
    timezone: str
    is_paused_upon_creation: bool | None
    asset_expression: dict[str, Any] | None
    params: dict[str, Any]
    doc_md: str | None
    render_template_as_native_obj: bool
    template_search_path: list[str] | None = None
    default_args: dict[str, Any] | None = None
    last_parsed: datetime | None
    active_runs_count: int
    latest_dag_version: DagVersionResponse | None


@routes.get("/dags")
def get_dags(call: ThisCall, filters: Annotated[DagFilters, Query()]) -> DAGCollectionResponse:
    """The published DAGs

    `last_dag_run_state` is slow with many DAGs, since it makes a request to DynamoDB for each.

    Otherwise 1,000 DAGs take 4 requests, and 10 more the first time that a function filters by tag.
    """
    return _collection(call.store, _find(call.store, filters), filters)


@routes.patch("/dags", finds_dags=True)
def patch_dags(
    call: ThisCall,
    body: DAGPatchBody,
    filters: Annotated[DagChoice, Query()],
    update_mask: PausedMask = None,
    dry_run: Annotated[bool, Query()] = False,
) -> DAGCollectionResponse:
    """Pause or unpause every DAG that matches

    `limit` and `offset` page only the reply. A pattern is required, and `~` matches all. An operator of tags
    adds `tags`, since one DAG that is not theirs has the whole request refused.
    """
    if not (filters.dag_id_pattern or filters.dag_id_prefix_pattern):
        raise FieldError(("query", "dag_id_pattern"), "Say which DAGs to change. `~` is all of them.")
    store = call.store
    heads = {head.dag_id: head for head in _find(store, DagFilters(**filters.model_dump()))}
    call.check_dags(heads, "Choose the DAGs by tag.")
    left = [] if dry_run else [dag_id for dag_id, head in heads.items() if head.is_paused != body.is_paused]
    call.facts["dags_to_change"] = len(left)
    while left:
        if not call.seconds_left:
            raise ConflictError(f"Time ran out with {len(left)} DAGs still to change. Try again.")
        batch, left = left[:PAUSED_AT_ONCE], left[PAUSED_AT_ONCE:]
        heads |= {head.dag_id: head for head in set_all_paused(store, batch, body.is_paused)}
    return _collection(store, list(heads.values()), filters)


@routes.get("/dags/<dag_id>")
def get_dag(call: ThisCall, dag_id: PathId) -> DAGResponse:
    """One DAG"""
    return Dags(call.store, [read_head(call.store, dag_id)]).responses()[0]


@routes.get("/dags/<dag_id>/details")
def get_dag_details(call: ThisCall, dag_id: PathId) -> DAGDetailsResponse:
    """One DAG, with its params, docs and asset condition"""
    store = call.store
    head = read_head(store, dag_id)
    dag, (brief,) = dag_of(store, head.version), Dags(store, [head]).responses()
    return filled(
        DAGDetailsResponse,
        brief,
        dag,
        concurrency=dag.max_active_tasks,
        dag_run_timeout=timedelta(seconds=dag.timeout_seconds) if dag.timeout_seconds else None,
        asset_expression=_expression(dag.assets.condition) if dag.assets else None,
        params=_params(dag),
        doc_md=redacted(dag.doc_md),
        render_template_as_native_obj=dag.renders_native_objects,
        last_parsed=brief.last_parsed_time,
        active_runs_count=count_active_runs(store, dag_id),
        latest_dag_version=Versions(store, [head], [(dag_id, head.version)]).response(dag_id, head.version),
    )


@routes.patch("/dags/<dag_id>")
def patch_dag(
    call: ThisCall, dag_id: PathId, body: DAGPatchBody, update_mask: PausedMask = None
) -> DAGResponse:
    """Pause or unpause a DAG"""
    return Dags(call.store, [set_paused(call.store, dag_id, body.is_paused)]).responses()[0]


@routes.delete("/dags/<dag_id>")
def delete_dag(call: ThisCall, dag_id: PathId) -> None:
    """Delete a DAG and its history

    The request is refused while a run is running, and for a DAG with over 100 runs or partitions. Use
    `stillair dags delete` for those.
    """
    delete_small_dag(call.store, dag_id, DELETED_ITEMS, call.seconds_left / 2)


@routes.get("/dagTags")
def get_dag_tags(call: ThisCall, filters: Annotated[TagFilters, Query()]) -> DAGTagCollectionResponse:
    """The tags of the DAGs that have not been removed"""
    dags = Dags(call.store, live_heads(call.store))
    tags = {tag for head in dags.heads for tag in dags.outline(head).dag.tags}
    found = [tag for tag in tags if filters.finds("tag_name", tag)]
    return DAGTagCollectionResponse(
        tags=filters.page_of(found, {"name": str}, "name"), total_entries=len(found)
    )


def _collection(store: Store, heads: list[DagHead], paged: Paged) -> DAGCollectionResponse:
    shown = Dags(store, page(heads, paged.limit, paged.offset))
    return DAGCollectionResponse(dags=shown.responses(), total_entries=len(heads))


def _find(store: Store, wanted: DagFilters) -> list[DagHead]:
    """Serialized DAGs and last runs are read only for a filter or an order that needs them."""
    dags = Dags(store, [head for head in all_heads(store) if _head_fits(head, wanted)])
    needs_outline = wanted.tags or wanted.owners or wanted.has_asset_schedule is not None
    patterns = (
        wanted.dag_display_name_pattern,
        wanted.dag_display_name_prefix_pattern,
        wanted.asset_dependency,
    )
    heads = [
        head
        for head in dags.heads
        if (not (needs_outline or any(patterns)) or _outline_fits(dags, head, wanted))
        and (wanted.bundle_version is None or wanted.bundle_version == dags.bundle_version(head))
        and (wanted.has_import_errors is None or wanted.has_import_errors == dags.has_import_errors(head))
    ]
    lasts = cache(partial(last_runs, store, [head.dag_id for head in heads]))

    def of_last_run(name: str) -> Callable[[DagHead], Any]:
        return lambda head: (run := lasts().get(head.dag_id)) and getattr(as_amended(run), name)

    if wanted.last_dag_run_state:
        heads = [head for head in heads if of_last_run("state")(head) == wanted.last_dag_run_state]
    orders: dict[str, Callable[[DagHead], Any]] = {
        "dag_id": attrgetter("dag_id"),
        "dag_display_name": lambda head: dags.outline(head).display_name,
        "next_dagrun": lambda head: head.next_run and head.next_run.run_after,
        "last_run_state": of_last_run("state"),
        "last_run_start_date": of_last_run("started_at"),
    }
    return ordered(heads, wanted.order_by, orders)


def _head_fits(head: DagHead, wanted: DagFilters) -> bool:
    return (
        not (wanted.exclude_stale and head.is_retired)
        and wanted.paused in (None, head.is_paused)
        and wanted.bundle_name in (None, head.source)
        and wanted.finds("dag_id", head.dag_id)
    )


def _outline_fits(dags: Dags, head: DagHead, wanted: DagFilters) -> bool:
    outline = dags.outline(head)
    dag, combine = outline.dag, all if wanted.tags_match_mode == "all" else any
    selectors = dag.assets.condition.selectors() if dag.assets else ()
    assets = [name for each in selectors for name in (each.label, each.asset.uri if each.asset else None)]
    return (
        (not wanted.tags or combine(tag in dag.tags for tag in wanted.tags))
        and (not wanted.owners or any(matches(owner, *outline.owners) for owner in wanted.owners))
        and wanted.finds("dag_display_name", outline.display_name)
        and wanted.has_asset_schedule in (None, dag.assets is not None)
        and matches(wanted.asset_dependency, *assets)
    )


def _params(dag: SerializedDag) -> dict[str, Any]:
    return {
        name: {
            "value": redacted((param.default or {}).get("value"), name),
            "description": param.description,
            "schema": shown_schema(name, param),
        }
        for name, param in dag.params.items()
    }


def _expression(condition: Condition) -> dict[str, Any]:
    selector = condition.selector
    if selector is None:
        return {condition.operator: list(map(_expression, condition.parts))}
    if selector.asset:
        return {"asset": selector.asset.model_dump(include={"name", "uri", "group"})}
    if selector.alias:
        return {"alias": {"name": selector.alias}}
    return {"asset_ref": selector.model_dump(include={"name", "uri"}, exclude_none=True)}
