"""The one state that a partition is in, and why, even where its events have expired."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from operator import attrgetter

from stillair import partitions
from stillair.documents import Document, Instant, JsonObject
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunState
from stillair.errors import LimitError
from stillair.operations.partitions.records import DagPartition, Records
from stillair.operations.partitions.subjects import Subject, mapper_of
from stillair.operations.partitions.waiting import describe_staleness, why_given_up
from stillair.operations.runs.reading import end_reason_of
from stillair.partitions import PartitionMapper, UnmappableKeyError
from stillair.partitions.base import downstream_keys
from stillair.partitions.placement import DEFAULT_MAX_DOWNSTREAM_KEYS
from stillair.records.backfills import LatestRun
from stillair.records.contents import PartitionContents, is_waiting
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.items import ITEM_TTL
from stillair.records.keys import Kind
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.store.spans import get_many
from stillair.store.stack import Store

CONSUMERS_ASKED = 3


class State(StrEnum):
    """The most pressing first."""

    FAILED = "failed"
    STALE = "stale"
    GIVEN_UP = "given_up"
    WAITING = "waiting"
    NEVER_SEEN = "never_seen"
    RUNNING = "running"
    EXPIRED = "expired"
    DONE = "done"
    NOT_DUE = "not_due"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {state: rank for rank, state in enumerate(State)}
_RANK = attrgetter("state.rank")


# A partition's status. The class keeps this name because the API's schema publishes it.
class Standing(Document):
    partition_key: str
    state: State
    # When the period starts, if the key names one.
    start: Instant | None = None
    # The other segments of a product key.
    series: list[str] = []
    # The DAG whose partition decides the state (for an asset, a producer), and that partition's newest run.
    dag_id: str | None = None
    run_id: str | None = None
    # How many of a window's members have come, and how many the wait policy needs. Both are set while
    # the partition waits, and in the detail of one that was given up.
    have: int | None = None
    needed: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Judge:
    """Decides each key's status from all of its partitions and events.

    An asset's key is done once it has an event, unless its producer's partition is running or stale, or has
    failed since. With no event it has its producer's state, or is never seen if that emitted none. A key
    whose events have expired is still done if its producer ran, or a consumer that needed it. It is expired
    if a consumer ran that could do without it, and otherwise looks never seen.
    """

    store: Store
    is_of_asset: bool = False
    # The asset's events from before this time may have expired.
    events_kept_since: datetime | None = None

    def status(self, key: str, records: Records) -> Standing | None:
        """Return None if nothing counts, as when a change of mapper has taken a partition's events away."""
        found = (self._through(key, stored, records.event_times) for stored in records.stored)
        statuses = [each for each in found if each]
        if records.event_times:
            # The key has an event, so it does not matter that some producer has not made one.
            outweighed = (State.WAITING, State.GIVEN_UP, State.NEVER_SEEN)
            statuses = [each for each in statuses if each.state not in outweighed]
            return min(statuses, key=_RANK, default=Standing(partition_key=key, state=State.DONE))
        return min(statuses, key=_RANK, default=None)

    def _through(self, key: str, stored: DagPartition, event_times: list[datetime]) -> Standing | None:
        status, run = status_of(self.store, key, stored), stored.run
        if not (self.is_of_asset and status and run and run.ended_at):
            return status
        if status.state is State.FAILED and any(t >= (run.started_at or run.ended_at) for t in event_times):
            # The task that writes the asset did its part.
            is_stale = stored.partition is not None and stored.partition.is_stale
            status.state = State.STALE if is_stale else State.DONE
            status.reason = f"The key has its event, though the newest run of {status.dag_id} failed."
        elif status.state is State.DONE and not (event_times or self._has_outlived_its_events(run)):
            status.state = State.NEVER_SEEN
            status.reason = f"The run of {status.dag_id} succeeded, and emitted no event with this key."
        return status

    def _has_outlived_its_events(self, run: Run) -> bool:
        since = self.events_kept_since
        return bool(run.remains or (since and run.ended_at and run.ended_at < since))


def judge_for(store: Store, subject: Subject) -> Judge:
    if subject.kind == "dag" or not subject.producers:
        return Judge(store, subject.kind == "asset")
    oldest = next(map(LogEntry.from_item, store.db.items(Kind.LOG, link_owner(subject.name), limit=1)), None)
    # No event expires sooner than this.
    surely_kept = store.runtime.now() - ITEM_TTL
    return Judge(store, True, min(oldest.timestamp, surely_kept) if oldest else None)


def status_of(store: Store, key: str, stored: DagPartition) -> Standing | None:
    partition, run = stored.partition, stored.run
    status = Standing(
        partition_key=key, state=State.DONE, dag_id=stored.dag.dag_id, run_id=run and run.facts.run_id
    )
    if run and not run.state.is_finished:
        status.state = State.RUNNING
        status.reason = "The partition's run is queued." if run.state is RunState.QUEUED else None
    elif run and run.state is RunState.FAILED:
        status.state, status.reason = State.FAILED, end_reason_of(run) or "The partition's newest run failed."
    elif partition and partition.is_stale:
        status.state, status.reason = State.STALE, _why_stale(partition)
    elif partition and is_waiting(stored.dag.assets, partition, run.facts if run else None):
        _describe_wait(store, status, stored, partition)
    elif partition and partition.dropped and run is None:
        status.state, status.reason = State.GIVEN_UP, why_given_up(partition)
    elif run is None:
        return None
    elif run.consumed and run.consumed.missing:
        status.reason = "The partition ran without all of its keys."
    return status


def unseen(key: str, due_at: datetime | None, now: datetime) -> Standing:
    return Standing(partition_key=key, state=State.NEVER_SEEN if due_at and due_at <= now else State.NOT_DUE)


def _why_stale(partition: Partition) -> str:
    stale = partition.stale
    if stale and stale.sources and not (stale.corrections or stale.is_rerun):
        what = "a stale partition" if stale.sources == 1 else f"{stale.sources:,} stale partitions"
        return f"The partition is built from {what}."
    return describe_staleness(partition, [])


def _describe_wait(store: Store, status: Standing, stored: DagPartition, partition: Partition) -> None:
    collection, schedule = partition.collection, stored.dag.assets
    status.state = State.WAITING
    if schedule and collection.inputs:
        progress = PartitionContents(store, schedule, partition, None).progress_as_counted
        status.have, status.needed = progress or (None, None)
    if schedule is None or (partition.superseded and not collection.inputs):
        status.reason = "The DAG's schedule has changed, and its events are about to be judged again."
    elif schedule.condition.holds(collection.is_met):
        status.reason = "The partition is complete, and about to run."
    else:
        status.reason = collection.shortfall(schedule.condition)
    if partition.is_overdue:
        status.reason += " The partition is past its deadline."


def expired_statuses(store: Store, subject: Subject, keys: Collection[str]) -> dict[str, Standing]:
    """Ask consumers' runs about keys with no events. Events outlive runs, so only expired runs count."""
    found: dict[str, Standing] = {}
    # A fan-out is left out, as it would multiply the keys to be read.
    consumers = [each for each in built_in_mappers(subject) if each[1]["kind"] != "FanOutMapper"]
    for dag, mapper in consumers[:CONSUMERS_ASKED] if keys else ():
        is_strict = mapper["kind"] == "IdentityMapper" or mapper.get("wait_policy") == {"kind": "WaitForAll"}
        needs_each = is_strict and dag.assets and dag.assets.condition.requires(subject.assets[0])
        unproven = [key for key in keys if key not in found or found[key].state is State.EXPIRED]
        for key, run in _expired_runs(store, dag, partitions.from_serialized(mapper), unproven):
            consumer = f"{dag.dag_id} {run.facts.partition_key}"
            state, reason = State.EXPIRED, f"Any events have expired, and {consumer} could run without it."
            if needs_each and run.consumed and not run.consumed.missing:
                state, reason = State.DONE, f"The key's events have expired, and {consumer} ran with it."
            found[key] = Standing(partition_key=key, state=state, reason=reason)
    return found


def keys_fed_by(mapper: PartitionMapper, key: str) -> list[str]:
    try:
        return downstream_keys(mapper, key, mapper.max_downstream_keys or DEFAULT_MAX_DOWNSTREAM_KEYS)
    except (UnmappableKeyError, LimitError):  # The scheduler rejects such an event, so it feeds nothing.
        return []


def built_in_mappers(subject: Subject) -> Iterator[tuple[SerializedDag, JsonObject]]:
    """Yield each of an asset's consumers whose mapper can be run here, with that mapper."""
    for dag in subject.consumers:
        mapper = mapper_of(dag, subject.assets[0])
        if mapper and not partitions.holds_user_code(mapper):
            yield dag, mapper


def _expired_runs(
    store: Store, dag: SerializedDag, mapper: PartitionMapper, keys: Collection[str]
) -> Iterator[tuple[str, Run]]:
    fed = {key: each for key in keys for each in keys_fed_by(mapper, key)[:1]}
    latest = get_many(store.db, LatestRun, Kind.LATEST, dag.dag_id, fed.values())
    runs = get_many(store.db, Run, Kind.RUN, dag.dag_id, filter(None, (e.run_id for e in latest.values())))
    for key, downstream in fed.items():
        run = runs.get(latest[downstream].run_id or "") if downstream in latest else None
        if run and run.remains and run.consumed:
            yield key, run
