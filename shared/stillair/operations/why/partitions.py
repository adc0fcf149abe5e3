"""Why a partition has not run, or is stale. A consumer that is not partitioned has one, with no key."""

from typing import Any

from stillair.engine.states import RunState
from stillair.fault_points import fault_point
from stillair.operations.partitions.waiting import describe_contents, describe_staleness
from stillair.operations.why import gates, holds
from stillair.operations.why.causes import Cause, Code, Command, Subject, suggest
from stillair.operations.why.needs import Need
from stillair.operations.why.producers import why_lacking
from stillair.operations.why.runs import about_run
from stillair.operations.why.schedules import tick_causes, tick_for_key
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted, listed
from stillair.records.backfills import is_at_rest
from stillair.records.contents import PartitionContents, is_waiting
from stillair.records.dags import Readmission, readmission_key
from stillair.records.events import EventBatch, batch_key
from stillair.records.keys import Kind
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.records.staleness import (
    PartitionRef,
    Review,
    StaleDependency,
    review_key,
)
from stillair.rules.events.firing import awaits_rejudging, is_ready, schedule_for
from stillair.rules.events.judging import deadline_of_unseen
from stillair.rules.events.refreshing import Move, next_move, staleness_after

SOURCES_READ, SOURCES_FOLLOWED = 100, 3
ASSETS_FOLLOWED = 5
AT_DEADLINE = {
    "alert": "it is reported late, and goes on waiting",
    "run": "it runs with what has come",
    "give_up": "it is given up",
}


def partition_state(tracer: Tracer, dag_id: str, key: str) -> str:
    partition, run = tracer.partition(dag_id, key), tracer.latest_run(dag_id, key)
    if partition and partition.is_stale:
        return "stale"
    if partition and is_waiting(tracer.dag(dag_id).assets, partition, run.facts if run else None):
        return "waiting"
    if run:
        return run.state
    return "never_seen" if partition is None else "dropped" if partition.dropped else "superseded"


def partition_causes(tracer: Tracer, dag_id: str, key: str | None) -> list[Cause]:
    head, consumer = tracer.head(dag_id), tracer.consumer(dag_id)
    subject = Subject(dag_id=dag_id, partition_key=key)
    stored, run = tracer.partition(dag_id, key), tracer.latest_run(dag_id, key) if key else None
    partition = stored or Partition(dag_id=dag_id, partition_key=key, epoch=head.epoch)
    if not (run or partition.collection.inputs) and key and (planned := tick_for_key(consumer.dag, key)):
        return tick_causes(tracer, subject, planned)
    if (schedule := schedule_for(consumer, partition)) is None:
        of_run = about_run(tracer, run, "The latest run") if run else []
        return holds.removed(tracer, dag_id) + of_run or [_superseded(subject)]
    if awaits_rejudging(head, partition):
        work = tracer.db.get(Readmission, readmission_key(dag_id))
        message = (
            "The DAG's mapper or condition has changed. The scheduler is about to judge these events again."
        )
        return [tracer.awaits_scheduler(Code.BEING_REJUDGED, subject, message, work.due_at if work else None)]
    if is_ready(consumer, partition):
        return [_complete(tracer, partition, subject)]
    return _incomplete(tracer, tracer.contents(schedule, partition, run), subject, run)


def _incomplete(
    tracer: Tracer, contents: PartitionContents, subject: Subject, run: Run | None
) -> list[Cause]:
    """For a partition that is not about to run: it is stale, given up, waiting, or done."""
    schedule, partition, key = contents.schedule, contents.partition, subject.partition_key
    if partition.is_stale:
        cause = _staleness(tracer, partition, subject, run)
        if tracer.is_direct and contents.earlier:
            cause.message = f"{cause.message} {contents.in_words()}".rstrip()
        return [cause]
    if contents.dropped and key and not run:
        return [
            _dropped(tracer, contents, subject),
            *(_lacks(tracer, contents) if partition.collection.inputs else []),
        ]
    causes = []
    if contents.is_waiting or not run:
        if key is None:
            # A consumer with no keys starts again from nothing once it has been given up.
            contents = tracer.contents(schedule, partition.model_copy(update={"dropped": None}), None)
        causes += holds.paused(tracer, subject.dag_id) + _lacks(tracer, contents)
        causes += _deadline(tracer, partition, subject)
    if partition.stale:
        causes.append(_staleness(tracer, partition, subject, run))
    return causes + (about_run(tracer, run, "The latest run") if run else [])


def _dropped(tracer: Tracer, contents: PartitionContents, subject: Subject) -> Cause:
    assert contents.dropped
    when = f"{subject.name} was given up at {tracer.when(contents.dropped.at)}. "
    names, (have, needed) = (subject.dag_id, subject.partition_key), contents.progress or (None, None)
    return subject.cause(
        Code.DROPPED,
        ("" if contents.partition.collection.inputs else when) + describe_contents(contents),
        suggest("fix", "Run it after all, with what has come", "partitions fire", *names),
        have=have,
        needed=needed,
        missing=contents.missing,
    )


def _superseded(subject: Subject) -> Cause:
    return subject.cause(Code.SUPERSEDED, "The DAG's schedule has changed, and no longer has this partition.")


def _complete(tracer: Tracer, partition: Partition, subject: Subject) -> Cause:
    lead = f"{subject.name} has the events for a run, and waits"
    if partition.partition_key is None and (full := gates.no_room_for_new_run(tracer, subject, lead)):
        return full
    batches = tracer.db.get_all(EventBatch, [batch_key(each, partition.dag_id) for each in partition.batches])
    message = f"{subject.name} has all that it needs. The scheduler is about to create its run"
    message += ", once the events that came with these are in." if batches else "."
    check_at = min(filter(None, [partition.due_at, *(each.due_at for each in batches)]), default=None)
    return tracer.awaits_scheduler(Code.READY_TO_FIRE, subject, message, check_at, firing=partition.firing)


def _lacks(tracer: Tracer, contents: PartitionContents) -> list[Cause]:
    schedule, partition = contents.schedule, contents.partition
    unmet = [each.selector for each in contents.unmet]
    if not unmet:
        return []
    needs = [Need(contents, selector) for selector in unmet[:ASSETS_FOLLOWED]]
    if not partition.collection.inputs and all(need.is_unreachable for need in needs):
        return [_superseded(needs[0].subject)]
    causes = [_lack(tracer, need) for need in needs]
    if len(unmet) > 1 and "|" in str(schedule.condition):
        causes[0].message += f" Not all of these are needed: the condition is {schedule.condition}."
    if left := [selector.label for selector in unmet[ASSETS_FOLLOWED:]]:
        causes.append(needs[0].subject.cause(Code.MORE, f"Also lacking: {listed(left, 20)}."))
    if tracer.is_direct and partition.collection.inputs and contents.is_waiting:
        causes[len(needs) - 1].commands = _overrides(partition)
    return causes


@fault_point("why_naming_only_missing_keys")
def _missing_keys(need: Need) -> list[str]:
    return [key for key in need.window if key in need.input.missing]


def _lack(tracer: Tracer, need: Need) -> Cause:
    subject, missing = need.subject, _missing_keys(need)
    details: dict[str, Any] = {"asset": need.asset, "firing": need.partition.firing}
    if missing:
        have, needed, size = need.input.have, need.input.needed, len(need.window)
        enough = f", and needs {needed:,}" if needed != size else ""
        message = f"{subject.name} has {have:,} of the {size:,} keys of {need.asset}{enough}."
        code, message = Code.KEYS_MISSING, f"{message} Missing: {need.in_words(missing)}."
        details |= {"have": have, "needed": needed, "size": size, "keys": missing}
    else:
        example = f", such as {need.example}" if need.example not in (None, subject.partition_key) else ""
        code, message = Code.EVENT_MISSING, f"{subject.name} waits for an event of {need.asset}{example}."
    return subject.cause(code, message, causes=why_lacking(tracer, need, missing), **details)


def _overrides(partition: Partition) -> list[Command]:
    names = partition.dag_id, partition.partition_key
    return [
        *suggest("override", "Or run it with what has come", "partitions fire", *names),
        *suggest("override", "Or give it up", "partitions drop", *names),
    ]


def _deadline(tracer: Tracer, partition: Partition, subject: Subject) -> list[Cause]:
    if partition.is_overdue:
        message = f"{subject.name} is past its deadline, has been reported late, and goes on waiting."
        commands = _overrides(partition) if tracer.is_direct else []
        return [subject.cause(Code.OVERDUE, message, commands)]
    setting = tracer.dag(partition.dag_id).partition_deadline
    if setting is None or not tracer.head(partition.dag_id).takes_new_runs:
        return []
    at, key = partition.deadline_at, partition.partition_key
    if key and tracer.partition(partition.dag_id, key) is None:
        at = tracer.ask(deadline_of_unseen, tracer.consumer(partition.dag_id), key)
    if at is None:
        return []
    message = f"The partition's deadline is {tracer.when(at)}. Then {AT_DEADLINE[setting.action]}."
    return [subject.cause(Code.DEADLINE, message, until=at, action=setting.action)]


def _staleness(tracer: Tracer, partition: Partition, subject: Subject, run: Run | None) -> Cause:
    stale = partition.stale
    assert stale
    items = (
        tracer.db.items(Kind.STALE_DEPENDENCY, partition.owner, "source#", limit=SOURCES_READ)
        if stale.sources
        else ()
    )
    sources = [StaleDependency.from_item(item).other for item in items]
    since = f"{subject.name} has been stale since {tracer.when(stale.since)}."
    if not partition.has_run:
        since = f"{subject.name} will be stale as soon as it has run."
    cause = subject.cause(
        Code.STALE,
        f"{since} {describe_staleness(partition, sources)}",
        since=stale.since,
        corrections=[
            {"asset": each.asset, "partition_key": each.partition_key}
            for each in (stale.corrections.named if stale.corrections else [])
        ],
        sources=[each._asdict() for each in sources],
        is_refresh_asked=stale.is_asked,
    )
    cause.causes = _next_step(tracer, partition, subject, run) if partition.has_run else []
    for source in (Subject(**each._asdict()) for each in sources[:SOURCES_FOLLOWED]):
        message = f"{source.name} has to be fresh first."
        message += " A refresh is asked for, and waits for that." if stale.is_asked else ""
        cause.causes.append(source.cause(Code.STALE_SOURCE, message, causes=tracer.follow(source)))
    if stale.sources > SOURCES_FOLLOWED:
        message = f"Not followed here: {counted(stale.sources - SOURCES_FOLLOWED, 'more stale source')}."
        commands = suggest("inspect", "See them all", "partitions refresh", subject.dag_id, dry_run=True)
        cause.causes.append(subject.cause(Code.MORE, message, commands))
    return cause


def _next_step(tracer: Tracer, partition: Partition, subject: Subject, run: Run | None) -> list[Cause]:
    assert partition.stale
    stale, names = staleness_after(partition.stale, run), PartitionRef.of(partition)
    is_under_way = run is not None and not is_at_rest(run)
    causes = (
        about_run(tracer, run, "The latest run")
        if run and (is_under_way or run.state is RunState.FAILED)
        else []
    )
    move, at = next_move(tracer.dag(partition.dag_id), stale, is_under_way, tracer.now)
    if move is Move.AWAIT_REQUEST:
        commands = suggest("fix", "Refresh it, and all that goes with it", "partitions refresh", *names)
        if tracer.is_direct and not stale.sources:
            commands += suggest("override", "Or keep its last run", "partitions drop", *names)
        return [*causes, subject.cause(Code.REFRESH_NOT_ASKED, "No refresh has been asked for.", commands)]
    if is_under_way or move is Move.AWAIT_RUN_OR_SOURCES:
        return causes
    if at:
        message = f"{subject.name} refreshes by itself when its quiet period ends, at {tracer.when(at)}."
        commands = suggest("override", "Refresh it now", "partitions refresh", *names)
        return [subject.cause(Code.QUIET_PERIOD, message, commands, until=at)]
    code = Code.BECOMING_FRESH
    message = f"{subject.name} is fresh as soon as its run's events have reached their consumers."
    if move is Move.RUN_AGAIN:
        lead = "A refresh has been asked for" if stale.is_asked else "The quiet period is over"
        code, message = Code.REFRESH_STARTING, f"{lead}. The scheduler is about to run the partition again."
    review = tracer.db.get(Review, review_key(*names))
    return [
        tracer.awaits_scheduler(
            code, subject, message, review.due_at if review else None, firing=partition.firing
        )
    ]
