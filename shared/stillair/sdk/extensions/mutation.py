"""`task_instance_mutation_hook`. The scheduler loads no user code, so the hook is asked in advance.

When a file is published, each task's instance is shown to the hook as it would be before each try.
The answers go into the DAG's stored form.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.forms import DagForm, LaterTries, TaskForm
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import TaskState
from stillair.errors import StillairError
from stillair.sdk import airflow2, checks
from stillair.sdk.arguments import warn_ignored
from stillair.sdk.extensions import policies
from stillair.sdk.ordering import LocatedError
from stillair.sdk.records.instances import StoredInstance
from stillair.sdk.records.reading import forget
from stillair.sdk.tracebacks import one_line
from stillair.sdk.values import checked_count

if TYPE_CHECKING:
    from stillair.sdk.baseoperator import BaseOperator
    from stillair.sdk.dag import DAG
    from stillair.sdk.instance import TaskInstance

# Later tries go where the last of these does. A clear goes on counting, so `retries` is no bound.
TRIES_ASKED = 10
_PLACE = ("queue", "pool", "pool_slots", "priority_weight")
_NO_EFFECT = ("executor", "executor_config", "run_as_user", "state", "try_number")


class _NotKnownYet(BaseException):
    """Not an `Exception`, so that a hook's own handler does not hide it."""


def _not_known(name: str) -> Any:
    def refuse(_: object) -> NoReturn:
        raise _NotKnownYet(name)

    return property(refuse)


class _FutureRun:
    def __init__(self, dag: DAG) -> None:
        self.dag, self.dag_id = dag, dag.dag_id

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else _NotKnownYet(f"dag_run.{name}")


class _FutureInstance(StoredInstance):
    run_id = _not_known("run_id")
    record = _not_known("its earlier tries")

    def __init__(self, task: BaseOperator, form: TaskForm, tries_made: int) -> None:
        self.task, self.task_id, self.dag_id = task, task.task_id, task.dag_id
        vars(self).update(
            dag_run=_FutureRun(task.dag),
            try_number=tries_made,
            state=TaskState.UP_FOR_RETRY if tries_made else None,
            max_tries=form.retry.retries,
            operator_name=task.operator_name,
            task_display_name=task.task_display_name,
            queue=form.queue,
            pool=form.pool,
            pool_slots=form.pool_slots,
            priority_weight=form.priority,
        )

    @property
    def map_index(self) -> int:  # type: ignore[override]
        if self.task.expand_input:
            raise _NotKnownYet("map_index")
        return UNMAPPED


def mutated(form: DagForm, dag: DAG) -> DagForm:
    if not policies.has(policies.MUTATION_HOOK):
        return form
    return form.model_copy(
        update={"tasks": [_mutated(task, dag.get_task(task.task_id)) for task in form.tasks]}
    )


def mutate_in_try(ti: TaskInstance) -> None:
    """Airflow 2 calls the hook in the worker as well. Where the try runs has been settled by then."""
    if not policies.has(policies.MUTATION_HOOK):
        return
    settled = {"queue": ti.queue, "max_tries": ti.max_tries}
    if airflow2.has_names():
        policies.call(policies.MUTATION_HOOK, ti, ti.dag_run)
    forget(ti, *_PLACE)
    vars(ti).update(settled)


def _mutated(form: TaskForm, task: BaseOperator) -> TaskForm:
    try:
        first, *later = (_asked(task, form, made) for made in range(TRIES_ASKED))
        retry = form.retry.model_copy(update={"retries": checked_count("max_tries", first.max_tries, 0)})
        result = form.model_copy(update={**_place_of(first), "retry": retry})
        for number, instance in enumerate(later, 2):
            if instance.max_tries != first.max_tries:
                _warn(task, "sets max_tries by the try. Only what it sets for the first has an effect.")
            if (place := _place_of(instance)) != result.for_try(number).model_dump(include=set(place)):
                changes = {name: value for name, value in place.items() if value != getattr(result, name)}
                result.later_tries = [*result.later_tries, LaterTries(first=number, **changes)]
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, StillairError) else one_line(error)
        raise LocatedError(
            f"The cluster's {policies.MUTATION_HOOK} fails on the task {task.task_id!r}. {cause}",
            task.source_line,
        ) from None
    return result


def _asked(task: BaseOperator, form: TaskForm, tries_made: int) -> _FutureInstance:
    instance = _FutureInstance(task, form, tries_made)
    before = {name: repr(getattr(instance, name)) for name in _NO_EFFECT}
    try:
        policies.call(policies.MUTATION_HOOK, instance, instance.dag_run)
    except _NotKnownYet as unknown:
        _warn(
            task,
            f"reads {unknown}, which is not known when a DAG is published. What it would set after that has "
            "no effect. Choose a queue, pool or priority by the task and by try_number.",
        )
    for name in _NO_EFFECT:
        if repr(getattr(instance, name)) != before[name]:
            _warn(task, f"sets {name}, which has no effect.")
    return instance


def _place_of(instance: _FutureInstance) -> dict[str, Any]:
    return {
        "queue": checks.checked_queue(instance.queue),
        "pool": checks.checked_pool(instance.pool),
        "pool_slots": checked_count("pool_slots", instance.pool_slots, 1),
        "priority": checks.checked_weight(instance.priority_weight),
    }


def _warn(task: BaseOperator, text: str) -> None:
    warn_ignored(f"The cluster's {policies.MUTATION_HOOK} {text}", task.dag_id, task.dag.source_line)
