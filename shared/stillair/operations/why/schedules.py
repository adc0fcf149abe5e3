"""Why the clock has not started a run: the next, or the one for a certain date or key."""

from contextlib import suppress
from datetime import datetime

from stillair import schedules
from stillair.engine.planning import allows, refusal_of
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.errors import DefinitionError
from stillair.operations.why import gates, holds
from stillair.operations.why.causes import Cause, Code, Subject, suggest
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import instant, sentence
from stillair.schedules import PlannedRun, Timetable


def built_in_timetable(dag: SerializedDag) -> Timetable | None:
    """A user's own timetable can be asked only through a worker."""
    is_built_in = dag.timetable is not None and not schedules.is_own_timetable(dag.timetable)
    return schedules.from_serialized(dag.timetable) if dag.timetable and is_built_in else None


def tick_for_key(dag: SerializedDag, key: str) -> PlannedRun | None:
    with suppress(DefinitionError):
        timetable = built_in_timetable(dag)
        if timetable and (date := timetable.resolve_partition_date(key)):
            planned = next(timetable.runs_from(date), None)
            return planned if planned and planned.partition_key == key else None
    return None


def tick_between(dag: SerializedDag, first: datetime, last: datetime) -> PlannedRun | None:
    """The first tick whose date is in this range."""
    timetable = built_in_timetable(dag)
    planned = next(timetable.runs_from(first), None) if timetable and timetable.has_ticks else None
    return planned if planned and planned.date <= last else None


def schedule_causes(tracer: Tracer, dag_id: str) -> list[Cause]:
    """For a DAG that is neither paused nor removed."""
    head, dag, subject = tracer.head(dag_id), tracer.dag(dag_id), Subject(dag_id=dag_id)
    planned = head.next_run
    if dag.timetable is None:
        message = f"{subject.name} has no schedule, so it runs only when it is triggered."
        commands = suggest("fix", "Start a run", "dags trigger", dag_id)
        return [] if dag.assets else [subject.cause(Code.NO_SCHEDULE, message, commands)]
    if refusal := refusal_of(dag, RunType.SCHEDULED):
        return [subject.cause(Code.RUN_TYPE_NOT_ALLOWED, refusal)]
    if head.timetable_error:
        again = f" The timetable is asked again at {tracer.when(head.due_at)}." if head.due_at else ""
        message = f"{sentence(head.timetable_error)} Fix it in {head.version.file}, and publish.{again}"
        return [subject.cause(Code.TIMETABLE_ERROR, message, error=head.timetable_error)]
    if planned is None and head.due_at:
        message = "A worker is asking the DAG's timetable for the next run."
        if not schedules.is_own_timetable(dag.timetable):
            message = "The scheduler is about to plan the DAG's next run."
        return [tracer.awaits_scheduler(Code.PLANNING, subject, message, head.due_at)]
    if planned is None:
        return [_ended(tracer, subject)]
    if planned.run_after > tracer.now:
        return [_not_due(tracer, subject, planned, "The next run")]
    lead = f"The run{_for(planned)} has been due since {tracer.when(planned.run_after)}"
    if full := gates.no_room_for_new_run(tracer, subject, f"{lead}, and waits"):
        return [full]
    message = f"{lead}. The scheduler is about to create it."
    return [
        tracer.awaits_scheduler(Code.TICK_DUE, subject, message, head.due_at, run_after=planned.run_after)
    ]


def tick_causes(tracer: Tracer, subject: Subject, planned: PlannedRun) -> list[Cause]:
    """For a tick that has no run."""
    dag_id = subject.dag_id
    head, dag = tracer.head(dag_id), tracer.dag(dag_id)
    if head.is_retired:
        return holds.removed(tracer, dag_id)
    causes = holds.paused(tracer, dag_id)
    if not allows(dag, RunType.SCHEDULED):
        return causes + schedule_causes(tracer, dag_id)
    is_late = dag.end_date is not None and planned.date > dag.end_date
    is_early = dag.start_date is not None and planned.date < dag.start_date
    if planned.run_after > tracer.now:
        cause = _ended(tracer, subject) if is_late else _not_due(tracer, subject, planned, "The run")
        return [*causes, cause]
    is_ahead = head.last_run is None or head.last_run.run_after < planned.run_after
    is_promised = head.next_run is not None and head.next_run.run_after <= planned.run_after
    if is_ahead and not (is_late or is_early) and (dag.catchup or is_promised):
        return causes or schedule_causes(tracer, dag_id)
    reason = "The schedule has gone past that tick, or its run has been deleted"
    if is_late or is_early:
        reason = "That is after the DAG's end_date" if is_late else "That is before the DAG's start_date"
    elif not dag.catchup:
        reason = "With catchup off, a tick that passes while the DAG is paused, full or unpublished gets none"
    date = planned.date.isoformat()
    message = f"The DAG has no run for the tick at {tracer.when(planned.run_after)}. {reason}."
    commands = suggest("fix", "Run it", "backfill create", dag_id=dag_id, from_date=date, to_date=date)
    return [*causes, subject.cause(Code.TICK_PASSED_OVER, message, commands, run_after=planned.run_after)]


def _for(planned: PlannedRun) -> str:
    if planned.partition_key:
        return f" for {planned.partition_key}"
    return f" for {instant(planned.date)}" if planned.date != planned.run_after else ""


def _not_due(tracer: Tracer, subject: Subject, planned: PlannedRun, lead: str) -> Cause:
    return subject.cause(
        Code.NEXT_TICK,
        f"{lead}{_for(planned)} is at {tracer.when(planned.run_after)}.",
        until=planned.run_after,
        logical_date=planned.logical_date,
        partition_key=planned.partition_key,
    )


def _ended(tracer: Tracer, subject: Subject) -> Cause:
    last, end = tracer.head(subject.dag_id).last_run, tracer.dag(subject.dag_id).end_date
    message = "The schedule has no more runs"
    message += f": the DAG's end_date is {instant(end)}. Move that, and publish." if end else "."
    message += f" The last was due at {tracer.when(last.run_after)}." if last else ""
    return subject.cause(Code.SCHEDULE_ENDED, message, end_date=end)
