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
from stillair.folders.reports import Problem
from stillair.operations.publishing.discovery import Ignoring, may_define_dags, syntax_of, walk
from stillair.operations.publishing.factories import imports_dag_factory
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.graph import check_cycle
from stillair.sdk.exceptions import AirflowDagDuplicatedIdException, AirflowFailException
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.extensions import policies
from stillair.sdk.loading import folder
from stillair.sdk.loading.files import load_beside_others
from stillair.sdk.unavailable import NO_DATABASE, unavailable
from stillair.yaml_reader import is_document
from stillair.yaml_reader.recognising import is_marked, likeness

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


class DagBag(LoggingMixin):
    """Its `import_errors` are those that publishing would report. It takes both Airflows' arguments."""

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
        if collect_dags:
            self.collect_dags(include_examples=include_examples, safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    @property
    def dag_warnings(self) -> set[DagWarning]:
        """For each DAG that names a pool which is not among `known_pools`."""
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
        top, stats = _found(dag_folder or self.dag_folder), []
        for path in _files_in(top):
            began = time.perf_counter()
            dags = self.process_file(path, only_if_updated, safe_mode)
            if str(path) in self.file_last_changed:
                counts = len(dags), sum(len(dag.tasks) for dag in dags), str([dag.dag_id for dag in dags])
                took, warned = timedelta(seconds=time.perf_counter() - began), self.captured_warnings
                name = path.name if path == top else path.relative_to(top).as_posix()
                stats.append(FileLoadStat(name, took, *counts, len(warned.get(str(path), ()))))
        self.dagbag_stats = sorted(stats, key=lambda each: each.duration, reverse=True)

    def process_file(
        self, filepath: Location, only_if_updated: bool = True, safe_mode: bool | None = None
    ) -> list[DAG]:
        path = Path(filepath)
        if not path.is_file():
            return []
        changed = datetime.fromtimestamp(path.stat().st_mtime)
        if only_if_updated and self.file_last_changed.get(str(path)) == changed:
            return []
        if safe_mode is None:
            safe_mode = folder.options().dag_discovery_safe_mode is not False
        # A DAG file that fills a bag from its own folder would never end.
        files = [each for each in _dag_files(path, safe_mode) if not scope.is_loading(os.path.abspath(each))]
        if files:
            self.file_last_changed[str(path)] = changed
        return [dag for file in files for dag in self._load(file)]

    def dagbag_report(self) -> str:
        return "\n".join(
            f"{each.file}: {each.dag_num} DAGs and {each.task_num} tasks in {each.duration}: {each.dags}"
            for each in self.dagbag_stats
        )

    def _load(self, file: Path) -> Iterator[DAG]:
        top = _found(self.dag_folder)
        with warnings.catch_warnings(record=True) as heard:
            loaded = load_beside_others(file, top if top.is_dir() else file.parent)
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
    paths = _files_in(Path(directory)) if directory else []
    return [
        str(path)
        for path in paths
        if not is_document(path.name) and path.is_file() and _dag_files(path, safe_mode)
    ]


def _placed(file: Path, problem: Problem) -> str:
    return f"{file}:{problem.line or 1}: {problem.message}"


def _found(location: Location) -> Path:
    """A DAG file names the folder as it is on Airflow's machines."""
    return Path(folder.located(location, "") if scope.current().file else location)


def _files_in(top: Path) -> list[Path]:
    if not top.is_dir():
        if scope.current().file and not top.exists():
            warn_ignored(
                f"The DagBag is empty, since {top.name} is not published with the DAG folder. Add it to "
                "`beside` under [dags] in stillair.toml.",
                None,
            )
        elif not top.exists():
            # Airflow's bag is then empty too, and a test of its import errors passes without having looked.
            warnings.warn(f"The DagBag is empty, since there is no {top}.", RuntimeWarning, stacklevel=4)
        return [top]
    ignoring = Ignoring(top, "", syntax_of(folder.current.settings))
    files = [path for path in walk(top) if not ignoring.ignores(path.relative_to(top).as_posix())]
    modules = (path for path in files if path.suffix == ".py" and path.exists())
    if any(imports_dag_factory(path.read_bytes()) for path in modules):
        return [path for path in files if is_marked(path.name) or not is_document(path.name)]
    return files


def _dag_files(path: Path, safe_mode: bool) -> list[Path]:
    if is_document(path.name):
        return [path] if likeness(path.name, path.read_bytes()) == "dag" else []
    sources = {path: path.read_bytes()} if path.suffix == ".py" else {}
    if path.suffix == zipped.SUFFIX:
        sources = {path / name: source for name, source in zipped.modules_in(path.read_bytes()).items()}
    return [file for file, source in sources.items() if not safe_mode or may_define_dags(source)]
