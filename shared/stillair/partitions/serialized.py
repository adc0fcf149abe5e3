"""A serialized mapper: `{"kind": class name, argument: value, ...}`, nested as it was written.

A user's class is `{"kind": "custom", "class": qualified name, "fingerprint": digest}`.
"""

from typing import Any

from stillair.documents import JsonObject
from stillair.errors import DefinitionError, UnreadableFormatError
from stillair.partitions import base, composite, policies, temporal, windows
from stillair.partitions.base import PartitionMapper
from stillair.partitions.fingerprint import fingerprint
from stillair.partitions.parts import Part, expect

_CUSTOM = "custom"
_LISTED = 5
_TIMED = ("timezone", "input_format", "output_format")

# Each kind's arguments, besides max_downstream_keys. These names are stored: add to them, never rename.
_ARGUMENTS: dict[type[Part], tuple[str, ...]] = {
    base.IdentityMapper: (),
    base.AllowedKeyMapper: ("allowed_keys",),
    base.FixedKeyMapper: ("downstream_key",),
    temporal.StartOfHourMapper: _TIMED,
    temporal.StartOfDayMapper: _TIMED,
    temporal.StartOfWeekMapper: _TIMED,
    temporal.StartOfMonthMapper: _TIMED,
    temporal.StartOfQuarterMapper: _TIMED,
    temporal.StartOfYearMapper: _TIMED,
    composite.RollupMapper: ("upstream_mapper", "window", "wait_policy"),
    composite.FanOutMapper: ("upstream_mapper", "window", "downstream_mapper"),
    composite.ChainMapper: ("mappers",),
    composite.ProductMapper: ("mappers", "delimiter"),
    windows.HourWindow: ("direction",),
    windows.DayWindow: ("direction",),
    windows.WeekWindow: ("direction",),
    windows.MonthWindow: ("direction",),
    windows.QuarterWindow: ("direction",),
    windows.YearWindow: ("direction",),
    windows.SegmentWindow: ("segments",),
    policies.WaitForAll: (),
    policies.MinimumCount: ("n",),
}
_KINDS = {kind.__name__: kind for kind in _ARGUMENTS}
_POSITIONAL = {"allowed_keys", "downstream_key", "segments", "n"}
_DEFAULTS = {
    "timezone": "UTC",
    "input_format": temporal.DEFAULT_INPUT_FORMAT,
    "direction": "forward",
    "delimiter": "|",
    "wait_policy": {"kind": "WaitForAll"},
}


def to_serialized(mapper: PartitionMapper) -> JsonObject:
    expect("A partition mapper", mapper, PartitionMapper)
    return _write(mapper)


def from_serialized(stored: JsonObject) -> PartitionMapper:
    """Rebuild a mapper that is made of built-in parts only."""
    mapper: PartitionMapper = _read(stored)
    return mapper


def holds_user_code(stored: JsonObject) -> bool:
    return stored.get("kind") == _CUSTOM or any(map(holds_user_code, _inner_parts(stored)))


def describe(stored: JsonObject) -> str:
    """The mapper much as it was written, without default arguments and with long lists cut short."""
    if stored["kind"] == _CUSTOM:
        return f"{str(stored['class']).rpartition('.')[2]}(...)"
    kind = _KINDS.get(str(stored["kind"]))
    defaults = _DEFAULTS | {"output_format": getattr(kind, "default_output_format", None)}
    # A store may return the keys in any order.
    names = [*_ARGUMENTS[kind], "max_downstream_keys"] if kind else sorted(stored.keys() - {"kind"})
    shown = [
        _show(name, stored[name]) for name in names if name in stored and stored[name] != defaults.get(name)
    ]
    return f"{stored['kind']}({', '.join(shown)})"


def _write(part: Part) -> JsonObject:
    kind = type(part)
    if kind not in _ARGUMENTS:
        return {"kind": _CUSTOM, "class": kind.__qualname__, "fingerprint": fingerprint(part)}
    stored: dict[str, Any] = {"kind": kind.__name__}
    # Only a part with none inside it is asked to serialize: a user's `serialize` is never called.
    nests = isinstance(part, composite.RollupMapper | composite.FanOutMapper) or hasattr(part, "mappers")
    values = vars(part) if nests else part.serialize()
    for name in _ARGUMENTS[kind]:
        value = values[name]
        if name == "mappers":
            stored[name] = [_write(mapper) for mapper in value]
        else:
            stored[name] = _write(value) if isinstance(value, Part) else value
    if limit := values.get("max_downstream_keys"):
        stored["max_downstream_keys"] = limit
    return stored


def _read(stored: dict[str, Any]) -> Any:
    arguments = dict(stored)
    name = arguments.pop("kind", None)
    if name == _CUSTOM:
        raise DefinitionError(f"{stored['class']} is a user's class, so only a worker can load it.")
    kind = _KINDS.get(name)
    if kind is None or not arguments.keys() <= {*_ARGUMENTS[kind], "max_downstream_keys"}:
        raise UnreadableFormatError(f"The stored {name} was written by a newer Stillair. Upgrade this one.")
    mappers = [_read(inner) for inner in arguments.pop("mappers", [])]
    return kind(*mappers, **{k: _read(v) if isinstance(v, dict) else v for k, v in arguments.items()})


def _inner_parts(stored: dict[str, Any]) -> list[JsonObject]:
    return [value for value in (*stored.values(), *stored.get("mappers", [])) if isinstance(value, dict)]


def _show(name: str, value: Any) -> str:
    if name == "mappers":
        return ", ".join(map(describe, value))
    if isinstance(value, dict):
        text = describe(value)
    elif isinstance(value, list) and len(value) > _LISTED:
        text = f"[{', '.join(map(repr, value[:_LISTED]))}, and {len(value) - _LISTED:,} more]"
    else:
        text = repr(value)
    return text if name in _POSITIONAL else f"{name}={text}"
