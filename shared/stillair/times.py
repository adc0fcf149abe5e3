"""Times as Stillair keeps them, and as people write them."""

from datetime import UTC, datetime, timedelta

from stillair.limits import shorten


def as_utc(time: datetime) -> datetime:
    """A plain UTC datetime. Subclasses such as pendulum's do arithmetic differently."""
    utc = datetime.astimezone(time, UTC)
    return datetime(utc.year, utc.month, utc.day, utc.hour, utc.minute, utc.second, utc.microsecond, UTC)


def as_minute(time: datetime) -> str:
    return f"{as_utc(time):%Y-%m-%d %H:%M} UTC"


def as_duration(time: timedelta) -> str:
    seconds = max(0, int(time.total_seconds()))
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 7200 else f"{seconds // 3600} h"


def parse_time(text: object) -> datetime:
    """An ISO 8601 date or time. With no offset it is in UTC, as in Airflow."""
    try:
        time = text if isinstance(text, datetime) else datetime.fromisoformat(str(text).strip())
        return as_utc(time if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        shown = shorten(repr(text), 60)
        raise ValueError(f"{shown} is not an ISO 8601 time such as 2026-03-01T05:00:00+00:00") from None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None
