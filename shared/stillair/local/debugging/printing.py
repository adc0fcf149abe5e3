"""What a try prints in the caller's process: shown at once and masked, and kept as its log."""

import codecs
import io
import logging
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from stillair.local.debugging.debuggers import hide
from stillair.sdk.execution.logs import FORMAT
from stillair.secrets.masking import MaskedStream, Masker

READ_BYTES = 1 << 20


class _Channel(io.RawIOBase):
    """Standard output or standard error. Python writes to this object, and other programs to its pipe."""

    def __init__(self, printing: "Printing", name: str, descriptor: int, shown_on: TextIO) -> None:
        self._printing, self.name, self._descriptor, self._shown_on = printing, name, descriptor, shown_on
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masked = MaskedStream(printing.masker)
        self._unshown: list[str] = []
        self._usual_stream: TextIO = getattr(sys, name)
        self.usual_descriptor = os.dup(descriptor)
        self.reader, self._writer = os.pipe()
        os.set_blocking(self.reader, False)
        self.stream = io.TextIOWrapper(self, "utf-8", "backslashreplace", write_through=True)
        self._is_open = True

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def close(self) -> None:
        """A task that closes `sys.stdout` must not close the caller's."""

    def write(self, content: Any) -> int:
        if not self._printing.is_own_process:
            return os.write(self._descriptor, content)
        with self._printing.lock:
            if not self._is_open:
                # The task has kept this stream, as in a logging handler.
                stream = getattr(sys, self.name)
                (self._usual_stream if stream is self.stream else stream).write(self._decoder.decode(content))
            else:
                self._printing.drain()
                self._take(bytes(content))
        return len(content)

    def flush(self) -> None:
        """Show an unfinished line, such as a prompt, unless it may end in the start of a secret."""
        if not self._printing.is_own_process:
            return
        with self._printing.lock:
            held, masker = self._masked.held, self._printing.masker
            if self._is_open and held and not masker.unfinished(held)[1]:
                self._show(masker.mask(held))
                self._masked = MaskedStream(masker, held)

    def drain(self) -> None:
        with suppress(BlockingIOError):
            self._take(os.read(self.reader, READ_BYTES))

    def take_stream(self) -> None:
        setattr(sys, self.name, self.stream)

    def give_stream_back(self, only_if_ours: bool) -> None:
        if getattr(sys, self.name) is self.stream or not only_if_ours:
            setattr(sys, self.name, self._usual_stream)

    def take_descriptor(self) -> None:
        self._usual_stream.flush()
        os.dup2(self._writer, self._descriptor)

    def give_descriptor_back(self) -> None:
        # pytest takes it over as its debugger starts.
        if os.path.sameopenfile(self._descriptor, self._writer):
            os.dup2(self.usual_descriptor, self._descriptor)

    def show_unshown(self) -> None:
        if self._unshown:
            text, self._unshown = "".join(self._unshown), []
            self._shown_on.write(text)
            self._shown_on.flush()

    def finish(self) -> None:
        self.flush()
        self._show(self._masked.finish())
        self.show_unshown()
        self._is_open = False
        for descriptor in (self.reader, self._writer, self.usual_descriptor):
            os.close(descriptor)

    def _take(self, content: bytes) -> None:
        self._printing.keep(content)
        self._show(self._masked.feed(self._decoder.decode(content)))

    def _show(self, text: str) -> None:
        if not text:
            return
        text, descriptor = self._printing.escape(text), _descriptor_of(self._shown_on)
        if descriptor in (1, 2):
            encoded = text.encode(self._shown_on.encoding or "utf-8", "backslashreplace")
            _write_all(self._printing.channels[descriptor - 1].usual_descriptor, encoded)
            return
        self._unshown.append(text)
        # A stream with no file of its own may pass its text on to a descriptor that leads back here.
        if descriptor is not None or not self._printing.has_descriptors:
            self.show_unshown()


class Printing:
    def __init__(self, log: int, masker: Masker, escape: Callable[[str], str], on_stderr: bool) -> None:
        """`log` is the descriptor that the try's supervisor reads. This takes it over."""
        self.masker, self.escape, self.lock = masker, escape, threading.RLock()
        self._log, self._pid = log, os.getpid()
        self.has_descriptors = self._is_debugged = False
        self._shown_on = sys.stderr if on_stderr else sys.stdout
        self.channels = _Channel(self, "stdout", 1, self._shown_on), _Channel(self, "stderr", 2, sys.stderr)
        self._handler = logging.StreamHandler(self.channels[1].stream)
        self._handler.setFormatter(logging.Formatter(FORMAT))

    @property
    def is_own_process(self) -> bool:
        return os.getpid() == self._pid

    @contextmanager
    def followed(self) -> Iterator[None]:
        ended, ending = os.pipe()
        follower = hide(threading.Thread(target=self._follow, args=(ended,), daemon=True))
        follower.start()
        try:
            yield
        finally:
            os.write(ending, b".")
            follower.join()
            with self.lock:
                self.drain()
                for channel in self.channels:
                    channel.finish()
            for descriptor in (ended, ending, self._log):
                os.close(descriptor)

    def attach(self) -> None:
        # A handler of the caller's that writes to the terminal would show each record a second time.
        streams = (getattr(each, "stream", None) for each in logging.root.handlers)
        if not {1, 2} & set(map(_descriptor_of, streams)):
            logging.root.addHandler(self._handler)
        with self.lock:
            self.has_descriptors = not self._is_debugged
            for channel in self.channels:
                channel.take_stream()
                if self.has_descriptors:
                    channel.take_descriptor()

    def detach(self) -> None:
        logging.root.removeHandler(self._handler)
        for channel in self.channels:
            channel.give_stream_back(only_if_ours=self._is_debugged)
        self._give_descriptors_back()

    def make_way_for(self, debugger: object) -> None:
        """A prompt needs the terminal itself, and shows values as they are."""
        self._is_debugged = True
        self._give_descriptors_back()
        if getattr(debugger, "stdout", None) is self.channels[0].stream:
            vars(debugger)["stdout"] = self._shown_on

    def keep(self, content: bytes) -> None:
        _write_all(self._log, content)

    def drain(self) -> None:
        for channel in self.channels:
            channel.drain()

    def _give_descriptors_back(self) -> None:
        with self.lock:
            for channel in self.channels:
                channel.give_descriptor_back()
            self.has_descriptors = False
            self.drain()
            for channel in self.channels:
                channel.show_unshown()

    def _follow(self, ended: int) -> None:
        poll = select.poll()
        for descriptor in (ended, *(each.reader for each in self.channels)):
            poll.register(descriptor, select.POLLIN)
        while ended not in dict(poll.poll()):
            with self.lock:
                self.drain()


def _descriptor_of(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except (AttributeError, OSError, ValueError):
        return None


def _write_all(descriptor: int, content: bytes) -> None:
    # The reader has gone if the stack is closing, or after `| head`.
    with suppress(BrokenPipeError):
        left = memoryview(content)
        while left:
            left = left[os.write(descriptor, left) :]
