"""Writing and reading a backup's stream. Nothing here knows of a stack.

It is gzip of JSON lines: a `Header`, entries in any order, and an `Ending` with the SHA-256 of all before it.
An object's bytes follow its line, as do a local entry's.
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import Field, TypeAdapter

from stillair.documents import FORMAT_READ, Document, Instant
from stillair.errors import StillairError, UnreadableFormatError
from stillair.names import Table

FORMAT = 1
CHUNK_BYTES = 1024 * 1024
# An item holds 400 KB, and JSON can write a byte as six.
LINE_BYTES = 4 * 1024 * 1024
COMPRESSION_LEVEL = 3
_DAMAGE = (gzip.BadGzipFile, zlib.error, ValueError, LookupError, TypeError, OverflowError, RecursionError)

# As DynamoDB's API gives it.
RawItem = dict[str, dict[str, Any]]
SecretKind = Literal["variable", "connection", "xcom_key"]


class Header(Document):
    # The format's number. In every format, the first line has this field.
    stillair_backup: int
    id: str
    stack: str
    bucket: str
    task_queues: list[str] = []


class ItemEntry(Document):
    table: Table
    item: RawItem


class ObjectEntry(Document):
    object: Annotated[str, Field(min_length=1)]
    size: Annotated[int, Field(ge=0)]
    metadata: dict[str, str] = {}


class SecretEntry(Document):
    secret: SecretKind
    key: str
    # Without a value, the entry only says that the stack had it.
    value: str | None = Field(default=None, repr=False)


class LocalEntry(Document):
    """What only `stillair dev` keeps, such as a message or a log. A restore passes over it."""

    local: Annotated[list[str], Field(min_length=1)]
    facts: dict[str, Any] = Field(repr=False)
    size: Annotated[int, Field(ge=0)]


class Ending(Document):
    sha256: str
    # The items are as they were at this time.
    at: Instant
    items: int
    objects: int
    # What the backup lacks, for whoever restores it.
    warnings: list[str] = []


Entry = ItemEntry | ObjectEntry | SecretEntry | LocalEntry
_LINES: dict[str, type[Entry | Ending]] = {
    "item": ItemEntry,
    "object": ObjectEntry,
    "secret": SecretEntry,
    "local": LocalEntry,
    "sha256": Ending,
}


class UnreadableBackupError(UnreadableFormatError):
    def __init__(self, name: str, fault: str, is_later: bool) -> None:
        fix = "Upgrade Stillair and the stack first." if is_later else "Copy it again, or use another backup."
        super().__init__(f"{name} {fault}. {fix}")
        self.fault, self.is_later = fault, is_later


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...

    def flush(self) -> object: ...


class Writer:
    """The stream is a backup only once `finish` has returned."""

    def __init__(self, sink: Sink, header: Header, level: int = COMPRESSION_LEVEL) -> None:
        self._sink, self._hash = sink, hashlib.sha256()
        # Unlike a `GzipFile`, this writes nothing when it is dropped after an error.
        self._gzip = zlib.compressobj(level, wbits=zlib.MAX_WBITS | 16)
        self._items = self._objects = 0
        self._line(header.to_json())

    def add_item(self, table: Table, item: RawItem) -> None:
        self._line(json.dumps({"table": table, "item": item}, separators=(",", ":")))
        self._items += 1

    def add_object(self, entry: ObjectEntry, chunks: Iterable[bytes]) -> None:
        self._line(entry.to_json())
        if (size := sum(map(self._write, chunks))) != entry.size:
            raise StillairError(
                f"Only {size:,} of the {entry.size:,} bytes of {entry.object} came. Try again."
            )
        self._write(b"\n")
        self._objects += 1

    def add_secret(self, entry: SecretEntry) -> None:
        self._line(entry.to_json())

    def add_local(self, key: Sequence[str], facts: dict[str, Any], content: bytes) -> None:
        self._line(json.dumps({"local": key, "facts": facts, "size": len(content)}, separators=(",", ":")))
        self._write(content)
        self._write(b"\n")

    def finish(self, at: Instant, warnings: list[str]) -> Ending:
        counts = {"items": self._items, "objects": self._objects}
        ending = Ending(sha256=self._hash.hexdigest(), at=at, warnings=warnings, **counts)
        self._line(ending.to_json())
        self._sink.write(self._gzip.flush())
        self._sink.flush()
        return ending

    def _line(self, text: str) -> None:
        self._write(text.encode() + b"\n")

    def _write(self, data: bytes) -> int:
        self._hash.update(data)
        if compressed := self._gzip.compress(data):
            self._sink.write(compressed)
        return len(data)


class Reader:
    """Reads from the file's start. Damage may show only at the end, so call `check` before acting on it."""

    ending: Ending

    def __init__(self, file: IO[bytes], name: str) -> None:
        file.seek(0)
        self._name, self._gzip, self._hash = name, gzip.GzipFile(fileobj=file, mode="rb"), hashlib.sha256()
        # Of the object whose entry was given last.
        self._unread = 0
        self.header = self._read_header()

    def __iter__(self) -> Iterator[Entry]:
        while True:
            digest = self._hash.hexdigest()
            entry = self._read_entry()
            if isinstance(entry, Ending):
                self._end(entry, digest)
                return
            self._unread = entry.size if isinstance(entry, ObjectEntry | LocalEntry) else 0
            yield entry
            if isinstance(entry, ObjectEntry | LocalEntry):
                while self._unread:
                    self.read(CHUNK_BYTES)
                self._read_line()

    def read(self, size: int = -1) -> bytes:
        """More of the object whose entry was given last."""
        wanted = self._unread if size < 0 else min(size, self._unread)
        with self._refusing():
            # A damaged size must not decide how much memory is asked for.
            starts = range(0, wanted, CHUNK_BYTES)
            data = b"".join(self._read_exactly(min(CHUNK_BYTES, wanted - at)) for at in starts)
        self._hash.update(data)
        self._unread -= len(data)
        return data

    def _read_exactly(self, size: int) -> bytes:
        if len(data := self._gzip.read(size)) < size:
            raise EOFError
        return data

    def _read_header(self) -> Header:
        try:
            fields = json.loads(line := self._gzip.readline(LINE_BYTES))
            number = int(fields["stillair_backup"])
        except EOFError:
            raise self._refusal("is cut short") from None
        except _DAMAGE:
            raise self._refusal("is not a backup of Stillair's, or its start is damaged") from None
        if number > FORMAT:
            raise self._later(f"is in format {number}, and this release reads up to {FORMAT}")
        self._hash.update(line)
        with self._refusing():
            return Header.model_validate(fields)

    def _read_entry(self) -> Entry | Ending:
        line = self._read_line()
        with self._refusing():
            fields = json.loads(line)
            (kind,) = (kind for field, kind in _LINES.items() if field in fields)
            entry = kind.model_validate(fields)
            if isinstance(entry, ItemEntry):
                self._check_item(entry.item)
        return entry

    def _check_item(self, item: RawItem) -> None:
        pk, sk = _KEY.validate_python((item["pk"]["S"], item["sk"]["S"]))
        if not all(value.keys() in ({"S"}, {"N"}) for value in item.values()):
            raise ValueError
        if (number := int(item.get("format", {}).get("N", 0))) > FORMAT_READ:
            raise self._later(
                f"has the item {pk} {sk} in format {number}, and this release reads up to {FORMAT_READ}"
            )

    def _read_line(self) -> bytes:
        with self._refusing():
            line = self._gzip.readline(LINE_BYTES)
            if not line.endswith(b"\n"):
                raise EOFError if len(line) < LINE_BYTES else ValueError
        self._hash.update(line)
        return line

    def _end(self, ending: Ending, digest: str) -> None:
        with self._refusing():
            # Reading on has gzip check its own sum, which covers the ending too.
            if ending.sha256 != digest or self._gzip.read(1):
                raise ValueError
        self.ending = ending

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """The cause is left out, since it may quote a secret."""
        try:
            yield
        except EOFError:
            raise self._refusal("is cut short") from None
        except _DAMAGE:
            raise self._refusal("is damaged") from None

    def _refusal(self, fault: str) -> UnreadableFormatError:
        return UnreadableBackupError(self._name, fault, is_later=False)

    def _later(self, fault: str) -> UnreadableFormatError:
        return UnreadableBackupError(self._name, fault, is_later=True)


_Text = Annotated[str, Field(min_length=1, strict=True)]
_KEY = TypeAdapter(tuple[_Text, _Text])


class Checked(NamedTuple):
    header: Header
    ending: Ending
    # They are few beside the items.
    secrets: list[SecretEntry]


def check(file: IO[bytes], name: str) -> Checked:
    """Read it all, and refuse one that is cut short, damaged or in a later format."""
    reader = Reader(file, name)
    secrets = [entry for entry in reader if isinstance(entry, SecretEntry)]
    return Checked(reader.header, reader.ending, secrets)
