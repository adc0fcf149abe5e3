"""The host process: it forks a process for each try, and ends that when its time is up.

It runs no user code, so each try starts from the same state. It makes no request either, so it keeps
time even while its supervisor hangs on one.
"""

import atexit
import gc
import mmap
import os
import shutil
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NoReturn

from stillair.worker import processes, try_process
from stillair.worker.processes import ProcessSetup
from stillair.worker.protocol import Assignment, Notice, receive, receive_descriptors, send

WATCH_SECONDS = 0.1
# A task has this long between SIGTERM and SIGKILL, for its `on_kill`.
GRACE_SECONDS = 8
# These index the two stop times. The try stops at the earlier one.
BY_LEASE, BY_LIMIT = range(2)


def new_stop_times() -> "memoryview[float]":
    """Make the shared memory in which the supervisor says when the try must stop, by `time.monotonic`."""
    return memoryview(mmap.mmap(-1, 16)).cast("d")


def serve(
    pipe: Connection, stop_times: "memoryview[float]", scratch: Path, folder: Path, setup: ProcessSetup
) -> NoReturn:
    """Each try works in `folder`, which is in `scratch`."""
    status = 0
    try:
        # A try must not run the exit handlers that were inherited from the supervisor.
        atexit._clear()
        try_process.preload()
        gc.freeze()
        while True:
            assignment, descriptors = receive(pipe, Assignment), receive_descriptors(pipe, 2)
            work = partial(try_process.run, assignment, folder, setup, *descriptors)
            ended = _run_in_child(work, pipe, stop_times, folder)
            for descriptor in descriptors:
                os.close(descriptor)
            send(pipe, Notice(status=ended))
    except (EOFError, ConnectionError):
        pass  # The supervisor has gone.
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(status)


def _run_in_child(
    work: Callable[[], None], pipe: Connection, stop_times: "memoryview[float]", folder: Path
) -> int:
    if time.monotonic() >= min(stop_times):
        send(pipe, Notice(is_stopping=True))
        return -signal.SIGTERM
    others, (ended, alive) = processes.all_pids(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            # The try leads its own group, so that whatever it starts can be stopped with it.
            os.setpgid(0, 0)
            pipe.close()
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(alive)
    try:
        # The parent sets the group too, or a signal could come before the group exists.
        with suppress(ProcessLookupError, PermissionError):
            os.setpgid(pid, pid)
        send(pipe, Notice(pid=pid))
        return _wait_for(pid, ended, pipe, stop_times)
    finally:
        os.close(ended)
        processes.end_all(pid, folder, others)


def _wait_for(pid: int, ended: int, pipe: Connection, stop_times: "memoryview[float]") -> int:
    kill_at, watched, pause = None, [ended], WATCH_SECONDS
    while True:
        ready = wait([pipe, *watched], pause)
        if pipe in ready:
            raise EOFError
        # A closed pipe is only a hint: the try may close it early, or leave it to a process that lives on.
        if ended in ready:
            watched, pause = [], 0.0002
        elif not watched:
            pause = min(2 * pause, WATCH_SECONDS)
        finished, status = os.waitpid(pid, os.WNOHANG)
        if finished:
            return os.waitstatus_to_exitcode(status)
        now = time.monotonic()
        if kill_at is None and now >= min(stop_times):
            kill_at = now + GRACE_SECONDS
            # The notice goes first, so that the supervisor does not take the try's last words for a result.
            send(pipe, Notice(is_stopping=True))
            processes.signal_group(pid, signal.SIGTERM)
        elif kill_at and now >= kill_at:
            processes.signal_group(pid, signal.SIGKILL)
