"""What is in the hands of workers, or on its way to them."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from stillair.engine.instances import split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.errors import UnreadableFormatError
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Key, Kind
from stillair.records.runs import Run
from stillair.store.stack import Store

# A run with a task in flight is due for a check well within this.
CHECKED_WITHIN = timedelta(minutes=2)
RUNS_READ, TASKS_READ = 1_000, 2_000


@dataclass(frozen=True)
class ActiveTask:
    dag_id: str
    run_id: str
    partition_key: str | None
    task_id: str
    map_index: int
    try_number: int
    # When it was queued, or claimed.
    since: datetime
    # Why Fargate has no container for it yet.
    reason: str = ""


@dataclass
class QueueActivity:
    """Each list has the oldest first."""

    running: list[ActiveTask] = field(default_factory=list)
    queued: list[ActiveTask] = field(default_factory=list)


def activity(store: Store) -> dict[str, QueueActivity]:
    """By queue, for those that have any. Past the limits on what it reads, it counts too few."""
    due = store.db.due(store.runtime.now() + CHECKED_WITHIN)
    found = store.db.read([key for _, key in due if key.kind is Kind.RUN][:RUNS_READ])
    in_flight: dict[Key, tuple[Run, SerializedTask]] = {}
    for item in found.values():
        try:
            run = Run.from_item(item)
            graph = store.graph(run.version.dag_hash)
        except UnreadableFormatError:
            continue  # Its own check reports it.
        for node in run.progress.in_flight:
            key = task_key(run.facts.dag_id, run.facts.run_id, graph.name(node))
            in_flight[key] = run, graph.task(node)
    jobs = map(Job.from_item, store.db.read(list(in_flight)[:TASKS_READ]).values())
    queues: dict[str, QueueActivity] = {}
    for since, key, job in sorted(
        (job.since, job.key, job) for job in jobs if job.is_in_flight and job.since
    ):
        (run, form), (task_id, index) = in_flight[key], split_name(key.name)
        queue = form.in_run(run.passes).for_try(job.try_number).queue
        facts, own = run.facts, queues.setdefault(queue, QueueActivity())
        reason = job.launch.reason if job.launch else None
        task = ActiveTask(
            facts.dag_id,
            facts.run_id,
            facts.partition_key,
            task_id,
            index,
            job.try_number,
            since,
            reason or "",
        )
        (own.running if job.state is TaskState.RUNNING else own.queued).append(task)
    return queues
