"""The hub's side of the fork server: starting the stack's processes, and logging what they print."""

import io
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any, ClassVar
from weakref import WeakSet

from stillair.errors import StillairError
from stillair.local import forkserver
from stillair.local.variables import NOWHERE, confined

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from stillair.local.forkserver import main; main()"


Record = dict[str, Any]


class Log(io.TextIOBase):
    """Calls `on_log` with one record at a time. It is also a stream for a logger in the hub."""

    def __init__(self, on_log: Callable[[Record], None] | None) -> None:
        self._on_log = on_log
        self._lock = threading.RLock()

    def emit(self, record: Record) -> None:
        if self._on_log is None:
            return
        with self._lock:
            try:
                self._on_log(record)
            except Exception:
                # Reading must go on, or the process that prints would block.
                logging.getLogger(__name__).exception("on_log failed")

    def write(self, text: str) -> int:
        for line in text.removesuffix("\n").split("\n"):
            self.emit(_record(line))
        return len(text)


def _record(line: str) -> Record:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(line), dict) and {"level", "message"} <= parsed.keys():
            return parsed
    return {"message": line}


class Output:
    """A pipe for one process's stdout and stderr. The caller hands `writer` over, and closes it."""

    def __init__(self, log: Log, keep: Callable[[str], None] | None = None) -> None:
        self._log = log
        self._keep = keep
        reader, self.writer = os.pipe()
        os.set_blocking(reader, False)
        self._reader = io.FileIO(reader)
        self._unfinished = bytearray()
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="stillair-output", daemon=True).start()

    def flush(self) -> None:
        """Pass on all that has been printed so far."""
        with self._lock:
            if not self._reader.closed:
                self._read()
            if self._unfinished:
                self._pass_on(len(self._unfinished))

    def _follow(self) -> None:
        while not self._reader.closed:
            wait([self._reader.fileno()])
            with self._lock:
                if self._read() == b"":
                    self._reader.close()
        self.flush()

    def _read(self) -> bytes | None:
        # More than any pipe holds, so one read empties it.
        data: bytes | None = self._reader.read(1 << 20)
        if data:
            self._unfinished += data
            if b"\n" in data:
                self._pass_on(self._unfinished.rindex(b"\n") + 1)
        return data

    def _pass_on(self, size: int) -> None:
        text = self._unfinished[:size].decode(errors="replace")
        if self._keep:
            self._keep(text)
        self._log.write(text)
        del self._unfinished[:size]


class _Handle:
    """What `BaseProcess` needs in order to manage a process that is not our own child."""

    def __init__(self, status: Connection) -> None:
        self.pid: int = status.recv()
        self.sentinel = status.fileno()
        self.returncode: int | None = None
        self.close = status.close
        self._status = status
        self._lock = threading.Lock()

    def wait(self, timeout: float | None = None) -> int | None:
        if self.returncode is None and wait([self.sentinel], timeout):
            with self._lock:
                if self.returncode is None:
                    try:
                        self.returncode = self._status.recv()
                    except EOFError:
                        # The fork server has died, so nothing else would end this process.
                        self._signal(signal.SIGKILL)
                        self.returncode = -signal.SIGKILL
        return self.returncode

    def poll(self) -> int | None:
        return self.wait(0)

    def terminate(self) -> None:
        if self.poll() is None:
            self._signal(signal.SIGTERM)

    def kill(self) -> None:
        if self.poll() is None:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


class ForkedProcess(BaseProcess):
    def __init__(self, status: Connection, output: Output) -> None:
        # Only this object is a daemon, so that our exit never waits for it. The process can have children.
        super().__init__(daemon=True)
        self.output = output
        self._Popen = lambda _: _Handle(status)
        self.start()


class ForkServer:
    """Starts processes that have the stack's libraries loaded. None of them outlives it.

    Without `settings` it belongs to no stack, and starts the fork servers of those that share it.
    """

    shared: ClassVar["ForkServer | None"] = None

    def __init__(self, variables: Mapping[str, str], log: Log, settings: Mapping[str, Any]) -> None:
        self._variables = dict(variables)
        self._directory = os.getcwd()
        self._settings = dict(settings)
        self._log = log
        self._lock = threading.RLock()
        self._server: subprocess.Popen[bytes] | ForkedProcess | None = None
        self._outputs: WeakSet[Output] = WeakSet()
        self._control: socket.socket
        self._closed = False
        self._has_forked = False

    def start(self) -> None:
        """Begin to load, without waiting for it."""
        with self._lock:
            if not self._server:
                self._server = self._branch(self.shared) if self.shared and self._settings else self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        self._control, servers_end = socket.socketpair()
        control = servers_end.fileno()
        with servers_end, open(self._new_output().writer, "wb") as writer:
            return subprocess.Popen(
                [*_python(), "-c", _BOOT, json.dumps(self._settings | {"control": control}), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                pass_fds=[control],
                env=self._variables,
                cwd=self._directory,
                # Ctrl-C is for the hub, which then closes the stack in order.
                start_new_session=True,
            )

    def _branch(self, shared: "ForkServer") -> ForkedProcess:
        arguments = self._settings, self._variables, self._directory, sys.path
        process, pipe = shared._fork(forkserver.branch, arguments, self._new_output)
        with pipe:
            self._control = socket.socket(fileno=os.dup(pipe.fileno()))
        return process

    def fork(
        self, main: Callable[..., None], *arguments: object, keep: Callable[[str], None] | None = None
    ) -> tuple[ForkedProcess, Connection]:
        """Run `main(pipe, *arguments)` in a new process. Returns it and the other end of the pipe.

        What it prints goes to the log, and to `keep`.
        """
        return self._fork(main, arguments, partial(self._new_output, keep))

    def _fork(
        self, main: Callable[..., None], arguments: tuple[object, ...], new_output: Callable[[], Output]
    ) -> tuple[ForkedProcess, Connection]:
        job = pickle.dumps((main, arguments))
        ours, theirs = Pipe()
        status, servers_status = Pipe()
        try:
            with self._lock, theirs, servers_status:
                if self._closed:
                    raise EOFError
                self.start()
                self._has_forked = True
                output = new_output()
                with open(output.writer, "wb"):
                    socket.send_fds(
                        self._control, [b"f"], [theirs.fileno(), servers_status.fileno(), output.writer]
                    )
            process = ForkedProcess(status, output)
            ours.send_bytes(job)
        except (EOFError, ConnectionError) as error:
            raise StillairError(
                "The local stack's fork server has stopped. Start the stack again."
            ) from error
        return process, ours

    def _new_output(self, keep: Callable[[str], None] | None = None) -> Output:
        output = Output(self._log, keep)
        self._outputs.add(output)
        return output

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if not self._server:
                return
            # Closing alone would not do if this process has forked and its child holds the socket.
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            self._control.close()
        if not self._has_forked:
            # The server may still be loading, and has nothing to clear up.
            self._server.kill()
        if isinstance(self._server, ForkedProcess):
            self._server.join()
        else:
            self._server.wait()
        self.flush()

    def flush(self) -> None:
        """Pass on all that the processes have printed so far."""
        with self._lock:
            outputs = list(self._outputs)
        for output in outputs:
            output.flush()


def _python() -> list[str]:
    """An editor's debugger would attach to each Python that it sees started, and to each fork of that."""
    unseen = ["/bin/sh", "-c", 'exec "$@"', "sh"] if "pydevd" in sys.modules else []
    return [*unseen, sys.executable]


@contextmanager
def loading_once() -> Iterator[None]:
    """Stacks inside this block start from one load of the libraries. Close them before it ends."""
    log = Log(lambda record: print(record["message"], file=sys.stderr))
    outer, shared = ForkServer.shared, ForkServer(confined(os.environ, NOWHERE), log, {})
    ForkServer.shared = shared
    try:
        yield
    finally:
        ForkServer.shared = outer
        shared.close()
