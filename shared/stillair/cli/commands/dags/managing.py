"""`stillair dags list`, `state`, `pause`, `unpause` and `trigger`."""

from typing import Any

import click

from stillair.cli.commands.dags.previewing import summary_of
from stillair.cli.commands.events import offer_missed
from stillair.cli.hints import hint
from stillair.cli.options import JSON_OBJECT, json_option, on_stack
from stillair.cli.render.terminal import badge, print_json, print_table, say
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.serialized import read_dags
from stillair.operations.dags.state import all_heads, read_head, set_paused
from stillair.operations.runs.selecting import find_run
from stillair.operations.runs.triggering import trigger
from stillair.operations.stack.connecting import Connection
from stillair.records.dags import DagHead


@click.command("list")
@json_option
@on_stack
def list_dags(connection: Connection, as_json: bool) -> None:
    """List a stack's DAGs."""
    heads = all_heads(connection.store)
    found = list(map(summary_of, heads, read_dags(connection.store, heads)))
    if as_json:
        print_json(found)
    else:
        rows = (list((dag | {"state": badge(dag["state"])}).values()) for dag in found)
        print_table("DAGs", ("DAG", "State", "Schedule", "Next run", "Version", "Source", "File"), rows)


@click.command()
@click.argument("dag_id")
@click.argument("run_id")
@json_option
@on_stack
def state(connection: Connection, dag_id: str, run_id: str, as_json: bool) -> None:
    """Print the state of a run, given its id or its logical date."""
    run = find_run(connection.store, dag_id, run_id)
    if as_json:
        print_json({"dag_id": dag_id, "run_id": run.facts.run_id, "state": run.state})
    else:
        say(badge(run.state))


@click.command()
@click.argument("dag_id")
@json_option
@on_stack
def pause(connection: Connection, dag_id: str, as_json: bool) -> None:
    """Start no more runs or tasks of a DAG. Tasks that have started finish."""
    _print_paused(set_paused(connection.store, dag_id, True), {}, as_json)


@click.command()
@click.argument("dag_id")
@click.option(
    "--replay/--no-replay", default=None, help="Feed the DAG the asset events that it missed, or do not."
)
@json_option
@on_stack
def unpause(connection: Connection, dag_id: str, replay: bool | None, as_json: bool) -> None:
    """Let a DAG run again. Asset events that came while it was paused reach it only if they are replayed."""
    head = set_paused(connection.store, dag_id, False)
    counts = offer_missed(connection.store, dag_id, bool(replay) if as_json else replay)
    _print_paused(head, {} if replay is None else counts, as_json)


@click.command("trigger")
@click.argument("dag_id")
@click.option("--logical-date", "-l", metavar="TIME", help="In the DAG's zone (none).")
@click.option("--run-id", "-r", help="The run's id (a new one).")
@click.option("--conf", "-c", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object.")
@json_option
@on_stack
def trigger_dag(
    connection: Connection,
    dag_id: str,
    logical_date: str | None,
    conf: dict[str, Any],
    run_id: str | None,
    as_json: bool,
) -> None:
    """Create a run of a DAG."""
    date = None if logical_date is None else dates_of(connection.store, dag_id).instant(logical_date)
    run = trigger(connection.store, dag_id, date, conf, run_id)
    if as_json:
        print_json(run)
    else:
        say("Created. Follow it with:", hint("runs show", dag_id, run.run_id))
    if read_head(connection.store, dag_id).is_paused:
        say(f"The DAG {dag_id} is paused, so the run waits for:", hint("dags unpause", dag_id), stderr=True)


def _print_paused(head: DagHead, more: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"dag_id": head.dag_id, "is_paused": head.is_paused, **more})
    else:
        say(f"{head.dag_id} is {'paused' if head.is_paused else 'unpaused'}.")
