"""Lengths of time. They are applied in UTC, whatever the DAG's zone, as Airflow does."""

from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from stillair.errors import DefinitionError

Delta = timedelta | relativedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A short month pulls the 31st back for good. After this many steps, each month has had its turn.
_STEPS_TO_SETTLE = 48
# What a relativedelta does depends on the date, so it is tried at both ends of every kind of month.
_TRIALS = [
    datetime(year, month, 1, tzinfo=UTC) - timedelta(seconds=seconds)
    for year in (2023, 2024)
    for month in range(1, 13)
    for seconds in (0, 1)
]


def checked_step(delta: Delta) -> Delta:
    """The time between two runs."""
    step = _plain("delta", delta)
    try:
        advances = all(time < shift(time, step) < shift(shift(time, step), step) for time in _TRIALS)
    except OverflowError as error:
        raise DefinitionError(f"The delta {delta!r} leaves the calendar. Use a shorter one.") from error
    if not advances:
        raise DefinitionError(
            f"The delta {delta!r} does not always move time forward. "
            "Use a positive length, such as timedelta(hours=1) or relativedelta(months=1)."
        )
    return step


def checked_interval(interval: Delta) -> Delta:
    """The length of the data interval that ends at a trigger."""
    length = _plain("interval", interval)
    try:
        is_negative = all(shift(time, -length) > time for time in _TRIALS)
    except OverflowError as error:
        raise DefinitionError(f"The interval {interval!r} leaves the calendar. Use a shorter one.") from error
    if is_negative:
        raise DefinitionError(
            f"The interval {interval!r} is negative. Make it zero or more: it counts back from the run."
        )
    return length


def shift(time: datetime, delta: Delta) -> datetime:
    """`time + delta`, with one kind of error for both kinds of delta."""
    try:
        return time + delta
    except ValueError as error:
        raise OverflowError(str(error)) from error


def latest_boundary(step: Delta, origin: datetime | None, now: datetime) -> datetime:
    """Where the current period began. Months count from `origin`, fixed lengths from 1970."""
    if isinstance(step, relativedelta) and (step.years or step.months):
        return _latest_calendar_boundary(step, origin or now, now)
    length = _fixed_length(step)
    return now - (now - _EPOCH) % length if length else now


def _latest_calendar_boundary(step: relativedelta, origin: datetime, now: datetime) -> datetime:
    """Whole months are leapt over. A step that mixes months and days has no shortcut."""
    can_leap = not (_fixed_length(step) or step.weekday or step.leapdays)
    boundary, steps = origin, 0
    while boundary < (following := shift(boundary, step)) <= now:
        boundary, steps = following, steps + 1
        if can_leap and steps == _STEPS_TO_SETTLE:
            months_left = (now.year - boundary.year) * 12 + now.month - boundary.month
            boundary = shift(boundary, step * max(months_left // (step.years * 12 + step.months) - 1, 0))
    return boundary


def _fixed_length(step: Delta) -> timedelta:
    if isinstance(step, timedelta):
        return step
    return timedelta(step.days, step.seconds, step.microseconds, minutes=step.minutes, hours=step.hours)


def describe(delta: Delta) -> str:
    return str(delta).removesuffix(", 0:00:00")


def _plain(name: str, delta: Delta) -> Delta:
    if isinstance(delta, relativedelta) or type(delta) is timedelta:
        return delta
    if isinstance(delta, timedelta):
        # pendulum's durations are timedeltas that do calendar arithmetic, which serializing would lose.
        return timedelta(seconds=delta.total_seconds())
    raise DefinitionError(f"The {name} is {delta!r}. Give a timedelta or a relativedelta.")
