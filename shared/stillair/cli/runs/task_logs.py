"""`stillair tasks logs`."""

import json

import click
from pydantic_core import to_jsonable_python

from stillair.cli.options import json_option, on_stack
from stillair.cli.terminal import badge, plain, print_json, say
from stillair.operations.logs.following import TaskLog
from stillair.operations.runs.selecting import find_run
from stillair.operations.stack.connecting import Connection


@click.command()
@click.argument("dag_id")
@click.argument("run_id")
@click.argument("task_id")
@click.option(
    "--map-index", type=click.IntRange(-1), default=-1, metavar="N", help="A mapped task's instance."
)
@click.option("--try", "number", type=click.IntRange(1), metavar="N", help="Which try (the latest).")
@click.option("--follow", "-f", is_flag=True, help="Wait for the try, and print its lines until it is over.")
@json_option
@on_stack
def logs(
    connection: Connection,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    number: int | None,
    follow: bool,
    as_json: bool,
) -> None:
    """Print the output of one try of a task.

    With both --follow and --json, each line is a JSON object of its own.
    """
    run_id = find_run(connection.store, dag_id, run_id).facts.run_id
    log = TaskLog(connection.store, dag_id, run_id, task_id, map_index, number)
    if follow and log.is_yet_to_start():
        say("Waiting for the try to start.", stderr=True)
        log.wait_for_start()
    record = log.find_try()
    if as_json and not follow:
        print_json(
            {
                "try": record,
                "log_group": log.group(record),
                "log_url": log.url(record),
                "lines": list(log.read(record)),
            }
        )
        return
    is_empty = True
    for line in log.follow(record) if follow else log.read(record):
        is_empty = False
        click.echo(json.dumps(to_jsonable_python(line)) if as_json else plain(line.text))
    if is_empty:
        causes = "The try printed none, or they have expired or are yet to arrive."
        say(f"No lines in {log.group(record)}. {causes}", stderr=True)
    if follow:
        record = log.find_try()
    say(
        f"Try {record.number}:",
        badge(record.state),
        *(["-", record.error] if record.error else []),
        stderr=True,
    )
