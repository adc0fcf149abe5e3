"""Noticing that a run is late, by its DAG's own deadlines or the settings', even if it has yet to be made."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from stillair.engine.serialized import SerializedDag, SerializedDeadline
from stillair.engine.states import RunState, RunType
from stillair.engine.tries import RunFacts
from stillair.limits import AVERAGED_RUNS
from stillair.records.dags import DagHead
from stillair.records.health import Late, describe_progress
from stillair.records.runs import PendingDeadline, Run, runs_group
from stillair.rules.alerts import AlertBuffer
from stillair.rules.known import Known
from stillair.times import as_minute


def plan_deadlines(known: Known, run: Run, is_replanning: bool = False) -> None:
    """When a run is created, is queued again, or takes a version with other deadlines."""
    dag = known.dag(run.version.dag_hash)
    planned = (
        PendingDeadline(
            number=number,
            at=start + timedelta(seconds=each.seconds),
            name=each.name,
            has_callback=each.has_callback,
        )
        for number, each in enumerate(dag.deadlines)
        if (start := _reference(known, run.facts, each))
    )
    run.deadlines = [each for each in planned if each.at > known.now or not is_replanning]
    if is_replanning:
        run.deadline_at = run.late_since = None
    set_deadline_time(known, run)


def set_deadline_time(known: Known, run: Run) -> None:
    """As in Airflow, a failed run's callbacks are still called when their time comes."""
    dag = known.dag(run.version.dag_hash)
    if run.state.is_finished:
        is_failed = run.state is RunState.FAILED
        run.deadlines = [each for each in run.deadlines if is_failed and each.has_callback]
    by_settings = (
        None if run.state.is_finished or run.late_since else _deadline_by_settings(known, dag, run.facts)
    )
    if by_settings and by_settings <= known.now and run.progress.generation and run.deadline_at is None:
        by_settings = None  # The run was cleared after that time.
    run.deadline_at = min(filter(None, (by_settings, *(each.at for each in run.deadlines))), default=None)


def take_missed_deadlines(
    known: Known, alerts: AlertBuffer, run: Run, head: DagHead
) -> list[PendingDeadline]:
    """Report the deadlines that have passed. Returns those that have callbacks."""
    if run.deadline_at is None or run.deadline_at > known.now:
        return []
    dag = known.dag(run.version.dag_hash)
    missed = [each for each in run.deadlines if each.at <= known.now]
    run.deadlines = [each for each in run.deadlines if each.at > known.now]
    by_settings = _deadline_by_settings(known, dag, run.facts)
    times = [
        *(each.at for each in missed),
        *([by_settings] if by_settings and by_settings <= known.now else []),
    ]
    unreported = [time for time in times if run.late_since is None or time > run.late_since]
    if unreported and not run.state.is_finished:
        run.late_since, names = max(unreported), [each.name for each in missed]
        alerts.deadline_missed(
            dag, _late(run.facts, min(unreported), names, describe_progress(known, run, head))
        )
    return [each for each in missed if each.has_callback]


def report_if_unmade_run_is_late(known: Known, alerts: AlertBuffer, head: DagHead, run: RunFacts) -> None:
    """For the run that a schedule cannot create while `max_active_runs` is full."""
    dag = known.dag(head.version.dag_hash)
    deadline = deadline_of_unmade_run(known, dag, run)
    if deadline and deadline <= known.now and deadline != head.late_since:
        head.late_since = deadline
        why = "The run has not started, as earlier runs fill max_active_runs."
        alerts.deadline_missed(dag, _late(run, deadline, [], why))


def deadline_of_unmade_run(known: Known, dag: SerializedDag, run: RunFacts) -> datetime | None:
    dated = (each for each in dag.deadlines if each.reference in ("logical_date", "fixed"))
    own = ((each.at or run.logical_date, timedelta(seconds=each.seconds)) for each in dated)
    times = (_deadline_by_settings(known, dag, run), *(start + interval for start, interval in own if start))
    return min(filter(None, times), default=None)


def _deadline_by_settings(known: Known, dag: SerializedDag, run: RunFacts) -> datetime | None:
    minutes = None if run.run_type is RunType.BACKFILL else known.monitoring.minutes_for_a_run(dag)
    return None if minutes is None else run.not_before + timedelta(minutes=minutes)


def _reference(known: Known, run: RunFacts, deadline: SerializedDeadline) -> datetime | None:
    if deadline.reference == "average_runtime":
        durations = list(islice(_durations(known, run.dag_id), deadline.max_runs))
        is_enough = len(durations) >= deadline.min_runs
        return known.now + sum(durations, timedelta()) / len(durations) if is_enough else None
    return {"logical_date": run.logical_date, "queued_at": known.now, "fixed": deadline.at}[
        deadline.reference
    ]


def _durations(known: Known, dag_id: str) -> Iterator[timedelta]:
    """The durations of the successes among the latest runs."""
    keys = known.db.listed("runs", runs_group(dag_id), ascending=False, limit=2 * AVERAGED_RUNS)
    for start in range(0, len(keys), 20):
        for run in known.db.get_all(Run, keys[start : start + 20]):
            if run.state is RunState.SUCCESS and run.started_at and run.ended_at:
                yield run.ended_at - run.started_at


def _late(run: RunFacts, deadline: datetime, names: list[str | None], progress: str) -> Late:
    named = "".join(f" ({name})" for name in names if name)
    return Late(
        dag_id=run.dag_id,
        run_id=run.run_id,
        partition_key=run.partition_key,
        deadline=deadline,
        reason=f"The run's deadline{named} was {as_minute(deadline)}. {progress}",
    )
