"""Lending the caller's process to a try, and leaving it as it was found."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from stillair.local.clock import Clock


def set_variables(wanted: Mapping[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)
    time.tzset()


@contextmanager
def lent_with(
    variables: Mapping[str, str], restored: Callable[[dict[str, str]], dict[str, str]]
) -> Iterator[None]:
    """Afterwards the working directory and the signals' handlers are as before.

    So is the environment, which first passes through `restored`.
    """
    before, directory = dict(os.environ), os.getcwd()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    alarm, repeat = signal.getitimer(signal.ITIMER_REAL)
    set_variables(variables)
    began = time.monotonic()
    try:
        with _own_event_loop():
            yield
    finally:
        set_variables(restored(before))
        with suppress(OSError):
            os.chdir(directory)
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        # pytest-timeout, for one, has set an alarm of its own. If that has rung, it is not set again.
        signal.setitimer(signal.ITIMER_REAL, max(alarm and alarm - (time.monotonic() - began), 0), repeat)


@contextmanager
def _own_event_loop() -> Iterator[None]:
    """In a notebook or an async test a loop is running, and would keep the task from running its own."""
    import asyncio

    running = asyncio._get_running_loop()
    # Asking the policy for its loop would make one.
    chosen = getattr(getattr(asyncio.events, "_event_loop_policy", None), "_local", None)
    before = dict(vars(chosen)) if chosen else {}
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if chosen := getattr(getattr(asyncio.events, "_event_loop_policy", None), "_local", None):
            vars(chosen).clear()
            vars(chosen).update(before)


@contextmanager
def logging_as_in_a_worker() -> Iterator[None]:
    root, botocore = logging.root, logging.getLogger("botocore")
    handlers, levels = list(root.handlers), {each: each.level for each in (root, botocore)}
    root.setLevel(logging.INFO if root.level == logging.WARNING else root.level)
    botocore.setLevel(botocore.level or logging.WARNING)
    try:
        yield
    finally:
        root.handlers[:] = handlers
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def movable_time() -> Iterator[Callable[[Clock], None]]:
    """Gives what sets this process's time by a clock. Enter it while no other thread reads a `Clock`."""
    if "pytest" not in sys.modules:
        # time-machine would import it, which is slow.
        sys.modules["pytest"] = None  # type: ignore[assignment]
    try:
        import time_machine
    finally:
        if sys.modules["pytest"] is None:
            del sys.modules["pytest"]
    travel, traveller = time_machine.travel(time.time(), tick=True), list[Any]()
    # It refuses to start under freezegun, whose time the tasks then see.
    with suppress(RuntimeError):
        traveller.append(travel.start())

    def follow(clock: Clock) -> None:
        for each in traveller:
            each.move_to(clock.timestamp())
        # time-machine starts to tick at the first reading.
        time.time()

    try:
        time.time()
        yield follow
    finally:
        if traveller:
            travel.stop()
