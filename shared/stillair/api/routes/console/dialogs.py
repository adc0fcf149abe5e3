"""What the console's dialogs show before they act."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair import limits, schedules
from stillair.api.models.dags import shown_schema
from stillair.api.models.task_instances import StateInReply
from stillair.api.refusals import FieldError
from stillair.api.routing import OWN, Routes, ThisCall
from stillair.api.shapes import MaybeId, PathId, Reply
from stillair.engine.planning import refusal_of
from stillair.engine.serialized import SerializedParam
from stillair.engine.states import RunState, RunType, TaskState
from stillair.engine.tries import RunFacts
from stillair.errors import StillairError
from stillair.operations.dags.loading import old_code_warning
from stillair.operations.dags.serialized import dag_of, dag_or_blank
from stillair.operations.dags.state import count_active_runs, read_head, runs_due_at_unpause, unfinished_runs
from stillair.operations.dags.versions import has_later_code
from stillair.operations.events.replaying import missed_events
from stillair.operations.filling import filled
from stillair.operations.runs.backfills import range_zone
from stillair.operations.runs.clearing import Clear, failures_in_the_way, plan_clear
from stillair.operations.runs.marking import plan_run_mark, plan_task_mark
from stillair.operations.runs.reading import read_run
from stillair.operations.runs.selecting import RunFilter, TaskFilter
from stillair.operations.runs.slots import SlotUsers, users_of_slots
from stillair.operations.stack.pools import get_parallelism
from stillair.records.dags import DagHead
from stillair.secrets.masking import is_sensitive, redacted
from stillair.store.stack import Store

routes = Routes(OWN, "Console")

Flag = Annotated[bool, Query()]
INSTANCES_SHOWN = 500


class FormParam(Reply):
    name: str
    description: str | None
    json_schema: dict[str, Any]
    has_default: bool
    default: Any
    is_secret: bool
    # The default has a mask in it, and so must not be sent back.
    is_masked: bool


class Caveats(Reply):
    """What would keep a DAG's tasks from starting, or from running the code that was last saved."""

    is_paused: bool
    is_held: bool
    old_code: str | None


class TaskDates(Reply):
    """So many tasks are left out of a run whose logical date is not between these."""

    start_date: datetime | None
    end_date: datetime | None
    count: int


class RunForm(Caveats):
    params: list[FormParam]
    task_count: int
    # Whether `max_active_runs` has no room for another run.
    is_full: bool
    task_dates: list[TaskDates]
    takes_partition_key: bool
    # One of these two is null.
    backfill_zone: str | None
    backfill_refusal: str | None
    # Why the DAG cannot be triggered by hand.
    trigger_refusal: str | None


class AffectedRun(Reply):
    run_id: str
    state: RunState | None
    date: datetime
    partition_key: str | None


class PauseEffects(Reply):
    is_paused: bool
    # Set if the scheduler has paused the DAG.
    pause_reason: str | None
    unfinished_runs: list[AffectedRun]
    next_run_at: datetime | None
    is_scheduled_on_assets: bool
    # The remaining fields are for a paused DAG. The due runs are null for a custom timetable.
    due_runs: list[AffectedRun] | None
    has_more_due_runs: bool
    missed_by_asset: dict[str, int]
    may_have_missed_more: bool


class AffectedInstance(Reply):
    # These two are set for an instance of another run, to which an ExternalTaskMarker leads.
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str
    map_index: int
    state: StateInReply
    new_state: StateInReply


class AmendmentEffects(Caveats):
    changes_anything: bool
    instances: list[AffectedInstance]
    counts_by_new_state: dict[str, int]
    running_count: int
    is_group: bool
    has_markers: bool
    # The groups that the task is in, the innermost first.
    groups: list[str]
    version: int
    latest_version: int
    # A clear would give the run other code. The numbers are equal if only the folder's other files differ.
    has_later_code: bool
    added_tasks: list[str]
    removed_tasks: list[str]
    # These stay failed, so that some of the cleared tasks cannot run.
    failed_upstream: list[str]


@routes.get("/console/dags/<dag_id>/runForm")
def get_run_form(call: ThisCall, dag_id: PathId) -> RunForm:
    """What a new run of the DAG may be given"""
    head = read_head(call.store, dag_id)
    dag = dag_of(call.store, head.version)
    timetable = schedules.from_serialized(dag.timetable) if dag.timetable else None
    dates = Counter((task.start_date, task.end_date) for task in dag.tasks)
    try:
        zone, refusal = range_zone(call.store, head), None
    except StillairError as error:
        zone, refusal = None, str(error)
    return filled(
        RunForm,
        _caveats(call.store, head),
        task_dates=[TaskDates(start_date=start, end_date=end, count=n) for (start, end), n in dates.items()],
        params=[form_param(name, param) for name, param in dag.params.items()],
        task_count=len(dag.tasks),
        is_full=count_active_runs(call.store, dag_id) >= dag.max_active_runs,
        takes_partition_key=dag.partitioned_at_runtime
        or isinstance(timetable, schedules.CronPartitionTimetable),
        backfill_zone=zone,
        backfill_refusal=refusal,
        trigger_refusal=refusal_of(dag, RunType.MANUAL),
    )


@routes.get("/console/dags/<dag_id>/pauseEffects")
def get_pause_effects(call: ThisCall, dag_id: PathId) -> PauseEffects:
    """What pausing the DAG would hold up or, if it is paused, what unpausing would set going"""
    store, head = call.store, read_head(call.store, dag_id)
    due = runs_due_at_unpause(store, head) if head.is_paused else ([], True)
    missed = missed_events(store, dag_id) if head.is_paused else []
    return PauseEffects(
        is_paused=head.is_paused,
        pause_reason=head.pause_reason if head.is_paused else None,
        unfinished_runs=[_affected(run.facts, run.state) for run in unfinished_runs(store, dag_id)],
        next_run_at=head.next_run.run_after if head.next_run else None,
        is_scheduled_on_assets=dag_of(store, head.version).assets is not None,
        due_runs=[_affected(facts, None) for facts in due[0]] if due else None,
        has_more_due_runs=bool(due and not due[1]),
        missed_by_asset=Counter(each.asset or "" for each in missed),
        may_have_missed_more=len(missed) >= limits.REPLAYED_EVENTS,
    )


@routes.get("/console/dags/<dag_id>/runs/<run_id>/amendmentEffects")
def get_amendment_effects(
    call: ThisCall,
    dag_id: PathId,
    run_id: PathId,
    action: Annotated[Literal["clear", "success", "failed", "skipped"], Query()],
    task_id: MaybeId = None,
    map_index: Annotated[int, Query(ge=-1, le=limits.MAPPED_INSTANCES)] = -1,
    upstream: Flag = False,
    downstream: Flag = False,
    only_failed: Flag = False,
    original_version: Flag = False,
    recursive: Annotated[bool | None, Query()] = None,
) -> AmendmentEffects:
    """What a clear or a mark would do to a run, a group or a task

    Unlike Airflow's dry runs, this gives each instance's new state, and covers the mark of a whole run.
    """
    store, head, run = call.store, read_head(call.store, dag_id), read_run(call.store, dag_id, run_id)
    indexes = (map_index,) if map_index >= 0 else ()
    tasks = TaskFilter((task_id,) if task_id else (), None, indexes, upstream, downstream)
    if action == "clear":
        runs = RunFilter(dag_id, run_id=run_id)
        clear = Clear(runs, tasks, only_failed, original_version=original_version, recursive=recursive)
        plans = plan_clear(store, clear)
    elif task_id:
        plans = plan_task_mark(store, dag_id, run_id, tasks, TaskState(action))
    elif action == "skipped":
        raise FieldError(("query", "action"), "A run cannot be skipped. Give success or failed.")
    else:
        plans = plan_run_mark(store, dag_id, run_id, RunState(action))
    changes = [
        filled(AffectedInstance, change, None if plan.key == run.key else plan)
        for plan in plans
        for change in plan.tasks
    ]
    own = [plan for plan in plans if plan.key == run.key]
    groups = dag_or_blank(store, dag_id, run.version).groups
    around = [group for group, members in groups.items() if task_id in members]
    return filled(
        AmendmentEffects,
        _caveats(store, head),
        changes_anything=bool(plans),
        instances=changes[:INSTANCES_SHOWN],
        counts_by_new_state=Counter(change.new_state.value for change in changes),
        running_count=sum(change.state is TaskState.RUNNING for change in changes),
        is_group=task_id in groups,
        has_markers=any(task.marker for task in dag_or_blank(store, dag_id, head.version).tasks),
        groups=sorted(around, key=lambda group: len(groups[group])),
        version=run.version.number,
        latest_version=head.version.number,
        has_later_code=has_later_code(store, head, run.version),
        added_tasks=[task for plan in own for task in plan.added_tasks],
        removed_tasks=[task for plan in own for task in plan.removed_tasks],
        failed_upstream=failures_in_the_way(store, run, own[0]) if own and action == "clear" else [],
    )


@routes.get("/console/slots")
def get_slot_users(call: ThisCall, pool: MaybeId = None) -> SlotUsers:
    """The first 50 runs that hold slots of a pool, or of `parallelism`, and the first 50 that wait"""
    return users_of_slots(call.store, pool)


def _caveats(store: Store, head: DagHead) -> Caveats:
    is_held = get_parallelism(store).is_held
    return Caveats(is_paused=head.is_paused, is_held=is_held, old_code=old_code_warning(store, head))


def form_param(name: str, param: SerializedParam) -> FormParam:
    default = param.default["value"] if param.default else None
    shown = redacted(default, name)
    return FormParam(
        name=name,
        description=param.description,
        json_schema=shown_schema(name, param),
        has_default=param.default is not None,
        default=shown,
        is_secret=is_sensitive(name),
        is_masked=shown != default,
    )


def _affected(facts: RunFacts, state: RunState | None) -> AffectedRun:
    date = facts.logical_date or facts.partition_date or facts.run_after
    return AffectedRun(run_id=facts.run_id, state=state, date=date, partition_key=facts.partition_key)
