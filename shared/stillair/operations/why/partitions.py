"""Why a partition has not run. A consumer that is not partitioned has one, with no key."""

from datetime import datetime
from functools import partial

from stillair.engine.claims import runs_gate
from stillair.engine.partitions.periods import date_writer, period_end
from stillair.engine.serialized import AssetSchedule
from stillair.engine.states import RunState
from stillair.fault_points import fault_point
from stillair.operations.partitions.waiting import describe_contents, describe_staleness
from stillair.operations.why import gates, holds
from stillair.operations.why.causes import Cause, Code, Command, Subject, suggest
from stillair.operations.why.needs import Need
from stillair.operations.why.producers import why_lacking
from stillair.operations.why.reader import Reader
from stillair.operations.why.runs import about_run
from stillair.operations.why.schedules import tick_causes, tick_for_key
from stillair.operations.wording import counted, listed
from stillair.partitions import anchor_of
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.contents import Contents, is_waiting
from stillair.records.dags import Rejudge, rejudge_key
from stillair.records.events import EventBatch, batch_key
from stillair.records.keys import Kind
from stillair.records.partitions import Partition, partition_key_of
from stillair.records.runs import Run
from stillair.records.staleness import (
    PartitionRef,
    PeriodTimer,
    Review,
    StaleDependency,
    period_timer_key,
    review_key,
)
from stillair.rules.events.routing import Consumer
from stillair.rules.partitions.deadlines import deadline_after
from stillair.rules.partitions.firing import is_ready

ASSETS_FOLLOWED = 5
AT_DEADLINE = {
    "alert": "it is reported late, and goes on waiting",
    "run": "it runs with what has come",
    "give_up": "it is given up",
}


def stored_partition(reader: Reader, dag_id: str, key: str | None) -> Partition | None:
    item = partition_key_of(dag_id, key)
    return reader.once(item, partial(reader.db.get, Partition, item))


def latest_run(reader: Reader, dag_id: str, key: str) -> Run | None:
    item = latest_key(dag_id, key)
    latest = reader.once(item, partial(reader.db.get, LatestRun, item))
    return reader.run(dag_id, latest.run_id) if latest and latest.run_id else None


def partition_state(reader: Reader, dag_id: str, key: str) -> str:
    partition, run = stored_partition(reader, dag_id, key), latest_run(reader, dag_id, key)
    if partition and partition.is_stale:
        return "stale"
    if partition and is_waiting(reader.form(dag_id).assets, partition, run.facts if run else None):
        return "waiting"
    if run:
        return run.state
    return "never_seen" if partition is None else "dropped" if partition.dropped else "superseded"


def partition_causes(reader: Reader, dag_id: str, key: str | None) -> list[Cause]:
    head, form, subject = (
        reader.head(dag_id),
        reader.form(dag_id),
        Subject(dag_id=dag_id, partition_key=key),
    )
    stored, run = stored_partition(reader, dag_id, key), latest_run(reader, dag_id, key) if key else None
    partition = stored or Partition(dag_id=dag_id, partition_key=key, epoch=head.epoch)
    schedule = form.assets if form.assets and form.assets.is_partitioned == (key is not None) else None
    has_events = bool(partition.collection.inputs)
    if not (run or has_events) and key and (planned := tick_for_key(form, key)):
        return tick_causes(reader, subject, planned)
    if head.is_retired or schedule is None:
        of_run = about_run(reader, run, "Its latest run") if run else []
        return holds.removed(reader, dag_id) + of_run or [_superseded(subject)]
    if partition.superseded or (has_events and partition.epoch != head.epoch):
        work = reader.db.get(Rejudge, rejudge_key(dag_id))
        message = (
            "The DAG's mapper or condition has changed. The scheduler is about to judge these events again."
        )
        return [reader.schedulers_turn(Code.BEING_REJUDGED, subject, message, work.due_at if work else None)]
    if is_ready(Consumer(head, form), partition):
        return [_complete(reader, partition, subject)]
    contents = reader.contents(schedule, partition, run)
    if partition.is_stale:
        cause = staleness(reader, partition, run)
        if reader.is_direct and contents.earlier:
            cause.message = f"{cause.message} {contents.in_words()}".rstrip()
        return [cause]
    if contents.dropped and key and not run:
        return [_dropped(reader, contents, subject), *(_lacks(reader, contents) if has_events else [])]
    causes = []
    if contents.is_waiting or not run:
        # Given up with no key, it starts again from nothing, though a person could still run that.
        afresh = (
            contents
            if key
            else reader.contents(schedule, partition.model_copy(update={"dropped": None}), None)
        )
        causes += holds.paused(reader, dag_id) + _lacks(reader, afresh)
        causes += _deadline(reader, schedule, partition, subject)
    if partition.stale:
        causes.append(staleness(reader, partition, run))
    return causes + (about_run(reader, run, "Its latest run") if run else [])


def _dropped(reader: Reader, contents: Contents, subject: Subject) -> Cause:
    assert contents.dropped
    when = f"It was given up at {reader.when(contents.dropped.at)}. " * (
        not contents.partition.collection.inputs
    )
    names, (have, needed) = (subject.dag_id, subject.partition_key), contents.progress or (None, None)
    return Cause(
        code=Code.DROPPED,
        subject=subject,
        message=when + describe_contents(contents),
        details={"have": have, "needed": needed, "missing": contents.missing},
        commands=suggest("fix", "Run it after all, with what has come", "partitions fire", *names),
    )


def _superseded(subject: Subject) -> Cause:
    message = "The DAG's schedule has changed, and no longer has this partition."
    return Cause(code=Code.SUPERSEDED, subject=subject, message=message)


def _complete(reader: Reader, partition: Partition, subject: Subject) -> Cause:
    gate, size = runs_gate(partition.dag_id), reader.form(partition.dag_id).max_active_runs
    if partition.partition_key is None and not reader.gate(gate).has_room(size):
        return gates.no_room_for_run(reader, subject, gate, size, "It has the events for a run, and waits")
    handovers = reader.db.get_all(
        EventBatch, [batch_key(each, partition.dag_id) for each in partition.batches]
    )
    message = "It is complete. The scheduler is about to create its run"
    message += ", once the events that came with these are in." if handovers else "."
    check_at = min(filter(None, [partition.due_at, *(each.due_at for each in handovers)]), default=None)
    return reader.schedulers_turn(Code.READY_TO_FIRE, subject, message, check_at, firing=partition.firing)


def _lacks(reader: Reader, contents: Contents) -> list[Cause]:
    schedule, partition, unmet = (
        contents.schedule,
        contents.partition,
        [each.selector for each in contents.unmet],
    )
    if not unmet:
        return []
    needs = [Need(contents, selector) for selector in unmet[:ASSETS_FOLLOWED]]
    if not partition.collection.inputs and all(need.is_unreachable for need in needs):
        return [_superseded(needs[0].subject)]
    causes = [_lack(reader, need) for need in needs]
    if len(unmet) > 1 and "|" in str(schedule.condition):
        causes[0].message += f" It need not have them all: its condition is {schedule.condition}."
    if left := [selector.label for selector in unmet[ASSETS_FOLLOWED:]]:
        causes.append(
            Cause(code=Code.MORE, subject=needs[0].subject, message=f"It also lacks {listed(left, 20)}.")
        )
    if reader.is_direct and partition.collection.inputs and contents.is_waiting:
        causes[len(needs) - 1].commands = _overrides(partition)
    return causes


@fault_point("why_naming_only_missing_keys")
def _missing_keys(need: Need) -> list[str]:
    return [key for key in need.window if key in need.input.missing]


def _lack(reader: Reader, need: Need) -> Cause:
    partition, missing = need.partition, _missing_keys(need)
    cause = Cause(code=Code.EVENT_MISSING, subject=need.subject, message="", details={"asset": need.asset})
    cause.details["firing"] = partition.firing
    if missing:
        have, needed, size = need.input.have, need.input.needed, len(need.window)
        enough = f", and needs {needed:,}" if needed != size else ""
        cause.code = Code.KEYS_MISSING
        cause.message = f"It has {have:,} of the {size:,} keys of {need.asset}{enough}."
        cause.message += f" Missing: {need.in_words(missing)}."
        cause.details |= {"have": have, "needed": needed, "size": size, "keys": missing}
    else:
        example = f", such as {need.example}" if need.example not in (None, partition.partition_key) else ""
        cause.message = f"It waits for an event of {need.asset}{example}."
    cause.causes = why_lacking(reader, need, missing)
    return cause


def _overrides(partition: Partition) -> list[Command]:
    names = partition.dag_id, partition.partition_key
    return [
        *suggest("override", "Or run it with what has come", "partitions fire", *names),
        *suggest("override", "Or give it up", "partitions drop", *names),
    ]


def _deadline(reader: Reader, schedule: AssetSchedule, partition: Partition, subject: Subject) -> list[Cause]:
    if partition.is_overdue:
        message = "It is past its deadline, has been reported late, and goes on waiting."
        commands = _overrides(partition) if reader.is_direct else []
        return [Cause(code=Code.OVERDUE, subject=subject, message=message, commands=commands)]
    setting = reader.form(partition.dag_id).partition_deadline
    if setting is None or not reader.head(partition.dag_id).takes_new_runs:
        return []
    is_stored = stored_partition(reader, partition.dag_id, partition.partition_key) is not None
    at = partition.deadline_at if is_stored else _deadline_of_unseen(reader, schedule, subject)
    if at is None:
        return []
    message = f"Its deadline is {reader.when(at)}. Then {AT_DEADLINE[setting.action]}."
    return [
        Cause(
            code=Code.DEADLINE, subject=subject, message=message, until=at, details={"action": setting.action}
        )
    ]


def _deadline_of_unseen(reader: Reader, schedule: AssetSchedule, subject: Subject) -> datetime | None:
    """A period for which nothing has come has one only if the DAG's vigil has yet to reach it."""
    form, writer = reader.form(subject.dag_id), date_writer(schedule)
    date = anchor_of(writer, subject.partition_key).date if writer and subject.partition_key else None
    end = period_end(writer, date) if writer and date else None
    vigil = reader.db.get(PeriodTimer, period_timer_key(subject.dag_id)) if end else None
    if not (date and end and vigil) or end <= max(vigil.within, form.start_date or vigil.within):
        return None
    is_over = form.end_date is not None and date > form.end_date
    return None if is_over else deadline_after(Consumer(reader.head(subject.dag_id), form), end)


SOURCES_READ, SOURCES_FOLLOWED = 100, 3


def staleness(reader: Reader, partition: Partition, run: Run | None) -> Cause:
    stale, place = partition.stale, PartitionRef.of(partition)
    assert stale
    subject = Subject(**place._asdict())
    items = (
        reader.db.items(Kind.STALE_DEPENDENCY, partition.owner, "source#", limit=SOURCES_READ)
        if stale.sources
        else ()
    )
    sources = [StaleDependency.from_item(item).other for item in items]
    since = f"It has been stale since {reader.when(stale.since)}."
    if not partition.has_run:
        since = "It will be stale as soon as it has run."
    cause = Cause(
        code=Code.STALE,
        subject=subject,
        message=f"{since} {describe_staleness(partition, sources)}",
        details={
            "since": stale.since,
            "corrections": [
                {"asset": each.asset, "partition_key": each.partition_key}
                for each in (stale.corrections.named if stale.corrections else [])
            ],
            "sources": [each._asdict() for each in sources],
            "is_refresh_asked": stale.is_asked,
        },
    )
    cause.causes = _next_step(reader, partition, subject, run) if partition.has_run else []
    for source in (Subject(**each._asdict()) for each in sources[:SOURCES_FOLLOWED]):
        message = (
            "It has to be fresh first." + " A refresh is asked for, and waits for that." * stale.is_asked
        )
        cause.causes.append(
            Cause(code=Code.STALE_SOURCE, subject=source, message=message, causes=reader.follow(source))
        )
    if stale.sources > SOURCES_FOLLOWED:
        message = f"Not followed here: {counted(stale.sources - SOURCES_FOLLOWED, 'more stale source')}."
        commands = suggest("inspect", "See them all", "partitions refresh", place.dag_id, dry_run=True)
        cause.causes.append(Cause(code=Code.MORE, subject=subject, message=message, commands=commands))
    return cause


def _next_step(reader: Reader, partition: Partition, subject: Subject, run: Run | None) -> list[Cause]:
    stale, names = partition.stale, (partition.dag_id, partition.partition_key)
    assert stale
    is_under_way = run is not None and not (run.state.is_finished and not run.amendments)
    has_failed = run is not None and run.state is RunState.FAILED and not is_under_way
    causes = about_run(reader, run, "Its latest run") if run and (is_under_way or has_failed) else []
    needs_run = stale.corrections or stale.sources or (stale.is_rerun and has_failed)
    quiet = reader.form(partition.dag_id).refresh_seconds
    if needs_run and not stale.is_asked and (quiet is None or not (stale.corrections or stale.sources)):
        commands = suggest("fix", "Refresh it, and all that goes with it", "partitions refresh", *names)
        if reader.is_direct and not stale.sources:
            commands += suggest("override", "Or keep its last run", "partitions drop", *names)
        message = "No refresh has been asked for."
        return [
            *causes,
            Cause(code=Code.REFRESH_NOT_ASKED, subject=subject, message=message, commands=commands),
        ]
    if is_under_way or stale.sources:
        return causes
    at = stale.corrections.quiet_at(quiet) if stale.corrections and quiet is not None else reader.now
    if not stale.is_asked and at > reader.now:
        message = f"It refreshes by itself when its quiet period ends, at {reader.when(at)}."
        commands = suggest("override", "Refresh it now", "partitions refresh", *names)
        return [Cause(code=Code.QUIET_PERIOD, subject=subject, message=message, until=at, commands=commands)]
    review = reader.db.get(Review, review_key(*PartitionRef.of(partition)))
    code, message = (
        Code.BECOMING_FRESH,
        "It is fresh as soon as its run's events have reached their consumers.",
    )
    if needs_run:
        lead = "A refresh has been asked for" if stale.is_asked else "Its quiet period is over"
        code, message = Code.REFRESH_STARTING, f"{lead}. The scheduler is about to run it again."
    return [
        reader.schedulers_turn(
            code, subject, message, review.due_at if review else None, firing=partition.firing
        )
    ]
