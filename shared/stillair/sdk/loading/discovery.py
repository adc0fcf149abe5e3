"""Which of a folder's files are DAG files. Publishing and `DagBag` choose by these same rules."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from stillair.errors import StillairError
from stillair.folders.reports import FileReport, Problem
from stillair.folders.settings import LOCAL_SETTINGS_FILES, OUR_FOLDER, FolderSettings
from stillair.yaml_reader import is_document
from stillair.yaml_reader.recognising import Likeness, is_marked, likeness

IGNORE_FILE = ".airflowignore"
# Whether a file or folder is ignored. None leaves it to the `.airflowignore` further up.
Rule = Callable[[PurePosixPath, bool], bool | None]
# In a glob these are plain characters, which few file names have.
LIKE_A_REGEXP = re.compile(r"^\^|\$$|\.[*+]$|\.\*.|\\[.d]|\|")
SKIPPED_FOLDERS = ("__pycache__", "__MACOSX", "node_modules")
_IMPORTS_DAG_FACTORY = re.compile(rb"^[ \t]*(from|import)[ \t]+dagfactory\b", re.MULTILINE)
_OTHER_LAYOUT = (
    "The file names operators, and is not loaded, as it is not laid out as a DAG file: the DAG's id, `tasks` "
    "under it, and a whole import path for each `operator`. Correct it, or name it in .airflowignore."
)


def walk(top: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(parent)) in seen or "pyvenv.cfg" in files:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_skipped(name))
        paths = (Path(parent, name) for name in sorted(files) if not is_skipped(name))
        # A dangling link to a Python file is reported; sockets and pipes are left out.
        yield from (path for path in paths if path.is_file() or (path.suffix == ".py" and not path.exists()))


def is_skipped(name: str) -> bool:
    return name.startswith(".") or name in SKIPPED_FOLDERS


def dag_modules(contents: Mapping[str, bytes], safe_mode: bool) -> list[str]:
    """List the Python files to run, before `.airflowignore` has its say. `contents` is by POSIX path."""
    others = f"{OUR_FOLDER}/", *LOCAL_SETTINGS_FILES
    names = (name for name in contents if name.endswith(".py") and not name.startswith(others))
    return [name for name in names if not safe_mode or _may_define_dags(contents[name])]


def _may_define_dags(content: bytes) -> bool:
    """Any other Python file is a helper or a script, and is not run for its own sake."""
    # Without its NULs a UTF-16 file shows its words too, and so is reported, not passed over.
    text = content.replace(b"\0", b"").lower()
    return b"stillair" in text or (b"airflow" in text and (b"dag" in text or b"asset" in text))


def dag_documents(contents: Mapping[str, bytes], is_ignored: Callable[[str], bool]) -> dict[str, Likeness]:
    """Find the YAML and JSON files that are DAG files, and those that only look somewhat like one."""
    names = (name for name in contents if is_document(name) and not name.startswith(OUR_FOLDER))
    found = {name: likeness(name, contents[name]) for name in names}
    return {name: kind for name, kind in found.items() if kind != "other" and not is_ignored(name)}


def leave_to_factories(
    documents: Mapping[str, Likeness], contents: Mapping[str, bytes], reports: Mapping[str, FileReport]
) -> tuple[list[str], list[Problem]]:
    """Given the Python DAG files' reports, return the documents to load, and warnings about the others.

    A factory is a Python file that makes DAGs from documents. Where there is one, the documents that it
    does not use may be those that it has been told to pass over, so they are left to it too.
    """
    unmarked = {name for name, kind in documents.items() if kind == "dag" and not is_marked(name)}
    factories = [
        file
        for file, report in reports.items()
        if unmarked.intersection(report.opened) or _IMPORTS_DAG_FACTORY.search(contents[file])
    ]
    kept, warnings = [], []
    for name, kind in documents.items():
        readers = [report for report in reports.values() if name in report.opened]
        is_served = any(
            dag.serialized.dag_id.encode() in contents[name] for each in readers for dag in each.dags
        )
        if kind == "near" and not (readers or factories):
            warnings.append(Problem(file=name, message=_OTHER_LAYOUT))
        elif factories and name in unmarked and not is_served:
            stem, _, suffix = name.rpartition(".")
            message = (
                f"The file is left to {factories[0]}, which reads such files itself. For Stillair to load "
                f"it, remove that file or rename this one {stem}.dag.{suffix}."
            )
            warnings.append(Problem(file=name, message=message))
        elif kind == "dag" and not is_served:
            kept.append(name)
    return kept, warnings


def syntax_of(settings: FolderSettings) -> str:
    return settings.options.dag_ignore_file_syntax or ("regexp" if settings.written_for == 2 else "glob")


class Ignoring:
    """The `.airflowignore` files in and under one folder, which is at `place` in the bundle.

    An ignored file is not loaded for its own sake, but can still be imported or read. A `plugins` folder
    that lies inside the DAG folder is ignored too.
    """

    def __init__(self, top: Path, place: str, syntax: str, plugins: Path | None = None) -> None:
        self.warnings: list[Problem] = []
        self._top, self._place, self._syntax = top, place, syntax
        self._plugins = plugins and os.path.join(plugins, "")
        self._rule_in, self._has_rules = cache(self._read_rule), cache(self._look_for_rules)

    def ignores(self, name: str) -> bool:
        """Nothing brings back a file in an ignored folder."""
        if self._plugins and os.path.join(self._top, name, "").startswith(self._plugins):
            return True
        if not self._has_rules(os.path.dirname(name)):
            return False
        file = PurePosixPath(name)
        return any(self._matches(path, path != file) for path in (*reversed(file.parents[:-1]), file))

    def _look_for_rules(self, folder: str) -> bool:
        """Whether the folder, or one above it, has an `.airflowignore`. Most have none, and this is quick."""
        has_own = (self._top / folder / IGNORE_FILE).is_file()
        return has_own or (bool(folder) and self._has_rules(os.path.dirname(folder)))

    def _matches(self, path: PurePosixPath, is_folder: bool) -> bool:
        return bool(_first(self._rule_in(folder)(path, is_folder) for folder in path.parents))

    def _read_rule(self, folder: PurePosixPath) -> Rule:
        file = self._top / folder / IGNORE_FILE
        if not file.is_file():
            return lambda *_: None
        try:
            text = file.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise StillairError(f"{file} cannot be read: {error}. Save it as UTF-8 text.") from None
        lines = (re.sub(r"\s*#.*", "", line) for line in text.splitlines())
        patterns = [
            each for number, each in enumerate(lines, 1) if each and self._is_valid(each, folder, number)
        ]
        # An expression sees the path from the top, wherever its file is. A glob sees it from its own folder.
        if self._syntax == "regexp":
            return lambda path, _: any(re.search(pattern, str(path)) for pattern in patterns) or None
        last_first = [_glob(pattern) for pattern in reversed(patterns)]
        return lambda path, is_folder: _first(
            glob(path.relative_to(folder), is_folder) for glob in last_first
        )

    def _is_valid(self, pattern: str, folder: PurePosixPath, line: int) -> bool:
        def warn(message: str) -> None:
            file = str(PurePosixPath(self._place, folder, IGNORE_FILE))
            choice = "The syntax is regexp with written_for = 2, and otherwise glob."
            self.warnings.append(Problem(file=file, line=line, message=f"{pattern!r} {message}. {choice}"))

        try:
            re.compile(pattern) if self._syntax == "regexp" else _glob(pattern)
        except (re.error, ValueError) as error:
            warn(f"is not a valid {self._syntax} ({error}), and ignores nothing")
            return False
        if self._syntax == "glob" and LIKE_A_REGEXP.search(pattern):
            warn("is read as a glob, and looks like a regular expression")
        return True


def _glob(pattern: str) -> Rule:
    # This is imported late, since most folders have no `.airflowignore`.
    from pathspec import GitIgnoreSpec

    spec, takes_files = GitIgnoreSpec.from_lines([pattern.rstrip("/")]), not pattern.endswith("/")
    return lambda path, is_folder: spec.check_file(path).include if is_folder or takes_files else None


def _first(verdicts: Iterable[bool | None]) -> bool | None:
    return next((verdict for verdict in verdicts if verdict is not None), None)
