"""Timetables that start a run at each tick, for the period that the tick ends."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from stillair.schedules.base import Bounds, NoMoreTicksError, PlannedRun, Timetable, run_covering
from stillair.schedules.cron import PRESETS, Cron, ZoneLike
from stillair.schedules.deltas import Delta, checked_step, describe, latest_boundary, shift


class _DataIntervalTimetable(Timetable):
    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        floors = [self._first_start(bounds.earliest)] if bounds.earliest else []
        if last:
            floors.append(self._start_around(last.run_after))
        if not bounds.catchup:
            floors.append(self._latest_complete_start(bounds.earliest, now))
        if not floors:
            return None
        start = max(floors)
        # Another timetable's last run may already have this logical date.
        if last and start == last.logical_date:
            start = self._end_of(start)
        return None if bounds.ended_before(start) else run_covering(start, self._end_of(start))

    def _first_start(self, earliest: datetime) -> datetime:
        return earliest

    def _start_around(self, time: datetime) -> datetime:
        return time

    def _latest_complete_start(self, earliest: datetime | None, now: datetime) -> datetime:
        raise NotImplementedError

    def _end_of(self, start: datetime) -> datetime:
        raise NotImplementedError


class CronDataIntervalTimetable(_DataIntervalTimetable):
    """Each run covers the time between two ticks. `expression` is what `airflow.sdk` calls `cron`.

    Without catchup, the first run is for the latest complete interval. A manual run gets the last one that is
    complete at its logical date.
    """

    def __init__(
        self, cron: str | None = None, timezone: ZoneLike | None = None, *, expression: str | None = None
    ) -> None:
        self._cron = Cron(expression if cron is None else cron, timezone)
        self.expression = self._cron.expression
        self.timezone = self._cron.zone.tzinfo

    @property
    def summary(self) -> str:
        return PRESETS.get(self.expression, self.expression)

    @property
    def caption(self) -> str:
        return f"intervals of {self._cron}"

    def _first_start(self, earliest: datetime) -> datetime:
        return self._cron.at_or_after(earliest)

    def _start_around(self, time: datetime) -> datetime:
        with suppress(NoMoreTicksError):
            return self._cron.at_or_before(time)
        return self._cron.after(time)

    def _latest_complete_start(self, earliest: datetime | None, now: datetime) -> datetime:
        current = self._start_around(now)
        with suppress(NoMoreTicksError):
            return self._cron.before(current)
        return current

    def _end_of(self, start: datetime) -> datetime:
        return self._cron.after(start)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        end = self._cron.at_or_before(time)
        return self._cron.before(end), end

    def _arguments(self) -> dict[str, Any]:
        return {"cron": self.expression, "timezone": self._cron.zone.stored}


class DeltaDataIntervalTimetable(_DataIntervalTimetable):
    """Each run covers `delta`, from where the run before ended.

    Without catchup, the first run is for the latest complete interval, counted from 1970. Months and years
    count from `start_date`, or end now if there is none. A manual run gets the `delta` up to its logical
    date.
    """

    def __init__(self, delta: Delta) -> None:
        self.delta = checked_step(delta)

    @property
    def summary(self) -> str:
        return str(self.delta)

    @property
    def caption(self) -> str:
        return f"intervals of {describe(self.delta)}"

    def _latest_complete_start(self, earliest: datetime | None, now: datetime) -> datetime:
        return shift(latest_boundary(self.delta, earliest, now), -self.delta)

    def _end_of(self, start: datetime) -> datetime:
        return shift(start, self.delta)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        return shift(time, -self.delta), time

    def _arguments(self) -> dict[str, Any]:
        return {"delta": self.delta}
