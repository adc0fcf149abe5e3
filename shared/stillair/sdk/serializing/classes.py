"""Instances of users' classes. One is rebuilt only if its class is of a sort that could have been stored."""

import dataclasses
import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stillair.folders.settings import import_paths
from stillair.sdk.class_paths import class_at, module_of, our_class, path_of
from stillair.sdk.configuration import conf
from stillair.sdk.loading import folder
from stillair.sdk.serializing.tags import Parts

_ALLOWED_OPTION = "allowed_deserialization_classes"
_ALWAYS_ALLOWED = ("airflow.*", "stillair.*", "stillair_dag_*", "kubernetes.client.models.*")
_allowed: dict[str, type] = {}


def allow_class(cls: type) -> None:
    _allowed[path_of(cls)] = cls


def take_apart(what: str, value: Any) -> Parts:
    kind = type(value)
    origin = {"module": module_of(kind), "class": kind.__qualname__}
    versioned = origin | {"version": getattr(kind, "__version__", 0)}
    has_serialize = hasattr(kind, "serialize")
    if has_serialize and hasattr(kind, "deserialize"):
        return Parts("custom", value.serialize(), versioned)
    if isinstance(value, BaseModel):
        # Fields are stored by name, since an alias for writing need not be one for reading.
        data = value.model_dump(mode="json", by_alias=False, round_trip=True)
        return Parts("model", data, origin | {"by": "name"})
    if isinstance(value, Enum):
        return Parts("object", value.value, origin)
    if (names := _field_names(kind)) is not None:
        data = {name: getattr(value, name) for name in names if hasattr(value, name)}
        return Parts("dataclass" if dataclasses.is_dataclass(kind) else "object", data, versioned)
    if has_serialize:
        # As in Airflow, only a task that pulls it fails.
        return Parts("object", value.serialize(), versioned)
    raise TypeError(
        f"The {what} holds a value of type {kind.__qualname__}, which cannot be stored. "
        "Convert it to JSON values or a dataclass, or put the data in S3 and pass its address."
    )


def _field_names(kind: type) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    # The Kubernetes client's models had `openapi_types` before they were pydantic's.
    return list(kind.openapi_types) if hasattr(kind, "openapi_types") else None


def _arguments(kind: Any) -> dict[str, str]:
    """Returns, for each field, the argument of `__init__` that sets it."""
    if dataclasses.is_dataclass(kind):
        return {field.name: field.name for field in dataclasses.fields(kind) if field.init}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: field.alias for field in kind.__attrs_attrs__ if field.init}
    return {name: name for name in kind.openapi_types}


def _rebuilt(data: Any, tagged: dict[str, Any]) -> Any:
    kind, version = _class(tagged), tagged.get("version", 0)
    if isinstance(kind, type):
        if hasattr(kind, "serialize") and hasattr(kind, "deserialize"):
            return kind.deserialize(data, version)
        if issubclass(kind, BaseModel):
            # Only the first release stored a model's fields under their aliases.
            by_alias = tagged.get("by") != "name" and "name" not in tagged
            return kind.model_validate(data, strict=False, by_name=True, by_alias=by_alias)
        if issubclass(kind, Enum):
            return kind(data)
        if (names := _field_names(kind)) is not None:
            return _from_fields(kind, names, data, version)
        if tagged.get("module") == "stillair.sdk.asset_events":
            # The first release had a dataclass for an event's `source_dag_run`.
            return kind(**data)
    raise TypeError(
        f"An XCom holds a {kind.__qualname__}, which cannot be rebuilt. "
        "Give that class a static method deserialize(data, version), or make it a dataclass."
    )


def _from_fields(kind: type, names: list[str], data: dict[str, Any], version: int) -> Any:
    own = getattr(kind, "__version__", 0)
    if isinstance(version, int) and isinstance(own, int) and version > own:
        raise TypeError(
            f"An XCom holds version {version} of {kind.__qualname__}, and this task has version {own}. "
            "Run the task with the later version of the class."
        )
    arguments = _arguments(kind)
    set_later = {name: data[name] for name in names if name in data and name not in arguments}
    rebuilt = kind(
        **{arguments.get(name, name): each for name, each in data.items() if name not in set_later}
    )
    for name, each in set_later.items():
        object.__setattr__(rebuilt, name, each)
    return rebuilt


def _class(tagged: dict[str, Any]) -> Any:
    """Only a task can have stored a `module`. A `name` is from Airflow's format, which anyone may write."""
    if "name" in tagged:
        return allowed_class(tagged["name"])
    module, name = tagged["module"], tagged["class"]
    with _importing(name):
        return our_class(f"{module}.{name}") or attrgetter(name)(importlib.import_module(module))


def allowed_class(name: str) -> Any:
    if name in _allowed:
        return _allowed[name]
    _check_allowed(name)
    with _importing(name):
        found = class_at(name)
        # An allowed module also holds all that it imports.
        own_name = path_of(found)
    _check_allowed(own_name)
    return found


@contextmanager
def _importing(name: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, ValueError):
        raise TypeError(
            f"An XCom holds a {name}, and this task cannot import that class. "
            "Define it at the top level of a module that both tasks import."
        ) from None


def _check_allowed(name: str) -> None:
    globs, patterns = (conf.get("core", _ALLOWED_OPTION + end, "").split() for end in ("", "_regexp"))
    # Importing a package's __main__ runs it.
    if ".__" in name or not (
        any(fnmatchcase(name, glob) for glob in (*_ALWAYS_ALLOWED, *globs))
        or any(re.fullmatch(pattern, name) for pattern in patterns)
        or _is_in_loaded_module(name)
    ):
        raise ImportError(
            f"A stored value names the class {name}, which is neither in a module of the DAG folder that "
            f"this task has imported, nor allowed. If you trust it, add it to the option "
            f"core.{_ALLOWED_OPTION}."
        )


def _is_in_loaded_module(name: str) -> bool:
    """Whether an imported module of the DAG folder has the name. Any other may be a script, so is not run."""
    module, _, member = name.partition(".")
    while member and (inner := f"{module}.{member.partition('.')[0]}") in sys.modules:
        module, member = inner, member.partition(".")[2]
    found = sys.modules.get(module)
    if not (file := getattr(found, "__file__", None)) or member.partition(".")[0] not in vars(found):
        return False
    # The file must be where the module's name puts it, since a virtual environment may be in the project.
    places = (Path(top, *module.split(".")) for top in import_paths(folder.current.root))
    return any(Path(file) in (place.with_suffix(".py"), place / "__init__.py") for place in places)


REBUILDERS = dict.fromkeys(("custom", "model", "dataclass", "object"), _rebuilt)
