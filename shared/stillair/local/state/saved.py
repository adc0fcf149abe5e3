"""One saved state's files: a snapshot, and the numbered journals of what has changed since.

The snapshot names the first journal that it lacks. Each start and each fold begins a new journal, so no file
is added to after a kill. A fold replaces the snapshot and only then deletes journals, so a kill at any moment
leaves files that say the same.
"""

import errno
import os
import re
import shutil
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from stillair.local.state import journal, snapshot
from stillair.local.state.entries import Entry, Key, UnreadableStateError
from stillair.local.state.journal import Journal, Placed
from stillair.local.state.snapshot import StackNames

SNAPSHOT = "state.backup"
SET_ASIDE = ".set-aside-"
_JOURNAL = re.compile(r"journal-([1-9]\d*)")
# Journals are folded in once they are larger than both this and the snapshot, which keeps a write's share of
# that work the same at any size.
FOLDED_BYTES = 32 * 1024 * 1024
MOST_JOURNALS = 20


class SavedState:
    """Read `entries` to the end, `begin`, and `add`. One other thread may `sync` and `fold` meanwhile."""

    _journal: Journal

    def __init__(self, folder: Path) -> None:
        self.folder, self._snapshot = folder, folder / SNAPSHOT
        self._doomed = folder.with_name(f"{folder.name}.deleted")
        self._lock = threading.Lock()
        # The journals that are no longer added to.
        self._closed: list[int] = []
        self._number = 1
        self._closed_bytes = self._fold_at = 0

    @property
    def exists(self) -> bool:
        return os.path.lexists(self._snapshot) or bool(self._numbers())

    def entries(self) -> Iterator[Entry]:
        """The latest entry of everything that has not gone. Nothing is written, and damage raises."""
        if not self.exists:
            return
        try:
            first = snapshot.next_journal(self._snapshot)
            self._closed = [number for number in self._numbers() if number >= first]
            self._number = first + len(self._closed)
            for expected, number in enumerate(self._closed, first):
                if number != expected:
                    raise UnreadableStateError(self._path(expected), "is missing")
            yield from self._merged(self._closed)
        except OSError as error:
            file = Path(error.filename or self._snapshot)
            fault = "is missing" if error.errno == errno.ENOENT else f"cannot be read ({error.strerror})"
            raise UnreadableStateError(file, fault) from None

    def begin(self, names: StackNames) -> None:
        # A kill in `start_over` leaves secrets that the user has asked to delete.
        shutil.rmtree(self._doomed, ignore_errors=True)
        self.folder.mkdir(0o700, exist_ok=True)
        if not self.exists:
            snapshot.write(self._snapshot, names, [], self._number)
        self._remove_needless()
        self._journal = Journal(self._path(self._number))
        self._closed_bytes = sum(self._path(number).stat().st_size for number in self._closed)
        self._fold_at = max(FOLDED_BYTES, self._snapshot.stat().st_size)

    def add(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            self._journal.add(entries)

    def sync(self) -> None:
        self._check_place()
        self._journal.sync()

    @property
    def has_grown(self) -> bool:
        return self._closed_bytes + self._journal.size > self._fold_at or len(self._closed) == MOST_JOURNALS

    def fold(self, names: StackNames) -> None:
        """This reads only files, so the stack goes on meanwhile. If it fails, the journals stay."""
        self._check_place()
        self._fold_at = 2 * max(self._fold_at, self._closed_bytes + self._journal.size)
        earlier, later = self._journal, Journal(self._path(self._number + 1))
        with self._lock:
            self._journal = later
        self._put_by(earlier)
        self._fold_closed(names)

    def end(self, names: StackNames | None) -> None:
        """With `names`, leave only a snapshot."""
        is_in_place = self._journal.is_in_place
        self._put_by(self._journal)
        if names and is_in_place:
            self._fold_closed(names)

    def start_over(self) -> Path | None:
        """Delete the state or, if it cannot be read, move it. Returns its new place, if it has one."""
        if not self.folder.exists():
            return None
        try:
            deque(self.entries(), maxlen=0)
        except UnreadableStateError:
            stem = f"{self.folder.name}{SET_ASIDE}{datetime.now():%Y%m%d-%H%M%S}"
            places = (self.folder.with_name(stem + "+" * more) for more in count())
            return self.folder.rename(next(place for place in places if not place.exists()))
        finally:
            self._closed, self._number = [], 1
        # A kill must not leave half of it, which would look like damage.
        shutil.rmtree(self._doomed, ignore_errors=True)
        shutil.rmtree(self.folder.rename(self._doomed))
        return None

    def _check_place(self) -> None:
        """After a move, the folder's path may lead to another state, which a fold would ruin."""
        if not self._journal.is_in_place:
            raise FileNotFoundError(errno.ENOENT, "The folder has been deleted or moved")

    def _put_by(self, written: Journal) -> None:
        self._closed.append(self._number)
        self._closed_bytes += written.size
        self._number += 1
        try:
            written.sync()
        finally:
            written.close()

    def _fold_closed(self, names: StackNames) -> None:
        # A fold that filled the disk would stop the journal too.
        if shutil.disk_usage(self.folder).free < self._snapshot.stat().st_size + self._closed_bytes:
            raise OSError(errno.ENOSPC, "The disk has no room for a new snapshot")
        snapshot.write(self._snapshot, names, self._merged(self._closed), self._number)
        # The new snapshot's name must be on the disk before the journals leave it.
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        self._closed, self._closed_bytes = [], 0
        self._fold_at = max(FOLDED_BYTES, self._snapshot.stat().st_size)
        self._remove_needless()

    def _merged(self, numbers: list[int]) -> Iterator[Entry]:
        latest: dict[Key, Placed] = {}
        for number in numbers:
            latest.update(journal.read(self._path(number)))
        yield from (entry for entry in snapshot.read(self._snapshot) if entry.key not in latest)
        for key, placed in latest.items():
            if placed.facts is not None:
                yield Entry(key, placed.facts, placed.content())

    def _remove_needless(self) -> None:
        first = min([*self._closed, self._number])
        folded = (self._path(number) for number in self._numbers() if number < first)
        for path in (*folded, *self.folder.glob("*.partial")):
            path.unlink()

    def _numbers(self) -> list[int]:
        found = (_JOURNAL.fullmatch(path.name) for path in self.folder.glob("journal-*"))
        return sorted(int(each[1]) for each in found if each)

    def _path(self, number: int) -> Path:
        return self.folder / f"journal-{number}"
