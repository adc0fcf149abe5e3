"""The checks that run DAGs: on each queue, in a chain, with a retry, and from producers' events."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from statistics import median
from zoneinfo import ZoneInfo

from stillair import names
from stillair.errors import ThrottledError
from stillair.operations.costs.rates import CONTAINER_START_SECONDS
from stillair.operations.events.sending import send_bodies
from stillair.operations.logs.reading import TaskLog, output_among, search_of_try
from stillair.operations.runs.triggering import trigger
from stillair.operations.runs.views import RunDetail
from stillair.operations.verifying import dags
from stillair.operations.verifying.belongings import event_id
from stillair.operations.verifying.results import EndedError, Result, Timing, passed
from stillair.operations.verifying.verification import SEARCH_SECONDS, Verification
from stillair.records.events import StoredEvent, event_key
from stillair.records.keys import Kind
from stillair.records.runs import Run

# docs/internals/performance.md gives these.
TASK_TO_TASK_SECONDS, COLD_WORKER_SECONDS = 0.062, 2.0
# The whole account may make as few as 5 searches a second.
LOG_SECONDS, LOG_POLL_SECONDS = 120, 3
MACHINES = ("aarch64", "x86_64")


def between(first: datetime | None, last: datetime | None) -> float:
    return (last - first).total_seconds() if first and last else 0.0


def is_on_fargate(run: Verification, queue: str) -> bool:
    return names.FARGATE_TAG in (run.store.queues.tags(names.task_queue(queue)) or {})


def _run(run: Verification, kind: str, queue: str = names.DEFAULT_TASK_QUEUE) -> RunDetail:
    run.needs_workers(queue)
    return run.await_success(kind, trigger(run.store, run.dag_id(kind)).run_id, queue)


def worker(run: Verification, kind: str, queue: str) -> Iterator[Result]:
    ended = _run(run, kind, queue)
    (task,) = ended.tasks
    if task.tries[-1].queue != queue or task.return_value["filling"] != dags.FILLING:
        raise EndedError("problem", "The task ran on another queue, or its result came back changed.")
    machine = task.return_value["machine"] if task.return_value["machine"] in MACHINES else "another machine"
    what, estimate = (
        ("From a run's start to its task's, on Fargate", CONTAINER_START_SECONDS)
        if is_on_fargate(run, queue)
        else ("From a run's start to its task's, on Lambda (the estimate is a cold one)", COLD_WORKER_SECONDS)
    )
    timing = Timing(what=what, seconds=between(ended.started_at, task.tries[0].started_at), estimate=estimate)
    yield passed(f"A task ran on {machine}, and its large result came back through the bucket.", timing)


def log(run: Verification, kind: str, queue: str) -> Iterator[Result]:
    if kind not in run.runs:
        raise EndedError("unchecked", "No task has succeeded on the queue, so there is no log to read.")
    ended, runtime = run.runs[kind], run.store.runtime
    task_log = TaskLog(run.store, ended.dag_id, ended.run_id, ended.tasks[0].task_id)
    record = task_log.find_try()
    search = search_of_try(runtime, record, task_log.fields(record), run.since)
    throttled: list[bool] = []

    def has_arrived() -> bool:
        throttled[:] = [True]
        with suppress(ThrottledError):
            lines = list(output_among(search.entries(runtime, runtime.elapsed() + SEARCH_SECONDS)))
            throttled.clear()
            return any(line.text == dags.GREETING for line in lines)
        return False

    if run.until(has_arrived, LOG_SECONDS, LOG_POLL_SECONDS):
        yield passed("What the task printed was found in its try's log.")
    elif throttled:
        raise EndedError("unchecked", "CloudWatch Logs throttled the search.", fix="Try again.")
    else:
        fix = f"Let the queue's role write to {task_log.group(record)}, with logs:PutLogEvents."
        raise EndedError("problem", "What the task printed did not reach CloudWatch Logs.", fix=fix)


def chain(run: Verification) -> Iterator[Result]:
    starts = sorted(task.tries[0].started_at for task in _run(run, "chain").tasks)
    gap = median(between(*pair) for pair in pairwise(starts))
    timing = Timing(what="From one task of a chain to the next", seconds=gap, estimate=TASK_TO_TASK_SECONDS)
    yield passed(f"{len(starts)} tasks ran one after another.", timing)


def retry(run: Verification) -> Iterator[Result]:
    tries = _run(run, "retry").tasks[0].tries
    waited = between(tries[0].ended_at, tries[-1].started_at)
    # The two times can come from two machines' clocks.
    if len(tries) != 2 or waited < dags.RETRY_SECONDS - 1:
        raise EndedError("problem", f"The task had {len(tries)} tries, {waited:.1f} s apart.")
    what = f"From a failed try to its retry, with a retry_delay of {dags.RETRY_SECONDS} s"
    timing = Timing(what=what, seconds=waited, estimate=dags.RETRY_SECONDS)
    yield passed("A task failed, waited out its retry_delay and then succeeded.", timing)


def rollup(run: Verification) -> Iterator[Result]:
    run.needs_readers(names.EVENTS_QUEUE)
    run.needs_workers()
    last, *others = dags.HOURS

    def runs() -> list[Run]:
        return list(run.store.db.records(Run, Kind.RUN, run.dag_id("rollup")))

    _deliver(run, [*reversed(others), others[0]])
    if runs():
        raise EndedError("problem", "The day ran before its last hour had come.")
    (completing,) = _deliver(run, [last])
    if not (found := run.until(runs)):
        raise run.failure("The day got no run, though all of its hours had come.", [names.SCHEDULER_LOG])
    ended = run.await_success("rollup", found[0].facts.run_id)
    midnight = datetime.fromisoformat(dags.DAY).replace(tzinfo=ZoneInfo(dags.ZONE))
    if (len(runs()), ended.partition_date, ended.tasks[0].return_value) != (1, midnight, dags.HOURS):
        cause = (
            f"It has {len(runs())} runs. One is for {ended.partition_date}: {ended.tasks[0].return_value}."
        )
        raise EndedError("problem", "The day did not run once, with its date and each of its hours.", cause)
    seconds = between(completing.received_at, ended.tasks[0].tries[0].started_at)
    yield passed(
        f"{len(dags.HOURS)} hourly events, one of them sent twice, rolled up into one run for their day.",
        Timing(what="From the scheduler's receipt of a completing event to the task", seconds=seconds),
    )


def _deliver(run: Verification, hours: list[str]) -> list[StoredEvent]:
    """Send events as a producer would, and wait until the consumer has them."""
    events = [{"asset": run.id, "partition_key": hour, "id": event_id(run.id, hour)} for hour in hours]
    list(send_bodies(run.store, list(map(json.dumps, events))))
    keys = list({event_key(each["id"]) for each in events})

    def delivered() -> list[StoredEvent]:
        stored = run.store.db.get_all(StoredEvent, keys)
        return stored if len(stored) == len(keys) and not any(each.due_at for each in stored) else []

    if not (stored := run.until(delivered)):
        text = f"The scheduler did not take the events in within {run.seconds:.0f} s."
        raise run.failure(text, [names.SCHEDULER_LOG])
    if refusal := next(filter(None, (each.refusal for each in stored)), None):
        raise EndedError("problem", "The scheduler rejected an event.", refusal)
    return stored
