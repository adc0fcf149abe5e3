"""Having a worker run user code whose answer the scheduler needs."""

from datetime import datetime

from stillair.documents import digest
from stillair.folders.reports import FileReport, Problem
from stillair.names import DEFAULT_TASK_QUEUE
from stillair.records.dags import Version
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind
from stillair.records.messages import EvaluationOrder, JobMessage
from stillair.records.sources import SourceFile
from stillair.rules.runs.repair import see_through
from stillair.store.stack import Store


def evaluate(
    store: Store,
    version: Version,
    order: EvaluationOrder,
    queue: str = DEFAULT_TASK_QUEUE,
    repairs: bool = True,
) -> Job:
    """Call it until the job is finished. The same order is one job, whose worker wakes the order's asker."""
    key = Key(Kind.EVALUATION, digest(version.to_json(), order.to_json()))

    def message(attempt: int) -> JobMessage:
        return JobMessage(job=key, attempt=attempt, queue=queue, version=version, order=order)

    return see_through(store, Job.found_in(store.db.read([key]), key), message, repairs)


def parse(store: Store, source: Key, file: SourceFile, asked_at: datetime) -> Job:
    order = EvaluationOrder(kind="evaluate", dag_id="", questions=[], asker=source, parsed_at=asked_at)
    return evaluate(
        store, Version(number=0, bundle=file.bundle, file=file.name, dag_hash=""), order, file.queue
    )


def report_of(store: Store, file: SourceFile, job: Job) -> FileReport:
    """What a finished `parse` found."""
    output = job.result.output
    if found := store.blobs.value(output).get("report") if output else None:
        return FileReport.model_validate(found)
    message = f"No worker parsed it. {job.result.tries[-1].error}"
    return FileReport(file=file.name, errors=[Problem(file=file.name, message=message)])
