"""A run as a test sees it, with the names of Airflow's `DagRun` and `TaskInstance`. It needs no stack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from stillair.documents import JsonObject
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.tries import RETURN_VALUE
from stillair.errors import NotFoundError
from stillair.operations.runs.views import show_run
from stillair.operations.wording import suggestion
from stillair.records.history import all_jobs
from stillair.records.runs import run_key
from stillair.sdk.serializing.tags import Parts
from stillair.sdk.serializing.xcom import decode, plain_value
from stillair.store.stack import Store

# The lines that tasks printed, by DAG id, run id and instance name.
Output = Mapping[tuple[str, str, str], list[str]]


@dataclass(frozen=True)
class TaskInstance:
    task_id: str
    map_index: int
    rendered_map_index: str | None = field(repr=False)
    state: str | None
    try_number: int
    # Why the task failed, or what it waits for.
    reason: str | None
    start_date: datetime | None = field(repr=False)
    end_date: datetime | None = field(repr=False)
    xcoms: dict[str, Any] = field(repr=False)
    # The output of all its tries.
    log: str = field(repr=False)
    _siblings: list["TaskInstance"] = field(repr=False, compare=False)

    def xcom_pull(self, task_ids: str | Iterable[str] | None = None, key: str = RETURN_VALUE) -> Any:
        """This task's own value or, given `task_ids`, those of other tasks of its run."""
        return self.xcoms.get(key) if task_ids is None else _pull(self._siblings, task_ids, key)


@dataclass(frozen=True)
class DagRun:
    dag_id: str
    run_id: str
    state: str
    logical_date: datetime | None
    partition_key: str | None
    # Why the run has not started, or is not moving.
    reason: str | None
    run_type: str = field(repr=False)
    run_after: datetime = field(repr=False)
    data_interval_start: datetime | None = field(repr=False)
    data_interval_end: datetime | None = field(repr=False)
    partition_date: datetime | None = field(repr=False)
    start_date: datetime | None = field(repr=False)
    end_date: datetime | None = field(repr=False)
    conf: JsonObject = field(repr=False)
    task_instances: list[TaskInstance]

    @property
    def execution_date(self) -> datetime | None:
        return self.logical_date

    @property
    def states(self) -> dict[str, str | None]:
        """The tasks' states, by task id or, for a mapped instance, `task_id[index]`."""
        return {
            each.task_id + ("" if each.map_index == UNMAPPED else f"[{each.map_index}]"): each.state
            for each in self.task_instances
        }

    def get_state(self) -> str:
        return self.state

    def get_task_instances(self, state: Iterable[str | None] | None = None) -> list[TaskInstance]:
        wanted = [state] if isinstance(state, str) else list(state or ())
        return [each for each in self.task_instances if not wanted or each.state in wanted]

    def get_task_instance(self, task_id: str, *, map_index: int = UNMAPPED) -> TaskInstance | None:
        wanted = task_id, map_index
        return next((each for each in self.task_instances if (each.task_id, each.map_index) == wanted), None)

    def xcom_pull(self, task_ids: str | Iterable[str], key: str = RETURN_VALUE) -> Any:
        """A mapped task gives a list. An object of a class in the DAG's file comes as a dict.

        Under an XCom backend, the value is what that stored.
        """
        return _pull(self.task_instances, task_ids, key)


def read_dag_run(store: Store, dag_id: str, run_id: str, output: Output) -> DagRun:
    detail, jobs = show_run(store, dag_id, run_id), all_jobs(store, run_key(dag_id, run_id))
    instances: list[TaskInstance] = []
    for task in detail.tasks:
        name = instance_name(task.task_id, task.map_index)
        stored = jobs[name].result.output if name in jobs else None
        xcoms = store.blobs.value(stored) if stored else {}
        instances.append(
            TaskInstance(
                **task.model_dump(
                    mode="json", include={"task_id", "map_index", "state", "try_number", "reason"}
                ),
                rendered_map_index=task.rendered_map_index,
                start_date=task.tries[-1].started_at if task.tries else None,
                end_date=task.tries[-1].ended_at if task.tries else None,
                xcoms={key: _value(each) for key, each in xcoms.items()},
                log="\n".join(output.get((dag_id, run_id, name), ())),
                _siblings=instances,
            )
        )
    facts = detail.model_dump(include=set(DagRun.__annotations__))
    facts.update(state=detail.state.value, run_type=detail.run_type.value)
    return DagRun(
        **facts,
        start_date=detail.started_at,
        end_date=detail.ended_at,
        task_instances=instances,
    )


def _value(stored: Any) -> Any:
    try:
        value = decode(stored)
    except (TypeError, ImportError):  # Only the workers have loaded the DAG file with its class.
        return plain_value(stored)
    # Only the workers have loaded the XCom backend, too.
    return plain_value(stored) if type(value) is Parts else value


def _pull(instances: list[TaskInstance], task_ids: str | Iterable[str], key: str) -> Any:
    """A mapped task gives a list, as several tasks do."""
    if not isinstance(task_ids, str):
        return [_pull(instances, task_id, key) for task_id in task_ids]
    found = [each for each in instances if each.task_id == task_ids]
    if not found:
        known = {each.task_id for each in instances}
        raise NotFoundError(f"The run has no task {task_ids!r}.{suggestion(task_ids, known)}")
    if found[0].map_index == UNMAPPED:
        return found[0].xcoms.get(key)
    return [each.xcoms[key] for each in found if key in each.xcoms]
