"""Checks and conversions for the values that DAG authors pass."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from enum import Enum, StrEnum
from typing import Any, TypeVar

import pendulum
from dateutil.tz import tzfile

from stillair import limits
from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError
from stillair.names import TASK_QUEUE_PATTERN
from stillair.sdk.loading.folder import default_zone

LONGEST_DURATION = timedelta(days=36_500)
_WORD = re.compile(r"\w+")
_OLD_RULE_NAMES = {
    "none_failed_or_skipped": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
    "dummy": TriggerRule.ALWAYS,
}
Kind = TypeVar("Kind", bound=Enum)


class Unset(Enum):
    """Marks an argument that was left out, where None would be a value."""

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
    """A duration is capped at a century, so that one which means "never" can be added to a date."""
    duration = value
    if isinstance(value, int | float) and value >= 0:
        duration = timedelta(seconds=min(value, LONGEST_DURATION.total_seconds()))
    if not isinstance(duration, timedelta) or duration < timedelta(0):
        raise DefinitionError(f"{what} is {value!r}. Give a timedelta that is not negative.")
    return min(duration, LONGEST_DURATION)


def optional_duration(what: str, value: object) -> timedelta | None:
    """As in Airflow, a limit of zero is no limit."""
    return as_duration(what, value) if value else None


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


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"

    @classmethod
    def all_weight_rules(cls) -> set["WeightRule"]:
        return set(cls)

    @classmethod
    def is_valid(cls, weight_rule: str) -> bool:
        return weight_rule in cls.all_weight_rules()


def checked_member(what: str, kind: type[Kind], value: Any) -> Kind:
    try:
        return kind(value)
    except ValueError:
        choices = ", ".join(each.value for each in kind)
        raise DefinitionError(f"The {what} {value!r} is unknown. Use one of: {choices}.") from None


def checked_trigger_rule(rule: str) -> TriggerRule:
    return _OLD_RULE_NAMES.get(str(rule)) or checked_member("trigger rule", TriggerRule, rule)


def checked_queue(queue: object) -> str:
    if not isinstance(queue, str) or not re.fullmatch(TASK_QUEUE_PATTERN, queue):
        raise DefinitionError(
            f"The queue name {queue!r} is not usable. A name must match {TASK_QUEUE_PATTERN}."
        )
    return queue


def checked_pool(pool: object) -> str:
    if not isinstance(pool, str):
        raise DefinitionError(f"pool is {pool!r}. Give the pool's name as text.")
    limits.check_id("pool name", pool)
    return pool


def checked_weight(weight: object) -> int:
    if not isinstance(weight, int):
        raise DefinitionError(f"priority_weight is {weight!r}. Give a whole number.")
    return weight


def checked_limit(what: str, value: object) -> int | None:
    return None if value is None else checked_count(what, value, 1)


def checked_backoff(factor: object) -> float:
    if factor is True:
        return 2.0
    if not isinstance(factor, int | float) or not 0 <= factor < math.inf:
        raise DefinitionError(f"retry_exponential_backoff is {factor!r}. Give True, or a factor such as 2.0.")
    return float(factor)


def checked_callbacks(what: str, given: object) -> list[Callable[..., Any]]:
    callbacks = [given] if callable(given) else as_list(given or None)
    for callback in callbacks:
        if not callable(callback):
            raise DefinitionError(f"{what} holds {callback!r}. Pass the function itself, without ().")
    return callbacks
