"""`stillair backfill`."""

from collections import Counter
from typing import Any

import click

from stillair.cli.hints import with_stack_options
from stillair.cli.options import JSON_OBJECT, confirm, dry_run_option, on_stack, yes_option
from stillair.cli.render.terminal import badge, print_fields, print_table, say
from stillair.cli.results import print_listing, print_result
from stillair.engine.backfills import Reprocess
from stillair.operations.dags.dates import in_zone
from stillair.operations.dags.loading import old_code_warning
from stillair.operations.dags.state import read_head
from stillair.operations.runs.backfills import (
    BackfillOptions,
    BackfillView,
    Plan,
    cancel_backfill,
    list_backfills,
    plan_backfill,
    show_backfill,
    start_backfill,
    zones_of,
)
from stillair.store.stack import Store

FOLLOW_SECONDS = 1
RUNS_SHOWN_WHEN_ASKING = 20

id_argument = click.argument("backfill_id", metavar="ID", type=click.IntRange(1, 10**9))
follow_option = click.option(
    "--follow", "-f", is_flag=True, help="Follow the backfill to its end. Exit with 1 unless it succeeds."
)


@click.group()
def backfill() -> None:
    """Run a DAG for a range of past dates or partitions."""


@backfill.command()
@click.option("--dag-id", required=True, help="The DAG to backfill.")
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
@click.option("--run-backwards", is_flag=True, help="Start with the latest date. Not with depends_on_past.")
@click.option(
    "--run-on-latest-version/--no-run-on-latest-version",
    default=True,
    help="Redo runs on the DAG's latest version (the default), or each on its own.",
)
@click.option(
    "--dag-run-conf",
    type=JSON_OBJECT,
    default="{}",
    help="Each run's conf. Without it, a redone run keeps its own.",
)
@dry_run_option
@follow_option
@yes_option
@on_stack
def create(store: Store, dag_id: str, dry_run: bool, follow: bool, yes: bool, **options: Any) -> None:
    """Start a backfill. The backfill goes on after this command exits.

    Both bounds count. A bound with no offset is read in the DAG's zone, or in that of its partitions.
    Runs that are not due yet are left to the schedule. A timedelta schedule keeps to the times of the DAG's
    own runs, unless --from-date has a time.

    A DAG that keeps its assets' keys, as the default mapper does, gets a run for each key in the range that
    those assets have had. A key that holds no time has the partition_date of its newest event, or else the
    time at which that event came.
    """
    first, last, conf = map(options.pop, ("from_date", "to_date", "dag_run_conf"))
    plan = plan_backfill(store, dag_id, first, last, BackfillOptions(**options), conf)
    if warning := old_code_warning(store, read_head(store, dag_id)):
        say(warning, stderr=True)
    for note in plan.notes:
        say(note, stderr=True)
    if dry_run:
        print_result(plan.views, lambda _: _print_plan(plan))
        return
    if redone := [f"{view.run_id} ({view.state})" for view in plan.views if view.action == "redo"]:
        _ask(f"Clear {len(redone):,} finished runs of {dag_id} and run them again?", redone, yes)
    _report(store, start_backfill(store, plan), follow)


@backfill.command("list")
@click.option("--dag-id", help="Only this DAG's backfills.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, help="How many backfills (50).")
@on_stack
def list_all(store: Store, dag_id: str | None, limit: int) -> None:
    """List the latest backfills."""
    views = list_backfills(store, dag_id, limit)
    zones = zones_of(store, views)
    rows = (
        (
            view.id,
            view.dag_id,
            badge(view.state),
            in_zone(view.from_date, zones[view.dag_id]),
            in_zone(view.to_date, zones[view.dag_id]),
            _progress(view),
            with_stack_options(view.reason),
        )
        for view in views
    )
    print_listing(views, "Backfills", ("ID", "DAG", "State", "From", "To", "Runs", "Why"), rows)


@backfill.command()
@id_argument
@follow_option
@on_stack
def show(store: Store, backfill_id: int, follow: bool) -> None:
    """Show a backfill's progress."""
    _report(store, show_backfill(store, backfill_id), follow)


@backfill.command()
@id_argument
@yes_option
@on_stack
def cancel(store: Store, backfill_id: int, yes: bool) -> None:
    """Start no more of a backfill's runs, and fail those that are unfinished."""
    view = show_backfill(store, backfill_id)
    if view.state == "running":
        question = f"Cancel the backfill of {view.dag_id} and fail its {view.active:,} unfinished runs?"
        _ask(question, view.active_runs, yes)
    _report(store, cancel_backfill(store, backfill_id), False)


def _ask(question: str, runs: list[str], yes: bool) -> None:
    if not yes:
        for run in runs[:RUNS_SHOWN_WHEN_ASKING]:
            say(run, stderr=True)
        if others := runs[RUNS_SHOWN_WHEN_ASKING:]:
            say(f"and {len(others):,} more", stderr=True)
    confirm(question, yes)


def _print_plan(plan: Plan) -> None:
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


def _report(store: Store, view: BackfillView, follow: bool) -> None:
    if follow:
        view = _follow(store, view)
    print_result(view, lambda _: _print_backfill(view, zones_of(store, [view])[view.dag_id]))
    if follow and view.state != "success":
        raise click.exceptions.Exit(1)


def _follow(store: Store, view: BackfillView) -> BackfillView:
    shown = None
    while not view.ended_at:
        line = f"Backfill {view.id}: {_progress(view)}. {with_stack_options(view.reason) or ''}".strip()
        if line != shown:
            say(shown := line, stderr=True)
        store.runtime.sleep(FOLLOW_SECONDS)
        view = show_backfill(store, view.id)
    return view


def _print_backfill(view: BackfillView, zone: str) -> None:
    print_fields(
        {
            "Backfill": view.id,
            "DAG": view.dag_id,
            "State": badge(view.state),
            "Why": with_stack_options(view.reason),
            "From": in_zone(view.from_date, zone),
            "To": in_zone(view.to_date, zone),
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
