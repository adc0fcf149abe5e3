"""The CPU time of a command with all that it starts, and of processes that stay up."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click
import psutil

PR_SET_CHILD_SUBREAPER = 36


def of_command(
    command: Sequence[object], env: Mapping[str, str], cwd: Path, statuses: Iterable[int] = (0,)
) -> float:
    # A process that its parent does not wait for comes to us, and is counted too.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    words, seconds = list(map(str, command)), 0.0
    with tempfile.TemporaryFile("w+") as said:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            words, env=env, cwd=cwd, stdin=quiet, stdout=quiet, stderr=said, process_group=0
        )
        with suppress(ChildProcessError):
            while True:
                pid, status, used = os.wait4(-process.pid, 0)
                seconds += used.ru_utime + used.ru_stime
                if pid == process.pid:
                    process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            said.seek(0)
            raise click.ClickException(f"{' '.join(words)} exited with {process.returncode}: {said.read()}")
    return seconds


def of_processes(processes: Iterable[psutil.Process]) -> float:
    """So far, with the children that each has waited for."""
    seconds = 0.0
    for process in processes:
        with suppress(psutil.Error, OSError):
            times = process.cpu_times()
            # This is Linux's id for a process's own clock, which is finer than the ticks of /proc.
            seconds += time.clock_gettime(~process.pid << 3 | 2) + times.children_user + times.children_system
    return seconds
