"""The things that a local stack remembers, as they are stored. Later releases must go on reading these."""

from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from stillair.documents import FORMAT_READ, Document, Instant
from stillair.errors import UnreadableFormatError

# Raise this for a change that earlier releases would misread. They ignore facts that they do not know.
FORMAT = 1
# This stands for the stack's own bucket, whatever its name.
OWN_BUCKET = ""

Key = tuple[str, ...]


class Kind(StrEnum):
    """A key starts with one of these. Each comment gives the rest of the key, and any content."""

    ITEM = "item"  # table, pk, sk
    BUCKET = "bucket"  # name
    OBJECT = "object"  # bucket, name; its bytes
    TASK_QUEUE = "task_queue"  # name
    MESSAGE = "message"  # queue without the stack's prefix, id; its body
    PARAMETER = "parameter"  # region, name
    SECRET = "secret"  # region, name; its value, if that is binary
    LOG = "log"  # a rising number; the text
    SOURCE = "source"  # name


class Entry(NamedTuple):
    """The whole of one thing, so that only the latest entry with a key counts."""

    key: Key
    # None says that the thing has gone. An item's facts are its attributes, as DynamoDB's API gives them.
    facts: dict[str, Any] | None
    content: bytes = b""


class Facts(Document):
    def entry(self, key: Key, content: bytes = b"") -> Entry:
        return Entry(key, self.model_dump(mode="json", exclude_defaults=True), content)


class BucketFacts(Facts):
    region: str
    created_at: Instant
    versioning: str | None = None
    # Its uploads are reported to the events queue, for an `S3Watcher`.
    is_watched: bool = False
    # A user's own, named as in the XML of S3's API.
    notifications: dict[str, Any] | None = None


class ObjectFacts(Facts):
    modified_at: Instant
    etag: str
    headers: dict[str, str] = {}
    tags: dict[str, str] = {}
    version: str = "null"
    storage_class: str = "STANDARD"


class MessageFacts(Facts):
    sent_at: Instant
    visible_at: Instant
    receives: int = 0
    group: str | None = None
    # As in the JSON of SQS's API.
    attributes: dict[str, dict[str, Any]] = {}


class ParameterFacts(Facts):
    value: str = Field(repr=False)
    type: str | None
    version: int
    modified_at: Instant
    description: str | None = None


class SecretFacts(Facts):
    arn: str
    text: str | None = Field(default=None, repr=False)
    version: str | None = None
    description: str | None = None
    tags: list[dict[str, str]] | None = None
    deleted_at: float | None = None


class LogFacts(Facts):
    group: str
    stream: str
    milliseconds: int


_FACTS: dict[str, type[Facts]] = {
    Kind.BUCKET: BucketFacts,
    Kind.OBJECT: ObjectFacts,
    Kind.TASK_QUEUE: Facts,
    Kind.MESSAGE: MessageFacts,
    Kind.PARAMETER: ParameterFacts,
    Kind.SECRET: SecretFacts,
    Kind.LOG: LogFacts,
    Kind.SOURCE: Facts,
}


class UnreadableStateError(UnreadableFormatError):
    def __init__(self, file: Path, fault: str, is_later: bool = False) -> None:
        go_on = (
            "A later release of Stillair saved it. Upgrade Stillair to go on with it"
            if is_later
            else "Put a whole copy of the folder back to go on with it"
        )
        super().__init__(
            f"The saved state in {file.parent} was not opened, and is as it was: {file.name} {fault}. "
            f"{go_on}, or give --fresh, which sets it aside and starts with nothing."
        )


def check_format(file: Path, number: int) -> None:
    if number > FORMAT:
        raise UnreadableStateError(
            file, f"is in format {number}, and this release reads up to {FORMAT}", True
        )


def check(file: Path, key: Key, facts: dict[str, Any] | None) -> None:
    """Refuse what this release would drop or misread. Its checksum was right, so a later one wrote it."""
    try:
        if key[0] != Kind.ITEM:
            model = _FACTS[key[0]]
            is_known = facts is None or model.model_validate(facts) is not None
        else:
            is_known = int((facts or {}).get("format", {}).get("N", 0)) <= FORMAT_READ
    except (ValueError, LookupError):
        is_known = False
    if not is_known:
        raise UnreadableStateError(file, "has an entry that this release cannot read", True)
