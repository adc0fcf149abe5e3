"""What `stillair variables` and `stillair connections` share."""

import sys

import click

from stillair.cli.options import combined, confirm
from stillair.cli.render.terminal import print_json, print_problems, say
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.operations.stack.connecting import Connection
from stillair.operations.stack.secrets import Export, Exported, note_of_unseen
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Entry, Kind
from stillair.secrets.unmasking import MaskedValueError, unmasked

STDIN = "-"
# This is far more than can be stored, so that the refusal can still give the size.
STDIN_BYTES = 1024 * 1024

show_values_option = click.option("--show-values", is_flag=True, help="Show values, secrets included.")
import_options = combined(
    click.option(
        "--action-on-existing-key",
        "-a",
        "action",
        type=click.Choice(["overwrite", "fail", "skip"]),
        default="overwrite",
        help="What to do with a key that exists (overwrite).",
    ),
    click.option("--partial", is_flag=True, help="Set those that can be stored, and list the rest."),
)


def backend_of(connection: Connection) -> AwsBackend:
    runtime = connection.store.runtime
    if note := note_of_unseen(connection.store):
        say(note, stderr=True)
    return AwsBackend(runtime.settings.secrets_prefix, runtime.client)


def existing(backend: AwsBackend, kind: Kind, key: str) -> Entry:
    if entry := backend.find(kind, key):
        return entry
    raise NotFoundError(
        f"There is no {kind} {key!r}. Looked for {' and '.join(backend.places(kind, key))}. "
        f"See what there is with: stillair {kind}s list"
    )


def set_entry(backend: AwsBackend, kind: Kind, key: str, text: str, description: str | None = None) -> None:
    """As in the API, a mask that is given back where it was shown leaves that secret as it is."""
    stored = backend.find(kind, key)
    try:
        whole = unmasked(text, stored and stored.text, key if kind == "variable" else "")
    except MaskedValueError as error:
        raise StillairError(f"The {kind} {key!r} was not set. {error}") from None
    backend.put(kind, key, whole, description)


def delete_entry(connection: Connection, kind: Kind, key: str, yes: bool, as_json: bool) -> None:
    backend = backend_of(connection)
    backend.check_not_shadowed(kind, key)
    entry = existing(backend, kind, key)
    confirm(f"Delete the {kind} {key!r}, which is {entry.place}, and its history?", yes)
    backend.delete(kind, key)
    if as_json:
        print_json({"deleted": key})
    else:
        say(f"Deleted the {kind} {key!r}.")


def import_entries(
    connection: Connection, kind: Kind, export: Export, action: str, partial: bool, yes: bool, as_json: bool
) -> None:
    backend, given = backend_of(connection), export.entries
    stored = {entry.key: entry.text for entry in backend.entries(kind)}
    present = sorted(given.keys() & stored.keys())
    if present and action == "fail":
        raise StillairError(f"These {kind}s exist: {', '.join(present)}. Use -a skip or -a overwrite.")
    skipped = [key for key in present if action == "skip" or given[key] == (stored[key], None)]
    refused = export.unusable | _unstorable(backend, kind, {k: given[k] for k in given if k not in skipped})
    wanted = {key: given[key] for key in given if key not in skipped and key not in refused}
    print_problems(refused.values())
    if refused and not partial:
        raise StillairError(f"Nothing was set. Correct those {kind}s, or set the others with --partial.")
    if replaced := [key for key in present if key in wanted]:
        confirm(f"Overwrite {', '.join(replaced)}?", yes)
    for key, (text, description) in wanted.items():
        backend.put(kind, key, text, description)
    if as_json:
        print_json({"set": list(wanted), "skipped": skipped, **({"refused": refused} if partial else {})})
    else:
        say(f"Set {len(wanted)}, and left {len(skipped)} as they were.")
    raise SystemExit(1 if refused else 0)


def _unstorable(backend: AwsBackend, kind: Kind, wanted: dict[str, Exported]) -> dict[str, str]:
    reasons = {}
    for key, (text, description) in wanted.items():
        try:
            backend.check_writable(kind, key, text, description)
        except StillairError as error:
            reasons[key] = str(error)
    return reasons


def read_secret(prompt: str) -> str:
    """Read standard input, less the line break that `echo` adds. At a terminal, ask without echoing."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    content = sys.stdin.buffer.read(STDIN_BYTES + 1)
    if len(content) > STDIN_BYTES:
        raise LimitError(f"Standard input is over {STDIN_BYTES:,} bytes. Keep the data in S3.")
    text = content.decode("utf-8-sig", errors="surrogateescape")
    return text[:-1].removesuffix("\r") if text.endswith("\n") else text
