"""The `Runtime`s of the local stack, which put its clock, clients and processes in place of the real ones."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from stillair.local.account.inside import WithoutKeys, enter_account
from stillair.local.clock import Clock
from stillair.local.costs.meter import Meter
from stillair.local.processes import ForkServer, Log
from stillair.local.session import LocalSession
from stillair.logger import Logger, json_logger
from stillair.runtime import Child, Runtime, Settings

T = TypeVar("T")

# Nothing tells the hub's own threads of a jump, so one that rests looks at the clock this often.
REST_STEP = 0.01


@dataclass(frozen=True)
class Rest:
    """An environment sends this in the middle of an invocation. The hub answers when the time has come."""

    until: float


def _prepare_process(clock: Clock) -> None:
    clock.show_to_process()
    enter_account()


class LocalRuntime(Runtime):
    """The stack's clock, and clients on its endpoint."""

    def __init__(self, clock: Clock, session: LocalSession, settings: Settings | None = None) -> None:
        super().__init__(settings, session)
        self._clock = clock
        self.prepare_process = partial(_prepare_process, clock)

    def now(self) -> datetime:
        return self._clock.now()


class EnvironmentRuntime(LocalRuntime):
    """The runtime of a Lambda environment. It tells the hub of each rest."""

    hub: Connection
    meter: Meter | None = None
    _has_account = False

    def turn_to_account(self) -> None:
        """A worker does this at its start, so that it holds for each of its processes, a keeper's too."""
        self._has_account = enter_account()
        if self._has_account:
            self.log = json_logger(WithoutKeys())

    def start_metering(self) -> None:
        self.meter = Meter()
        for client in self._clients.values():
            self.meter.watch(client)

    def new_client(self, service: str) -> Any:
        client = super().new_client(service)
        if self.meter:
            self.meter.watch(client)
        return client

    def rest(self, seconds: float) -> None:
        with self._in_task():
            if self._has_account:
                # The task may be waiting for the account, whose time no jump moves.
                super().rest(seconds)
            else:
                self.hub.send(Rest(self._clock.timestamp() + seconds))
                self.hub.recv()

    def wait_for(self, pipes: Sequence[Connection], seconds: float) -> Sequence[object]:
        with self._in_task():
            return super().wait_for(pipes, seconds)

    def parallel(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        if self.meter and len(calls) > 1:
            return self.meter.side_by_side(super().parallel, calls)
        return super().parallel(calls)

    def repeating(self, call: Callable[[], None], seconds: float) -> AbstractContextManager[None]:
        return super().repeating(partial(self.meter.aside, call) if self.meter else call, seconds)

    def _in_task(self) -> AbstractContextManager[None]:
        return self.meter.in_task(self._clock.timestamp) if self.meter else nullcontext()


class HubRuntime(LocalRuntime):
    """The runtime of the hub's process, which has threads, and the user's real credentials and terminal."""

    # Tests use this runtime, and moto takes some requests that DynamoDB would not.
    checks_requests = True

    def __init__(
        self, clock: Clock, session: LocalSession, settings: Settings, forks: ForkServer, log: Log
    ) -> None:
        super().__init__(clock, session, settings)
        self._forks = forks
        self._stream = log

    @cached_property
    def log(self) -> Logger:
        return json_logger(self._stream)

    def rest(self, seconds: float) -> None:
        until = self._clock.timestamp() + seconds
        while self._clock.timestamp() < until:
            time.sleep(REST_STEP)

    def start_child(self, main: Callable[..., None], *arguments: object) -> Child:
        return Child(*self._forks.fork(main, *arguments))
