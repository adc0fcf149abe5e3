"""Carrying a trigger's cursor or its set of seen files from one turn to the next.

In Airflow `run` goes on for days. Here each turn starts it again, so the plain values that it had set
before its loop, and those that it had changed on `self`, are put back when it comes to that loop.
"""

import ast
import inspect
import json
import logging
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from types import CodeType, FrameType
from typing import Any

from stillair.documents import JsonObject, digest
from stillair.sdk import secrets, xcom
from stillair.sdk.triggers.base import identity_of
from stillair.secrets.masking import Masker, secrets_in

# A shorter argument is no secret, and could be mistaken for a part of its own placeholder.
SHORTEST_HIDDEN = 4

_log = logging.getLogger(__name__)


class Variables:
    def __init__(self, trigger: Any, generator: Any) -> None:
        """Make it before the generator starts."""
        self._trigger = trigger
        self._frame: FrameType | None = getattr(generator, "ag_frame", None)
        arguments = trigger.serialize()[1]
        self._source = _source_of(self._frame.f_code) if self._frame else ""
        self._identity = digest(self._source, identity_of(arguments), length=12)
        texts = {json.dumps(each)[1:-1] for each in secrets_in(arguments, is_secret=True)}
        self._arguments = sorted((each for each in texts if len(each) >= SHORTEST_HIDDEN), key=_longest_first)
        self._as_built = _as_text(self._attributes())
        # What is to be put back, until the generator has come that far.
        self._pending: JsonObject = {}

    def restore(self, stored: Any) -> None:
        if stored.get("identity") != self._identity:
            return
        self._pending = stored
        if stored["loop"] is None:
            self._put_back({})
            return
        line = self._first_line + stored["loop"]

        def at_line(frame: FrameType, event: str, _: object) -> Any:
            if event == "line" and frame.f_lineno == line and self._pending:
                self._put_back(frame.f_locals)
            elif not self._pending:
                sys.settrace(None)
            return at_line

        # Only a trace function can set a frame's locals.
        sys.settrace(lambda frame, *_: at_line if frame is self._frame else None)

    def saved(self) -> JsonObject:
        """Call it while the generator is suspended."""
        if self._pending:
            sys.settrace(None)
            return self._pending
        loop, names = self._loop_and_names()
        found = self._frame.f_locals if self._frame else {}
        attributes = {
            name: text
            for name, text in _as_text(self._attributes()).items()
            if text != self._as_built.get(name)
        }
        local_values = _as_text({name: found[name] for name in names if name in found})
        if not (attributes or local_values):
            return {}
        return {
            "identity": self._identity,
            "loop": loop,
            "attributes": self._without_secrets(attributes),
            "locals": self._without_secrets(local_values),
        }

    @property
    def _first_line(self) -> int:
        return self._frame.f_code.co_firstlineno - 1 if self._frame else 0

    def _attributes(self) -> dict[str, Any]:
        owner = type(self._trigger)
        return {
            name: value
            for name, value in vars(self._trigger).items()
            if not isinstance(getattr(owner, name, None), cached_property)
        }

    def _loop_and_names(self) -> tuple[int | None, list[str]]:
        """The outermost `while` in which it is suspended, and the names that are set before that."""
        if not (self._source and self._frame):
            return None, []
        line, nodes = (self._frame.f_lineno or 0) - self._first_line, list(ast.walk(ast.parse(self._source)))
        loops = (node for node in nodes if isinstance(node, ast.While))
        loop = next((each for each in loops if each.lineno <= line <= (each.end_lineno or 0)), None)
        if loop is None:
            return None, []
        used = {node.id for node in ast.walk(loop) if isinstance(node, ast.Name)}
        before = (node for node in nodes if isinstance(node, ast.Name) and node.lineno < loop.lineno)
        return loop.lineno, sorted(used & {node.id for node in before if isinstance(node.ctx, ast.Store)})

    def _without_secrets(self, texts: dict[str, str]) -> JsonObject:
        """The trigger's arguments become placeholders, and what holds any other secret is left out."""
        kept: JsonObject = {}
        for name, whole in texts.items():
            text = whole
            for number, argument in enumerate(self._arguments):
                text = text.replace(argument, f"\0{number}\0")
            named = (each for each in secrets_in({name: json.loads(whole)}, is_secret=False) if each in text)
            if any(named) or secrets.known_in(text) or Masker().mask(text) != text:
                _log.info("%s seems to hold a secret, so it is not kept for the next turn.", name)
            else:
                kept[name] = text
        return kept

    def _put_back(self, local_values: dict[str, Any]) -> None:
        stored: Any = self._pending
        self._pending = {}
        for values, texts in ((vars(self._trigger), stored["attributes"]), (local_values, stored["locals"])):
            for name, text in texts.items():
                parts = text.split("\0")
                parts[1::2] = [self._arguments[int(number)] for number in parts[1::2]]
                _assign(values, name, xcom.load("".join(parts)))


def _assign(values: dict[str, Any], name: str, value: Any) -> None:
    """In place where it can be, since another name may stand for the same collection."""
    present = values.get(name)
    if isinstance(present, list) and isinstance(value, list):
        present[:] = value
    elif isinstance(present, set | dict) and isinstance(present, type(value)):
        present.clear()
        present.update(value)
    else:
        values[name] = value


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """What an XCom could hold. Clients and hooks are made again."""
    texts = {}
    for name, value in values.items():
        with suppress(Exception):
            xcom.load(text := xcom.dump(name, value))
            texts[name] = text.decode()
    return texts


def _source_of(code: CodeType) -> str:
    with suppress(OSError, SyntaxError):
        ast.parse(source := textwrap.dedent(inspect.getsource(code)))
        return source
    return ""


def _longest_first(text: str) -> tuple[int, str]:
    return -len(text), text
