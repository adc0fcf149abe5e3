"""A Lambda function as the hub sees it: environments that start on demand and are reused."""

import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from stillair.errors import StillairError
from stillair.local.clock import Clock
from stillair.local.corrections import Logbook
from stillair.local.costs.ledger import Ledger
from stillair.local.environment import Answer, Options, serve
from stillair.local.processes import ForkedProcess, ForkServer
from stillair.local.runtime import Rest
from stillair.local.template import Function, Place

# Inside its block an invocation counts as resting. It calls the function when the timestamp comes.
Resting = Callable[[float, Callable[[], None]], AbstractContextManager[None]]


class InvocationError(StillairError):
    """A function raised, ran out of time or died."""


class LocalFunction:
    def __init__(
        self,
        function: Function,
        place: Place,
        forks: ForkServer,
        logbook: Logbook,
        clock: Clock,
        execute: bool,
        ledger: Ledger | None,
    ) -> None:
        self.definition = function
        self._arn = place.arn("lambda", f"function:{function.name}")
        self._forks = forks
        self._logbook = logbook
        self._clock = clock
        self._options = Options(clock.path, execute, is_metered=ledger is not None)
        self._ledger = ledger
        self._variables = function.variables | {
            "AWS_LAMBDA_FUNCTION_NAME": function.name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory),
            "AWS_LAMBDA_LOG_GROUP_NAME": function.log_group,
        }
        # The last used is the next used, as it is the likeliest to have the right bundle unpacked.
        self._warm: list[tuple[ForkedProcess, Connection]] = []
        # What each environment runs, and whether an invocation ends at the function's timeout.
        self.main: Callable[..., None] = serve
        self.is_timed = True

    def invoke(self, event: Any, resting: Resting) -> Any:
        """Several threads may call this at once, and each gets its own environment."""
        process, pipe = self._environment()
        answer = self._answer(process, pipe, event, resting)
        self._warm.append((process, pipe))
        return self._result(answer)

    def run_once(
        self,
        variables: dict[str, str],
        stream: str,
        resting: Resting,
        on_start: Callable[[ForkedProcess], None],
    ) -> None:
        """Run as a container does: in a process of its own, with no event."""
        process, pipe = self._fork(self.definition.variables | variables, stream)
        on_start(process)
        answer = self._answer(process, pipe, None, resting)
        pipe.close()
        process.join()
        self._result(answer)

    def _answer(self, process: ForkedProcess, pipe: Connection, event: Any, resting: Resting) -> Answer:
        try:
            answer: Answer = self._exchange(process, pipe, event, resting)
        finally:
            process.output.flush()
        if self._ledger and answer.usage:
            now = self._clock.timestamp()
            self._ledger.note_invocation(self.definition, process.pid, now, event, answer.usage)
        return answer

    def _result(self, answer: Answer) -> Any:
        if answer.traceback:
            raise InvocationError(f"{self.definition.name} raised an exception:\n{answer.traceback}")
        return answer.result

    def _environment(self) -> tuple[ForkedProcess, Connection]:
        with suppress(IndexError):
            while True:
                process, pipe = self._warm.pop()
                if process.is_alive():
                    return process, pipe
                pipe.close()
        stream = f"[$LATEST]{uuid.uuid4().hex}"
        return self._fork(self._variables | {"AWS_LAMBDA_LOG_STREAM_NAME": stream}, stream)

    def _fork(self, variables: dict[str, str], stream: str) -> tuple[ForkedProcess, Connection]:
        arguments = self.definition.file, self.definition.handler, variables, self._options
        return self._forks.fork(self.main, *arguments, keep=partial(self._keep, stream))

    def _keep(self, stream: str, text: str) -> None:
        self._logbook.keep(self.definition.log_group, stream, text)
        if self._ledger:
            self._ledger.note_log(text)

    def _exchange(self, process: ForkedProcess, pipe: Connection, event: Any, resting: Resting) -> Any:
        name, timeout = self.definition.name, self.definition.timeout
        deadline = time.monotonic() + timeout
        ready: Any = True
        with suppress(EOFError, OSError):
            pipe.send((event, self._arn, deadline))
            ready = self._wait([pipe, process.sentinel], deadline)
            while pipe in ready:
                if not isinstance(answer := pipe.recv(), Rest):
                    return answer
                # The stack may now look idle, so what has been printed must be out.
                process.output.flush()
                with resting(answer.until, partial(_wake, pipe)):
                    ready = self._wait([pipe, process.sentinel], deadline)
        process.kill()
        process.join()
        pipe.close()
        ending = f"exited with code {process.exitcode}" if ready else f"timed out after {timeout:g} seconds"
        raise InvocationError(f"{name} {ending}.")

    def _wait(self, awaited: list[Any], deadline: float) -> list[Any]:
        if not self.is_timed:
            return wait(awaited)
        left = deadline - time.monotonic()
        return wait(awaited, left) if left > 0 else []

    def close(self) -> None:
        while self._warm:
            process, pipe = self._warm.pop()
            pipe.close()
            process.join()


def _wake(pipe: Connection) -> None:
    # If its process has died, the invocation's own thread is about to find out.
    with suppress(OSError):
        pipe.send(None)
