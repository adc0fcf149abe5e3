"""Stillair's real handlers on the local stack."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks import ONE_TASK
from stillair.engine.states import RunState
from stillair.local.play import publish_locally
from stillair.local.stack import LocalStack
from stillair.operations.events import sending
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options
from stillair.operations.runs import views
from stillair.operations.runs.triggering import trigger
from stillair.records.keys import Kind
from stillair.records.runs import Run
from stillair.store.stack import Store


class Stillair:
    def __init__(self, stack: LocalStack, folder: Path) -> None:
        self.stack, self.store = stack, Store(stack.runtime)
        self.publish(folder)

    def publish(self, folder: Path) -> None:
        published = publish_locally(
            self.stack, check(self.stack.runtime, folder), Options(force_unpaused=True)
        )
        if published.errors:
            raise click.ClickException(str(published.errors[0]))

    def trigger(self, dag_id: str) -> None:
        trigger(self.store, dag_id, None, {})

    def send(self, asset: str, key: str) -> None:
        sending.send_event(self.store, json.dumps({"asset": asset, "partition_key": key}))

    def stamps(self, dag_id: str, run_number: int, task_ids: Sequence[str]) -> list[float]:
        tasks = views.show_run(self.store, dag_id, self.successes(dag_id)[run_number].facts.run_id).tasks
        values = {task.task_id: task.return_value for task in tasks}
        return [float(str(values[task_id])) for task_id in task_ids]

    def successes(self, dag_id: str) -> list[Run]:
        """All of its runs, oldest first, once the stack is idle. It is an error if any did not succeed."""
        self.stack.wait_until_idle()
        found = sorted(self.store.db.records(Run, Kind.RUN, dag_id), key=lambda run: run.facts.run_after)
        if any(run.state is not RunState.SUCCESS for run in found):
            raise click.ClickException(f"A run of {dag_id} did not succeed.")
        return found


def seconds_to_run_one_task() -> float:
    """The whole command, from its start to its exit."""
    began = time.monotonic()
    command = [
        sys.executable,
        "-m",
        "stillair",
        "run",
        str(ONE_TASK),
        "--input",
        str(ONE_TASK / "input.json"),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began
