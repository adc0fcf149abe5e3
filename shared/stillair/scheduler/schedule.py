"""Creating the runs that a DAG's timetable makes due, one at a time."""

from datetime import datetime

from stillair.actions.own_timetables import consult
from stillair.actions.runs import creation_writes
from stillair.engine.planning import plan, scheduled_run
from stillair.engine.run_types import allows
from stillair.engine.states import RunType
from stillair.records.backfills import is_backfilled, read_latest_run
from stillair.records.dags import DagHead
from stillair.records.gates import Gate, gate_key
from stillair.records.items import Write
from stillair.records.messages import Wake
from stillair.records.runs import Run, date_key
from stillair.rules.alerts import Herald
from stillair.rules.runs.deadlines import deadline_of_unmade_run, tell_if_unmade_run_is_late
from stillair.rules.runs.pausing import log_pause
from stillair.scheduler.agenda import Agenda
from stillair.schedules import PlannedRun, is_own_timetable


def advance_schedule(agenda: Agenda, wake: Wake) -> None:
    store = agenda.store
    head = store.db.get(DagHead, wake.key)
    if head and head.unlogged_pause:
        log_pause(store, head, head.unlogged_pause)
    if head and head.ask_again_at and head.ask_again_at <= agenda.now():
        head.plan_afresh(agenda.now())
    if head is None or head.due_at is None:
        return
    dag = store.dag(head.version.dag_hash)
    clock = min(agenda.now(), head.horizon or agenda.now())
    is_own = is_own_timetable(dag.timetable) and allows(dag, RunType.SCHEDULED)
    if is_own and head.takes_new_runs and head.next_run is None:
        if (answer := consult(agenda, head)) is not None:
            _promise(agenda, head, next(iter(answer), None), clock)
        return
    planned = plan(dag, head.last_run, head.next_run, clock) if head.takes_new_runs else None
    if planned is None or planned.run_after > clock:
        if (head.next_run, head.due_at) != (planned, _due_time(head, planned)):
            _promise(agenda, head, planned, clock)
        return

    run = Run(facts=scheduled_run(head.dag_id, planned), version=head.version)
    identities = [run.key, *([date_key(head.dag_id, planned.logical_date)] if planned.logical_date else [])]
    found = store.db.read([gate_key(run.gate), *identities])
    gate = Gate.found_in(found, run.gate)
    latest = read_latest_run(store.db, run.facts)
    is_taken = any(key in found for key in identities) or is_backfilled(store.db, latest, run.facts)
    if not is_taken and not gate.has_room(dag.max_active_runs):
        # The run that frees a slot wakes this schedule; the check is for a wake that is lost.
        head.next_run, head.due_at = planned, agenda.next_check()
        herald = Herald(agenda)
        tell_if_unmade_run_is_late(store, herald, head, run.facts, agenda.now())
        store.db.commit(head.save(), gate.check_unchanged(), *herald.writes())
        herald.announce()
        return

    # A pause forgets `next_run`, and the deadline then shows that this is the run that was reported.
    if head.late_since and (
        head.next_run == planned or head.late_since == deadline_of_unmade_run(store, dag, run.facts)
    ):
        run.late_since = head.late_since
    head.late_since = None
    writes = [] if is_taken else creation_writes(store, run, dag.max_active_runs, gate, latest)
    head.last_run = planned
    if writes:
        agenda.wake(run.key)
    if is_own:
        head.next_run, head.due_at = None, agenda.next_check()
        store.db.commit(head.save(), *writes)
        agenda.wake(head.key)
    else:
        _promise(agenda, head, plan(dag, planned, None, clock), clock, *writes)


def _promise(
    agenda: Agenda, head: DagHead, planned: PlannedRun | None, clock: datetime, *writes: Write
) -> None:
    head.next_run, head.due_at = planned, _due_time(head, planned)
    agenda.store.db.commit(head.save(), *writes)
    if head.due_at is None:
        return
    if head.due_at <= clock:
        agenda.wake(head.key)
    else:
        agenda.set_timer(head.key, head.due_at)


def _due_time(head: DagHead, planned: PlannedRun | None) -> datetime | None:
    if planned is None or (head.horizon and planned.run_after > head.horizon):
        return None
    return planned.run_after
