"""The classes, functions and files that a document names, and the parameters that they take.

A file's path starts from the DAG file's folder, the DAG folder or /usr/local/airflow.
"""

import functools
import importlib.util
import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import stillair
from stillair.documents import digest
from stillair.sdk.authoring import scope
from stillair.sdk.loading import folder
from stillair.sdk.yaml_builder.places import at
from stillair.yaml_reader.layout import IMPORT_PATH
from stillair.yaml_reader.nodes import Node


def imported(node: Node) -> Any:
    """A name with no module is one of Stillair's."""
    path = node.as_text()
    if path.partition(".")[0] in stillair.__all__:
        path = f"stillair.{path}"
    if not IMPORT_PATH.fullmatch(path):
        if close := get_close_matches(path[:100], stillair.__all__, n=1, cutoff=0.8):
            raise node.error(f"Stillair exports no {path!r}. Did you mean {close[0]!r}?")
        raise node.unexpected("an import path such as package.module.name, or a name that stillair exports")
    with at(node):
        try:
            return pkgutil.resolve_name(path)
        except AttributeError:
            # `resolve_name` hides why a module did not import, and importing it again shows that.
            module, _, name = path.rpartition(".")
            return getattr(importlib.import_module(module), name)


def function_at(node: Node) -> Callable[..., Any]:
    if not callable(function := imported(node)):
        raise node.unexpected("the import path of a function or a class")
    return function  # type: ignore[no-any-return]


def path_of(node: Node, file: str | None = None) -> str:
    """A file's path starts from the DAG file's folder, the DAG folder or Airflow's home."""
    written = os.path.expandvars(node.as_text())
    starts = (os.path.dirname(file or scope.current().file or ""), str(folder.current.root))
    for path in (folder.located(written, start) for start in starts):
        if os.path.isfile(path):
            return os.path.abspath(path)
    raise node.error(f"There is no file {node.text!r}. Give its path from the DAG file's folder.")


def function_in_file(name: Node, file: Node) -> Callable[..., Any]:
    path = path_of(file)
    # The name is the same in every process, since XComs refer to their classes by it.
    module_name = f"stillair_code_{digest(os.path.relpath(path, folder.current.root), length=16)}"
    if getattr(sys.modules.get(module_name), "__file__", None) != path:
        spec = importlib.util.spec_from_file_location(module_name, path)
        if spec is None or spec.loader is None:
            raise file.unexpected("a file that ends in .py")
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            with at(file):
                spec.loader.exec_module(sys.modules[module_name])
        except BaseException:
            del sys.modules[module_name]
            raise
    if not callable(function := getattr(sys.modules[module_name], name.as_text(), None)):
        raise name.error(f"{file.text} has no function {name.text!r}. Correct the name.")
    return function  # type: ignore[no-any-return]


def parameters_of(target: Any) -> dict[str, str]:
    """Each parameter's annotation, as text. A class has its bases' parameters too."""
    return _parameters(target) if hasattr(target, "__mro__") else _annotations(target)


@functools.cache
def _parameters(kind: type) -> dict[str, str]:
    inits = [vars(base)["__init__"] for base in reversed(kind.__mro__) if "__init__" in vars(base)]
    return {name: text for init in inits for name, text in _annotations(init).items()}


def _annotations(function: Callable[..., Any]) -> dict[str, str]:
    with suppress(TypeError, ValueError):
        found = inspect.signature(function).parameters.values()
        return {each.name: _annotation(each) for each in found if each.kind is not each.VAR_KEYWORD}
    return {}


def _annotation(parameter: inspect.Parameter) -> str:
    given = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    text = given if isinstance(given, str) else inspect.formatannotation(given)
    return re.sub(r"\b(\w+\.)+", "", text)
