"""Following a DAG file's imports through its repository's own modules. Only Airflow's are really imported."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec
from inspect import getattr_static
from pathlib import Path

import stillair
from stillair.compat import docker_types
from stillair.compat.tables.providers import REPLACED, provider_of
from stillair.folders.reports import Need
from stillair.folders.settings import DAGS_NAME
from stillair.providers import PREFIX, provider_module
from stillair.sdk.configuration import conf, why_not_set
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.migration_check.source_needs import Import, Source
from stillair.sdk.yaml_builder.code import path_of
from stillair.yaml_reader import is_document
from stillair.yaml_reader.nodes import DocumentError
from stillair.yaml_reader.recognising import code_named_in


class Sources:
    """One DAG file and every module of its own repository that it may import."""

    def __init__(self, path: Path, root: Path) -> None:
        self._root = root
        self._repository = root.parent if root.name == DAGS_NAME else root
        self._files = [path]
        # These are added while `needs` runs.
        self.warnings: list[str] = []

    def needs(self) -> Iterator[Need]:
        # The list grows as its files are read.
        for path in self._files:
            source, file = Source(path), Path(os.path.relpath(path, self._root)).as_posix()
            if is_document(file):
                source.imports = list(self._imports_of_document(path))
            yield from (need.model_copy(update={"file": file}) for need in source.needs)
            self.warnings += [
                f"{why_not_set(section, option)} The option is read in {file}, line {line}."
                for section, option, line in source.options
                if not conf.has_option(section, option)
            ]
            for each in source.imports:
                place = {"file": file, "line": each.line, "is_optional": each.is_optional}
                yield from (need.model_copy(update=place) for need in self._needs_of(each, path))

    def _imports_of_document(self, path: Path) -> Iterator[Import]:
        for node in code_named_in(path.name, path.read_bytes()):
            if str(node.key).endswith("_file"):
                # Loading the document reports a file that is missing.
                with suppress(DocumentError):
                    found = Path(path_of(node, str(path)))
                    self._files += [found] * (found not in self._files)
            elif node.as_text().partition(".")[0] not in stillair.__all__:
                # Only an attribute follows the decorator `task` or a class.
                module, name = re.split(r"\.(?=task\b|[A-Z]|\w+$)", node.as_text(), maxsplit=1)
                yield Import(module, [name.partition(".")[0]], 0, node.line, False)

    def _needs_of(self, statement: Import, importer: Path) -> Iterator[Need]:
        parts = statement.module.split(".") if statement.module else []
        if statement.level:
            self._follow([str(importer.parents[: statement.level][-1])], parts, statement.names)
        elif parts[0] == "airflow":
            for name in statement.names or [""]:
                yield from _needs_of_airflows(statement.module, name)
        elif (
            statement.module == docker_types.MODULE
            and set(statement.names or [""]) <= docker_types.NAMES.keys()
        ):
            return  # A worker that lacks the library has stand-ins for these.
        elif parts[0] not in sys.stdlib_module_names and parts[0] != "stillair":
            spec = _installed(parts[0])
            if spec and self._is_own(spec):
                self._follow(sys.path, parts, statement.names)
            else:
                yield _library(spec, parts, statement.names)

    def _follow(self, folders: Sequence[str], parts: Sequence[str], names: Sequence[str]) -> None:
        for part in parts:
            spec = PathFinder.find_spec(part, folders)
            folders = list(spec.submodule_search_locations or []) if spec else []
            if spec and spec.origin and spec.origin.endswith(".py") and Path(spec.origin) not in self._files:
                self._files.append(Path(spec.origin))
        for name in names:
            self._follow(folders, [name], [])

    def _is_own(self, spec: ModuleSpec) -> bool:
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        return any(Path(place).resolve().is_relative_to(self._repository.resolve()) for place in places)


def _installed(top: str) -> ModuleSpec | None:
    try:
        spec = find_spec(top)
        return None if spec and spec.origin == docker_types.ORIGIN else spec
    except ValueError:
        # Someone has put it in `sys.modules`, with no file behind it.
        return ModuleSpec(top, None, origin="built-in")


def _library(spec: ModuleSpec | None, parts: list[str], names: list[str]) -> Need:
    """Under a shared name such as `google.cloud`, each part may be another library."""
    steps, length = [*parts, *names[:1]], 1
    while spec and not spec.origin and length < len(steps):
        spec = PathFinder.find_spec(steps[length], list(spec.submodule_search_locations or []))
        length += 1
    return Need(kind="package", name=".".join(steps[:length]), is_missing=spec is None)


def _needs_of_airflows(module: str, name: str) -> Iterator[Need]:
    whole = f"{module}.{name}".rstrip(".")
    try:
        parent = import_module(module)
        value = (
            parent if not name else getattr(parent, name) if hasattr(parent, name) else import_module(whole)
        )
    except Exception as error:
        yield _why_not_imported(whole, error)
        return
    # `task` would look for a decorator of that name in every installed package.
    if isinstance(message := getattr_static(value, "cannot_run", None), str):
        yield Need(kind="cannot_run", name=name, detail=message, is_missing=True)
    # An old path leads into a provider too, and a provider's path may lead to a class of ours.
    home = sys.modules.get(getattr(value, "__module__", None) or whole, parent)
    if "__file__" in vars(home) and (provider := provider_module(home.__name__)):
        yield Need(kind="package", name=provider[1], is_missing=False)


def _why_not_imported(whole: str, error: Exception) -> Need:
    absent = error.name if isinstance(error, ModuleNotFoundError) else None
    if absent and absent.partition(".")[0] != "airflow":
        return Need(kind="package", name=absent, is_missing=True)
    provider = None if provider_of(whole) in REPLACED else provider_module(whole)
    named = [provider[1]] if provider else []
    for requirement in (*named, *re.findall(rf"{PREFIX}[a-z0-9-]+", str(error))):
        if not any(distributions(name=requirement)):
            return Need(kind="package", name=requirement, is_missing=True)
    return Need(kind="import", name=whole, detail=one_line(error).partition(": ")[2], is_missing=True)
