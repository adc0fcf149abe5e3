"""The pytest plugin. It imports nothing more until a test asks for its fixture, or imports `airflow`."""

import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from stillair.local.testing.places import dag_folder_for_tests

if TYPE_CHECKING:
    from stillair.local.testing.tester import DagTester

ALWAYS = "stillair_replaces_airflow"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(ALWAYS, "Import Stillair's `airflow` even if the real one is installed.", "bool", False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The hook is this early because a conftest may import DAG files."""
    sys.meta_path.insert(0, _OnFirstImport(early_config.rootpath, early_config.getini(ALWAYS)))
    if (dags := dag_folder_for_tests(early_config.rootpath)).is_dir():
        # As in Airflow they go last, so that a DAG file named like a library does not hide it.
        paths = dags, dags.parent / "plugins", *[dags.parent] * (dags.name == "dags")
        sys.path += [str(each) for each in paths if each.is_dir() and str(each) not in sys.path]


class _OnFirstImport:
    def __init__(self, top: Path, replaces_airflow: bool) -> None:
        self._top, self._replaces_airflow = top, replaces_airflow

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != "airflow":
            return None
        sys.meta_path.remove(self)
        installed = find_spec(name)
        # Providers install into a folder of that name too, which has no `__init__.py`.
        if installed and installed.origin and not self._replaces_airflow:
            return installed
        from stillair.local.testing.imports import stand_in_for_airflow

        stand_in_for_airflow(dag_folder_for_tests(self._top))
        return find_spec(name)


@pytest.fixture(scope="session")
def _stillair_libraries() -> Iterator[None]:
    from stillair.local.stack import loading_once

    with loading_once():
        yield


@pytest.fixture
def stillair(_stillair_libraries: None) -> Iterator["DagTester"]:
    """A local stack of this test's own, on which to publish and run DAGs."""
    from stillair.local.testing.tester import DagTester

    with DagTester() as tester, tester.shown_to_dag_test():
        yield tester
