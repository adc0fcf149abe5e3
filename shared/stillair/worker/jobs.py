"""An invocation's jobs: claim the message's, run it, and go on with any task that its ending claims."""

from contextlib import ExitStack
from functools import partial

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.long_tasks import seconds_for_a_task
from stillair.engine.tries import CallbackRequest, TryOutcome, TryRequest
from stillair.records.dags import Version
from stillair.records.jobs import Job, task_key
from stillair.records.messages import EvaluationOrder, JobMessage, TaskOrder, WatcherOrder
from stillair.records.results import Workplace
from stillair.release import library_digest
from stillair.store.database import LostRaceError
from stillair.store.instances import log_url, try_record
from stillair.store.stack import Store
from stillair.worker.carrying import Invocation, Turn, end_turn
from stillair.worker.host import BY_LEASE
from stillair.worker.host_handle import Host, Hosts
from stillair.worker.lease import Lease
from stillair.worker.outlasting import outlasted
from stillair.worker.parsing import parse_files
from stillair.worker.protocol import Assignment
from stillair.worker.pushed import Pushed
from stillair.worker.services import Services, StackServices
from stillair.worker.supervisor import Deadline, Supervisor, with_fix
from stillair.worker.watching import TurnServices, take_turn

# A task interrupts itself at its timeout, and then has this long for `on_kill` and its callbacks.
OVERRUN_SECONDS = 10
CONNECTION_SECONDS = 60
NO_ANSWER = (
    f"The connection gave no answer in {CONNECTION_SECONDS} s. Check the host and the port, and that the "
    "queue's subnets and security groups can reach them."
)


def work_on(
    store: Store, message: JobMessage, seconds_left: float, log_stream: str, is_on_lambda: bool = False
) -> None:
    runtime, started = store.runtime, store.runtime.elapsed()
    workplace = Workplace(queue=message.queue, log_stream=log_stream)
    try:
        claim = Job(message.job, attempt=message.attempt).claim_if_queued(workplace, runtime.now())
        turn: Turn | None = Turn(message, store.db.update(claim), started)
    except LostRaceError:
        return  # The message has been acted on already, or its task was cleared.
    invocation = Invocation(workplace, started, seconds_left, is_on_lambda)
    while turn:
        turn = _work(store, invocation, turn)


def _work(store: Store, invocation: Invocation, turn: Turn) -> Turn | None:
    """Returns the task that the worker has claimed as this job ended."""
    runtime, message, job, seconds = store.runtime, turn.message, turn.job, invocation.seconds
    final_deadline = Deadline(
        turn.claimed_at + seconds_for_a_task(seconds),
        f"The task reached the limit of {seconds:.0f} s of the queue {message.queue!r}. "
        "Raise that queue's timeout in stillair.toml.",
    )
    order, identity, services = message.order, message.fields(job.try_number), None
    with ExitStack() as afterwards:
        try:
            host = runtime.cached("hosts", Hosts).current(runtime)
            afterwards.callback(host.clean_up)
            if isinstance(order, EvaluationOrder) and order.parsed_at:
                outcome = _parse(store, host, message.version)
            else:
                stop_at = partial(host.stop_times.__setitem__, BY_LEASE)
                lease = Lease(store, job, identity, turn.claimed_at, stop_at)
                afterwards.enter_context(lease.kept())
                services = _services_for(store, message, job)
                supervisor = Supervisor(runtime, host, lease, final_deadline, services, identity)
                afterwards.callback(supervisor.await_end)
                pushed = services.pushed if services else None
                outcome = _run(store, supervisor, host, message, job, pushed)
                is_at_limit = invocation.is_on_lambda and supervisor.has_run_out_of_time
                if is_at_limit and isinstance(order, TaskOrder) and not order.callback:
                    outcome = outlasted(store, message, order.task_id, seconds)
        except LostRaceError:
            runtime.log.warning("A job lost its lease and was stopped", action="lease_lost", **identity)
            return None
        except Exception as error:
            runtime.log.exception("A job could not be run", action="job_not_run", **identity)
            cause = limits.shorten(f"The worker could not run the task: {error!r}")
            outcome = TryOutcome(result="failed", error=with_fix(cause))
        if services:
            services.pushed.add_to(outcome)
        return end_turn(store, invocation, turn, outcome)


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
    if isinstance(order, EvaluationOrder) and order.conn_id:
        assignment.conn_id = order.conn_id
        return supervisor.run(assignment, CONNECTION_SECONDS, NO_ANSWER)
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
