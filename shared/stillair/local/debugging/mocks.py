"""A test's mocks of libraries that the stack uses too, such as `subprocess.run`, are for its tasks alone.

This module imports nothing of the stack's, which must not be imported under those mocks.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

# A test that replaces a stream, a logger's method or the debugger means that for the stack too.
_LIBRARIES = {*sys.stdlib_module_names, "boto3", "botocore"} - {"sys", "logging", "bdb", "pdb"}


class _Replaced(NamedTuple):
    owner: Any
    name: str
    original: object
    mock: object


class Mocks:
    def __init__(self) -> None:
        self._replaced: list[_Replaced] = []

    def find(self) -> None:
        """Find those of `unittest.mock` and of pytest's `monkeypatch`. Neither keeps a list of them all."""
        originals: dict[tuple[Any, str], list[object]] = {}
        for owner, name, original in _patches():
            if isinstance(owner, ModuleType | type) and _is_librarys(owner) and name in vars(owner):
                originals.setdefault((owner, name), []).append(original)
        for (owner, name), found in originals.items():
            # Of two patches of one name, the later has the earlier's mock as its original.
            if real := [each for each in found if callable(each) and _is_librarys(each)]:
                self._replaced.append(_Replaced(owner, name, real[0], vars(owner)[name]))

    @contextmanager
    def in_force(self, are_on: bool) -> Iterator[None]:
        before = [vars(each.owner)[each.name] for each in self._replaced]
        for each in self._replaced:
            setattr(each.owner, each.name, each.mock if are_on else each.original)
        try:
            yield
        finally:
            for each, value in zip(self._replaced, before, strict=True):
                setattr(each.owner, each.name, value)


def _patches() -> Iterator[tuple[Any, str, object]]:
    for each in gc.get_objects():
        kind = type(each).__name__
        if kind == "_patch" and "temp_original" in vars(each):
            yield each.target, each.attribute, each.temp_original
        elif kind == "MonkeyPatch":
            yield from getattr(each, "_setattr", ())


def _is_librarys(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    if not isinstance(module, str):
        # A method that is written in C has only its class.
        return type(thing).__module__ == "builtins"
    return module.partition(".")[0] in _LIBRARIES and module != "unittest.mock"
