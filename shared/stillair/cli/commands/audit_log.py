"""`stillair audit-log`."""

import json
from typing import Any

import click

from stillair import limits
from stillair.cli.options import TIME, on_stack
from stillair.cli.results import print_listing
from stillair.operations.stack.audit_log import SCHEDULER, Change, find_changes
from stillair.store.stack import Store


@click.command()
@click.option("--dag", "dag_id", metavar="DAG_ID", help="Only the changes to this DAG.")
@click.option("--run-id", help="Only the changes to runs with this id.")
@click.option("--owner", metavar="ARN", help="Only the changes that this caller made.")
@click.option("--event", help="Only this event, such as cli_dags_pause or trigger_dag_run.")
@click.option("--after", type=TIME, help="Only the changes after this time.")
@click.option("--before", type=TIME, help="Only the changes before this time.")
@click.option(
    "--limit", type=click.IntRange(1, limits.LISTED_CHANGES), default=20, help="How many changes (20)."
)
@on_stack
def audit_log(store: Store, limit: int, **filters: Any) -> None:
    """List who changed what, with a command, the API or the console, newest first.

    The search covers the latest 2,000 changes of the DAG, or of the stack, between --after and --before.
    """
    changes, _ = find_changes(store, lambda numbers: numbers[:limit], **filters)
    rows = (
        (each.at, each.user, each.operation, each.dag_id, each.run_id, _details(each), _outcome(each))
        for each in changes
    )
    headings = "When", "Owner", "Event", "DAG", "Run", "Details", "Outcome"
    print_listing(list(map(_as_in_the_api, changes)), "Audit log", headings, rows)


def _as_in_the_api(change: Change) -> dict[str, Any]:
    return {
        "event_log_id": change.number,
        "when": change.at,
        "event": change.operation,
        "owner": change.user,
        **change.model_dump(include={"dag_id", "run_id", "task_id", "map_index"}),
        "extra": change.extra,
    }


def _details(change: Change) -> str | None:
    given = {"task_id": change.task_id, **change.details, "command": None}
    pairs = (f"{name}={json.dumps(value)}" for name, value in given.items() if value is not None)
    return limits.shorten(" ".join(pairs), 120) or None


def _outcome(change: Change) -> str:
    if change.user == SCHEDULER:
        return "done"
    if change.exit_status is not None:
        return f"exit {change.exit_status}"
    return "unknown" if change.status is None else f"HTTP {change.status}"
