"""The kinds of value that an XCom may hold besides JSON's. `value` is the part that people are shown."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pendulum

from stillair.sdk.serializing import classes, libraries
from stillair.sdk.serializing.tags import Parts, as_key


def take_apart(what: str, value: Any) -> Parts:
    if parts := libraries.take_apart(what, value):
        return parts
    match value:
        case Parts():
            return value
        case str():
            return Parts(None, str.__str__(value))
        case int():
            return Parts(None, int(value))
        case float():
            return Parts(None, float(value)) if math.isfinite(value) else Parts("float", str(value))
        case Mapping():
            return Parts("dict", [[as_key(key), item] for key, item in value.items()])
        case tuple():
            return Parts("tuple", list(value))
        case set() | frozenset():
            return Parts("set" if isinstance(value, set) else "frozenset", sorted(value, key=repr))
        case datetime():
            details = {
                "zone": getattr(value.tzinfo, "key", None),
                "pendulum": isinstance(value, pendulum.Date),
            }
            return Parts("datetime", value.isoformat(), details)
        case date():
            return Parts("date", value.isoformat(), {"pendulum": isinstance(value, pendulum.Date)})
        case timedelta():
            return Parts("timedelta", value.total_seconds())
        case ZoneInfo() if value.key:
            return Parts("zone", value.key, {"pendulum": isinstance(value, pendulum.Timezone)})
        case pendulum.FixedTimezone() | timezone():
            offset = value.utcoffset(None) or timedelta()
            return Parts("zone", int(offset.total_seconds()), {"pendulum": not isinstance(value, timezone)})
        case Decimal() | UUID():
            return Parts("decimal" if isinstance(value, Decimal) else "uuid", str(value))
    return classes.take_apart(what, value)


def _datetime(text: str, tagged: dict[str, Any]) -> datetime:
    time = datetime.fromisoformat(text)
    if tagged["zone"]:
        time = time.astimezone(ZoneInfo(tagged["zone"]))
    return pendulum.instance(time, tz=None) if tagged["pendulum"] else time


def _zone(zone: str | int, tagged: dict[str, Any]) -> object:
    """From its name, or its offset in seconds."""
    if tagged["pendulum"]:
        return pendulum.timezone(zone or "UTC")
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))


REBUILDERS: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "float": lambda text, _: float(text),
    "dict": lambda pairs, _: dict(pairs),
    "tuple": lambda items, _: tuple(items),
    "set": lambda items, _: set(items),
    "frozenset": lambda items, _: frozenset(items),
    "datetime": _datetime,
    "date": lambda text, tagged: (pendulum.Date if tagged["pendulum"] else date).fromisoformat(text),
    "timedelta": lambda seconds, _: timedelta(seconds=seconds),
    "zone": _zone,
    "decimal": lambda text, _: Decimal(text),
    "uuid": lambda text, _: UUID(text),
    **libraries.REBUILDERS,
    **classes.REBUILDERS,
}
