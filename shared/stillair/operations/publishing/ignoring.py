"""`.airflowignore`: which files are not loaded for their own sake. They can still be imported or read."""

import re
from collections.abc import Callable, Iterable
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
