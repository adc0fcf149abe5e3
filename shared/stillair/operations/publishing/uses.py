"""Which of a folder's other files a DAG file is seen to use, judging by its text.

A change to one of those gives the DAG a version, which can be rolled back. Nothing else rests on this guess:
whatever a DAG uses, its new runs get the whole folder as it was last published.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename, dirname

from stillair.documents import digest
from stillair.folders.settings import BESIDE_PATH, CONFIG_NAME, LOCAL_SETTINGS, OUR_FOLDER, SETTINGS_PATH
from stillair.operations.publishing.folders import Folder
from stillair.records.bucket import content_name
from stillair.yaml_reader import is_document
from stillair.yaml_reader.layout import DEFAULTS_FILES

# The text of these may name further files. A longer one is data.
_TEXTS, _TEXT_BYTES = (".py", ".sql", ".sh", ".bash", ".j2", ".jinja", ".yaml", ".yml", ".json"), 2**20
_NOT_THE_FOLDERS = {"airflow", "stillair", *sys.stdlib_module_names}
_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)(]*\)|.*)", re.MULTILINE)


@dataclass(frozen=True)
class _File:
    name: str
    content: bytes
    is_executable: bool

    @cached_property
    def digest(self) -> str:
        return content_name("files", self.content)

    @cached_property
    def words(self) -> frozenset[str]:
        """A module is among these by its file's name, if it is imported or is part of a dotted path."""
        is_text = self.name.endswith(_TEXTS) and len(self.content) <= _TEXT_BYTES
        text = self.content.decode(errors="replace") if is_text else ""
        words = set(_WORD.findall(text))
        if is_document(self.name):
            paths = [word for word in words if "." in word]
            words.update(DEFAULTS_FILES)
        else:
            # `from airflow.sdk import dag` does not name the folder's own `dag.py`.
            found = _IMPORT.findall(text)
            paths = [
                f"{top} {names}" for top, names in found if top.partition(".")[0] not in _NOT_THE_FOLDERS
            ]
        modules = set(re.findall(r"\w+", " ".join(paths)))
        return frozenset({*words, *modules, *(f"{module}.py" for module in modules)})


class Uses:
    """One of these may be asked again after a save, and then reads only the files that have changed."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}
        # By a word that names them, and then by their folder's name.
        self._by_word: dict[str, dict[str, list[str]]] = {}
        self._named: dict[str, list[str]] = {}

    def file_digest(self, name: str) -> str:
        """Of the folder that `digests` was last given."""
        return self._files[name].digest

    def digests(self, folder: Folder, dag_files: Iterable[str]) -> dict[str, str]:
        """By DAG file, a digest of all else that it uses."""
        self._take(folder)
        # Which files are ignored says nothing about the DAGs that are not.
        settings = folder.settings.model_copy(update={"ignored": []}).to_json()
        extensions = filter(is_for_every_dag, self._files.keys() - {SETTINGS_PATH})
        shared = digest(settings, self._digest(self._reach(extensions)))
        return {file: digest(shared, self._digest(self._reach([file]) - {file})) for file in dag_files}

    def _take(self, folder: Folder) -> None:
        earlier, self._files = self._files, {}
        for name, content in folder.contents.items():
            file = _File(name, content, name in folder.files and folder.files[name].is_executable)
            self._files[name] = earlier[name] if earlier.get(name) == file else file
        if self._files.keys() == earlier.keys():
            self._named = {
                name: found for name, found in self._named.items() if self._files[name] is earlier[name]
            }
            return
        self._named, self._by_word = {}, {}
        for name in self._files:
            for word in _words_for(name):
                self._by_word.setdefault(word, {}).setdefault(basename(dirname(name)), []).append(name)

    def _reach(self, first: Iterable[str]) -> set[str]:
        pending = list(first)
        found = set(pending)
        while pending:
            if (name := pending.pop()) not in self._named:
                self._named[name] = list(self._named_by(name))
            pending += (new := set(self._named[name]) - found)
            found |= new
        return found

    def _named_by(self, name: str) -> Iterator[str]:
        words = self._files[name].words
        folders = {*words, basename(dirname(name))}
        for word in words & self._by_word.keys():
            # Of many files called `extract.sql`, those count whose folder is this file's or is named in it.
            namesakes = self._by_word[word]
            near = [each for each in folders if each in namesakes] if len(namesakes) > 1 else []
            yield from (file for folder in near or namesakes for file in namesakes[folder])
        # A module in an archive goes with the archive.
        if dirname(name) in self._files:
            yield dirname(name)

    def _digest(self, names: set[str]) -> str:
        files = (self._files[name] for name in sorted(names))
        return digest(*(f"{file.name} {file.digest} {file.is_executable}" for file in files))


def _words_for(name: str) -> set[str]:
    """A DAG's id is often its file's stem, so a stem counts only for a file that cannot be a DAG's."""
    last = basename(name)
    if last == "__init__.py":
        return {f"{basename(dirname(name))}.py"}
    return {last} if last.endswith(".py") or is_document(last) else {last, last.partition(".")[0]}


def is_for_every_dag(name: str) -> bool:
    """The settings, the plugins and the cluster policies are."""
    is_beside = name.startswith(f"{BESIDE_PATH}/") and not name.startswith(f"{BESIDE_PATH}/{CONFIG_NAME}/")
    return (name.startswith(f"{OUR_FOLDER}/") and not is_beside) or name.startswith(LOCAL_SETTINGS)
