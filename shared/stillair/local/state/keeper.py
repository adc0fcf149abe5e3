"""Filling a hub from a saved state, and saving each change before the hub answers for it."""

import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from stillair.documents import Document
from stillair.errors import StillairError, UnreadableFormatError
from stillair.local.corrections import LOCK
from stillair.local.corrections.keeping import Contents
from stillair.local.processes import Log
from stillair.local.state.entries import OWN_BUCKET, Entry, Kind
from stillair.local.state.saved import SavedState
from stillair.local.state.snapshot import StackNames
from stillair.operations.backups.adapting import adapted, is_interrupted_try
from stillair.operations.backups.raw_items import Address
from stillair.records import keys

SYNC_SECONDS = 1


class Restored(Document):
    runs: int = 0
    variables: int = 0
    connections: int = 0
    # Those in users' buckets.
    objects: int = 0
    interrupted_tries: int = 0


class Keeper:
    """Once a change cannot be saved, none is: `failure` says why, and `on_failure` is called."""

    def __init__(self, saved: SavedState, contents: Contents, names: StackNames, log: Log) -> None:
        self._saved, self._contents, self._names, self._log = saved, contents, names, log
        self._lock, self._ending = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._tend, name="stillair-keeper", daemon=True)
        self._is_closed = False
        self._source: str | None = None
        self.failure: StillairError | None = None
        self.on_failure: Callable[[], None] = lambda: None

    def open(self, add_queue: Callable[[str], None]) -> Restored | None:
        """Call this under the hub's lock, before its first request. None if nothing was saved."""
        counts: Counter[str] = Counter()
        existed, messages = self._saved.exists, []
        with _without_collecting():
            for entry in self._saved.entries():
                counts[self._counted_as(entry)] += 1
                if entry.key[0] == Kind.TASK_QUEUE:
                    add_queue(entry.key[1])
                elif entry.key[0] == Kind.SOURCE:
                    self._source = entry.key[1]
                elif entry.key[0] == Kind.MESSAGE:
                    messages.append(entry)
                else:
                    self._contents.put(_without_its_worker(entry))
        # Only now does each of them have its queue.
        for entry in messages:
            self._contents.put(entry)
        try:
            self._saved.begin(self._names)
        except (OSError, StillairError) as error:
            raise self._explained(error, "did not start") from None
        self._contents.follow(self._add)
        self._thread.start()
        return Restored(**{name: counts[name] for name in Restored.model_fields}) if existed else None

    def source(self, name: str) -> str:
        """The first name that was given. A folder's own changes when it moves, or gets a git remote."""
        if self._source is None:
            self._source = name
            self._add([Entry((Kind.SOURCE, name), {})])
        return self._source

    def note_queues(self, names: Iterable[str]) -> None:
        """A run that goes on may need a task queue that no DAG names any more."""
        if new := [name for name in names if name not in self._names.task_queues]:
            self._names.task_queues.extend(new)
            self._add([Entry((Kind.TASK_QUEUE, name), {}) for name in new])

    def save(self) -> str | None:
        """Call this under the hub's lock, after a request. Returns why it must be refused, if it must."""
        if changes := self._contents.take_changes():
            self._add(changes)
        return str(self.failure) if self.failure else None

    def close(self) -> None:
        if not self._thread.is_alive():
            return
        self._ending.set()
        self._thread.join()
        with LOCK:
            self.save()
        with self._lock:
            self._is_closed = True
        with self._warning():
            self._saved.end(None if self.failure else self._names)

    def _add(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            if not (self.failure or self._is_closed):
                try:
                    self._saved.add(entries)
                except OSError as error:
                    self._fail(error)

    def _tend(self) -> None:
        while not self._ending.wait(SYNC_SECONDS):
            if self.failure:
                continue
            # The pollers delete messages outside any request.
            with LOCK:
                self.save()
            try:
                self._saved.sync()
            except OSError as error:
                self._fail(error)
            if self._saved.has_grown and not self.failure:
                with self._warning():
                    self._saved.fold(self._names)

    def _fail(self, error: OSError) -> None:
        with self._lock:
            if not self.failure:
                self.failure = self._explained(error, "has stopped")
                self.on_failure()

    def _explained(self, error: Exception, outcome: str) -> StillairError:
        fix = (
            "Start it again."
            if isinstance(error, FileNotFoundError)
            else "Every change that it had accepted is saved. Make room or mend the disk, and start it again."
        )
        return StillairError(
            f"The local stack {outcome}, since it cannot save its state in {self._saved.folder}. "
            f"{_cause(error)}. {fix}"
        )

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, StillairError) as error:
            message = f"The snapshot in {self._saved.folder} is not up to date, so its journals stay"
            self._log.emit({"level": "WARNING", "message": message, "reason": _cause(error)})

    def _counted_as(self, entry: Entry) -> str:
        kind, *rest = entry.key
        if kind == Kind.ITEM:
            address = Address._make(rest)
            if is_interrupted_try(address, entry.facts or {}):
                return "interrupted_tries"
            return "runs" if address.kind == keys.Kind.RUN else ""
        if kind in (Kind.PARAMETER, Kind.SECRET):
            return rest[1].lstrip("/").removeprefix(f"{self._names.secrets_prefix}/").partition("/")[0]
        return "objects" if kind == Kind.OBJECT and rest[0] != OWN_BUCKET else ""


def _without_its_worker(entry: Entry) -> Entry:
    """A job that was in flight is queued again, as by a restore. `resuming.py` sees to containers."""
    if entry.key[0] == Kind.ITEM and entry.facts and "state" in entry.facts:
        with suppress(UnreadableFormatError, ValueError, KeyError):
            return entry._replace(facts=adapted(Address._make(entry.key[1:]), entry.facts, False))
    return entry


def _cause(error: Exception) -> str:
    """A backup's own advice for a full disk does not fit here."""
    found = (getattr(each, "strerror", None) for each in (error, error.__context__))
    return next(filter(None, found), str(error)).rstrip(".")


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Python would look for garbage among the new objects again and again, and find none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
