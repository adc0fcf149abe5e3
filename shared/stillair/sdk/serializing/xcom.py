"""XCom values as JSON. A JSON value is stored as itself; any other is {TYPE_KEY: its kind, "value": ...}."""

import io
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import JsonValue
from pydantic_core import PydanticSerializationError, to_json

from stillair import limits
from stillair.errors import LimitError
from stillair.sdk.execution.lazy import actual
from stillair.sdk.serializing.airflow_format import as_stored
from stillair.sdk.serializing.kinds import REBUILDERS, take_apart
from stillair.sdk.serializing.tags import BACKEND, TYPE_KEY, Parts, as_key

# At most this much goes to the JSON encoder at once, since the encoder makes a copy of it.
_ITEMS_AT_ONCE = 1_000
_CHARACTERS_AT_ONCE = 16 * 1024


def dump(key: str, value: object) -> bytes:
    """Returns JSON text on one line. Raises if the value cannot be stored, or is past the limits."""
    writer = _Writer(f"XCom {key!r}")
    writer.write(value, 0)
    return writer.text.getvalue()


def load(text: bytes | str) -> Any:
    return json.loads(text, object_hook=_rebuilt)


def encode(key: str, value: object) -> JsonValue:
    stored: JsonValue = json.loads(dump(key, value))
    return stored


def decode(stored: JsonValue) -> Any:
    return load(json.dumps(stored))


def plain_value(stored: JsonValue) -> JsonValue:
    """For display, with no user code: a tuple as a list, a time as ISO text, a dataclass as a dict."""
    plain: JsonValue = json.loads(json.dumps(stored), object_hook=_untagged)
    return plain


def _rebuilt(found: dict[str, Any]) -> Any:
    if TYPE_KEY not in found:
        return found
    kind, content = found.pop(TYPE_KEY), found.pop("value")
    if kind == BACKEND:
        # Whoever pulls it asks the backend.
        return Parts(kind, content, found)
    if kind not in REBUILDERS:
        raise TypeError(f"An XCom holds a {kind!r}, which a later Stillair stored. Deploy that one.")
    return REBUILDERS[kind](content, found)


def _untagged(found: dict[str, Any]) -> Any:
    if TYPE_KEY not in found:
        return found
    kind, content = found[TYPE_KEY], found["value"]
    if kind == BACKEND:
        # A backend may store anything, and most store Airflow's JSON.
        with suppress(ValueError, TypeError, LookupError, OverflowError, OSError, RecursionError):
            return plain_value(as_stored(json.loads(content) if found.get("bytes") else content))
    return dict(content) if kind == "dict" else content


class _Writer:
    """Writes a value without copying it, since a copy of a large one would fill most of a worker."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.text = io.BytesIO()

    def write(self, value: Any, depth: int) -> None:
        if depth > limits.JSON_NESTING:
            raise limits.too_deep(self._what)
        value = actual(value)
        if _is_small(value):
            self._put(self._json(value))
        elif type(value) is str:
            self._put(b'"')
            for start in range(0, len(value), _CHARACTERS_AT_ONCE):
                self._put(self._json(value[start : start + _CHARACTERS_AT_ONCE])[1:-1])
            self._put(b'"')
        elif isinstance(value, list):
            self._write_list(value, depth + 1)
        elif isinstance(value, Mapping) and TYPE_KEY not in value:
            self._write_object(value, depth + 1)
        else:
            parts = take_apart(self._what, value)
            if parts.kind:
                self._write_object(parts.tagged(), depth + 1)
            else:
                self.write(parts.content, depth)

    def _write_list(self, items: list[Any], depth: int) -> None:
        self._put(b"[")
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = items[start : start + _ITEMS_AT_ONCE]
            if depth <= limits.JSON_NESTING and all(map(_is_small, some)):
                self._put(b"," * bool(start) + self._json(some)[1:-1])
                continue
            for number, item in enumerate(some, start):
                self._put(b"," * bool(number))
                self.write(item, depth)
        self._put(b"]")

    def _write_object(self, members: Mapping[Any, Any], depth: int) -> None:
        is_flat = type(members) is dict and len(members) <= _ITEMS_AT_ONCE and depth <= limits.JSON_NESTING
        if is_flat and all(type(key) is str and _is_small(item) for key, item in members.items()):
            self._put(self._json(members))
            return
        self._put(b"{")
        for number, (key, item) in enumerate(members.items()):
            self._put(b"," * bool(number) + self._json(as_key(key)) + b":")
            self.write(item, depth)
        self._put(b"}")

    def _json(self, value: object) -> bytes:
        try:
            return to_json(value)
        except PydanticSerializationError:
            raise LimitError(
                f"The {self._what} holds half of a surrogate pair. Use valid Unicode text."
            ) from None

    def _put(self, text: bytes) -> None:
        self.text.write(text)
        if self.text.tell() > limits.XCOM_BYTES:
            raise LimitError(
                f"The {self._what} is too large: the limit is {limits.XCOM_BYTES:,} bytes of JSON. "
                "Put the data in S3 and pass its address."
            )


def _is_small(value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return len(value) <= _CHARACTERS_AT_ONCE
    return kind is int or value is None or kind is bool or (kind is float and math.isfinite(value))
