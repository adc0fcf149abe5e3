"""What the functions print, kept aside until someone asks CloudWatch Logs for it."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stillair.local.state.entries import Entry, Key, Kind, LogFacts
from stillair.local.variables import REGION

KEPT_CHARACTERS = 32 * 1024 * 1024


class _Printed(NamedTuple):
    number: int
    group: str
    stream: str
    milliseconds: int
    # The text may be several lines.
    text: str

    @property
    def key(self) -> Key:
        return Kind.LOG, str(self.number)


class Logbook:
    """Holds the latest `KEPT_CHARACTERS`, here and in moto."""

    def __init__(self, account: str, now: Callable[[], float]) -> None:
        self._account = account
        self._now = now
        self._lock = threading.Lock()
        self._groups: list[str] = []
        self._handed_over: deque[_Printed] = deque()
        self._fresh: deque[_Printed] = deque()
        self._size = 0
        # How many of each stream's first lines moto has yet to forget.
        self._expired: Counter[tuple[str, str]] = Counter()
        self._last_number = 0
        self._save: Callable[[Sequence[Entry]], None] | None = None

    def add_group(self, name: str) -> None:
        with self._lock:
            self._groups.append(name)

    def keep(self, group: str, stream: str, text: str) -> None:
        now = int(self._now() * 1000)
        with self._lock:
            printed = _Printed(self._last_number + 1, group, stream, now, text.removesuffix("\n"))
            self._add(printed)
            dropped = []
            while self._size > KEPT_CHARACTERS:
                dropped.append(Entry(self._drop_oldest().key, None))
            if self._save:
                facts = LogFacts(group=group, stream=stream, milliseconds=now)
                self._save([facts.entry(printed.key, printed.text.encode()), *dropped])

    def put(self, entry: Entry) -> None:
        """Take back what was saved, in the order in which it was."""
        facts = LogFacts.model_validate(entry.facts)
        with self._lock:
            if facts.group not in self._groups:
                self._groups.append(facts.group)
            number, text = int(entry.key[1]), entry.content.decode()
            self._add(_Printed(number, facts.group, facts.stream, facts.milliseconds, text))

    def follow(self, save: Callable[[Sequence[Entry]], None]) -> None:
        with self._lock:
            self._save = save

    def _add(self, printed: _Printed) -> None:
        self._fresh.append(printed)
        self._size += len(printed.text) + 1
        self._last_number = max(self._last_number, printed.number)

    def _drop_oldest(self) -> _Printed:
        if self._handed_over:
            oldest = self._handed_over.popleft()
            self._expired[oldest.group, oldest.stream] += oldest.text.count("\n") + 1
        else:
            oldest = self._fresh.popleft()
        self._size -= len(oldest.text) + 1
        return oldest

    def hand_over(self) -> None:
        """Bring moto up to date. Call it under moto's lock."""
        # This is imported late, as most stacks never need it.
        from moto.logs.models import LogEvent, logs_backends

        LogEvent.instances_tracked = deque(maxlen=0)  # type: ignore[attr-defined]
        backend = logs_backends[self._account][REGION]
        with self._lock:
            for group in self._groups:
                if group not in backend.groups:
                    backend.create_log_group(group, {})
            for (group, stream), lines in self._expired.items():
                del _stream(backend, group, stream).events[:lines]
            self._expired.clear()
            while self._fresh:
                _, group, stream, milliseconds, text = printed = self._fresh.popleft()
                # This goes straight to the stream, as the backend refuses times far from the machine's.
                _stream(backend, group, stream).put_log_events(
                    [{"timestamp": milliseconds, "message": line} for line in text.split("\n")]
                )
                self._handed_over.append(printed)


def _stream(backend: Any, group: str, name: str) -> Any:
    streams = backend.groups[group].streams
    if name not in streams:
        backend.create_log_stream(group, name)
    return streams[name]
