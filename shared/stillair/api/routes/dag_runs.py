"""Reading runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date, datetime
from operator import attrgetter
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import Field

from stillair import limits
from stillair.api.models.asset_events import AssetEventCollectionResponse, asset_event_responses
from stillair.api.models.dags import Dags, bundle_version, heads_for
from stillair.api.models.runs import (
    DAGRunCollectionResponse,
    DAGRunResponse,
    run_response,
    run_responses,
    shown_confs,
)
from stillair.api.routing import AIRFLOW, RUN, Routes, ThisCall
from stillair.api.searches import (
    ANY,
    MOST_VALUES,
    Batch,
    Counted,
    Paged,
    Pattern,
    Ranges,
    RunStateName,
    Several,
    Window,
    is_among,
)
from stillair.api.shapes import Id, Limit, Offset, PathId, Reply, ordered, page
from stillair.engine.states import RunState
from stillair.engine.tries import RunFacts
from stillair.operations.dags.dates import dates_of
from stillair.operations.events.history import events_consumed_by
from stillair.operations.runs.reading import as_amended, read_run
from stillair.operations.runs.search import Period, latest_run_keys, read_runs
from stillair.records.dags import DagHead
from stillair.records.runs import Run
from stillair.store.stack import Store
from stillair.times import seconds_between

routes = Routes(AIRFLOW, "DagRun")

ORDERS: dict[str, Callable[[Run], Any]] = {
    "id": attrgetter("facts.run_after"),
    **dict.fromkeys(("run_id", "dag_run_id"), attrgetter("facts.run_id")),
    **{
        name: attrgetter(f"facts.{name}")
        for name in ("dag_id", "run_after", "logical_date", "partition_key", "partition_date")
    },
    "state": attrgetter("state"),
    "start_date": attrgetter("started_at"),
    "end_date": attrgetter("ended_at"),
    "duration": lambda run: seconds_between(run.started_at, run.ended_at),
}
# The index gives these orders, so only a page's runs are read. The value says whether one is downwards.
INDEX_ORDERS = {(): False, ("id",): False, ("run_after",): False, ("-id",): True, ("-run_after",): True}
RunTypeName = Literal[
    "scheduled", "manual", "asset_triggered", "operator_triggered", "backfill", "asset_materialization"
]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2999, 12, 31))]


class RunFilters(Paged, Ranges):
    cursor: Pattern | None = None
    state: Several[RunStateName] = []
    run_type: Several[RunTypeName] = []
    dag_version: Several[int] = []
    bundle_version: Pattern | None = None
    conf_contains: Pattern | None = None
    partition_date_gte: Day | None = None
    partition_date_lte: Day | None = None
    dag_id_pattern: Pattern | None = None
    dag_id_prefix_pattern: Pattern | None = None
    run_id_pattern: Pattern | None = None
    run_id_prefix_pattern: Pattern | None = None
    partition_key_pattern: Pattern | None = None
    partition_key_prefix_pattern: Pattern | None = None
    triggering_user_name_pattern: Pattern | None = None
    triggering_user_name_prefix_pattern: Pattern | None = None


class DAGRunsBatchBody(Batch):
    states: Several[RunStateName] | None = None
    conf_contains: Pattern | None = None


class DagStatsStateResponse(Reply):
    state: RunState
    count: int


class DagStatsResponse(Reply):
    dag_id: str
    dag_display_name: str
    stats: list[DagStatsStateResponse]


class DagStatsCollectionResponse(Counted):
    dags: list[DagStatsResponse]


@routes.get("/dags/<dag_id>/dagRuns")
def get_dag_runs(
    call: ThisCall, dag_id: PathId, filters: Annotated[RunFilters, Query()]
) -> DAGRunCollectionResponse:
    """The runs of a DAG or, with `~`, of all

    This route looks at the latest 1,000 in the range of `logical_date` or, without one, of `run_after`. On
    AWS, a run that was made a moment ago may be missing here, though its own route finds it.

    `order_by=id`, the default, is by `run_after`. Give an empty `cursor` for the first page. As in Airflow, a
    `start_date` or `end_date` that is still to come passes any lower bound, and counts as now for an upper
    one. `~` makes a request to DynamoDB for each DAG, so name the DAGs where you can.
    """
    return _search(call.store, heads_for(call.store, dag_id), filters)


@routes.post("/dags/~/dagRuns/list", only_reads=True)
def get_list_dag_runs_batch(call: ThisCall, body: DAGRunsBatchBody) -> DAGRunCollectionResponse:
    """The runs of several DAGs

    This route looks at the latest 1,000 in the range of `logical_date` or, without one, of `run_after`.
    """
    filters = RunFilters(**body.as_query(), state=body.states or [], conf_contains=body.conf_contains)
    return _search(call.store, heads_for(call.store, ANY, body.dag_ids), filters)


@routes.get(RUN)
def get_dag_run(call: ThisCall, dag_id: PathId, dag_run_id: PathId) -> DAGRunResponse:
    """One run"""
    return run_response(call.store, read_run(call.store, dag_id, dag_run_id))


@routes.get(f"{RUN}/upstreamAssetEvents")
def get_upstream_asset_events(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, limit: Limit = limits.PAGE_ENTRIES, offset: Offset = 0
) -> AssetEventCollectionResponse:
    """The asset events that a run consumed, oldest first"""
    events = events_consumed_by(call.store, read_run(call.store, dag_id, dag_run_id))
    shown = asset_event_responses(call.store, page(events, limit, offset))
    return AssetEventCollectionResponse(
        asset_events=shown, total_entries=len(events), total_entries_limit=None
    )


@routes.get("/dagStats")
def get_dag_stats(
    call: ThisCall, dag_ids: Annotated[list[Id] | None, Query(max_length=MOST_VALUES)] = None
) -> DagStatsCollectionResponse:
    """How many runs of each DAG are in each state

    This route counts the latest 1,000 runs of these DAGs together, and leaves out a DAG with none of those.
    """
    store = call.store
    heads = heads_for(store, ANY, dag_ids)
    keys = latest_run_keys(store, [head.dag_id for head in heads], Period(), limits.LISTED_RUNS)
    counts = Counter((run.facts.dag_id, as_amended(run).state) for run in read_runs(store, keys))
    dags = Dags(store, [head for head in heads if any(counts[head.dag_id, state] for state in RunState)])
    stats = [
        DagStatsResponse(
            dag_id=head.dag_id,
            dag_display_name=dags.outline(head).display_name,
            stats=[DagStatsStateResponse(state=each, count=counts[head.dag_id, each]) for each in RunState],
        )
        for head in dags.heads
    ]
    looked_at = limits.LISTED_RUNS if len(keys) == limits.LISTED_RUNS else None
    return DagStatsCollectionResponse(dags=stats, total_entries=len(stats), total_entries_limit=looked_at)


def _search(store: Store, heads: list[DagHead], wanted: RunFilters) -> DAGRunCollectionResponse:
    dag_ids = [head.dag_id for head in heads if wanted.finds("dag_id", head.dag_id)]
    keys = latest_run_keys(store, dag_ids, wanted.period, limits.LISTED_RUNS)
    looked_at = limits.LISTED_RUNS if len(keys) == limits.LISTED_RUNS else None
    is_downwards, read = INDEX_ORDERS.get(tuple(wanted.order_by)), {}
    by_index = "limit", "offset", "cursor", "order_by", "dag_id_", "run_after_gte", "run_after_lte"
    if is_downwards is None or wanted.narrows_by_more_than(*by_index):
        runs = _fitting(store, list(map(as_amended, read_runs(store, keys))), wanted)
        read = {run.key: run for run in ordered(runs, wanted.order_by or ["id"], ORDERS)}
        keys = list(read)
    elif is_downwards:
        keys.reverse()
    window = Window(keys, wanted, wanted.cursor, lambda key: (key.owner, key.name))
    shown = [read[key] for key in window.entries] if read else read_runs(store, window.entries)
    return DAGRunCollectionResponse(dag_runs=run_responses(store, heads, shown), **window.facts(looked_at))


def _fitting(store: Store, runs: list[Run], wanted: RunFilters) -> list[Run]:
    now = store.runtime.now()
    runs = [run for run in runs if _fits(run, wanted, now)]
    if wanted.partition_date_gte or wanted.partition_date_lte:
        runs = _within_days(store, runs, wanted)
    if text := wanted.conf_contains:
        # The conf is searched as it is shown, or a search could spell out a secret.
        confs = (json.dumps(conf, ensure_ascii=False) for conf in shown_confs(store, runs))
        runs = [run for run, conf in zip(runs, confs, strict=True) if text in conf]
    return runs


def _fits(run: Run, wanted: RunFilters, now: datetime) -> bool:
    facts = run.facts
    return (
        is_among(run.state, wanted.state)
        and is_among(facts.run_type, wanted.run_type)
        and is_among(run.version.number, wanted.dag_version)
        and wanted.bundle_version in (None, bundle_version(run.version))
        and wanted.holds(run_after=facts.run_after, logical_date=facts.logical_date)
        and wanted.holds_span(run.started_at, run.ended_at, now)
        and wanted.finds("run_id", facts.run_id)
        and wanted.finds("partition_key", facts.partition_key)
        and wanted.finds("triggering_user_name", run.user)
    )


def _within_days(store: Store, runs: list[Run], wanted: RunFilters) -> list[Run]:
    """Each DAG's days are in its own time zone."""
    start, end = (
        day.isoformat() if day else None for day in (wanted.partition_date_gte, wanted.partition_date_lte)
    )
    by_dag: dict[str, list[RunFacts]] = defaultdict(list)
    for run in runs:
        if run.facts.partition_key:
            by_dag[run.facts.dag_id].append(run.facts)
    chosen = set()
    for dag_id, partitions in by_dag.items():
        dates = dates_of(store, dag_id, partitions)
        first, last = dates.bounds(start, end)
        for facts in partitions:
            if (at := dates.of_partition(facts)) and (first or at) <= at <= (last or at):
                chosen.add((dag_id, facts.run_id))
    return [run for run in runs if (run.facts.dag_id, run.facts.run_id) in chosen]
