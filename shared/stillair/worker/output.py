"""Passing what user code prints on to the log, masked and within a limit that keeps its head and its tail."""

import codecs
import json
import os
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection

from stillair import limits
from stillair.documents import JsonObject
from stillair.logger import Logger
from stillair.records.logs import Fields
from stillair.secrets.masking import REACH, MaskedStream, Masker

# This is more than a pipe holds, so one read empties it.
READ_BYTES = 1024 * 1024
LINE_CHARACTERS = 16 * 1024
# This much of the limit is kept for the last lines, where the traceback is.
TAIL_BYTES = 1024 * 1024
# A record's ids and time add about this much to the log.
BYTES_PER_RECORD = 300
# Each line counts this much besides its text, so that the console never gets millions of them.
BYTES_PER_LINE = 30
# A record for each line reads best in CloudWatch. Later lines share records, or most of the log would be ids.
LONE_LINES = 1_000
LINES_PER_RECORD = 200
# A line waits this long for others to share its record.
GATHERING_SECONDS = 1
AWS_KEY_CHARACTERS = 40


class OutputRelay:
    def __init__(self, log: Logger, identity: Fields, masker: Masker) -> None:
        # Lambda puts the role's key in the environment, which tasks print. The local stack's is a word.
        if len(key := os.environ.get("AWS_SECRET_ACCESS_KEY", "")) >= AWS_KEY_CHARACTERS:
            masker.add(key)
        self._masker = masker
        self._log = log
        self._identity = identity
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stream = MaskedStream(masker)
        self._printed = 0
        self._records = _Records(self._emit)
        self._tail = _Tail()
        # This holds the output after the head. Most of it may be dropped, so it is masked only at the end.
        self._backlog = bytearray()
        self._has_gap = False

    @property
    def is_runaway(self) -> bool:
        return self._printed > limits.RUNAWAY_OUTPUT_BYTES

    def pump(self, output: Connection) -> None:
        """Read what has been printed, without waiting for more. Call it every second or so."""
        if output.poll():
            content = os.read(output.fileno(), READ_BYTES)
            self._printed += len(content) + content.count(b"\n") * BYTES_PER_LINE
            if not self._is_head_full:
                self._take(self._stream.feed(self._decoder.decode(content)))
            else:
                self._add_to_backlog(content)
        self._records.write_if_due()

    def flush(self) -> None:
        """Write all that is held back, the tail included."""
        if self._has_gap:
            self._skip_gap()
        rest = self._decoder.decode(bytes(self._backlog), final=True)
        self._backlog.clear()
        self._take(self._stream.feed(rest) + self._stream.finish())
        tail, self._tail = self._tail, _Tail()
        if tail.bytes_left_out:
            amount = f"{tail.lines_left_out:,} lines ({tail.bytes_left_out:,} bytes)"
            self._records.add_note(f"{amount} of output are not kept here. Print less.")
        for line in tail.lines:
            self._records.add(line)
        self._records.write()

    def write_rendered(self, fields: JsonObject) -> None:
        # The fields go as text, so that CloudWatch does not take a user's keys for fields of the line.
        text = json.dumps(self._masker.mask_json(fields), ensure_ascii=False, separators=(",", ":"))
        self._log.info("Rendered", action="task_rendered", rendered=text, **self._identity)

    @property
    def _is_head_full(self) -> bool:
        return self._records.size >= limits.OUTPUT_BYTES_PER_TRY - TAIL_BYTES

    def _take(self, masked: str) -> None:
        for line in masked.removesuffix("\n").split("\n") if masked else ():
            for start in range(0, len(line) or 1, LINE_CHARACTERS):
                piece = line[start : start + LINE_CHARACTERS]
                if self._is_head_full:
                    self._tail.add(piece)
                    continue
                self._records.add(piece)
                if self._is_head_full:
                    self._records.add_note(
                        f"This log is near its limit of {limits.OUTPUT_BYTES_PER_TRY // 2**20} MB. "
                        "The last lines will follow when the try ends."
                    )

    def _add_to_backlog(self, content: bytes) -> None:
        self._backlog += content
        if (excess := len(self._backlog) - TAIL_BYTES - REACH) > 0:
            self._drop(excess)
            self._has_gap = True

    def _skip_gap(self) -> None:
        """Go on after dropped output, at a line's start if one is near. A secret across the cut is masked."""
        self._tail.clear()
        self._tail.leave_out(self._stream.held.encode())
        before = self._drop(self._backlog.find(b"\n", REACH, 2 * REACH) + 1 or REACH)
        self._decoder.reset()
        self._stream = MaskedStream(self._masker, self._decoder.decode(before))
        self._has_gap = False

    def _drop(self, size: int) -> bytes:
        dropped = bytes(self._backlog[:size])
        del self._backlog[:size]
        self._tail.leave_out(dropped)
        return dropped

    def _emit(self, text: str) -> None:
        # The text has a field of its own, since Powertools would parse a message that looks like JSON.
        self._log.info("Task output", action="task_output", output=text, **self._identity)


class _Records:
    """Gathers lines into records, and counts what they take in the log."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._count = 0
        self._lines: list[str] = []
        self._characters = 0
        self._due_at = 0.0
        self.size = 0

    def add(self, line: str) -> None:
        if self._characters + len(line) > LINE_CHARACTERS:
            self.write()
        if not self._lines:
            self._due_at = time.monotonic() + GATHERING_SECONDS
            self.size += BYTES_PER_RECORD
        self._lines.append(line)
        self._characters += len(line)
        self.size += _size(line)
        if self._count < LONE_LINES or len(self._lines) >= LINES_PER_RECORD:
            self.write()

    def add_note(self, note: str) -> None:
        self.write()
        self._emit(f"[{note}]")

    def write_if_due(self) -> None:
        if self._lines and time.monotonic() >= self._due_at:
            self.write()

    def write(self) -> None:
        if self._lines:
            self._emit("\n".join(self._lines))
            self._lines, self._characters = [], 0
            self._count += 1


class _Tail:
    """The last lines that fit, and how much came between the head and them."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque()
        self.lines_left_out = self.bytes_left_out = 0
        self._size = 0

    def add(self, line: str) -> None:
        self.lines.append(line)
        self._size += _size(line)
        while self._size > TAIL_BYTES:
            self._drop_first()

    def clear(self) -> None:
        while self.lines:
            self._drop_first()

    def leave_out(self, content: bytes) -> None:
        self.lines_left_out += content.count(b"\n")
        self.bytes_left_out += len(content)

    def _drop_first(self) -> None:
        line = self.lines.popleft()
        self._size -= _size(line)
        self.leave_out(f"{line}\n".encode())


def _size(line: str) -> int:
    return len(line.encode()) + BYTES_PER_LINE
