"""What the records share: the running try's way to the stack, and attributes that are read late."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any

from stillair.engine.tries import TaskServices
from stillair.sdk.authoring.values import as_utc_time
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.unavailable import unavailable

ONLY_IN_A_TASK = (
    "Runs and task instances can be read only while a task or a callback runs. "
    "Move this code into a task or, outside the stack, use the `stillair` commands."
)
READ_ONLY = (
    "A task cannot change a run or a task instance. Raise AirflowSkipException or AirflowFailException to "
    "end this task, or clear and mark through the REST API or the `stillair` commands."
)


def services_if_any() -> TaskServices | None:
    """None outside a task, and under a context that a unit test made up."""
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
