"""Marking a run, and ending it without its step if that keeps failing. See `rules/runs/ending.py`.

An operator's command and the scheduler both work on it, so either can finish it alone. Each write rests on
the run as it was read, and the run stays due until the last.

Such a mark is *forced*. Its first write drops the run's progress, and keeps only the numbers of the
attempts in flight, whose outlet events may still be owed. From then on no step is taken. The operator's
command and the scheduler each stop the tasks, rewrite their items, end the run and give back its slots, all
from the task items and the run's own list of gates. The scheduler forces a pending mark itself. Either
waits for a second failure at one revision, since one error may only look as if it lasts. Only the scheduler
ends a lease on time: a command waits 15 minutes more, since its clock may be wrong.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from botocore.exceptions import ClientError

from stillair.actions.runs import amend
from stillair.documents import FORMAT_READ
from stillair.engine.serialized import RetryPolicy, SerializedDag
from stillair.engine.states import TaskState
from stillair.errors import UnreadableFormatError
from stillair.records.items import Item, Write
from stillair.records.jobs import LEASE, Job, task_owner
from stillair.records.keys import Key, Kind, stamp
from stillair.records.logs import try_fields
from stillair.records.messages import Wake
from stillair.records.runs import Amendment, Run
from stillair.rules.runs import ending
from stillair.store.executor import Executor
from stillair.store.failures import is_lasting, reason_of, step_failure, unless_broken
from stillair.store.stack import Store

# After this, the rest of a large run is left to the next wake.
WORKING_SECONDS = 10
# A change that has waited this long is not being applied, though no error may say why.
PENDING_TOO_LONG = timedelta(minutes=5)
# An operator's clock may be so far ahead and AWS still take its requests. It must end no live lease.
OPERATORS_CLOCK_ERROR = timedelta(minutes=15)
# So many of the largest task items fit in a transaction's 4 MB.
TASKS_PER_TRANSACTION = 25


def is_stuck(store: Store, run: Run) -> bool:
    """Whether the scheduler cannot be counted on to apply a mark."""
    if not run.is_busy:
        return False
    is_waiting = run.check_at is not None and store.runtime.now() - run.check_at > PENDING_TOO_LONG
    if run.forced_mark or (is_waiting and (run.amendments or run.marked)):
        return True
    failure = step_failure(store, run.key, run.revision)
    # An error that has come once may only look as if it lasts, and a forced mark skips the run's teardowns.
    return failure is not None and failure.is_lasting and failure.times > 1


def mark_run(store: Store, key: Key, mark: Amendment) -> None:
    """The scheduler applies the mark if it can, so that the run's teardowns and listeners run."""
    run = store.db.get(Run, key)
    if not (run and is_stuck(store, run)):
        try:
            amend(store, key, mark)
            return
        except ClientError as error:
            # The run's item may have no room for the mark.
            if not is_lasting(error):
                raise
    force_mark(store, key, mark)
    go_on_ending(store, key, OPERATORS_CLOCK_ERROR)


def force_mark(store: Store, key: Key, mark: Amendment) -> None:
    def begin() -> None:
        if run := store.db.get(Run, key):
            ending.begin_ending(run, mark, store.runtime.now())
            store.db.transact(run.save())

    store.db.until_won(begin)


def go_on_ending(store: Store, key: Key, clock_error: timedelta = timedelta(0)) -> None:
    """Returns when the run has ended, waits for its tasks to stop, or has been left to the scheduler."""
    work = _Ending(store, key, clock_error)
    while store.db.until_won(work.take_turn):
        if work.is_out_of_time:
            store.queues.wake([Wake(key=key)])
            return


class RunTasksAsStored:
    """What can still be read of a run's tasks."""

    def __init__(self, store: Store, run: Run) -> None:
        self._run = run
        self._dag: SerializedDag | None = None
        with unless_broken():
            self._dag = store.dag(run.version.dag_hash)
        self.items = {each.sk: each for each in store.db.items(Kind.TASK, task_owner(*run.key[1:]))}
        self.jobs = {name: _job_in(item) for name, item in self.items.items()}

    def moves(self, others: Mapping[TaskState, TaskState]) -> list[tuple[Job, TaskState]]:
        return list(ending.task_moves(self._run, self._dag, self.jobs, others))


def _job_in(item: Item) -> Job:
    """Of an item that cannot be read, all that matters is whether a worker has it or could claim it."""
    try:
        return Job.from_item(item)
    except UnreadableFormatError:
        if item.state not in (TaskState.QUEUED, TaskState.RUNNING):
            return Job(item.key, TaskState.FAILED)  # As a task that has ended, it is left as it is.
        if (item.format or 0) > FORMAT_READ:
            raise
    # A worker that cannot read its task's item stops the task before its lease ends.
    job = Job(item.key, TaskState(item.state), int(item.attempt or 0))
    with suppress(ValueError, TypeError):
        return Job(job.key, job.state, job.attempt, deadline=datetime.fromisoformat(item.deadline))
    return job


class _Ending:
    def __init__(self, store: Store, key: Key, clock_error: timedelta) -> None:
        self._store, self._key, self._clock_error = store, key, clock_error
        self._stop_at = store.runtime.elapsed() + WORKING_SECONDS
        # The attempts whose events have been stored, or given up.
        self._reported: set[int] = set()

    @property
    def is_out_of_time(self) -> bool:
        return self._store.runtime.elapsed() > self._stop_at

    def take_turn(self) -> bool:
        """Returns whether there is more to do at once."""
        run, executor = self._store.db.get(Run, self._key), Executor(self._store)
        if not (run and (mark := run.forced_mark)):
            return False
        tasks = RunTasksAsStored(self._store, run)
        for job in ending.unreported(mark, tasks.jobs.values()):
            self._store_events(run, job)
        moves = tasks.moves(mark.others)
        if self._move_tasks(run, mark, tasks, moves):
            return True
        if moves:
            executor.follow(ending.plan_wait, run, min(job.deadline for job, _ in moves if job.deadline))
            return False
        if run.state is not mark.outcome:
            executor.follow(ending.plan_end, run, mark)
        else:
            executor.follow(ending.plan_release, run)
        return True

    def _store_events(self, run: Run, job: Job) -> None:
        """Events that cannot be stored may be the very reason why the step fails."""
        if job.attempt in self._reported:
            return
        try:
            Executor(self._store).follow(ending.plan_events, run, job)
        except Exception as error:
            if not is_lasting(error):
                raise
            self._store.runtime.log.error(
                "A task's outlet events cannot be stored. Clear the task to send them.",
                action="outlet_events_lost",
                error=reason_of(error),
                **try_fields(run.facts, job.key.name, job.try_number),
            )
        self._reported.add(job.attempt)

    def _move_tasks(
        self, run: Run, mark: Amendment, tasks: RunTasksAsStored, moves: list[tuple[Job, TaskState]]
    ) -> bool:
        # Tasks in flight come first, so that none starts or runs on while thousands of others are skipped.
        moves = sorted(moves, key=lambda move: not move[0].is_in_flight)
        each = (self._write(mark, tasks.items.get(job.key.name), job, state) for job, state in moves)
        writes = list(filter(None, each))
        for start in range(0, len(writes), TASKS_PER_TRANSACTION):
            if start and self.is_out_of_time:
                break
            self._store.db.commit(run.check_unchanged(), *writes[start : start + TASKS_PER_TRANSACTION])
        return bool(writes)

    def _write(self, mark: Amendment, item: Item | None, job: Job, state: TaskState) -> Write | None:
        """None while the task's worker has yet to stop it."""
        now, is_running = self._store.runtime.now(), job.state is TaskState.RUNNING
        if item is None:
            return job.set_if_unchanged(state, mark.reason, now)
        if is_running and not item.stop:
            return job.stop_if_running(state)
        if is_running and job.deadline is None:
            return Write(job.key, Item.token == item.token, [Item.deadline.set(stamp(now + LEASE))])
        if is_running and not job.is_overdue(now - self._clock_error):
            return None
        with unless_broken():
            whole = Job.from_item(item)
            if is_running:
                return whole.lose_if_silent(RetryPolicy(), self._store.blobs, now)
            return whole.set_if_unchanged(state, mark.reason, now)
        # What cannot be read is left as it is, for someone to restore.
        actions = [Item.state.set(state.value), Item.since.set(stamp(now)), Item.deadline.remove()]
        return Write(job.key, Item.token == item.token, [*actions, Item.stop.remove()])
