"""Each task queue's depth, its running tasks and its recent failures."""

import math
from datetime import datetime, timedelta

from stillair import names
from stillair.documents import Document, Instant
from stillair.operations.logs.following import LATE
from stillair.operations.logs.search import Search
from stillair.operations.stack.queues import all_queues, depths, task_queue_of
from stillair.records.logs import log_group
from stillair.store.activity import ActiveTask, QueueActivity, activity
from stillair.store.stack import Store

RECENT = timedelta(hours=1)
FAILURES_SHOWN = 20


class RecentFailure(Document):
    at: Instant
    dag_id: str
    run_id: str
    partition_key: str | None = None
    task_id: str
    map_index: int = -1
    try_number: int | None = None
    # "failed" or "up_for_retry".
    state: str
    error: str = ""
    log_url: str
    # Of this task in this run, its mapped instances and its tries included.
    count: int = 1


class QueueView(Document):
    name: str
    # Messages in SQS that no worker has taken, and that have run out of tries.
    depth: int
    dead_letters: int
    # The task that has waited longest for a worker.
    oldest: ActiveTask | None
    running: list[ActiveTask]
    # In the last hour, and the latest of each task of each run, newest first.
    failures: int
    recent_failures: list[RecentFailure]


class Workers:
    """Keep one to look again and again: each look reads only the log's new lines."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues = [queue for queue in all_queues(store) if task_queue_of(queue)]
        self._read_from = store.runtime.now() - RECENT
        self._failures: dict[str, tuple[str, RecentFailure]] = {}

    def look(self, ends_at: float = math.inf) -> list[QueueView]:
        self._read_failures(self._store.runtime.now(), ends_at)
        active = activity(self._store)
        views = []
        for queue, depth in depths(self._store, self._queues).items():
            name = task_queue_of(queue) or queue
            busy = active.get(name, QueueActivity())
            failures = [failure for its_queue, failure in self._failures.values() if its_queue == name]
            views.append(
                QueueView(
                    name=name,
                    depth=depth.waiting,
                    dead_letters=depth.dead,
                    oldest=next(iter(busy.queued), None),
                    running=busy.running,
                    failures=len(failures),
                    recent_failures=_latest_of_each_task(failures)[:FAILURES_SHOWN],
                )
            )
        return views

    def _read_failures(self, now: datetime, ends_at: float) -> None:
        runtime, wanted = self._store.runtime, {"action": "task_failed"}
        since = max(self._read_from, now - RECENT)
        for entry in Search(log_group(runtime, names.SCHEDULER_LOG), wanted, since).entries(runtime, ends_at):
            known = {
                name: value for name, value in entry.fields.items() if name in RecentFailure.model_fields
            }
            self._failures[entry.id] = entry.fields["queue"], RecentFailure(at=entry.time, **known)
            # A look that runs out of time leaves less for the next.
            self._read_from = max(since, entry.time - LATE)
        self._failures = {key: each for key, each in self._failures.items() if each[1].at > now - RECENT}
        self._read_from = now - LATE


def _latest_of_each_task(failures: list[RecentFailure]) -> list[RecentFailure]:
    """So that one mapped task's thousand do not hide all others."""
    by_task: dict[tuple[str, str, str], list[RecentFailure]] = {}
    for each in sorted(failures, key=lambda each: each.at, reverse=True):
        by_task.setdefault((each.dag_id, each.run_id, each.task_id), []).append(each)
    return [alike[0].model_copy(update={"count": len(alike)}) for alike in by_task.values()]
