"""The one state that a partition is in, and why."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from stillair import partitions
from stillair.documents import Document, Instant, JsonObject
from stillair.engine.serialized import AssetSchedule, SerializedDag
from stillair.engine.states import RunState
from stillair.events.assets import SerializedAsset
from stillair.operations.partitions.records import Made, Records
from stillair.operations.partitions.subjects import Subject
from stillair.operations.partitions.waiting import describe_staleness, why_given_up
from stillair.partitions import PartitionMapper, UnmappableKeyError
from stillair.partitions.base import downstream_keys
from stillair.partitions.placement import DEFAULT_MAX_DOWNSTREAM_KEYS
from stillair.records.backfills import LatestRun
from stillair.records.contents import Contents, is_waiting
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.items import PASSING_ITEM_LIFE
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


class Standing(Document):
    partition_key: str
    state: State
    # Of its period, if its key names one.
    start: Instant | None = None
    # The other segments of a product key.
    series: list[str] = []
    # The partition that gives it its state, which for an asset is a producer's, and its newest run.
    dag_id: str | None = None
    run_id: str | None = None
    # While it waits for a window, and in the detail of one that was given up:
    # the members that have come, and those that its policy needs.
    have: int | None = None
    needed: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Judge:
    store: Store
    is_of_asset: bool = False
    # The asset's events from before then may have expired.
    events_kept_since: datetime | None = None

    def standing(self, key: str, records: Records) -> Standing | None:
        """None where nothing counts, as when a change of mapper has taken a partition's events away."""
        found = (self._through(key, made, records.event_times) for made in records.made)
        standings = [each for each in found if each]
        if records.event_times:
            # What one producer has yet to do, or never will, another has done.
            overruled = (State.WAITING, State.GIVEN_UP, State.NEVER_SEEN)
            standings = [each for each in standings if each.state not in overruled]
            return min(standings, key=_rank, default=Standing(partition_key=key, state=State.DONE))
        return min(standings, key=_rank, default=None)

    def _through(self, key: str, made: Made, event_times: list[datetime]) -> Standing | None:
        standing, run = standing_of(self.store, key, made), made.run
        if not (self.is_of_asset and standing and run and run.ended_at):
            return standing
        if standing.state is State.FAILED and any(t >= (run.started_at or run.ended_at) for t in event_times):
            # The task that writes the asset did its part.
            is_stale = made.partition is not None and made.partition.is_stale
            standing.state = State.STALE if is_stale else State.DONE
            standing.reason = f"It has its event, though the newest run of {standing.dag_id} failed."
        elif standing.state is State.DONE and not (event_times or self._has_outlived_its_events(run)):
            standing.state = State.NEVER_SEEN
            standing.reason = f"The run of {standing.dag_id} succeeded, and emitted no event with this key."
        return standing

    def _has_outlived_its_events(self, run: Run) -> bool:
        since = self.events_kept_since
        return bool(run.remains or (since and run.ended_at and run.ended_at < since))


def judge_for(store: Store, subject: Subject) -> Judge:
    if subject.kind == "dag" or not subject.makers:
        return Judge(store, subject.kind == "asset")
    oldest = next(map(LogEntry.from_item, store.db.items(Kind.LOG, link_owner(subject.name), limit=1)), None)
    # No event is kept for less than this.
    surely_kept = store.runtime.now() - PASSING_ITEM_LIFE
    return Judge(store, True, min(oldest.timestamp, surely_kept) if oldest else None)


def standing_of(store: Store, key: str, made: Made) -> Standing | None:
    partition, run = made.partition, made.run
    standing = Standing(
        partition_key=key, state=State.DONE, dag_id=made.form.dag_id, run_id=run and run.facts.run_id
    )
    if run and not run.state.is_finished:
        standing.state = State.RUNNING
        standing.reason = "Its run is queued." if run.state is RunState.QUEUED else None
    elif run and run.state is RunState.FAILED:
        standing.state, standing.reason = State.FAILED, run.end_reason or "Its newest run failed."
    elif partition and partition.is_stale:
        standing.state, standing.reason = State.STALE, _why_stale(partition)
    elif partition and is_waiting(made.form.assets, partition, run.facts if run else None):
        _describe_wait(store, standing, made, partition)
    elif partition and partition.dropped and run is None:
        standing.state, standing.reason = State.GIVEN_UP, why_given_up(partition)
    elif run is None:
        return None
    elif run.consumed and run.consumed.missing:
        standing.reason = "It ran without all of its keys."
    return standing


def unseen(key: str, due_at: datetime | None, now: datetime) -> Standing:
    return Standing(partition_key=key, state=State.NEVER_SEEN if due_at and due_at <= now else State.NOT_DUE)


def _rank(standing: Standing) -> int:
    return standing.state.rank


def _why_stale(partition: Partition) -> str:
    stale = partition.stale
    if stale and stale.sources and not (stale.corrections or stale.is_rerun):
        what = "a stale partition" if stale.sources == 1 else f"{stale.sources:,} stale partitions"
        return f"It is built from {what}."
    return describe_staleness(partition, [])


def _describe_wait(store: Store, standing: Standing, made: Made, partition: Partition) -> None:
    collection, schedule = partition.collection, made.form.assets
    standing.state = State.WAITING
    if schedule and collection.inputs:
        progress = Contents(store, schedule, partition, None).progress_as_counted
        standing.have, standing.needed = progress or (None, None)
    if schedule is None or (partition.superseded and not collection.inputs):
        standing.reason = "The DAG's schedule has changed, and its events are about to be judged again."
    elif schedule.condition.holds(collection.is_met):
        standing.reason = "It is complete, and about to run."
    else:
        standing.reason = collection.shortfall(schedule.condition)
    if partition.is_overdue:
        standing.reason += " It is past its deadline."


def expired_standings(store: Store, subject: Subject, keys: Collection[str]) -> dict[str, Standing]:
    """An event outlives the run that took it, so only an expired run can have had one that is gone."""
    found: dict[str, Standing] = {}
    for form, mapper in list(_built_in_mappers(subject))[:CONSUMERS_ASKED] if keys else ():
        assert form.assets
        needs_each = _needs_each_key(form.assets, mapper, subject.assets[0])
        unproven = [key for key in keys if key not in found or found[key].state is State.EXPIRED]
        for key, run in _expired_takers(store, form, partitions.from_form(mapper), unproven):
            taker = f"{form.dag_id} {run.facts.partition_key}"
            if needs_each and run.consumed and not run.consumed.missing:
                state, reason = State.DONE, f"Its events have expired, and {taker} ran with it."
            else:
                state, reason = State.EXPIRED, f"Any events have expired, and {taker} could run without it."
            found[key] = Standing(partition_key=key, state=state, reason=reason)
    return found


def keys_fed_by(mapper: PartitionMapper, key: str) -> list[str]:
    try:
        return list(downstream_keys(mapper, key, mapper.max_downstream_keys or DEFAULT_MAX_DOWNSTREAM_KEYS))
    except UnmappableKeyError:
        return []


def _built_in_mappers(subject: Subject) -> Iterator[tuple[SerializedDag, JsonObject]]:
    """A fan-out is left out, as it would multiply the keys to be read."""
    for form in subject.consumers:
        asset = subject.assets[0]
        mapper = form.assets and form.assets.mapper_for(asset.name, asset.uri)
        if mapper and not partitions.holds_user_code(mapper) and mapper["kind"] != "FanOutMapper":
            yield form, mapper


def _needs_each_key(schedule: AssetSchedule, mapper: JsonObject, asset: SerializedAsset) -> bool:
    is_optional = schedule.condition.holds(lambda each: not each.selects(asset.name, asset.uri, []))
    is_strict = mapper["kind"] == "IdentityMapper" or mapper.get("wait_policy") == {"kind": "WaitForAll"}
    return is_strict and not is_optional


def _expired_takers(
    store: Store, dag: SerializedDag, mapper: PartitionMapper, keys: Collection[str]
) -> Iterator[tuple[str, Run]]:
    fed = {key: each for key in keys for each in keys_fed_by(mapper, key)[:1]}
    latest = get_many(store.db, LatestRun, Kind.LATEST, dag.dag_id, fed.values())
    runs = get_many(store.db, Run, Kind.RUN, dag.dag_id, filter(None, (e.run_id for e in latest.values())))
    for key, downstream in fed.items():
        run = runs.get(latest[downstream].run_id or "") if downstream in latest else None
        if run and run.remains and run.consumed:
            yield key, run
