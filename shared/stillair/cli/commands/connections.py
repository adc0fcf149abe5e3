"""`stillair connections`."""

import json
from typing import IO, Any

import click

from stillair.cli.columns import chosen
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
from stillair.cli.hints import hint
from stillair.cli.options import combined, connected, on_stack, yes_option
from stillair.cli.render.terminal import counted, print_fields, print_problems, say
from stillair.cli.results import print_listing, print_result, report
from stillair.errors import StillairError
from stillair.operations.stack.connecting import Connection
from stillair.operations.stack.secrets import existing_entry, read_connections, set_entry
from stillair.secrets.connection_formats import FIELDS, ConnectionFields, ConnectionFormatError
from stillair.secrets.entries import Entry, storable_json
from stillair.secrets.files import FILE_FORMATS, connections_file, fits_a_uri, format_of
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

_HEADINGS = {"conn_id": "Id", "conn_type": "Type"}
_OPTIONS = {
    "uri": "The whole connection as a URI.",
    "json": "The whole connection as a JSON object.",
    "type": "The connection's type, such as postgres or http.",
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
    """Manage connections. Only `connections test` sees those that are set in a worker's environment."""


@connections.command("list")
@show_values_option
@click.option("--hide-sensitive", is_flag=True, help="Mask the secrets, even with --show-values.")
@on_stack
def list_connections(store: Store, show_values: bool, hide_sensitive: bool) -> None:
    """List the connections, with secrets masked."""
    rows = []
    for entry in backend_of(store).entries("connection"):
        try:
            rows.append(_described(entry, show_values and not hide_sensitive))
        except ConnectionFormatError as error:
            print_problems([], [error])
            rows.append({"conn_id": entry.key, "source": entry.source, **dict.fromkeys(FIELDS)})
    headings = [_heading(name) for name in ("conn_id", "source", *FIELDS)]
    cells = (list(_for_people(row).values()) for row in rows)
    airflows = map(_in_full, rows) if show_values else chosen(rows, ("conn_id", "conn_type"))
    print_listing(rows, "Connections", headings, cells, lambda: airflows)


@connections.command()
@click.argument("conn_id")
@show_values_option
@on_stack
def get(store: Store, conn_id: str, show_values: bool) -> None:
    """Show a connection, with secrets masked."""
    described = _described(existing_entry(backend_of(store), "connection", conn_id), show_values)
    print_result(described, lambda _: print_fields(_for_people(described)), lambda: [_in_full(described)])


@connections.command()
@click.argument("conn_id")
@field_options
@click.option("--overwrite", is_flag=True, help="Replace the connection if it exists.")
@on_stack
def add(store: Store, conn_id: str, overwrite: bool, **options: str | None) -> None:
    """Add a connection. Give - as one option's value to have it read from standard input.

    A *** that is given back where `connections get` showed it leaves that secret as it is.
    """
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
@click.option(
    "--overwrite", is_flag=True, help="Replace those that exist without asking, as -a overwrite --yes does."
)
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


@connections.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--file-format",
    "--format",
    "file_format",
    type=click.Choice(FILE_FORMATS),
    help="The file's format (as its name ends, or json for standard output).",
)
@click.option(
    "--serialization-format",
    type=click.Choice(["uri", "json"]),
    help="How an env file holds each connection (uri). A URI has no description, and Airflow's import "
    "reads only URIs.",
)
@yes_option
@connected
def export(
    connection: Connection, file: str, file_format: str | None, serialization_format: str | None, yes: bool
) -> None:
    """Write every connection, secrets included, to a .json, .yaml or .env file that Airflow can import.

    If FILE is -, they go to standard output. Only you can read the file, and the export is in the audit log.
    """
    file_format = file_format or ("json" if file == STDIN else format_of(file))
    if file_format is None:
        raise click.UsageError("End the file's name with .json, .yaml or .env, or give --file-format.")
    if serialization_format and file_format != "env":
        raise click.UsageError("--serialization-format is only for an env file.")
    entries = backend_of(connection.store).entries("connection")
    found = {entry.key: ConnectionFields.from_entry(entry) for entry in entries}
    as_uris = file_format == "env" and serialization_format != "json"
    write_export(file, connections_file(found, file_format, as_uris), yes)
    changed = (conn_id for conn_id, fields in found.items() if as_uris and not fits_a_uri(fields))
    advice = "does not read back the same from a URI. Export JSON or YAML instead."
    print_problems([], (f"The connection {conn_id!r} {advice}" for conn_id in changed))
    if file != STDIN:
        say(f"Wrote {counted(len(found), 'connection')} to {file}, with secrets unmasked.")


@connections.command()
@click.argument("conn_id")
@click.option("--queue", help="Test from a worker of this queue (that of --dag's tasks, or default).")
@click.option("--dag", "dag_id", metavar="DAG_ID", help="Load this DAG's file first, for a hook of your own.")
@click.option(
    "--wait", type=click.IntRange(1, 900), default=240, help="Seconds to wait for the worker (240)."
)
@on_stack
def test(store: Store, conn_id: str, queue: str | None, dag_id: str | None, wait: int) -> None:
    """Have a worker call the test_connection of the connection's hook. Exits with 1 if that fails.

    The worker has a task's network, role, providers and secrets backend, and so meets what a task would.
    The hook has a minute to answer.
    """
    from stillair.operations.stack.connection_trials import try_connection

    verdict = try_connection(store, conn_id, queue, dag_id, wait)
    outcome = "works from" if verdict.works else "fails from"
    sentence = f"The connection {conn_id!r} {outcome} the queue {verdict.queue}."
    report(verdict, sentence, *filter(None, [verdict.message]))
    raise SystemExit(0 if verdict.works else 1)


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


def _in_full(described: dict[str, Any]) -> dict[str, Any]:
    """Airflow's row for a connection. The URI is made of what is shown, so it is masked as that is."""
    names = "conn_id", "conn_type", "description", "host", "schema", "login", "password", "port"
    uri = ConnectionFields.of({name: described[name] for name in FIELDS}).get_uri()
    return {name: described[name] for name in names} | {
        "extra_dejson": described["extra"] or {},
        "get_uri": uri,
    }


def _for_people(described: dict[str, Any]) -> dict[str, object]:
    extra = described["extra"] and json.dumps(described["extra"], ensure_ascii=False)
    return {_heading(name): value for name, value in (described | {"extra": extra}).items()}


def _heading(name: str) -> str:
    return _HEADINGS.get(name, name.capitalize())
