"""JSON that people send, such as an event's extra or a run's conf. It arrives as it was sent, or is refused.

Python's `json` alone would write NaN, turn the key 1 into "1", round a long number and drop a repeated key.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context, Decimal, InvalidOperation
from typing import Any

from stillair import limits
from stillair.errors import StillairError

# This is Python's own limit on turning a whole number into text, and back.
_TOO_MANY_DIGITS = 10**4300


class InexactJsonError(StillairError, ValueError):
    """JSON cannot carry a value unchanged."""


@dataclass(frozen=True)
class _Inexact:
    """This stands where a value could not be read, so that the rest can be, and the error can say where."""

    fault: str


def read(text: str | bytes) -> Any:
    """As `json.loads`. Give whatever is used of the result to `checked`."""
    return json.loads(text, parse_float=_number, object_pairs_hook=_object)


def read_whole(what: str, text: str | bytes) -> Any:
    """Refuses only what reading would change. For parts that are passed on, and checked where they arrive."""
    value = read(text)
    for path, part in _parts(value):
        if isinstance(part, _Inexact):
            raise _refusal(what, path, part.fault)
    return value


def checked(what: str, value: object, max_bytes: int) -> Any:
    """A copy in JSON's own types, in which a tuple is a list."""
    for path, part in _parts(value):
        if fault := _fault(part):
            raise _refusal(what, path, fault)
        if len(path) > limits.JSON_NESTING:
            raise limits.too_deep(what)
    limits.check_json(what, value, max_bytes)
    return json.loads(json.dumps(value))


def _number(text: str) -> float | _Inexact:
    number = float(text)
    try:
        given = Decimal(text)
        # A float may be written with more digits than it needs, as 0.1 is by "%.17g".
        as_long = Context(prec=len(given.as_tuple().digits)).create_decimal_from_float(number)
        if given in (Decimal(repr(number)), as_long):
            return number
    except InvalidOperation:
        pass  # The exponent is past even a Decimal's.
    return _Inexact(
        f"is {limits.shorten(text, 40)}, which a 64-bit float cannot hold. Round it, or give text"
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            fields[key] = _Inexact("is given twice, with different values. Keep one")
    return fields


def _parts(value: object, path: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], object]]:
    yield path, value
    if isinstance(value, dict | list | tuple):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(child, (*path, step))


def _refusal(what: str, path: tuple[object, ...], fault: str) -> InexactJsonError:
    place = limits.shorten("".join(f"[{step!r}]" for step in path), 200)
    subject = f"the value at {place}" if path else "the value"
    return InexactJsonError(f"The {what} is not JSON that would arrive unchanged: {subject} {fault}.")


def _fault(value: object) -> str | None:
    """What is wrong with a value, if anything. Text is not quoted, since it may be a secret."""
    match value:
        case _Inexact():
            return value.fault
        case float() if not math.isfinite(value):
            return f"is {json.dumps(value)}. Give None (null) or text in its place"
        case int() if abs(value) >= _TOO_MANY_DIGITS:
            return "has over 4,300 digits. Give it as text"
        case dict() if odd := [key for key in value if not isinstance(key, str)]:
            return f"has a key of type {type(odd[0]).__name__}. Make each key text, as with str(key)"
        case None | str() | int() | float() | dict() | list() | tuple():
            return None
    return f"is of type {type(value).__name__}. Use text, numbers, booleans, None, lists and dicts"
