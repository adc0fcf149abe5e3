"""`stillair cutover`."""

import os
import sys
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import click

from stillair.cli.options import dry_run_option, on_stack
from stillair.cli.render.terminal import print_problems, print_table, say
from stillair.cli.results import print_result
from stillair.errors import StillairError
from stillair.operations.cutover.airflow import Airflow, Credentials
from stillair.operations.cutover.moves import DagReport, Options
from stillair.operations.cutover.server import Server
from stillair.operations.cutover.switching import Report, cut_over
from stillair.operations.wording import duration
from stillair.store.stack import Store

PREFIX = "STILLAIR_AIRFLOW_"
MOST_RUNS = 10_000
LOOPBACK = ("localhost", "127.0.0.1", "::1")
OWNERS = {
    "airflow": "Airflow",
    "stillair": "Stillair",
    "neither": "neither: paused",
    "switching": "neither: repeat with --switch",
}


@click.command()
@click.argument("url")
@click.option("--switch", is_flag=True, help="Pause Airflow's active DAGs there, and unpause them here.")
@click.option("--dag", "dag_ids", metavar="DAG_ID", multiple=True, help="Only this DAG. Repeatable.")
@click.option(
    "--runs",
    type=click.IntRange(1, MOST_RUNS),
    default=Options.runs,
    help="How many of each DAG's latest runs to import (25).",
)
@click.option("--xcoms/--no-xcoms", "with_xcoms", default=True, help="Import the runs' XComs (yes).")
@click.option(
    "--events/--no-events",
    "with_events",
    default=True,
    help="With --switch, bring the asset events that consumers have yet to take (yes).",
)
@click.option("--take-over-runs", is_flag=True, help="With --switch, finish Airflow's unfinished runs here.")
@click.option("--accept-schedule", is_flag=True, help="Switch a DAG even if its schedule differs here.")
@dry_run_option
@on_stack
def cutover(store: Store, url: str, **chosen: Any) -> None:
    """Import recent runs from the Airflow at URL and, with --switch, take over its scheduling.

    The command can be repeated at any time. To sign in it uses $STILLAIR_AIRFLOW_TOKEN,
    $STILLAIR_AIRFLOW_SESSION, or $STILLAIR_AIRFLOW_USERNAME and $STILLAIR_AIRFLOW_PASSWORD, or else asks.

    Exits with 1 if a DAG could not be imported or, with --switch, has an obstacle.
    """
    options, server = Options(**chosen), Server(url)
    if options.take_over_runs and not options.switch:
        raise click.UsageError("--take-over-runs needs --switch.")
    address = urlsplit(server.url)
    if address.scheme == "http" and address.hostname not in LOOPBACK:
        print_problems([], ["The URL is not https, so the credentials travel unencrypted."])
    token, session = (os.environ.get(PREFIX + name, "").strip() for name in ("TOKEN", "SESSION"))
    airflow = Airflow(server, Credentials(_name_and_password, token, session))
    report = cut_over(store, airflow, options, _show_progress)
    print_result(report, _print_report)
    has_failed = any(dag.error or (options.switch and dag.obstacles) for dag in report.dags)
    raise SystemExit(1 if has_failed else 0)


def _name_and_password() -> tuple[str, str]:
    name, password = (os.environ.get(PREFIX + part) for part in ("USERNAME", "PASSWORD"))
    if not ((name and password) or sys.stdin.isatty()):
        raise StillairError(
            f"There are no credentials for Airflow. Set {PREFIX}USERNAME and {PREFIX}PASSWORD, "
            f"{PREFIX}TOKEN or {PREFIX}SESSION, or run this at a terminal."
        )
    return (
        name or click.prompt("Airflow user", err=True),
        password or click.prompt("Password", hide_input=True, err=True),
    )


def _show_progress(dag_id: str) -> None:
    if sys.stderr.isatty():
        say("Read", dag_id, stderr=True)


def _print_report(report: Report) -> None:
    title = f"{'Would import' if report.dry_run else 'Imported'} from Airflow {report.airflow_version}"
    headings = ("DAG", "Scheduled by", "Runs", "Taken over", "Last in Airflow", "Next here", "Note")
    rows = (
        (
            dag.dag_id,
            OWNERS[dag.scheduled_by],
            None if dag.only_in else dag.imported,
            dag.taken_over or None,
            dag.last_run,
            dag.next_run,
            _note(dag),
        )
        for dag in report.dags
    )
    print_table(title, headings, rows)
    waiting = [
        (
            dag.dag_id,
            each.partition_key,
            ", ".join(f"{count:,} of {asset}" for asset, count in each.events.items()),
            ("would be" if report.dry_run else "yes") if dag.imported_events else "at the switch",
        )
        for dag in report.dags
        for each in dag.waiting
    ]
    if waiting:
        print_table("Asset events yet to be taken", ("DAG", "Partition key", "Events", "Imported"), waiting)
    long = [
        (dag.dag_id, each.task_id, duration(timedelta(seconds=each.seconds)), each.queue)
        for dag in report.dags
        for each in dag.long_tasks
    ]
    if long:
        goes = "Would go to" if report.dry_run else "Goes to"
        print_table("Long tasks", ("DAG", "Task", "Longest in Airflow", goes), long)
    print_problems(
        (f"{dag.dag_id}: {dag.error}" for dag in report.dags if dag.error),
        [
            *report.warnings,
            *(f"{dag.dag_id}: {text}" for dag in report.dags for text in (*dag.warnings, *dag.obstacles)),
        ],
    )


def _note(dag: DagReport) -> str | None:
    if dag.only_in:
        return "not published here" if dag.only_in == "airflow" else "not in Airflow"
    if dag.error or dag.obstacles:
        return "see below"
    return "ready for --switch" if dag.scheduled_by == "airflow" else None
