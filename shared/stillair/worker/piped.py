"""`TaskServices` for user code: each call goes to the supervisor, whose AWS clients are warm."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from stillair.engine.tries import TaskServices
from stillair.engine.watchers import WatcherServices
from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.sdk.records.reading import services_if_any
from stillair.worker.protocol import MASK, REST, Call, Notice, Reply, receive, send, send_descriptors

# Not those of a timeout or a stop, which break a call off.
_HELD_SIGNALS = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD}


@cache
def reply_type(method: str) -> TypeAdapter[Any]:
    return TypeAdapter(
        get_type_hints(getattr(TaskServices, method, None) or getattr(WatcherServices, method))["return"]
    )


@contextmanager
def _own_handlers_held() -> Iterator[None]:
    """One that made a call in the middle of a long message would wait for a supervisor that waits for it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class PipedServices:
    """Each of a try's processes makes a pipe of its own, and hands its other end in at `reception`."""

    def __init__(self, reception: Connection, follow_clock: Callable[[], None]) -> None:
        self._reception = reception
        self._follow_clock = follow_clock
        self._made: list[Connection] = []
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def __reduce__(self) -> tuple[Callable[[], object], tuple[()]]:
        """A copy of a run or of `ti` shares these. A copy of a pipe would close it when it was collected."""
        return services_if_any, ()

    def sleep(self, seconds: float) -> bool:
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        while (left := (until - datetime.now(UTC)).total_seconds()) > 0:
            if not self._ask(REST, left).value:
                return False
            self._follow_clock()
        return True

    def mask(self, secret: str) -> None:
        """Returns once the supervisor knows it, so that it cannot be printed first."""
        self._ask(MASK, shorten(secret, len(secret)))

    def push_xcom(self, key: str, text: bytes) -> None:
        self.tell(Notice(call=Call(method="push_xcom", arguments=[key]), attached=[text]))

    def pushed_xcom(self, key: str) -> bytes:
        return self._ask("pushed_xcom", key).attached[0]

    def take_earlier_xcoms(self) -> list[bytes]:
        return self._ask("take_earlier_xcoms").attached

    def read_xcoms(self, blobs: list[str], key: str) -> list[bytes]:
        return self._ask("read_xcoms", blobs, key).attached

    def tell(self, notice: Notice) -> Reply:
        with self._one_thread, _own_handlers_held():
            pipe = self._idle.pop() if self._idle else self._connect()
            try:
                send(pipe, notice)
                reply = receive(pipe, Reply) if notice.call else Reply()
            except BaseException:
                # After a timeout, say, the next reader would get this call's reply.
                pipe.close()
                raise
            self._idle.append(pipe)
        if reply.error:
            raise StillairError(reply.error)
        return reply

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return reply_type(method).validate_python(self._ask(method, *arguments, **keywords).value)

    def _ask(self, method: str, /, *arguments: Any, **keywords: Any) -> Reply:
        return self.tell(Notice(call=Call(method=method, arguments=list(arguments), keywords=keywords)))

    def _connect(self) -> Connection:
        ours, theirs = Pipe()
        self._made.append(ours)
        # Under gevent they are made non-blocking.
        for end in (ours, theirs):
            os.set_blocking(end.fileno(), True)
        with theirs:
            send_descriptors(self._reception, theirs.fileno())
        return ours

    def _start_afresh(self) -> None:
        while self._made:
            self._made.pop().close()
        self._idle: list[Connection] = []
        # A signal handler may ask in the middle of a call, and then gets a second pipe.
        self._one_thread = threading.RLock()
