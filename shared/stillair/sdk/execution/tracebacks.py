"""Showing the exceptions of users' code: in one line, or as a traceback without Stillair's frames."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stillair import limits
from stillair.sdk.loading.packages import about_package

_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
NO_TERMINAL = (
    "The code reached a breakpoint, and there is no terminal here. Remove it, or use "
    "`stillair tasks test DAG TASK`, which stops at it."
)
# It hears of each error of users' code that is about to be logged. Under a debugger it may stop or raise.
on_error: Callable[[BaseException], None] | None = None


def one_line(error: BaseException) -> str:
    """Returns the error's type and message, shortened to what may be stored."""
    try:
        message = error.msg if isinstance(error, SyntaxError) and error.msg else str(error)
    except Exception:
        message = "(its __str__ raises)"
    # `shorten` marks the cut, by which masking finds a secret that was cut in two.
    text = " ".join([limits.shorten(message), *map(str, getattr(error, "__notes__", [])), *_hints(error)])
    text = " ".join(line.strip() for line in text.splitlines() if line.strip())
    return limits.shorten(f"{type(error).__name__}: {text}" if text else type(error).__name__)


def _hints(error: BaseException) -> list[str]:
    # Under a debugger, this error means that the user has quit.
    if type(error).__name__ == "BdbQuit" and on_error is None:
        return [f"({NO_TERMINAL})"]
    hint = about_package(error) if isinstance(error, ImportError | AttributeError) else None
    return [f"({hint})"] if hint else []


def is_ours(file: str) -> bool:
    return file.startswith((_PACKAGE, "<frozen importlib"))


def print_trimmed(error: BaseException) -> None:
    if on_error:
        on_error(error)
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not is_ours(frame.filename)]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])
    whole.print()
    for hint in _hints(error):
        print(hint, file=sys.stderr)


def call_each(
    subject: str, functions: Iterable[Callable[..., Any]], /, *args: Any, **kwargs: Any
) -> list[BaseException]:
    """Calls code whose failure must change nothing, such as callbacks. Logs and returns what they raise."""
    errors: list[BaseException] = []
    for function in functions:
        try:
            function(*args, **kwargs)
        except (Exception, SystemExit) as error:
            errors.append(error)
            # The user's code may have closed stdout and stderr.
            with suppress(ValueError, OSError):
                print(f"{subject} raised an error.", flush=True)
                print_trimmed(error)
    return errors
