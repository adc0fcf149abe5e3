"""`DagBag`, with which a team's own tests load a folder in their own process."""

import os
import time
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from stillair.errors import IgnoredArgumentWarning
from stillair.folders import zipped
from stillair.folders.reports import FileReport, Problem
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.graph import check_cycle
from stillair.sdk.exceptions import AirflowDagDuplicatedIdException, AirflowFailException
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.extensions import policies
from stillair.sdk.loading import folder
from stillair.sdk.loading.discovery import (
    Ignoring,
    dag_documents,
    dag_modules,
    leave_to_factories,
    syntax_of,
    walk,
)
from stillair.sdk.loading.files import Openings, load_beside_others
from stillair.sdk.unavailable import NO_DATABASE, unavailable
from stillair.yaml_reader import is_document

Location = str | os.PathLike[str]


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str
    warning_num: int


class DagWarning(NamedTuple):
    dag_id: str
    warning_type: str
    message: str


class _DagFiles:
    """The DAG files in a folder, or in one file, by their POSIX path under `root`. Each is read once."""

    def __init__(self, top: Path, safe_mode: bool | None) -> None:
        self.root, paths = (top, walk(top)) if top.is_dir() else (top.parent, iter([top]))
        real, plugins = self.root.resolve(), folder.current.plugins.resolve()
        ignoring = Ignoring(
            real, "", syntax_of(folder.current.settings), plugins if real in plugins.parents else None
        )
        is_ignored = ignoring.ignores if top.is_dir() else lambda name: False
        self.contents: dict[str, bytes] = {}
        for path in filter(Path.is_file, paths):
            name = path.relative_to(self.root).as_posix()
            if path.suffix == zipped.SUFFIX and not is_ignored(name):
                inside = zipped.modules_in(path.read_bytes())
                self.contents |= {f"{name}/{module}": source for module, source in inside.items()}
            elif (path.suffix == ".py" or is_document(name)) and not is_ignored(name):
                self.contents[name] = path.read_bytes()
        modules = dag_modules(
            self.contents, folder.options().is_safe_mode if safe_mode is None else safe_mode
        )
        self.modules = [name for name in modules if not is_ignored(name)]
        self.documents = dag_documents(self.contents, is_ignored)

    def on_disk(self, names: list[str]) -> dict[Path, list[Path]]:
        """Group these DAG files by the file that holds them, which for zipped ones is their archive."""
        groups: dict[Path, list[Path]] = {}
        for file in (self.root / name for name in names):
            groups.setdefault(zipped.archive_of(file) or file, []).append(file)
        return groups


class DagBag(LoggingMixin):
    """A bag's `import_errors` are those that publishing would report. It takes both Airflows' arguments."""

    collect_dags_from_db = sync_to_db = unavailable("DagBag", NO_DATABASE)

    def __init__(
        self,
        dag_folder: Location | None = None,
        include_examples: bool = False,
        safe_mode: bool | None = None,
        read_dags_from_db: bool = False,
        store_serialized_dags: bool | None = None,
        load_op_links: bool = True,
        collect_dags: bool = True,
        known_pools: set[str] | None = None,
        bundle_path: Path | None = None,
        bundle_name: str | None = None,
    ) -> None:
        if read_dags_from_db or store_serialized_dags:
            raise AirflowFailException(f"A DagBag reads files, so leave out read_dags_from_db. {NO_DATABASE}")
        self.dag_folder = dag_folder or str(folder.current.root)
        self.read_dags_from_db, self.load_op_links = False, load_op_links
        self.known_pools, self.bundle_path, self.bundle_name = known_pools, bundle_path, bundle_name
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.captured_warnings: dict[str, tuple[str, ...]] = {}
        self.file_last_changed: dict[str, datetime] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        # `collect_dags` tells `process_file` which DAG files a file holds, so that it need not read it again.
        self._chosen: dict[Path, list[Path]] = {}
        # A file's report shows whether it makes DAGs from the folder's YAML files.
        self._reports: dict[Path, FileReport] = {}
        self._openings = Openings(Path(), ())
        if collect_dags:
            self.collect_dags(include_examples=include_examples, safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    @property
    def dag_warnings(self) -> set[DagWarning]:
        """There is one for each DAG that names a pool which is not among `known_pools`."""
        if self.known_pools is None:
            return set()
        unknown = {
            each: {task.pool for task in dag.tasks} - self.known_pools for each, dag in self.dags.items()
        }
        return {
            DagWarning(dag_id, "non-existent pool", f"The DAG {dag_id!r} has unknown pools: {sorted(pools)}")
            for dag_id, pools in unknown.items()
            if pools
        }

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: object = None) -> DAG | None:
        return self.dags.get(dag_id)

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        check_cycle(dag)
        policies.in_force("dag_policy")(dag)
        for task in dag.tasks:
            policies.in_force("task_policy")(task)
        self._add(dag)

    def _add(self, dag: DAG) -> None:
        other = self.dags.get(dag.dag_id)
        if other and other.fileloc != dag.fileloc:
            raise AirflowDagDuplicatedIdException(dag.dag_id, dag.fileloc, other.fileloc)
        self.dags[dag.dag_id] = dag

    def collect_dags(
        self,
        dag_folder: Location | None = None,
        only_if_updated: bool = True,
        include_examples: bool = False,
        safe_mode: bool | None = None,
    ) -> None:
        if include_examples:
            warnings.warn("Stillair has no example DAGs to include.", IgnoredArgumentWarning, stacklevel=3)
        top = _found(dag_folder or self.dag_folder)
        if not top.exists():
            _warn_of_absence(top)
        found = _DagFiles(top, safe_mode)
        self._openings = Openings(found.root, found.documents)
        stats = self._collect(found, found.modules, only_if_updated, safe_mode)
        reports = {
            name: self._reports.get(found.root / name, FileReport(file=name)) for name in found.modules
        }
        documents, _ = leave_to_factories(found.documents, found.contents, reports)
        stats += self._collect(found, documents, only_if_updated, safe_mode)
        self.dagbag_stats = sorted(stats, key=lambda each: each.duration, reverse=True)

    def _collect(
        self, found: _DagFiles, names: list[str], only_if_updated: bool, safe_mode: bool | None
    ) -> list[FileLoadStat]:
        stats = []
        # Each file goes through `process_file`, which a team's subclass may override.
        for path, files in found.on_disk(names).items():
            self._chosen[path] = files
            began = time.perf_counter()
            dags = self.process_file(path, only_if_updated, safe_mode)
            if str(path) in self.file_last_changed:
                counts = len(dags), sum(len(dag.tasks) for dag in dags), str([dag.dag_id for dag in dags])
                took, warned = timedelta(seconds=time.perf_counter() - began), self.captured_warnings
                name = path.relative_to(found.root).as_posix()
                stats.append(FileLoadStat(name, took, *counts, len(warned.get(str(path), ()))))
        return stats

    def process_file(
        self, filepath: Location, only_if_updated: bool = True, safe_mode: bool | None = None
    ) -> list[DAG]:
        path = Path(filepath)
        files = self._chosen.pop(path, None)
        if not path.is_file():
            return []
        changed = datetime.fromtimestamp(path.stat().st_mtime)
        if only_if_updated and self.file_last_changed.get(str(path)) == changed:
            return []
        if files is None:
            found = _DagFiles(path, safe_mode)
            documents, _ = leave_to_factories(found.documents, found.contents, {})
            files = [found.root / name for name in (*found.modules, *documents)]
        # A DAG file that fills a bag from its own folder would never end.
        if files := [each for each in files if not scope.is_loading(os.path.abspath(each))]:
            self.file_last_changed[str(path)] = changed
        return [dag for file in files for dag in self._load(file)]

    def dagbag_report(self) -> str:
        return "\n".join(
            f"{each.file}: {each.dag_num} DAGs and {each.task_num} tasks in {each.duration}: {each.dags}"
            for each in self.dagbag_stats
        )

    def _load(self, file: Path) -> Iterator[DAG]:
        top = _found(self.dag_folder)
        with warnings.catch_warnings(record=True) as heard, self._openings.noted() as opened:
            loaded = load_beside_others(file, top if top.is_dir() else file.parent)
        self._reports[file] = loaded.report.model_copy(update={"opened": sorted(opened)})
        said = [f"{each.filename}:{each.lineno}: {each.category.__name__}: {each.message}" for each in heard]
        said += [_placed(file, each) for each in loaded.report.warnings]
        errors = [_placed(file, each) for each in loaded.report.errors]
        for dag in loaded.dags.values():
            try:
                self._add(dag)
                yield dag
            except AirflowDagDuplicatedIdException as error:
                errors.append(f"{type(error).__name__}: {error}")
        self.import_errors.pop(str(file), None)
        self.captured_warnings.pop(str(file), None)
        if errors:
            self.import_errors[str(file)] = "\n".join(errors)
        if said:
            self.captured_warnings[str(file)] = tuple(said)


def list_py_file_paths(
    directory: Location | None, safe_mode: bool = True, include_examples: bool | None = None
) -> list[str]:
    if not directory:
        return []
    if not Path(directory).exists():
        _warn_of_absence(Path(directory))
    found = _DagFiles(Path(directory), bool(safe_mode))
    return list(map(str, found.on_disk(found.modules)))


def _placed(file: Path, problem: Problem) -> str:
    return f"{file}:{problem.line or 1}: {problem.message}"


def _found(location: Location) -> Path:
    """A DAG file names the folder as it is on Airflow's machines."""
    return Path(folder.located(location, "") if scope.current().file else location)


def _warn_of_absence(top: Path) -> None:
    if scope.current().file:
        warn_ignored(
            f"The DagBag is empty, since {top.name} is not published with the DAG folder. Add it to "
            "`beside` under [dags] in stillair.toml.",
            None,
        )
    else:
        # Airflow's bag is then empty too, and a test of its import errors passes without having looked.
        warnings.warn(f"The DagBag is empty, since there is no {top}.", RuntimeWarning, stacklevel=4)
