"""The product as it is, or a copy with a fault or some lines changed, loaded beside it under another name."""

import re
import sys
from functools import wraps
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path

import stillair

SOURCE = Path(stillair.__file__).parent


class Release:
    def __init__(self, package="stillair", edits=(), faults=None):
        """Each edit is a file of the package, a text that occurs once in it, and its replacement."""
        self.package, self.edits, self.faults = package, edits, faults or {}

    @property
    def outdated_edits(self):
        return [old for file, old, _ in self.edits if (SOURCE / file).read_text().count(old) != 1]

    def handler(self, role):
        return self.module(f"handlers.{role}").handle

    def module(self, name):
        if (self.edits or self.faults) and self not in sys.meta_path:
            assert not self.outdated_edits, f"The source has changed. Update: {self.outdated_edits}"
            sys.meta_path.insert(0, self)
            import_module(f"{self.package}.fault_points").fault_point = self._fault_point
        return import_module(f"{self.package}.{name}")

    def _fault_point(self, name):
        def break_it(function):
            return wraps(function)(lambda *args: self.faults[name](function, *args))

        return break_it if name in self.faults else lambda function: function

    def find_spec(self, name, *_):
        package, *parts = name.split(".")
        if package != self.package:
            return None
        path = SOURCE.joinpath(*parts)
        file = path / "__init__.py" if (path / "__init__.py").exists() else path.with_suffix(".py")
        return (
            spec_from_file_location(name, file, loader=_Loader(self, name, file)) if file.exists() else None
        )


class _Loader(SourceFileLoader):
    def __init__(self, release, name, file):
        super().__init__(name, str(file))
        self._release, self._file = release, file

    def get_code(self, name):
        text = self._file.read_text()
        for file, old, new in self._release.edits:
            text = text.replace(old, new) if SOURCE / file == self._file else text
        text = re.sub(r'(\bfrom |import_module\(f")stillair(?=[ .])', rf"\1{self._release.package}", text)
        return compile(text, self.path, "exec")


CURRENT = Release()

ADDED_FIELD = "added_later"
_DECLARE = f"    {ADDED_FIELD}: str | None = None\n"
# What docs/formats.md tells a later release to do: add an optional field to records, results and messages.
NEXT = Release(
    "stillair_next",
    [
        ("records/items.py", "    revision: str = ", f"{_DECLARE}    revision: str = "),
        (
            "records/items.py",
            "def save(self) -> Write:\n",
            f"def save(self) -> Write:\n        self.{ADDED_FIELD} = 'x'\n",
        ),
        ("records/results.py", "    has_value: bool = False\n", f"    has_value: bool = False\n{_DECLARE}"),
        ("records/results.py", "return JobResult(**kept,", f"return JobResult({ADDED_FIELD}='x', **kept,"),
        ("records/messages.py", "class Message(Document):\n", f"class Message(Document):\n{_DECLARE}"),
        ("records/messages.py", "{**fields, ", f"{{**fields, '{ADDED_FIELD}': 'x', "),
    ],
)
