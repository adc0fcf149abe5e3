"""The worker's side: a host that has the caller run each try."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, wait
from pathlib import Path
from typing import Any, NoReturn

from stillair.local import environment
from stillair.runtime import Child
from stillair.secrets.backends import SecretSource
from stillair.worker import host
from stillair.worker.processes import ProcessSetup
from stillair.worker.protocol import Assignment, Notice, receive, receive_descriptors, send, send_descriptors

# What `Runtime.elapsed` always gives. A try may sit at a breakpoint, or wait for one that does, for any
# time. So none passes for the worker's limits, while its lease is still renewed by the stack's clock.
STANDING_TIME = 0.0


@dataclass(frozen=True)
class Errand:
    """The descriptors of the try's output and of its calls follow. Any later message means "stop"."""

    assignment: Assignment
    variables: dict[str, str]
    secret_source: SecretSource | None


def serve(
    pipe: Connection,
    file: Path,
    handler: str,
    variables: dict[str, str],
    options: environment.Options,
    address: str,
) -> None:
    """Be a worker's environment whose tries are run by whoever listens at `address`."""
    runtime = environment._runtime(options.clock)
    start_as_usual = runtime.start_child

    def start_child(main: Callable[..., None], *arguments: Any) -> Child:
        if main is host.serve:
            return start_as_usual(_be_host, address, *arguments)
        return start_as_usual(main, *arguments)

    vars(runtime).update(start_child=start_child, elapsed=lambda: STANDING_TIME)
    environment.serve(pipe, file, handler, variables, options)


def _be_host(
    pipe: Connection,
    address: str,
    stop_times: "memoryview[float]",
    scratch: Path,
    folder: Path,
    setup: ProcessSetup,
) -> NoReturn:
    setup.follow_clock()
    with suppress(EOFError, ConnectionError, FileNotFoundError):
        while True:
            assignment, descriptors = receive(pipe, Assignment), receive_descriptors(pipe, 2)
            with Client(address) as caller:
                caller.send(Errand(assignment, dict(os.environ), setup.secret_source))
                send_descriptors(caller, *descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)
                _await_end(pipe, caller, stop_times)
            send(pipe, Notice(status=0))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _await_end(pipe: Connection, caller: Connection, stop_times: "memoryview[float]") -> None:
    is_stopping = False
    while not (ready := wait([pipe, caller], host.WATCH_SECONDS)):
        if not is_stopping and min(stop_times) <= STANDING_TIME:
            is_stopping = True
            send(pipe, Notice(is_stopping=True))
            with suppress(ConnectionError):
                caller.send(None)
    if pipe in ready:
        raise BrokenPipeError
