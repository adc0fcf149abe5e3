"""Carrying a trigger's cursor or its set of seen files from one turn to the next.

In Airflow `run` goes on for days. Here each turn starts it again, so the plain values that it had set
before its loop, and those that it had changed on `self`, are put back when it comes to that loop.
Any of them may be a credential, so they are stored encrypted.
"""

import json
import logging
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from types import FrameType
from typing import Any

from stillair.documents import JsonObject, digest
from stillair.sdk.connections import secrets
from stillair.sdk.execution import xcom
from stillair.sdk.triggers.base import identity_of
from stillair.sdk.watchers.outline import Outline, lines_of, set_together, source_of
from stillair.secrets.masking import secrets_in

_SELF = "self."
_PAIRS, _DEQUE = "stillair.pairs", "stillair.deque"

_log = logging.getLogger(__name__)


class Variables:
    def __init__(self, trigger: Any, outline: Outline) -> None:
        """Make it before the generator starts."""
        self._trigger, self._outline = trigger, outline
        arguments = trigger.serialize()[1]
        self._identity = digest(outline.source, identity_of(arguments), length=12)
        self._arguments = [each for each in arguments.values() if isinstance(each, str | int | float)]
        self._as_built = _as_text(self._attributes())
        # What is to be put back, until the generator has come that far.
        self._pending: JsonObject = {}
        self._other_trace = sys.gettrace()
        # As they were during the batch that it last yielded from, and before that batch was fetched.
        self._in_batch: dict[str, str] = {}
        self._before_batch: dict[str, str] = {}

    def restore(self, stored: Any) -> None:
        if stored.get("identity") != self._identity or not (kept := _opened(stored["encrypted"])):
            return
        secrets.report(kept["secrets"])
        self._in_batch = self._before_batch = kept["values"]
        if kept["loop"] is None:
            self._put_back(kept["values"], {})
            return
        self._pending, lines = stored, lines_of(self._outline.loops[kept["loop"]])

        def at_line(frame: FrameType, event: str, _: object) -> Any:
            if self._pending and event == "line" and frame.f_lineno in lines:
                self._put_back(kept["values"], frame.f_locals)
                self._pending = {}
            elif not self._pending:
                sys.settrace(self._other_trace)
            return at_line

        # Before Python 3.13, only a trace function can set a frame's locals.
        sys.settrace(lambda frame, *_: at_line if frame is self._outline.frame else None)

    def note_event(self) -> None:
        if names := self._outline.set_before_batch():
            now = _as_text({name: value for name, value in self._values().items() if name in names})
            if any(self._in_batch.get(name) != text for name, text in now.items()):
                self._before_batch, self._in_batch = self._in_batch, now

    def saved(self) -> JsonObject:
        """Call it while the generator is suspended."""
        sys.settrace(self._other_trace)
        if self._pending:
            return self._pending
        values = self._values()
        texts = _as_text(values)
        lost = values.keys() - texts.keys()
        # In the middle of a batch its cursor goes back, so that the rest of it is not lost.
        self.note_event()
        for name in self._outline.set_before_batch() & texts.keys():
            texts[name] = self._before_batch.get(name, "")
        texts = {name: text for name, text in texts.items() if text and text != self._as_built.get(name)}
        flags = {name for name in texts if isinstance(values[name], bool) or "expir" in name.lower()}
        for name in flags & self._set_with(lost) if flags else ():
            del texts[name]
        if not texts:
            return {}
        # Only here, since few triggers keep anything.
        from stillair.sdk.serializing.encryption import encrypted

        loop = self._outline.main_loop
        named = secrets_in({name: json.loads(text) for name, text in texts.items()}, is_secret=False)
        kept = {
            "loop": self._outline.loops.index(loop) if loop else None,
            "values": texts,
            "secrets": [*named, *secrets.known_in("".join(texts.values()))],
        }
        return {"identity": self._identity, "encrypted": encrypted(kept)}

    def _values(self) -> dict[str, Any]:
        frame, loop = self._outline.frame, self._outline.main_loop
        found, names = (frame.f_locals, self._outline.set_before(loop)) if frame and loop else ({}, set())
        # What is only an argument by another name would have most triggers store something.
        copies = {name for name in self._outline.copied_arguments() if self._is_argument(found.get(name))}
        return self._attributes() | {name: found[name] for name in names - copies if name in found}

    def _is_argument(self, value: object) -> bool:
        return isinstance(value, str | int | float) and value in self._arguments

    def _attributes(self) -> dict[str, Any]:
        owner = type(self._trigger)
        return {
            _SELF + name: value
            for name, value in vars(self._trigger).items()
            if not isinstance(getattr(owner, name, None), cached_property)
        }

    def _set_with(self, lost: set[str]) -> set[str]:
        """A client cannot be kept, so neither is the `is_connected` or `expires_at` that is set with it."""
        sources = (self._outline.source, *map(source_of, type(self._trigger).__mro__))
        groups = (names for source in sources for names in set_together(source))
        return {name for names in groups if names & lost for name in names}

    def _put_back(self, texts: dict[str, str], local_values: dict[str, Any]) -> None:
        for name, text in texts.items():
            values = vars(self._trigger) if name.startswith(_SELF) else local_values
            _assign(values, name.removeprefix(_SELF), _unwrapped(xcom.load(text)))


def _opened(token: str) -> dict[str, Any] | None:
    from stillair.sdk.serializing.encryption import decrypted

    try:
        return decrypted(token)
    except TypeError:
        _log.warning("The trigger starts afresh, since the stack's key has changed after its last turn.")
        return None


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


def _wrapped(value: Any) -> Any:
    """An XCom makes text of a key, such as a partition's number, and holds no deque."""
    if isinstance(value, dict):
        inner = {key: _wrapped(each) for key, each in value.items()}
        return inner if all(isinstance(key, str) for key in value) else {_PAIRS: list(inner.items())}
    if isinstance(value, deque):
        return {_DEQUE: [_wrapped(list(value)), value.maxlen]}
    return list(map(_wrapped, value)) if isinstance(value, list) else value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict) and _DEQUE in value:
        return deque(*_unwrapped(value[_DEQUE]))
    if isinstance(value, dict):
        return {key: _unwrapped(each) for key, each in value.get(_PAIRS, value.items())}
    return list(map(_unwrapped, value)) if isinstance(value, list) else value


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """What an XCom could hold. Clients and hooks are made again."""
    texts = {}
    for name, value in values.items():
        with suppress(Exception):
            xcom.load(text := xcom.dump(name, _wrapped(value)))
            texts[name] = text.decode()
    return texts
