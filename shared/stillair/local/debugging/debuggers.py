"""What the stack must know of debuggers: whether one is at work, and which threads it must leave running."""

import bdb
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

# pydevd, which is in debugpy and PyCharm, neither traces nor suspends a thread that has these.
_HIDDEN = {"pydev_do_not_trace": True, "is_pydev_daemon_thread": True}


class Prompts:
    """The debuggers that prompt in the terminal, such as pdb and ipdb, that one try has met."""

    def __init__(self) -> None:
        tracer = getattr(sys.gettrace(), "__self__", None)
        self.met: list[bdb.Bdb] = [tracer] if isinstance(tracer, bdb.Bdb) else []

    @property
    def has_quit(self) -> bool:
        return any(getattr(each, "quitting", False) for each in self.met)

    @contextmanager
    def noted(self, on_start: Callable[[bdb.Bdb], None]) -> Iterator[None]:
        usual = bdb.Bdb.reset

        def reset(debugger: bdb.Bdb) -> None:
            self.met.append(debugger)
            on_start(debugger)
            usual(debugger)

        with patch.object(bdb.Bdb, "reset", reset):
            yield


def is_editor_attached() -> bool:
    find = getattr(sys.modules.get("pydevd"), "get_global_debugger", None)
    return bool(find and find())


@contextmanager
def stacks_threads_hidden(is_in_a_try: Callable[[], bool]) -> Iterator[None]:
    """An editor stops every thread at a breakpoint. The stack's must go on renewing leases and answering."""
    usual, caller = threading.Thread.start, threading.current_thread()

    def start(thread: threading.Thread, *arguments: Any) -> None:
        parent = threading.current_thread()
        if vars(parent).get("is_stacks") or (parent is caller and not is_in_a_try()):
            hide(thread)
        usual(thread, *arguments)

    with patch.object(threading.Thread, "start", start):
        yield


def hide(thread: threading.Thread) -> threading.Thread:
    vars(thread).update(_HIDDEN, is_stacks=True)
    return thread
