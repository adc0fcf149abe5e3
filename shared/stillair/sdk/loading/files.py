"""Loading one DAG file. That changes `sys.path` and `sys.modules`, so publishing gives each a process."""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from pydantic import ValidationError

from stillair import compat, limits
from stillair.documents import digest
from stillair.errors import IgnoredArgumentWarning, StillairError
from stillair.folders import zipped
from stillair.folders.reports import FileReport, LoadedDag, Problem
from stillair.folders.settings import LOCAL_SETTINGS_FILES, PLUGINS_NAME
from stillair.sdk import airflow2
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.graph import LocatedError
from stillair.sdk.execution.tracebacks import is_ours, one_line
from stillair.sdk.extensions import listeners, mutation, policies
from stillair.sdk.extensions.plugins import load_plugins
from stillair.sdk.loading import folder
from stillair.sdk.loading.serializing import serialize_dag
from stillair.sdk.yaml_builder.places import Place
from stillair.yaml_reader import is_document
from stillair.yaml_reader.nodes import DocumentError

# Python's compiler says one of these of a file that is not UTF-8.
WRONG_ENCODING = ("(unicode error) 'utf-8' codec", "source code string cannot contain null bytes")


@dataclass
class LoadedFile:
    report: FileReport
    # The DAGs that loaded without error, by id.
    dags: dict[str, DAG] = field(default_factory=dict)
    may_lack_other_tasks: bool = False


def load_file(
    path: Path,
    root: Path,
    only: str | None = None,
    task_id: str | None = None,
    allow: Callable[[float], None] | None = None,
) -> LoadedFile:
    """Run a DAG file and describe its DAGs. It never raises: the report holds what went wrong.

    A try wants `only` its own DAG, and no description, since publishing has made that.
    `allow` is told the seconds that a cluster policy gives the file, if one does.
    """
    # A user's own folder is left as it is. In a worker's, compiled files spare the next try some work.
    sys.dont_write_bytecode |= not only
    return _Loader(path, root, scope.AirflowParsingContext(only, task_id)).load(is_alone=True, allow=allow)


def load_beside_others(path: Path, root: Path) -> LoadedFile:
    """Loads a file for a `DagBag`. The process keeps its settings, and can still be interrupted."""
    signs = dict(folder.current.signs)
    loaded = _Loader(path, root, scope.EVERYTHING).load(is_alone=False)
    if scope.current().file:
        # A DAG file that fills a bag is written for the same Airflow afterwards.
        folder.current.signs |= signs
    return loaded


class KeptFile:
    """A file that has run once, for tries of any of its DAGs. Each try has a copy of it, in a fork."""

    def __init__(self, path: Path, root: Path, on_parsing_context: Callable[[], NoReturn]) -> None:
        self._loader = _Loader(path, root, on_parsing_context)
        with self._loader.recording_warnings():
            dags = self._loader.run(is_alone=True)
        self.has_failed = dags is None
        self._has_policies = not self.has_failed and policies.look_at_dags()
        self._by_id: dict[str, list[DAG]] = {}
        for dag in dags or ():
            self._by_id.setdefault(dag.dag_id, []).append(dag)

    def settled_dags(self) -> list[DAG]:
        """The DAGs that tries will get just as they are now."""
        return [] if self._has_policies else [dags[-1] for dags in self._by_id.values()]

    def loaded_for(self, dag_id: str) -> LoadedFile:
        """Cluster policies run here, in the try, since they see only the DAG that is wanted."""
        with self._loader.recording_warnings() if self._has_policies else nullcontext():
            return self._loader.admit(self._by_id.get(dag_id, []), self._has_policies)


class Openings:
    """Notes which of the named files under `root` this process opens, as a factory opens its YAML files."""

    # An audit hook cannot be removed, so one hook serves all who are listening.
    _listeners: ClassVar[list[tuple[dict[str, str], set[str]]]] = []

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._by_path = {os.path.realpath(root / name): name for name in names}

    @contextmanager
    def noted(self) -> Iterator[set[str]]:
        if self._by_path:
            self._add_hook()
        self._listeners.append((self._by_path, opened := set[str]()))
        try:
            yield opened
        finally:
            self._listeners.pop()

    @classmethod
    @cache
    def _add_hook(cls) -> None:
        def hear(event: str, details: tuple[object, ...]) -> None:
            if event == "open" and isinstance(details[0], str | os.PathLike):
                for by_path, opened in cls._listeners:
                    if name := by_path.get(os.path.realpath(str(details[0]))):
                        opened.add(name)

        sys.addaudithook(hear)


class _ZippedLoader(importlib.abc.SourceLoader):
    """Reads a file that is inside an archive, for tracebacks and `inspect` too."""

    def __init__(self, path: str) -> None:
        self._path = path

    def get_filename(self, fullname: str) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return zipped.read(Path(path))


class _Loader:
    def __init__(self, path: Path, root: Path, wanted: scope.Wanted) -> None:
        self._path = os.path.abspath(path)
        self._root = os.path.abspath(root)
        self._wanted = wanted
        self._report = FileReport(file=self._relative(self._path))
        self._loaded = LoadedFile(self._report)
        self._warned: set[tuple[str, str | None]] = set()

    def load(self, is_alone: bool, allow: Callable[[float], None] | None = None) -> LoadedFile:
        with self.recording_warnings():
            if (dags := self.run(is_alone, allow)) is None:
                return self._loaded
            if only := getattr(self._wanted, "dag_id", None):
                return self.admit([dag for dag in dags if dag.dag_id == only])
            dags = list(filter(self._is_admitted, dags))
            self._describe(dags)
            airflow2.warn_of_other_meaning(self._loaded.dags.values())
        own_ids = {None, *(dag.dag_id for dag in dags)}
        self._report.warnings = [warning for warning in self._report.warnings if warning.dag_id in own_ids]
        return self._loaded

    def run(self, is_alone: bool, allow: Callable[[float], None] | None = None) -> list[DAG] | None:
        """Returns the file's DAGs, or None if it has failed."""
        compat.install()
        try:
            if is_alone:
                folder.enter(Path(self._root))
            self._load_as(LOCAL_SETTINGS_FILES[0], policies.load_policies)
            if folder.current.from_plugins is None:
                self._load_as(PLUGINS_NAME, load_plugins)
            if allow and (seconds := policies.import_timeout(self._path)) is not None:
                allow(seconds)
            # A plugin's imports say nothing of this file.
            folder.current.signs.clear()
            return self._build_document() if is_document(self._path) else self._run_file()
        except BaseException as error:
            if not is_alone and not isinstance(error, Exception | SystemExit):
                raise
            self._report.errors.append(self._file_problem(error))
            return None

    def admit(self, dags: list[DAG], has_policies: bool = True) -> LoadedFile:
        self._loaded.dags = {dag.dag_id: dag for dag in dags if not has_policies or self._is_admitted(dag)}
        return self._loaded

    def _load_as(self, name: str, load: Callable[[], object]) -> None:
        """Loads the policies or the plugins. Their warnings go under their own name, not each DAG file's."""
        before = len(self._report.warnings)
        load()
        for warning in self._report.warnings[before:]:
            warning.file = name

    def _run_file(self) -> list[DAG]:
        # The name is the same in every process, since XComs refer to their classes by it.
        name = f"stillair_dag_{digest(self._report.file, length=16)}"
        loader: importlib.abc.Loader = importlib.machinery.SourceFileLoader(name, self._path)
        if archive := zipped.archive_of(Path(self._path)):
            # The archive goes first, so that the file gets the libraries that are packed with it.
            sys.path.insert(0, str(archive))
            loader = _ZippedLoader(self._path)
        spec = importlib.util.spec_from_file_location(name, self._path, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        with scope.loading(self._path, self._wanted) as here:
            loader.exec_module(module)
        self._loaded.may_lack_other_tasks = here.knows_its_task
        # Importing an asset from a sibling DAG file runs that file, but its DAGs are still its own.
        own = [dag for dag, file in here.finished if file == self._path or not self._is_in_folder(file)]
        in_globals = [value for value in vars(module).values() if issubclass(type(value), DAG)]
        return list(dict.fromkeys([*own, *in_globals]))

    def _build_document(self) -> list[DAG]:
        # This is imported late, so that a Python file does not wait for it.
        from stillair.sdk.yaml_builder.dags import dags_in

        with scope.loading(self._path):
            found = dict(dags_in(self._path, self._root))
        for dag_id, error in found.items():
            if isinstance(error, DocumentError):
                self._report.errors.append(error.node.problem(str(error), self._report.file, dag_id))
        return [dag for dag in found.values() if isinstance(dag, DAG)]

    def _is_admitted(self, dag: DAG) -> bool:
        try:
            return policies.admits(dag)
        except LocatedError as error:
            self._report.errors.append(self._problem(str(error), error.line, dag.dag_id))
            return False

    def _describe(self, dags: list[DAG]) -> None:
        by_id: dict[str, list[DAG]] = {}
        for dag in dags:
            by_id.setdefault(dag.dag_id, []).append(dag)
        for dag_id, (dag, *others) in sorted(by_id.items()):
            try:
                if others:
                    raise LocatedError(
                        f"The DAG id {dag_id!r} is also used at line {dag.source_line}. Rename one of them.",
                        others[0].source_line,
                    )
                serialized = mutation.mutated(serialize_dag(dag), dag)
                described = LoadedDag(serialized=listeners.listened(serialized), line=dag.source_line)
                # Text that cannot be written fails this DAG here, and not the whole report later.
                described.to_json()
                self._report.dags.append(described)
                self._loaded.dags[dag_id] = dag
            except BaseException as error:
                line = error.line if isinstance(error, LocatedError) else self._line_of(error)
                self._report.errors.append(self._problem(_cause(error), line or dag.source_line, dag_id))

    def _file_problem(self, error: BaseException) -> Problem:
        if isinstance(error, DocumentError):
            return error.node.problem(str(error), self._report.file)
        message = one_line(error)
        if isinstance(error, SyntaxError | ValueError) and any(sign in message for sign in WRONG_ENCODING):
            message += " (Save the file as UTF-8.)"
        file, line = next(
            reversed([place for place in _places(error) if self._is_in_folder(place[0])]), ("", None)
        )
        if file and file != self._path:
            message += f" (in {self._relative(file)}, line {line})"
        return self._problem(message, self._line_of(error), None)

    def _line_of(self, error: BaseException) -> int | None:
        if written_at := vars(error).get(scope.LINE_OF_ERROR):
            return int(written_at)
        return next((line for file, line in reversed(_places(error)) if file == self._path), None)

    @contextmanager
    def recording_warnings(self) -> Iterator[None]:
        """This avoids `catch_warnings`, which would undo the filters that the file sets for its tasks."""
        show_as_usual = warnings.showwarning

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            if not isinstance(message, IgnoredArgumentWarning):
                return show_as_usual(message, *details, **more)
            # One `default_args` would otherwise warn once for each task.
            text, dag_id = str(message), vars(message).get("dag_id")
            if (text, dag_id) not in self._warned:
                self._warned.add((text, dag_id))
                line = vars(message).get("line") or scope.current_line()
                self._report.warnings.append(self._problem(text, line, dag_id))
            return None

        warnings.simplefilter("always", IgnoredArgumentWarning)
        warnings.showwarning = show
        try:
            yield
        finally:
            warnings.showwarning = show_as_usual

    def _problem(self, message: str, line: int | None, dag_id: str | None) -> Problem:
        if isinstance(line, Place):
            return line.problem(message, self._report.file, dag_id)
        return Problem(file=self._report.file, line=line, message=limits.shorten(message), dag_id=dag_id)

    def _is_in_folder(self, file: str) -> bool:
        return file.startswith(os.path.join(self._root, "")) and not is_ours(file)

    def _relative(self, file: str) -> str:
        return limits.shorten(Path(os.path.relpath(file, self._root)).as_posix())


def _places(error: BaseException) -> list[tuple[str, int | None]]:
    """The files and lines that led to the error, the deepest last."""
    places: list[tuple[str, int | None]] = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or None))
    return places


def _cause(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))} is {first['input']!r}. {first['msg']}."
    return str(error) if isinstance(error, StillairError) else one_line(error)
