"""Naming the installed package whose code lacks something, since a DAG's author cannot mend that."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import NamedTuple

from stillair.sdk.authoring import scope

# These modules only pass on a request for a name, so they are never to blame for it.
_GO_BETWEENS = ("importlib", "enum", "pkgutil", "stillair", "airflow.providers.common.compat._compat_utils")
_LOOK_UPS = ("__getattr__", "__getattribute__", "fetch")


class Package(NamedTuple):
    name: str
    version: str
    is_provider: bool

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def needs(self, what: str) -> str:
        return (
            f"The package {self} uses {what}, which Stillair does not have. Do without that part of the "
            "package, or require another version of it. "
            "Stillair's docs/reference/providers.md#what-has-been-run lists those that work."
        )


def package_of(frame: FrameType) -> Package | None:
    file = frame.f_code.co_filename
    # The DAG file is in no package, and looking would cost each try a listing of its folder.
    return None if scope.is_loading(file) else _package_with(frame.f_globals.get("__name__", ""), file)


@cache
def _package_with(module: str, file: str) -> Package | None:
    parts, path = module.split("."), Path(file)
    depth = len(parts) - (path.stem != "__init__")
    if depth >= len(path.parents):
        return None
    site = path.parents[depth]
    entry = f"\n{path.relative_to(site).as_posix()},"
    # The likeliest package is read first, since there may be hundreds.
    records = sorted(site.glob("*.dist-info/RECORD"), key=lambda each: _likeness(each, parts), reverse=True)
    for record in records:
        if entry in "\n" + record.read_text(encoding="utf-8"):
            # This is slow to import, and few tasks need it.
            from importlib.metadata import Distribution

            found = Distribution.at(record.parent)
            is_provider = "apache_airflow_provider" in found.entry_points.groups
            return Package(found.name, found.version, is_provider)
    return None


def _likeness(record: Path, parts: list[str]) -> int:
    return len(set(re.split("[_-]", record.parent.name)).intersection(parts[:4]))


def asking(frames: Iterable[FrameType]) -> FrameType | None:
    """Returns the frame whose code asked for the name. `frames` has the innermost first."""
    return next((frame for frame in frames if not _is_go_between(frame)), None)


def _is_go_between(frame: FrameType) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{each}.") for each in _GO_BETWEENS)


def package_asking_now() -> Package | None:
    frame = asking(frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return frame and package_of(frame)


def about_package(error: ImportError | AttributeError) -> str | None:
    """What to add to the error of a name that a package's code did not find."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]
    if not (frame := asking(frames)) or not (package := package_of(frame)) or str(package) in str(error):
        return None
    if isinstance(error, AttributeError):
        is_its_own_doing = all(each.f_code.co_name in _LOOK_UPS for each in frames[: frames.index(frame)])
        owner = _name_if_ours(error.obj) if is_its_own_doing else None
        return owner and package.needs(f"{owner}.{error.name}")
    # The common-compat provider raises its own error from ours.
    if str(package) in str(error.__cause__):
        return str(error.__cause__)
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("airflow"):
        return (
            f"The package {package} imports {error.name}, which is not installed. Add the library that has "
            "it to the project's requirements."
        )
    return f"The import is in the package {package}."


def _name_if_ours(owner: object) -> str | None:
    """Names the Airflow module, or the class of Stillair's, that the object is or extends."""
    if isinstance(owner, ModuleType):
        is_ours = owner.__name__.startswith("stillair.") or (
            owner.__name__.partition(".")[0] == "airflow" and "__file__" not in vars(owner)
        )
        return owner.__name__ if is_ours else None
    kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
    return next((kind.__name__ for kind in kinds if kind.__module__.startswith("stillair.")), None)
