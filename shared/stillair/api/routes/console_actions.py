"""What the console's dialogs show before they act."""

from collections import Counter
from datetime import datetime
from typing import Any

from stillair import limits, schedules
from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import PathId, Reply
from stillair.engine.forms import ParamForm
from stillair.engine.states import RunState
from stillair.engine.tries import RunFacts
from stillair.operations.dags import read_head
from stillair.operations.pause_effects import runs_due_at_unpause, unfinished_runs
from stillair.operations.replaying import missed_events
from stillair.secrets.masking import is_sensitive, redacted

routes = Routes(OWN, "Console")

# The parts of a schema that hold values, which may be secrets.
SCHEMA_VALUES = ("const", "default", "enum", "examples", "items", "properties", "values_display")


class FormParam(Reply):
    name: str
    description: str | None
    json_schema: dict[str, Any]
    has_default: bool
    default: Any
    is_secret: bool
    # The default has a mask in it, and so must not be sent back.
    is_masked: bool


class RunForm(Reply):
    params: list[FormParam]
    is_paused: bool
    task_count: int
    takes_partition_key: bool
    timezone: str


class AffectedRun(Reply):
    run_id: str
    state: RunState | None
    date: datetime
    partition_key: str | None


class PauseEffects(Reply):
    is_paused: bool
    unfinished_runs: list[AffectedRun]
    next_run_at: datetime | None
    is_scheduled_on_assets: bool
    # The rest is of a paused DAG. Null for a timetable of the user's own.
    due_runs: list[AffectedRun] | None
    has_more_due_runs: bool
    missed_by_asset: dict[str, int]
    may_have_missed_more: bool


@routes.get("/console/dags/<dag_id>/runForm")
def get_run_form(call: ThisCall, dag_id: PathId) -> RunForm:
    """What a new run of the DAG may be given"""
    head = read_head(call.store, dag_id)
    form = call.store.form(head.version.form)
    timetable = schedules.from_form(form.timetable) if form.timetable else None
    return RunForm(
        params=[_param(name, param) for name, param in form.params.items()],
        is_paused=head.is_paused,
        task_count=len(form.tasks),
        takes_partition_key=form.partitioned_at_runtime
        or isinstance(timetable, schedules.CronPartitionTimetable),
        timezone=form.timezone,
    )


@routes.get("/console/dags/<dag_id>/pauseEffects")
def get_pause_effects(call: ThisCall, dag_id: PathId) -> PauseEffects:
    """What pausing the DAG would hold up or, if it is paused, what unpausing would set going"""
    store, head = call.store, read_head(call.store, dag_id)
    due = runs_due_at_unpause(store, head) if head.is_paused else ([], True)
    missed = missed_events(store, dag_id) if head.is_paused else []
    return PauseEffects(
        is_paused=head.is_paused,
        unfinished_runs=[_affected(run.facts, run.state) for run in unfinished_runs(store, dag_id)],
        next_run_at=head.next_run.run_after if head.next_run else None,
        is_scheduled_on_assets=store.form(head.version.form).assets is not None,
        due_runs=[_affected(facts, None) for facts in due[0]] if due else None,
        has_more_due_runs=bool(due and not due[1]),
        missed_by_asset=Counter(each.asset or "" for each in missed),
        may_have_missed_more=len(missed) >= limits.REPLAYED_EVENTS,
    )


def _param(name: str, param: ParamForm) -> FormParam:
    default, is_secret = param.default["value"] if param.default else None, is_sensitive(name)
    shown = redacted(default, name)
    schema = {
        word: redacted(value)
        for word, value in param.json_schema.items()
        if not (is_secret and word in SCHEMA_VALUES)
    }
    return FormParam(
        name=name,
        description=param.description,
        json_schema=schema,
        has_default=param.default is not None,
        default=shown,
        is_secret=is_secret,
        is_masked=shown != default,
    )


def _affected(facts: RunFacts, state: RunState | None) -> AffectedRun:
    date = facts.logical_date or facts.partition_date or facts.run_after
    return AffectedRun(run_id=facts.run_id, state=state, date=date, partition_key=facts.partition_key)
