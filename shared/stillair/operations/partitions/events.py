"""The events of one partition, with those that came as corrections."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from stillair import partitions
from stillair.documents import Document, Instant
from stillair.engine.partitions.evaluation import Question, answer
from stillair.engine.serialized import SerializedDag
from stillair.events.assets import AssetEvent
from stillair.operations.filling import filled
from stillair.operations.partitions.records import DagPartition
from stillair.operations.partitions.subjects import Subject, mapper_of
from stillair.records.assets import load_events
from stillair.records.dags import link_owner
from stillair.records.deliveries import Delivery
from stillair.records.events import LogEntry, history_by_key
from stillair.records.keys import Kind, part
from stillair.records.partitions import Arrival, Firing, Partition
from stillair.records.runs import Run
from stillair.store.stack import Store

MOST_EVENTS = 1_000
# This limit is lower, since finding what became of each emitted event takes a query.
MOST_EMITTED_EVENTS = 100

Outcome = Literal["consumed", "waiting", "dropped", "superseded"]


class Refusal(Document):
    dag_id: str
    outcome: Literal["rejected", "missed"]
    reason: str | None


class PartitionEvent(Document):
    id: str
    asset: str
    partition_key: str | None
    timestamp: Instant
    is_correction: bool = False
    # The run that emitted the event, if a task did.
    source_dag_id: str | None
    source_run_id: str | None
    # In a consumer's partition: what became of the event there, and the run that first took it.
    outcome: Outcome | None = None
    run_id: str | None = None
    # Under an asset's key: the consumers that did not take the event.
    refusals: list[Refusal] = []


def events_received(
    store: Store, stored: DagPartition, firings: Sequence[Firing]
) -> tuple[list[PartitionEvent], bool]:
    """Return a consumer partition's latest events, oldest first, and whether it has more."""
    partition = stored.partition
    if partition is None:
        return [], False
    items = list(store.db.items(Kind.ARRIVAL, partition.owner, ascending=False, limit=MOST_EVENTS + 1))
    # An event that was judged again is in several collections, and the last counts.
    arrivals = {each.event_id: each for each in map(Arrival.from_item, reversed(items[:MOST_EVENTS]))}
    events = load_events(store, (each.event for each in arrivals.values()))
    run_ids = {each.firing: each.run_id for each in firings}
    if stored.run and stored.run.consumed:
        run_ids[stored.run.consumed.firing] = stored.run.facts.run_id
    views, consumed = [], set[tuple[str, str | None]]()
    for event in sorted(events, key=lambda each: (arrivals[each.id].firing, each.timestamp, each.id)):
        view, firing = _view(event), arrivals[event.id].firing
        view.outcome, view.run_id = _outcome(partition, firing, run_ids)
        identity = event.asset.name, event.partition_key
        is_after_a_run = firing > min(run_ids, default=firing) or _follows_backfill(
            stored.run, event.timestamp
        )
        view.is_correction = is_after_a_run and (
            identity in consumed or _corrects(stored.dag, partition, event)
        )
        if view.run_id:
            consumed.add(identity)
        views.append(view)
    return views, len(items) > MOST_EVENTS


def events_emitted(store: Store, subject: Subject, key: str) -> tuple[list[PartitionEvent], bool]:
    """Return the key's latest events (for a DAG, those that its tasks emitted), and whether it has more."""
    views, has_more, most = list[PartitionEvent](), False, MOST_EMITTED_EVENTS
    for asset in subject.assets:
        group = history_by_key(link_owner(asset.name))
        listed = store.db.listed_under("partitions", group, f"{part(key)}#", ascending=False, limit=most + 1)
        entries = [each for each in store.db.get_all(LogEntry, listed[:most]) if each.partition_key == key]
        views += map(_view, load_events(store, (each.event for each in entries)))
        has_more |= len(listed) > most
    own = [each for each in views if subject.kind == "asset" or each.source_dag_id == subject.name]
    return sorted(own, key=lambda each: (each.timestamp, each.id)), has_more


def note_deliveries(events: Sequence[PartitionEvent], deliveries: Sequence[Delivery]) -> None:
    """Mark the refusals, and the corrections: every event of an asset's key but the first."""
    assets = set[str]()
    for event in events:
        event.is_correction = event.asset in assets
        assets.add(event.asset)
        event.refusals = [
            filled(Refusal, each)
            for each in deliveries
            if each.event_id == event.id and each.outcome in ("rejected", "missed") and not each.has_moved
        ]


def _view(event: AssetEvent) -> PartitionEvent:
    dag_id, run_id = (event.source.dag_id, event.source.run_id) if event.source else (None, None)
    return filled(PartitionEvent, event, asset=event.asset.name, source_dag_id=dag_id, source_run_id=run_id)


def _outcome(partition: Partition, firing: int, run_ids: dict[int, str]) -> tuple[Outcome, str | None]:
    if firing == partition.firing:
        return "waiting", None
    if firing in run_ids or firing in partition.inherited:
        return "consumed", run_ids.get(min((each for each in run_ids if each >= firing), default=firing))
    is_dropped = partition.dropped is not None and firing in partition.dropped.firings
    return "dropped" if is_dropped else "superseded", None


def _follows_backfill(run: Run | None, time: datetime) -> bool:
    return bool(run and run.consumed is None and run.started_at and run.started_at < time)


def _corrects(dag: SerializedDag, partition: Partition, event: AssetEvent) -> bool:
    """As in the scheduler, an event corrects a partition if it has its key or is a member of its window."""
    mapper = mapper_of(dag, event.asset)
    if event.partition_key == partition.partition_key or not mapper:
        return bool(mapper)
    if partitions.holds_user_code(mapper):
        return mapper["kind"] == "RollupMapper" or partition.is_stale
    question = Question(name=event.asset.name, uri=event.asset.uri, key=event.partition_key or "")
    placements = answer(partitions.from_serialized(mapper), question).placements
    return any(each.member for each in placements if each.key == partition.partition_key)
