"""The one state that a partition is in, and why."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from stillair.documents import Document, Instant
from stillair.engine.states import RunState
from stillair.operations.partitions.records import Made, Records
from stillair.operations.partitions.subjects import Subject
from stillair.operations.partitions.waiting import describe_staleness, why_given_up
from stillair.records.contents import Contents, is_waiting
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.items import PASSING_ITEM_LIFE
from stillair.records.keys import Kind
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.store.stack import Store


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
