"""The calendar, one partition, what waits or is stale, and moving partitions on."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import Field

from stillair import limits
from stillair.api.refusals import FieldError
from stillair.api.routing import OWN, Routes, ThisCall
from stillair.api.sentences import without_options
from stillair.api.shapes import Body, Id, MaybeId, QueryId, Reply
from stillair.engine.tries import RunFacts
from stillair.errors import ConflictError
from stillair.operations.filling import filled
from stillair.operations.partitions import by_hand
from stillair.operations.partitions.by_hand import Rerun, Wait
from stillair.operations.partitions.calendars import Calendar, read_calendar
from stillair.operations.partitions.details import PartitionDetail, show_partition
from stillair.operations.partitions.listing import (
    Listed,
    Pending,
    needing_attention,
    partitioned_subjects,
    pending_partitions,
)
from stillair.operations.partitions.subjects import Subject, find_subject
from stillair.store.stack import Store

routes = Routes(OWN, "Partition")

RANGE_END = "A year, month, date, time or key, in the keys' zone. Both ends count."

console_routes = Routes(OWN, "Console")


class RefreshBody(Body):
    dag_id: Id | None = None
    # An empty choice must not mean all.
    partition_keys: list[Id] | None = Field(None, min_length=1, max_length=limits.REFRESHED_PER_REQUEST)
    dry_run: bool = False


class RefreshResponse(Reply):
    dry_run: bool
    partitions: list[Rerun]


class OverruleBody(Body):
    dag_id: Id
    partition_key: Id | None = Field(None, description="Null for a DAG that is not partitioned.")
    firing: int | None = Field(None, description="From a dry run: go ahead only if that wait has not ended.")
    dry_run: bool = False


class DropResponse(Reply):
    dry_run: bool
    dag_id: str
    partition_key: str | None
    firing: int
    has_run: bool
    reason: str


class FireResponse(DropResponse):
    run: RunFacts | None
    missing: dict[str, list[str]] = Field(description="By asset, the keys that the run goes without.")


class PartitionedSubjects(Reply):
    subjects: list[Listed]


@routes.get("/partitions/calendar")
def get_partition_calendar(
    call: ThisCall,
    dag_id: MaybeId = None,
    asset: MaybeId = None,
    start: Annotated[Id | None, Query(alias="from", description=RANGE_END)] = None,
    end: Annotated[Id | None, Query(alias="to", description=RANGE_END)] = None,
    keys: Annotated[bool, Query(description="List the stored keys, with `from` and `to` as text.")] = False,
) -> Calendar:
    """The state of each partition of a DAG or an asset, over a range

    The reply is that of `stillair partitions list --json`. Give `dag_id` or `asset`.
    """
    calendar = read_calendar(call.store, _subject(call.store, dag_id, asset), start, end, keys)
    calendar.notes = [without_options(note)[0] for note in calendar.notes]
    return calendar


@routes.get("/partitions/detail")
def get_partition(
    call: ThisCall, partition_key: QueryId, dag_id: MaybeId = None, asset: MaybeId = None
) -> PartitionDetail:
    """One partition of a DAG or an asset, with what it lacks, its events, runs and descendants

    The reply is that of `stillair partitions show --json`. Give `dag_id` or `asset`.
    """
    return show_partition(call.store, _subject(call.store, dag_id, asset), partition_key)


@routes.get("/partitions/pending")
def get_pending_partitions(call: ThisCall, dag_id: MaybeId = None) -> Pending:
    """The partitions that wait or are stale

    The list has those with the last keys: about 100 of each DAG and 1,000 in all, or 1,000 of the DAG that is
    named. It may lag by a moment, and lacks periods that have had no event, which the calendar has.

    `is_truncated` says that there are more. Each has the fields of a calendar's, the assets that it `lacks`,
    its `deadline`, whether it `is_overdue` and `is_stale`, and the number of stale `sources` that it is built
    from.
    """
    return pending_partitions(call.store, dag_id)


@routes.post("/partitions/refresh", finds_dags=True)
def refresh_partitions(call: ThisCall, body: RefreshBody) -> RefreshResponse:
    """Run stale partitions again, in order and each once: all, a DAG's, or those given

    The stale partitions that they are built from, and those built from them, go with them: 300 at most.
    Without `partition_keys` the request is also refused when over 1,000 wait or are stale. The command has
    neither limit.
    """
    if body.partition_keys and body.dag_id is None:
        raise FieldError(("body", "dag_id"), "Say whose partitions these keys are.")
    keys = body.partition_keys or ()
    plan = by_hand.plan_refresh(call.store, body.dag_id, keys, limits.REFRESHED_PER_REQUEST)
    dag_ids = {rerun.dag_id for rerun in plan}
    call.check_dags(dag_ids, "A refresh takes in the stale partitions upstream and downstream too.")
    if not body.dry_run:
        call.facts |= {"partitions": len(plan), "changed_dags": [*sorted(dag_ids)]}
        by_hand.start_refresh(call.store, plan)
    return RefreshResponse(dry_run=body.dry_run, partitions=plan)


@routes.post("/partitions/fire")
def fire_partition(call: ThisCall, body: OverruleBody) -> FireResponse:
    """Run a partition that waits, was given up or has had no event, with what has come

    Send a dry run's `firing` back, to get a 409 if the partition has run or been dropped since.

    The reply's `run` is null for a dry run, and `missing` has the keys, by asset, that the run goes without.
    """
    wait = _as_shown(by_hand.plan_firing(call.store, body.dag_id, body.partition_key), body)
    run = None if body.dry_run else by_hand.fire(call.store, wait, call.user)
    call.facts["run_id"] = run.run_id if run else None
    return filled(FireResponse, wait, dry_run=body.dry_run, run=run)


@routes.post("/partitions/drop")
def drop_partition(call: ThisCall, body: OverruleBody) -> DropResponse:
    """End a partition's wait with no run

    One that has run is taken as it is, and is no longer stale. `firing` works as it does for `fire`.
    """
    wait = _as_shown(by_hand.plan_dropping(call.store, body.dag_id, body.partition_key), body)
    if not body.dry_run:
        by_hand.drop(call.store, wait)
    return filled(DropResponse, wait, dry_run=body.dry_run)


@console_routes.get("/console/partitioned")
def get_partitioned_subjects(call: ThisCall) -> PartitionedSubjects:
    """The DAGs and assets that have partitions"""
    return PartitionedSubjects(subjects=partitioned_subjects(call.store))


@console_routes.get("/console/partitioned/attention")
def get_partitions_needing_attention(call: ThisCall) -> Pending:
    """The partitions that wait, are stale or are late, and those whose run failed in the last week"""
    return needing_attention(call.store)


def _subject(store: Store, dag_id: str | None, asset: str | None) -> Subject:
    if dag_id and not asset:
        return find_subject(store, dag_id, "dag")
    if asset and not dag_id:
        return find_subject(store, asset, "asset")
    raise FieldError(("query", "dag_id"), "Name either a DAG or an asset.")


def _as_shown(wait: Wait, body: OverruleBody) -> Wait:
    if body.firing not in (None, wait.firing):
        raise ConflictError("The partition has run or been dropped since that dry run. Look at it again.")
    return wait
