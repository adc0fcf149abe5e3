"""A task's rendered fields as bounded JSON for people to read.

No value's own `repr` or `str` is called: it could fail, hang, ask the stack for data or spell out a secret.
"""

import dataclasses
import math
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, JsonValue

from stillair import limits
from stillair.documents import JsonObject
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.templating.templates import TextInside
from stillair.secrets.masking import CUT, MASK, Masker, is_sensitive, redacted, secrets_in

DEPTH = 10
KEY_CHARACTERS = 250
# A text is searched for secrets whole, before it is cut. Only the length of a longer text is shown.
SEARCHED_CHARACTERS = 100_000
WHOLE_CHARACTERS = 1_000_000
# Each value uses up this much of the room, besides its text.
CHARACTERS_PER_VALUE = 8
_COLLECTIONS = (list, tuple, set, frozenset)
_SPELLED = (date, time, timedelta, Decimal, UUID, PurePath, TextInside)


def rendered_fields(
    task: BaseOperator, sources: Iterable[BaseOperator], given: object, is_whole: bool = False
) -> JsonObject:
    """The fields that are not empty. What `given` has under a sensitive name is hidden in all of them.

    With `is_whole` the empty fields are there too, and a field has more room than a log could spare.
    """
    keeps_out_of_logs = any(map(_keeps_result_out_of_logs, sources))
    fields: JsonObject = {}
    describer, room = _Describer(), limits.RENDERED_CHARACTERS
    for name in task.template_fields:
        allowed = WHOLE_CHARACTERS if is_whole else min(room, limits.RENDERED_FIELD_CHARACTERS)
        describer.room = allowed
        try:
            shown = describer.named(name, _value_of(task, name))
        except Exception as error:
            shown = f"<not shown: {type(error).__name__}>"
        if is_whole or shown not in (None, "", [], {}):
            fields[name] = MASK if keeps_out_of_logs else shown
            room -= allowed - describer.room
    for secret in secrets_in(given, is_secret=False) if fields else ():
        describer.masker.add(secret)
    return {name: describer.masker.mask_json(shown) for name, shown in fields.items()}


def _keeps_result_out_of_logs(task: BaseOperator) -> bool:
    arguments = getattr(task, "partial_kwargs", vars(task))
    return not arguments.get("show_return_value_in_logs", True)


@dataclasses.dataclass
class _Secret:
    value: object


def _value_of(task: BaseOperator, name: str) -> object:
    """A positional argument counts as a secret if its parameter has a sensitive name."""
    value = getattr(task, name)
    code = getattr(getattr(task, "python_callable", None), "__code__", None)
    if name != "op_args" or code is None or type(value) not in (list, tuple):
        return value
    names = code.co_varnames[: code.co_argcount]
    named = [_Secret(each) if is_sensitive(key) else each for key, each in zip(names, value, strict=False)]
    return [*named, *value[len(named) : limits.RENDERED_FIELD_CHARACTERS]]


class _Describer:
    def __init__(self) -> None:
        self.masker = Masker()
        self.room = 0

    def named(self, name: str, value: object, depth: int = 0) -> JsonValue:
        return self._value(_Secret(value) if is_sensitive(name) and value is not None else value, depth)

    def _value(self, value: Any, depth: int) -> JsonValue:
        # `isinstance` would make a lazy value fetch itself.
        kind = type(value)
        self.room -= CHARACTERS_PER_VALUE
        if kind is _Secret:
            return self._hidden(value.value)
        if _is_json_scalar(value):
            scalar: JsonValue = value
            return scalar
        if issubclass(kind, Enum):
            return self._value(value.value, depth)
        if issubclass(kind, str):
            return self._text(str.__str__(value))
        if kind in (int, float) or issubclass(kind, _SPELLED):
            return self._text(value.isoformat() if issubclass(kind, date | time) else str(value))
        if depth < DEPTH and issubclass(kind, _COLLECTIONS):
            return self._list(value, depth + 1)
        if depth < DEPTH and (members := _members(value)) is not None:
            return self._object(members, depth + 1)
        return self._text(f"<{kind.__name__}>")

    def _hidden(self, value: object) -> str:
        if type(value) is str and len(value) <= SEARCHED_CHARACTERS:
            self.masker.add(value)
        return MASK

    def _text(self, text: str) -> str:
        if len(text) > SEARCHED_CHARACTERS:
            text = f"<text of {len(text):,} characters>"
        shown = limits.shorten(redacted(text), max(self.room, 1))
        self.room -= len(shown)
        return shown

    def _list(self, values: Iterable[object], depth: int) -> list[JsonValue]:
        shown: list[JsonValue] = []
        for value in values:
            if self.room <= 0:
                return [*shown, CUT]
            shown.append(self._value(value, depth))
        return shown

    def _object(self, members: Iterable[tuple[object, object]], depth: int) -> JsonObject:
        shown: JsonObject = {}
        for key, value in members:
            if self.room <= 0:
                return shown | {CUT: CUT}
            name = key if type(key) is str else str(self._value(key, DEPTH))
            self.room -= min(len(name), KEY_CHARACTERS)
            shown[limits.shorten(name, KEY_CHARACTERS)] = self.named(name, value, depth)
        return shown


def _is_json_scalar(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() <= 64)
    return value is None or kind is bool or (kind is float and math.isfinite(value))


def _members(value: Any) -> Iterable[tuple[object, object]] | None:
    kind = type(value)
    if issubclass(kind, dict):
        return dict.items(value)
    if issubclass(kind, BaseModel):
        names = list(kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.repr]
    elif isinstance(templated := getattr(kind, "template_fields", None), list | tuple):
        names = list(templated)
    else:
        return None
    return ((name, getattr(value, name)) for name in names)
