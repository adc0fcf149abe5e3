"""A digest of a user's object: its code and its data, and nothing that varies between processes.

The digest is stored, and a new one means a changed mapper. So no edit here may change any object's digest.
"""

import functools
import inspect
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import pendulum

from stillair.documents import digest
from stillair.partitions.parts import Part

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_OUR_PACKAGE = __name__.partition(".")[0]
# Where our own dependencies are: site-packages, or the Lambda layer.
_LIBRARY_FOLDER = PurePath(pendulum.__file__).parents[1]


def fingerprint(value: object) -> str:
    return _Walk().of(value)


class _Walk:
    def __init__(self) -> None:
        # Each value is kept beside its digest, so that no other takes its id.
        self._seen: dict[int, tuple[object, str]] = {}

    def of(self, value: object) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            self._seen[id(value)] = value, digest(type(value).__qualname__, *self._contents(value))
        return self._seen[id(value)][1]

    def _contents(self, value: Any) -> Iterable[str]:
        match value:
            case Enum():
                return [value.name, self.of(value.value)]
            case str() | bytes():
                return [ascii(value)]
            case _ if value is os.environ:
                return []
            case Mapping():
                return sorted(self.of(key) + self.of(item) for key, item in value.items())
            case Set():
                return sorted(map(self.of, value))
            case list() | tuple():
                return map(self.of, value)
            # These three take their names from the folder or the module that the file was loaded as.
            case ModuleType() | logging.Logger():
                return []
            case PurePath():
                return [ascii(value.name)]
        code = self._of_code(value)
        return self._of_instance(value) if code is None else code

    def _of_code(self, value: Any) -> Iterable[str] | None:
        """Return None unless the value is a class, a function or a wrapper of one."""
        match value:
            case type():
                return self._of_class(value)
            case FunctionType():
                return self._of_function(value)
            case CodeType():
                return [value.co_code.hex(), *value.co_names, self.of(value.co_consts)]
            case MethodType():
                return [self.of(value.__func__), self.of(value.__self__)]
            case classmethod() | staticmethod():
                return [self.of(value.__func__)]
            case property():
                return [self.of(value.fget)]
            case functools.cached_property():
                return [self.of(value.func)]
            case functools.partial():
                return [self.of((value.func, value.args, value.keywords))]
        return None

    def _of_instance(self, value: Any) -> Iterable[str]:
        kind = type(value)
        if callable(value) and hasattr(value, "__wrapped__"):
            return [self.of(value.__wrapped__)]
        if _is_library(kind) and not isinstance(value, Part):
            return [ascii(_ADDRESS.sub("", repr(value)))]
        state: Any = object.__getstate__(value)
        data: dict[str, Any] = {}
        for store in state if isinstance(state, tuple) else [state]:
            data.update(store or {})
        for name, _ in inspect.getmembers_static(kind, lambda m: isinstance(m, functools.cached_property)):
            data.pop(name, None)
        return [self.of(kind), self.of(data)]

    def _of_class(self, kind: type) -> Iterator[str]:
        yield kind.__qualname__
        if _is_library(kind):
            return
        yield self.of(kind.__bases__)
        for name, member in sorted(vars(kind).items()):
            # Python, dataclasses and attrs put bookkeeping and generated methods under such names.
            generated = name.startswith(("__", "_abc_")) and not (
                isinstance(member, FunctionType) and not _is_library(member) and _source(member)
            )
            if not generated:
                yield name + self.of(member)

    def _of_function(self, function: FunctionType) -> Iterator[str]:
        if _is_library(function):
            yield function.__name__
            yield self.of(getattr(function, "__wrapped__", None))
            return
        yield _source(function) or self.of(function.__code__)
        yield self.of((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable was never assigned.
                yield self.of(cell.cell_contents)
        names = sorted(name for name in set(_names(function.__code__)) if not name.startswith("__"))
        scope = function.__globals__
        modules = [scope[name] for name in names if isinstance(scope.get(name), ModuleType)]
        for space in (scope, *(vars(module) for module in modules if not _is_installed(vars(module)))):
            yield from (name + self.of(space[name]) for name in names if name in space)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _source(function: FunctionType) -> str | None:
    try:
        return ascii(inspect.getsource(function.__code__))
    except OSError:
        return None


def _is_library(code: type | FunctionType) -> bool:
    """Installed code counts by name alone, so that an upgrade does not look like a changed mapper."""
    if isinstance(code, FunctionType):
        return _is_installed(code.__globals__)
    module = sys.modules.get(code.__module__)
    return module is not None and _is_installed(vars(module))


def _is_installed(module: Mapping[str, Any]) -> bool:
    package = str(module.get("__name__")).partition(".")[0]
    file = PurePath(module.get("__file__") or "")
    return (
        package == _OUR_PACKAGE
        or package in sys.stdlib_module_names
        or file.is_relative_to(_LIBRARY_FOLDER / package)
    )
