"""Listing asset events, and sending one as any producer would."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import AfterValidator, Field

from stillair import limits
from stillair.api.models.asset_events import (
    AssetEventCollectionResponse,
    AssetEventResponse,
    asset_event_responses,
    asset_number,
    asset_with,
)
from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Body,
    Id,
    Limit,
    MaybeId,
    MaybeMoment,
    MaybePattern,
    Offset,
    OrderBy,
    is_found,
    ordered,
    page,
)
from stillair.errors import StillairError
from stillair.events.assets import AssetEvent
from stillair.events.bodies import EventBody
from stillair.operations.events.assets import catalogue
from stillair.operations.events.history import latest_events
from stillair.operations.events.sending import await_event, send_bodies

routes = Routes(AIRFLOW, "Asset")

DELIVERY_SECONDS = 3
MaybeNumber = Annotated[int | None, Query()]


def _of_source(field: str, absent: int | None = None) -> Callable[[AssetEvent], Any]:
    return lambda event: getattr(event.source, field) if event.source else absent


SOURCE = {f"source_{field}": _of_source(field) for field in ("dag_id", "task_id", "run_id")}
SOURCE["source_map_index"] = _of_source("map_index", absent=-1)
ORDERS = SOURCE | dict.fromkeys(("id", "timestamp"), lambda event: (event.timestamp, event.id))


def _within_limit(extra: dict[str, Any]) -> dict[str, Any]:
    limits.check_json("extra", extra, limits.EXTRA_BYTES)
    return extra


class CreateAssetEventsBody(Body):
    asset_id: int
    partition_key: Id | None = None
    extra: Annotated[dict[str, Any], AfterValidator(_within_limit)] | None = None
    access_control: None = Field(None, description="Stillair has no teams, so this must be null.")


@routes.get("/assets/events")
def get_asset_events(
    call: ThisCall,
    limit: Limit = PAGE_DEFAULT,
    offset: Offset = 0,
    order_by: OrderBy = None,
    asset_id: MaybeNumber = None,
    source_dag_id: MaybeId = None,
    source_task_id: MaybeId = None,
    source_run_id: MaybeId = None,
    source_map_index: MaybeNumber = None,
    name_pattern: MaybePattern = None,
    name_prefix_pattern: MaybePattern = None,
    timestamp_gte: MaybeMoment = None,
    timestamp_gt: MaybeMoment = None,
    timestamp_lte: MaybeMoment = None,
    timestamp_lt: MaybeMoment = None,
) -> AssetEventCollectionResponse:
    """The events of the assets and aliases that published DAGs name

    This route looks at the latest 2,000 of the chosen assets, within the timestamps given.
    """

    def is_chosen(name: str) -> bool:
        return asset_id in (None, asset_number(name)) and is_found(name, name_pattern, name_prefix_pattern)

    store, known, instant = call.store, catalogue(call.store), timedelta.resolution
    assets = [asset.serialized.name for asset in known.assets if is_chosen(asset.serialized.name)]
    # A task may emit, through an alias, an asset that no DAG names.
    aliases = known.aliases if asset_id is None or not assets else []
    first = max(filter(None, (timestamp_gte, timestamp_gt and timestamp_gt + instant)), default=None)
    last = min(filter(None, (timestamp_lte, timestamp_lt and timestamp_lt - instant)), default=None)
    events = latest_events(store, assets, aliases, first, last, limits.LISTED_EVENTS)
    wanted = dict(zip(SOURCE, (source_dag_id, source_task_id, source_run_id, source_map_index), strict=True))
    found = [
        event
        for event in events
        if is_chosen(event.asset.name) and all(v in (None, SOURCE[k](event)) for k, v in wanted.items())
    ]
    shown = page(ordered(found, order_by or ["timestamp"], ORDERS), limit, offset)
    return AssetEventCollectionResponse(
        asset_events=asset_event_responses(store, shown),
        total_entries=len(found),
        total_entries_limit=limits.LISTED_EVENTS if len(events) == limits.LISTED_EVENTS else None,
    )


@routes.post("/assets/events")
def create_asset_event(call: ThisCall, body: CreateAssetEventsBody) -> AssetEventResponse:
    """Send an event

    The event goes through the events queue, in the caller's name. The reply waits up to 3 seconds for the
    consumers to have it. If it is still in the queue then, `timestamp` is when it was sent.
    """
    store = call.store
    asset = asset_with(catalogue(store), body.asset_id).serialized
    # With an id of its own the event counts once, even if boto3 sends it twice.
    event_id = f"api-{store.runtime.token()}"
    extra = {} if body.extra is None else body.extra | {"from_rest_api": True}
    message = EventBody(id=event_id, asset=asset.name, partition_key=body.partition_key, extra=extra)
    list(send_bodies(store, [message.to_body()], sent_for=call.user))
    call.facts |= {"asset": asset.name, "event_id": event_id}
    event = AssetEvent(
        id=event_id,
        asset=asset,
        timestamp=store.runtime.now(),
        partition_key=body.partition_key,
        extra=extra,
    )
    if stored := await_event(store, event_id, min(DELIVERY_SECONDS, call.seconds_left)):
        if stored.refusal:
            raise StillairError(f"The event {event_id} was rejected. {stored.refusal}")
        event.timestamp = stored.received_at
    return asset_event_responses(store, [event])[0]
