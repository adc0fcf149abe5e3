"""Reading a run's task instances, and a DAG's runs in order of logical date."""

import json
from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.task_dates import dates_admit
from stillair.engine.tries import RETURN_VALUE
from stillair.records.jobs import Job, task_key, task_owner
from stillair.records.keys import HIGHEST, Key, Kind, stamp
from stillair.records.reading import Reader
from stillair.records.runs import DateClaim, RetainedStates, Run, run_key

FIRST_PAGE, LONGEST_PAGE = 5, 500
INSTANT = timedelta(microseconds=1)


def all_jobs(store: Reader, run: Key) -> dict[str, Job]:
    """Every task item of a run by instance name, even those of tasks that its version no longer has."""
    items = store.db.items(Kind.TASK, task_owner(run.owner, run.name))
    return {item.sk: Job.from_item(item) for item in items}


def is_in_run(task: SerializedTask, run: Run, stored: Container[str]) -> bool:
    """As in Airflow, a task that the run has stored stays in it, even if its dates have moved since."""
    return dates_admit(task, run.facts) or task.task_id in stored


def has_task(store: Reader, run: Run, task: SerializedTask) -> bool:
    """As `is_in_run`, for a caller that has not read the task. It reads only if the dates exclude it."""
    return dates_admit(task, run.facts) or bool(read_instances(store, run, [task]))


def tasks_in_run(store: Reader, run: Run, stored: Container[str]) -> list[SerializedTask]:
    return [task for task in store.dag(run.version.dag_hash).tasks if is_in_run(task, run, stored)]


def jobs_of_run(store: Reader, run: Run) -> dict[str, Job]:
    """As `all_jobs`, but an expired run gives jobs that have only their states."""
    if run.remains is None:
        return all_jobs(store, run.key)
    key = partial(task_key, run.facts.dag_id, run.facts.run_id)
    kept, jobs = store.blobs.value(run.remains.states), []
    for task_id in (task.task_id for task in tasks_in_run(store, run, kept)):
        states = kept.get(task_id, TaskState.SUCCESS)
        if isinstance(states, list):
            jobs.append(Job(key(task_id), size=len(states)))
            jobs += [Job(key(instance_name(task_id, at)), TaskState(each)) for at, each in enumerate(states)]
        else:
            jobs.append(Job(key(task_id), TaskState(states)))
    return {job.key.name: job for job in jobs}


def states_to_retain(store: Reader, run: Run) -> RetainedStates:
    jobs = all_jobs(store, run.key)
    states: dict[str, TaskState | list[TaskState]] = {}
    for task in tasks_in_run(store, run, jobs):
        instances = instances_in(jobs, run, task)
        if instances[0].key.name != task.task_id:
            states[task.task_id] = [job.state for job in instances]
        elif instances[0].state is not TaskState.SUCCESS or not dates_admit(task, run.facts):
            states[task.task_id] = instances[0].state
    unmapped = (name for name in jobs if split_name(name)[1] == UNMAPPED)
    keys = {name: found for name in unmapped if (found := _xcom_keys(jobs[name]))}
    blobs = store.blobs.of(run.key)
    return RetainedStates(states=blobs.pack(states), xcom_keys=blobs.pack(keys) if keys else None)


def _xcom_keys(job: Job) -> list[str]:
    """The job's XCom keys, as far as its item tells without a read of the bucket."""
    result = job.result
    if result.output and result.output.text:
        return list(json.loads(result.output.text))
    return [RETURN_VALUE] * result.has_value


def jobs_of_task(store: Reader, run: Key, task_id: str) -> dict[str, Job]:
    """A task's own item and its instances'. No other task id sorts between them."""
    items = store.db.items(Kind.TASK, task_owner(run.owner, run.name), task_id, f"{task_id}#{HIGHEST}")
    return {item.sk: Job.from_item(item) for item in items}


def instances_among(jobs: dict[str, Job], run: Key, task_id: str, is_mapped: bool) -> list[Job]:
    """The task's present instances, stored or not: its own item stands for it until it is expanded."""
    size = jobs[task_id].size if is_mapped and task_id in jobs else 0
    names = [instance_name(task_id, index) for index in range(size)] or [task_id]
    return [jobs.get(name) or Job(task_key(run.owner, run.name, name)) for name in names]


def instances_in(jobs: dict[str, Job], run: Run, task: SerializedTask) -> list[Job]:
    """As `instances_among`, but empty if the task's own dates leave it out of the run."""
    if not is_in_run(task, run, jobs):
        return []
    return instances_among(jobs, run.key, task.task_id, task.expansion is not None)


def read_instances(store: Reader, run: Run, tasks: list[SerializedTask]) -> list[Job]:
    jobs = jobs_of_run(store, run) if run.remains else _jobs_of_tasks(store, run.key, tasks)
    return [job for task in tasks for job in instances_in(jobs, run, task)]


def states_once_cleared(store: Reader, run: Run, jobs: list[Job]) -> list[TaskState]:
    """The jobs' states, with `none` for those that a pending clear is about to reset."""
    changes = [(store.blobs.value(each.tasks) if each.tasks else {}, each.others) for each in run.amendments]

    def is_cleared(job: Job) -> bool:
        name, task_id = job.key.name, split_name(job.key.name)[0]
        wanted = (named.get(name) or named.get(task_id) or others.get(job.state) for named, others in changes)
        return job.state.is_finished and TaskState.NONE in wanted

    return [TaskState.NONE if is_cleared(job) else job.state for job in jobs]


def _jobs_of_tasks(store: Reader, run: Key, tasks: list[SerializedTask]) -> dict[str, Job]:
    found = store.db.read(task_key(run.owner, run.name, task.task_id) for task in tasks if not task.expansion)
    jobs = {key.name: Job.from_item(item) for key, item in found.items()}
    mapped = [partial(jobs_of_task, store, run, task.task_id) for task in tasks if task.expansion]
    for more in store.parallel(mapped):
        jobs |= more
    return jobs


def job_keys(store: Reader, run: Key) -> Iterator[Key]:
    for kind in (Kind.TASK, Kind.CALLBACK):
        yield from (item.key for item in store.db.items(kind, task_owner(run.owner, run.name)))


def runs_before(store: Reader, dag_id: str, logical_date: datetime) -> Iterator[Run]:
    """The latest run comes first."""
    return chain.from_iterable(pages_of_runs_before(store, dag_id, logical_date))


def pages_of_runs_before(
    store: Reader, dag_id: str, logical_date: datetime, is_included: bool = False
) -> Iterator[list[Run]]:
    """Runs in pages, the latest first. Most searches end in the first page, so pages start short and grow."""
    high, size = logical_date if is_included else logical_date - INSTANT, FIRST_PAGE
    while True:
        items = list(store.db.items(Kind.DATE, dag_id, high=stamp(high), ascending=False, limit=size))
        yield store.db.get_all(Run, [run_key(dag_id, DateClaim.from_item(item).run_id) for item in items])
        if len(items) < size:
            return
        high, size = datetime.fromisoformat(items[-1].sk) - INSTANT, min(4 * size, LONGEST_PAGE)


def runs_just_after(store: Reader, dag_id: str, logical_date: datetime, count: int) -> list[Key]:
    items = store.db.items(Kind.DATE, dag_id, stamp(logical_date + INSTANT), limit=count)
    return [run_key(dag_id, DateClaim.from_item(item).run_id) for item in items]
