"""Giving the triggers of asset watchers their turns in workers, one at a time.

A watcher is one record and one job, named by a digest of its trigger or of its shared stream. Each turn is
an attempt of that job. At each look the scheduler derives from links and heads which assets it serves, so
publishing and pausing only make it due. The supervisor stores an event, and a receipt for each of its
messages, in one transaction before it answers the trigger's process. Only then does that process make the
broker's calls that it has held back.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from stillair.documents import digest
from stillair.engine.serialized import RetryPolicy
from stillair.engine.states import TaskState
from stillair.engine.watchers import (
    SerializedTriggerWatcher,
    TurnReport,
    WatchedTrigger,
    back_off_after,
    pause_after,
)
from stillair.events.assets import AssetEvent
from stillair.records.assets import AssetDirectory
from stillair.records.dags import AssetLink, DagHead, dag_key
from stillair.records.items import CHECK_AFTER, Write
from stillair.records.jobs import Job
from stillair.records.keys import Kind
from stillair.records.messages import JobMessage, Wake, WatcherOrder, outgoing_job
from stillair.records.watchers import Watcher, trigger_owner, turn_key, watcher_key
from stillair.rules.jobs import resend
from stillair.rules.plan import Plan
from stillair.scheduler.agenda import Agenda
from stillair.store.executor import Executor
from stillair.store.stack import Store

# An idle watcher is woken when a DAG that declares it changes. This finds the changes of other consumers.
RECHECK_AFTER = timedelta(minutes=5)
# After so many failures the trigger's memory is dropped, as it may be the cause: an expired token, say.
FAILURES_TO_FORGET = 3
NO_RETRIES = RetryPolicy()
LOST_WORKER = (
    "The watcher's worker was killed, ran out of memory or could not reach DynamoDB. "
    "Look at the worker's log."
)


@dataclass(frozen=True)
class Declared:
    head: DagHead
    watcher: SerializedTriggerWatcher


def ask_for_turns(store: Store, watcher_id: str, turns: int) -> None:
    """Have the watcher take so many turns at once, and none by the clock from now on."""

    def ask() -> None:
        if watcher := store.db.get(Watcher, watcher_key(watcher_id)):
            watcher.turns_asked, watcher.due_at = turns, store.runtime.now() + CHECK_AFTER
            store.db.commit(watcher.save())

    store.db.until_won(ask)
    store.queues.wake([Wake(key=watcher_key(watcher_id))])


def is_awaited(store: Store, declared: Declared) -> bool:
    """As in Airflow, an asset is watched only while a DAG that is not paused is scheduled on it."""
    name, schedule = declared.watcher.asset, store.dag(declared.head.version.dag_hash).assets
    own = schedule.condition.selectors() if schedule and declared.head.takes_new_runs else ()
    if any(each.asset and each.asset.name == name for each in own):
        return True
    directory = AssetDirectory(store)
    event = AssetEvent(id="", asset=directory.resolve(name), timestamp=store.runtime.now())
    consumers = store.db.get_all(DagHead, list(map(dag_key, directory.consumers(event))))
    return any(head.takes_new_runs for head in consumers)


def advance_watcher(agenda: Agenda, wake: Wake) -> None:
    store, job_key = agenda.store, turn_key(wake.key.owner)
    found = store.db.read([wake.key, job_key])
    if watcher := found.record(Watcher, wake.key):
        _WatcherStep(agenda, watcher, Job.found_in(found, job_key)).take()


class _WatcherStep:
    def __init__(self, agenda: Agenda, watcher: Watcher, job: Job) -> None:
        self._agenda, self._store, self._now = agenda, agenda.store, agenda.now()
        self._watcher, self._job = watcher, job
        self._links = list(self._store.db.records(AssetLink, Kind.LINK, trigger_owner(watcher.id)))
        self._active = self._read_active()

    def take(self) -> None:
        watcher, store = self._watcher, self._store
        as_read, timer_as_read = watcher.to_json(), watcher.due_at
        watched = _digest_of(f"{each.watcher.identity} {each.watcher.asset}" for each in self._active)
        if self._job.is_in_flight:
            self._check_turn_in_flight(is_wanted=watched == watcher.watched)
        writes = []
        if not self._job.is_in_flight:
            if not self._links:
                store.db.commit(watcher.delete(), Write(self._job.key, None, deletes=True))
                return
            self._take_result()
            self._follow_changes(watched)
            writes = self._queue_turn() if self._is_turn_due() else []
        self._set_due_time()
        if writes or watcher.to_json() != as_read:
            store.db.commit(watcher.save(), *writes)
        if writes and watcher.attempt:
            store.queues.send([outgoing_job(self._message(watcher.attempt))])
        elif watcher.due and watcher.due.is_timer and watcher.due_at != timer_as_read:
            self._agenda.set_timer(watcher.key, watcher.due.at)

    def _read_active(self) -> list[Declared]:
        """The awaited watchers: one for each trigger and asset, however many DAGs declare them."""
        store, distinct = self._store, dict[tuple[str, str], Declared]()
        for head in store.db.get_all(DagHead, [dag_key(link.dag_id) for link in self._links]):
            for each in store.dag(head.version.dag_hash).trigger_watchers if not head.is_retired else ():
                if each.id == self._watcher.id:
                    distinct.setdefault((each.identity, each.asset), Declared(head, each))
        return [declared for _, declared in sorted(distinct.items()) if is_awaited(store, declared)]

    def _check_turn_in_flight(self, is_wanted: bool) -> None:
        job, db = self._job, self._store.db
        if job.state is TaskState.QUEUED and not is_wanted:
            self._job = Job.from_item(db.update(job.set_if_unchanged(TaskState.NONE, "", self._now)))
        elif job.state is TaskState.QUEUED and job.is_overdue(self._now):
            Executor(self._store).carry_out(
                Plan(job_moves=[resend(job, self._message(job.attempt), self._now)])
            )
        elif job.is_overdue(self._now):
            lost = job.lose_if_silent(NO_RETRIES, self._store.blobs, self._now, LOST_WORKER)
            self._job = Job.from_item(db.update(lost))
            self._store.runtime.log.warning(
                "A worker stopped reporting", action="worker_lost", watcher_id=self._watcher.id
            )
        elif not (is_wanted or job.stop):
            db.commit(job.stop_if_running(TaskState.NONE))

    def _take_result(self) -> None:
        watcher, job = self._watcher, self._job
        is_new, watcher.attempt = watcher.attempt == job.attempt, None
        if not is_new or job.state is TaskState.NONE or (job.stop and job.state is not TaskState.SUCCESS):
            return
        # A turn that failed has the output of an earlier one.
        output = job.result.output if job.state is TaskState.SUCCESS else None
        report = self._store.blobs.document(TurnReport, output) if output else TurnReport()
        watcher.last_turn_at = self._now
        if report.events:
            watcher.last_event_at = self._now
        # A turn that went on past a message that its trigger failed on has succeeded, and has an error.
        watcher.error = job.result.tries[-1].error
        watcher.failures = watcher.failures + 1 if watcher.error or job.state is not TaskState.SUCCESS else 0
        if job.state is TaskState.SUCCESS:
            watcher.report = output
            quiet = (self._now - watcher.last_event_at).total_seconds() if watcher.last_event_at else None
            pause = pause_after(report, self._interval, quiet)
        else:
            watcher.report = watcher.report if watcher.failures < FAILURES_TO_FORGET else None
            pause = back_off_after(watcher.failures)
        watcher.next_turn_at = self._now + timedelta(seconds=pause)

    def _follow_changes(self, watched: str) -> None:
        """A change may be the fix for what failed, so it ends any back-off."""
        watcher = self._watcher
        code = _digest_of(each.head.version.bundle + each.watcher.to_json() for each in self._active)
        if (watcher.watched, watcher.code) != (watched, code):
            watcher.next_turn_at = self._now
        watcher.watched, watcher.code = watched, code
        if not self._active:
            watcher.report, watcher.failures, watcher.error = None, 0, None
            if not watcher.next_turn_at or watcher.next_turn_at <= self._now:
                watcher.next_turn_at = self._now + RECHECK_AFTER

    def _is_turn_due(self) -> bool:
        watcher = self._watcher
        if watcher.turns_asked is not None:
            is_due, watcher.turns_asked = watcher.turns_asked > 0, max(watcher.turns_asked - 1, 0)
        else:
            is_due = (watcher.next_turn_at or self._now) <= self._now
        return is_due and bool(self._active)

    def _queue_turn(self) -> list[Write]:
        # Attempts come from the clock, so that a removed watcher's message cannot claim a turn of a new one.
        attempt = self._watcher.attempt = max(self._job.attempt + 1, int(self._now.timestamp()))
        self._watcher.next_turn_at = None
        return [self._job.queue_afresh(attempt, self._now)]

    def _set_due_time(self) -> None:
        watcher = self._watcher
        if watcher.attempt is None:
            watcher.due_at = watcher.next_turn_at if watcher.turns_asked is None else None
        elif watcher.due_at is None or not self._now < watcher.due_at <= self._agenda.next_check():
            watcher.due_at = self._agenda.next_check()

    @property
    def _interval(self) -> float:
        return min((each.watcher.interval for each in self._active), default=0)

    def _message(self, attempt: int) -> JobMessage:
        triggers: dict[str, WatchedTrigger] = {}
        for each in self._active:
            version, watcher = each.head.version, each.watcher
            found_at = {"dag_id": each.head.dag_id, "root": version.bundle, "file": version.file}
            trigger = WatchedTrigger(**found_at, asset=watcher.asset, name=watcher.name, assets=[])
            triggers.setdefault(watcher.identity, trigger).assets.append(watcher.asset)
        is_asked_for = self._watcher.turns_asked is not None
        order = WatcherOrder(
            kind="watch",
            watcher_id=self._watcher.id,
            triggers=list(triggers.values()),
            stays=not (self._interval or is_asked_for),
            is_asked_for=is_asked_for,
            last_report=self._watcher.report,
        )
        first = self._active[0]
        return JobMessage(
            job=self._job.key,
            attempt=attempt,
            queue=first.watcher.queue,
            version=first.head.version,
            order=order,
        )


def _digest_of(parts: Iterable[str]) -> str:
    listed = list(parts)
    return digest(*listed, length=12) if listed else ""
