"""`stillair partitions refresh`, `fire` and `drop`."""

import click

from stillair.cli.hints import hint
from stillair.cli.options import confirm, dry_run_option, json_option, on_stack, yes_option
from stillair.cli.terminal import print_json, print_table, say
from stillair.operations.partitions import overruling, refreshing
from stillair.operations.stack.connecting import Connection


@click.command()
@click.argument("dag_id", required=False)
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@dry_run_option
@yes_option
@json_option
@on_stack
def refresh(
    connection: Connection, dag_id: str | None, keys: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Run stale partitions again, in order and each once: all, a DAG's, or those given.

    The stale partitions that they are built from, and those built from them, go with them.
    """
    plan = refreshing.plan_refresh(connection.store, dag_id, keys)
    if not (as_json and (dry_run or yes)):
        rows = ((each.step, each.dag_id, each.partition_key, each.reason, each.note) for each in plan)
        print_table("To run again", ("Step", "DAG", "Partition key", "Why", "Note"), rows, stderr=as_json)
    if plan and not dry_run:
        confirm(f"Refresh {'it' if len(plan) == 1 else f'these {len(plan):,}'}?", yes)
        refreshing.start_refresh(connection.store, plan)
    if as_json:
        print_json({"dry_run": dry_run, "partitions": plan})
    elif plan and not dry_run:
        say("The stack takes it from here. See what is left with:", hint("partitions refresh --dry-run"))


@click.command()
@click.argument("dag_id")
@click.argument("key", required=False)
@yes_option
@json_option
@on_stack
def fire(connection: Connection, dag_id: str, key: str | None, yes: bool, as_json: bool) -> None:
    """Run a partition that waits, or was given up, with what has come.

    Leave the key out for a DAG that is not partitioned.
    """
    wait = overruling.plan_firing(connection.store, dag_id, key)
    say(wait.reason, stderr=True)
    confirm("Run it now?", yes)
    run = overruling.fire(connection.store, wait)
    if as_json:
        print_json(run)
    else:
        say("Created. Follow it with:", hint("runs show", dag_id, run.run_id))


@click.command()
@click.argument("dag_id")
@click.argument("key", required=False)
@yes_option
@json_option
@on_stack
def drop(connection: Connection, dag_id: str, key: str | None, yes: bool, as_json: bool) -> None:
    """End a partition's wait with no run. One that has run is taken as it is, and is no longer stale."""
    wait = overruling.plan_dropping(connection.store, dag_id, key)
    say(wait.reason, stderr=True)
    confirm("Keep its last run, and ignore what has come since?" if wait.has_run else "Give it up?", yes)
    overruling.drop(connection.store, wait)
    if as_json:
        print_json({"dag_id": dag_id, "partition_key": key})
    else:
        say("Dropped. To run it after all:", hint("partitions fire", dag_id, key))
