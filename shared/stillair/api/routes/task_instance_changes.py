"""Clearing and marking task instances."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from aws_lambda_powertools.event_handler.openapi.params import Path, Query
from pydantic import Field

from stillair import limits
from stillair.api.models.task_instances import TaskInstanceCollectionResponse, instance_responses
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, MAPPED, RUN, TASK, Call, Routes, ThisCall
from stillair.api.shapes import Body, DagDate, Id, PathId
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import TaskState
from stillair.errors import ConflictError, LimitError, NotFoundError, StillairError
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.serialized import dag_of
from stillair.operations.dags.state import read_head
from stillair.operations.runs.amending import RunPlan, apply_plans, await_applied, instances_changed_by
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.marking import plan_task_mark
from stillair.operations.runs.reading import read_run
from stillair.operations.runs.search import Period, latest_run_keys, read_runs
from stillair.operations.runs.selecting import (
    RunFilter,
    TaskFilter,
    is_for_a_date,
    select_runs,
    was_ever_partitioned,
)
from stillair.operations.wording import suggestion
from stillair.records.runs import Run
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Task Instance")

GROUP = f"{RUN}/taskGroupInstances/<group_id>"

# Most changes take one step of the scheduler. One that has to stop a task takes until its next heartbeat.
SECONDS_TO_APPLY = 3
INSTANCES_SHOWN = 1_000

Note = Annotated[str, Field(max_length=limits.NOTE_CHARACTERS)]
Index = Annotated[int, Field(ge=UNMAPPED, lt=limits.MAPPED_INSTANCES)]
PathIndex = Annotated[Index, Path()]
QueryIndex = Annotated[Index | None, Query()]
Mask = Annotated[list[Literal["new_state", "note"]] | None, Query(max_length=2)]
Touched = TaskInstanceCollectionResponse


class Reach(Body):
    include_upstream: bool = False
    include_downstream: bool = False
    include_future: bool = False
    include_past: bool = False
    note: Note | None = Field(
        None, description="The note is kept in the event log, and not on the instances."
    )


class ClearTaskInstancesBody(Reach):
    dry_run: bool = True
    dag_run_id: Id | None = None
    start_date: DagDate | None = None
    end_date: DagDate | None = None
    task_ids: list[Id | tuple[Id, Index]] | None = Field(None, min_length=1, max_length=limits.TASKS_PER_DAG)
    only_failed: bool = True
    only_running: bool = False
    reset_dag_runs: bool = True
    run_on_latest_version: bool | None = None
    prevent_running_task: bool = False
    include_downstream_dags: bool | None = Field(
        None, description="Follow ExternalTaskMarkers to other DAGs. By default, as include_downstream."
    )


class PatchTaskInstanceBody(Reach):
    new_state: Literal["success", "failed", "skipped"] | None = None


@routes.post("/dags/<dag_id>/clearTaskInstances")
def post_clear_task_instances(call: ThisCall, dag_id: PathId, body: ClearTaskInstancesBody) -> Touched:
    """Run task instances again

    By default this is a dry run, and takes only failed ones. One request covers up to 200 runs. A cleared run
    always goes on, so `reset_dag_runs` must be true, and it moves to the latest version unless
    `run_on_latest_version` is false.

    The reply lists the first 1,000. An unknown task is a 404, and `only_running` with `only_failed`, or
    `include_future` with no `dag_run_id`, is a 422. The clear follows each `ExternalTaskMarker` to other DAGs
    if `include_downstream_dags` is true, as by default it is with `include_downstream`. IAM asks no right to
    those DAGs' routes, but an operator of tags must have their tags, or set it to false.
    """
    store = call.store
    _check_clear(body)
    if body.dag_run_id:
        runs = _runs_around(store, read_run(store, dag_id, body.dag_run_id), body)
    else:
        runs = _runs_between(store, dag_id, body.start_date, body.end_date)
    picks = [(each, UNMAPPED) if isinstance(each, str) else each for each in body.task_ids or []]
    whole = {task_id for task_id, index in picks if index == UNMAPPED}
    tasks = TaskFilter(
        tuple(dict.fromkeys(task_id for task_id, _ in picks)),
        upstream=body.include_upstream,
        downstream=body.include_downstream,
        instances=tuple(pick for pick in picks if pick[0] not in whole),
    )
    named = RunFilter(dag_id, run_id=body.dag_run_id if len(runs) == 1 else None)
    clear = Clear(
        named,
        tasks,
        body.only_failed,
        body.only_running,
        body.run_on_latest_version is False,
        body.include_downstream_dags,
    )
    plans = plan_clear(store, clear, runs)
    check_markers(call, plans)
    running = [each.task_id for plan in plans for each in plan.tasks if each.state is TaskState.RUNNING]
    if running and body.prevent_running_task and not body.dry_run:
        said = f"The task {running[0]!r} is running. Wait, or allow running tasks to be cleared."
        raise FieldError(("body", "prevent_running_task"), said, status=409)
    return _answer(call, dag_id, plans, body.dry_run)


@routes.patch(TASK)
def patch_task_instance(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    body: PatchTaskInstanceBody,
    map_index: QueryIndex = None,
    update_mask: Mask = None,
) -> Touched:
    """Mark a task, or one of its instances

    One that is running is stopped first. Failed tasks after it are cleared, and judged again by their trigger
    rules. The reply lists those too. The status is 409 if nothing would change.
    """
    plans = _plan_mark(call.store, dag_id, dag_run_id, task_id, map_index, body, update_mask)
    if not plans:
        raise ConflictError("Every instance that was named has that state already.")
    return _answer(call, dag_id, plans, dry_run=False)


@routes.patch(MAPPED)
def patch_task_instance_by_map_index(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    map_index: PathIndex,
    body: PatchTaskInstanceBody,
    update_mask: Mask = None,
) -> Touched:
    """Mark one instance of a mapped task"""
    return patch_task_instance(call, dag_id, dag_run_id, task_id, body, map_index, update_mask)


@routes.patch(f"{TASK}/dry_run", only_reads=True)
def patch_task_instance_dry_run(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    body: PatchTaskInstanceBody,
    map_index: QueryIndex = None,
    update_mask: Mask = None,
) -> Touched:
    """The instances that marking a task would change, as they are now"""
    plans = _plan_mark(call.store, dag_id, dag_run_id, task_id, map_index, body, update_mask)
    return _answer(call, dag_id, plans, dry_run=True)


@routes.patch(f"{MAPPED}/dry_run", only_reads=True)
def patch_task_instance_dry_run_by_map_index(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    map_index: PathIndex,
    body: PatchTaskInstanceBody,
    update_mask: Mask = None,
) -> Touched:
    """The instances that marking a mapped instance would change, as they are now"""
    return patch_task_instance_dry_run(call, dag_id, dag_run_id, task_id, body, map_index, update_mask)


@routes.patch(GROUP)
def patch_task_group_instances(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    group_id: PathId,
    body: PatchTaskInstanceBody,
    update_mask: Mask = None,
) -> Touched:
    """Mark every task of a group"""
    _check_group(call.store, dag_id, dag_run_id, group_id)
    return patch_task_instance(call, dag_id, dag_run_id, group_id, body, None, update_mask)


@routes.patch(f"{GROUP}/dry_run", only_reads=True)
def patch_task_group_instances_dry_run(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, group_id: PathId, body: PatchTaskInstanceBody
) -> Touched:
    """The instances that marking a group would change, as they are now"""
    _check_group(call.store, dag_id, dag_run_id, group_id)
    return patch_task_instance_dry_run(call, dag_id, dag_run_id, group_id, body)


def check_markers(call: Call, plans: list[RunPlan]) -> None:
    way_out = "A marker leads there, so clear without following markers to downstream DAGs."
    call.check_dags({plan.dag_id for plan in plans}, way_out)


def carry_out(call: Call, plans: list[RunPlan]) -> None:
    if plans:
        call.facts |= {"runs": len(plans), "task_instances": sum(len(plan.tasks) for plan in plans)}
        if len(dag_ids := {plan.dag_id for plan in plans}) > 1:
            call.facts["changed_dags"] = [*sorted(dag_ids)]
        apply_plans(call.store, plans, call.person.name)
        await_applied(call.store, plans, min(SECONDS_TO_APPLY, call.seconds_left))


def touched_by(
    store: Store, dag_id: str, plans: list[RunPlan], as_changed: bool
) -> TaskInstanceCollectionResponse:
    """The first 1,000 instances that the plans touch, in their present states or in their new ones."""
    heads = [read_head(store, each) for each in sorted({dag_id, *(plan.dag_id for plan in plans)})]
    count, readers = 0, []
    for plan in plans:
        if count < INSTANCES_SHOWN:
            readers.append(partial(instances_changed_by, store, plan, as_changed, INSTANCES_SHOWN - count))
        count += len(plan.tasks)
    shown = [each for own in store.runtime.parallel(readers) for each in own]
    return TaskInstanceCollectionResponse(
        task_instances=instance_responses(store, heads, shown),
        total_entries=count,
        total_entries_limit=None,
        next_cursor=None,
        previous_cursor=None,
    )


def _check_clear(body: ClearTaskInstancesBody) -> None:
    if body.only_failed and body.only_running:
        raise FieldError(("body", "only_running"), "Clear only failed tasks or only running ones, not both.")
    if not body.reset_dag_runs:
        raise FieldError(
            ("body", "reset_dag_runs"), "A cleared task's run always goes on. That cannot be turned off."
        )
    if body.dag_run_id and (body.start_date or body.end_date):
        raise FieldError(("body", "start_date"), "Give dates or a run id, not both.")
    if (body.include_past or body.include_future) and not body.dag_run_id:
        raise FieldError(("body", "dag_run_id"), "Past and future runs are counted from one run. Name it.")


def _check_group(store: Store, dag_id: str, run_id: str, group_id: str) -> None:
    groups = dag_of(store, read_run(store, dag_id, run_id).version).groups
    if group_id not in groups:
        raise NotFoundError(f"The run has no task group {group_id!r}.{suggestion(group_id, groups)}")


def _plan_mark(
    store: Store,
    dag_id: str,
    run_id: str,
    name: str,
    map_index: int | None,
    body: PatchTaskInstanceBody,
    mask: list[Literal["new_state", "note"]] | None,
) -> list[RunPlan]:
    named = read_run(store, dag_id, run_id)
    if body.new_state is None or "new_state" not in (mask or ["new_state"]):
        raise FieldError(("body", "new_state"), "Give a new state. Only a run can have a note by itself.")
    indexes = () if map_index is None or map_index == UNMAPPED else (map_index,)
    tasks = TaskFilter((name,), None, indexes, body.include_upstream, body.include_downstream)

    def plan(run: Run) -> list[RunPlan]:
        try:
            return plan_task_mark(store, dag_id, run.facts.run_id, tasks, TaskState(str(body.new_state)))
        except NotFoundError:
            if run.key == named.key:
                raise
            return []  # Another run may lack the task, or that instance of it.

    runs = [run for run in _runs_around(store, named, body) if run.key == named.key or not run.remains]
    return [each for plans in store.runtime.parallel([partial(plan, run) for run in runs]) for each in plans]


def _answer(call: Call, dag_id: str, plans: list[RunPlan], dry_run: bool) -> Touched:
    reply = touched_by(call.store, dag_id, plans, as_changed=not dry_run)
    if not dry_run:
        carry_out(call, plans)
    return reply


def _runs_around(store: Store, run: Run, reach: Reach) -> list[Run]:
    if not (reach.include_past or reach.include_future):
        return [run]
    date: datetime | None = run.facts.logical_date
    if date is None:
        field = "include_past" if reach.include_past else "include_future"
        raise FieldError(("body", field), "The run has no logical date to go by.", status=400)
    period = Period(None if reach.include_past else date, None if reach.include_future else date, True)
    return _runs_in(store, run.facts.dag_id, period)


def _runs_between(store: Store, dag_id: str, start: str | None, end: str | None) -> list[Run]:
    """As in Airflow, dates pass over a run that is for no date."""
    head, dates = read_head(store, dag_id), dates_of(store, dag_id)
    try:
        first, last = dates.bounds(start, end)
    except StillairError as error:
        raise FieldError(("body", "end_date"), str(error)) from None
    if (start or end) and was_ever_partitioned(store, head):
        runs = select_runs(store, head, RunFilter(dag_id, start=start, end=end))
        return _within_limits(store, list(filter(is_for_a_date, runs)))
    return _runs_in(store, dag_id, Period(first, last, is_logical=bool(start or end)))


def _runs_in(store: Store, dag_id: str, period: Period) -> list[Run]:
    keys = latest_run_keys(store, [dag_id], period, limits.OPENED_RUNS + 1)
    return _within_limits(store, read_runs(store, keys))


def _within_limits(store: Store, runs: list[Run]) -> list[Run]:
    tasks = sum(len(dag_of(store, run.version).tasks) for run in runs)
    if len(runs) > limits.OPENED_RUNS or (len(runs) > 1 and tasks > limits.LISTED_INSTANCES):
        raise LimitError(
            f"That covers over {limits.OPENED_RUNS} runs or {limits.LISTED_INSTANCES:,} tasks. "
            "Name one run, or give nearer dates, or use the `stillair tasks` commands."
        )
    return runs
