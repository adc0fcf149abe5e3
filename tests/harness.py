"""A local stack and a DAG folder, with the few verbs that most tests need."""

import json
import subprocess
import sys
import textwrap
from datetime import timedelta

from click.testing import CliRunner

from stillair.cli.main import main
from stillair.local.play import publish_locally
from stillair.local.settle import Settler
from stillair.operations.events import history, sending
from stillair.operations.partitions import waiting as partitions
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options
from stillair.operations.runs import views
from stillair.operations.runs.triggering import trigger
from stillair.store.stack import Store

PRELUDE = """\
from datetime import datetime, timedelta
from stillair import *
"""


def write_dag(folder, source, file="dags.py"):
    path = folder / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
    return path


def stillair(*arguments, **options):
    """Run the command as a user would, in a process of its own."""
    command = [sys.executable, "-m", "stillair", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def stillair_here(*arguments, env=None):
    """The same in this process, which saves seconds of imports, but misses what child processes print."""
    result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def hours(day, skip=()):
    return [f"{day}T{hour:02}:00:00" for hour in range(24) if hour not in skip]


class Lab:
    def __init__(self, stack, folder, logs):
        self.stack = stack
        self.folder = folder
        self.logs = logs
        self.store = Store(stack.runtime)

    def publish(self, source=None, file="dags.py", allow_errors=False, **options):
        if source is not None:
            write_dag(self.folder, source, file)
        checked = check(self.stack.runtime, self.folder)
        result = publish_locally(self.stack, checked, Options(**{"pause_new": False, **options}))
        assert allow_errors or not result.errors, result.errors
        self.stack.wait_until_idle()
        return result

    def post(self, asset, key=None, **fields):
        """Put an event on the queue without waiting. Returns its id."""
        message_id = sending.send_event(
            self.store, json.dumps({"asset": asset, "partition_key": key, **fields})
        )
        return fields.get("id", message_id)

    def send(self, asset, *keys, **fields):
        """Send one event for each key, or one with no key, and settle. Returns the last one's id."""
        for key in keys or [None]:
            event_id = self.post(asset, key, **fields)
            self.stack.wait_until_idle()
        self.settle()
        return event_id

    def trigger(self, dag_id, logical_date=None, **conf):
        return trigger(self.store, dag_id, logical_date, conf).run_id

    def run(self, dag_id, logical_date=None, **conf):
        run_id = self.trigger(dag_id, logical_date, **conf)
        self.settle()
        return self.show(dag_id, run_id)

    def show(self, dag_id, run_id):
        return views.show_run(self.store, dag_id, run_id)

    def settle(self, **options):
        settler = Settler(self.stack, self.store)
        settler.settle(**options)
        assert not settler.stuck, self.errors()

    def pass_minutes(self, minutes=1):
        """Let the clock and the tick do what they would in that time."""
        for _ in range(minutes):
            self.stack.wait_until_idle()
            self.stack.clock.jump_to(self.stack.clock.now() + timedelta(minutes=1))
            self.stack.tick()
        self.stack.wait_until_idle()

    def runs(self, dag_id=None):
        return [run for run in views.every_run(self.store) if dag_id in (None, run.dag_id)]

    def results(self, dag_id):
        """What the last task of each run returned, by partition key."""
        return sorted(((run.partition_key, run.tasks[-1].return_value) for run in self.runs(dag_id)), key=str)

    def waiting(self):
        return {
            (each.dag_id, each.partition_key): each.missing
            for each in partitions.waiting_partitions(self.store)
        }

    def rejected(self):
        return history.rejected_events(self.store)

    def fates(self, event_id):
        return {(fate.dag_id, fate.outcome) for fate in history.show_event(self.store, event_id).consumers}

    def errors(self):
        return [record for record in self.logs if record.get("level") not in ("INFO", "WARNING")]


def tasks_of(run):
    return {task.task_id: task for task in run.tasks}


def states_of(run):
    return {task.task_id: task.state for task in run.tasks}
