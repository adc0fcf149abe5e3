"""What `stillair tasks test` does on its stack: hand one task instance to a worker, and report.

The task can look at or trigger the folder's other DAGs. The scheduler hears of nothing but the task's
container, so no other task, retry, limit or callback of a DAG comes into play.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from stillair import names, partitions, schedules
from stillair.documents import Document, JsonObject
from stillair.engine.human_input import ShownState
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.serialized import RetryPolicy, SerializedDag, SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.tries import Emission, RunFacts, TryRequest
from stillair.errors import NotFoundError, StillairError
from stillair.local.debugging.stack import CallersStack, wait_for
from stillair.local.stack import LocalStack
from stillair.operations.publishing.checking import Checked, FoundDag
from stillair.operations.publishing.publishing import Options, publish
from stillair.operations.runs.reading import read_run
from stillair.operations.runs.triggering import trigger
from stillair.operations.runs.xcoms import returned_by
from stillair.operations.wording import suggestion
from stillair.records.assets import AssetDirectory
from stillair.records.containers.record import owner_for
from stillair.records.jobs import Job, TaskChange, task_key
from stillair.records.keys import Key, Kind
from stillair.records.messages import Wake, outgoing_job
from stillair.rules.runs.tasks import job_message
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG

LOOK_SECONDS = 0.2
WORKER_DIED = "The task's worker ended without a result. The errors logged above say why."


@dataclass(frozen=True)
class TaskTest:
    dag_id: str
    task_id: str
    map_index: int
    logical_date: datetime | None
    conf: JsonObject
    partition_key: str | None

    def found_in(self, checked: Checked) -> SerializedTask:
        dag = find_dag(checked, self.dag_id)
        if self.task_id not in dag.task_positions:
            raise NotFoundError(
                f"The DAG {self.dag_id!r} has no task {self.task_id!r}."
                + suggestion(self.task_id, dag.task_positions)
            )
        return dag.task(self.task_id)

    def task_in(self, checked: Checked) -> SerializedTask:
        """Refuses, before anything has run, what cannot be run alone."""
        task = self.found_in(checked)
        if refusal := self._refusal(task):
            raise StillairError(f"The task {self.task_id!r} {refusal}")
        return task

    def _refusal(self, task: SerializedTask) -> str | None:
        if task.expansion is None:
            return None if self.map_index == UNMAPPED else "is not mapped. Leave out --map-index."
        if sources := task.expansion.length.sources():
            return (
                f"is mapped over the result of {', '.join(map(repr, sorted(sources)))}, "
                "so it cannot be tested alone. Run its DAG with `stillair dags test`."
            )
        size = task.expansion.length.given({})
        if not size:
            return "is mapped over nothing, so it has no instance to test. Give it values to map over."
        return None if 0 <= self.map_index < size else f"is mapped. Give --map-index, from 0 to {size - 1}."


def find_dag(checked: Checked, dag_id: str) -> SerializedDag:
    if dag_id not in checked.definitions:
        advice = " Fix the errors above." if checked.errors else suggestion(dag_id, checked.definitions)
        raise NotFoundError(f"No DAG called {dag_id!r} has loaded.{advice}")
    return checked.definitions[dag_id][0].serialized


class EventToEmit(Document):
    asset: str
    partition_key: str | None
    extra: JsonObject
    aliases: list[str]


class TaskTestResult(RunFacts):
    task_id: str
    map_index: int
    state: ShownState
    error: str | None
    return_value: Any
    events: list[EventToEmit]


def give_params(params: JsonObject, conf: JsonObject, dag: "DAG", request: TryRequest) -> None:
    """As in Airflow, `--task-params` are the task's own, and are not in the run's conf."""
    from stillair.sdk.authoring.params import ParamsDict

    request.conf = conf
    if dag.has_task(request.task_id):
        task, merged = dag.get_task(request.task_id), ParamsDict(dag.params)
        merged.merge(task.params)
        merged.merge(params)
        task.params = merged


def run_alone(stack: LocalStack, checked: Checked, test: TaskTest) -> TaskTestResult:
    publish_alone(stack, checked)
    return run_instance(stack, seed_run(stack, test), test)


def publish_alone(stack: LocalStack, checked: Checked) -> None:
    """Publish the DAGs, on a stack whose scheduler then starts nothing."""
    stack.drop_messages = _is_for_scheduling
    if isinstance(stack, CallersStack):
        stack.work_from(checked, partial(_publish_unhindered, stack))
    _publish_unhindered(stack, checked)


def _publish_unhindered(stack: LocalStack, checked: Checked, source: str | None = None) -> None:
    store = Store(stack.runtime)
    checked.route(stack.routes)
    definitions = {dag.serialized.dag_id: [_unhindered(store, dag)] for dag in checked.dags}
    publish(store, replace(checked, definitions=definitions), Options(source, force_unpaused=True))


def seed_run(stack: LocalStack, test: TaskTest) -> RunFacts:
    return trigger(
        Store(stack.runtime),
        test.dag_id,
        test.logical_date,
        test.conf,
        partition_key=test.partition_key,
        date_of_key=partition_date,
    )


def run_instance(
    stack: LocalStack, facts: RunFacts, test: TaskTest, goes_on: Callable[[Job], bool] = lambda job: False
) -> TaskTestResult:
    """Run a new try of one instance of a stored run. Of `test`, only the task and the map index count.

    `goes_on` says whether a try that has been rescheduled gets another turn.
    """
    store, instance = Store(stack.runtime), instance_name(test.task_id, test.map_index)
    key = task_key(facts.dag_id, facts.run_id, instance)
    run = read_run(store, facts.dag_id, facts.run_id)
    graph, job = store.graph(run.version.dag_hash), Job(key)
    # A container task defers between its looks, and is seen to its end.
    while not job.attempt or (
        job.state is TaskState.UP_FOR_RESCHEDULE and (_has_container(store, key) or goes_on(job))
    ):
        queued = TaskChange(TaskState.QUEUED, attempt=job.attempt + 1, is_new_try=not job.attempt)
        store.db.commit(job.change(queued, store.runtime.now()))
        store.queues.send([outgoing_job(job_message(graph, run, instance, key, attempt=job.attempt + 1))])
        job = wait_for(stack, partial(_await_turn, stack, store, key))
    stack.wait_until_finished()
    return _result(store, test, facts, job)


def _is_for_scheduling(queue: str, body: str) -> bool:
    if queue == names.WAKE_QUEUE:
        return Wake.from_body(body).key.kind is not Kind.CONTAINER
    return queue == names.EVENTS_QUEUE


def _has_container(store: Store, key: Key) -> bool:
    return any(store.db.items(Kind.CONTAINER, owner_for(key)))


def _await_turn(stack: LocalStack, store: Store, key: Key) -> Job:
    """Returns the job once its attempt has ended and, if it waits for a container, its next is due."""
    while True:
        is_idle = stack.wait_until_idle(LOOK_SECONDS)
        if is_idle:
            stack.wait_until_finished()
        job = Job.found_in(store.db.read([key]), key)
        resume_at = job.result.resume_at if job.state is TaskState.UP_FOR_RESCHEDULE else None
        if resume_at and is_idle and _has_container(store, key):
            stack.clock.jump_to(resume_at)
        if is_idle or (resume_at and resume_at <= stack.clock.now()):
            return job


def _unhindered(store: Store, dag: FoundDag) -> FoundDag:
    """The DAG with no retries, no dates that would refuse a task, and only the default pool and queue."""
    plain = {
        "retry": RetryPolicy(),
        "pool": names.DEFAULT_POOL,
        "pool_slots": 1,
        "start_date": None,
        "end_date": None,
    }

    def queue_of(task: SerializedTask) -> str:
        """A container task's queue decides whether it has a Fargate queue for its image."""
        is_kept = task.runs_container and store.queues.tags(names.task_queue(task.queue)) is not None
        return task.queue if is_kept else names.DEFAULT_TASK_QUEUE

    tasks = [task.model_copy(update=plain | {"queue": queue_of(task)}) for task in dag.serialized.tasks]
    return replace(
        dag, serialized=dag.serialized.model_copy(update={"tasks": tasks, "allowed_run_types": None})
    )


def partition_date(dag: SerializedDag, key: str) -> datetime | None:
    if dag.assets is None:
        return schedules.from_serialized(dag.timetable).resolve_partition_date(key) if dag.timetable else None
    assets = [selector.asset or selector for selector in dag.assets.condition.selectors()]
    mappers = [
        mapper for each in assets if (mapper := dag.assets.mapper_for(each.name or "", each.uri or ""))
    ]
    # User code never runs in the hub.
    if any(map(partitions.holds_user_code, mappers)):
        return None
    return partitions.resolve_partition_date(map(partitions.from_serialized, mappers), key, None)


def _result(store: Store, test: TaskTest, facts: RunFacts, job: Job) -> TaskTestResult:
    result, directory = job.result, AssetDirectory(store)
    emissions = store.blobs.value(result.emissions) if result.emissions else []
    events = [
        EventToEmit(
            asset=asset.name if (asset := directory.find(each.target)) else each.target.label,
            partition_key=each.partition_key or facts.partition_key,
            extra=each.extra,
            aliases=each.aliases,
        )
        for each in map(Emission.model_validate, emissions)
    ]
    return TaskTestResult(
        **facts.model_dump(),
        task_id=test.task_id,
        map_index=test.map_index,
        state=job.shown(job.state) if result.tries else TaskState.FAILED,
        error=result.tries[-1].error if result.tries else WORKER_DIED,
        return_value=returned_by(store, job),
        events=events,
    )
