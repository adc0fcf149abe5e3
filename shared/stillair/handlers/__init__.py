"""The Lambda handlers, which parse the event, call the library and reply; and what Lambda gives them."""

from typing import Any, Protocol

LambdaEvent = dict[str, Any]


class LambdaContext(Protocol):
    @property
    def log_stream_name(self) -> str: ...

    def get_remaining_time_in_millis(self) -> int: ...


def seconds_left(context: LambdaContext) -> float:
    return context.get_remaining_time_in_millis() / 1000
