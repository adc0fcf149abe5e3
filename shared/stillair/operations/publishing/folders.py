"""Which files make up a DAG folder, or go with a single DAG file."""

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
    LOCAL_SETTINGS_FILES,
    OUR_FOLDER,
    PLUGINS_PATH,
    SETTINGS_PATH,
    FolderSettings,
)
from stillair.operations.publishing.discovery import Ignoring, is_skipped, may_define_dags, syntax_of, walk
from stillair.operations.publishing.layout import (
    Layout,
    find_local_settings,
    find_options,
    shown,
    top_of,
    zipped_local_settings,
)
from stillair.yaml_reader import is_document
from stillair.yaml_reader.layout import DEFAULTS_FILES, IMPORT_PATH
from stillair.yaml_reader.recognising import Likeness, likeness, texts_in


@dataclass
class Folder:
    """The files as they were at one moment, by their POSIX path in the bundle."""

    root: Path
    # Set when one file was asked for, not its folder.
    only: str | None = None
    files: dict[str, BundledFile] = field(default_factory=dict)
    # By their names as DAG files. The bundle holds only their archives.
    zipped_modules: dict[str, bytes] = field(default_factory=dict)
    # They may be only data. If they held DAGs, those must not be removed.
    damaged_archives: set[str] = field(default_factory=set)
    unreadable: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    size: int = 0
    companions: dict[str, Path] = field(default_factory=dict)
    # The YAML and JSON files that are DAG files, and those that only look somewhat like one.
    documents: dict[str, Likeness] = field(default_factory=dict)
    # Of the latter, those that have been warned of. A slip of indentation must not remove their DAGs.
    misshapen: set[str] = field(default_factory=set)
    options: Judged = field(default_factory=Judged)
    # If it has `airflow_local_settings`: what that needs in a bundle which has the plugins and no DAG folder.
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
        return sorted(filter(self.covers, found.union(self.modules_to_run(settings)) - {*settings.ignored}))

    def modules_to_run(self, settings: FolderSettings) -> list[str]:
        """Before `.airflowignore` has its say."""
        takes_all = settings.options.dag_discovery_safe_mode is False
        names = (name for name in (*self.files, *self.zipped_modules) if name.endswith(".py"))
        own = sorted(name for name in names if not name.startswith((f"{OUR_FOLDER}/", *LOCAL_SETTINGS_FILES)))
        return [name for name in own if takes_all or may_define_dags(self.content_of(name))]

    def covers(self, file: str) -> bool:
        """Whether that DAG file, if it still exists, was asked for."""
        return self.only in (None, file, file.rpartition("/")[0])

    def content_of(self, file: str) -> bytes:
        """Empty if there is no such file."""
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
            cause = error.strerror if isinstance(error, OSError) else "its name is not UTF-8"
            message = f"It cannot be read: {cause}. Fix it or remove it."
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
    damaged = "It cannot be read as a zip archive. Any DAGs published from it keep their last version."
    folder.warnings += [Problem(file=name, message=damaged) for name in sorted(folder.damaged_archives)]
    _add_local_settings(folder, layout)
    settings = layout.settings.model_copy(update={"options": folder.options.options})
    settings.ignored = _ignored(folder, settings)
    folder.documents = {} if folder.only else dict(_documents(folder, syntax_of(settings)))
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
    unused = f"It has no effect, since {shown(found[0], root)} is found first. Remove one of them."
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


def _documents(folder: Folder, syntax: str) -> Iterator[tuple[str, Likeness]]:
    plugins, own = folder.companions.get(PLUGINS_PATH), Ignoring(folder.root, "", syntax)
    for name, file in folder.files.items():
        is_elsewhere = name.startswith(OUR_FOLDER) or (
            plugins and (folder.root / name).is_relative_to(plugins)
        )
        found = likeness(name, file.content) if is_document(name) and not is_elsewhere else "other"
        if found != "other" and not own.ignores(name):
            yield name, found


def _ignored(folder: Folder, settings: FolderSettings) -> list[str]:
    plugins, syntax = folder.companions.get(PLUGINS_PATH), syntax_of(settings)
    own = Ignoring(folder.root, "", syntax)
    # A plugins folder may lie inside the DAG folder, and still holds no DAG files.
    ignored = [
        name
        for name in ([] if folder.only else folder.modules_to_run(settings))
        if own.ignores(name) or (plugins and (folder.root / name).is_relative_to(plugins))
    ]
    folder.warnings += own.warnings
    if plugins:
        theirs, prefix = Ignoring(plugins, PLUGINS_PATH, syntax), f"{PLUGINS_PATH}/"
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
    """As host/path, however it was cloned, and without the credentials that CI puts in the URL."""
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
