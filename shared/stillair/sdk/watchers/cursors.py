"""Carrying a trigger's cursor, or its set of seen files, from one turn of a watcher to the next.

In Airflow `run` goes on for days. Here each turn starts it again, so the plain values that it had set
before its loop, and those that it had changed on `self`, are put back when it comes to that loop.
Any of them may be a credential, so they are stored encrypted.

What an XCom could hold is kept, with deques and dicts of any such keys. The locals of a function that `run`
calls are not. A client or a hook is made again, and a boolean or a name with `expir` in it that is set in the
same `if` or method starts afresh with it. A turn that is cut off in a `for` loop that yields fetches that
page again, so its events may repeat. All starts afresh once `run` returns, changes, has failed three times or
has been off.
"""

import ast
import inspect
import json
import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import FrameType
from typing import Any

from stillair.documents import JsonObject, digest
from stillair.sdk.connections import secrets
from stillair.sdk.serializing import xcom
from stillair.sdk.triggers.base import identity_of
from stillair.secrets.masking import secrets_in

_Loop = ast.While | ast.For | ast.AsyncFor
# A `for` over one of these counts attempts.
_COUNTERS = ("range", "count")
_SELF = "self."
_PAIRS, _DEQUE = "stillair.pairs", "stillair.deque"
_log = logging.getLogger(__name__)


class Outline:
    """Where a trigger's suspended `run` stands among its loops. An attribute's name is `self.NAME`."""

    def __init__(self, generator: Any) -> None:
        self.frame: FrameType | None = getattr(generator, "ag_frame", None)
        self.source = source_of(self.frame.f_code) if self.frame else ""
        self._tree = ast.parse(self.source)
        if self.frame:
            ast.increment_lineno(self._tree, self.frame.f_code.co_firstlineno - 2)
        # `ast.walk` gives the outer loops first.
        self.loops = [node for node in ast.walk(self._tree) if isinstance(node, _Loop)]
        self._items_slept_on: set[str] = set()

    @property
    def main_loop(self) -> ast.While | None:
        return next((each for each in self._around() if isinstance(each, ast.While)), None)

    @property
    def batch(self) -> _Loop | None:
        """A loop other than the main one, which may have more to yield of what was fetched before it."""
        main = self.main_loop
        others = (each for each in self._around() if each is not main and _has(each, ast.Yield))
        return next((each for each in others if not main or each.lineno > main.lineno), None)

    def sleeps_between_items(self) -> bool:
        """If so, a new turn would never reach the later items. With no other sleep, one round is enough."""
        batch = self.batch
        if not (self.frame and isinstance(batch, ast.For)) or set(_calls_in(batch.iter)) & set(_COUNTERS):
            return False
        inside, everywhere = list(_calls_in(batch)), list(_calls_in(self._tree))
        if everywhere.count("sleep") > inside.count("sleep") and "cycle" not in everywhere:
            return True
        values = self.frame.f_locals
        item = repr([self.frame.f_lineno, *(values.get(name) for name in sorted(set_in([batch.target])))])
        is_new = item not in self._items_slept_on
        self._items_slept_on.add(item)
        return is_new

    def set_before(self, loop: ast.While) -> set[str]:
        """The locals that the loop uses, and that are set before it."""
        used = {node.id for node in ast.walk(loop) if isinstance(node, ast.Name)}
        earlier = (node for node in ast.walk(self._tree) if isinstance(node, ast.Name))
        return used & set_in(node for node in earlier if node.lineno < loop.lineno)

    def copied_arguments(self) -> set[str]:
        """The locals that are set once, from the arguments alone."""
        code = self.frame.f_code if self.frame else None
        given = set(code.co_varnames[: code.co_argcount]) if code else set()
        stores = [
            name for node in ast.walk(self._tree) if isinstance(node, ast.Name) for name in set_in([node])
        ]
        return {
            name
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute | ast.Subscript)
            if getattr(node.value.value, "id", None) in given
            for name in set_in(node.targets)
            if stores.count(name) == 1
        }

    def set_before_batch(self) -> set[str]:
        """Returns what the main loop sets before its batch, such as the cursor of the next page."""
        main, batch = self.main_loop, self.batch
        if not (main and batch):
            return set()
        named = (node for node in ast.walk(main) if isinstance(node, ast.Name | ast.Attribute))
        return set_in(node for node in named if node.lineno < batch.lineno) - set_in([batch])

    def _around(self) -> list[_Loop]:
        line = self.frame.f_lineno if self.frame else None
        return [each for each in self.loops if line in lines_of(each)]


def lines_of(loop: _Loop) -> range:
    return range(loop.lineno, (loop.end_lineno or 0) + 1)


def set_in(nodes: Iterable[ast.AST]) -> set[str]:
    named = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {ast.unparse(each) for each in named if isinstance(each.ctx, ast.Store)}


def set_together(source: str) -> Iterator[set[str]]:
    """The names that each `if` sets, and each method that is no generator."""
    for node in ast.walk(ast.parse(source)):
        is_block = isinstance(node, ast.If | ast.FunctionDef | ast.AsyncFunctionDef)
        if is_block and getattr(node, "name", "") != "__init__" and not _has(node, ast.Yield):
            yield set_in([node])


def source_of(code: Any) -> str:
    """Returns the source with one line before it, or an empty text if the source cannot be had."""
    with suppress(OSError, SyntaxError, TypeError):
        source = inspect.getsource(code)
        # Dedenting would fail on a query or a comment that starts further left.
        source = f"{'if True:' * source[:1].isspace()}\n{source}"
        ast.parse(source)
        return source
    return ""


def _has(node: ast.AST, kind: type) -> bool:
    return any(isinstance(each, kind) for each in ast.walk(node))


def _calls_in(node: ast.AST) -> Iterator[str]:
    return (
        ast.unparse(each.func).rpartition(".")[2] for each in ast.walk(node) if isinstance(each, ast.Call)
    )


class Cursors:
    def __init__(self, trigger: Any, outline: Outline) -> None:
        """This must be made before the generator starts."""
        self._trigger, self._outline = trigger, outline
        arguments = trigger.serialize()[1]
        self._identity = digest(outline.source, identity_of(arguments), length=12)
        self._arguments = [each for each in arguments.values() if isinstance(each, str | int | float)]
        self._as_built = _as_text(self._attributes())
        # What is to be put back, until the generator has come that far.
        self._pending: JsonObject = {}
        self._other_trace = sys.gettrace()
        # The cursors during the batch that the trigger last yielded from, and before it fetched that batch.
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
        # This is imported late, since few triggers keep anything.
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
        # Mere copies of arguments are left out, or most triggers would have something to store.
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
    """Changes a collection in place, since another name may stand for the same one."""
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
    """Returns the values that an XCom could hold. The trigger makes its clients and hooks again."""
    texts = {}
    for name, value in values.items():
        with suppress(Exception):
            xcom.load(text := xcom.dump(name, _wrapped(value)))
            texts[name] = text.decode()
    return texts
