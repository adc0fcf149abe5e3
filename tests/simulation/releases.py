"""The product as it is or, under another name beside it, a changed copy or an earlier release.

In about one seed in seven, a copy with an added field runs beside this one, which must never drop the
field.
"""

import re
import sys
from functools import cached_property, wraps
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path

import stillair
from benchmarks.revisions import LAST_RELEASE, unpacked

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
        path = self._path_of(parts)
        file = path / "__init__.py" if (path / "__init__.py").exists() else path.with_suffix(".py")
        return (
            spec_from_file_location(name, file, loader=_Loader(self, name, file)) if file.exists() else None
        )

    def text_of(self, file):
        text = file.read_text()
        for name, old, new in self.edits:
            text = text.replace(old, new) if SOURCE / name == file else text
        return re.sub(r'(\bfrom |import_module\(f")stillair(?=[ .])', rf"\1{self.package}", text)

    def _path_of(self, parts):
        return SOURCE.joinpath(*parts)


class EarlierRelease(Release):
    """A commit's library, from git. Its own stand-ins for the runtime, hosts and commands come with it."""

    STAND_INS = "bodies|folders|hosts|operators|runtime"

    def __init__(self, commit):
        super().__init__(f"stillair_{commit}")
        self._commit = commit

    @cached_property
    def root(self):
        return unpacked(self._commit)

    def module(self, name):
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return import_module(f"{self.package}.{name}")

    def stand_in(self, name):
        return self.module(f"simulated_{name}")

    def text_of(self, file):
        text = re.sub(r'"stillair(?=\.(?!toml))', f'"{self.package}', super().text_of(file))
        return re.sub(rf"tests\.simulation\.({self.STAND_INS})\b", rf"{self.package}.simulated_\1", text)

    def _path_of(self, parts):
        if parts and parts[0].startswith("simulated_"):
            return self.root / "tests" / "simulation" / parts[0].removeprefix("simulated_")
        return self.root.joinpath("shared", "stillair", *parts)


class _Loader(SourceFileLoader):
    def __init__(self, release, name, file):
        super().__init__(name, str(file))
        self._release, self._file = release, file

    def get_code(self, name):
        return compile(self._release.text_of(self._file), self.path, "exec")


CURRENT = Release()
LAST = EarlierRelease(LAST_RELEASE)

# With these, a seed's small runs and partitions go the ways of very large ones.
TINY_THRESHOLDS = [
    ("records/items.py", "INLINE_RECORD_BYTES = 32 * 1024", "INLINE_RECORD_BYTES = 600"),
    ("records/runs.py", "return INLINE_BYTES if", "return 600 if"),
    ("store/large_records.py", "DIFFERENCE_BYTES = 1_536", "DIFFERENCE_BYTES = 400"),
    ("rules/runs/timers.py", "TIMERS_IN_A_PAGE = 256", "TIMERS_IN_A_PAGE = 1"),
    ("rules/runs/timers.py", "NEAR_TIMERS = 32", "NEAR_TIMERS = 1"),
    ("rules/runs/callbacks.py", "CALLBACKS_AT_ONCE = 32", "CALLBACKS_AT_ONCE = 1"),
]
CRAMPED = Release("stillair_cramped", TINY_THRESHOLDS)

ADDED_FIELD = "added_later"
_DECLARE = f"    {ADDED_FIELD}: str | None = None\n"
# What the docs tell a later release to do: add an optional field to records, results and messages.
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
