"""Runs as people and programs see them, with the reason for each wait."""

from functools import partial

from stillair.documents import Instant, JsonObject
from stillair.engine.states import RunState
from stillair.engine.tries import RunFacts
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.runs.tasks import TaskView, read_run, task_views
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.reasons import run_reason
from stillair.partitions import DateVerdict
from stillair.records.dags import DagHead
from stillair.records.keys import Kind
from stillair.records.runs import Run, runs_group
from stillair.store.database import KEYS_PER_READ
from stillair.store.stack import Store


class RunView(RunFacts):
    state: RunState
    version: int
    started_at: Instant | None
    ended_at: Instant | None
    # Why it has not started, or is not moving.
    reason: str | None


class RunDetail(RunView):
    conf: JsonObject
    date_verdict: DateVerdict | None
    tasks: list[TaskView]


def latest_runs(store: Store, dag_id: str | None, state: RunState | None, limit: int) -> list[RunView]:
    """Newest first."""
    heads = [read_head(store, dag_id)] if dag_id else all_heads(store)
    found = store.runtime.parallel([partial(_latest_of, store, head, state, limit) for head in heads])
    views = (view for views in found for view in views)
    return sorted(views, key=lambda view: view.run_after, reverse=True)[:limit]


def show_run(store: Store, dag_id: str, run_id: str) -> RunDetail:
    return _detail(store, read_run(store, dag_id, run_id))


def every_run(store: Store) -> list[RunDetail]:
    """Oldest first, from consistent reads."""
    runs = [run for head in all_heads(store) for run in store.db.records(Run, Kind.RUN, head.dag_id)]
    return sorted((_detail(store, run) for run in runs), key=lambda view: view.run_after)


def _latest_of(store: Store, head: DagHead, state: RunState | None, limit: int) -> list[RunView]:
    keys = store.db.listed("runs", runs_group(head.dag_id), ascending=False, limit=None if state else limit)
    inquiry, views = Inquiry(store), list[RunView]()
    for start in range(0, len(keys), KEYS_PER_READ):
        runs = store.db.get_all(Run, keys[start : start + KEYS_PER_READ])
        views += [_view(inquiry, run) for run in runs if state in (None, run.state)]
        if len(views) >= limit:
            break
    return views


def _view(inquiry: Inquiry, run: Run) -> RunView:
    return RunView(
        **run.facts.model_dump(),
        state=run.state,
        version=run.version.number,
        started_at=run.started_at,
        ended_at=run.ended_at,
        reason=run_reason(inquiry, run),
    )


def _detail(store: Store, run: Run) -> RunDetail:
    conf = store.blobs.value(run.conf) if run.conf else {}
    tasks = task_views(store, run)
    return RunDetail(
        **_view(Inquiry(store), run).model_dump(), conf=conf, date_verdict=run.date_verdict, tasks=tasks
    )
