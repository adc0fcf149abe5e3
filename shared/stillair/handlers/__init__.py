"""The Lambda handlers, which parse the event, call the library and reply; and what Lambda gives them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

LambdaEvent = dict[str, Any]


class LambdaContext(Protocol):
    @property
    def log_stream_name(self) -> str: ...

    def get_remaining_time_in_millis(self) -> int: ...


@contextmanager
def loading() -> Iterator[None]:
    """Import inside this block. Imports make little garbage, and looking for it is an eighth of their time.

    What they made is then frozen, so that no later collection walks it, or copies it in a forked child.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def seconds_left(context: LambdaContext) -> float:
    return context.get_remaining_time_in_millis() / 1000
