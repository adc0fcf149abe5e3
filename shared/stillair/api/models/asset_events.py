"""Asset events, as Airflow shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from stillair.api.searches import Counted
from stillair.api.shapes import Reply
from stillair.engine.instances import number_for
from stillair.errors import NotFoundError
from stillair.events.assets import AssetEvent
from stillair.operations.events.assets import Catalogue, KnownAsset
from stillair.operations.events.history import FedRun, runs_fed_by
from stillair.operations.filling import filled
from stillair.secrets.masking import redacted
from stillair.store.stack import Store


class DagRunAssetReference(Reply):
    run_id: str
    dag_id: str
    logical_date: datetime | None
    start_date: datetime
    end_date: datetime | None
    state: str
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    partition_key: str | None
    triggering: bool


class AssetEventResponse(Reply):
    """`created_dagruns` has up to 25 runs. One that has not started gives its `run_after` as `start_date`."""

    id: int
    asset_id: int
    uri: str
    name: str
    group: str
    extra: dict[str, Any]
    source_task_id: str | None
    source_dag_id: str | None
    source_run_id: str | None
    source_map_index: int
    created_dagruns: list[DagRunAssetReference]
    timestamp: datetime
    partition_key: str | None
    # Stillair's own: the id that `stillair events show` takes.
    event_id: str


class AssetEventCollectionResponse(Counted):
    asset_events: list[AssetEventResponse]


def asset_number(name: str) -> int:
    return number_for("asset", name)


def asset_with(known: Catalogue, asset_id: int) -> KnownAsset:
    for asset in known.assets:
        if asset_number(asset.serialized.name) == asset_id:
            return asset
    raise NotFoundError(f"No published DAG names an asset with the id {asset_id}. /api/v2/assets lists them.")


def event_number(event_id: str) -> int:
    return number_for("event", event_id)


def asset_event_responses(store: Store, events: Sequence[AssetEvent]) -> list[AssetEventResponse]:
    """Each event costs a request or two, so give no more than a page of them."""
    fed = runs_fed_by(store, [event.id for event in events])
    return [_response(event, fed[event.id]) for event in events]


def _response(event: AssetEvent, fed: list[FedRun]) -> AssetEventResponse:
    source = event.source
    return filled(
        AssetEventResponse,
        event,
        event.asset,
        id=event_number(event.id),
        asset_id=asset_number(event.asset.name),
        extra=redacted(event.extra),
        source_task_id=source.task_id if source else None,
        source_dag_id=source.dag_id if source else None,
        source_run_id=source.run_id if source else None,
        source_map_index=source.map_index if source else -1,
        created_dagruns=list(map(_reference, fed)),
        event_id=event.id,
    )


def _reference(fed: FedRun) -> DagRunAssetReference:
    run = fed.run
    # Airflow's schema has no null for the start.
    span = {"start_date": run.started_at or run.facts.run_after, "end_date": run.ended_at}
    return filled(DagRunAssetReference, run.facts, run, **span, triggering=fed.is_newest_event)
