"""`stillair pools`, `parallelism`, `hold` and `release`."""

import json
import os
from typing import IO

import click

from stillair.cli.hints import hint
from stillair.cli.options import SLOTS, confirm, json_option, on_stack, yes_option
from stillair.cli.render.terminal import counted, print_json, print_problems, print_table, say
from stillair.operations.stack import pools as operations
from stillair.operations.stack.connecting import Connection
from stillair.operations.stack.pools import UNLIMITED, LimitView

# Airflow writes -1 for no limit, which click would otherwise take for an option.
TAKES_NEGATIVE = {"ignore_unknown_options": True}
NO_DEFERRED = "which has no effect here: a deferred task gives its slot back."


@click.group()
def pools() -> None:
    """Limit how many tasks use something at once."""


@pools.command("list")
@json_option
@on_stack
def list_pools(connection: Connection, as_json: bool) -> None:
    """List the pools, and how full each is."""
    found = operations.list_pools(connection.store)
    (print_json if as_json else _print_pools)(found)


@pools.command()
@click.argument("name")
@json_option
@on_stack
def get(connection: Connection, name: str, as_json: bool) -> None:
    """Show one pool."""
    _print_pool(operations.get_pool(connection.store, name), as_json)


@pools.command("set", context_settings=TAKES_NEGATIVE)
@click.argument("name")
@click.argument("slots", type=SLOTS)
@click.argument("description", required=False)
@json_option
@on_stack
def set_pool(connection: Connection, name: str, slots: int, description: str | None, as_json: bool) -> None:
    """Make or resize a pool, at once. SLOTS is a number, or off or -1 for no limit."""
    for word in (name, description or ""):
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    _print_pool(operations.set_pool(connection.store, name, slots, description), as_json)


@pools.command()
@click.argument("name")
@yes_option
@json_option
@on_stack
def delete(connection: Connection, name: str, yes: bool, as_json: bool) -> None:
    """Delete a pool that no DAG uses."""
    pool = operations.get_pool(connection.store, name)
    confirm(f"Delete the pool {name!r} (slots: {_size(pool)})?", yes)
    operations.delete_pool(connection.store, name)
    if as_json:
        print_json({"deleted": name})
    else:
        say(f"Deleted the pool {name!r}.")


@pools.command("import")
@click.argument("file", type=click.File("rb"))
@json_option
@on_stack
def import_pools(connection: Connection, file: IO[bytes], as_json: bool) -> None:
    """Set the pools in a JSON file, such as Airflow exports. If one is unusable, none is set."""
    given = operations.read_pools(file)
    counting = [name for name, each in given.items() if each.include_deferred]
    print_problems([], (f"The pool {name!r} has include_deferred, {NO_DEFERRED}" for name in counting))
    done = [
        operations.set_pool(connection.store, name, each.slots, each.description)
        for name, each in given.items()
    ]
    (print_json if as_json else _print_pools)(done)


@pools.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@yes_option
@json_option
@on_stack
def export(connection: Connection, file: str, yes: bool, as_json: bool) -> None:
    """Write every pool to a JSON file, or to standard output if FILE is -."""
    found = {
        pool.name: {"slots": UNLIMITED if pool.slots is None else pool.slots, "description": pool.description}
        for pool in operations.list_pools(connection.store)
    }
    if file != "-":
        if os.path.exists(file):
            confirm(f"Overwrite {file}?", yes)
        with click.open_file(file, "w", lazy=True) as out:
            out.write(json.dumps(found, indent=2))
        say(f"Wrote {counted(len(found), 'pool')} to {file}.", stderr=True)
    if as_json or file == "-":
        print_json(found)


@click.command(context_settings=TAKES_NEGATIVE)
@click.argument("slots", type=SLOTS, required=False)
@json_option
@on_stack
def parallelism(connection: Connection, slots: int | None, as_json: bool) -> None:
    """Show or set how many tasks the stack runs at once: a number, or off."""
    store = connection.store
    _print_parallelism(
        operations.get_parallelism(store) if slots is None else operations.set_parallelism(store, slots),
        as_json,
    )


@click.command()
@json_option
@on_stack
def hold(connection: Connection, as_json: bool) -> None:
    """Start no more tasks on the whole stack. Events are kept, and runs are still created."""
    _print_parallelism(operations.set_hold(connection.store, True), as_json)


@click.command()
@json_option
@on_stack
def release(connection: Connection, as_json: bool) -> None:
    """End a hold."""
    _print_parallelism(operations.set_hold(connection.store, False), as_json)


def _print_parallelism(limit: LimitView, as_json: bool) -> None:
    if as_json:
        print_json(limit)
        return
    use = "" if limit.slots is None else f", with {limit.used:,} in use"
    say(f"Parallelism is {_size(limit)}{use} and {counted(limit.waiting_runs, 'run')} waiting.")
    if limit.is_held:
        say(f"The stack is on hold: no task starts until `{hint('release')}`.")


def _print_pool(pool: LimitView, as_json: bool) -> None:
    if as_json:
        print_json(pool)
    else:
        _print_pools([pool])


def _print_pools(found: list[LimitView]) -> None:
    rows = (
        (pool.name, _size(pool), pool.used, pool.waiting_runs, pool.description or None) for pool in found
    )
    print_table("Pools", ("Pool", "Slots", "Used", "Runs waiting", "Description"), rows)


def _size(limit: LimitView) -> str:
    return "off" if limit.slots is None else str(limit.slots)
