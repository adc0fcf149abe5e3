"""Sensors that wait for a time.

Those that wait for an instant do so in one step, whatever `poke_interval` is. As in Airflow, a deferred
`TimeSensor` or `DateTimeSensor` keeps its first target and has no `timeout`. Nor has a deferred
`TimeDeltaSensor` with `written_for = 2`.
"""

import math
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from stillair.errors import DefinitionError
from stillair.sdk import airflow2
from stillair.sdk.authoring.values import as_duration, as_time
from stillair.sdk.execution.context import Context, run_time
from stillair.sdk.execution.interrupts import waiting_since
from stillair.sdk.operators.time_branches import WeekDay, WeekDays, zone_of
from stillair.sdk.sensors.base import BaseSensorOperator, DeferrableSensor
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.base import BaseTrigger

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords


class _UntilSensor(DeferrableSensor):
    """A sensor that knows when it will be done, and so leaves out the pokes before then."""

    def __init__(
        self,
        *,
        deferrable: bool = False,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = deferrable or self.deferrable
        self.end_from_trigger = end_from_trigger
        # Of these sensors, only Airflow 3's TimeDeltaSensor gives its trigger a timeout.
        if self.deferrable and (airflow2.has_meaning() or not isinstance(self, TimeDeltaSensor)):
            self.timeout = math.inf
        self._note_trigger_options(trigger_kwargs)

    def _due(self, context: Context) -> datetime:
        raise NotImplementedError

    def _target(self, context: Context) -> datetime:
        due = self._due(context)
        if not self.deferrable:
            return due
        # A deferred sensor keeps its first target, as its trigger would, since "an hour from now" moves.
        return datetime.fromisoformat(self._waiting_instance(context).memo.setdefault("due", due.isoformat()))

    def _airflows_trigger(self, context: Context) -> BaseTrigger:
        # asyncio is slow to import, and few tasks need it.
        from stillair.sdk.triggers.standard import DateTimeTrigger

        return DateTimeTrigger(self._due(context), end_from_trigger=self.end_from_trigger)

    def _airflows_event(self, context: Context) -> datetime:
        return as_time("The time", self._target(context)).in_timezone("UTC")

    def poke(self, context: Context) -> bool:
        return utcnow() >= self._target(context)

    def _next_wait(self, context: Context, left: float) -> float:
        until_due = self._target(context).timestamp() - utcnow().timestamp()
        # A subclass may have more to wait for.
        return min(until_due, left) if until_due > 0 else super()._next_wait(context, left)


class DateTimeSensor(_UntilSensor):
    """Waits until `target_time`, which may be a template."""

    template_fields: Sequence[str] = ("target_time",)

    def __init__(
        self, *, target_time: str | datetime, **kwargs: "Unpack[keywords.ForDateTimeSensor]"
    ) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def _due(self, context: Context) -> datetime:
        return as_time("target_time", self.target_time)


class TimeSensor(_UntilSensor):
    """Waits for a time of the day on which it starts, in the DAG's zone."""

    def __init__(self, *, target_time: time, **kwargs: "Unpack[keywords.ForTimeSensor]") -> None:
        if not isinstance(target_time, time):
            raise DefinitionError(f"target_time is {target_time!r}. Give a datetime.time.")
        super().__init__(**kwargs)
        self.target_time = target_time

    def _due(self, context: Context) -> datetime:
        return self._on_day_of(waiting_since(self._waiting_instance(context)))

    @cached_property
    def target_datetime(self) -> datetime:
        return self._on_day_of(utcnow())

    def _on_day_of(self, moment: datetime) -> datetime:
        zone = self.target_time.tzinfo or zone_of(self)
        target = datetime.combine(moment.astimezone(zone).date(), self.target_time)
        return as_time("target_time", target, zone).in_timezone("UTC")


class TimeDeltaSensor(_UntilSensor):
    """Counts from the end of the run's data interval or, if it has none, from its `run_after`."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(self, *, delta: timedelta, **kwargs: "Unpack[keywords.ForTimeDeltaSensor]") -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _due(self, context: Context) -> datetime:
        start: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return start + self.delta


class WaitSensor(_UntilSensor):
    """Waits for a timedelta, or a number of minutes. It has no timeout."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(
        self, *, time_to_wait: timedelta | int | str, **kwargs: "Unpack[keywords.ForWaitSensor]"
    ) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait
        self.timeout = math.inf

    def _due(self, context: Context) -> datetime:
        wait = self.time_to_wait
        duration = wait if isinstance(wait, timedelta) else timedelta(minutes=float(wait))
        return waiting_since(self._waiting_instance(context)) + as_duration("time_to_wait", duration)


class DateTimeSensorAsync(DateTimeSensor):
    deferrable = True


class TimeSensorAsync(TimeSensor):
    deferrable = True


class TimeDeltaSensorAsync(TimeDeltaSensor):
    deferrable = True


class DayOfWeekSensor(BaseSensorOperator):
    """Waits for a day of the week, in UTC."""

    old_arguments = {"use_task_execution_day": "use_task_logical_date"}

    def __init__(
        self,
        *,
        week_day: WeekDays,
        use_task_logical_date: bool = False,
        **kwargs: "Unpack[keywords.ForDayOfWeekSensor]",
    ) -> None:
        self._days = WeekDay.validate_week_day(week_day)
        super().__init__(**kwargs)  # type: ignore[misc]  # The old name has been replaced by now.
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date

    def poke(self, context: Context) -> bool:
        return (run_time(context) if self.use_task_logical_date else utcnow()).isoweekday() in self._days
