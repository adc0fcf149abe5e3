"""Durations and times, as documents write them.

A number is seconds, and `retry_delay_sec` and its like work too. As a time, `2 days` is that long before
today.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import pendulum

from stillair.sdk.loading.folder import default_zone
from stillair.yaml_reader.nodes import Node

_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_PART = re.compile(
    r"(\d+(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
)
_DURATION = re.compile(rf"(?:{_PART.pattern},? ?)+")


def is_duration(node: Node) -> bool:
    if node.entries:
        return node.entries.keys() <= set(_UNITS.values())
    return bool(_DURATION.fullmatch((node.text or "").lower()))


def duration(node: Node) -> timedelta:
    with suppress(OverflowError, TypeError, ValueError):
        if is_duration(node) and node.entries:
            return timedelta(**{unit: float(each.as_text()) for unit, each in node.entries.items()})
        if is_duration(node):
            parts = _PART.findall(node.as_text().lower())
            return sum((timedelta(**{_UNITS[unit[0]]: float(count)}) for count, unit in parts), timedelta())
        # The text is used, since YAML would read 1:30 as 90 and 010 as 8.
        return timedelta(seconds=float(node.as_text()))
    raise node.unexpected("seconds, or a duration such as '5 minutes' or '1h 30m'")


def zone(node: Node | None, otherwise: Any = None) -> Any:
    if node is None:
        return otherwise or default_zone()
    with suppress(ValueError, LookupError, OSError):
        return pendulum.timezone(node.as_text())
    raise node.unexpected("a time zone such as Europe/Paris")


def time(node: Node, in_zone: Any) -> datetime:
    """A duration stands for the time that long before the start of today."""
    in_zone = in_zone or default_zone()
    with suppress(ValueError, OverflowError):
        if is_duration(node):
            return pendulum.today(in_zone) - duration(node)
        value = node.value
        found = pendulum.instance(value, tz=in_zone) if isinstance(value, datetime) else None
        parsed = found or pendulum.parse(node.as_text(), tz=in_zone)
        if isinstance(parsed, pendulum.DateTime) and re.match(r"\d{4}-?\d\d-?\d", node.as_text()):
            return parsed.in_timezone(in_zone)
    raise node.unexpected("a date or time such as 2026-03-01 or 2026-03-01T06:00:00")
