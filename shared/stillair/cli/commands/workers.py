"""`stillair workers`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import click
from rich.console import Group, RenderableType
from rich.live import Live

from stillair.cli.options import on_stack
from stillair.cli.render.tables import instance_label
from stillair.cli.render.terminal import badge, console, titled_table
from stillair.cli.results import print_json, wants_json
from stillair.limits import shorten
from stillair.operations.stack.queues import FAILURES_SHOWN, QueueView, RecentFailure, Workers
from stillair.store.activity import ActiveTask
from stillair.store.stack import Store
from stillair.times import as_duration

REFRESH_SECONDS = 3
RUNNING_SHOWN = 20


@click.command()
@click.option("--once", is_flag=True, help="Print the tables once. This is the default in a pipe.")
@on_stack
def workers(store: Store, once: bool) -> None:
    """Watch each queue's depth, oldest waiting task, running tasks and failures. Ctrl-C stops."""
    runtime, watched = store.runtime, Workers(store)
    if wants_json():
        print_json(watched.look())
    elif once or not sys.stdout.isatty():
        console().print(Group(*_tables(watched.look(), runtime.now())))
    else:
        with suppress(KeyboardInterrupt), Live(console=console(), auto_refresh=False) as live:
            while True:
                live.update(Group(*_tables(watched.look(), runtime.now())), refresh=True)
                runtime.sleep(REFRESH_SECONDS)


def _tables(queues: list[QueueView], now: datetime) -> Iterator[RenderableType]:
    def oldest(task: ActiveTask | None) -> str | None:
        return f"{as_duration(now - task.since)} ({_name(task)})" if task else None

    headings = "Queue", "Waiting", "Oldest", "Running", "Failures in an hour", "Dead letters"
    rows = ((q.name, q.depth, oldest(q.oldest), len(q.running), q.failures, q.dead_letters) for q in queues)
    yield titled_table("Queues", headings, rows)
    running = sorted(((task, q.name) for q in queues for task in q.running), key=lambda pair: pair[0].since)
    yield titled_table(
        "Running" + f", the longest {RUNNING_SHOWN}" * (len(running) > RUNNING_SHOWN),
        ("Queue", "Task", "Partition key", "Run", "Try", "For"),
        (
            (
                queue,
                _name(task),
                task.partition_key,
                task.run_id,
                task.try_number,
                as_duration(now - task.since),
            )
            for task, queue in running[:RUNNING_SHOWN]
        ),
    )
    failures = sorted(
        (each for q in queues for each in q.recent_failures), key=lambda each: each.at, reverse=True
    )
    yield titled_table(
        "Recent failures",
        ("Ago", "State", "Task", "Partition key", "Run", "Times", "Why"),
        (
            (
                as_duration(now - f.at),
                badge(f.state),
                _name(f),
                f.partition_key,
                f.run_id,
                f.count,
                shorten(f.error, 120),
            )
            for f in failures[:FAILURES_SHOWN]
        ),
    )


def _name(task: ActiveTask | RecentFailure) -> str:
    return f"{task.dag_id}.{instance_label(task.task_id, task.map_index)}"
