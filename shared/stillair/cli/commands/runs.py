"""`stillair runs`."""

from dataclasses import replace
from typing import Any

import click

from stillair.cli.clearing import (
    PlanOptions,
    carry_out,
    original_version_option,
    plan_options,
    recursive_option,
    run_filter_options,
)
from stillair.cli.hints import hint, with_stack_options
from stillair.cli.naming import run_to_read
from stillair.cli.options import on_stack, run_arguments
from stillair.cli.render.airflow_rows import run_row
from stillair.cli.render.tables import brief, print_instances, print_runs
from stillair.cli.render.terminal import badge, print_fields, say
from stillair.cli.results import output_format, print_json, print_result, wants_json
from stillair.engine.states import RunState
from stillair.operations.logs.reading import callbacks_of
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.marking import RUN_MARKS, plan_run_mark
from stillair.operations.runs.selecting import RunFilter, TaskFilter
from stillair.operations.runs.views import RunListing, latest_runs, show_run
from stillair.store.stack import Store

RUN_STATE = click.Choice([state.value for state in RunState])
USUALLY_LISTED, MOST_LISTED = 50, 10_000


@click.group()
def runs() -> None:
    """Look at, clear and mark a stack's runs."""


@runs.command("list")
@click.argument("dag_id", required=False)
@click.option("--dag-id", "-d", "named", hidden=True)  # Airflow 2 took the id this way.
@click.option("--state", type=RUN_STATE, help="Only runs in this state.")
@click.option("--start-date", "-s", "start", metavar="TIME", help="From this logical or partition date.")
@click.option("--end-date", "-e", "end", metavar="TIME", help="To this date, whose whole day counts.")
@click.option("--no-backfill", is_flag=True, help="Leave out the runs of backfills.")
@click.option(
    "--limit",
    type=click.IntRange(1, MOST_LISTED),
    help=f"How many runs ({USUALLY_LISTED}, or all up to the limit with -o json, yaml or plain).",
)
@on_stack
def list_runs(store: Store, state: str | None, no_backfill: bool, limit: int | None, **given: Any) -> None:
    """List the latest runs, of one DAG or of all."""
    if given["dag_id"] and given["named"]:
        raise click.UsageError("Give the DAG's id once.")
    limit = limit or (MOST_LISTED if output_format() else USUALLY_LISTED)
    wanted = RunListing(RunState(state) if state else None, given["start"], given["end"], not no_backfill)
    found = latest_runs(store, given["dag_id"] or given["named"], wanted, limit + 1)
    print_result(found[:limit], print_runs, lambda: map(run_row, found[:limit]))
    if found[limit:]:
        say(
            f"These are the latest {limit:,}. For others, give --limit, or dates with -s and -e.", stderr=True
        )


@runs.command()
@run_arguments
@on_stack
def show(store: Store, dag_id: str, run_id: str) -> None:
    """Show a run and its tasks, with the reason for each failure and each wait."""
    run = show_run(store, dag_id, run_to_read(store, dag_id, run_id).facts.run_id)
    if wants_json():
        print_json(run)
        return
    verdict = run.date_verdict
    print_fields(
        {
            "Run": f"{run.dag_id} {run.run_id} (version {run.version})",
            "State": badge(run.state),
            "Why": with_stack_options(run.reason),
            "Logical date": run.logical_date,
            "Interval start": run.data_interval_start,
            "Interval end": run.data_interval_end,
            "Partition key": run.partition_key,
            "Partition date": run.partition_date,
            "Date decided by": ": ".join(filter(None, (verdict.why, verdict.detail))) if verdict else None,
            "Conf": brief(run.conf or None, 500),
            "Started": run.started_at,
            "Ended": run.ended_at,
        }
    )
    print_instances(run.tasks)
    failed = (task for task in run.tasks if task.state in ("failed", "up_for_retry"))
    if task := next((each for each in failed if each.tries and each.tries[-1].error), None):
        index = f" --map-index {task.map_index}" * (task.map_index >= 0)
        replay = hint(f"tasks replay{index}", run.dag_id, run.run_id, task.task_id)
        say("To replay a failed try on your machine:", replay, stderr=True)


@runs.command()
@run_filter_options
@click.option("--state", "states", type=RUN_STATE, multiple=True, help="Only runs in this state. Repeatable.")
@original_version_option
@recursive_option
@plan_options
@on_stack
def clear(store: Store, wanted: RunFilter, options: PlanOptions, **flags: bool) -> None:
    """Run whole runs again, with the DAG's latest version. With no option, every run is chosen."""
    wanted = replace(wanted, states=tuple(map(RunState, wanted.states)))
    plans = plan_clear(store, Clear(wanted, TaskFilter(), **flags))
    carry_out(store, plans, "Clear", options)


@runs.command()
@run_arguments
@click.argument("state", type=click.Choice([state.value for state in RUN_MARKS]))
@plan_options
@on_stack
def mark(store: Store, dag_id: str, run_id: str, state: str, options: PlanOptions) -> None:
    """End a run. Running tasks are stopped and get the same state, and waiting ones are skipped.

    Teardowns still run, unless the run is marked a second time.
    """
    plans = plan_run_mark(store, dag_id, run_id, RunState(state))
    carry_out(store, plans, "Mark", options)


@runs.command()
@run_arguments
@on_stack
def callbacks(store: Store, dag_id: str, run_id: str) -> None:
    """Print the output of a run's callbacks: the DAG's, its deadlines', a lost task's and listeners'.

    Those that a task's own process ran are in the task's log.
    """
    found = callbacks_of(store, run_to_read(store, dag_id, run_id))
    if wants_json():
        print_json(found)
        return
    for each in found:
        say(badge(each.state), each.kind or "callback", each.started_at, *filter(None, [each.error]))
        for line in each.lines:
            say(" ", line.text)
    if not found:
        say("The run has had no callbacks.", stderr=True)
