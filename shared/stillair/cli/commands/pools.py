"""`stillair pools`, `parallelism`, `hold` and `release`."""

import json
import os
from typing import IO

import click

from stillair.cli.hints import hint
from stillair.cli.options import SLOTS, confirm, on_stack, yes_option
from stillair.cli.render.airflow_rows import pool_row
from stillair.cli.render.terminal import counted, print_problems, print_table, say
from stillair.cli.results import print_json, print_result, report, wants_json
from stillair.operations.stack import pools as operations
from stillair.operations.stack.pools import UNLIMITED, LimitView
from stillair.store.stack import Store

# Airflow writes -1 for no limit, which click would otherwise take for an option.
TAKES_NEGATIVE = {"ignore_unknown_options": True}
NO_DEFERRED = "which has no effect here: a deferred task gives its slot back."


@click.group()
def pools() -> None:
    """Limit how many tasks use something at once."""


@pools.command("list")
@on_stack
def list_pools(store: Store) -> None:
    """List the pools, and how full each is."""
    found = operations.list_pools(store)
    print_result(found, _print_pools, lambda: map(pool_row, found))


@pools.command()
@click.argument("name")
@on_stack
def get(store: Store, name: str) -> None:
    """Show one pool."""
    pool = operations.get_pool(store, name)
    print_result(pool, _print_pool, lambda: [pool_row(pool)])


@pools.command("set", context_settings=TAKES_NEGATIVE | {"allow_extra_args": True})
@click.argument("name")
@click.argument("slots", type=SLOTS)
@click.argument("description", required=False)
@on_stack
def set_pool(store: Store, name: str, slots: int, description: str | None) -> None:
    """Make or resize a pool at once. SLOTS is a number, or off or -1 for no limit. 0 closes the pool."""
    extra = click.get_current_context().args
    for word in (name, description or "", *extra):
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    if extra:
        raise click.UsageError("Put the description in quotes.")
    print_result(operations.set_pool(store, name, slots, description), _print_pool)


@pools.command()
@click.argument("name")
@yes_option
@on_stack
def delete(store: Store, name: str, yes: bool) -> None:
    """Delete a pool that no DAG uses."""
    pool = operations.get_pool(store, name)
    confirm(f"Delete the pool {name!r} (slots: {_size(pool)})?", yes)
    operations.delete_pool(store, name)
    report({"deleted": name}, f"Deleted the pool {name!r}.")


@pools.command("import")
@click.argument("file", type=click.File("rb"))
@on_stack
def import_pools(store: Store, file: IO[bytes]) -> None:
    """Set the pools in a JSON file, such as Airflow exports. If one is unusable, none is set.

    The file gives each pool's slots, and a description of up to 200 characters.
    """
    given = operations.read_pools(file)
    counting = [name for name, each in given.items() if each.include_deferred]
    print_problems([], (f"The pool {name!r} has include_deferred, {NO_DEFERRED}" for name in counting))
    done = [operations.set_pool(store, name, each.slots, each.description) for name, each in given.items()]
    print_result(done, _print_pools)


@pools.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@yes_option
@on_stack
def export(store: Store, file: str, yes: bool) -> None:
    """Write every pool to a JSON file, or to standard output if FILE is -."""
    found = {
        pool.name: {"slots": UNLIMITED if pool.slots is None else pool.slots, "description": pool.description}
        for pool in operations.list_pools(store)
    }
    if file != "-":
        if os.path.exists(file):
            confirm(f"Overwrite {file}?", yes)
        with click.open_file(file, "w", lazy=True) as out:
            out.write(json.dumps(found, indent=2))
        say(f"Wrote {counted(len(found), 'pool')} to {file}.", stderr=True)
    if wants_json() or file == "-":
        print_json(found)


@click.command(context_settings=TAKES_NEGATIVE)
@click.argument("slots", type=SLOTS, required=False)
@on_stack
def parallelism(store: Store, slots: int | None) -> None:
    """Show or set how many tasks the stack runs at once: a number, or off."""
    limit = operations.get_parallelism(store) if slots is None else operations.set_parallelism(store, slots)
    print_result(limit, _print_parallelism)


@click.command()
@on_stack
def hold(store: Store) -> None:
    """Start no more tasks on the whole stack. Events are kept, and runs are still created."""
    print_result(operations.set_hold(store, True), _print_parallelism)


@click.command()
@on_stack
def release(store: Store) -> None:
    """End a hold."""
    print_result(operations.set_hold(store, False), _print_parallelism)


def _print_parallelism(limit: LimitView) -> None:
    use = "" if limit.slots is None else f", with {limit.used:,} in use"
    say(f"Parallelism is {_size(limit)}{use} and {counted(limit.waiting_runs, 'run')} waiting.")
    if limit.is_held:
        say(f"The stack is on hold: no task starts until `{hint('release')}`.")


def _print_pool(pool: LimitView) -> None:
    _print_pools([pool])


def _print_pools(found: list[LimitView]) -> None:
    rows = (
        (pool.name, _size(pool), pool.used, pool.waiting_runs, pool.description or None) for pool in found
    )
    print_table("Pools", ("Pool", "Slots", "Used", "Runs waiting", "Description"), rows)


def _size(limit: LimitView) -> str:
    return "off" if limit.slots is None else str(limit.slots)
