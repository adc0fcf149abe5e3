"""Checks and conversions for the values that DAG authors pass."""

import json
import re
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

import pendulum
from dateutil.tz import tzfile

from stillair import limits
from stillair.errors import DefinitionError
from stillair.sdk.loading.folder import default_zone

LONGEST_DURATION = timedelta(days=36_500)
_WORD = re.compile(r"\w+")


class Unset(Enum):
    """No value was given, where None is a value."""

    NOTSET = "NOTSET"


NOTSET = Unset.NOTSET


def checked_id(what: str, value: object, punctuation: str = "-._") -> str:
    if not (isinstance(value, str) and value) or _WORD.sub("", value).strip(punctuation):
        raise DefinitionError(
            f"The {what} {limits.shorten(repr(value), 80)} is not usable. "
            f"Give text made of letters, digits and any of {' '.join(punctuation)}"
        )
    return value


def checked_count(what: str, value: object, least: int) -> int:
    """Digits count as a number, since settings often come from variables."""
    number = int(value) if isinstance(value, str) and value.isdecimal() else value
    if not isinstance(number, int) or number < least:
        raise DefinitionError(f"{what} is {value!r}. Give a whole number of {least} or more.")
    return int(number)


def as_duration(what: str, value: object) -> timedelta:
    """One too long to add to a date means "never", which a century is as good as."""
    duration = value
    if isinstance(value, int | float) and value >= 0:
        duration = timedelta(seconds=min(value, LONGEST_DURATION.total_seconds()))
    if not isinstance(duration, timedelta) or duration < timedelta(0):
        raise DefinitionError(f"{what} is {value!r}. Give a timedelta that is not negative.")
    return min(duration, LONGEST_DURATION)


def as_time(what: str, value: object, zone: Any = None) -> pendulum.DateTime:
    """A time that names no zone of its own is read in `zone`, or else in the default one."""
    zone = zone or default_zone()
    time = pendulum.parse(value, tz=zone) if isinstance(value, str) else value
    if not isinstance(time, datetime):
        raise DefinitionError(f"{what} is {value!r}. Give a datetime.")
    file = vars(time.tzinfo)["_filename"] if isinstance(time.tzinfo, tzfile) else ""
    # pendulum would keep only the offset of a dateutil zone, and lose its clock changes.
    if file and (name := file.rpartition("zoneinfo/")[2]) in pendulum.timezones():
        return pendulum.instance(time).in_timezone(name)
    return pendulum.instance(time, tz=zone)


def as_utc_time(what: str, value: object, zone: Any = None) -> pendulum.DateTime | None:
    return None if value is None else as_time(what, value, zone).in_timezone("UTC")


def is_several(value: object) -> bool:
    return isinstance(value, Collection | Iterator) and not isinstance(value, str | bytes)


def as_list(value: Any) -> list[Any]:
    """One thing, several or None, as a list."""
    if value is None:
        return []
    return list(value) if is_several(value) else [value]


def as_json(what: str, value: object, max_bytes: int) -> Any:
    """A copy that holds JSON's own types only."""
    try:
        copy = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise DefinitionError(
            f"The {what} is not JSON ({error}). Use text, numbers, booleans, None, lists and dicts."
        ) from None
    limits.check_json(what, copy, max_bytes)
    return copy
