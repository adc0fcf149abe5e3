"""`airflow.sdk.timezone`. The default zone is that of `core.default_timezone`."""

import datetime as dt
from typing import Any

import pendulum

from stillair.sdk.authoring.values import as_time
from stillair.sdk.loading.folder import default_zone

utc = pendulum.UTC


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def datetime(*args: Any, **kwargs: Any) -> dt.datetime:
    return dt.datetime(*args, **{"tzinfo": default_zone(), **kwargs})


def is_localized(value: dt.datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: dt.datetime) -> bool:
    return not is_localized(value)


def make_aware(value: dt.datetime | None, timezone: dt.tzinfo | None = None) -> dt.datetime | None:
    if value and is_localized(value):
        raise ValueError(f"{value} has a zone already. Use astimezone() to convert it.")
    # A repeated reading means its second occurrence.
    return value and value.replace(tzinfo=timezone or default_zone(), fold=1)


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"{value} has no zone to remove.")
    local = value.astimezone(timezone or default_zone())
    return dt.datetime.combine(local.date(), local.time())


def coerce_datetime(v: dt.datetime | None, tz: dt.tzinfo | None = None) -> pendulum.DateTime | None:
    return None if v is None else as_time("The time", v, tz)


def convert_to_utc(value: dt.datetime | None) -> pendulum.DateTime | None:
    return None if value is None else as_time("The time", value).in_timezone(utc)


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> Any:
    return pendulum.parse(string, tz=timezone or default_zone(), strict=strict)


def from_timestamp(timestamp: float, tz: Any = utc) -> pendulum.DateTime:
    return pendulum.from_timestamp(timestamp, tz)
