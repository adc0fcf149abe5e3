"""Airflow's JSON for other values, {"__classname__", "__version__", "__data__"}, as backends store it.

Such JSON may come from anywhere. So a class that it names is imported only if it is Airflow's, a Kubernetes
model, or matched by `core.allowed_deserialization_classes` or `allowed_deserialization_classes_regexp`. A
class of the DAG folder or the plugins is also taken if the task has already imported its module.
"""

import base64
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from stillair import limits
from stillair.sdk.class_paths import path_of
from stillair.sdk.execution.lazy import actual
from stillair.sdk.serializing.classes import allow_class
from stillair.sdk.serializing.kinds import take_apart
from stillair.sdk.serializing.tags import TYPE_KEY, Parts, as_key

CLASSNAME, VERSION, DATA, SCHEMA_ID = "__classname__", "__version__", "__data__", "__id__"

_PENDULUM_ZONE, _FIXED_ZONE = "pendulum.tz.timezone.Timezone", "pendulum.tz.timezone.FixedTimezone"
# For these kinds, Airflow's data is the same as our content. Each has Airflow's class name and version.
_ALIKE = {
    "tuple": ("builtins.tuple", 1),
    "set": ("builtins.set", 1),
    "frozenset": ("builtins.frozenset", 1),
    "timedelta": ("datetime.timedelta", 2),
    "uuid": ("uuid.UUID", 1),
}
_KIND_OF = {name: kind for kind, (name, _) in _ALIKE.items()}
_TABLES = {"delta": "deltalake.table.DeltaTable", "iceberg": "pyiceberg.table.Table"}


def encode(cls: str, version: int, data: Any) -> dict[str, Any]:
    return {CLASSNAME: cls, VERSION: version, DATA: data}


def decode(d: Mapping[str, Any]) -> tuple[str, int, Any]:
    if not (isinstance(d.get(CLASSNAME), str) and isinstance(d.get(VERSION), int)):
        raise ValueError(f"A serialized value needs text as its {CLASSNAME} and a number as its {VERSION}.")
    return d[CLASSNAME], d[VERSION], d.get(DATA)


def serialize(o: Any, depth: int = 0) -> Any:
    if depth > limits.JSON_NESTING:
        raise limits.too_deep("value")
    o = actual(o)
    if o is None or type(o) in (bool, int, float, str):
        return o
    if isinstance(o, list):
        return [serialize(item, depth + 1) for item in o]
    if isinstance(o, Mapping):
        if CLASSNAME in o or SCHEMA_ID in o:
            raise AttributeError(f"The keys {CLASSNAME} and {SCHEMA_ID} are reserved. Rename that key.")
        return {as_key(key): serialize(item, depth + 1) for key, item in o.items()}
    parts = take_apart("value", o)
    if parts.kind in (None, "float"):
        return float(o) if parts.kind else serialize(parts.content, depth)
    name, version, data = _in_airflows_terms(o, parts)
    return encode(name, version, serialize(data, depth + 1))


def _in_airflows_terms(value: Any, parts: Parts) -> tuple[str, int, Any]:
    kind, content, details = str(parts.kind), parts.content, parts.details
    match kind:
        case "datetime":
            name = "pendulum.datetime.DateTime" if details["pendulum"] else "datetime.datetime"
            return name, 2, _timestamp_and_zone(value, details["zone"])
        case "date":
            return "pendulum.date.Date" if details["pendulum"] else "datetime.date", 2, content
        case "zone" if isinstance(content, int):
            return _FIXED_ZONE, 1, content or "UTC"
        case "zone":
            return _PENDULUM_ZONE if details["pendulum"] else "zoneinfo.ZoneInfo", 1, content
        case "decimal":
            return "decimal.Decimal", 1, _decimal_data(value)
        case "numpy":
            return f"numpy.{details['dtype']}", 1, content
        case "dataframe":
            return "pandas.core.frame.DataFrame", 1, base64.b64decode(details["parquet"]).hex().upper()
        case "delta" | "iceberg":
            return _TABLES[kind], 1, {"table": content, "options": details["options"]}
    if kind in _ALIKE:
        return *_ALIKE[kind], content
    allow_class(type(value))
    return path_of(type(value)), details.get("version", 0), content


def _timestamp_and_zone(time: datetime, zone_name: str | None) -> dict[str, Any]:
    if (offset := time.utcoffset()) is None:
        return {"timestamp": time.replace(tzinfo=UTC).timestamp(), "tz": None}
    zone = zone_name or int(offset.total_seconds()) or "UTC"
    return {
        "timestamp": time.timestamp(),
        "tz": (zone, _PENDULUM_ZONE if zone_name else _FIXED_ZONE, 1, True),
    }


def _decimal_data(number: Decimal) -> int | float | str:
    """Airflow writes a float. It reads text too, which is used here where a float would lose a digit."""
    if (text := str(number)).isdigit():
        return int(text)
    return float(number) if number.is_finite() and str(Decimal(str(float(number)))) == text else text


def as_stored(value: Any) -> Any:
    """Converts a value from Airflow's format to Stillair's. Nothing is imported."""
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if CLASSNAME in value and VERSION in value:
        name, version, data = decode(value)
        return _in_our_terms(name, version, as_stored(data)).tagged()
    members = {key: as_stored(item) for key, item in value.items()}
    return Parts("dict", [*map(list, members.items())]).tagged() if TYPE_KEY in value else members


def _in_our_terms(name: str, version: int, data: Any) -> Parts:
    by_pendulum = {"pendulum": name.startswith("pendulum.")}
    match name:
        case "datetime.datetime" | "pendulum.datetime.DateTime":
            return _time(data, by_pendulum)
        case "datetime.date" | "pendulum.date.Date":
            return Parts("date", data, by_pendulum)
        case "decimal.Decimal":
            return Parts("decimal", str(data))
        case "pandas.DataFrame" | "pandas.core.frame.DataFrame":
            return Parts(
                "dataframe", "<DataFrame>", {"parquet": base64.b64encode(bytes.fromhex(data)).decode()}
            )
    if name in (_PENDULUM_ZONE, _FIXED_ZONE, "zoneinfo.ZoneInfo"):
        return Parts("zone", data, by_pendulum)
    if name.startswith("numpy."):
        return Parts("numpy", data, {"dtype": name.removeprefix("numpy.")})
    if name in _KIND_OF:
        return Parts(_KIND_OF[name], data)
    # The tables that Airflow itself stores have other keys, and options that only it can decrypt.
    if (kind := next((kind for kind in _TABLES if _TABLES[kind] == name), None)) and "table" in data:
        return Parts(kind, data["table"], {"options": data["options"]})
    return Parts("object", data, {"name": name, "version": version})


def _time(data: dict[str, Any], details: dict[str, Any]) -> Parts:
    time, zone = datetime.fromtimestamp(data["timestamp"], UTC), data["tz"]
    if isinstance(zone, dict | list):
        # The zone is a tuple that starts with its name or its offset.
        zone = (zone["value"] if isinstance(zone, dict) else zone)[0]
    if zone is None:
        time = time.replace(tzinfo=None)
    elif isinstance(zone, int):
        time = time.astimezone(timezone(timedelta(seconds=zone)))
    return Parts("datetime", time.isoformat(), details | {"zone": zone if isinstance(zone, str) else None})
