"""What the functions print, kept aside until someone asks CloudWatch Logs for it."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from stillair.local.variables import REGION

KEPT_CHARACTERS = 32 * 1024 * 1024


class _Printed(NamedTuple):
    group: str
    stream: str
    milliseconds: int
    # The text may be several lines.
    text: str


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

    def add_group(self, name: str) -> None:
        with self._lock:
            self._groups.append(name)

    def keep(self, group: str, stream: str, text: str) -> None:
        printed = _Printed(group, stream, int(self._now() * 1000), text.removesuffix("\n"))
        with self._lock:
            self._fresh.append(printed)
            self._size += len(printed.text) + 1
            while self._size > KEPT_CHARACTERS:
                self._drop_oldest()

    def _drop_oldest(self) -> None:
        if self._handed_over:
            oldest = self._handed_over.popleft()
            self._expired[oldest.group, oldest.stream] += oldest.text.count("\n") + 1
        else:
            oldest = self._fresh.popleft()
        self._size -= len(oldest.text) + 1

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
                group, stream, milliseconds, text = printed = self._fresh.popleft()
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
