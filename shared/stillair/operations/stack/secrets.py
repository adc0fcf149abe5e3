"""Variables and connections: finding and setting them, and importing Airflow's exports of them."""

import json
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from stillair.errors import NotFoundError, StillairError
from stillair.records.keys import Kind
from stillair.records.sources import Source
from stillair.secrets.backends import AwsBackend
from stillair.secrets.connection_formats import ConnectionFormatError
from stillair.secrets.entries import Entry, storable_json
from stillair.secrets.entries import Kind as EntryKind
from stillair.secrets.files import connection_fields, read_named
from stillair.secrets.unmasking import MaskedValueError, unmasked
from stillair.store.stack import Store
from stillair.throttling import Patience


class Exported(NamedTuple):
    text: str
    description: str | None = None


@dataclass
class Export:
    entries: dict[str, Exported] = field(default_factory=dict)
    # Why an entry cannot be used, by its key.
    unusable: dict[str, str] = field(default_factory=dict)


@dataclass
class ImportPlan:
    wanted: dict[str, Exported]
    # These are the keys of `wanted` that exist already.
    replaced: list[str]
    skipped: list[str]
    # This says, for each key that cannot be stored, why not.
    refused: dict[str, str]


def secrets_of(store: Store, ends_at: float) -> AwsBackend:
    """The stack's variables and connections. A throttled request is repeated until `ends_at`."""
    runtime = store.runtime
    return AwsBackend(runtime.settings.secrets_prefix, runtime.client, Patience(runtime, ends_at))


def existing_entry(backend: AwsBackend, kind: EntryKind, key: str) -> Entry:
    if entry := backend.find(kind, key):
        return entry
    raise NotFoundError(
        f"There is no {kind} {key!r}. Looked for {' and '.join(backend.places(kind, key))}. "
        f"See what there is with: stillair {kind}s list"
    )


def set_entry(
    backend: AwsBackend, kind: EntryKind, key: str, text: str, description: str | None = None
) -> None:
    """As in the API, a mask that is given back where it was shown leaves that secret as it is."""
    stored = backend.find(kind, key)
    try:
        whole = unmasked(text, stored and stored.text, key if kind == "variable" else "")
    except MaskedValueError as error:
        raise StillairError(f"The {kind} {key!r} was not set. {error}") from None
    backend.put(kind, key, whole, description)


def plan_import(backend: AwsBackend, kind: EntryKind, export: Export, action: str) -> ImportPlan:
    """`action` says what to do with a key that exists: overwrite, skip or fail."""
    given, stored = export.entries, {entry.key: entry.text for entry in backend.entries(kind)}
    present = sorted(given.keys() & stored.keys())
    if present and action == "fail":
        raise StillairError(f"These {kind}s exist: {', '.join(present)}. Use -a skip or -a overwrite.")
    skipped = [key for key in present if action == "skip" or given[key] == (stored[key], None)]
    changed = {key: given[key] for key in given if key not in skipped}
    refused = export.unusable | _unstorable(backend, kind, changed)
    wanted = {key: changed[key] for key in changed if key not in refused}
    return ImportPlan(wanted, [key for key in present if key in wanted], skipped, refused)


def read_variables(file: IO[bytes]) -> Export:
    given = read_named(file, "variables", 'Give a JSON object, such as {"region": "eu-west-1"}.')
    return Export({key: _variable(value) for key, value in given.items()})


def read_connections(file: IO[bytes]) -> Export:
    export, advice = Export(), "Give the .json, .yaml or .env file of `airflow connections export`."
    for key, value in read_named(file, "connections", advice).items():
        try:
            export.entries[key] = Exported(connection_text(value))
        except ConnectionFormatError as error:
            export.unusable[key] = f"The connection {key!r} is not usable. {error}"
    return export


def connection_text(given: object) -> str:
    """The JSON in which a connection is stored."""
    return storable_json(connection_fields(given).as_json())


def as_storable_json(value: object) -> str:
    return storable_json(json.dumps(value, default=str))


def note_of_unseen(store: Store) -> str:
    """Commands and the API run none of a team's code, so they cannot see what its secrets backend has."""
    sources = store.db.records(Source, Kind.SOURCE, "")
    paths = dict.fromkeys(path for source in sources for path in source.secrets_backends)
    if not paths:
        return ""
    return (
        f"Tasks first ask the secrets backend {' and '.join(paths)}, which is neither read nor changed here. "
        "What that backend has takes the place of the stack's own variables and connections."
    )


def _variable(value: object) -> Exported:
    description = None
    if isinstance(value, dict) and value.keys() == {"value", "description"}:
        value, description = value["value"], value["description"]
    text = value if isinstance(value, str) else as_storable_json(value)
    return Exported(text, str(description) if description else None)


def _unstorable(backend: AwsBackend, kind: EntryKind, wanted: dict[str, Exported]) -> dict[str, str]:
    reasons = {}
    for key, (text, description) in wanted.items():
        try:
            backend.check_writable(kind, key, text, description)
        except StillairError as error:
            reasons[key] = str(error)
    return reasons
