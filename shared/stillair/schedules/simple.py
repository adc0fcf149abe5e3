"""Timetables with no regular ticks: once, back to back, and on listed dates."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from stillair.documents import as_utc
from stillair.errors import DefinitionError
from stillair.schedules.base import Bounds, PlannedRun, Timetable, run_covering
from stillair.schedules.cron import INSTANT


class OnceTimetable(Timetable):
    """One run, at the start date, unless the DAG has had a scheduled run."""

    has_ticks = False
    periodic = False
    summary = "@once"

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        time = bounds.earliest or now
        return None if last or bounds.ended_before(time) else run_covering(time, time)


class ContinuousTimetable(Timetable):
    """A run as soon as the one before has ended. Ask for the next run only then."""

    active_runs_limit = 1
    has_ticks = False
    periodic = False
    summary = "@continuous"

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        start = max(filter(None, (bounds.earliest, last.run_after if last else None)), default=now)
        end = max(start, now, last.run_after + INSTANT if last else now)
        return None if bounds.ended_before(end) else run_covering(start, end)


class EventsTimetable(Timetable):
    """Runs at each of the listed times. They are sorted whatever `presorted` says.

    A time with no zone is in UTC. Without catchup, the first run is the next event. With
    `restrict_to_events`, a manual run's interval is the latest event at its logical date, or else the first.
    """

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        if not isinstance(event_dates, Iterable):
            raise DefinitionError(f"event_dates is {event_dates!r}. Give a list of datetimes.")
        self.event_dates = sorted({_instant(date) for date in event_dates})
        self.restrict_to_events = bool(restrict_to_events)
        self.description = None if description is None else str(description)

    @property
    def summary(self) -> str:
        count = len(self.event_dates)
        return self.description or f"{count} event{'' if count == 1 else 's'}"

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        floors = (
            last.run_after + INSTANT if last else None,
            bounds.earliest,
            None if bounds.catchup else now,
        )
        position = max((bisect_left(self.event_dates, floor) for floor in floors if floor), default=0)
        if position == len(self.event_dates) or bounds.ended_before(event := self.event_dates[position]):
            return None
        return run_covering(event, event)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        if self.restrict_to_events and self.event_dates:
            time = self.event_dates[max(bisect_right(self.event_dates, time) - 1, 0)]
        return time, time

    def _arguments(self) -> dict[str, Any]:
        return {
            "event_dates": self.event_dates,
            "restrict_to_events": self.restrict_to_events,
            "description": self.description,
        }


def _instant(date: datetime) -> datetime:
    if not isinstance(date, datetime):
        raise DefinitionError(f"event_dates holds {date!r}. Give datetimes only.")
    return as_utc(date if date.tzinfo else date.replace(tzinfo=UTC))
