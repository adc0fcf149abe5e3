"""Waking a run, and the runs that wait at a gate. The rules for a run are in `rules/runs/`."""

from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from stillair.engine.states import RunState
from stillair.records.gates import Gate, Waiter, oversize_waiters, read_gate, waiters_of
from stillair.records.history import runs_just_after
from stillair.records.keys import Key
from stillair.records.logs import item_fields
from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.rules.runs.advance import plan_run
from stillair.scheduler.agenda import Agenda, AgendaExecutor, CrowdedError, LaterError, log_error
from stillair.scheduler.retention import expire_run
from stillair.store.database import LostRaceError

# Runs by hand may lie between a run and the one that depends on it.
LATER_RUNS_WOKEN = 3
# A new run that loses this many stands back, and frees the invocation for other work.
RACES_TO_START = 3


def advance_run(agenda: Agenda, wake: Wake) -> None:
    executor = AgendaExecutor(agenda)
    try:
        plan = executor.follow(plan_run, wake, agenda.lost_races[wake.key])
    except LostRaceError:
        agenda.lost_races[wake.key] += 1
        run = executor.known.db.get(Run, wake.key)
        is_new = run and run.state is RunState.QUEUED and not (run.waits or run.amendments)
        if is_new and agenda.lost_races[wake.key] >= RACES_TO_START:
            # When many start at once, those that hold slots and those that are called come first.
            raise CrowdedError from None
        raise
    if plan.idle_run:
        expire_run(agenda, plan.idle_run)
    if plan.wakes_runs_after:
        for key in runs_just_after(agenda.store, wake.key.owner, plan.wakes_runs_after, LATER_RUNS_WOKEN):
            agenda.wake(key)


def call_front_waiter(agenda: Agenda, wake: Wake) -> None:
    """A gate is woken after a resize, or when the wake from the run that left room was lost."""
    gate = agenda.store.db.get(Gate, wake.key)
    if gate is None:
        return
    front = next(waiters_of(agenda.store.db, gate), None)
    if gate.was_resized:
        for waiter in oversize_waiters(agenda.store.db, gate):
            agenda.store.db.until_won(partial(_have_checked, agenda, waiter.run))
    if gate.was_resized or (gate.due_at and (front is None or gate.due_at <= agenda.now())):
        # The waiter withdraws the due time if it finds no room.
        gate.due_at, gate.was_resized = agenda.next_check() if front else None, False
        agenda.store.db.commit(gate.save())
    if front is None:
        return
    try:
        advance_run(agenda, Wake(key=front.run))
    except (LostRaceError, CrowdedError, LaterError, BotoCoreError, ClientError):
        agenda.wake(front.run)
    except Exception as error:
        log_error(agenda.store, "A run is set aside", "run_set_aside", error, **item_fields(front.run))
        _set_aside(agenda, gate, front)


def try_waiter_again(agenda: Agenda, wake: Wake) -> None:
    db = agenda.store.db
    aside = db.get(Waiter, wake.key)
    if aside is None:
        return
    aside.aside_until = agenda.next_check()
    db.commit(aside.save())
    advance_run(agenda, Wake(key=aside.run))
    run, writes = db.get(Run, aside.run), [aside.delete()]
    if run and (place := run.waits.get(aside.gate)):
        gate = read_gate(db, aside.gate)
        gate.call_waiters(agenda.next_check())
        writes += [gate.save(), run.check_unchanged(), Waiter(gate=gate.name, run=run.key, place=place).put()]
        agenda.wake(gate.key)
    db.commit(*writes)


def _set_aside(agenda: Agenda, gate: Gate, waiter: Waiter) -> None:
    """A run whose step fails can neither take its slot nor leave, so it must not hold up the others.

    The run still counts among those that wait, since its own item says that it does.
    """
    db = agenda.store.db
    aside = Waiter(gate=gate.name, run=waiter.run, place=waiter.place, aside_until=agenda.next_check())
    aside.replace(db.get(Waiter, aside.key))
    gate.call_waiters(agenda.next_check())
    db.commit(gate.save(), waiter.remove(), aside.save())
    agenda.wake(gate.key)


def _have_checked(agenda: Agenda, key: Key) -> None:
    """The gate will not call this run again, so it needs a due time of its own."""
    run = agenda.store.db.get(Run, key)
    if run and run.check_at is None:
        run.check_at = agenda.next_check()
        agenda.store.db.commit(run.save())
    agenda.wake(key)
