"""Calling the `on_kill` of a deferred task's trigger, when the task is cleared or marked between turns."""

from contextlib import suppress

from stillair.engine.tries import DEFERRAL, Deferral
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind
from stillair.records.messages import JobMessage, TaskOrder
from stillair.records.runs import PendingCallback, Run
from stillair.rules.runs.repair import see_through
from stillair.rules.runs.tasks import RunTasks
from stillair.scheduler.agenda import Agenda
from stillair.store.database import LostRaceError


def has_wait_to_end(agenda: Agenda, run: Run, job: Job) -> bool:
    """True until a worker has called it. The task keeps its trigger until then, and no new try starts."""
    store = agenda.store
    stored = (
        store.blobs.value(job.result.memo).get(DEFERRAL) if job.result.open_try and job.result.memo else None
    )
    if not stored or not Deferral.model_validate(stored).has_ending:
        return False
    agenda.stop_if_out_of_time()
    key = Key(Kind.CALLBACK, job.key.owner, f"kill-{job.attempt}-{job.key.name}")
    callback = PendingCallback(
        number=job.attempt, kind="kill", reason="", instance=job.key.name, try_number=job.try_number
    )

    def message(attempt: int) -> JobMessage:
        made = RunTasks(store, run, {}).message(job.key.name, key, attempt)
        assert isinstance(made.order, TaskOrder)
        made.order.callback = callback
        return made

    with suppress(LostRaceError):  # Another scheduler has queued it.
        return not see_through(store, Job.found_in(store.db.read([key]), key), message).state.is_finished
    return True
