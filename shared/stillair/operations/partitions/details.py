"""One partition of a DAG or an asset: its state, what it lacks, its events, runs and descendants."""

from collections.abc import Iterable, Iterator
from functools import partial

from stillair import limits, partitions
from stillair.actions.downstream import downstream_of
from stillair.documents import Document, Instant
from stillair.engine.backfills import backfill_run
from stillair.engine.partitions.key_shapes import KeyShape
from stillair.engine.partitions.timelines import Period
from stillair.engine.states import RunState, RunType
from stillair.errors import NotFoundError
from stillair.operations.partitions import events as partition_events
from stillair.operations.partitions.calendars import sample_keys, zone_label
from stillair.operations.partitions.events import PartitionEvent
from stillair.operations.partitions.records import Made, Records, read_places, read_records, some_keys
from stillair.operations.partitions.states import (
    Standing,
    State,
    expired_standings,
    judge_for,
    keys_fed_by,
    standing_of,
    unseen,
)
from stillair.operations.partitions.subjects import Subject, SubjectKind, shape_of
from stillair.operations.partitions.waiting import KEYS_SUGGESTED_FROM, describe_contents, describe_staleness
from stillair.operations.publishing.checking import suggestion
from stillair.records.contents import Contents, Missing, lacked_by
from stillair.records.events import Delivery
from stillair.records.keys import HIGHEST, Key, Kind
from stillair.records.partitions import Firing, Partition, partition_owner
from stillair.records.runs import Cause, Run, run_key
from stillair.records.staleness import PartitionRef, neighbours
from stillair.schedules import PlannedRun
from stillair.store.stack import Store

MOST_RUNS = 100
MOST_DESCENDANTS = 200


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
    # The one through which it was found first. Null for one that took the partition's own events.
    parent: Parent | None


class PartitionRun(Document):
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    # What made it, if not its schedule or its being complete.
    cause: Cause | None
    started_at: Instant | None
    ended_at: Instant | None
    has_expired: bool


class PartitionDetail(Standing):
    kind: SubjectKind
    name: str
    # Of its key, if that names a period.
    timezone: str | None = None
    deadline: Instant | None = None
    # By asset: the keys that a run of it would do without now. Empty where any one will do.
    missing: Missing = {}
    # The stale partitions that it was built from.
    stale_sources: list[Parent] = []
    events: list[PartitionEvent] = []
    runs: list[PartitionRun] = []
    descendants: list[Descendant] = []
    # For an asset's key that has had no event: the waiting partitions that built-in mappers send it to.
    awaited_by: list[Descendant] = []
    # The names of the lists that have been cut short.
    truncated: list[str] = []


def show_partition(store: Store, subject: Subject, key: str) -> PartitionDetail:
    limits.check_id("partition key", key)
    records = read_records(store, subject, [(key, key)], MOST_RUNS).get(key, Records())
    sample = sample_keys(store, subject).keys
    shape = shape_of(store, subject, sample)
    standing = _standing(store, subject, key, records, shape, sample)
    detail = PartitionDetail(kind=subject.kind, name=subject.name, **standing.model_dump())
    detail.timezone = zone_label(shape.timeline) if shape and detail.start else None
    made = records.made or [Made(form) for form in subject.makers]
    if deciding := next((each for each in made if detail.dag_id in (None, each.form.dag_id)), None):
        _add_wants(store, detail, deciding)

    firings = {each.form.dag_id: _firings(store, each) for each in records.made}
    has_more = {"runs": any(len(each) > MOST_RUNS for each in firings.values())}
    if subject.assets:
        detail.events, has_more["events"] = partition_events.events_emitted(store, subject, key)
        deliveries = deliveries_of(store, (each.id for each in detail.events))
        partition_events.note_deliveries(detail.events, deliveries)
        children = takers_of(deliveries)
        if not detail.events and detail.state is not State.NEVER_SEEN and _has_had_events(detail, records):
            children = likely_takers_of(store, subject, key)
        elif not detail.events:
            detail.awaited_by = waiting_among(store, likely_takers_of(store, subject, key))
    else:
        own, fired = made[0], firings.get(subject.name, [])
        detail.events, has_more["events"] = partition_events.events_received(store, own, fired)
        children = downstream_of(store, own.run, None).places if own.run else set()

    detail.runs = _runs(
        store,
        records.made,
        [each for found in firings.values() for each in found],
        detail.events if subject.assets else [],
    )
    origin = PartitionRef(subject.name, key) if subject.kind == "dag" else None
    detail.descendants, has_more["descendants"] = descendants_of(store, children, origin)
    detail.truncated = sorted([*detail.truncated, *(name for name, is_cut in has_more.items() if is_cut)])
    return detail


def _standing(
    store: Store, subject: Subject, key: str, records: Records, shape: KeyShape | None, sample: list[str]
) -> Standing:
    """A period for which nothing has come is a partition too. Any other unknown key is a mistake."""
    series, period = _place_of(shape, key)
    standing = judge_for(store, subject).standing(key, records)
    standing = standing or expired_standings(store, subject, [key]).get(key)
    spelling = shape.slot.join(series, period.key) if shape and period else None
    if standing is None:
        near = {*sample, *_keys_near(store, subject, key)}
        namesakes = [each for each in near if shape and period and _place_of(shape, each) == (series, period)]
        has_series = not series or any(_place_of(shape, each)[0] == series for each in near)
        if period is None or key != spelling or namesakes or not has_series:
            known = namesakes or ([spelling] if spelling and has_series else near)
            example = next(shape.timeline.periods_from(store.runtime.now()), None) if shape else None
            hint = f" Its times look like {example.key!r}." if example and period is None else ""
            hint += " The DAG is paused, so it may have missed the event." * subject.is_paused
            raise NotFoundError(f"{subject.name} has no partition {key!r}.{suggestion(key, known)}{hint}")
        standing = unseen(key, period.due_at, store.runtime.now())
    standing.start, standing.series = shape.time_of(key) if shape else None, list(series)
    return standing


def _place_of(shape: KeyShape | None, key: str) -> tuple[tuple[str, ...], Period | None]:
    parts = shape and shape.slot.split(key)
    return (parts[0], shape.timeline.period_of(parts[1])) if shape and parts else ((), None)


def _keys_near(store: Store, subject: Subject, key: str) -> list[str]:
    before, _ = some_keys(store, subject, ("", key), KEYS_SUGGESTED_FROM, ascending=False)
    return before + some_keys(store, subject, (key, HIGHEST), KEYS_SUGGESTED_FROM)[0]


def _has_had_events(standing: Standing, records: Records) -> bool:
    has_run = any(each.run and each.run.state is RunState.SUCCESS for each in records.made)
    return has_run or standing.state in (State.DONE, State.EXPIRED)


def _add_wants(store: Store, detail: PartitionDetail, made: Made) -> None:
    schedule, run = made.form.assets, made.run
    partition = made.partition or Partition(dag_id=made.form.dag_id, partition_key=detail.partition_key)
    # One that has yet to hear of its run, which a backfill made, will meet no deadline.
    detail.deadline = partition.deadline_at if detail.state is State.WAITING or partition.has_run else None
    if detail.state is State.STALE and partition.stale and partition.stale.sources:
        sources = neighbours(store.db, PartitionRef.of(partition), "source")
        detail.reason = describe_staleness(partition, sources)
        detail.stale_sources = [Parent(**each._asdict()) for each in sources[:MOST_DESCENDANTS]]
        detail.truncated = ["stale_sources"] if sources[MOST_DESCENDANTS:] else []
    if not (schedule and schedule.is_partitioned):
        detail.missing = lacked_by(store, run) if run else {}
    elif run or detail.state not in (State.DONE, State.EXPIRED):
        contents = Contents(store, schedule, partition, run)
        detail.missing = contents.missing
        if detail.state is State.GIVEN_UP:
            detail.reason = describe_contents(contents)
            detail.have, detail.needed = contents.progress or (None, None)


def _firings(store: Store, made: Made) -> list[Firing]:
    if made.partition is None:
        return []
    owner = partition_owner(made.form.dag_id, made.partition.partition_key)
    return list(
        map(Firing.from_item, store.db.items(Kind.FIRING, owner, ascending=False, limit=MOST_RUNS + 1))
    )


def _runs(
    store: Store, made: list[Made], firings: list[Firing], emitted: Iterable[PartitionEvent]
) -> list[PartitionRun]:
    """Oldest first."""
    keys = [run_key(each.dag_id, each.run_id) for each in firings]
    keys += [
        run_key(e.source_dag_id, e.source_run_id) for e in emitted if e.source_dag_id and e.source_run_id
    ]
    keys += [key for each in made if each.run for key in _own_and_backfilled(each.run)]
    runs = store.db.get_all(Run, list(dict.fromkeys(keys)))
    runs.sort(key=lambda run: (run.facts.run_after, run.consumed.firing if run.consumed else 0))
    return [
        PartitionRun(
            **run.facts.model_dump(include={"dag_id", "run_id", "run_type"}),
            state=run.state,
            cause=run.consumed.cause if run.consumed else None,
            started_at=run.started_at,
            ended_at=run.ended_at,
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


def descendants_of(
    store: Store, children: Iterable[PartitionRef], origin: PartitionRef | None = None
) -> tuple[list[Descendant], bool]:
    """Nearest first and each once, and whether there are more than the limit."""
    level: dict[PartitionRef, PartitionRef | None] = dict.fromkeys(sorted(children))
    found: list[Descendant] = []
    seen = {origin, *level}
    while level:
        places = list(level)[: MOST_DESCENDANTS - len(found)]
        made = read_places(store, places)
        for place, each in made.items():
            if standing := standing_of(store, place.partition_key, each):
                found.append(_descendant(standing, level[place]))
        if len(places) < len(level):
            return found, True
        runs = {place: each.run for place, each in made.items() if each.run}
        broods = store.runtime.parallel([partial(downstream_of, store, run, None) for run in runs.values()])
        level = {}
        for place, brood in zip(runs, broods, strict=True):
            level |= dict.fromkeys(sorted(brood.places - seen), place)
            seen |= brood.places
    return found, False


def waiting_among(store: Store, places: Iterable[PartitionRef]) -> list[Descendant]:
    made = read_places(store, sorted(places)[:MOST_DESCENDANTS])
    standings = (standing_of(store, place.partition_key, each) for place, each in made.items())
    return [_descendant(each, None) for each in standings if each and each.state is State.WAITING]


def _descendant(standing: Standing, parent: PartitionRef | None) -> Descendant:
    fields = standing.model_dump(include=set(Descendant.model_fields))
    return Descendant(**fields, parent=Parent(**parent._asdict()) if parent else None)


def takers_of(deliveries: Iterable[Delivery]) -> set[PartitionRef]:
    return {
        PartitionRef(each.dag_id, each.downstream_key)
        for each in deliveries
        if each.outcome == "admitted" and each.downstream_key and not each.has_moved
    }


def deliveries_of(store: Store, event_ids: Iterable[str]) -> list[Delivery]:
    def read(event_id: str) -> list[Delivery]:
        return list(store.db.records(Delivery, Kind.DELIVERY, event_id))

    return [
        each for found in store.runtime.parallel([partial(read, id) for id in event_ids]) for each in found
    ]


def likely_takers_of(store: Store, subject: Subject, key: str) -> set[PartitionRef]:
    """For a key whose events have expired, or are yet to come: where the built-in mappers send it."""
    places = set[PartitionRef]()
    for form in subject.consumers:
        mapper = form.assets and form.assets.mapper_for(subject.name, subject.assets[0].uri)
        if mapper and not partitions.holds_user_code(mapper):
            places |= {
                PartitionRef(form.dag_id, each) for each in keys_fed_by(partitions.from_form(mapper), key)
            }
    return places
