"""Why a DAG, a partition, a run or a task is where it is, and what would move it. Nothing is changed."""

from difflib import get_close_matches
from functools import partial

from stillair.engine.task_dates import why_left_out
from stillair.errors import NotFoundError, StillairError
from stillair.events.assets import AssetSelector
from stillair.links import console_page
from stillair.operations.partitions.details import is_period
from stillair.operations.why.causes import Cause, Code, Command, Explanation, Subject, suggest
from stillair.operations.why.dags import dag_causes, dag_state
from stillair.operations.why.dates import date_of_run, date_of_waiting
from stillair.operations.why.long_tasks import moved_task, moved_tasks
from stillair.operations.why.needs import could_be_key
from stillair.operations.why.partitions import partition_causes, partition_state
from stillair.operations.why.runs import run_causes
from stillair.operations.why.schedules import tick_causes, tick_for_key
from stillair.operations.why.stuck import has_unreadable_tasks, with_failing_steps
from stillair.operations.why.subjects import find, find_task, known_names
from stillair.operations.why.tasks import URGENCY, TaskCauses
from stillair.operations.why.tracer import Tracer
from stillair.records.dags import DagHead
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.schedules import PlannedRun
from stillair.store.stack import Store

__all__ = ["Cause", "Code", "Command", "Explanation", "Subject", "explain", "names_to_ask"]


def explain(
    store: Store,
    dag_id: str,
    run_or_key: str | None = None,
    task_id: str | None = None,
    *,
    map_index: int | None = None,
    run_id: str | None = None,
    partition_key: str | None = None,
) -> Explanation:
    """Name a run or partition in one of the three ways. A partition's task is that of its latest run."""
    tracer = Tracer(store, partial(with_failing_steps, _causes_of))
    answer = _explain(tracer, dag_id, run_or_key, task_id, map_index, run_id, partition_key)
    if console := store.runtime.settings.console_url:
        answer.url = console_page(console, **answer.subject.model_dump())
        for cause in answer.every_cause():
            if cause.subject:
                number = cause.details.get("try_number")
                cause.url = console_page(console, **cause.subject.model_dump(), try_number=number)
    return answer


def _explain(
    tracer: Tracer,
    dag_id: str,
    run_or_key: str | None,
    task_id: str | None,
    map_index: int | None,
    run_id: str | None,
    partition_key: str | None,
) -> Explanation:
    head = _head(tracer, dag_id)
    names = [each for each in (run_or_key, run_id, partition_key) if each is not None]
    if len(names) > 1:
        raise StillairError("Name one run or one partition, not both.")
    if (map_index is not None and task_id is None) or (task_id is not None and not names):
        raise StillairError("A map index needs a task, and a task needs a run or a partition.")
    if not names:
        subject = Subject(dag_id=dag_id)
        causes = tracer.follow(subject) + moved_tasks(tracer, dag_id)
        return Explanation(subject=subject, state=dag_state(head), causes=causes)

    found = find(tracer, dag_id, names[0], as_run=partition_key is None, as_key=run_id is None)
    if isinstance(found, Run) and has_unreadable_tasks(tracer, found):
        subject = Subject.of(found)
        return Explanation(subject=subject, state=found.state, causes=tracer.follow(subject))
    if task_id is not None:
        run = tracer.latest_run(dag_id, found) if isinstance(found, str) else found
        if not isinstance(run, Run):
            raise NotFoundError(f"{dag_id} has no run for {names[0]!r}. Leave the task out to see why.")
        return _of_task(tracer, run, find_task(tracer, run, task_id, map_index))
    if isinstance(found, PlannedRun):
        subject = Subject(dag_id=dag_id)
        return Explanation(subject=subject, state="never_seen", causes=tick_causes(tracer, subject, found))
    if isinstance(found, str):
        return _of_partition(tracer, dag_id, found)
    subject, date = Subject.of(found), date_of_run(tracer, found)
    return Explanation(subject=subject, state=found.state, causes=tracer.follow(subject), partition_date=date)


def names_to_ask(store: Store, dag_ids: list[str], key: str) -> list[str]:
    """The arguments of `why` for a key with no record: a DAG that could make it and the key, or a DAG."""
    tracer = Tracer(store, _causes_of)
    return next(([each, key] for each in dag_ids if could_be_key(tracer, each, key)), dag_ids[:1])


def _head(tracer: Tracer, name: str) -> DagHead:
    try:
        return tracer.head(name)
    except NotFoundError:
        if tracer.assets.find(AssetSelector(name=name)) is None:
            raise
    raise NotFoundError(
        f"{name!r} is an asset. Name a DAG that uses it, or see its keys with `stillair partitions`."
    )


def _of_task(tracer: Tracer, run: Run, subject: Subject) -> Explanation:
    """A mapped task is in the state of the instance that most needs attention."""
    instances = tracer.instances(run)
    if not instances.named(subject):
        return Explanation(subject=subject, state="never_seen", causes=tracer.follow(subject))
    job = min(instances.named(subject), key=lambda each: URGENCY.get(instances.state(each), 2))
    causes = tracer.follow(subject) + moved_task(tracer, subject, instances.task(job))
    return Explanation(subject=subject, state=job.shown(instances.state(job)), causes=causes)


def _of_partition(tracer: Tracer, dag_id: str, key: str) -> Explanation:
    subject, state = Subject(dag_id=dag_id, partition_key=key), partition_state(tracer, dag_id, key)
    answer = Explanation(subject=subject, state=state, causes=tracer.follow(subject))
    if state != "waiting" and (run := tracer.latest_run(dag_id, key)):
        answer.partition_date = date_of_run(tracer, run)
    elif state in ("waiting", "never_seen"):
        partition = tracer.partition(dag_id, key) or Partition(dag_id=dag_id, partition_key=key)
        answer.partition_date = date_of_waiting(tracer, partition)
    if state == "never_seen" and not tick_for_key(tracer.dag(dag_id), key):
        answer.causes.insert(0, _never_seen(tracer, subject, key, answer.partition_date))
    return answer


def _never_seen(tracer: Tracer, subject: Subject, key: str, date: Cause | None) -> Cause:
    cause = subject.cause(Code.NEVER_SEEN, f"{subject.name} has no event and no run.")
    # Where any text can be a key, a typo is as likely as a late event. A period of the calendar is no typo.
    if not ((date and date.code is Code.DATE_FROM_KEY) or is_period(tracer.store, subject.dag_id, key)):
        for near in get_close_matches(key, known_names(tracer, subject.dag_id, key, True, True), n=1):
            cause.message += f" Did you mean {near!r}?"
            cause.commands = suggest("inspect", "Ask about that", "why", subject.dag_id, near)
    return cause


def _causes_of(tracer: Tracer, subject: Subject) -> list[Cause]:
    if subject.run_id is None and subject.partition_key is None:
        return dag_causes(tracer, subject.dag_id)
    if subject.run_id is None:
        return partition_causes(tracer, subject.dag_id, subject.partition_key)
    run = tracer.run(subject.dag_id, subject.run_id)
    if run is None:
        return []
    if subject.task_id is None:
        return run_causes(tracer, run)
    instances = tracer.instances(run)
    if subject.task_id in instances.graph.positions and not instances.items.has(subject.task_id):
        message = why_left_out(instances.graph.dag.task(subject.task_id), run.facts)
        return [subject.cause(Code.NOT_IN_RUN, message)]
    return TaskCauses(tracer, run).of_many(instances.named(subject))
