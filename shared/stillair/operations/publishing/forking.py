"""A process that does nothing but fork.

After a fork, each page that either side writes to costs a fault, and those are most of a small file's load.
So this process runs as little as it can between forks, and its children answer the command directly.
"""

import gc
import os
import pickle
import signal
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.process import BaseProcess
from time import monotonic, sleep
from typing import NoReturn, cast

from stillair.errors import StillairError
from stillair.runtime import Child, Runtime
from stillair.worker.processes import signal_group

# A request is a pid and the options of `waitpid`, or comes with the pipe of a new child. So is a reply a pid,
# and that child's exit code.
_MESSAGE = struct.Struct("ii")
STOP_SECONDS, STEP_SECONDS = 5, 0.01


class Forker(Runtime):
    """A runtime whose children are forks of a process that has called `prepare`."""

    def __init__(self, runtime: Runtime, prepare: Callable[[], None]) -> None:
        super().__init__()
        self._server = runtime.start_child(_serve, prepare)
        self._line = _socket_of(self._server.pipe)

    def start_child(self, main: Callable[..., None], *arguments: object) -> Child:
        ours, theirs = Pipe()
        with theirs:
            pid, _ = self.ask(0, 0, theirs.fileno())
        with suppress(ConnectionError):
            ours.send((main, arguments))
        return Child(cast(BaseProcess, _Forked(self, pid)), ours)

    def ask(self, pid: int, options: int, *descriptors: int) -> tuple[int, int]:
        try:
            socket.send_fds(self._line, [_MESSAGE.pack(pid, options)], descriptors)
            return _MESSAGE.unpack(self._line.recv(_MESSAGE.size, socket.MSG_WAITALL))
        except (OSError, struct.error):
            raise StillairError("The process that loads the DAG files was ended. Try again.") from None

    def close(self) -> None:
        """The process then ends whichever of its children are left."""
        with self._line, suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._server.process.join(STOP_SECONDS)
        self._server.process.kill()
        self._server.process.join()


class _Forked:
    """As much of a `BaseProcess` as parsing uses. Its pid is not used again until it has been waited for."""

    def __init__(self, forker: Forker, pid: int) -> None:
        self._forker, self.pid = forker, pid
        self._code: int | None = None

    @property
    def exitcode(self) -> int | None:
        return self._wait(os.WNOHANG)

    def join(self, seconds: float | None = None) -> None:
        give_up_at = monotonic() + (seconds or 0)
        while self._wait(0 if seconds is None else os.WNOHANG) is None and monotonic() < give_up_at:
            sleep(STEP_SECONDS)

    def kill(self) -> None:
        if self._code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _wait(self, options: int) -> int | None:
        if self._code is None:
            pid, code = self._forker.ask(self.pid, options)
            self._code = code if pid == self.pid else None
        return self._code


def _socket_of(pipe: Connection) -> socket.socket:
    with pipe:
        line = socket.socket(fileno=os.dup(pipe.fileno()))
    line.setblocking(True)
    return line


def _serve(pipe: Connection, prepare: Callable[[], None]) -> NoReturn:
    line, children = _socket_of(pipe), set[int]()
    # Ctrl-C is for the command, which then closes the line.
    with suppress(PermissionError):
        os.setsid()
    prepare()
    # A collection in a fork would copy every page that holds an object.
    gc.freeze()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(line, _MESSAGE.size, 1))[0]:
            if not request[1]:
                pid, status = os.waitpid(*_MESSAGE.unpack(request[0]))
                children.discard(pid)
                line.sendall(_MESSAGE.pack(pid, os.waitstatus_to_exitcode(status)))
            elif pid := os.fork():
                children.add(pid)
                os.close(request[1][0])
                line.sendall(_MESSAGE.pack(pid, 0))
            else:
                _run(line, request[1][0])
    for pid in children:
        signal_group(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)


def _run(line: socket.socket, descriptor: int) -> NoReturn:
    try:
        line.close()
        os.set_inheritable(descriptor, False)
        pipe = Connection(descriptor)
        main, arguments = pickle.loads(pipe.recv_bytes())
        main(pipe, *arguments)
    finally:
        os._exit(1)
