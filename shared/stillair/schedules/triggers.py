"""Timetables that start a run at each tick, for the moment of that tick."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from stillair.errors import DefinitionError
from stillair.schedules.base import Bounds, NoMoreTicksError, PlannedRun, Timetable, run_covering
from stillair.schedules.cron import PRESETS, Cron, ZoneLike
from stillair.schedules.deltas import Delta, checked_interval, checked_step, describe, shift

_SHORTEST_GRACE = timedelta(minutes=5)


class _TriggerTimetable(Timetable):
    def __init__(self, interval: Delta) -> None:
        self.interval = checked_interval(interval)

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        tick = self._next_tick(last, bounds, now)
        return None if bounds.ended_before(tick) else self._run_at(tick)

    def _next_tick(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> datetime:
        raise NotImplementedError

    def _run_at(self, tick: datetime) -> PlannedRun:
        return run_covering(*self._interval_at(tick))

    def _earliest_for(self, logical_date: datetime) -> datetime:
        return shift(logical_date, self.interval)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        return shift(time, -self.interval), time


class DeltaTriggerTimetable(_TriggerTimetable):
    """Runs `delta` after the run before. `DAG(schedule=timedelta(...))` means this.

    Without catchup, the first run is now. The data interval is the `interval` up to each run.
    """

    def __init__(self, delta: Delta, *, interval: Delta = timedelta(0)) -> None:
        super().__init__(interval)
        self.delta = checked_step(delta)

    @property
    def summary(self) -> str:
        return str(self.delta)

    @property
    def caption(self) -> str:
        return f"every {describe(self.delta)}"

    def _next_tick(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> datetime:
        floors = (
            shift(last.run_after, self.delta) if last else None,
            bounds.earliest,
            None if bounds.catchup else now,
        )
        return max(filter(None, floors), default=now)

    def _arguments(self) -> dict[str, Any]:
        return {"delta": self.delta, "interval": self.interval}


class CronTriggerTimetable(_TriggerTimetable):
    """Runs at each tick of a cron. `DAG(schedule="0 6 * * *")` means this.

    `expression` is what `airflow.sdk` calls `cron`.

    A cron has five fields, then optional seconds and year. `L` (last day), `15W` (nearest weekday), `4#2`
    (second Thursday) and `L5` (last Friday) work, and a random field (`R`) is refused. When plain day and
    weekday fields are both set, either may match. The presets are `@hourly`, `@daily` or `@midnight`,
    `@weekly` (Sunday), `@monthly`, `@quarterly`, and `@yearly` or `@annually`.

    The data interval is the `interval` up to the tick, or up to a manual run's logical date. It cannot be
    negative, and a scheduled run's logical date is its start.

    A new DAG with no `start_date` runs the latest tick only if that is recent: within a tenth of the time to
    the next one, or five minutes if that is longer. `run_immediately=True` makes it always count, and a
    timedelta sets the limit. That has no effect on a DAG with a `start_date`.
    """

    def __init__(
        self,
        cron: str | None = None,
        timezone: ZoneLike | None = None,
        *,
        interval: Delta = timedelta(0),
        run_immediately: bool | timedelta = False,
        expression: str | None = None,
    ) -> None:
        super().__init__(interval)
        self._cron = Cron(expression if cron is None else cron, timezone)
        self.expression = self._cron.expression
        self.timezone = self._cron.zone.tzinfo
        if not isinstance(run_immediately, bool | timedelta):
            raise DefinitionError(f"run_immediately is {run_immediately!r}. Give True, False or a timedelta.")
        self.run_immediately = run_immediately

    @property
    def summary(self) -> str:
        return PRESETS.get(self.expression, self.expression)

    @property
    def caption(self) -> str:
        return str(self._cron)

    def _next_tick(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> datetime:
        floors = []
        if last:
            floors.append(self._cron.after(last.run_after))
        if bounds.earliest:
            floors.append(self._cron.at_or_after(bounds.earliest))
        if not floors:
            return self._first_tick(now)
        if not bounds.catchup and max(floors) < now:
            return self._cron.at_or_before(now)
        return max(floors)

    def _first_tick(self, now: datetime) -> datetime:
        """With no start date, choose the tick just passed if it is recent enough, and else the next one."""
        with suppress(NoMoreTicksError):
            passed = self._cron.at_or_before(now)
            if self.run_immediately is True or now - passed <= self._grace(passed):
                return passed
        return self._cron.after(now)

    def _grace(self, tick: datetime) -> timedelta:
        if isinstance(self.run_immediately, timedelta):
            return self.run_immediately
        return max((self._cron.after(tick) - tick) / 10, _SHORTEST_GRACE)

    def _arguments(self) -> dict[str, Any]:
        return {
            "cron": self.expression,
            "timezone": self._cron.zone.stored,
            "interval": self.interval,
            "run_immediately": self.run_immediately,
        }


class MultipleCronTriggerTimetable(Timetable):
    """Runs at the ticks of several crons, once where they coincide."""

    def __init__(
        self,
        *crons: str,
        timezone: ZoneLike,
        interval: Delta = timedelta(0),
        run_immediately: bool | timedelta = False,
    ) -> None:
        if not crons:
            raise DefinitionError(
                "MultipleCronTriggerTimetable has no cron expression. Give it at least one."
            )
        self.timetables = [
            CronTriggerTimetable(cron, timezone, interval=interval, run_immediately=run_immediately)
            for cron in crons
        ]

    @property
    def summary(self) -> str:
        return ", ".join(part.summary for part in self.timetables)

    @property
    def caption(self) -> str:
        return f"{'; '.join(part.expression for part in self.timetables)} ({self.timetables[0].timezone})"

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        offered = filter(None, (part.next_run(last, bounds, now) for part in self.timetables))
        runs = sorted(offered, key=lambda run: run.run_after)
        past = [run for run in runs if run.run_after <= now]
        if past and not bounds.catchup:
            return past[-1]
        return runs[0] if runs else None

    def _earliest_for(self, logical_date: datetime) -> datetime:
        return self.timetables[0]._earliest_for(logical_date)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        return self.timetables[0].manual_interval(time)

    def _arguments(self) -> dict[str, Any]:
        shared = self.timetables[0]._arguments()
        del shared["cron"]
        return {"crons": [part.expression for part in self.timetables], **shared}
