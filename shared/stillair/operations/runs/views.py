"""Runs and their tasks as the commands show them, with the reason for each wait and failure."""

from functools import partial
from typing import Any, NamedTuple

from pydantic import JsonValue

from stillair.documents import Document, Instant, JsonObject
from stillair.engine.human_input import ShownState
from stillair.engine.instances import split_name
from stillair.engine.states import RunState, RunType, TaskState
from stillair.engine.tries import RunFacts
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.filling import filled
from stillair.operations.runs.reading import all_tries, conf_of, read_instance, read_run
from stillair.operations.runs.search import Period, latest_run_keys
from stillair.operations.runs.selecting import RunFilter, select_runs
from stillair.operations.runs.xcoms import returned_by
from stillair.operations.why.instances import RunInstances
from stillair.operations.why.reasons import run_reason, task_reason
from stillair.operations.why.tracer import Tracer
from stillair.partitions import DateVerdict
from stillair.records.dags import DagHead
from stillair.records.jobs import Job
from stillair.records.keys import Kind
from stillair.records.results import JobResult, TryRecord
from stillair.records.runs import Run, runs_group
from stillair.store.database import KEYS_PER_READ
from stillair.store.stack import Store


class TaskView(Document):
    task_id: str
    map_index: int
    # What the task's `map_index_template` gave.
    rendered_map_index: str | None = None
    # Null, as in Airflow, until the task has a state.
    state: ShownState | None
    try_number: int
    return_value: Any
    # Why the task failed, or what it waits for.
    reason: str | None
    tries: list[TryRecord]


class RunView(RunFacts):
    state: RunState
    version: int
    started_at: Instant | None
    ended_at: Instant | None
    # Why the run has not started, is not moving, or was cut short.
    reason: str | None


class RunDetail(RunView):
    conf: JsonObject
    date_verdict: DateVerdict | None
    tasks: list[TaskView]


class RunListing(NamedTuple):
    state: RunState | None = None
    # These bound the runs' dates, and are kept as typed, since each DAG reads them in its own zone.
    start: str | None = None
    end: str | None = None
    has_backfills: bool = True

    def takes(self, run: Run) -> bool:
        is_backfills = run.facts.run_type is RunType.BACKFILL
        return self.state in (None, run.state) and (self.has_backfills or not is_backfills)


def latest_runs(store: Store, dag_id: str | None, wanted: RunListing | None, limit: int) -> list[RunView]:
    """Newest first."""
    wanted = wanted or RunListing()
    heads = [read_head(store, dag_id)] if dag_id else all_heads(store)
    if wanted == RunListing():
        tracer, keys = Tracer(store), latest_run_keys(store, [head.dag_id for head in heads], Period(), limit)
        return [_view(tracer, run) for run in reversed(store.db.get_all(Run, keys))]
    found = store.runtime.parallel([partial(_latest_of, store, head, wanted, limit) for head in heads])
    views = (view for views in found for view in views)
    return sorted(views, key=lambda view: view.run_after, reverse=True)[:limit]


def show_run(store: Store, dag_id: str, run_id: str) -> RunDetail:
    return _detail(store, read_run(store, dag_id, run_id))


def every_run(store: Store) -> list[RunDetail]:
    """Oldest first, from consistent reads."""
    runs = [run for head in all_heads(store) for run in store.db.records(Run, Kind.RUN, head.dag_id)]
    return sorted((_detail(store, run) for run in runs), key=lambda view: view.run_after)


def _latest_of(store: Store, head: DagHead, wanted: RunListing, limit: int) -> list[RunView]:
    tracer, views = Tracer(store), list[RunView]()
    if wanted.start or wanted.end:
        dated = select_runs(store, head, RunFilter(head.dag_id, start=wanted.start, end=wanted.end))
        runs = sorted(filter(wanted.takes, dated), key=lambda run: run.facts.run_after)
        return [_view(tracer, run) for run in runs[-limit:]]
    keys = store.db.listed("runs", runs_group(head.dag_id), ascending=False)
    for start in range(0, len(keys), KEYS_PER_READ):
        runs = store.db.get_all(Run, keys[start : start + KEYS_PER_READ])
        views += [_view(tracer, run) for run in runs if wanted.takes(run)]
        if len(views) >= limit:
            break
    return views


def _view(tracer: Tracer, run: Run) -> RunView:
    return filled(RunView, run.facts, run, version=run.version.number, reason=run_reason(tracer, run))


def _detail(store: Store, run: Run) -> RunDetail:
    conf, tasks = conf_of(store, run), task_views(store, run)
    return filled(RunDetail, _view(Tracer(store), run), conf=conf, date_verdict=run.date_verdict, tasks=tasks)


def task_views(store: Store, run: Run) -> list[TaskView]:
    tracer = Tracer(store)
    jobs = tracer.instances(run).all
    stored = [job for job in jobs if _has_values_in_bucket(job.result)]
    values = store.parallel([partial(_values, store, job) for job in stored])
    fetched = {job.key: each for job, each in zip(stored, values, strict=True)}
    return [_task_view(tracer, run, job, fetched.get(job.key) or _values(store, job)) for job in jobs]


def task_view(store: Store, run: Run, task_id: str, map_index: int) -> TaskView:
    job = read_instance(store, run, task_id, map_index)
    return _task_view(Tracer(store), run, job, _values(store, job))


def task_state(store: Store, run: Run, task_id: str, map_index: int) -> ShownState | None:
    """The `state` of its view, for which no other task and no result is read."""
    job = read_instance(store, run, task_id, map_index)
    return _shown_state(Tracer(store).instances(run), job)


def _has_values_in_bucket(result: JobResult) -> bool:
    return any(each and each.blob for each in (result.output, result.earlier_tries))


def _values(store: Store, job: Job) -> tuple[JsonValue, list[TryRecord]]:
    return returned_by(store, job), all_tries(store, job)


def _shown_state(instances: RunInstances, job: Job) -> ShownState | None:
    state = instances.state(job)
    return None if state is TaskState.NONE else job.shown(state)


def _task_view(tracer: Tracer, run: Run, job: Job, values: tuple[JsonValue, list[TryRecord]]) -> TaskView:
    task_id, map_index = split_name(job.key.name)
    return TaskView(
        task_id=task_id,
        map_index=map_index,
        rendered_map_index=job.result.label,
        state=_shown_state(tracer.instances(run), job),
        try_number=job.try_number,
        return_value=values[0],
        reason=task_reason(tracer, run, job),
        tries=values[1],
    )
