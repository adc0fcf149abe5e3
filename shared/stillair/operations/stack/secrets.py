"""Variables and connections: reading Airflow's exports of them, and what a secrets backend hides."""

import json
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from stillair.records.keys import Kind
from stillair.records.sources import Source
from stillair.secrets.connection_formats import ConnectionFormatError
from stillair.secrets.entries import storable_json
from stillair.secrets.files import connection_fields, read_named
from stillair.store.stack import Store


class Exported(NamedTuple):
    text: str
    description: str | None = None


@dataclass
class Export:
    entries: dict[str, Exported] = field(default_factory=dict)
    # By key, why it cannot be used.
    unusable: dict[str, str] = field(default_factory=dict)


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
    """As it is stored."""
    return storable_json(connection_fields(given).as_json())


def as_storable_json(value: object) -> str:
    return storable_json(json.dumps(value, default=str))


def note_of_unseen(store: Store) -> str:
    """Empty unless published DAGs have a secrets backend."""
    sources = store.db.records(Source, Kind.SOURCE, "")
    paths = dict.fromkeys(path for source in sources for path in source.secrets_backends)
    if not paths:
        return ""
    return (
        f"Tasks first ask the secrets backend {' and '.join(paths)}, which is neither read nor changed here. "
        "What it has takes the place of the stack's own variables and connections."
    )


def _variable(value: object) -> Exported:
    description = None
    if isinstance(value, dict) and value.keys() == {"value", "description"}:
        value, description = value["value"], value["description"]
    text = value if isinstance(value, str) else as_storable_json(value)
    return Exported(text, str(description) if description else None)
