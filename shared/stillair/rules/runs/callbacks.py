"""Callbacks that no task's own process can run: a DAG's, and those of a task that was lost or killed."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.engine.states import RUN_HOOKS, RunState, TaskState
from stillair.engine.tries import CallbackKind, MissedDeadline
from stillair.limits import shorten
from stillair.records.history import all_jobs
from stillair.records.jobs import Job, task_owner
from stillair.records.keys import Key, Kind
from stillair.records.messages import JobMessage, TaskOrder
from stillair.records.runs import TIMED_OUT, PendingCallback, PendingDeadline, Run
from stillair.rules.runs.repair import see_through
from stillair.rules.runs.tasks import RunTasks
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

# They are kept on the run's item.
REASON_CHARACTERS = 200


def note_task_callback(run: Run, task: SerializedTask, job: Job) -> None:
    result = job.result
    kind: CallbackKind = "retry" if job.state is TaskState.UP_FOR_RETRY else "failure"
    if result.needs_callback and kind in task.callbacks:
        _note(run, kind, shorten(result.tries[-1].error or "", REASON_CHARACTERS), job)


def note_dag_callback(store: Store, run: Run, reason: str) -> None:
    dag = store.dag(run.version.dag_hash)
    if ("success" if run.state is RunState.SUCCESS else "failure") not in dag.callbacks:
        return
    ended = [job for job in all_jobs(store, run.key).values() if job.since and job.try_number]
    last = max(ended, key=lambda job: (job.state is TaskState.FAILED, job.since), default=None)
    _note(run, "dag_success" if run.state is RunState.SUCCESS else "dag_failure", reason, last)


def note_deadline_callback(run: Run, missed: PendingDeadline) -> None:
    _note(run, "dag_failure", "deadline", None)
    run.callbacks[-1].deadline = MissedDeadline(number=missed.number, at=missed.at, run_state=run.state)


def note_listeners(
    run: Run, dag: SerializedDag, start_as_read: datetime | None, end_as_read: datetime | None
) -> None:
    """Unlike the DAG's callbacks, they also hear of a run that is marked."""
    entered = {RunState.RUNNING: "started"} if run.started_at not in (None, start_as_read) else {}
    if run.state.is_finished and run.ended_at != end_as_read:
        own = "success" if run.state is RunState.SUCCESS else "task_failure"
        entered[run.state] = "timed_out" if run.end_reason == TIMED_OUT else run.end_reason or own
    for state, message in entered.items():
        if RUN_HOOKS[state] in dag.listeners:
            _note(run, "retry", shorten(message, REASON_CHARACTERS), None)
            run.callbacks[-1].entered = state


def forget_finished(store: Store, run: Run) -> dict[int, Job]:
    """Returns the jobs of those that remain, by number."""
    found = store.db.read(_key(run, each) for each in run.callbacks)
    jobs = {each.number: Job.found_in(found, _key(run, each)) for each in run.callbacks}
    run.callbacks = [each for each in run.callbacks if not jobs[each.number].state.is_finished]
    return jobs


def send_pending(store: Store, run: Run, tasks: RunTasks, jobs: dict[int, Job]) -> None:
    # One at a time, so that a listener hears of a run's start before its end.
    later = [each.number for each in run.callbacks if each.entered][1:]
    for callback in (each for each in run.callbacks if each.number not in later):
        job = jobs.get(callback.number) or Job(_key(run, callback))
        with suppress(LostRaceError):  # Another scheduler has queued it.
            see_through(store, job, partial(_message, tasks, callback, job.key))


def _note(run: Run, kind: CallbackKind, reason: str, about: Job | None) -> None:
    run.progress.last_attempt += 1
    callback = PendingCallback(number=run.progress.last_attempt, kind=kind, reason=reason)
    if about:
        callback.instance, callback.try_number = about.key.name, about.try_number
    run.callbacks = [*run.callbacks, callback]


def _message(tasks: RunTasks, callback: PendingCallback, key: Key, attempt: int) -> JobMessage:
    message = tasks.message(callback.instance, key, attempt)
    assert isinstance(message.order, TaskOrder)
    message.order.callback = callback
    if callback.entered:
        # Its workers must be able to load the DAG's file.
        queues = {task.queue for task in tasks.graph.tasks if not task.is_empty}
        message.queue = message.queue if message.queue in queues else min(queues, default=message.queue)
    return message


def _key(run: Run, callback: PendingCallback) -> Key:
    return Key(Kind.CALLBACK, task_owner(run.facts.dag_id, run.facts.run_id), str(callback.number))
