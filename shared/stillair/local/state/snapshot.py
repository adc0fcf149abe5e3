"""Entries in the backup's format. What a backup has no line for is a `LocalEntry`, which a restore skips."""

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

from stillair.local.state.entries import (
    FORMAT,
    OWN_BUCKET,
    Entry,
    Kind,
    UnreadableStateError,
    check,
    check_format,
)
from stillair.local.variables import REGION
from stillair.names import Table
from stillair.operations.backups import archive
from stillair.operations.backups.archive import ItemEntry, LocalEntry, ObjectEntry, SecretEntry, SecretKind
from stillair.operations.backups.places import writing_file
from stillair.operations.backups.secrets import XCOM_KEY
from stillair.secrets.entries import from_parameter

USERS_METADATA = "x-amz-meta-"
# The field of the header, and of an object's line, with what only `stillair dev` reads.
OURS = "dev"


class StackNames(NamedTuple):
    stack: str
    bucket: str
    secrets_prefix: str
    task_queues: list[str]


def write(path: Path, names: StackNames, entries: Iterable[Entry], next_journal: int) -> None:
    """The file is replaced whole, or not at all."""
    header = archive.Header.model_validate(
        {"stillair_backup": archive.FORMAT, "id": uuid.uuid4().hex, "stack": names.stack}
        | {"bucket": names.bucket, "task_queues": names.task_queues}
        | {OURS: {"format": FORMAT, "next_journal": next_journal}}
    )
    with writing_file(path, overwrite=True) as file:
        # Compressing would make each stop several times as slow.
        writer = archive.Writer(file, header, level=0)
        for key, facts, content in entries:
            assert facts is not None
            if key[0] == Kind.ITEM:
                writer.add_item(cast(Table, key[1]), facts)
            elif key[:2] == (Kind.OBJECT, OWN_BUCKET):
                writer.add_object(_object(key[2], facts, len(content)), [content])
            else:
                writer.add_local(key, facts, content)
                if secret := _as_secret(names.secrets_prefix, key, facts):
                    writer.add_secret(secret)
        writer.finish(datetime.now(UTC), [])


def _object(name: str, facts: dict[str, Any], size: int) -> ObjectEntry:
    metadata = {
        header.removeprefix(USERS_METADATA): value
        for header, value in facts.get("headers", {}).items()
        if header.startswith(USERS_METADATA)
    }
    return ObjectEntry.model_validate({"object": name, "size": size, "metadata": metadata, OURS: facts})


def _as_secret(prefix: str, key: tuple[str, ...], facts: dict[str, Any]) -> SecretEntry | None:
    """The line that `stillair backup --with-secrets` would have for it."""
    if key[:2] not in ((Kind.PARAMETER, REGION), (Kind.SECRET, REGION)):
        return None
    if key[2] == f"/{prefix}/{XCOM_KEY}":
        return SecretEntry(secret="xcom_key", key=XCOM_KEY, value=facts.get("value"))
    if found := re.fullmatch(rf"/?{re.escape(prefix)}/(variable|connection)s/(.+)", key[2]):
        value = from_parameter(facts["value"]) if key[0] == Kind.PARAMETER else None
        return SecretEntry(secret=cast(SecretKind, found[1]), key=found[2], value=value)
    return None


def next_journal(path: Path) -> int:
    """The number of the first journal whose changes the snapshot lacks."""
    with _reading(path) as reader:
        ours = (reader.header.model_extra or {}).get(OURS)
    if not ours:
        raise UnreadableStateError(path, "is a backup that `stillair dev` did not save")
    try:
        check_format(path, int(ours["format"]))
        return int(ours["next_journal"])
    except (ValueError, LookupError, TypeError):
        raise UnreadableStateError(path, "is damaged") from None


def read(path: Path) -> Iterator[Entry]:
    """Damage may show only at the end."""
    with _reading(path) as reader:
        for line in reader:
            if isinstance(line, ItemEntry):
                item = line.item
                yield Entry((Kind.ITEM, line.table, item["pk"]["S"], item["sk"]["S"]), item)
            elif isinstance(line, ObjectEntry):
                facts = (line.model_extra or {}).get(OURS, {})
                yield _checked(path, Entry((Kind.OBJECT, OWN_BUCKET, line.object), facts, reader.read()))
            elif isinstance(line, LocalEntry):
                yield _checked(path, Entry(tuple(line.local), line.facts, reader.read()))


def _checked(path: Path, entry: Entry) -> Entry:
    try:
        check(path, entry.key, entry.facts)
    except UnreadableStateError:
        # Only the checksum tells damage from a later release's entry.
        with path.open("rb") as file:
            archive.check(file, path.name)
        raise
    return entry


@contextmanager
def _reading(path: Path) -> Iterator[archive.Reader]:
    try:
        with path.open("rb") as file:
            yield archive.Reader(file, path.name)
    except archive.UnreadableBackupError as error:
        raise UnreadableStateError(path, error.fault, error.is_later) from None
