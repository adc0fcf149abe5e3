"""`stillair dags versions`, `rollback` and `delete`."""

import click

from stillair.cli.options import confirm, dry_run_option, json_option, on_stack, yes_option
from stillair.cli.runs.plans import counted, wait_option
from stillair.cli.terminal import badge, print_json, print_table, say
from stillair.operations.dags.deleting import apply_deletion, plan_deletion
from stillair.operations.publishing.definitions import SOURCE_PREFIX
from stillair.operations.publishing.rollback import (
    apply_rollback,
    list_versions,
    plan_rollback,
    plan_source_rollback,
)
from stillair.operations.stack.connecting import Connection


@click.command()
@click.argument("dag_id")
@json_option
@on_stack
def versions(connection: Connection, dag_id: str, as_json: bool) -> None:
    """List a DAG's versions, newest first."""
    found = list_versions(connection.store, dag_id)
    if as_json:
        print_json(found)
        return
    rows = (
        (
            each.version,
            "current" if each.is_current else None,
            f"restored {each.restores}" if each.restores else badge(each.change),
            each.published_at,
            each.removed_at,
            each.file,
        )
        for each in found
    )
    print_table("Versions", ("Version", "", "Change", "Published", "Removed", "File"), rows)


@click.command()
@click.argument("dag_id", required=False)
@click.option(
    "--to", type=click.IntRange(1, 10**8), metavar="N", help="The version to restore (the one before)."
)
@click.option("--source", metavar="NAME", help="Instead of one DAG, undo this source's last publication.")
@dry_run_option
@yes_option
@json_option
@on_stack
def rollback(
    connection: Connection,
    *,
    dag_id: str | None,
    to: int | None,
    source: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Publish earlier code again, as a new version. Runs keep their versions until they are cleared."""
    if dag_id is not None and source is None:
        plan = plan_rollback(connection.store, dag_id, to)
    elif source is not None and dag_id is None and to is None:
        plan = plan_source_rollback(connection.store, source)
    else:
        raise click.UsageError("Give either DAG_ID, with or without --to, or --source.")
    if plan and not (as_json and (yes or dry_run)):
        rows = ((each.action, each.dag_id, each.version, each.to) for each in plan)
        print_table("Rollback", ("", "DAG", "From version", "To version"), rows, stderr=as_json)
    if plan and not dry_run:
        confirm(f"Roll back {counted(len(plan), 'DAG')}?", yes)
        apply_rollback(connection.store, plan)
    if as_json:
        print_json({"dry_run": dry_run, "changes": plan})
    else:
        say(f"{'Would roll' if dry_run else 'Rolled'} back {counted(len(plan), 'DAG')}.")


@click.command()
@click.argument("dag_id")
@dry_run_option
@yes_option
@wait_option(120)
@json_option
@on_stack
def delete(connection: Connection, dag_id: str, dry_run: bool, yes: bool, wait: int, as_json: bool) -> None:
    """Stop a DAG's runs, and delete it with all of its history. Exits with 1 if they have yet to stop."""
    plan = plan_deletion(connection.store, dag_id)
    extent = (
        f"{dag_id} with {counted(plan.versions, 'version')}, {counted(plan.runs, 'run')} "
        f"({plan.unfinished_runs:,} unfinished), {counted(plan.backfills, 'backfill')} "
        f"and {counted(plan.waiting_partitions, 'waiting partition')}"
    )
    if not dry_run:
        confirm(f"Delete {extent}? This cannot be undone.", yes)
    is_deleted = not dry_run and apply_deletion(connection.store, plan, wait)
    if as_json:
        print_json({"dry_run": dry_run, "is_deleted": is_deleted, **plan.model_dump()})
    elif dry_run:
        say(f"Would delete {extent}.")
    elif is_deleted:
        again = "sending that again" if plan.source.startswith(SOURCE_PREFIX) else "the next publish"
        say(f"Deleted {extent}. If it is still in {plan.source}, {again} adds it afresh.")
    if not (dry_run or is_deleted):
        say(f"{dag_id} is removed, and its runs are still stopping. Repeat this to finish.", stderr=True)
        raise SystemExit(1)
