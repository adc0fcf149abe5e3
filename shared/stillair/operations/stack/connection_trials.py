"""Testing a connection in a worker, which has the network, the role and the providers that a task has."""

from contextlib import suppress

from stillair import limits, names
from stillair.documents import Document
from stillair.engine.states import TaskState
from stillair.errors import NotFoundError, StillairError
from stillair.folders import bundles
from stillair.operations.dags.state import live_heads, read_head
from stillair.records.bucket import content_name
from stillair.records.dags import DagHead, Version
from stillair.records.jobs import Job, TaskChange
from stillair.records.keys import Key, Kind
from stillair.records.messages import EvaluationOrder, JobMessage, outgoing_job
from stillair.records.sources import Source, version_in_force
from stillair.store.database import LostRaceError
from stillair.store.queue_listing import all_queues, task_queue_of
from stillair.store.stack import Store

# A worker's job is always about a DAG, so this one stands in where no published DAG is needed.
DAG_ID = "stillair-connection-test"
SOURCE = f"from stillair import DAG\ndag = DAG({DAG_ID!r})\n"
POLL_SECONDS = 0.2


class Verdict(Document):
    conn_id: str
    works: bool
    # Why the connection failed, with secrets masked.
    message: str | None
    queue: str
    # The worker loaded this DAG's file first.
    dag_id: str | None


def try_connection(
    store: Store, conn_id: str, queue: str | None, dag_id: str | None, seconds: float
) -> Verdict:
    """Only the connection's id is sent. The worker looks the connection up as it would for a task."""
    limits.check_id("connection id", conn_id)
    head = read_head(store, dag_id) if dag_id else _dag_with_own_backend(store)
    queue = queue or (store.dag(head.version.dag_hash).default_queue if head else names.DEFAULT_TASK_QUEUE)
    _check_queue(store, queue)
    version = version_in_force(store, head) if head else _stand_in(store)
    job = Job(Key(Kind.EVALUATION, store.runtime.token()))
    store.db.commit(job.change(TaskChange(TaskState.QUEUED, 1, is_new_try=True), store.runtime.now()))
    order = EvaluationOrder(
        kind="evaluate", dag_id=head.dag_id if head else DAG_ID, questions=[], asker=job.key, conn_id=conn_id
    )
    store.queues.send(
        [outgoing_job(JobMessage(job=job.key, attempt=1, queue=queue, version=version, order=order))]
    )

    job = _await(store, job.key, queue, seconds)
    answer = store.blobs.value(job.result.output) if job.result.output else {}
    if job.state is TaskState.SUCCESS and "works" not in answer:
        raise StillairError(
            "The stack's workers run an older Stillair, which cannot test a connection. "
            "Run `stillair update --upgrade`, and deploy again."
        )
    return Verdict(
        conn_id=conn_id,
        works=answer.get("works", False),
        message=job.result.tries[-1].error,
        queue=queue,
        dag_id=head.dag_id if head else None,
    )


def _dag_with_own_backend(store: Store) -> DagHead | None:
    """A team's secrets backend is published with its DAGs, and its tasks ask that backend first."""
    sources = {each.name for each in store.db.records(Source, Kind.SOURCE, "") if each.secrets_backends}
    return next((head for head in live_heads(store) if head.source in sources), None) if sources else None


def _check_queue(store: Store, queue: str) -> None:
    known = sorted(filter(None, map(task_queue_of, all_queues(store))))
    if queue not in known:
        raise NotFoundError(f"The stack has no queue {queue!r}. Give --queue one of: {', '.join(known)}.")


def _stand_in(store: Store) -> Version:
    bundle = bundles.pack({"test.py": bundles.BundledFile(SOURCE.encode())})
    version = Version(number=0, bundle=content_name("bundles", bundle), file="test.py", dag_hash="")
    store.blobs.put(version.bundle, bundle)
    return version


def _await(store: Store, key: Key, queue: str, seconds: float) -> Job:
    runtime = store.runtime
    give_up_at = runtime.elapsed() + seconds
    while (job := Job.found_in(store.db.read([key]), key)).is_in_flight and runtime.elapsed() < give_up_at:
        runtime.sleep(POLL_SECONDS)
    if not job.is_in_flight:
        return job
    if job.state is TaskState.QUEUED:
        with suppress(LostRaceError):  # A worker has just claimed it.
            store.db.commit(
                job.set_if_unchanged(TaskState.SKIPPED, "Nobody waits for the test.", runtime.now())
            )
    how_far = "finished" if job.state is TaskState.RUNNING else "begun"
    raise StillairError(
        f"No worker of the queue {queue!r} has {how_far} the test in {seconds:g} s. "
        "Give a longer --wait, or check the queue with `stillair doctor`."
    )
