"""The bases of all sensors, and PythonSensor, whose poke is a function."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from stillair.documents import digest
from stillair.engine.tries import HANDED_OVER
from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mixins import is_running
from stillair.sdk.authoring.values import as_duration
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.sdk.execution.interrupts import pause, waiting_since
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.operators.branching import Skipping
from stillair.sdk.operators.python import FunctionOperator
from stillair.sdk.serializing import xcom
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance
    from stillair.sdk.triggers.base import BaseTrigger
    from stillair.sdk.typed import keywords

Sensor = TypeVar("Sensor", bound="type[BaseSensorOperator]")

DEFAULT_TIMEOUT = timedelta(days=7)
# Past this many doublings a wait is longer than any timeout.
_MOST_DOUBLINGS = 40
# Under this key the try's memo holds the attributes that pokes have changed.
SENSOR_DATA = "sensor_data"


@dataclass
class PokeReturnValue:
    is_done: bool
    xcom_value: Any = None

    def __bool__(self) -> bool:
        return bool(self.is_done)


class BaseSensorOperator(BaseOperator, Skipping):
    """Subclasses define `poke`, which is called until its result is true.

    `timeout` counts from the start of the try in poke mode, and from the start of the first try in reschedule
    mode. It fails the task with no retry. With `soft_fail`, a timeout or an `AirflowFailException` skips the
    task. With `silent_fail`, an ordinary exception counts as false, and with `never_fail` any exception skips
    the task. `exponential_backoff` about doubles each wait, up to `max_wait`.

    A poking sensor whose worker runs out of time goes on in another, where `pre_execute` and `execute` start
    again. Its XComs carry over. So does what its pokes kept on `self`, if an XCom could hold that and it has
    no secret.
    """

    valid_modes: tuple[str, ...] = ("poke", "reschedule")
    # The sensors that take a `deferrable` argument set this, which puts them in reschedule mode.
    deferrable = False

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Unpack[keywords.ForBaseSensorOperator],
    ) -> None:
        if mode not in self.valid_modes:
            raise DefinitionError(
                f"The sensor's mode is {mode!r}. Give {' or '.join(map(repr, self.valid_modes))}."
            )
        if soft_fail and never_fail:
            raise DefinitionError("The sensor has both soft_fail and never_fail. Remove one.")
        super().__init__(**kwargs)
        self.poke_interval = as_duration("poke_interval", poke_interval).total_seconds()
        self.timeout = as_duration("timeout", DEFAULT_TIMEOUT if timeout is None else timeout).total_seconds()
        self.soft_fail = soft_fail
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.max_wait = as_duration("max_wait", max_wait) if max_wait else None
        self.silent_fail = silent_fail
        self.never_fail = never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule" or self.deferrable

    def poke(self, context: Context) -> bool | PokeReturnValue:
        raise NotImplementedError(f"{self.task_type} has no poke(self, context) method. Define one.")

    @cached_property
    def _unit_test_ti(self) -> Any:
        """In a team's unit test, this stands in for all that waiting needs of a task instance."""

        def sleep(seconds: float) -> bool:
            time.sleep(seconds)
            return True

        return SimpleNamespace(
            task=self,
            dag_id=self.dag_id,
            task_id=self.task_id,
            run_id="",
            map_index=-1,
            memo={},
            request=SimpleNamespace(first_started_at=None),
            services=SimpleNamespace(sleep=sleep),
        )

    def _waiting_instance(self, context: Context) -> Any:
        return context["ti"] if is_running(context.get("ti")) else self._unit_test_ti

    def execute(self, context: Context) -> Any:
        vars(self).pop("_unit_test_ti", None)
        ti = self._waiting_instance(context)
        this_try = waiting_since(ti)
        # A rescheduled sensor's timeout runs on through its retries.
        started = (ti.request.first_started_at if self.reschedule else None) or this_try
        # Only a sensor that holds a worker between pokes can outlast it.
        state = SensorState(self, ti) if is_running(context.get("ti")) and not self.reschedule else None
        while not (result := self._poke_once(context)):
            left = self.timeout - (utcnow() - started).total_seconds()
            if left <= 0:
                message = f"The sensor's timeout of {self.timeout:g} s has passed."
                raise AirflowSkipException(message) if self.soft_fail else AirflowSensorTimeout(message)
            ti.memo["pokes"] = ti.memo.get("pokes", 0) + 1
            with state.saved_if_worker_ends() if state else nullcontext():
                pause(ti, self._next_wait(context, left), frees_worker=self.reschedule)
        return result.xcom_value if isinstance(result, PokeReturnValue) else None

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except AirflowException as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(one_line(error)) from error
            if isinstance(error, TaskDeferralTimeout):
                raise AirflowSensorTimeout("The sensor's trigger did not fire within its timeout.") from error
            raise

    def _note_trigger_options(self, trigger_kwargs: object) -> None:
        """`start_from_trigger` and `end_from_trigger` only say where a deferred sensor's code runs."""
        if trigger_kwargs:
            warn_ignored("The task argument 'trigger_kwargs' has no effect.", self.dag_id_if_any)

    def _poke_once(self, context: Context) -> bool | PokeReturnValue:
        try:
            return self.poke(context)
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException) as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(one_line(error)) from error
            raise
        except Exception as error:
            if self.silent_fail:
                self.log.warning("The poke failed, and counts as false: %s", one_line(error))
                return False
            if self.never_fail:
                raise AirflowSkipException(one_line(error)) from error
            raise

    def _next_wait(self, context: Context, left: float) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        ti = self._waiting_instance(context)
        pokes = ti.memo["pokes"]
        least = max(int(self.poke_interval * 2 ** min(pokes - 2, _MOST_DOUBLINGS)), 1)
        # The waits are spread out, so that sensors which started together do not stay in step.
        spread = int(digest(ti.dag_id, ti.run_id, ti.task_id, str(ti.map_index), str(pokes)), 16) % least
        return min(least + spread, left, self.max_wait.total_seconds() if self.max_wait else left)


class DeferrableSensor(BaseSensorOperator):
    """A standard sensor that defers in Airflow. In a try it is rescheduled instead, which costs less."""

    end_from_trigger = False
    # This is true where Airflow's sensor pokes once, and defers only if that poke is false.
    _pokes_first = False

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not is_running(context.get("ti")):
            if self._pokes_first and self.poke(context):
                return None
            timeout = timedelta(seconds=self.timeout) if math.isfinite(self.timeout) else None
            self.defer(
                trigger=self._airflows_trigger(context), method_name="execute_complete", timeout=timeout
            )
        result = super().execute(context)
        if self.end_from_trigger or (self._pokes_first and "pokes" not in context["ti"].memo):
            return result
        return self.resume_execution("execute_complete", {"event": self._airflows_event(context)}, context)

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        """With `deferrable`, this is called when the wait is over."""

    def _airflows_trigger(self, context: Context) -> BaseTrigger:
        raise NotImplementedError

    def _airflows_event(self, context: Context) -> Any:
        """The payload that the sensor's trigger would give in Airflow."""
        raise NotImplementedError


def poke_mode_only(cls: Sensor) -> Sensor:
    """Forbids reschedule mode to a sensor class that keeps state between pokes."""
    if not issubclass(cls, BaseSensorOperator):
        raise DefinitionError(f"@poke_mode_only is for sensor classes, and {cls!r} is not one.")
    cls.valid_modes = ("poke",)
    return cls


class SensorState:
    """Carries what the pokes have changed to the next worker, which starts `execute` again."""

    def __init__(self, sensor: BaseOperator, ti: TaskInstance) -> None:
        """Make this just before the first poke."""
        self._sensor, self._ti = sensor, ti
        self._set_up = _set_up_by_own_code(sensor, ti)
        # A poke may change a list or a dict in place, which only a copy from before it can show.
        self._at_first = {} if self._set_up else _data_of(sensor)
        vars(sensor).update(xcom.decode(ti.memo.pop(SENSOR_DATA, {})))

    @contextmanager
    def saved_if_worker_ends(self) -> Iterator[None]:
        try:
            yield
        except AirflowRescheduleException:
            if HANDED_OVER not in self._ti.memo:
                raise
            if self._set_up:
                raise AirflowFailException(
                    f"The sensor {self._ti.task_id} has outlasted its worker. Going on in another would run "
                    f"its execute() again, which set self.{self._set_up[0]} and so may start a job twice. "
                    "Start the job in a task of its own, or route the sensor to a Fargate queue."
                ) from None
            self._ti.memo[SENSOR_DATA] = {
                name: json.loads(text)
                for name, text in _data_of(self._sensor).items()
                if text != self._at_first.get(name) and _can_be_carried(text)
            }
            raise


def _data_of(sensor: BaseOperator) -> dict[str, bytes]:
    """The attributes that an XCom could hold. What a cached property gives, like a client, is made again."""
    data = {}
    for name, value in vars(sensor).items():
        if not isinstance(getattr(type(sensor), name, None), cached_property):
            with suppress(Exception):
                data[name] = xcom.dump(name, value)
    return data


def _can_be_carried(text: bytes) -> bool:
    with suppress(Exception):
        xcom.load(text)
        return not secrets.known_in(text.decode())
    return False


def _set_up_by_own_code(sensor: BaseOperator, ti: TaskInstance) -> list[str]:
    """The attributes, like a job's id, that a team's own `execute` set. Providers' sensors start no job."""
    if type(sensor).execute.__module__.startswith(("stillair.", "airflow.")):
        return []
    return [
        name
        for name, value in vars(sensor).items()
        if type(value) in (str, int, dict, list) and value and value is not ti.task_before_execute.get(name)
    ]


class PythonSensor(BaseSensorOperator, FunctionOperator):
    """Calls `python_callable` until it returns something true, or a `PokeReturnValue` that is done."""

    if TYPE_CHECKING:
        # The constructor that it inherits knows only of its first base's arguments.
        def __init__(self, **kwargs: Unpack[keywords.ForPythonSensor]) -> None: ...

    def poke(self, context: Context) -> PokeReturnValue:
        result = finish(self.python_callable(*self.op_args, **self.keywords_in(context)), context)
        return result if isinstance(result, PokeReturnValue) else PokeReturnValue(bool(result))
