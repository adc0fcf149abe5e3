"""Adds the types for `airflow` to a wheel that is built from a clone, editable or not."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StubsHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # These packages' own `__init__.py` may import libraries that a build lacks.
        for name in ("stillair", "stillair.compat"):
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(Path(self.root, "shared", *name.split(".")))]
        from stillair.compat.stubs import stub_files

        self._scratch = TemporaryDirectory()
        for number, (path, content) in enumerate(stub_files().items()):
            (file := Path(self._scratch.name, str(number))).write_bytes(content)
            build_data["force_include"][str(file)] = path

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
