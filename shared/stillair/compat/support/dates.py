"""Airflow 2's `utils.dates` and `utils.timezone`, beyond what the SDK has."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import islice, takewhile
from typing import Any

import pendulum
from croniter import croniter
from dateutil.relativedelta import relativedelta

from stillair.schedules.cron import PRESETS
from stillair.sdk import timezone
from stillair.sdk.loading.folder import default_zone

Step = str | timedelta | relativedelta

_LETTERS = {"y": 360 * 86_400, "m": 30 * 86_400, "d": 86_400, "h": 3_600, "M": 60, "s": 1}
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
local_timezone = pendulum.local_timezone
parse_execution_date = timezone.parse


def date_range(
    start_date: datetime, end_date: datetime | None = None, num: int | None = None, delta: Step | None = None
) -> list[datetime]:
    """The first date is the start itself. A negative `num` goes back in time."""
    if not delta:
        return []
    if end_date and (num or start_date > end_date):
        raise ValueError("Give either num, or an end_date that is not before the start_date.")
    zone = start_date.tzinfo or default_zone()
    # A cron is read on the wall clock.
    start = (
        timezone.make_naive(start_date, zone) if start_date.tzinfo and isinstance(delta, str) else start_date
    )
    dates: Iterator[Any] = (
        each if each.tzinfo else timezone.make_aware(each, zone)
        for each in _steps(start, delta, (num or 1) > 0)
    )
    if num:
        return sorted(islice(dates, abs(num)))
    end = end_date or timezone.utcnow()
    last = end if end.tzinfo else timezone.make_aware(end, zone)
    return list(takewhile(lambda date: date <= last, dates))


def _steps(time: datetime, step: Step, forward: bool) -> Iterator[datetime]:
    while True:
        yield time
        if isinstance(step, str):
            cron = croniter(PRESETS.get(step, step), time)
            time = cron.get_next(datetime) if forward else cron.get_prev(datetime)
        else:
            length: Any = abs(step)
            time += length if forward else -length


def round_time(dt: datetime, delta: Step, start_date: datetime | None = None) -> datetime:
    """The nearest of the start and the steps after it. For a cron, its last tick before the start."""
    start = start_date or datetime.min.replace(tzinfo=timezone.utc)
    if isinstance(delta, str):
        tick: datetime = croniter(delta, start).get_prev(datetime)
        return tick
    dt = dt.replace(microsecond=0)
    low, high = 0, 1
    while start + high * delta < dt:
        low, high = high, high * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if start + middle * delta < dt else (low, middle)
    return min((start + high * delta, start + low * delta), key=lambda each: abs(each - dt))


def infer_time_unit(time_seconds_arr: Collection[float]) -> str:
    """The largest unit of which the longest time is more than two."""
    if not time_seconds_arr:
        return "hours"
    return next((unit for unit, size in _UNITS.items() if max(time_seconds_arr) > 2 * size), "seconds")


def scale_time_units(time_seconds_arr: Collection[float], unit: str) -> Collection[float]:
    return [seconds / _UNITS[unit] for seconds in time_seconds_arr]


def datetime_to_nano(datetime: datetime | None) -> int | None:
    return None if datetime is None else int(datetime.timestamp() * 1e9)


def parse_timezone(name: str | int) -> tzinfo:
    return pendulum.timezone(name)


def utc_epoch() -> datetime:
    return datetime.fromtimestamp(0, timezone.utc)


def td_format(td_object: timedelta | float | None) -> str | None:
    """Writes a duration as in "1d:2h:3M:4s". A month is 30 days."""
    if not td_object:
        return None
    left = int(td_object.total_seconds() if isinstance(td_object, timedelta) else td_object)
    parts = []
    for letter, size in _LETTERS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{letter}"] if count else []
    return ":".join(parts) or "<1s"


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    day = timezone.utcnow() - timedelta(days=n)
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
