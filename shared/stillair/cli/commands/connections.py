"""`stillair connections`."""

import json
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
)
from stillair.cli.hints import hint
from stillair.cli.options import combined, on_stack, yes_option
from stillair.cli.render.terminal import print_fields, print_problems
from stillair.cli.results import print_listing, print_result, report
from stillair.errors import StillairError
from stillair.operations.stack.secrets import existing_entry, read_connections, set_entry
from stillair.secrets.connection_formats import FIELDS, ConnectionFields, ConnectionFormatError
from stillair.secrets.entries import Entry, storable_json
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

_HEADINGS = {"conn_id": "Id", "conn_type": "Type"}
_OPTIONS = {
    "uri": "The whole connection as a URI.",
    "json": "The whole connection as a JSON object.",
    "type": "Such as postgres or http.",
    "description": "What the connection is for.",
    "host": "The host's name or URL.",
    "login": "The user's name.",
    "password": "The password.",
    "schema": "The schema or database.",
    "port": "The port's number.",
    "extra": "A JSON object of further settings.",
}
field_options = combined(
    *(
        click.option(f"--conn-{name}", "conn_type" if name == "type" else name, help=text)
        for name, text in _OPTIONS.items()
    )
)


@click.group()
def connections() -> None:
    """Manage connections. Those in a worker's environment are not seen here."""


@connections.command("list")
@show_values_option
@on_stack
def list_connections(store: Store, show_values: bool) -> None:
    """List the connections, with secrets masked."""
    rows = []
    for entry in backend_of(store).entries("connection"):
        try:
            rows.append(_described(entry, show_values))
        except ConnectionFormatError as error:
            print_problems([], [error])
            rows.append({"conn_id": entry.key, "source": entry.source, **dict.fromkeys(FIELDS)})
    headings = [_heading(name) for name in ("conn_id", "source", *FIELDS)]
    print_listing(rows, "Connections", headings, (list(_for_people(row).values()) for row in rows))


@connections.command()
@click.argument("conn_id")
@show_values_option
@on_stack
def get(store: Store, conn_id: str, show_values: bool) -> None:
    """Show a connection, with secrets masked."""
    described = _described(existing_entry(backend_of(store), "connection", conn_id), show_values)
    print_result(described, lambda _: print_fields(_for_people(described)))


@connections.command()
@click.argument("conn_id")
@field_options
@click.option("--overwrite", is_flag=True, help="Replace the connection if it exists.")
@on_stack
def add(store: Store, conn_id: str, overwrite: bool, **options: str | None) -> None:
    """Add a connection. Give - as one option's value to have it read from standard input."""
    fields = _fields_from({name: value for name, value in options.items() if value is not None})
    backend = backend_of(store)
    backend.check_not_shadowed("connection", conn_id)
    if not overwrite and (entry := backend.find("connection", conn_id)):
        raise StillairError(f"The connection {conn_id!r} exists, as {entry.place}. Add --overwrite.")
    set_entry(backend, "connection", conn_id, storable_json(fields.as_json()))
    report({"added": conn_id}, "Added. See it with:", hint("connections get", conn_id))


@connections.command()
@click.argument("conn_id")
@yes_option
@on_stack
def delete(store: Store, conn_id: str, yes: bool) -> None:
    """Delete a connection from Parameter Store."""
    delete_entry(store, "connection", conn_id, yes)


@connections.command("import")
@click.argument("file", type=click.File("rb"))
@import_options
@click.option("--overwrite", is_flag=True, help="As -a overwrite --yes.")
@yes_option
@on_stack
def import_connections(store: Store, file: IO[bytes], overwrite: bool, **options: Any) -> None:
    """Add the connections in a .json, .yaml or .env file that Airflow exports.

    If one cannot be stored, none is.
    """
    if overwrite and options["action"] != "overwrite":
        raise click.UsageError(f"Give --overwrite or -a {options['action']}, not both.")
    options["yes"] |= overwrite
    import_entries(store, "connection", read_connections(file), **options)


def _fields_from(given: dict[str, str]) -> ConnectionFields:
    piped = [name for name, value in given.items() if value == STDIN]
    if len(piped) > 1:
        raise click.UsageError("Only one option can be read from standard input. Use --conn-json - for all.")
    given |= {name: read_secret(_heading(name)) for name in piped}
    whole = given.keys() & {"uri", "json"}
    beside = {name: given.pop(name) for name in ("description", "extra") if name in given}
    if whole and len(given) > 1:
        raise click.UsageError("Give one of --conn-uri, --conn-json, or --conn-type with the other fields.")
    fields = ConnectionFields.parse_json(given["json"]) if "json" in given else ConnectionFields.of(given)
    if not fields.conn_type:
        raise click.UsageError("The connection has no type. Give --conn-uri, --conn-type or a conn_type.")
    if fields.extra and "extra" in beside:
        raise click.UsageError("The connection has an extra already. Leave out --conn-extra, or that one.")
    return ConnectionFields.of(vars(fields) | beside)


def _described(entry: Entry, show_values: bool) -> dict[str, Any]:
    fields = {name: value or None for name, value in ConnectionFields.from_entry(entry).by_name().items()}
    shown: Any = fields if show_values else redacted({name: value for name, value in fields.items() if value})
    return {"conn_id": entry.key, "source": entry.source, **dict.fromkeys(FIELDS), **shown}


def _for_people(described: dict[str, Any]) -> dict[str, object]:
    extra = described["extra"] and json.dumps(described["extra"], ensure_ascii=False)
    return {_heading(name): value for name, value in (described | {"extra": extra}).items()}


def _heading(name: str) -> str:
    return _HEADINGS.get(name, name.capitalize())
