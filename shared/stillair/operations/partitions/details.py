"""One partition of a DAG or an asset: its state, what it lacks, its events, runs and descendants."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Literal

from stillair import limits, partitions
from stillair.actions.downstream import downstream_of
from stillair.documents import Document, Instant
from stillair.engine.backfills import backfill_run
from stillair.engine.partitions.key_shapes import KeyShape
from stillair.engine.partitions.timelines import Period
from stillair.engine.states import RunState, RunType
from stillair.errors import NotFoundError
from stillair.operations.dags.dates import label_of
from stillair.operations.dags.state import live_among
from stillair.operations.filling import filled
from stillair.operations.partitions.calendars import sample_keys
from stillair.operations.partitions.events import (
    PartitionEvent,
    events_emitted,
    events_received,
    note_deliveries,
)
from stillair.operations.partitions.records import DagPartition, Records, read_places, read_records, some_keys
from stillair.operations.partitions.states import (
    Standing,
    State,
    built_in_mappers,
    expired_statuses,
    judge_for,
    keys_fed_by,
    status_of,
    unseen,
)
from stillair.operations.partitions.subjects import Subject, SubjectKind, find_subject, shape_of
from stillair.operations.partitions.waiting import (
    KEYS_SUGGESTED_FROM,
    can_be_dropped,
    describe_contents,
    describe_staleness,
)
from stillair.operations.wording import suggestion
from stillair.records.contents import Missing, PartitionContents, lacked_by
from stillair.records.deliveries import Delivery
from stillair.records.keys import HIGHEST, Key, Kind
from stillair.records.partitions import Firing, Partition, partition_owner
from stillair.records.runs import Cause, Run, run_key
from stillair.records.staleness import PartitionRef, neighbours
from stillair.schedules import PlannedRun
from stillair.store.stack import Store

MOST_RUNS = 100
MOST_DESCENDANTS = 200

Action = Literal["refresh", "fire", "drop"]


class Parent(Document):
    dag_id: str
    partition_key: str


class Descendant(Document):
    dag_id: str
    partition_key: str
    state: State
    run_id: str | None
    have: int | None
    needed: int | None
    reason: str | None
    # The partition through which this one was first found. Null if it took the shown partition's own events.
    parent: Parent | None


class PartitionRun(Document):
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    # What made the run, unless that was the schedule or the partition's being complete.
    cause: Cause | None
    started_at: Instant | None
    ended_at: Instant | None
    has_expired: bool


class PartitionDetail(Standing):
    kind: SubjectKind
    name: str
    # The key's time zone, if the key names a period.
    timezone: str | None = None
    deadline: Instant | None = None
    # By asset: the keys that a run would lack if it started now. The list is empty where any key will do.
    missing: Missing = {}
    # The stale partitions that this one was built from.
    stale_sources: list[Parent] = []
    events: list[PartitionEvent] = []
    runs: list[PartitionRun] = []
    descendants: list[Descendant] = []
    # For an asset's key that has had no event: the waiting partitions that built-in mappers send it to.
    awaited_by: list[Descendant] = []
    # Whether the DAG whose partition decides the state has been removed.
    is_removed: bool = False
    # The commands of `stillair partitions` that would move that DAG's partition on.
    actions: list[Action] = []
    # The names of the lists that have been cut short.
    truncated: list[str] = []


def show_partition(store: Store, subject: Subject, key: str) -> PartitionDetail:
    limits.check_id("partition key", key)
    records = read_records(store, subject, [(key, key)], MOST_RUNS).get(key, Records())
    detail = _summary(store, subject, key, records)
    stored = records.stored or [DagPartition(dag) for dag in subject.producers]
    if deciding := next((each for each in stored if detail.dag_id in (None, each.dag.dag_id)), None):
        _add_lacks(store, detail, deciding)
        detail.is_removed = not live_among(store, [deciding.dag.dag_id])
        detail.actions = [] if detail.is_removed else _actions(detail, deciding)

    firings = {each.dag.dag_id: _firings(store, each) for each in records.stored}
    has_more = {"runs": any(len(each) > MOST_RUNS for each in firings.values())}
    if subject.assets:
        detail.events, has_more["events"] = events_emitted(store, subject, key)
        children = _follow_events(store, subject, detail, records)
    else:
        own, fired = stored[0], firings.get(subject.name, [])
        detail.events, has_more["events"] = events_received(store, own, fired)
        children = downstream_of(store, own.run, None).partitions if own.run else set()

    emitted = detail.events if subject.assets else []
    detail.runs = _runs(store, records.stored, chain(*firings.values()), emitted)
    origin = PartitionRef(subject.name, key) if subject.kind == "dag" else None
    detail.descendants, has_more["descendants"] = _descendants(store, children, origin)
    detail.truncated = sorted([*detail.truncated, *(name for name, is_cut in has_more.items() if is_cut)])
    return detail


def start_of_unseen(store: Store, dag_id: str, key: str) -> datetime | None:
    """When the key's period starts, if it is one of the DAG's that is due and for which nothing has come."""
    status = _summary_if_any(store, dag_id, key)
    return status.start if status and status.state is State.NEVER_SEEN else None


def is_period(store: Store, dag_id: str, key: str) -> bool:
    """Whether the key is on the DAG's calendar, and spelt as its other keys are."""
    status = _summary_if_any(store, dag_id, key)
    return bool(status and status.start)


def _summary_if_any(store: Store, dag_id: str, key: str) -> PartitionDetail | None:
    subject = find_subject(store, dag_id, "dag")
    records = read_records(store, subject, [(key, key)], MOST_RUNS).get(key, Records())
    with suppress(NotFoundError):
        return _summary(store, subject, key, records)
    return None


def _actions(detail: PartitionDetail, stored: DagPartition) -> list[Action]:
    partition, schedule = stored.partition, stored.dag.assets
    if detail.state is State.RUNNING or not (schedule and schedule.is_partitioned):
        return []
    # A partition whose refresh has failed is stale still.
    if partition and partition.is_stale and detail.dag_id:
        return ["refresh", "drop"] if can_be_dropped(partition) else ["refresh"]
    if detail.kind == "asset":
        return []
    if detail.state is State.NEVER_SEEN or (
        detail.state is State.WAITING and partition and can_be_dropped(partition)
    ):
        return ["fire", "drop"]
    return ["fire"] if detail.state is State.GIVEN_UP else []


def _summary(store: Store, subject: Subject, key: str, records: Records) -> PartitionDetail:
    sample = sample_keys(store, subject).keys
    shape = shape_of(store, subject, sample)
    status = (
        judge_for(store, subject).status(key, records)
        or expired_statuses(store, subject, [key]).get(key)
        or unseen(key, _empty_period(store, subject, key, shape, sample).due_at, store.runtime.now())
    )
    status.start, status.series = shape.time_of(key) if shape else None, list(_place_of(shape, key)[0])
    timezone = label_of(shape.timeline.zone) if shape and status.start else None
    return filled(PartitionDetail, status, kind=subject.kind, name=subject.name, timezone=timezone)


def _empty_period(
    store: Store, subject: Subject, key: str, shape: KeyShape | None, sample: list[str]
) -> Period:
    """A period for which nothing has come is a partition too. Any other unknown key is a mistake."""
    series, period = _place_of(shape, key)
    near, hint = {*sample, *_keys_near(store, subject, key)}, ""
    if shape and period:
        spelling = shape.slot.join(series, period.key)
        if other_spellings := {each for each in near if _place_of(shape, each) == (series, period)}:
            near = other_spellings
        elif not series or any(_place_of(shape, each)[0] == series for each in near):
            if key == spelling:
                return period
            near = {spelling}
    elif shape and (example := next(shape.timeline.periods_from(store.runtime.now()), None)):
        hint = f" The times in its keys look like {example.key!r}."
    hint += " The DAG is paused, so it may have missed the event." * subject.is_paused
    raise NotFoundError(f"{subject.name} has no partition {key!r}.{suggestion(key, near)}{hint}")


def _place_of(shape: KeyShape | None, key: str) -> tuple[tuple[str, ...], Period | None]:
    parts = shape and shape.slot.split(key)
    return (parts[0], shape.timeline.period_of(parts[1])) if shape and parts else ((), None)


def _keys_near(store: Store, subject: Subject, key: str) -> list[str]:
    before, _ = some_keys(store, subject, ("", key), KEYS_SUGGESTED_FROM, ascending=False)
    return before + some_keys(store, subject, (key, HIGHEST), KEYS_SUGGESTED_FROM)[0]


def _follow_events(
    store: Store, subject: Subject, detail: PartitionDetail, records: Records
) -> set[PartitionRef]:
    """Return the partitions that took the key's events, and note in `detail` who refused or awaits them."""
    if detail.events:
        deliveries = _deliveries(store, (each.id for each in detail.events))
        note_deliveries(detail.events, deliveries)
        return {
            PartitionRef(each.dag_id, each.downstream_key)
            for each in deliveries
            if each.outcome == "admitted" and each.downstream_key and not each.has_moved
        }
    # The events have expired or are yet to come, so ask the built-in mappers where they go.
    likely = {
        PartitionRef(dag.dag_id, each)
        for dag, mapper in built_in_mappers(subject)
        for each in keys_fed_by(partitions.from_serialized(mapper), detail.partition_key)
    }
    has_run = any(each.run and each.run.state is RunState.SUCCESS for each in records.stored)
    if detail.state in (State.DONE, State.EXPIRED) or (has_run and detail.state is not State.NEVER_SEEN):
        return likely
    stored = read_places(store, sorted(likely)[:MOST_DESCENDANTS])
    statuses = (status_of(store, place.partition_key, each) for place, each in stored.items())
    waiting = (each for each in statuses if each and each.state is State.WAITING)
    detail.awaited_by = [filled(Descendant, each, parent=None) for each in waiting]
    return set()


def _add_lacks(store: Store, detail: PartitionDetail, stored: DagPartition) -> None:
    schedule, run = stored.dag.assets, stored.run
    partition = stored.partition or Partition(dag_id=stored.dag.dag_id, partition_key=detail.partition_key)
    # A partition that a backfill has run keeps a stored deadline, which no longer applies.
    detail.deadline = partition.deadline_at if detail.state is State.WAITING or partition.has_run else None
    if detail.state is State.STALE and partition.stale and partition.stale.sources:
        sources = neighbours(store.db, PartitionRef.of(partition), "source")
        detail.reason = describe_staleness(partition, sources)
        detail.stale_sources = [Parent(**each._asdict()) for each in sources[:MOST_DESCENDANTS]]
        detail.truncated = ["stale_sources"] if sources[MOST_DESCENDANTS:] else []
    if not (schedule and schedule.is_partitioned):
        detail.missing = lacked_by(store, run) if run else {}
    elif run or detail.state not in (State.DONE, State.EXPIRED):
        contents = PartitionContents(store, schedule, partition, run)
        detail.missing = contents.missing
        if detail.state is State.GIVEN_UP:
            detail.reason = describe_contents(contents)
            detail.have, detail.needed = contents.progress or (None, None)


def _firings(store: Store, stored: DagPartition) -> list[Firing]:
    if stored.partition is None:
        return []
    owner = partition_owner(stored.dag.dag_id, stored.partition.partition_key)
    items = store.db.items(Kind.FIRING, owner, ascending=False, limit=MOST_RUNS + 1)
    return list(map(Firing.from_item, items))


def _runs(
    store: Store, stored: list[DagPartition], firings: Iterable[Firing], emitted: Iterable[PartitionEvent]
) -> list[PartitionRun]:
    keys = [run_key(each.dag_id, each.run_id) for each in firings]
    keys += [
        run_key(e.source_dag_id, e.source_run_id) for e in emitted if e.source_dag_id and e.source_run_id
    ]
    keys += [key for each in stored if each.run for key in _own_and_backfilled(each.run)]
    runs = store.db.get_all(Run, list(dict.fromkeys(keys)))
    runs.sort(key=lambda run: (run.facts.run_after, run.consumed.firing if run.consumed else 0))
    return [
        filled(
            PartitionRun,
            run.facts,
            run,
            cause=run.consumed.cause if run.consumed else None,
            has_expired=run.remains is not None,
        )
        for run in runs[-MOST_RUNS:]
    ]


def _own_and_backfilled(latest: Run) -> Iterator[Key]:
    """Nothing points to a backfill's run once a newer one has come, but its id can be derived."""
    facts = latest.facts
    yield latest.key
    if facts.partition_date:
        planned = PlannedRun(**facts.model_dump(include={"run_after", "partition_key", "partition_date"}))
        yield run_key(facts.dag_id, backfill_run(facts.dag_id, planned).run_id)


def _descendants(
    store: Store, children: Iterable[PartitionRef], origin: PartitionRef | None
) -> tuple[list[Descendant], bool]:
    """Return what was built downstream, nearest first and each once, and whether there is more."""
    level: dict[PartitionRef, PartitionRef | None] = dict.fromkeys(sorted(children))
    found: list[Descendant] = []
    seen = {origin, *level}
    while level:
        places = list(level)[: MOST_DESCENDANTS - len(found)]
        stored = read_places(store, places)
        for place, each in stored.items():
            if status := status_of(store, place.partition_key, each):
                found.append(filled(Descendant, status, parent=level[place]))
        if len(places) < len(level):
            return found, True
        runs = {place: each.run for place, each in stored.items() if each.run}
        reads = [partial(downstream_of, store, run, None) for run in runs.values()]
        level = {}
        for place, fed in zip(runs, store.runtime.parallel(reads), strict=True):
            level |= dict.fromkeys(sorted(fed.partitions - seen), place)
            seen |= fed.partitions
    return found, False


def _deliveries(store: Store, event_ids: Iterable[str]) -> list[Delivery]:
    def read(event_id: str) -> list[Delivery]:
        return list(store.db.records(Delivery, Kind.DELIVERY, event_id))

    return list(chain(*store.runtime.parallel([partial(read, each) for each in event_ids])))
