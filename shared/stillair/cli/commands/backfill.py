"""`stillair backfill`."""

from collections import Counter
from typing import Any

import click

from stillair.cli.hints import with_stack_options
from stillair.cli.options import JSON_OBJECT, confirm, dry_run_option, json_option, on_stack, yes_option
from stillair.cli.render.terminal import badge, print_fields, print_json, print_table, say
from stillair.documents import JsonObject
from stillair.engine.backfills import Reprocess
from stillair.operations.runs.backfills import (
    BackfillOptions,
    BackfillView,
    Plan,
    cancel_backfill,
    list_backfills,
    plan_backfill,
    show_backfill,
    start_backfill,
)
from stillair.operations.stack.connecting import Connection
from stillair.store.stack import Store

FOLLOW_SECONDS = 1
RUNS_SHOWN_WHEN_ASKING = 20

id_argument = click.argument("backfill_id", metavar="ID", type=click.IntRange(1, 10**9))
follow_option = click.option(
    "--follow", "-f", is_flag=True, help="Follow the backfill to its end. Exit with 1 unless it succeeds."
)


@click.group()
def backfill() -> None:
    """Run a DAG for a range of past dates."""


@backfill.command()
@click.option("--dag-id", required=True)
@click.option("--from-date", required=True, help="The first logical date, or partition date.")
@click.option("--to-date", required=True, help="The last one. A bare date covers its whole day.")
@click.option(
    "--reprocess-behavior",
    type=click.Choice([*(each.value for each in Reprocess), "all"]),
    default=Reprocess.NONE.value,
    callback=lambda _context, _option, value: Reprocess.COMPLETED if value == "all" else value,
    help="Which finished runs to redo (none). completed and all are the same.",
)
@click.option(
    "--max-active-runs", default=10, help="Runs at once (10), apart from the DAG's own max_active_runs."
)
@click.option("--run-backwards", is_flag=True, help="Start with the latest date.")
@click.option(
    "--run-on-latest-version/--no-run-on-latest-version",
    default=True,
    help="Redo runs on the DAG's latest version (the default), or each on its own.",
)
@click.option("--dag-run-conf", type=JSON_OBJECT, default="{}", help="The conf of each run.")
@dry_run_option
@follow_option
@yes_option
@json_option
@on_stack
def create(
    connection: Connection,
    dag_id: str,
    from_date: str,
    to_date: str,
    dag_run_conf: JsonObject,
    dry_run: bool,
    follow: bool,
    yes: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Start a backfill. The backfill goes on after this command exits.

    Both bounds count. A bound with no offset is read in the DAG's zone, or in that of its partitions.
    """
    store = connection.store
    plan = plan_backfill(store, dag_id, from_date, to_date, BackfillOptions(**options), dag_run_conf)
    if dry_run:
        _print_plan(plan, as_json)
        return
    if redone := [f"{view.run_id} ({view.state})" for view in plan.views if view.action == "redo"]:
        _ask(f"Clear {len(redone):,} finished runs of {dag_id} and run them again?", redone, yes)
    _report(store, start_backfill(store, plan), follow, as_json)


@backfill.command("list")
@click.option("--dag-id", help="Only this DAG's.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, help="How many (50).")
@json_option
@on_stack
def list_all(connection: Connection, dag_id: str | None, limit: int, as_json: bool) -> None:
    """List the latest backfills."""
    views = list_backfills(connection.store, dag_id, limit)
    if as_json:
        print_json(views)
        return
    rows = (
        (
            view.id,
            view.dag_id,
            badge(view.state),
            view.from_date,
            view.to_date,
            _progress(view),
            with_stack_options(view.reason),
        )
        for view in views
    )
    print_table("Backfills", ("ID", "DAG", "State", "From", "To", "Runs", "Why"), rows)


@backfill.command()
@id_argument
@follow_option
@json_option
@on_stack
def show(connection: Connection, backfill_id: int, follow: bool, as_json: bool) -> None:
    """Show a backfill's progress."""
    _report(connection.store, show_backfill(connection.store, backfill_id), follow, as_json)


@backfill.command()
@id_argument
@yes_option
@json_option
@on_stack
def cancel(connection: Connection, backfill_id: int, yes: bool, as_json: bool) -> None:
    """Start no more of a backfill's runs, and fail those that are unfinished."""
    store = connection.store
    view = show_backfill(store, backfill_id)
    if view.state == "running":
        question = f"Cancel the backfill of {view.dag_id} and fail its {view.active:,} unfinished runs?"
        _ask(question, view.active_runs, yes)
    _report(store, cancel_backfill(store, backfill_id), False, as_json)


def _ask(question: str, runs: list[str], yes: bool) -> None:
    if not yes:
        for run in runs[:RUNS_SHOWN_WHEN_ASKING]:
            say(run, stderr=True)
        if others := runs[RUNS_SHOWN_WHEN_ASKING:]:
            say(f"and {len(others):,} more", stderr=True)
    confirm(question, yes)


def _print_plan(plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(plan.views)
        return
    rows = (
        (
            view.action.replace("_", " "),
            view.logical_date,
            view.partition_key,
            view.partition_date,
            view.run_id,
            view.state and badge(view.state),
        )
        for view in plan.views
    )
    print_table("Dry run", ("", "Logical date", "Partition key", "Partition date", "Run", "State"), rows)
    counts = Counter(view.action for view in plan.views)
    say(f"{counts['create']:,} to create, {counts['redo']:,} to redo, {counts['pass_over']:,} to pass over.")


def _report(store: Store, view: BackfillView, follow: bool, as_json: bool) -> None:
    if follow:
        view = _follow(store, view)
    if as_json:
        print_json(view)
    else:
        _print_backfill(view)
    if follow and view.state != "success":
        raise click.exceptions.Exit(1)


def _follow(store: Store, view: BackfillView) -> BackfillView:
    shown = None
    while not view.ended_at:
        if (
            line := f"Backfill {view.id}: {_progress(view)}. {with_stack_options(view.reason) or ''}".strip()
        ) != shown:
            say(shown := line, stderr=True)
        store.runtime.sleep(FOLLOW_SECONDS)
        view = show_backfill(store, view.id)
    return view


def _print_backfill(view: BackfillView) -> None:
    print_fields(
        {
            "Backfill": view.id,
            "DAG": view.dag_id,
            "State": badge(view.state),
            "Why": with_stack_options(view.reason),
            "From": view.from_date,
            "To": view.to_date,
            "Redoes": view.reprocess_behavior,
            "Planned": view.planned,
            "Created": view.created,
            "Redone": view.redone,
            "Passed over": view.passed_over,
            "Succeeded": view.succeeded,
            "Failed": view.failed,
            "Active": f"{view.active} of at most {view.max_active_runs}",
            "Started": view.created_at,
            "Ended": view.ended_at,
        }
    )


def _progress(view: BackfillView) -> str:
    return (
        f"{view.succeeded:,} succeeded, {view.failed:,} failed, {view.passed_over:,} passed over "
        f"and {view.active:,} active of {view.planned:,}"
    )
