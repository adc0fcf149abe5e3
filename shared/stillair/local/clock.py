"""A stack's clock: real time plus an offset that all of its processes share."""

import mmap
import os
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from stillair.errors import StillairError

OFFSET_BYTES = 8


def _real_time() -> float:
    hatch = getattr(sys.modules.get("time_machine"), "escape_hatch", None)
    return float(hatch.time.time()) if hatch and hatch.is_travelling() else time.time()


class Clock:
    """A clock pickles as the path of its file, so a copy in another process follows every jump."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The pollers replace this with a jump that stops for each resting worker on the way.
        self.jump: Callable[[float], None] = self.advance
        with path.open("r+b") as file:
            # The offset is one aligned number, so that no reader sees half of a write.
            self._offset = memoryview(mmap.mmap(file.fileno(), OFFSET_BYTES)).cast("d")

    @classmethod
    def create(cls, start_at: datetime | None = None) -> Self:
        # `time.time()` is not the real time in a test that has moved its own with time-machine.
        offset = (_timestamp(start_at) if start_at else time.time()) - _real_time()
        descriptor, path = tempfile.mkstemp(prefix="stillair-clock-")
        os.ftruncate(descriptor, OFFSET_BYTES)
        os.close(descriptor)
        clock = cls(Path(path))
        clock._offset[0] = offset
        return clock

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        return type(self), (self.path,)

    def timestamp(self) -> float:
        return _real_time() + self._offset[0]

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp(), UTC)

    def jump_to(self, moment: datetime) -> None:
        """Move forward. The clock keeps running, so a time that has just passed is no error."""
        self.jump(_timestamp(moment))

    def advance(self, timestamp: float) -> None:
        """Move forward at once, and tell nobody."""
        self._offset[0] = max(self._offset[0], timestamp - _real_time())

    def show_to_process(self) -> None:
        """Make `datetime.now()` and `time.time()` give this clock's time. Call it again after a jump."""
        # time-machine imports pytest where that is installed, which the hub's start should not wait for.
        import time_machine

        time_machine.travel(self.timestamp(), tick=True).start()
        # time-machine starts to tick at the first reading.
        time.time()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def _timestamp(moment: datetime) -> float:
    if moment.utcoffset() is None:
        raise StillairError(f"The time {moment.isoformat()} has no zone. Add one, such as +00:00.")
    return moment.timestamp()
