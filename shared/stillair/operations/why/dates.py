"""How a `partition_date` was decided or, for a partition that waits, how it will be."""

import re
from datetime import datetime

from stillair import partitions
from stillair.engine.partitions.collecting import input_name
from stillair.engine.serialized import AssetSchedule
from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import instant, listed, sentence
from stillair.partitions import DateVerdict
from stillair.records.assets import load_events
from stillair.records.keys import HIGHEST, Kind
from stillair.records.partitions import Arrival, Partition, firing_prefix, partition_owner
from stillair.records.runs import Run

ARRIVALS_READ = 100
# A conflict is stored only as a message, so its sides are parsed out of that.
SIDE = re.compile(r"(.+?) gives (\d{4}-[\dT:.+-]+\d\d:\d\d)(?:; |$)", re.DOTALL)
Sides = list[tuple[str | None, datetime]]


def date_of_run(tracer: Tracer, run: Run) -> Cause | None:
    facts, subject = run.facts, Subject.of(run)
    if facts.partition_key is None:
        return None
    if run.date_verdict is None or run.consumed is None:
        if facts.partition_date is None:
            return _cause(Code.DATE_NONE, subject, "is null: the run was given a key and no date.")
        message = (
            f"is {instant(facts.partition_date)}: the time that the schedule or the backfill gave its key."
        )
        return _cause(Code.DATE_FROM_SCHEDULE, subject, message, facts.partition_date)
    schedule = tracer.store.dag(run.version.dag_hash).assets
    return _explain(tracer, subject, run.date_verdict, "is", schedule, run.consumed.firing)


def date_of_waiting(tracer: Tracer, partition: Partition) -> Cause | None:
    """Assets that have yet to come are counted too, so that a conflict shows before the run."""
    schedule, key = tracer.dag(partition.dag_id).assets, partition.partition_key
    if schedule is None or key is None or not schedule.is_partitioned:
        return None
    contents = tracer.contents(schedule, partition, None)
    anchors = {count.asset: count.anchor for count in partition.collection.inputs.values()}
    may_carry = []
    for selector in schedule.condition.selectors():
        is_required = not schedule.condition.holds(selector.__ne__)
        if (is_required or not anchors) and input_name(selector) not in partition.collection.inputs:
            need = contents.of(selector)
            if need.mapper:
                anchors[need.asset] = partitions.anchor_of(need.mapper, key)
            if isinstance(need.mapper, partitions.IdentityMapper):
                may_carry.append(need.asset)
    if not anchors:
        return None
    verdict = partitions.decide_date(anchors, partitions.carried_date(partition.collection.carried))
    subject = Subject(dag_id=partition.dag_id, partition_key=key)
    if verdict.why == "none" and may_carry and not partition.collection.carried:
        message = f"is not known yet: what is still to come from {listed(may_carry)} may carry one."
        return _cause(Code.DATE_NONE, subject, message)
    return _explain(
        tracer, subject, verdict, "will be", schedule, partition.firing, partition.collection.carried
    )


def _explain(
    tracer: Tracer,
    subject: Subject,
    verdict: DateVerdict,
    tense: str,
    schedule: AssetSchedule | None,
    firing: int,
    carried: list[datetime] | None = None,
) -> Cause:
    value = f"{tense} {instant(verdict.date) if verdict.date else 'null'}"
    if verdict.why == "anchor":
        message = f"{value}: the start of its key's period, in its mapper's zone."
        return _cause(Code.DATE_FROM_KEY, subject, message, verdict.date)
    if verdict.why == "mapper_error":
        message = f"{value}, since a mapper fails on its key. {sentence(verdict.detail or '')}"
        return _cause(Code.DATE_MAPPER_ERROR, subject, message)
    if verdict.why == "conflict":
        sides: Sides = [
            (asset, datetime.fromisoformat(date)) for asset, date in SIDE.findall(verdict.detail or "")
        ]
        said = listed([f"that of {asset} gives {instant(date)}" for asset, date in sides])
        message = f"{value}, since the mappers disagree: {said}. Give them one zone and period, and publish."
        return _cause(Code.DATE_CONFLICT, subject, message, None, sides)
    sides = _carriers(tracer, subject, schedule, firing)
    if verdict.why == "carried":
        message = f"{value}: it is carried from the event{f' of {sides[0][0]}' if sides else ''}."
        return _cause(Code.DATE_CARRIED, subject, message, verdict.date, sides)
    sides += [(None, date) for date in carried or [] if all(date != each for _, each in sides)]
    if len(sides) > 1:
        said = listed([f"{asset or 'another'} carries {instant(date)}" for asset, date in sides])
        return _cause(
            Code.DATE_CONFLICT, subject, f"{value}, since its events disagree: {said}.", None, sides
        )
    message = f"{value}: no mapper reads a time from its key, and no single date is carried by its events."
    return _cause(Code.DATE_NONE, subject, message)


def _carriers(tracer: Tracer, subject: Subject, schedule: AssetSchedule | None, firing: int) -> Sides:
    """Each date that the collection's events carry, with the first asset to do so."""
    owner, prefix = partition_owner(subject.dag_id, subject.partition_key), firing_prefix(firing)
    items = tracer.db.items(Kind.ARRIVAL, owner, prefix, prefix + HIGHEST, limit=ARRIVALS_READ)
    events = load_events(tracer.store, (Arrival.from_item(item).event for item in items))
    first: dict[datetime, str] = {}
    for event in sorted(events, key=lambda each: each.timestamp):
        mapper = schedule.mapper_for(event.asset.name, event.asset.uri) if schedule else None
        if (
            mapper
            and event.partition_date
            and (mapper["kind"] == "IdentityMapper" or partitions.holds_user_code(mapper))
        ):
            first.setdefault(event.partition_date, event.asset.name)
    return [(asset, date) for date, asset in first.items()]


def _cause(
    code: Code, subject: Subject, message: str, date: datetime | None = None, sides: Sides | None = None
) -> Cause:
    named = [{"asset": asset, "date": each} for asset, each in sides or []]
    return subject.cause(code, f"The partition_date {message}", date=date, sides=named)
