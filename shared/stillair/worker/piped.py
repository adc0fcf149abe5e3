"""`TaskServices` for user code: each call goes to the supervisor, whose AWS clients are warm."""

import os
import signal
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from stillair.documents import JsonObject
from stillair.engine.tries import TaskServices
from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.worker.protocol import MASK, RENDERED, REST, Call, Notice, Reply, receive, send


@cache
def reply_type(method: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(getattr(TaskServices, method))["return"])


class PipedServices:
    def __init__(self, pipe: Connection, follow_clock: Callable[[], None]) -> None:
        self._pipe = pipe
        self._follow_clock = follow_clock
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def sleep(self, seconds: float) -> bool:
        """In pieces, between which signals arrive."""
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        while (left := (until - datetime.now(UTC)).total_seconds()) > 0:
            if not self._ask(Call(method=REST, arguments=[left])):
                return False
            self._follow_clock()
        return True

    def mask(self, secret: str) -> None:
        """Returns once the supervisor knows it, so that it cannot be printed first."""
        # A process that the task forked must not read replies that are meant for the task.
        text = shorten(secret, len(secret))
        self._ask(Call(method=MASK, arguments=[text], wants_reply=os.getpid() == self._pid))

    def show_rendered(self, fields: JsonObject) -> None:
        self._ask(Call(method=RENDERED, arguments=[fields], wants_reply=False))

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        value = self._ask(Call(method=method, arguments=list(arguments), keywords=keywords))
        return reply_type(method).validate_python(value)

    def _ask(self, call: Call) -> Any:
        # A timeout raised between a call and its reply would leave that reply for the next reader.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM, signal.SIGTERM})
        try:
            with self._lock:
                send(self._pipe, Notice(call=call))
                reply = receive(self._pipe, Reply) if call.wants_reply else Reply()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)
        if reply.error:
            raise StillairError(reply.error)
        return reply.value
