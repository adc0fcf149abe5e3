"""Applying a clear, a mark, a timeout or `fail_fast` to a run.

Nothing else moves in the run meanwhile. Running tasks that it touches are told to stop, and it waits
until they have, so that a new try never overlaps the old. The run's progress is then built afresh from
its task items.
"""

from collections.abc import Callable, Iterator

from stillair.engine.graph import Graph
from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.progress import Progress, begin_again
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.engine.stopping import STATES_AFTER_FAILURE, stops_run, why_stopped
from stillair.fault_points import fault_point
from stillair.records.history import all_jobs, instances_in, is_in_run, jobs_of_run, tasks_in_run
from stillair.records.items import ITEMS_PER_TRANSACTION, Write
from stillair.records.jobs import Job, task_key
from stillair.records.runs import TIMED_OUT, Amendment, Run
from stillair.rules.alerts import Herald
from stillair.rules.runs.callbacks import note_dag_callback
from stillair.rules.runs.deadlines import plan_deadlines
from stillair.rules.runs.outlets import store_emissions
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.ending_waits import has_wait_to_end

UNFINISHED = [state for state in TaskState if not state.is_finished]
TIMEOUT = Amendment(
    others=dict.fromkeys(UNFINISHED, TaskState.SKIPPED),
    outcome=RunState.FAILED,
    is_timeout=True,
    reason=TIMED_OUT,
)


def stop_after(failed_instance: str) -> Amendment:
    """`fail_fast`. It gives the run no outcome, so that the run ends like any other, after its teardowns."""
    return Amendment(
        others=STATES_AFTER_FAILURE,
        spares_teardowns=True,
        failed_task=split_name(failed_instance)[0],
        reason=why_stopped(failed_instance),
    )


def apply_first_amendment(
    agenda: Agenda, run: Run, herald: Herald, tell_of_result: Callable[[SerializedTask, Job], None]
) -> None:
    """Changes `run` in memory once its tasks are as the amendment wants; the caller stores it."""
    store, amendment = agenda.store, run.amendments[0]
    graph = store.graph((amendment.version or run.version).dag_hash)
    jobs = _read_jobs(agenda, run)
    if keeps := _writes_to_keep(agenda, run, graph, jobs):
        jobs = _write_tasks(agenda, run, keeps)
    moves = list(_task_writes(agenda, run, amendment, graph, jobs))
    if writes := [write for write in moves if write]:
        jobs = _write_tasks(agenda, run, writes)
    if None in moves:
        return
    if any(job.stop for job in jobs.values()):
        if not any(job.stop and job.state is TaskState.RUNNING for job in jobs.values()):
            agenda.wake(run.key)
        return

    unreported = [job for job in _unreported(agenda, run, jobs) if graph.node(job.key.name) is not None]
    for job in unreported:
        tell_of_result(graph.dag.task(split_name(job.key.name)[0]), job)
    earlier, was_finished = store.graph(run.version.dag_hash), run.state.is_finished
    if amendment.version:
        claims = {attempt: list(earlier.claims(node)) for node, attempt in run.progress.in_flight.items()}
        run.earlier_claims = claims | run.earlier_claims
    run.amendments, run.version = run.amendments[1:], amendment.version or run.version
    is_tearing_down = any(
        not job.state.is_finished
        for task in _spared(run, amendment, graph)
        for job in instances_in(jobs, run, task)
    )
    run.remains = None
    run.marked = amendment.outcome if is_tearing_down else None
    run.end_reason = amendment.reason if amendment.outcome else None
    if amendment.outcome and not is_tearing_down:
        _end(agenda, run, amendment, amendment.outcome)
    else:
        _go_on(agenda, run, amendment, graph, jobs)
        _note_stop(run, amendment, graph, jobs, unreported)
    if amendment.is_timeout:
        herald.run_ended(graph.dag, run.facts, "failure", amendment.reason)
    if (was_finished and not run.state.is_finished) or earlier.dag.deadlines != graph.dag.deadlines:
        plan_deadlines(store, run, agenda.now(), is_again=True)


def _note_stop(
    run: Run, amendment: Amendment, graph: Graph, jobs: dict[str, Job], unreported: list[Job]
) -> None:
    progress = run.progress
    progress.is_stopped = run.marked is not None
    if amendment.failed_task:
        if any(job.result.note == amendment.reason for job in jobs.values()):
            # Even for a teardown's failure, which does not count by itself, work has been left undone.
            progress.is_stopped, run.end_reason = True, amendment.reason
            progress.failed_leaves += 1
        return
    # No step will see a failure that came while the run was being cleared or marked.
    failed = (job for job in unreported if stops_run(graph, progress, job.state) and not job.result.note)
    if first := next(failed, None):
        run.amendments = [stop_after(first.key.name), *run.amendments]


def _spared(run: Run, amendment: Amendment, graph: Graph) -> list[SerializedTask]:
    """A second mark spares nothing, so that a teardown cannot keep a run from ending.

    As in Airflow, `fail_fast` lets the other instances of a mapped task that failed go on.
    """
    if amendment.failed_task:
        return [task for task in graph.tasks if task.is_teardown or task.task_id == amendment.failed_task]
    spares = amendment.spares_teardowns and run.is_under_way and not run.marked
    return [task for task in graph.tasks if spares and task.is_teardown]


def _read_jobs(agenda: Agenda, run: Run) -> dict[str, Job]:
    """A success keeps its events, even one that is about to be cleared."""
    jobs = all_jobs(agenda.store, run.key)
    _store_events(agenda, run, jobs)
    return jobs


@fault_point("events_of_a_cleared_success")
def _store_events(agenda: Agenda, run: Run, jobs: dict[str, Job]) -> None:
    for job in _unreported(agenda, run, jobs):
        if job.state is TaskState.SUCCESS and (emissions := job.result.emissions):
            store_emissions(agenda, run, job, emissions)


def _write_tasks(agenda: Agenda, run: Run, writes: list[Write]) -> dict[str, Job]:
    """Returns the run's task items as they then are."""
    for start in range(0, len(writes), ITEMS_PER_TRANSACTION - 1):
        agenda.stop_if_out_of_time()
        agenda.store.db.commit(run.check_unchanged(), *writes[start : start + ITEMS_PER_TRANSACTION - 1])
    return _read_jobs(agenda, run)


def _writes_to_keep(agenda: Agenda, run: Run, graph: Graph, jobs: dict[str, Job]) -> list[Write]:
    """Only an item keeps a task in the run once a later version's dates leave it out."""
    absent = {task.task_id for task in graph.tasks if not is_in_run(task, run, jobs)}
    if not absent:
        return []
    had = tasks_in_run(agenda.store, run, jobs_of_run(agenda.store, run) if run.remains else jobs)
    kept = sorted(absent & {task.task_id for task in had})
    keys = (task_key(run.facts.dag_id, run.facts.run_id, task_id) for task_id in kept)
    return [Job(key).set_if_unchanged(TaskState.NONE, "", agenda.now()) for key in keys]


def _unreported(agenda: Agenda, run: Run, jobs: dict[str, Job]) -> list[Job]:
    graph = agenda.store.graph(run.version.dag_hash)
    in_flight = (jobs.get(graph.name(node)) for node in run.progress.in_flight)
    return [job for job in in_flight if job and not job.is_in_flight]


def _task_writes(
    agenda: Agenda, run: Run, amendment: Amendment, graph: Graph, jobs: dict[str, Job]
) -> Iterator[Write | None]:
    """None for a deferred task, while a worker tells its trigger. That worker wakes the run."""
    named = agenda.store.blobs.value(amendment.tasks) if amendment.tasks else {}
    present = {job.key.name: job for task in graph.tasks for job in instances_in(jobs, run, task)}
    spared = {task.task_id for task in _spared(run, amendment, graph)}
    for name, job in (jobs | present).items():
        task_id, index = split_name(name)
        wanted = named.get(name) or named.get(task_id) or amendment.others.get(job.state)
        target = job.stop or (TaskState(wanted) if wanted and task_id not in spared else None)
        if name not in present:
            # A removed task, a mapped task's own item, or an instance from a larger expansion.
            target = (
                TaskState.NONE if not job.state.is_finished or job.stop or target is TaskState.NONE else None
            )
        elif (
            index == UNMAPPED
            and not (amendment.outcome or amendment.failed_task)
            and _is_in_mapped_group(graph, task_id)
        ):
            target = TaskState.NONE  # A group expands as one, so this is decided again.
        if target is None or (target is job.state and not job.stop):
            continue
        if has_wait_to_end(agenda, run, job):
            yield None
        elif job.state is not TaskState.RUNNING:
            yield job.set_if_unchanged(target, amendment.reason, agenda.now())
        elif not job.stop:
            yield job.stop_if_running(target)


def _is_in_mapped_group(graph: Graph, task_id: str) -> bool:
    expansion = graph.dag.task(task_id).expansion
    return expansion is not None and expansion.group is not None


def _end(agenda: Agenda, run: Run, amendment: Amendment, outcome: RunState) -> None:
    run.earlier_claims = {}
    run.progress = Progress(last_attempt=run.progress.last_attempt, generation=run.progress.generation + 1)
    run.state, run.ended_at = outcome, agenda.now()
    if amendment.is_timeout:
        note_dag_callback(agenda.store, run, "timed_out")


def _go_on(agenda: Agenda, run: Run, amendment: Amendment, graph: Graph, jobs: dict[str, Job]) -> None:
    by_node = {
        node: job
        for name, job in jobs.items()
        if (node := graph.node(name)) is not None and is_in_run(graph.task(node), run, jobs)
    }
    standing = {
        node: (job.attempt, job.result.for_step(job.state, agenda.store.blobs))
        for node, job in by_node.items()
        if job.state is not TaskState.NONE
    }
    sizes = {node: job.size for node, job in by_node.items() if job.size}
    left_out = [at for at, task in enumerate(graph.tasks) if not is_in_run(task, run, jobs)]
    run.progress = begin_again(graph, run.progress, standing, sizes, left_out)
    for node, job in by_node.items():
        run.progress.note_tries(graph, node, job.try_number)
    if run.state.is_finished:
        run.backfill, run.times_given_way = amendment.backfill, 0
    if run.state.is_finished or amendment.depth:
        run.state, run.started_at, run.ended_at = RunState.QUEUED, None, None
        run.depth, run.slowed_until = amendment.depth, None
