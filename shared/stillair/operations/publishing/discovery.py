"""Which of a folder's files are DAG files. Publishing and `DagBag` choose by these same rules."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from stillair.errors import StillairError
from stillair.folders.reports import Problem
from stillair.folders.settings import FolderSettings

IGNORE_FILE = ".airflowignore"
# Whether a file or folder is ignored. None leaves it to the `.airflowignore` further up.
Rule = Callable[[PurePosixPath, bool], bool | None]
# In a glob these are plain characters, which few file names have.
LIKE_A_REGEXP = re.compile(r"^\^|\$$|\.[*+]$|\.\*.|\\[.d]|\|")
SKIPPED_FOLDERS = ("__pycache__", "__MACOSX", "node_modules")


def syntax_of(settings: FolderSettings) -> str:
    return settings.options.dag_ignore_file_syntax or ("regexp" if settings.written_for == 2 else "glob")


class Ignoring:
    """The `.airflowignore` files in and under one folder, which is at `place` in the bundle."""

    def __init__(self, top: Path, place: str, syntax: str) -> None:
        self.warnings: list[Problem] = []
        self._top, self._place, self._syntax = top, place, syntax
        self._rule_in = cache(self._read_rule)

    def ignores(self, name: str) -> bool:
        """Nothing brings back a file in an ignored folder."""
        file = PurePosixPath(name)
        return any(self._matches(path, path != file) for path in (*reversed(file.parents[:-1]), file))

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
    # Only now, since most folders have no such file.
    from pathspec import GitIgnoreSpec

    spec, takes_files = GitIgnoreSpec.from_lines([pattern.rstrip("/")]), not pattern.endswith("/")
    return lambda path, is_folder: spec.check_file(path).include if is_folder or takes_files else None


def _first(verdicts: Iterable[bool | None]) -> bool | None:
    return next((verdict for verdict in verdicts if verdict is not None), None)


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


def may_define_dags(content: bytes) -> bool:
    """Any other Python file is a helper or a script, and is not run for its own sake."""
    # Without its NULs a UTF-16 file shows its words too, and so is reported, not passed over.
    text = content.replace(b"\0", b"").lower()
    return b"stillair" in text or (b"airflow" in text and (b"dag" in text or b"asset" in text))
