"""A journal's file, which is only ever added to.

Its first line is `{"stillair_journal": FORMAT}`. Each change is then a line and the bytes of its entries'
contents. The line has the CRC-32 of its JSON in hex, a space, and `[[key, facts, size, CRC-32], ...]`.
A change counts whole or not at all. A kill can leave the last one cut short, and nobody was told of that one.
"""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from stillair.local.state.entries import FORMAT, Entry, Key, UnreadableStateError, check, check_format
from stillair.operations.backups.places import writing_file

HEADER_BYTES = 1024


class Journal:
    """A new file. It must not be added to after an `OSError`, which may have left a part of a change."""

    def __init__(self, path: Path) -> None:
        with writing_file(path) as file:
            file.write(json.dumps({"stillair_journal": FORMAT}).encode() + b"\n")
        self._path, self._descriptor = path, os.open(path, os.O_WRONLY | os.O_APPEND)
        self.size = self._synced = os.fstat(self._descriptor).st_size

    def add(self, entries: Sequence[Entry]) -> None:
        """Once this returns, the change outlives the process. `sync` makes it outlive the machine."""
        listed = [(key, facts, len(content), zlib.crc32(content)) for key, facts, content in entries]
        text = json.dumps(listed, separators=(",", ":")).encode()
        parts = [b"%08x %s\n" % (zlib.crc32(text), text), *(entry.content for entry in entries)]
        try:
            for part in parts:
                rest = memoryview(part)
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            # The next start needs the room that this part has taken.
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size)
            raise
        self.size += sum(map(len, parts))

    def sync(self) -> None:
        if (size := self.size) > self._synced:
            os.fsync(self._descriptor)
            self._synced = size

    @property
    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def close(self) -> None:
        os.close(self._descriptor)


class Placed(NamedTuple):
    """An entry whose content is left in its file, as a later one may replace it."""

    facts: dict[str, Any] | None
    path: Path
    offset: int
    size: int

    def content(self) -> bytes:
        if not self.size:
            return b""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def read(path: Path) -> Iterator[tuple[Key, Placed]]:
    with path.open("rb") as file:
        try:
            number = int(json.loads(file.readline(HEADER_BYTES))["stillair_journal"])
        except (ValueError, LookupError, TypeError):
            raise UnreadableStateError(path, "is damaged at its start") from None
        check_format(path, number)
        while (change := _read_change(path, file)) is not None:
            yield from change


def _read_change(path: Path, file: IO[bytes]) -> list[tuple[Key, Placed]] | None:
    """None at the end, which may be in the middle of a change."""
    start, line, change = file.tell(), file.readline(), []
    if not line.endswith(b"\n"):
        return None
    if line[:9] != b"%08x " % zlib.crc32(text := line[9:-1]):
        raise UnreadableStateError(path, f"is damaged at byte {start:,}")
    for key, facts, size, checksum in json.loads(text):
        offset, content = file.tell(), file.read(size)
        if len(content) < size:
            return None
        if zlib.crc32(content) != checksum:
            raise UnreadableStateError(path, f"is damaged at byte {offset:,}")
        check(path, key, facts)
        change.append((tuple(key), Placed(facts, path, offset, size)))
    return change
