"""The DAG objects that tries run on: the caller's own, or those of the working copy's files."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

from stillair import compat
from stillair.deploy.layouts import find_layout
from stillair.engine.serialized import SerializedDag
from stillair.errors import IgnoredArgumentWarning, StillairError
from stillair.folders.bundles import BundledFile
from stillair.folders.reports import FileReport
from stillair.folders.settings import PLUGINS_NAME, PLUGINS_PATH, import_paths
from stillair.operations.publishing.checking import Checked, FoundDag
from stillair.operations.publishing.folders import Folder
from stillair.operations.publishing.layout import find_local_settings, top_of
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.execution.tracebacks import is_ours
from stillair.sdk.extensions import listeners, mutation, policies
from stillair.sdk.extensions.plugins import load_plugins
from stillair.sdk.loading import folder
from stillair.sdk.loading.files import LoadedFile, load_beside_others
from stillair.sdk.loading.serializing import serialize_dag
from stillair.worker.protocol import Assignment

# Cluster policies change the DAG that they see, so they see each only once.
_admitted: WeakSet[DAG] = WeakSet()


@dataclass
class _Load:
    loaded: LoadedFile
    # What a worker that loaded the file would have: the signs of its Airflow, and the variables that it set.
    signs: dict[int, str]
    variables: dict[str, str] = field(default_factory=dict)


class WorkingCopy:
    def __init__(self, published: Folder) -> None:
        self._published = published
        self.root = published.root
        self._by_file: dict[str, _Load] = {}
        self._own: dict[str, _Load] = {}

    @contextmanager
    def entered(self, keeps_callers_settings: bool) -> Iterator[None]:
        """DAG files can be imported inside this block, which leaves none of their modules behind."""
        root, companions, here = self.root, self._published.companions, folder.current
        before, path, modules = dict(vars(here)), list(sys.path), dict(sys.modules)
        finders, writes_no_bytecode = list(sys.meta_path), sys.dont_write_bytecode
        plugins = companions.get(PLUGINS_PATH, root.parent / PLUGINS_NAME)
        if not (keeps_callers_settings and here.root != Path()):
            vars(here).update(vars(folder.Folder(root, self._published.settings, unbundled_plugins=plugins)))
        beside = [each for place, each in companions.items() if place != PLUGINS_PATH]
        settings = [top_of(each) for each in find_local_settings(root, find_layout(root))[:1]]
        paths = *import_paths(root), plugins, *(each.parent for each in (*settings, *beside))
        sys.path += [each for each in dict.fromkeys(map(str, paths)) if each not in sys.path]
        sys.dont_write_bytecode = True
        compat.install()
        added = [each for each in sys.meta_path if each not in finders]
        try:
            with warnings.catch_warnings():
                yield
        finally:
            vars(here).update(before)
            sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode
            sys.meta_path[:] = [each for each in sys.meta_path if each not in added]
            _restore_modules(modules, [root, plugins, *settings, *beside], with_airflow=bool(added))

    def adopt(self, dag: DAG, file: str, checked: Checked) -> None:
        """Put the DAG into `checked`, as loading would have found it. Its tries run on this very object."""
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always", IgnoredArgumentWarning)
            checked.definitions[dag.dag_id] = [
                found := FoundDag(self._serialized(dag), file, dag.source_line)
            ]
        if not checked.folder.content_of(file):
            # Publishing looks at each DAG's file, and a test's or a notebook's is in no bundle.
            checked.folder = replace(checked.folder, files=checked.folder.files | {file: BundledFile(b"")})
        said = {each.message for each in checked.warnings}
        checked.warnings += map(found.problem, sorted({str(each.message) for each in heard} - said))
        self._own[dag.dag_id] = _Load(LoadedFile(FileReport(file=file), {dag.dag_id: dag}), dag.signs)

    def _serialized(self, dag: DAG) -> SerializedDag:
        policies.load_policies()
        if folder.current.from_plugins is None:
            load_plugins()
        folder.current.signs = dict(dag.signs)
        # A DAG has a line if a `DagBag` has loaded it, which applies the policies.
        if dag.source_line is None and dag not in _admitted:
            if not policies.admits(dag):
                raise StillairError(f"The cluster's dag_policy skips the DAG {dag.dag_id!r}.")
            _admitted.add(dag)
        return listeners.listened(mutation.mutated(serialize_dag(dag), dag))

    def loaded_for(self, assignment: Assignment) -> LoadedFile:
        """Call this in the try's surroundings, since the file's code may run."""
        load = self._own.get(assignment.dag_id) or self._by_file.get(assignment.file)
        if load is None:
            before = dict(os.environ)
            loaded = load_beside_others(self.root / assignment.file, self.root)
            changed = dict(os.environ.items() - before.items())
            load = self._by_file[assignment.file] = _Load(loaded, dict(folder.current.signs), changed)
        folder.current.signs = dict(load.signs)
        os.environ.update(load.variables)
        return load.loaded


def _restore_modules(before: dict[str, ModuleType], places: list[Path], with_airflow: bool) -> None:
    """Libraries that a task has imported stay, since many cannot be imported twice."""
    libraries = tuple(os.path.join(each, "") for each in (sys.prefix, sys.base_prefix))
    tops = tuple(os.path.join(each, "") if each.is_dir() else str(each) for each in places)

    def is_left_behind(name: str, module: object) -> bool:
        if with_airflow and name.partition(".")[0] == "airflow":
            return True
        facts = getattr(module, "__dict__", {}) if isinstance(module, ModuleType) else {}
        # A package without an `__init__.py` has only its folders.
        folders = getattr(facts.get("__path__"), "_path", None)
        file = facts.get("__file__") or (folders and os.path.join(folders[0], ""))
        if not isinstance(file, str) or is_ours(file):
            return False
        # An environment may be inside the DAG folder, or the DAG folder inside /usr.
        top = max((each for each in (*tops, *libraries) if file.startswith(each)), key=len, default=None)
        return top in tops

    for name, module in list(sys.modules.items()):
        if before.get(name) is not module and is_left_behind(name, module):
            del sys.modules[name]
            parent, _, last = name.rpartition(".")
            if getattr(sys.modules.get(parent), "__dict__", {}).get(last) is module:
                delattr(sys.modules[parent], last)
    sys.modules.update({name: module for name, module in before.items() if name not in sys.modules})
