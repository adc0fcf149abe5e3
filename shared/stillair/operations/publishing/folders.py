"""Reading the files that make up a DAG folder, or go with a single DAG file."""

import ast
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from stillair import limits
from stillair.errors import LimitError, NotFoundError
from stillair.folders import zipped
from stillair.folders.bundles import BundledFile
from stillair.folders.options import Judged
from stillair.folders.reports import Problem
from stillair.folders.settings import (
    BESIDE_PATH,
    CONFIG_NAME,
    DAGS_NAME,
    OUR_FOLDER,
    PLUGINS_PATH,
    SETTINGS_PATH,
    FolderSettings,
)
from stillair.operations.publishing.layout import (
    Layout,
    find_local_settings,
    find_options,
    shown,
    top_of,
    zipped_local_settings,
)
from stillair.sdk.loading.discovery import Ignoring, dag_documents, dag_modules, is_skipped, syntax_of, walk
from stillair.yaml_reader import is_document
from stillair.yaml_reader.layout import DEFAULTS_FILES, IMPORT_PATH
from stillair.yaml_reader.recognising import Likeness, texts_in


@dataclass
class Folder:
    """The files as they were at one moment, by their POSIX path in the bundle."""

    root: Path
    # Set when one file was asked for, not its folder.
    only: str | None = None
    files: dict[str, BundledFile] = field(default_factory=dict)
    # The modules in zip archives, by their names as DAG files. The bundle holds only the archives.
    zipped_modules: dict[str, bytes] = field(default_factory=dict)
    # A damaged archive may be only data. If it held DAGs, those must not be removed.
    damaged_archives: set[str] = field(default_factory=set)
    unreadable: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    size: int = 0
    companions: dict[str, Path] = field(default_factory=dict)
    # The YAML and JSON files that are DAG files, and those that only look somewhat like one.
    documents: dict[str, Likeness] = field(default_factory=dict)
    # The documents that a warning says are laid out wrongly. A slip of indentation must not remove DAGs.
    misshapen: set[str] = field(default_factory=set)
    options: Judged = field(default_factory=Judged)
    # The files that `airflow_local_settings` needs besides the plugins. None if the folder has no policies.
    policies: dict[str, BundledFile] | None = None

    @property
    def settings(self) -> FolderSettings:
        file = self.files.get(SETTINGS_PATH)
        return FolderSettings.model_validate_json(file.content) if file else FolderSettings()

    @property
    def dag_files(self) -> list[str]:
        if self.only in self.files and not self.only.endswith(zipped.SUFFIX):
            return [self.only]
        settings = self.settings
        found = {name for name, likeness in self.documents.items() if likeness == "dag"}
        found.update(dag_modules(self.contents, settings.options.is_safe_mode))
        return sorted(filter(self.covers, found - {*settings.ignored}))

    @property
    def contents(self) -> dict[str, bytes]:
        return {name: file.content for name, file in self.files.items()} | self.zipped_modules

    def covers(self, file: str) -> bool:
        """Whether that DAG file, if it still exists, was asked for."""
        return self.only in (None, file, file.rpartition("/")[0])

    def content_of(self, file: str) -> bytes:
        """The content is empty if there is no such file."""
        return self.files[file].content if file in self.files else self.zipped_modules.get(file, b"")

    @property
    def source(self) -> str:
        """A name that is the same in every clone of a repository, so that CI and a laptop agree."""
        for top in (self.root, *self.root.parents):
            if (top / ".git").exists() and (origin := _origin_of(top)):
                return PurePosixPath(origin, self.root.relative_to(top)).as_posix()
        return self.root.as_posix()

    def add(self, path: Path, name: str | None = None) -> None:
        name = name or path.relative_to(self.root).as_posix()
        try:
            name.encode()
            status = path.stat()
            self._count(status.st_size, name)
            self.files[name] = BundledFile(path.read_bytes(), bool(status.st_mode & 0o100))
            if name.endswith(zipped.SUFFIX) and not name.startswith(f"{OUR_FOLDER}/"):
                modules = zipped.modules_if_readable(self.files[name].content)
                if modules is None:
                    self.damaged_archives.add(name)
                for module, source in (modules or {}).items():
                    self._count(len(source), name)
                    self.zipped_modules[f"{name}/{module}"] = source
        except (OSError, UnicodeEncodeError) as error:
            # An editor's temporary file may have gone since the folder was listed.
            if isinstance(error, FileNotFoundError) and not path.is_symlink():
                return
            cause = error.strerror if isinstance(error, OSError) else "its name is not UTF-8"
            message = f"The file cannot be read: {cause}. Fix it or remove it."
            self.unreadable.append(Problem(file=limits.shorten(name), message=message))

    def _count(self, size: int, name: str) -> None:
        self.size += size
        if self.size > limits.BUNDLE_BYTES or len(self.files) >= limits.BUNDLE_FILES:
            raise LimitError(
                f"{self.root} holds over {limits.BUNDLE_BYTES // 2**20} MB or {limits.BUNDLE_FILES:,} files "
                f"(reached at {name}). Keep the DAGs in a folder of their own, and data in S3."
            )


def read_folder(given: Path, layout: Layout | None = None) -> Folder:
    layout, folder = layout or Layout(), _read_own_files(given)
    folder.companions = layout.companions(folder.root)
    for place, top in folder.companions.items():
        for path in walk(top) if top.is_dir() else [top]:
            folder.add(path, PurePosixPath(place, path.relative_to(top)).as_posix())
    folder.options = find_options(folder.root, layout)
    folder.warnings += folder.options.warnings
    damaged = "The file cannot be read as a zip archive. Any DAGs published from it keep their last version."
    folder.warnings += [Problem(file=name, message=damaged) for name in sorted(folder.damaged_archives)]
    _add_local_settings(folder, layout)
    settings = layout.settings.model_copy(update={"options": folder.options.options})
    ignoring = Ignoring(folder.root, "", syntax_of(settings), folder.companions.get(PLUGINS_PATH))
    folder.documents = {} if folder.only else dag_documents(folder.contents, ignoring.ignores)
    settings.ignored = _ignored(folder, ignoring, settings)
    if settings != FolderSettings():
        folder.files[SETTINGS_PATH] = BundledFile(settings.to_json().encode())
    return folder


def _add_local_settings(folder: Folder, layout: Layout) -> None:
    """From `config`, which often holds credentials, only modules and the files that they name are taken."""
    root, found = folder.root, find_local_settings(folder.root, layout)
    if not found:
        message = "Stillair does not unzip plugins, so its policies would not run. Unzip it into plugins/."
        zipped_ones = zipped_local_settings(root, layout)
        folder.options.errors += [Problem(file=shown(path, root), message=message) for path in zipped_ones]
        return
    unused = f"The file has no effect, since {shown(found[0], root)} is found first. Remove one of them."
    folder.warnings += [Problem(file=shown(path, root), message=unused) for path in found[1:]]
    top, plugins, folder.policies = top_of(found[0]), folder.companions.get(PLUGINS_PATH), {}
    if plugins and top.parent == plugins.resolve():
        return
    own = Folder(top.parent)
    taken = own.root if own.root.name == CONFIG_NAME else top
    for path in walk(taken) if taken.is_dir() else [taken]:
        is_new = path.relative_to(own.root).as_posix() not in own.files
        if is_new and path.suffix == ".py" and path.name != "webserver_config.py":
            _add_with_what_it_names(own, path)
    folder.policies = {f"{BESIDE_PATH}/{CONFIG_NAME}/{name}": file for name, file in own.files.items()}
    if folder.only or own.root != root:
        folder.files |= folder.policies
        folder.unreadable += own.unreadable


def _ignored(folder: Folder, own: Ignoring, settings: FolderSettings) -> list[str]:
    """List the Python files that are not to be loaded as DAG files, and then those not to be plugins."""
    modules = [] if folder.only else dag_modules(folder.contents, settings.options.is_safe_mode)
    ignored = sorted(filter(own.ignores, modules))
    folder.warnings += own.warnings
    if plugins := folder.companions.get(PLUGINS_PATH):
        theirs, prefix = Ignoring(plugins, PLUGINS_PATH, syntax_of(settings)), f"{PLUGINS_PATH}/"
        modules = sorted(name for name in folder.files if name.startswith(prefix) and name.endswith(".py"))
        ignored += [name for name in modules if theirs.ignores(name.removeprefix(prefix))]
        folder.warnings += theirs.warnings
    return ignored


def _read_own_files(given: Path) -> Folder:
    if given.is_dir():
        folder = Folder(given.resolve())
        for path in walk(folder.root):
            folder.add(path)
        return folder
    if not given.is_file():
        raise NotFoundError(f"There is no file or folder {given}. Give a DAG file, or a folder of them.")
    folder = Folder(given.parent.resolve(), only=given.name)
    _add_with_what_it_names(folder, folder.root / given.name)
    return folder


def _origin_of(repository: Path) -> str:
    """Return the origin as host/path, however it was cloned, and without credentials that CI puts in it."""
    if not shutil.which("git"):
        return ""
    command = ["git", "-C", str(repository), "config", "--get", "remote.origin.url"]
    url = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    parts = urlsplit(url if "://" in url else "ssh://" + url.replace(":", "/", 1))
    return f"{parts.hostname or ''}{parts.path}".rstrip("/").removesuffix(".git")


def _add_with_what_it_names(folder: Folder, first: Path) -> None:
    """A lone file may sit among anything, so only the neighbours that it imports or names go with it."""
    neighbours = {path.name: path for path in folder.root.iterdir() if not is_skipped(path.name)}
    neighbours.pop(first.name, None)
    pending = [first]
    while pending:
        path = pending.pop()
        folder.add(path)
        file = folder.files.get(path.relative_to(folder.root).as_posix())
        is_settings = is_document(first.name) and (path == first or path.name in DEFAULTS_FILES)
        if file and (is_settings or path == first or path.suffix == ".py"):
            names = _names_in_document(path.name, file.content) if is_settings else _names_in(file.content)
            for named in filter(None, (neighbours.pop(name, None) for name in names)):
                pending += walk(named) if named.is_dir() else [named] * named.is_file()


def _names_in_document(name: str, content: bytes) -> Iterator[str]:
    yield from DEFAULTS_FILES
    for text in (node.as_text() for node in texts_in(name, content)):
        top = text.partition(".")[0]
        yield from (top, f"{top}.py") if IMPORT_PATH.fullmatch(text) else ()
        yield text.rpartition(f"/{DAGS_NAME}/")[2].lstrip("./").partition("/")[0].strip()


def _names_in(source: bytes) -> Iterator[str]:
    # Loading the file reports why it does not parse.
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = (
                    [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                )
                for top in (module.partition(".")[0] for module in modules):
                    yield from (top, f"{top}.py")
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value.lstrip("./").partition("/")[0].strip()
