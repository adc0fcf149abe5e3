"""`stillair variables`."""

import json
import sys
from typing import IO, Any

import click

from stillair.cli.entries import (
    STDIN,
    backend_of,
    delete_entry,
    import_entries,
    import_options,
    read_secret,
    show_values_option,
    write_export,
)
from stillair.cli.options import connected, on_stack, yes_option
from stillair.cli.render.terminal import plain, say
from stillair.cli.results import output_option, print_json, print_listing, wants_json
from stillair.operations.stack.connecting import Connection
from stillair.operations.stack.secrets import as_storable_json, existing_entry, read_variables, set_entry
from stillair.secrets.entries import Entry
from stillair.secrets.masking import redacted
from stillair.store.stack import Store


@click.group()
def variables() -> None:
    """Manage variables. Those in a worker's environment are not seen here."""


@variables.command("list")
@show_values_option
@click.option("--hide-sensitive", is_flag=True, help="With --show-values, mask the secrets.")
@on_stack
def list_variables(store: Store, show_values: bool, hide_sensitive: bool) -> None:
    """List the variables, and where each is kept."""
    rows = [
        (entry.key, entry.source, (_masked(entry) if hide_sensitive else entry.text) if show_values else None)
        for entry in backend_of(store).entries("variable")
    ]
    found = [dict(zip(("key", "source", "value"), row, strict=True)) for row in rows]
    airflows = ({"key": key, **({"val": value} if show_values else {})} for key, _, value in rows)
    print_listing(found, "Variables", ("Key", "Source", "Value"), rows, lambda: airflows)


@variables.command()
@click.argument("key")
@click.option("--default", "-d", help="What to print if there is no such variable.")
@show_values_option
@click.option("--json", "-j", "as_json", is_flag=True, help="Print the value as JSON, or else as a string.")
@output_option
@connected
def get(connection: Connection, key: str, default: str | None, show_values: bool, as_json: bool) -> None:
    """Print a variable's value, with secrets masked."""
    backend = backend_of(connection.store)
    entry = existing_entry(backend, "variable", key) if default is None else backend.find("variable", key)
    text = str(default) if entry is None else entry.text if show_values else _masked(entry)
    if entry and text != entry.text:
        say("Secrets are masked. To see them, add --show-values.", stderr=True)
    if as_json or wants_json():
        print_json(_parsed_or_text(text))
    elif sys.stdout.isatty():
        click.echo("\n".join(map(plain, text.splitlines())))
    else:
        # A script gets exactly the value. `color` keeps click from stripping escape sequences.
        click.echo(text, color=True)


@variables.command("set")
@click.argument("key")
@click.argument("value", default=STDIN)
@click.option("--description", help="What the variable is for.")
@click.option("--json", "-j", "serialize", is_flag=True, help="Store the value as a JSON string.")
@connected
def set_variable(
    connection: Connection, key: str, value: str, description: str | None, serialize: bool
) -> None:
    """Set a variable. With no VALUE, or -, the value is read from standard input.

    A *** that is given back where `variables get` showed it leaves that secret as it is.
    """
    text = read_secret("Value") if value == STDIN else value
    if value == STDIN and not text:
        # Empty input is more likely a failed command in a pipe than the value that was meant.
        raise click.UsageError("Standard input is empty. To set an empty value, give '' as VALUE.")
    text = as_storable_json(text) if serialize else text
    set_entry(backend_of(connection.store), "variable", key, text, description)
    say(f"Set the variable {key!r}.")


@variables.command()
@click.argument("key")
@yes_option
@on_stack
def delete(store: Store, key: str, yes: bool) -> None:
    """Delete a variable from Parameter Store."""
    delete_entry(store, "variable", key, yes)


@variables.command("import")
@click.argument("file", type=click.File("rb"))
@import_options
@yes_option
@on_stack
def import_variables(store: Store, file: IO[bytes], **options: Any) -> None:
    """Set the variables in a file that Airflow exports. If one cannot be stored, none is."""
    import_entries(store, "variable", read_variables(file), **options)


@variables.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@yes_option
@connected
def export(connection: Connection, file: str, yes: bool) -> None:
    """Write every variable, secrets included, to a JSON file, or to standard output if FILE is -.

    Only you can read the file, and the export is in the audit log.
    """
    values = {entry.key: entry.text for entry in backend_of(connection.store).entries("variable")}
    write_export(file, json.dumps(values, indent=2) + "\n", yes)
    if file != STDIN:
        say(f"Wrote {len(values)} to {file}, with secrets unmasked.")


def _masked(entry: Entry) -> str:
    """Mask the value as the API does."""
    return str(redacted(entry.text, entry.key))


def _parsed_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
