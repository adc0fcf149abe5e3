"""Stacks that remember, started in this process one after another."""

import shutil
import time
from contextlib import contextmanager

from stillair.local.stack import LocalStack
from stillair.local.state.folders import StateFolder
from tests.harness import Lab
from tests.operating import PATIENCE_SECONDS


@contextmanager
def remembering(folder, resumes=True, **options):
    """A `Lab` on the state of the DAG folder."""
    folder.mkdir(exist_ok=True)
    logs = []
    with StateFolder(folder) as state, LocalStack(state=state, on_log=logs.append, **options) as stack:
        lab = Lab(stack, folder, logs)
        lab.saved = state.saved
        if resumes:
            stack.resume()
        yield lab


def state_of(folder):
    """Where the files of a DAG folder's state belong."""
    folder.mkdir(exist_ok=True)
    with StateFolder(folder) as state:
        return state.saved.folder


def as_if_killed(lab, folder):
    """Give another DAG folder the files that a kill would leave now."""
    with lab.stack._hub.queue_context.changed:
        return shutil.copytree(lab.saved.folder, state_of(folder))


def wait_until(is_so):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert time.monotonic() < give_up_at
        time.sleep(0.05)
