"""An object in a process of its own, out of reach of whatever a task does to this one's environment."""

import multiprocessing
import os
import pickle
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from stillair.errors import StillairError
from stillair.runtime import Runtime


class Apart:
    """Forks, so make it before the stack starts. `explain` words any error that is not a `StillairError`."""

    def __init__(self, make: Callable[[], object], explain: Callable[[Exception], str]) -> None:
        self._child = Runtime().start_child(_serve, make, explain)
        # A task's own forks share the pipe.
        self._one_call = multiprocessing.get_context("fork").Lock()
        self._calls = 0

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        with self._one_call:
            self._calls += 1
            own, number = (os.getpid(), self._calls), None
            try:
                self._child.pipe.send((own, method, arguments, keywords))
                # A call that was broken off, as by a task's timeout, has left its answer behind.
                while number != own:
                    number, error, value = self._child.pipe.recv()
            except (EOFError, OSError):
                raise StillairError("The process that reads AWS has ended. Run the command again.") from None
        if error:
            raise StillairError(error)
        return value

    def close(self) -> None:
        self._child.process.kill()
        self._child.process.join()
        self._child.pipe.close()


def _serve(pipe: Connection, make: Callable[[], object], explain: Callable[[Exception], str]) -> None:
    # Ctrl-C is for the command, or for its debugger.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    made = None
    with suppress(EOFError, OSError):
        while True:
            number, method, arguments, keywords = pipe.recv()
            try:
                made = made or make()
                answer = pickle.dumps((number, None, getattr(made, method)(*arguments, **keywords)))
            except Exception as error:
                why = str(error) if isinstance(error, StillairError) else explain(error)
                answer = pickle.dumps((number, why, None))
            pipe.send_bytes(answer)
