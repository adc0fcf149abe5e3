from pathlib import Path

import pytest

from stillair.operations.publishing.checking import check
from stillair.runtime import Runtime
from tests.calendars.archive import Archive


@pytest.fixture(scope="session")
def calendar_dags():
    checked = check(Runtime(), Path(__file__).with_name("dags.py"), has_stack=False)
    assert checked.errors == []
    return checked


@pytest.fixture
def archive(calendar_dags):
    return Archive(dag.serialized for dag in calendar_dags.dags)
