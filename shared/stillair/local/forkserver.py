"""The process from which all of a stack's others are forked. It has one thread and no moto.

multiprocessing's fork server would not do: a program has only one, with the environment variables of
its first use, and its children run the program's `__main__` again.
"""

import ctypes
import json
import os
import pickle
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

from stillair.handlers import loading

# A dead child's own children get these seconds to notice, and to stop whatever they have started.
GRACE = 1.0
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class _ProcessTree:
    """A child and its descendants, in a session of their own."""

    pid: int
    # This pipe tells the hub the child's pid, then its exit code.
    status: Connection
    # This pipe reads as ended once the child, and all that it forked, have gone.
    lifeline: int
    deadline: float | None = None


class _Server:
    def __init__(self, control: socket.socket, stop_signal: int) -> None:
        self._control = control
        self._stop_signal = stop_signal
        self._trees: dict[int, _ProcessTree] = {}
        self._signals, self._signal_writer = os.pipe()
        os.set_blocking(self._signal_writer, False)
        signal.set_wakeup_fd(self._signal_writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def serve(self) -> None:
        """Fork on request until the hub closes its socket or dies; then leave no process behind."""
        serving = True
        while serving or self._trees:
            ended = {tree.lifeline: tree.deadline for tree in self._trees.values() if tree.deadline}
            timeout = min(ended.values()) - time.monotonic() if ended else None
            ready = wait([self._signals, *ended, *([self._control] if serving else [])], timeout)
            terminated = self._signals in ready and signal.SIGTERM in os.read(self._signals, 4096)
            if terminated or (self._control in ready and not self._fork()):
                serving = False
                self._control.close()
                for tree in self._trees.values():
                    if not tree.deadline:
                        os.kill(tree.pid, self._stop_signal)
            self._reap()
            for lifeline, deadline in ended.items():
                if lifeline in ready or time.monotonic() >= deadline:
                    self._end(lifeline)

    def _reap(self) -> None:
        running = {tree.pid: tree for tree in self._trees.values() if not tree.deadline}
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if tree := running.get(ended[0]):
                    tree.deadline = time.monotonic() + GRACE
                    with tree.status, suppress(OSError):
                        tree.status.send(os.waitstatus_to_exitcode(ended[1]))

    def _end(self, lifeline: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._trees.pop(lifeline).pid, signal.SIGKILL)
        os.close(lifeline)

    def _fork(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._control, 1, 3)
        if not message:
            return False
        pipe, status, output = descriptors
        lifeline, held = os.pipe()
        if (pid := os.fork()) == 0:
            self._leave_server(status, lifeline)
            _run_child(pipe, output)
        for descriptor in (pipe, output, held):
            os.close(descriptor)
        tree = self._trees[lifeline] = _ProcessTree(pid, Connection(status), lifeline)
        with suppress(OSError):
            tree.status.send(pid)
        return True

    def _leave_server(self, *unneeded: int) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        self._control.close()
        for tree in self._trees.values():
            tree.status.close()
        for descriptor in (self._signals, self._signal_writer, *self._trees, *unneeded):
            os.close(descriptor)


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """A program that a task starts in a session of its own leaves its tree. Linux lets us inherit it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    yield
    # Each one's own children become ours as it dies.
    while orphans := _children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _children() -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(process.name))
    return children


def _run_child(descriptor: int, output: int) -> NoReturn:
    code = 1
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(descriptor, False)
        pipe = Connection(descriptor)
        function, arguments = pickle.loads(pipe.recv_bytes())
        function(pipe, *arguments)
        code = 0
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def main() -> NoReturn:
    settings = json.loads(sys.argv[1])
    del sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    control = socket.socket(fileno=settings["control"])
    if "clock" in settings:
        _serve_stack(control, settings)
    else:
        with loading():
            from stillair.local.environment import preload_for_any_stack

            preload_for_any_stack()
        # Its children are fork servers, which have their own clearing up to do.
        _serve(control, signal.SIGTERM)
    os._exit(0)


def branch(
    pipe: Connection, settings: dict[str, Any], variables: dict[str, str], directory: str, path: list[str]
) -> None:
    """Become one stack's fork server, in a child of the one that stacks share."""
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()
    os.chdir(directory)
    sys.path[:] = path
    control = socket.socket(fileno=os.dup(pipe.fileno()))
    pipe.close()
    _serve_stack(control, settings)


def _serve_stack(control: socket.socket, settings: dict[str, Any]) -> None:
    clock = Path(settings["clock"])
    try:
        with loading():
            from stillair.local.environment import preload

            preload(clock, [Path(file) for file in settings["entry_points"]])
        _serve(control, signal.SIGKILL)
    finally:
        # A hub that was killed cannot do this itself.
        clock.unlink(missing_ok=True)


def _serve(control: socket.socket, stop_signal: int) -> None:
    with _adopting_orphans():
        _Server(control, stop_signal).serve()
