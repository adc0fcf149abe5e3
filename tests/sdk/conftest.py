import logging
import os
import sys
import textwrap

import pytest

from stillair.sdk import unavailable
from stillair.sdk.loading import folder
from stillair.sdk.loading.files import load_file


@pytest.fixture(autouse=True)
def own_process(monkeypatch, tmp_path):
    """Loading and running expect a process of their own. Undo what they do to this one."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(folder, "current", folder.Folder())
    monkeypatch.setattr(unavailable, "_imported", {})
    level, environment = logging.root.level, dict(os.environ)
    earlier = set(sys.modules)
    yield
    logging.root.setLevel(level)
    os.environ.clear()
    os.environ.update(environment)
    places = {name: _place(sys.modules[name]) for name in sys.modules.keys() - earlier}
    for name in list(sys.modules):
        if name.partition(".")[0] == "airflow" or (name in places and places[name].startswith(str(tmp_path))):
            del sys.modules[name]


def _place(module):
    """A folder with no `__init__.py` is a module with no file."""
    names = vars(module)
    return names.get("__file__") or next(iter(names.get("__path__") or ()), "")


@pytest.fixture
def load(tmp_path):
    """Load a DAG file whose first line imports the SDK, so that the source given starts at line 2."""

    def load(source, name="dags.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("from stillair import *\n" + textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return load_file(path, tmp_path)

    return load
