"""The base of every trigger, and the events that one yields."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Hashable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import jinja2
from pydantic import BaseModel, ConfigDict

from stillair.documents import digest
from stillair.engine.states import TaskState
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.serializing import xcom
from stillair.sdk.templating.templates import Templated

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.triggers.shared_streams import SharedStreamProducer

# These triggers must run all the time, since their broker keeps nothing for a subscriber that is away.
MUST_STAY = ("airflow.providers.redis.triggers.redis_await_message.AwaitMessageTrigger",)


class TriggerEvent(BaseModel):
    model_config = ConfigDict(defer_build=True)

    payload: Any = None

    def __init__(self, payload: Any, **kwargs: Any) -> None:
        super().__init__(payload=payload, **kwargs)

    def __repr__(self) -> str:
        return f"TriggerEvent<{self.payload!r}>"


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task without calling its method."""

    task_instance_state: TaskState
    xcoms: dict[str, Any] | None = None

    def __init__(self, *, xcoms: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if "payload" in kwargs:
            raise ValueError(f"A {type(self).__name__} takes no payload. Give xcoms.")
        super().__init__(None, xcoms=xcoms, **kwargs)
        self.payload = self.task_instance_state.value


class TaskSuccessEvent(BaseTaskEndEvent):
    task_instance_state: TaskState = TaskState.SUCCESS


class TaskFailedEvent(BaseTaskEndEvent):
    task_instance_state: TaskState = TaskState.FAILED


class TaskSkippedEvent(BaseTaskEndEvent):
    task_instance_state: TaskState = TaskState.SKIPPED


class BaseTrigger(ABC, LoggingMixin, Templated):
    """Subclasses define `serialize` and `run`. One is built anew, from `serialize`, for each turn."""

    supports_triggerer_queue = True
    # The class has the defaults, since many subclasses do not call this constructor.
    trigger_id: int | None = None
    task_id: str | None = None
    _task_instance: Any = None

    def __init__(self, **kwargs: Any) -> None:
        """Airflow's constructor takes any argument, and subclasses pass it those that they do not use."""
        super().__init__()

    @abstractmethod
    def serialize(self) -> tuple[str, dict[str, Any]]:
        """The dotted path of the class, and the arguments of its constructor."""

    @abstractmethod
    def run(self) -> AsyncIterator[TriggerEvent]:
        """Subclasses define this as an async generator of events."""

    async def cleanup(self) -> None:
        """Called when a task's wait is over, and when a watcher's turn or run is."""

    async def on_kill(self) -> None:
        """Called if the deferred task is cleared or marked."""

    @property
    def task(self) -> Any:
        return getattr(self.task_instance, "task", None)

    @property
    def task_instance(self) -> Any:
        return self._task_instance

    @task_instance.setter
    def task_instance(self, ti: Any) -> None:
        self._task_instance = ti
        # A trigger's own `task_id`, such as that of a job elsewhere, stays.
        self.task_id = self.task_id or getattr(ti, "task_id", None)
        if task := self.task:
            given = getattr(task.start_trigger_args, "trigger_kwargs", None) or {}
            self.template_ext = task.template_ext
            self.template_fields = tuple(
                name for name in task.template_fields if name in given and hasattr(self, name)
            )

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        # Operators import this module.
        from stillair.sdk.authoring.dag import DAG

        return self.task.get_template_env(dag) if self.task else (dag or DAG("trigger")).get_template_env()

    @staticmethod
    def repr(classpath: str, kwargs: dict[str, Any]) -> str:
        return f"<{classpath} {', '.join(f'{name}={value}' for name, value in kwargs.items())}>"

    def __repr__(self) -> str:
        return self.repr(*self.serialize())


class BaseEventTrigger(BaseTrigger):
    """What an `AssetWatcher` can have. Those with one `shared_stream_key` read one stream together."""

    supports_triggerer_queue = False
    # A watcher sets this before it runs the trigger.
    asset_state_store: Any = None

    @staticmethod
    def hash(classpath: str, kwargs: dict[str, Any]) -> int:
        return int(identity_of([classpath, kwargs]), 16) >> 1

    def shared_stream_key(self) -> Hashable | None:
        return None

    @classmethod
    async def open_shared_stream(cls, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
        raise NotImplementedError(f"{cls.__name__} has a shared_stream_key. Define open_shared_stream too.")
        yield

    @classmethod
    def create_shared_stream_producer(cls, kwargs: dict[str, Any]) -> SharedStreamProducer:
        """In place of `open_shared_stream`, for a broker that is to hear once the events are stored."""
        raise NotImplementedError(f"{cls.__name__} has no create_shared_stream_producer.")

    async def filter_shared_stream(self, shared_stream: AsyncIterator[Any]) -> AsyncIterator[TriggerEvent]:
        name = type(self).__name__
        raise NotImplementedError(f"{name} has a shared_stream_key. Define filter_shared_stream too.")
        yield


def identity_of(value: object) -> str:
    """Returns a digest that is the same in every process, whatever the order of a dict or a set."""

    def ordered(each: Any) -> Any:
        if isinstance(each, dict):
            return {"dict": ordered(set(map(identity_of, each.items())))}
        if isinstance(each, set | frozenset):
            return {"set": sorted(map(identity_of, each))}
        return list(map(ordered, each)) if isinstance(each, list | tuple) else xcom.encode("argument", each)

    return digest(json.dumps(ordered(value)), length=16)


@dataclass
class StartTriggerArgs:
    """What a task with `start_from_trigger` defers on, in place of calling `execute`."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None
