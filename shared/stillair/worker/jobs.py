"""One job from its message to its result: claim, run, write, wake."""

from contextlib import ExitStack
from functools import partial

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.serialized import RetryPolicy
from stillair.engine.tries import CallbackRequest, TryOutcome, TryRequest
from stillair.records.dags import Version
from stillair.records.jobs import SIDE_JOB_RETRIES, Job, task_key
from stillair.records.messages import EvaluationOrder, JobMessage, TaskOrder, Wake, WatcherOrder
from stillair.records.results import Workplace
from stillair.records.runs import run_key
from stillair.records.watchers import watcher_key
from stillair.release import library_digest
from stillair.store.database import LostRaceError
from stillair.store.instances import log_url, try_record
from stillair.store.stack import Store
from stillair.worker.host import BY_LEASE
from stillair.worker.host_handle import Host, Hosts
from stillair.worker.lease import Lease, end_try
from stillair.worker.parsing import parse_files
from stillair.worker.protocol import Assignment
from stillair.worker.pushed import Pushed
from stillair.worker.services import Services, StackServices
from stillair.worker.supervisor import Deadline, Supervisor, with_fix
from stillair.worker.watching import TurnServices, take_turn

# This much of the function's timeout is kept for stopping the task and writing its result.
REPORTING_SECONDS = 15
# A task interrupts itself at its timeout, and then has this long for `on_kill` and its callbacks.
OVERRUN_SECONDS = 10


def work_on(store: Store, message: JobMessage, seconds_left: float, log_stream: str) -> None:
    runtime, order, started = store.runtime, message.order, store.runtime.elapsed()
    final_deadline = Deadline(
        started + max(seconds_left - REPORTING_SECONDS, seconds_left / 2),
        f"The task reached the limit of {seconds_left:.0f} s of the queue {message.queue!r}. "
        "In stillair.toml, raise that queue's timeout or, past Lambda's 900 s, "
        "route the task to a Fargate queue.",
    )
    try:
        workplace = Workplace(queue=message.queue, log_stream=log_stream)
        claim = Job(message.job, attempt=message.attempt).claim_if_queued(workplace, runtime.now())
        job = Job.from_item(store.db.update(claim))
    except LostRaceError:
        return  # The message has been acted on already, or its task was cleared.

    identity, services = message.fields(job.try_number), None
    with ExitStack() as afterwards:
        try:
            host = runtime.cached("hosts", Hosts).current(runtime)
            afterwards.callback(host.clean_up)
            if isinstance(order, EvaluationOrder) and order.parsed_at:
                outcome = _parse(store, host, message.version)
            else:
                lease = Lease(store, job, identity, started, partial(host.stop_times.__setitem__, BY_LEASE))
                afterwards.enter_context(lease.kept())
                services = _services_for(store, message, job)
                supervisor = Supervisor(runtime, host, lease, final_deadline, services, identity)
                afterwards.callback(supervisor.await_end)
                pushed = services.pushed if services else None
                outcome = _run(store, supervisor, host, message, job, pushed)
        except LostRaceError:
            runtime.log.warning("A job lost its lease and was stopped", action="lease_lost", **identity)
            return
        except Exception as error:
            runtime.log.exception("A job could not be run", action="job_not_run", **identity)
            cause = limits.shorten(f"The worker could not run the task: {error!r}")
            outcome = TryOutcome(result="failed", error=with_fix(cause))
        if services:
            services.pushed.add_to(outcome)
        report(store, message, job, outcome)


def _services_for(store: Store, message: JobMessage, job: Job) -> Services | None:
    if isinstance(message.order, WatcherOrder):
        return TurnServices(store, message.order, job)
    return StackServices(store, message.order, job) if isinstance(message.order, TaskOrder) else None


def _parse(store: Store, host: Host, version: Version) -> TryOutcome:
    """Parse a DAG file. This ends well within the lease, so the lease needs no renewal."""
    root = host.dag_folder(store.blobs, version.bundle)
    (found,) = parse_files(store.runtime, root, [version.file], has_stack=True, folder=host.try_folder)
    return TryOutcome(
        result="success", answer={"report": found.model_dump(mode="json", exclude_defaults=True)}
    )


def _run(
    store: Store, supervisor: Supervisor, host: Host, message: JobMessage, job: Job, pushed: Pushed | None
) -> TryOutcome:
    order, version = message.order, message.version
    if isinstance(order, WatcherOrder):
        return take_turn(store, supervisor, host, order, message.queue)
    assignment = Assignment(
        dag_id=order.dag_id if isinstance(order, EvaluationOrder) else order.run.dag_id,
        root=str(host.dag_folder(store.blobs, version.bundle)),
        file=version.file,
        executes=store.runtime.executes_tasks,
    )
    if isinstance(order, EvaluationOrder):
        assignment.questions, assignment.timetable = order.questions, order.timetable
        too_slow = f"The DAG's own code took over {limits.MAPPER_SECONDS} s."
        outcome = supervisor.run(assignment, limits.MAPPER_SECONDS, too_slow)
        if order.is_probe:
            outcome.answer = {"release": library_digest()}
        return outcome
    assert pushed
    request = _request(store, message, order, job, pushed.memo)
    assignment.shape = order.shape
    assignment.difference = (
        f"In this worker {version.file} gives other tasks or edges than version {version.number} of "
        f"{order.run.dag_id} has, as when a variable that it reads has changed. "
        "Run `stillair dags reparse` or publish, and then clear the run."
    )
    if order.callback:
        assignment.callback = CallbackRequest(
            kind=order.callback.kind,
            request=request,
            reason=order.callback.reason,
            deadline=order.callback.deadline,
            entered=order.callback.entered,
        )
        too_slow = f"The callback took over {limits.CALLBACK_SECONDS} s."
        return supervisor.run(assignment, limits.CALLBACK_SECONDS, too_slow)
    assignment.request = request
    seconds = order.timeout_seconds + OVERRUN_SECONDS if order.timeout_seconds else None
    too_slow = f"The task ran past its execution_timeout of {order.timeout_seconds or 0:g} s, and was killed."
    return supervisor.run(assignment, seconds, too_slow)


def _request(store: Store, message: JobMessage, order: TaskOrder, job: Job, memo: JsonObject) -> TryRequest:
    """In a callback that runs apart from its task, `ti` is still about the task's try."""
    about, number, now = job, job.try_number, store.runtime.now()
    if callback := order.callback:
        number, key = callback.try_number, task_key(order.run.dag_id, order.run.run_id, callback.instance)
        about = Job.found_in(store.db.read([key]), key) if callback.instance else job
    before, ended = about.result, try_record(about, number, now) if callback else None
    return TryRequest(
        run=order.run,
        run_started_at=order.run_started_at,
        conf=store.blobs.value(order.conf) if order.conf else {},
        task_id=order.task_id,
        map_index=order.map_index,
        lengths=order.lengths,
        try_number=number,
        started_at=ended.started_at if ended else job.since or now,
        ended_at=((ended and ended.ended_at) or now) if callback else None,
        max_tries=before.cleared_tries + order.retry.retries,
        reschedule_count=before.open_try.reschedules if before.open_try else 0,
        memo=store.blobs.value(before.memo) if callback and callback.kind == "kill" and before.memo else memo,
        first_started_at=before.first_started_at,
        log_url=log_url(store.runtime, order.run, order.run_started_at, about, number),
        queue=(ended and ended.queue) or message.queue,
        label=before.label if callback or before.open_try else None,
    )


def report(store: Store, message: JobMessage, job: Job, outcome: TryOutcome) -> None:
    order, identity = message.order, message.fields(job.try_number)
    if isinstance(order, EvaluationOrder):
        policy, action, wake = SIDE_JOB_RETRIES, "evaluation_finished", Wake(key=order.asker)
    elif isinstance(order, WatcherOrder):
        policy, action, wake = RetryPolicy(), "watcher_turn_finished", Wake(key=watcher_key(order.watcher_id))
    elif order.callback:
        policy, action = SIDE_JOB_RETRIES, "callback_finished"
        wake = Wake(key=run_key(order.run.dag_id, order.run.run_id))
    else:
        policy, action = order.retry, "task_finished"
        wake = Wake(
            key=run_key(order.run.dag_id, order.run.run_id),
            tasks=[job.key.name],
            dag_hash=message.version.dag_hash,
        )
    try:
        state = end_try(store, job, outcome, policy)
    except LostRaceError:
        store.runtime.log.warning("A result came after its lease", action="lease_lost", **identity)
        return
    facts = {"action": action, "state": state.value, "error": outcome.error, **identity}
    store.runtime.log.info("Job finished", extra=facts)
    store.queues.wake([wake])
