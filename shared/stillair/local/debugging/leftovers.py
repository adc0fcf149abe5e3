"""What a try leaves behind, such as a thread or an exit handler, must not reach the caller's AWS account.

In a worker these end with the try's process. Here they would go on with the caller's own credentials.
"""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from stillair.errors import StillairError
from stillair.local.debugging.surroundings import set_variables
from stillair.local.variables import NOWHERE, confined

REFUSAL = (
    "This AWS call comes from a thread or an exit handler of a task that has ended, so it is not sent. "
    "In a worker, a task's threads end with it. Have the task wait for them."
)
_MARK = "is_tasks"
_open_tries = 0


@contextmanager
def threads_marked() -> Iterator[None]:
    """This thread is a task's inside the block. The threads that it makes are for good, as are theirs."""
    global _open_tries
    _guard()
    own = vars(threading.current_thread())
    before, own[_MARK] = own.get(_MARK), True
    _open_tries += 1
    try:
        yield
    finally:
        _open_tries -= 1
        own[_MARK] = before


def without_way_out(variables: dict[str, str]) -> dict[str, str]:
    """A command's variables after a try. A thread that is left may start a program, or use another SDK."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    is_left = any(vars(each).get(_MARK) and not vars(each).get("is_stacks") for each in others)
    return confined(variables, NOWHERE) if is_left else variables


@contextmanager
def exit_handlers_confined(is_for_good: bool) -> Iterator[None]:
    """Handlers run last first, so those that are registered inside the block run between these two."""
    undoing = ExitStack()

    def confine() -> None:
        own = vars(threading.current_thread())
        undoing.callback(set_variables, dict(os.environ))
        undoing.callback(own.update, {_MARK: own.get(_MARK)})
        if boto3 := sys.modules.get("boto3"):
            undoing.callback(setattr, boto3, "DEFAULT_SESSION", boto3.DEFAULT_SESSION)
        set_variables(confined(os.environ, NOWHERE))
        own[_MARK] = True

    if not is_for_good:
        atexit.register(undoing.close)
    try:
        yield
    finally:
        atexit.register(confine)


@cache
def _guard() -> None:
    """It stays, since threads do. It is below botocore's handlers, so stubs and `mock_aws` still answer."""
    from botocore.endpoint import Endpoint

    usual_init, usual_send = threading.Thread.__init__, Endpoint._send

    def is_tasks() -> bool:
        # For a thread that C code has started, `current_thread` would make a `Thread`, and so come back here.
        own = vars(threading)["_active"].get(threading.get_ident())
        return own is not None and bool(vars(own).get(_MARK)) and not vars(own).get("is_stacks")

    def init(thread: threading.Thread, *arguments: Any, **keywords: Any) -> None:
        usual_init(thread, *arguments, **keywords)
        vars(thread)[_MARK] = is_tasks()

    def send(endpoint: Any, request: Any) -> Any:
        if is_tasks() and not _open_tries:
            raise StillairError(REFUSAL)
        return usual_send(endpoint, request)

    threading.Thread.__init__ = init  # type: ignore[assignment, method-assign]
    Endpoint._send = send
