"""Assets and aliases, their lineage, and the assets whose events wait at a DAG."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.models.asset_events import asset_number, asset_with, event_number
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, OWN, Routes, ThisCall
from stillair.api.searches import Listing, Pattern
from stillair.api.shapes import MaybeId, MaybeMoment, PathId, PathNumber, Reply
from stillair.engine.instances import number_for
from stillair.engine.watchers import trigger_id
from stillair.errors import NotFoundError
from stillair.events.assets import AssetEvent
from stillair.limits import OBJECT_KEY_BYTES
from stillair.operations.dags.state import display_names, read_head
from stillair.operations.events.assets import (
    Catalogue,
    KnownAsset,
    Published,
    TaskName,
    catalogue,
    publication_times,
    queued_assets,
)
from stillair.operations.events.history import last_event_of
from stillair.operations.events.lineage import Lineage, stack_lineage, with_events
from stillair.operations.events.watchers import WatcherView, list_watchers
from stillair.operations.filling import filled
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Asset")

ORDERS: dict[str, Callable[[KnownAsset], Any]] = {
    "id": lambda asset: asset_number(asset.serialized.name),
    **{name: attrgetter(f"serialized.{name}") for name in ("name", "uri", "group")},
}

lineage_routes = Routes(OWN, "Lineage")


class AliasFilters(Listing):
    name_pattern: Pattern | None = None
    name_prefix_pattern: Pattern | None = None


class AssetFilters(AliasFilters):
    uri_pattern: Pattern | None = None
    uri_prefix_pattern: Pattern | None = None
    dag_ids: list[str] | None = None
    only_active: bool = True


class DagScheduleAssetReference(Reply):
    dag_id: str
    created_at: datetime
    updated_at: datetime


class TaskAssetReference(DagScheduleAssetReference):
    task_id: str


class AssetAliasResponse(Reply):
    id: int
    name: str
    group: str = "asset"


class AssetWatcherResponse(Reply):
    name: str
    trigger_id: int
    created_date: datetime
    # These two are Stillair's own, and are set for a watcher that has a trigger.
    state: Literal["watching", "failing", "off"] | None = None
    error: str | None = None


class LastAssetEventResponse(Reply):
    id: int
    timestamp: datetime


class AssetResponse(Reply):
    """The `id` is made from the name, so it is the same on every stack and says nothing of age.

    `created_at` and `updated_at` are when the DAGs that name the asset were first and last published, and
    `aliases` are those of its last event. A watcher with a trigger also has its `state` and `error`.
    """

    id: int
    name: str
    uri: str
    group: str
    extra: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    scheduled_dags: list[DagScheduleAssetReference]
    producing_tasks: list[TaskAssetReference]
    consuming_tasks: list[TaskAssetReference]
    aliases: list[AssetAliasResponse]
    watchers: list[AssetWatcherResponse]
    last_asset_event: LastAssetEventResponse | None


class AssetCollectionResponse(Reply):
    assets: list[AssetResponse]
    total_entries: int


class AssetAliasCollectionResponse(Reply):
    asset_aliases: list[AssetAliasResponse]
    total_entries: int


class QueuedEventResponse(Reply):
    """`created_at` is that of the first event that waits at the DAG."""

    dag_id: str
    dag_display_name: str
    asset_id: int
    created_at: datetime


class QueuedEventCollectionResponse(Reply):
    queued_events: list[QueuedEventResponse]
    total_entries: int


@routes.get("/assets")
def get_assets(call: ThisCall, filters: Annotated[AssetFilters, Query()]) -> AssetCollectionResponse:
    """The assets that published DAGs name

    They are listed by name unless you say otherwise. `only_active` cannot be false.
    """
    if not filters.only_active:
        raise FieldError(
            ("query", "only_active"), "An asset that no DAG names is not kept, so none is inactive."
        )
    known = catalogue(call.store)
    found = [
        asset
        for asset in known.assets
        if filters.finds("name", asset.serialized.name)
        and filters.finds("uri", asset.serialized.uri)
        and (not filters.dag_ids or asset.dag_ids.intersection(filters.dag_ids))
    ]
    shown = filters.page_of(found, ORDERS, "name")
    return AssetCollectionResponse(assets=_responses(call.store, known, shown), total_entries=len(found))


@routes.get("/assets/aliases")
def get_asset_aliases(
    call: ThisCall, filters: Annotated[AliasFilters, Query()]
) -> AssetAliasCollectionResponse:
    """The aliases that published DAGs name"""
    found = [_alias(name) for name in catalogue(call.store).aliases if filters.finds("name", name)]
    shown = filters.page_of(found, {name: attrgetter(name) for name in ("id", "name")}, "name")
    return AssetAliasCollectionResponse(asset_aliases=shown, total_entries=len(found))


@routes.get("/assets/aliases/<asset_alias_id>")
def get_asset_alias(call: ThisCall, asset_alias_id: PathNumber) -> AssetAliasResponse:
    """An alias"""
    for alias in map(_alias, catalogue(call.store).aliases):
        if alias.id == asset_alias_id:
            return alias
    raise NotFoundError(f"No alias has the id {asset_alias_id}. {AIRFLOW}/assets/aliases lists them.")


@routes.get("/assets/<asset_id>")
def get_asset(call: ThisCall, asset_id: PathNumber) -> AssetResponse:
    """An asset, with the DAGs and tasks that name it"""
    known = catalogue(call.store)
    return _responses(call.store, known, [asset_with(known, asset_id)])[0]


@routes.get("/assets/<asset_id>/queuedEvents")
def get_asset_queued_events(
    call: ThisCall, asset_id: PathNumber, before: MaybeMoment = None
) -> QueuedEventCollectionResponse:
    """The DAGs that have an event of this asset, and wait for others"""
    asset = asset_with(catalogue(call.store), asset_id)
    found = [each for each in _queued(call.store, asset.scheduled, before) if each.asset_id == asset_id]
    return QueuedEventCollectionResponse(queued_events=found, total_entries=len(found))


@routes.get("/dags/<dag_id>/assets/queuedEvents")
def get_dag_asset_queued_events(
    call: ThisCall, dag_id: PathId, before: MaybeMoment = None
) -> QueuedEventCollectionResponse:
    """The assets that a DAG has events of while it waits for others

    This is for a DAG that is not partitioned. Queued events cannot be deleted, but `/partitions/drop` gives
    them up.
    """
    found = _queued(call.store, [read_head(call.store, dag_id).dag_id], before)
    return QueuedEventCollectionResponse(queued_events=found, total_entries=len(found))


@routes.get("/dags/<dag_id>/assets/<asset_id>/queuedEvents")
def get_dag_asset_queued_event(
    call: ThisCall, dag_id: PathId, asset_id: PathNumber, before: MaybeMoment = None
) -> QueuedEventResponse:
    """Whether a DAG has an event of this asset while it waits for others"""
    for each in _queued(call.store, [read_head(call.store, dag_id).dag_id], before):
        if each.asset_id == asset_id:
            return each
    raise NotFoundError(f"No event of the asset {asset_id} waits at {dag_id}.")


@lineage_routes.get("/lineage")
def get_lineage(
    call: ThisCall,
    dag_id: MaybeId = None,
    asset: Annotated[
        str | None, Query(min_length=1, max_length=2 * OBJECT_KEY_BYTES, description="A name, URI or alias.")
    ] = None,
    direction: Annotated[Literal["both", "upstream", "downstream"], Query()] = "both",
    depth: Annotated[
        int | None, Query(ge=1, description="In edges. From one DAG to the next is two.")
    ] = None,
) -> Lineage:
    """The graph of DAGs and assets: all of it, or what is around one of them

    The reply is that of `stillair lineage --json`.
    """
    if dag_id and asset:
        raise FieldError(("query", "asset"), "Name a DAG or an asset, not both.")
    if not (dag_id or asset) and (depth or direction != "both"):
        raise FieldError(
            ("query", "depth" if depth else "direction"), "A depth or a direction needs a DAG or an asset."
        )
    graph = stack_lineage(call.store)
    centre = graph.dag(dag_id) if dag_id else graph.asset(asset) if asset else None
    shown = (
        graph.around(centre, direction != "downstream", direction != "upstream", depth) if centre else graph
    )
    return with_events(call.store, graph, shown)


def _queued(store: Store, dag_ids: Sequence[str], before: datetime | None) -> list[QueuedEventResponse]:
    queued = queued_assets(store, dag_ids)
    names = display_names(store, (each.dag_id for each in queued))
    return [
        QueuedEventResponse(
            dag_id=dag_id, dag_display_name=names[dag_id], asset_id=asset_number(asset), created_at=since
        )
        for dag_id, asset, since in queued
        if before is None or since < before
    ]


def _alias(name: str) -> AssetAliasResponse:
    return AssetAliasResponse(id=number_for("alias", name), name=name)


def _responses(store: Store, known: Catalogue, assets: Sequence[KnownAsset]) -> list[AssetResponse]:
    times = publication_times(store, [known.heads[each] for each in {d for a in assets for d in a.dag_ids}])
    events = store.runtime.parallel(
        [partial(last_event_of, store, asset.serialized.name) for asset in assets]
    )
    watchers = list_watchers(store, [known.heads[each] for asset in assets for each in asset.watched_in])
    return [_response(asset, times, last, watchers) for asset, last in zip(assets, events, strict=True)]


def _response(
    asset: KnownAsset, times: dict[str, Published], last: AssetEvent | None, watchers: list[WatcherView]
) -> AssetResponse:
    def of_dag(dag_id: str) -> dict[str, Any]:
        return {"dag_id": dag_id, "created_at": times[dag_id].first, "updated_at": times[dag_id].last}

    def of_tasks(tasks: list[TaskName]) -> list[TaskAssetReference]:
        return [TaskAssetReference(task_id=task.task_id, **of_dag(task.dag_id)) for task in tasks]

    serialized = asset.serialized
    return filled(
        AssetResponse,
        serialized,
        id=asset_number(serialized.name),
        extra=redacted(serialized.extra),
        created_at=min(times[dag_id].first for dag_id in asset.dag_ids),
        updated_at=max(times[dag_id].last for dag_id in asset.dag_ids),
        scheduled_dags=[DagScheduleAssetReference(**of_dag(dag_id)) for dag_id in asset.scheduled],
        producing_tasks=of_tasks(asset.outlets),
        consuming_tasks=of_tasks(asset.inlets),
        aliases=list(map(_alias, last.aliases)) if last else [],
        watchers=list(_watchers(asset, times, watchers)),
        last_asset_event=last and LastAssetEventResponse(id=event_number(last.id), timestamp=last.timestamp),
    )


def _watchers(
    asset: KnownAsset, times: dict[str, Published], with_triggers: list[WatcherView]
) -> Iterator[AssetWatcherResponse]:
    for address, dag_id in asset.watchers.items():
        number = number_for(asset.serialized.name, address)
        yield AssetWatcherResponse(name=address, trigger_id=number, created_date=times[dag_id].first)
    for each in with_triggers:
        if each.asset == asset.serialized.name:
            created = min(times[dag_id].first for dag_id in each.dag_ids)
            yield filled(AssetWatcherResponse, each, trigger_id=trigger_id(each.id), created_date=created)
