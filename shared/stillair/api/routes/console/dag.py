"""What the console's page of a DAG draws: its tasks and groups, and their states in its latest runs."""

import random
from datetime import datetime
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.models.runs import BriefRun
from stillair.api.models.task_instances import StateInReply
from stillair.api.routing import OWN, Routes, ThisCall
from stillair.api.shapes import MaybeId, Offset, PathId, Reply
from stillair.documents import digest
from stillair.engine.states import TriggerRule
from stillair.operations.dags.serialized import dag_of
from stillair.operations.dags.state import read_head
from stillair.operations.filling import filled
from stillair.operations.runs.grid import Cell, cells_of_runs, enclosing_groups, page_of_runs
from stillair.operations.runs.reading import as_amended, read_run
from stillair.records.keys import Key
from stillair.records.runs import Run
from stillair.store.stack import Store

routes = Routes(OWN, "Console")

GRID_RUNS = 20
SHAPE_EDGES = 20_000


class ShapeTask(Reply):
    task_id: str
    display_name: str | None
    operator: str
    group: str | None
    upstream: list[str]
    trigger_rule: TriggerRule
    is_mapped: bool


class ShapeGroup(Reply):
    group_id: str
    group: str | None


class DagShape(Reply):
    version: int
    tasks: list[ShapeTask]
    groups: list[ShapeGroup]
    has_edges: bool


class GridCell(Reply):
    state: StateInReply
    started_at: datetime | None
    ended_at: datetime | None
    tries: int
    map_index: int
    counts: dict[str, int] | None


class GridRun(BriefRun):
    revision: str
    cells: dict[str, GridCell] | None


class DagGrid(Reply):
    runs: list[GridRun]
    has_older: bool


@routes.get("/console/dags/<dag_id>/shape")
def get_dag_shape(call: ThisCall, dag_id: PathId, run_id: MaybeId = None) -> DagShape:
    """The tasks and groups of a run's version, or of the latest

    With over 20,000 dependencies, every `upstream` is empty and `has_edges` is false.
    """
    store = call.store
    version = (read_run(store, dag_id, run_id) if run_id else read_head(store, dag_id)).version
    dag = dag_of(store, version)
    enclosing = enclosing_groups(dag)
    has_edges = sum(len(task.upstream) for task in dag.tasks) <= SHAPE_EDGES
    tasks = [
        filled(
            ShapeTask,
            task,
            upstream=task.upstream if has_edges else [],
            group=enclosing.get(task.task_id),
            is_mapped=task.expansion is not None,
        )
        for task in dag.tasks
    ]
    groups = [ShapeGroup(group_id=name, group=enclosing.get(name)) for name, own in dag.groups.items() if own]
    return DagShape(version=version.number, tasks=tasks, groups=groups, has_edges=has_edges)


@routes.get("/console/dags/<dag_id>/grid")
def get_dag_grid(
    call: ThisCall,
    dag_id: PathId,
    run_id: MaybeId = None,
    offset: Offset = 0,
    only_chosen: Annotated[bool, Query(description="Give the chosen run's cells alone.")] = False,
    known: Annotated[
        list[str] | None, Query(max_length=2 * GRID_RUNS, description="Revisions whose cells the caller has.")
    ] = None,
) -> DagGrid:
    """Twenty runs and the chosen one, the latest first, with each task's state

    Without a `run_id` the first is chosen. A run's `cells` are null if they are known and cannot have
    changed, or if 2,500 instances have been read for other runs: ask again, with those known.
    """
    store = call.store
    read_head(store, dag_id)
    runs, has_older = page_of_runs(store, dag_id, offset, GRID_RUNS, run_id)
    chosen = next((run for run in runs if run_id in (None, run.facts.run_id)), None)
    # A worker starts a task without writing its run.
    unknown = [
        run
        for run in runs
        if (run is chosen or not only_chosen)
        and (run.progress.in_flight or _revision(run) not in (known or ()))
    ]
    cells = _cells_in_turn(store, unknown, chosen)
    shown = [GridRun.of(as_amended(run), revision=_revision(run), cells=cells.get(run.key)) for run in runs]
    return DagGrid(runs=shown, has_older=has_older)


def _cells_in_turn(store: Store, runs: list[Run], chosen: Run | None) -> dict[Key, dict[str, Cell]]:
    """A busy run is read again at each poll, so a large one must not keep the others from ever being read."""
    settled = sorted((run for run in runs if not run.is_busy), key=lambda run: run is not chosen)
    busy = [run for run in runs if run.is_busy and run is not chosen]
    random.shuffle(busy)
    followed = [run for run in runs if run.is_busy and run is chosen]
    return cells_of_runs(store, followed) | cells_of_runs(store, settled + busy)


def _revision(run: Run) -> str:
    return digest(run.facts.run_id, run.revision, length=12)
