"""Checking a folder after each save, and loading again only the files that the save can have changed."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import basename, dirname
from typing import Self

from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.folders.reports import FileReport, Reads
from stillair.folders.settings import BESIDE_PATH, DAGS_NAME
from stillair.operations.publishing.checking import Checked, check_copy
from stillair.operations.publishing.folders import Folder, read_folder
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.loader import Loader
from stillair.operations.publishing.uses import Uses, is_for_every_dag
from stillair.runtime import Runtime
from stillair.worker.disk import remove
from stillair.worker.purity import Stamps, stamp_of


@dataclass
class _Difference:
    """Its paths are relative to the folder that holds the copy, as those of `Reads` are."""

    paths: set[str] = field(default_factory=set)
    # The folders in which an entry has come or gone, and the modules that such an entry could be.
    folders: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, changed: Iterable[str], before: Collection[str], after: Collection[str]) -> Self:
        entries = set() if before == after else _with_folders(before) ^ _with_folders(after)
        # A file may have become a folder of the same name.
        entries |= {_place(name) for name in changed if (name in before) != (name in after)}
        modules = {basename(entry).partition(".")[0] for entry in entries}
        return cls({*map(_place, changed), *entries}, set(map(dirname, entries)), modules)

    def reaches(self, reads: Reads) -> bool:
        return bool(self.paths & reads.paths or self.folders & reads.listed or self.modules & reads.modules)


class Reloader:
    """With nothing `postponed`, a check gives what `checking.check` would. Close it, to end its process."""

    def __init__(self, runtime: Runtime, path: Path, layout: Layout, has_stack: bool = True) -> None:
        self._runtime, self._path, self._layout = runtime, path, layout
        self._scratch = Path(os.path.realpath(tempfile.mkdtemp(prefix="stillair-check-")))
        self._copy = self._scratch / DAGS_NAME
        self._loader = Loader(runtime, self._copy, has_stack, layout.environment, fewest_files=1)
        self._packer = bundles.Packer()
        self._files: Mapping[str, BundledFile] = {}
        self._documents: set[str] = set()
        # The copy as it was made, and what is outside it as the loads found it.
        self._on_disk: dict[str, tuple[int, int]] | None = None
        self._stamps: Stamps = {}
        # The last report of each file that nothing has touched since.
        self._reports: dict[str, FileReport] = {}
        # Of the last check: the files that differed from the one before, and the DAG files that it loaded.
        self.changed: list[str] = []
        self.loaded: list[str] = []
        # These files are yet to be loaded, only in case the last save has changed them in a way not seen.
        self.postponed: list[str] = []
        self._reused: set[str] = set()
        self._uses, self._used = Uses(), dict[str, str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._loader.close()
        remove(self._scratch)

    @property
    def doubts(self) -> dict[str, str]:
        """By DAG file, why it is loaded after every save."""
        reads = {file: report.reads for file, report in sorted(self._reports.items())}
        return {file: each.doubt for file, each in reads.items() if each and each.doubt}

    def check(self, postpones: bool = False) -> Checked:
        """A large library takes a second to import, and a save need not wait for each file that has one."""
        return self._check(0 if postpones else None, is_save=True)

    def catch_up(self, count: int) -> Checked:
        """Load so many of the postponed files."""
        return self._check(count, is_save=False)

    def _check(self, most_in_case: int | None, is_save: bool) -> Checked:
        folder = read_folder(self._path, self._layout)
        folder.options.raise_errors()
        files, earlier = folder.files, self._files
        self.changed = sorted(name for name in {*files, *earlier} if files.get(name) != earlier.get(name))
        self.loaded, bundle = [], self._packer.pack(files)
        # A load may have written to the copy, and another may have read that.
        is_intact = _state_of(self._scratch) == self._on_disk
        # A report says which documents its file opened, so it goes if one becomes or stops being a document.
        touched = {*self.changed, *self._documents.symmetric_difference(folder.documents)}
        self._forget(_Difference.of(touched, earlier.keys(), files.keys()), is_intact)
        self._postpone(folder, most_in_case, is_save or bool(self.changed))
        self._on_disk = None
        self._update_copy(files, bundle, is_in_place=is_intact and files.keys() == earlier.keys())
        self._files, self._documents, self._on_disk = files, set(folder.documents), _state_of(self._scratch)
        return check_copy(folder, bundle, self._copy, self._parse)

    def _forget(self, difference: _Difference, is_intact: bool) -> None:
        is_outside_same = all(stamp_of(path) == stamp for path, stamp in self._stamps.items())
        concerns_all = any(map(_concerns_every_file, self.changed))
        if concerns_all or not (is_outside_same and self._stamps):
            # Perhaps a library has been installed. The loader's process has looked for those too.
            self._loader.close()
            self._stamps = {place: stamp_of(place) for place in sys.path if os.path.isabs(place)}
        if concerns_all or not (is_intact and is_outside_same):
            self._reports = {}
        now = self._runtime.now()
        self._reports = {
            file: report
            for file, report in self._reports.items()
            if (reads := report.reads) and not (reads.until and reads.until <= now)
            if _place(file) not in difference.paths and not difference.reaches(reads)
        }

    def _postpone(self, folder: Folder, most: int | None, is_save: bool) -> None:
        """A file that reads variables, or whose text names what has changed, is never postponed."""
        known, files = self._reports, folder.dag_files
        unsure = [file for file in files if file in known and not _stands(known[file])]
        # Those that have waited come first, or frequent saves would keep some from ever being loaded.
        waiting, urgent = [file for file in self.postponed if file in unsure], set[str]()
        if is_save:
            before, self._used = self._used, self._uses.digests(folder, files)
            urgent = {
                file for file in unsure if known[file].reads_stack or self._used[file] != before.get(file)
            }
            waiting = [file for file in dict.fromkeys([*waiting, *unsure]) if file not in urgent]
        self.postponed = [] if most is None else waiting[most:]
        self._reused = set(unsure) - urgent - set(waiting[:most])

    def _update_copy(self, files: Mapping[str, BundledFile], bundle: bytes, is_in_place: bool) -> None:
        if is_in_place:
            for name in self.changed:
                (path := self._scratch / _place(name)).write_bytes(files[name].content)
                path.chmod(0o755 if files[name].is_executable else 0o644)
        else:
            remove(self._scratch)
            self._scratch.mkdir(0o700)
            bundles.unpack(bundle, self._copy)

    def _parse(
        self, files: Sequence[str], watched: Collection[str] = (), probe: None = None
    ) -> list[FileReport]:
        known = self._reports
        wanted = [
            file
            for file in files
            if file not in self._reused and not (file in known and _stands(known[file]))
        ]
        # With the same files before it, a trace would stop at the same doubt.
        doubted = {
            file: reads for file in wanted if file in known and (reads := known[file].reads) and reads.doubt
        }
        reports = self._loader.parse(wanted, watched=watched, traced=set(wanted) - doubted.keys())
        for file, report in zip(wanted, reports, strict=True):
            report.reads, known[file] = report.reads or doubted.get(file), report
            self._stamps = (report.reads.stamps if report.reads else {}) | self._stamps
        self.loaded += wanted
        return [known[file] for file in files]


def _stands(report: FileReport) -> bool:
    return bool(report.reads and not (report.reads.doubt or report.reads_stack or report.errors))


def _concerns_every_file(name: str) -> bool:
    """A package that is installed in the folder may bring plugins."""
    return is_for_every_dag(name) or any(mark in name for mark in (".dist-info", ".egg-info"))


def _place(name: str) -> str:
    """Where `bundles.unpack` puts the bundle's file."""
    beside = name.removeprefix(f"{BESIDE_PATH}/")
    return f"{DAGS_NAME}/{name}" if beside == name else beside


def _with_folders(names: Iterable[str]) -> set[str]:
    found = set[str]()
    for path in map(_place, names):
        while path and path not in found:
            found.add(path)
            path = dirname(path)
    return found


def _state_of(top: Path) -> dict[str, tuple[int, int]]:
    state, pending = {}, [str(top)] * top.is_dir()
    while pending:
        for entry in list(os.scandir(pending.pop())):
            facts = entry.stat(follow_symlinks=False)
            state[entry.path] = facts.st_size, facts.st_ctime_ns
            pending += [entry.path] * entry.is_dir(follow_symlinks=False)
    return state
