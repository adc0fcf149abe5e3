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
    """Subclasses define `serialize` and `run`. One is built anew, from `serialize`, for each turn.

    For a deferred task:

    - The end of a turn cancels nothing, and runs no `finally` block and nothing after the first `yield`.
      `cleanup` is called once, when the wait is over.
    - A clear, a mark or the run's timeout first calls `on_kill` and `cleanup`, for up to 30 s each.
      `execution_timeout` calls `on_kill` too.
    - Sleeps under 1 s are waited out in the worker, for 3 s a turn, and the next turn is 5 s later. A slow
      call keeps its turn for up to 10 minutes.
    - A count of attempts in a local reaches its limit on time if that limit is one of the trigger's
      arguments, and otherwise up to twice as late.
    - A trigger whose locals differ in each turn is late but not stuck. Its 5th, 9th, 17th and such turns keep
      their worker, for a sleep under 5 minutes or for as long as its timeout arguments.
    - A broker's message is acknowledged only once the task's method has had it. If the worker dies, the
      message comes again or the retry has it, and at worst both. Redis's pub/sub keeps its worker.
    - The arguments can be whatever an XCom can, and are stored with the task. Log lines that only repeat the
      turn before are left out, but Glue's `verbose=True` forwards its whole log in each turn.
    """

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
    """What an `AssetWatcher` can have. Those with one `shared_stream_key` read one stream together.

    There each message goes to every filter before the next is read, so a filter that fails holds up the
    others. If a worker dies, a message is:

    - in exactly one event, if the trigger deletes it from SQS, commits it through the Kafka provider's hook
      or acknowledges it to Pub/Sub or Service Bus before it yields. So is a file of `FileDeleteTrigger` or
      `DirectoryFileDeleteTrigger`;
    - in at least one, if the trigger acknowledges after the `yield` or several at once, shares its stream, or
      is `KinesisTrigger`, or if the event has over about 90 messages;
    - lost, if the trigger takes it for good in another way before it yields, as with `BLPOP`, or sleeps twice
      before it yields. The end of a turn can lose it too.

    A message that comes again is known by its broker's id for 14 days, and is only acknowledged. So rewinding
    a consumer repeats no events: use `stillair events replay`. A trigger that never acknowledges gives an
    event for each delivery, as in Airflow.
    """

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
