"""Having a worker run the user code whose answer is needed: a mapper, a timetable or a DAG file."""

from collections.abc import Sequence
from datetime import datetime

from stillair.documents import digest
from stillair.engine.partitions.evaluation import Answer, Answers, TimetableQuestion
from stillair.errors import StillairError
from stillair.folders.reports import FileReport, Problem
from stillair.names import DEFAULT_TASK_QUEUE
from stillair.records.dags import DagHead, Version
from stillair.records.deliveries import Consumer, Route
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind
from stillair.records.messages import EvaluationOrder, JobMessage
from stillair.records.sources import SourceFile, version_in_force
from stillair.rules.events.routing import fill_in_routes
from stillair.rules.jobs import plan_side_job
from stillair.schedules import Bounds, PlannedRun
from stillair.store.executor import Executor
from stillair.store.stack import Store


class TimetableError(StillairError):
    """User code raised, hung, or gave something that is no run."""


def evaluate(
    store: Store,
    version: Version,
    order: EvaluationOrder,
    queue: str = DEFAULT_TASK_QUEUE,
    repairs: bool = True,
) -> Job:
    """Have a worker run the order, and wake its asker. Call this again until the job is finished."""
    key = Key(Kind.EVALUATION, digest(version.to_json(), order.to_json()))
    message = JobMessage(job=key, attempt=0, queue=queue, version=version, order=order)
    executor = Executor(store)
    executor.follow(plan_side_job, message, repairs)
    return Job.found_in(executor.known.db.read([key]), key)


def find_routes(
    store: Store, consumer: Consumer, routes: Sequence[Route], asker: Key | None, is_first_delivery: bool
) -> bool:
    """Fill the routes in. False means that a worker is evaluating, and will wake `asker` when it has.

    With no `asker`, no worker is asked.
    """
    for_worker, head = fill_in_routes(consumer, routes, is_first_delivery), consumer.head
    if not for_worker or asker is None:
        return not for_worker
    questions = [question for _, question in for_worker]
    order = EvaluationOrder(kind="evaluate", dag_id=head.dag_id, questions=questions, asker=asker)
    job = evaluate(store, version_in_force(store, head), order)
    if not job.state.is_finished:
        return False
    if job.result.output:
        answers = store.blobs.document(Answers, job.result.output).answers
    else:
        refusal = f"The DAG's own mapper gave no answer. {job.result.tries[-1].error}"
        answers = [Answer(refusal=refusal)] * len(questions)
    for (route, _), found in zip(for_worker, answers, strict=False):
        route.answer = found
    return True


def ask_timetable(
    store: Store,
    head: DagHead,
    last: PlannedRun | None,
    bounds: Bounds,
    count: int,
    at: datetime,
    asker: Key,
    repairs: bool = True,
) -> list[PlannedRun] | None:
    """None until a worker has answered. Answers depend on the time, so each `at` is a new question."""
    question = TimetableQuestion(last=last, bounds=bounds, count=count, asked_at=at)
    order = EvaluationOrder(
        kind="evaluate", dag_id=head.dag_id, questions=[], asker=asker, timetable=question
    )
    job = evaluate(store, head.version, order, repairs=repairs)
    if not job.state.is_finished:
        return None
    runs = store.blobs.document(Answers, job.result.output).runs if job.result.output else None
    if runs is None:
        raise TimetableError(f"The timetable of {head.dag_id} gave no answer. {job.result.tries[-1].error}")
    return runs


def parse(store: Store, source: Key, file: SourceFile, asked_at: datetime) -> Job:
    order = EvaluationOrder(kind="evaluate", dag_id="", questions=[], asker=source, parsed_at=asked_at)
    version = Version(number=0, bundle=file.bundle, file=file.name, dag_hash="")
    return evaluate(store, version, order, file.queue)


def report_of(store: Store, file: SourceFile, job: Job) -> FileReport:
    """Return what the finished job of a `parse` found in the file."""
    output = job.result.output
    if found := store.blobs.value(output).get("report") if output else None:
        return FileReport.model_validate(found)
    message = f"No worker parsed the file. {job.result.tries[-1].error}"
    return FileReport(file=file.name, errors=[Problem(file=file.name, message=message)])
