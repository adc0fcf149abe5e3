"""Creating the runs that a DAG's timetable makes due, one at a time."""

from collections.abc import Iterator
from datetime import datetime

from stillair.engine.planning import next_run, scheduled_run
from stillair.engine.serialized import SerializedDag
from stillair.records.backfills import is_backfilled, read_latest_run
from stillair.records.dags import DagHead
from stillair.records.gates import count_gate, gate_key
from stillair.records.items import Write
from stillair.records.runs import Run, date_key
from stillair.records.sources import version_in_force
from stillair.rules.alerts import AlertBuffer
from stillair.rules.known import Known
from stillair.rules.plan import Plan
from stillair.rules.runs.creating import creation_writes
from stillair.rules.runs.deadlines import deadline_of_unmade_run, report_if_unmade_run_is_late
from stillair.schedules import PlannedRun, is_own_timetable


def plan_schedule(known: Known, as_read: DagHead) -> Plan:
    plan, head, dag = Plan(), as_read.model_copy(), known.dag(as_read.version.dag_hash)
    clock = _clock(known.now, head)
    planned = next_run(dag, head.last_run, head.next_run, clock) if head.takes_new_runs else None
    if planned and planned.run_after <= clock:
        _create_run(known, plan, head, planned)
    elif (head.next_run, head.due_at) != (planned, _due_time(head, planned)):
        _set_next_run(known, plan, head, planned)
    return plan


def plan_next_run(known: Known, head: DagHead, planned: PlannedRun | None) -> Plan:
    """Store the next run that a worker has worked out from a user's own timetable."""
    plan = Plan()
    _set_next_run(known, plan, head.model_copy(), planned)
    return plan


def ticks_due(head: DagHead, dag: SerializedDag, now: datetime) -> Iterator[PlannedRun]:
    """The ticks that `plan_schedule` would take one after another, if the DAG were unpaused now."""
    last, clock = head.last_run, _clock(now, head)
    while (last := next_run(dag, last, None, clock)) and last.run_after <= clock:
        yield last


def _create_run(known: Known, plan: Plan, head: DagHead, planned: PlannedRun) -> None:
    dag = known.dag(head.version.dag_hash)
    run = Run(facts=scheduled_run(head.dag_id, planned), version=version_in_force(known, head))
    identities = [run.key, *([date_key(head.dag_id, planned.logical_date)] if planned.logical_date else [])]
    found = known.db.read([gate_key(run.gate), *identities])
    gate, latest = count_gate(known.db, run.gate), read_latest_run(known.db, run.facts)
    is_taken = any(key in found for key in identities) or is_backfilled(known.db, latest, run.facts)
    if not is_taken and not gate.has_room(dag.max_active_runs):
        # The run that frees a slot wakes this schedule; the check is for a wake that is lost.
        head.next_run, head.due_at, alerts = planned, known.next_check, AlertBuffer(known, plan)
        report_if_unmade_run_is_late(known, alerts, head, run.facts)
        plan.commit(head.save(), gate.check_unchanged(), *alerts.writes())
        return
    # A pause forgets `next_run`, and the deadline then shows that this is the run that was reported.
    if head.next_run == planned or head.late_since == deadline_of_unmade_run(known, dag, run.facts):
        run.late_since = head.late_since
    head.late_since, head.last_run = None, planned
    writes = [] if is_taken else creation_writes(known, plan, run, dag.max_active_runs, latest)
    if writes:
        plan.wake(run.key)
    if is_own_timetable(dag.timetable):
        head.next_run, head.due_at = None, known.next_check
        plan.commit(head.save(), *writes)
        plan.wake(head.key)
    else:
        _set_next_run(known, plan, head, next_run(dag, planned, None, _clock(known.now, head)), *writes)


def _set_next_run(
    known: Known, plan: Plan, head: DagHead, planned: PlannedRun | None, *writes: Write
) -> None:
    head.next_run, head.due_at = planned, _due_time(head, planned)
    plan.commit(head.save(), *writes)
    if head.due_at and head.due_at <= _clock(known.now, head):
        plan.wake(head.key)
    elif head.due_at:
        plan.set_timer(head.key, head.due_at, known.now)


def _clock(now: datetime, head: DagHead) -> datetime:
    """A DAG's schedule goes no further than its horizon, if it has one."""
    return min(now, head.horizon or now)


def _due_time(head: DagHead, planned: PlannedRun | None) -> datetime | None:
    if planned is None or (head.horizon and planned.run_after > head.horizon):
        return None
    return planned.run_after
