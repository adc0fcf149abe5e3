"""`stillair dags`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from stillair import schedules
from stillair.cli.dags.check import check
from stillair.cli.dags.history import delete, rollback, versions
from stillair.cli.dags.reparse import reparse
from stillair.cli.dags.show import details, show, summary_of
from stillair.cli.events.replay import offer_missed
from stillair.cli.hints import hint
from stillair.cli.options import JSON_OBJECT, TIME, dag_folder, dry_run_option, json_option, on_stack
from stillair.cli.runs.runs import list_runs
from stillair.cli.stages import choose_stage, find_stages, reparsing, stage_of
from stillair.cli.tables import print_changes, problems_as_json
from stillair.cli.terminal import badge, print_json, print_problems, print_table, say
from stillair.deploy.layouts import on_stage
from stillair.errors import StillairError
from stillair.folders.queue_routes import Route
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.state import all_heads, read_head, set_paused, trigger
from stillair.operations.publishing import checking, previews, publishing
from stillair.operations.publishing.folders import Layout
from stillair.operations.publishing.option_sources import only_in_shell
from stillair.operations.runs.selecting import find_run
from stillair.operations.stack.connecting import Connection
from stillair.records.dags import DagHead
from stillair.runtime import Runtime


@click.group()
def dags() -> None:
    """Check, publish, pause, trigger, roll back and delete DAGs."""


dags.add_command(reparse)


@dags.command("next")
@dag_folder
@click.option("--now", type=TIME, help="The time at which the clock is held (now).")
@click.option("--count", type=click.IntRange(1, 10_000), default=5, help="Runs for each DAG (5).")
@json_option
def next_runs(path: Path, layout: Layout, now: datetime | None, count: int, as_json: bool) -> None:
    """Preview the first runs that each DAG's schedule would make."""
    runtime, layout = Runtime(), on_stage(layout, choose_stage(find_stages(path), None))
    checked = checking.check(runtime, path, has_stack=False, layout=layout)
    planned = previews.next_runs(runtime, checked, layout, now, count)
    if as_json:
        print_json(planned)
    else:
        headings = (
            "DAG",
            "Run after",
            "Logical date",
            "Interval start",
            "Interval end",
            "Key",
            "Partition date",
        )
        rows = (
            (dag_id, run.run_after, run.logical_date, *_span(run), run.partition_key, run.partition_date)
            for dag_id, runs in planned.items()
            for run in runs
        )
        print_table("Next runs", headings, rows)
    print_problems(checked.errors, checked.warnings)
    raise SystemExit(1 if checked.errors else 0)


def _routes(connection: Connection, path: Path) -> list[Route]:
    stages, stack = find_stages(path).values(), connection.store.runtime.settings.stack
    routes = next((stage.routes for stage in stages if connection.has_routes or stage.stack == stack), [])
    if connection.has_routes and not routes:
        raise StillairError(
            f"The stack {stack!r} routes tasks to queues, and no stillair.toml above {path} or the working "
            "directory has routes. Publish from the project's folder, or pass --no-routes."
        )
    return routes


@dags.command()
@dag_folder
@dry_run_option
@click.option("--source", help="The name that owns these DAGs (the folder's git origin and its path there).")
@click.option("--no-routes", is_flag=True, help="Leave each task on the queue that its DAG gives it.")
@json_option
@on_stack
def publish(
    connection: Connection,
    path: Path,
    layout: Layout,
    dry_run: bool,
    source: str | None,
    no_routes: bool,
    as_json: bool,
) -> None:
    """Publish a file or folder of DAGs to a stack. Exits with 1 if any fails; the others are published."""
    routes = [] if no_routes else _routes(connection, path)
    runtime = connection.store.runtime
    stage = stage_of(find_stages(path), runtime.settings.stack)
    checked = checking.check(runtime, path, layout=on_stage(layout, stage))
    checked.route(routes)
    checked.warnings += only_in_shell(checked.folder.options)
    options = publishing.Options(
        source, dry_run, connection.pauses_new_dags, is_strict=True, **reparsing(stage)
    )
    result = publishing.publish(connection.store, checked, options)
    if as_json:
        problems = {"errors": problems_as_json(result.errors), "warnings": problems_as_json(result.warnings)}
        print_json({"source": result.source, "dry_run": dry_run, "changes": result.changes, **problems})
    else:
        print_changes(f"{'Would publish' if dry_run else 'Published'} from {result.source}", result.changes)
        print_problems(result.errors, result.warnings)
    raise SystemExit(1 if result.errors else 0)


@dags.command("list")
@json_option
@on_stack
def list_dags(connection: Connection, as_json: bool) -> None:
    """List a stack's DAGs."""
    found = [
        summary_of(head, connection.store.dag(head.version.dag_hash)) for head in all_heads(connection.store)
    ]
    if as_json:
        print_json(found)
    else:
        rows = (list((dag | {"state": badge(dag["state"])}).values()) for dag in found)
        print_table("DAGs", ("DAG", "State", "Schedule", "Next run", "Version", "Source", "File"), rows)


@dags.command()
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


@dags.command()
@click.argument("dag_id")
@json_option
@on_stack
def pause(connection: Connection, dag_id: str, as_json: bool) -> None:
    """Start no more runs or tasks of a DAG. Tasks that have started finish."""
    _print_paused(set_paused(connection.store, dag_id, True), {}, as_json)


@dags.command()
@click.argument("dag_id")
@click.option(
    "--replay/--no-replay", default=None, help="Feed it the asset events that it missed, or do not."
)
@json_option
@on_stack
def unpause(connection: Connection, dag_id: str, replay: bool | None, as_json: bool) -> None:
    """Let a DAG run again. Asset events that came while it was paused reach it only if they are replayed."""
    head = set_paused(connection.store, dag_id, False)
    counts = offer_missed(connection.store, dag_id, bool(replay) if as_json else replay)
    _print_paused(head, {} if replay is None else counts, as_json)


@dags.command("trigger")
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


for command in (check, show, details, versions, rollback, delete):
    dags.add_command(command)
# Airflow's name.
dags.add_command(list_runs, "list-runs")


def _print_paused(head: DagHead, more: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"dag_id": head.dag_id, "is_paused": head.is_paused, **more})
    else:
        say(f"{head.dag_id} is {'paused' if head.is_paused else 'unpaused'}.")


def _span(run: schedules.PlannedRun) -> tuple[datetime | None, datetime | None]:
    has_length = run.data_interval and run.data_interval[0] != run.data_interval[1]
    return run.data_interval if run.data_interval and has_length else (None, None)
