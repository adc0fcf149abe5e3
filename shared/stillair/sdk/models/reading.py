"""How runs and task instances read the stack, and what stands in for it in a team's unit test."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

from stillair.documents import Payload
from stillair.engine import xcom_lines
from stillair.engine.instances import split_name
from stillair.engine.tries import TaskServices
from stillair.sdk.authoring.values import as_utc_time
from stillair.sdk.connections.secrets import installed
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.unavailable import unavailable

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator


ONLY_IN_A_TASK = (
    "Runs and task instances can be read only while a task or a callback runs. "
    "Move this code into a task or, outside the stack, use the `stillair` commands."
)
READ_ONLY = (
    "A task cannot change a run or a task instance. Raise AirflowSkipException or AirflowFailException to "
    "end this task, or clear and mark through the REST API or the `stillair` commands."
)

# Unit tests' XComs by run, instance and key. They outlast a test, as those in Airflow's database do.
_xcoms: dict[tuple[str, str], dict[str, dict[str, bytes]]] = defaultdict(dict)


def services_if_any() -> TaskServices | None:
    """Returns None outside a task, and under a context that a unit test made up."""
    from stillair.sdk.execution.context import get_current_context

    try:
        services: TaskServices = vars(get_current_context()["dag_run"])["services"]
    except (RuntimeError, KeyError, TypeError):
        return None
    return services


def current_services() -> TaskServices:
    if services := services_if_any():
        return services
    raise AirflowFailException(ONLY_IN_A_TASK)


def stored(path: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """An attribute that is taken from another when it is first read, unless it has been assigned."""
    return cached_property(lambda owner: convert(attrgetter(path)(owner)))


def stored_time(path: str) -> Any:
    return stored(path, lambda time: as_utc_time(path, time))


def forget(owner: object, *names: str) -> None:
    for name in names:
        vars(owner).pop(name, None)


def read_only(name: str) -> Any:
    return unavailable(name, READ_ONLY)


class NoStack:
    """Stands for a try's services. It has no runs, instances or events, and keeps XComs in the process."""

    def _nothing(self, *args: object) -> None:
        # At the top of a DAG file there is a stack, so to answer "none" there could be wrong.
        if installed.backend:
            raise AirflowFailException(ONLY_IN_A_TASK)

    def _none(self, *args: object) -> list[Any]:
        self._nothing()
        return []

    previous_run = previous_instance = prior_output = find_asset = _nothing
    runs = instance_states = triggering_events = past_events = _none

    def log_url(self, *args: object) -> str:
        return ""

    def keep_xcom(self, dag_id: str, run_id: str, instance: str, key: str, text: bytes) -> None:
        _xcoms[dag_id, run_id].setdefault(instance, {})[key] = text

    def outputs(self, dag_id: str, run_id: str, instances: list[str]) -> dict[str, Payload]:
        kept = _xcoms[dag_id, run_id]
        return {
            name: Payload(text=xcom_lines.join(kept[name]).decode()) for name in instances if name in kept
        }

    def mapped_outputs(self, dag_id: str, run_id: str, task_id: str) -> dict[str, Payload]:
        names = [name for name in _xcoms[dag_id, run_id] if split_name(name)[0] == task_id]
        return self.outputs(dag_id, run_id, names)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else AirflowFailException(ONLY_IN_A_TASK)


def new_run() -> dict[str, Any]:
    """What a run has where it is given nothing."""
    unset = "run_type run_after logical_date data_interval_start data_interval_end partition_key "
    unset += "partition_date state queued_at start_date end_date note triggering_user_name triggered_by"
    return dict.fromkeys(unset.split()) | {"services": NoStack(), "conf": {}, "clear_number": 0}


def new_instance(task: BaseOperator) -> dict[str, Any]:
    """What an instance has before its first try."""
    unset = ("run_id", "state", "queued_dttm", "start_date", "end_date", "rendered_map_index")
    shared = ("pool", "pool_slots", "queue", "operator_name", "task_display_name")
    return {
        **dict.fromkeys(unset),
        **{name: getattr(task, name) for name in shared},
        "services": NoStack(),
        "try_number": 0,
        "max_tries": task.retries,
        "priority_weight": task.priority_weight,
        "hostname": "",
    }
