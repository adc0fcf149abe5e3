"""Calling the user's code where its failure must change nothing, as a callback's or a listener's."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stillair.sdk.execution.tracebacks import print_trimmed


def call_logging_errors(
    subject: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> BaseException | None:
    """Returns what it raised."""
    try:
        function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        # It may have closed the streams.
        with suppress(ValueError, OSError):
            print(f"{subject} raised an error.", flush=True)
            print_trimmed(error)
        return error
    return None
