"""Finding the run that a command's RUN argument names."""

from functools import partial

from stillair.cli.render.terminal import say
from stillair.operations.runs.selecting import find_run
from stillair.records.runs import Run
from stillair.store.stack import Store


def run_to_read(store: Store, dag_id: str, name: str) -> Run:
    """This is for commands that change nothing, so a partition stands for its newest run."""
    return find_run(store, dag_id, name, on_newest=partial(say, stderr=True))
