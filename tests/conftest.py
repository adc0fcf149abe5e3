"""No test can reach AWS, or see today's date or this machine's zone, whatever the shell holds."""

import gc
import os
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
import time_machine

from stillair.local.session import shared_loader
from stillair.local.stack import LocalStack, loading_once
from stillair.local.variables import NOWHERE, confined
from tests.harness import Lab
from tests.roles import GuardedStack

# A Wednesday, far from midnight, a month's end and a clock change, with most of an hour before the next.
SESSION_START = datetime(2026, 12, 16, 10, 1, tzinfo=UTC)
# These keep time with other programs, such as Airflow and Postgres.
ON_REAL_TIME = {"rehearsal", "migration"}


def pytest_addoption(parser):
    parser.addoption("--no-stack", action="store_true", help="Fail each test that starts a local stack.")


def pytest_configure():
    """Runs before collection, so it also covers imports and fixtures of every scope."""
    variables = confined(os.environ, NOWHERE) | {"SAM_CLI_TELEMETRY": "0", "TZ": "UTC"}
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than the cores, since some tests on a stack only wait."""
    return (yield) + (0 if config.getoption("--no-stack") else 1)


def pytest_collection():
    """Gives each property test the same examples in every run, however slow the machine.

    Only a process that collects tests calls this, and it does so before it imports any of them.
    """
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "stillair",
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("stillair")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Adds the marks that `-m` then selects by. `pyproject.toml` says what each means."""
    cases = defaultdict(count)
    for item in items:
        if "new_lab" in item.fixturenames:
            item.add_marker("slow")
        if sweep := item.get_closest_marker("sweep"):
            number, every = next(cases[item.function]), sweep.kwargs.get("every")
            if number % every if every else number:
                item.add_marker("long")


def pytest_collection_finish():
    """Spares each later garbage collection a walk over all that has been imported."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def session_clock(request):
    """The tests, their stacks and the Python processes that they start share a clock that starts anew."""
    if any(item.path.parent.name in ON_REAL_TIME for item in request.session.items):
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("clock")), prepend=os.pathsep)
        patch.setenv("TESTS_CLOCK_OFFSET", str(SESSION_START.timestamp() - time.time()))
        with time_machine.travel(SESSION_START.timestamp()):
            # time-machine starts to tick at the first reading.
            time.time()
            yield


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Outside a project, `stillair dev` would save its state in the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def libraries(session_clock):
    with loading_once(), pytest.MonkeyPatch.context() as patch:
        # Reading AWS's service models is most of what a command costs in this process.
        patch.setattr("botocore.session.create_loader", lambda _: shared_loader())
        yield


@pytest.fixture(scope="session", autouse=True)
def no_stack(request):
    """With `--no-stack`, neither this process nor a Python process that a test starts can start a stack."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--no-stack"):
            advice = "This test starts a stack. Take it from the `lab` fixture, or mark the test `slow`."
            patch.setattr(LocalStack, "__enter__", lambda _: pytest.fail(advice))
            patch.setenv("TESTS_NO_STACK", "1")
        yield


@pytest.fixture
def new_lab(tmp_path):
    """Starts a `Lab` with the given `LocalStack` arguments.

    An error in its log fails the test, and so does a request that a function's role does not allow.
    """
    with ExitStack() as closing:
        labs = []

        def start(expect_errors=False, **arguments):
            logs = []
            stack = closing.enter_context(GuardedStack(on_log=logs.append, **arguments))
            folder = tmp_path / f"dags{len(labs)}"
            folder.mkdir()
            labs.append((Lab(stack, folder, logs), expect_errors))
            return labs[-1][0]

        yield start
        assert [denial for lab, _ in labs for denial in lab.stack.denied] == []
        assert [error for lab, is_expected in labs if not is_expected for error in lab.errors()] == []


@pytest.fixture
def lab(new_lab):
    return new_lab()
