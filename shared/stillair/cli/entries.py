"""What `stillair variables` and `stillair connections` share."""

import os
import stat
import sys

import click

from stillair.cli.auditing import record_now
from stillair.cli.options import combined, confirm
from stillair.cli.render.terminal import print_problems, say
from stillair.cli.results import print_json, report, wants_json
from stillair.errors import LimitError, StillairError
from stillair.operations.stack.secrets import Export, existing_entry, note_of_unseen, plan_import
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Kind
from stillair.store.stack import Store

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


def backend_of(store: Store) -> AwsBackend:
    runtime = store.runtime
    if note := note_of_unseen(store):
        say(note, stderr=True)
    return AwsBackend(runtime.settings.secrets_prefix, runtime.client)


def delete_entry(store: Store, kind: Kind, key: str, yes: bool) -> None:
    backend = backend_of(store)
    backend.check_not_shadowed(kind, key)
    entry = existing_entry(backend, kind, key)
    confirm(f"Delete the {kind} {key!r}, which is {entry.place}, and its history?", yes)
    backend.delete(kind, key)
    report({"deleted": key}, f"Deleted the {kind} {key!r}.")


def import_entries(store: Store, kind: Kind, export: Export, action: str, partial: bool, yes: bool) -> None:
    backend = backend_of(store)
    plan = plan_import(backend, kind, export, action)
    print_problems(plan.refused.values())
    if plan.refused and not partial:
        raise StillairError(f"Nothing was set. Correct those {kind}s, or set the others with --partial.")
    if plan.replaced:
        confirm(f"Overwrite {', '.join(plan.replaced)}?", yes)
    for key, (text, description) in plan.wanted.items():
        backend.put(kind, key, text, description)
    if wants_json():
        refused = {"refused": plan.refused} if partial else {}
        print_json({"set": list(plan.wanted), "skipped": plan.skipped, **refused})
    else:
        say(f"Set {len(plan.wanted)}, and left {len(plan.skipped)} as they were.")
    raise SystemExit(1 if plan.refused else 0)


def write_export(file: str, text: str, yes: bool) -> None:
    """Write secrets to standard output, or to a file that only its owner can read."""
    if file != STDIN and os.path.isfile(file):
        confirm(f"Overwrite {file}?", yes)
    # An export changes nothing, but it hands every secret out.
    record_now()
    if file == STDIN:
        click.echo(text, nl=False)
        return
    try:
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="utf-8") as out:
            if stat.S_ISREG(os.fstat(out.fileno()).st_mode):
                # A file that was there already would keep its mode.
                os.chmod(out.fileno(), 0o600)
                out.truncate()
            out.write(text)
    except OSError as error:
        raise click.FileError(file, error.strerror) from None


def read_secret(prompt: str) -> str:
    """Read standard input, less the line break that `echo` adds. At a terminal, ask without echoing."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    content = sys.stdin.buffer.read(STDIN_BYTES + 1)
    if len(content) > STDIN_BYTES:
        raise LimitError(f"Standard input is over {STDIN_BYTES:,} bytes. Keep the data in S3.")
    text = content.decode("utf-8-sig", errors="surrogateescape")
    return text[:-1].removesuffix("\r") if text.endswith("\n") else text
