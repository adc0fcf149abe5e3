"""Listing asset events, and sending one as any producer would."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import AfterValidator

from stillair import limits
from stillair.api.models.asset_events import (
    AssetEventCollectionResponse,
    AssetEventResponse,
    asset_event_responses,
    asset_number,
    asset_with,
)
from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.searches import Listing, Pattern
from stillair.api.shapes import (
    Body,
    Id,
    Moment,
    NoTeam,
)
from stillair.errors import StillairError
from stillair.events.assets import AssetEvent
from stillair.events.bodies import EventBody
from stillair.operations.events.assets import catalogue
from stillair.operations.events.history import latest_events
from stillair.operations.events.sending import await_event, send_bodies

routes = Routes(AIRFLOW, "Asset")

DELIVERY_SECONDS = 3


def _of_source(field: str, absent: int | None = None) -> Callable[[AssetEvent], Any]:
    return lambda event: getattr(event.source, field) if event.source else absent


SOURCE = {f"source_{field}": _of_source(field) for field in ("dag_id", "task_id", "run_id")}
SOURCE["source_map_index"] = _of_source("map_index", absent=-1)
ORDERS = SOURCE | dict.fromkeys(("id", "timestamp"), lambda event: (event.timestamp, event.id))


def _within_limit(extra: dict[str, Any]) -> dict[str, Any]:
    limits.check_json("extra", extra, limits.EXTRA_BYTES)
    return extra


class EventFilters(Listing):
    asset_id: int | None = None
    source_dag_id: Id | None = None
    source_task_id: Id | None = None
    source_run_id: Id | None = None
    source_map_index: int | None = None
    name_pattern: Pattern | None = None
    name_prefix_pattern: Pattern | None = None
    timestamp_gte: Moment | None = None
    timestamp_gt: Moment | None = None
    timestamp_lte: Moment | None = None
    timestamp_lt: Moment | None = None

    def takes_asset(self, name: str) -> bool:
        return self.asset_id in (None, asset_number(name)) and self.finds("name", name)


class CreateAssetEventsBody(Body):
    asset_id: int
    partition_key: Id | None = None
    extra: Annotated[dict[str, Any], AfterValidator(_within_limit)] | None = None
    access_control: NoTeam = None


@routes.get("/assets/events")
def get_asset_events(
    call: ThisCall, filters: Annotated[EventFilters, Query()]
) -> AssetEventCollectionResponse:
    """The events of the assets and aliases that published DAGs name

    This route looks at the latest 2,000 of the chosen assets, within the timestamps given. The `source_`
    filters choose among those. To go further back, give `timestamp_lt`.
    """
    store, known, instant = call.store, catalogue(call.store), timedelta.resolution
    assets = list(filter(filters.takes_asset, (asset.serialized.name for asset in known.assets)))
    # A task may emit, through an alias, an asset that no DAG names.
    aliases = known.aliases if filters.asset_id is None or not assets else []
    after, before = filters.timestamp_gt, filters.timestamp_lt
    first = max(filter(None, (filters.timestamp_gte, after and after + instant)), default=None)
    last = min(filter(None, (filters.timestamp_lte, before and before - instant)), default=None)
    events = latest_events(store, assets, aliases, first, last, limits.LISTED_EVENTS)
    found = [
        event
        for event in events
        if filters.takes_asset(event.asset.name)
        and all(getattr(filters, name) in (None, read(event)) for name, read in SOURCE.items())
    ]
    return AssetEventCollectionResponse(
        asset_events=asset_event_responses(store, filters.page_of(found, ORDERS, "timestamp")),
        total_entries=len(found),
        total_entries_limit=limits.LISTED_EVENTS if len(events) == limits.LISTED_EVENTS else None,
    )


@routes.post("/assets/events")
def create_asset_event(call: ThisCall, body: CreateAssetEventsBody) -> AssetEventResponse:
    """Send an event

    The event goes through the events queue, in the caller's name. The reply waits up to 3 seconds for the
    consumers to have it. If it is still in the queue then, `timestamp` is when it was sent. A 200 does not
    mean that every consumer's mapper took the key: `stillair events show` tells that for the reply's
    `event_id`.

    As in Airflow, an `extra` that is given gains `from_rest_api`.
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
