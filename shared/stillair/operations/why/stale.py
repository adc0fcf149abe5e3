"""Why a partition is stale, and what its refresh waits for."""

from stillair.engine.states import RunState
from stillair.operations.partitions.waiting import describe_staleness
from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.runs import about_run
from stillair.operations.why.wording import counted
from stillair.records.keys import Kind
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.records.staleness import PartitionRef, Review, StaleDependency, review_key

SOURCES_READ, SOURCES_FOLLOWED = 100, 3


def staleness(inquiry: Inquiry, partition: Partition, run: Run | None) -> Cause:
    stale, place = partition.stale, PartitionRef.of(partition)
    assert stale
    subject = Subject(**place._asdict())
    items = (
        inquiry.db.items(Kind.STALE_DEPENDENCY, partition.owner, "source#", limit=SOURCES_READ)
        if stale.sources
        else ()
    )
    sources = [StaleDependency.from_item(item).other for item in items]
    since = f"It has been stale since {inquiry.when(stale.since)}."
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
    cause.causes = _next_step(inquiry, partition, subject, run) if partition.has_run else []
    for source in (Subject(**each._asdict()) for each in sources[:SOURCES_FOLLOWED]):
        message = (
            "It has to be fresh first." + " A refresh is asked for, and waits for that." * stale.is_asked
        )
        cause.causes.append(
            Cause(code=Code.STALE_SOURCE, subject=source, message=message, causes=inquiry.follow(source))
        )
    if stale.sources > SOURCES_FOLLOWED:
        message = f"Not followed here: {counted(stale.sources - SOURCES_FOLLOWED, 'more stale source')}."
        commands = suggest("inspect", "See them all", "partitions refresh", place.dag_id, dry_run=True)
        cause.causes.append(Cause(code=Code.MORE, subject=subject, message=message, commands=commands))
    return cause


def _next_step(inquiry: Inquiry, partition: Partition, subject: Subject, run: Run | None) -> list[Cause]:
    stale, names = partition.stale, (partition.dag_id, partition.partition_key)
    assert stale
    is_under_way = run is not None and not (run.state.is_finished and not run.amendments)
    has_failed = run is not None and run.state is RunState.FAILED and not is_under_way
    causes = about_run(inquiry, run, "Its latest run") if run and (is_under_way or has_failed) else []
    needs_run = stale.corrections or stale.sources or (stale.is_rerun and has_failed)
    quiet = inquiry.form(partition.dag_id).refresh_seconds
    if needs_run and not stale.is_asked and (quiet is None or not (stale.corrections or stale.sources)):
        commands = suggest("fix", "Refresh it, and all that goes with it", "partitions refresh", *names)
        if inquiry.is_direct and not stale.sources:
            commands += suggest("override", "Or keep its last run", "partitions drop", *names)
        message = "No refresh has been asked for."
        return [
            *causes,
            Cause(code=Code.REFRESH_NOT_ASKED, subject=subject, message=message, commands=commands),
        ]
    if is_under_way or stale.sources:
        return causes
    at = stale.corrections.quiet_at(quiet) if stale.corrections and quiet is not None else inquiry.now
    if not stale.is_asked and at > inquiry.now:
        message = f"It refreshes by itself when its quiet period ends, at {inquiry.when(at)}."
        commands = suggest("override", "Refresh it now", "partitions refresh", *names)
        return [Cause(code=Code.QUIET_PERIOD, subject=subject, message=message, until=at, commands=commands)]
    review = inquiry.db.get(Review, review_key(*PartitionRef.of(partition)))
    code, message = (
        Code.BECOMING_FRESH,
        "It is fresh as soon as its run's events have reached their consumers.",
    )
    if needs_run:
        lead = "A refresh has been asked for" if stale.is_asked else "Its quiet period is over"
        code, message = Code.REFRESH_STARTING, f"{lead}. The scheduler is about to run it again."
    return [
        inquiry.schedulers_turn(
            code, subject, message, review.due_at if review else None, firing=partition.firing
        )
    ]
