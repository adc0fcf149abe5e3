"""Seeing one assignment through: the lease, output, calls, timeouts and crashes, on one thread."""

import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.evaluation import Answers
from stillair.engine.tries import TryOutcome
from stillair.runtime import Runtime
from stillair.store.jobs import HEARTBEAT_SECONDS
from stillair.worker.host import SIGNALLED
from stillair.worker.hosts import Host
from stillair.worker.lease import LOOK_SECONDS, Lease
from stillair.worker.output import OutputRelay
from stillair.worker.protocol import (
    MASK,
    RENDERED,
    REST,
    Assignment,
    Call,
    Loaded,
    Notice,
    Reply,
    receive,
    send,
)

LOAD_SECONDS = 120
# For `on_kill` after SIGTERM.
GRACE_SECONDS = 8
# A sensor is rescheduled instead of resting into the worker's last moments, which its next poke needs.
POKE_SECONDS = 30
# Rendered fields are held back so long, since a task may begin by naming one of them as a secret.
RENDERED_HELD_SECONDS = 2
RUNAWAY = f"It printed over {limits.RUNAWAY_OUTPUT_BYTES // 2**30} GB of log, and was stopped. Print less."
STOPPED = "It was stopped by a clear, a mark or its run's timeout."
INTERRUPTED = "Its container was told to stop, as when Spot capacity is taken back. Give the task retries."


@dataclass(frozen=True, order=True)
class Deadline:
    # On the runtime's `elapsed` scale.
    at: float
    reason: str = ""


class _EndedError(Exception):
    """The assignment ended without an outcome of its own."""


class Supervisor:
    def __init__(
        self,
        runtime: Runtime,
        host: Host,
        relay: OutputRelay,
        lease: Lease,
        last: Deadline,
        reply_to: Callable[[Call], Reply],
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._relay = relay
        self._lease = lease
        self._last = last
        self._reply_to = reply_to
        self._look_at = runtime.elapsed() + LOOK_SECONDS
        self._is_ending = False
        self._unread: deque[Notice] = deque()
        self._rendered: JsonObject = {}
        self._rendered_at = 0.0

    def run(
        self,
        assignment: Assignment,
        seconds: float | None,
        too_slow: str,
        compare: Callable[[Loaded], str | None] = lambda _: None,
    ) -> TryOutcome:
        """`compare` says how what the host has loaded differs from what the job expects."""
        host = self._host
        try:
            if not host.is_ready:
                loading = self._within(LOAD_SECONDS, f"Its file took over {LOAD_SECONDS} s to load.")
                host.loaded = self._next_notice(loading).loaded or Loaded()
            assignment.difference = compare(host.loaded)
            host.is_ready = False
            send(host.pipe, assignment)
            outcome = self._next_notice(self._within(seconds, too_slow)).outcome
            if outcome is None:
                host.child_pid = None
                raise _EndedError(_death(0))
        except _EndedError as ended:
            self._stop()
            outcome = TryOutcome(result="failed", error=str(ended))
        except BaseException:
            self._stop()
            raise
        self._drain_output()
        outcome.error = outcome.error and host.masker.mask(outcome.error)
        if assignment.questions and outcome.xcoms:
            outcome.xcoms = (
                Answers.model_validate(outcome.xcoms).masked(host.masker.mask).model_dump(mode="json")
            )
        return outcome

    def await_ready(self) -> None:
        """Lambda freezes the environment when the handler returns, so the host must tidy up first."""
        if self._host.pipe.closed:
            return
        self._is_ending = True
        try:
            self._next_notice(Deadline(self._runtime.elapsed() + GRACE_SECONDS))
            self._host.is_ready, self._host.child_pid = True, None
        except _EndedError:
            self._host.close()

    def _within(self, seconds: float | None, reason: str) -> Deadline:
        return (
            self._last
            if seconds is None
            else min(self._last, Deadline(self._runtime.elapsed() + seconds, reason))
        )

    def _next_notice(self, deadline: Deadline) -> Notice:
        """Serve the child until there is an outcome, or the host is ready."""
        while True:
            notice = self._receive(deadline)
            if notice.child_pid:
                self._host.child_pid = notice.child_pid
            elif notice.call:
                reply = self._answer(notice.call)
                with suppress(ConnectionError):  # The next notice tells how it died.
                    if notice.call.wants_reply:
                        send(self._host.pipe, reply)
            else:
                return notice

    def _answer(self, call: Call) -> Reply:
        if call.method == MASK:
            self._host.masker.add(call.arguments[0])
            return Reply()
        if call.method == RENDERED:
            self._rendered, self._rendered_at = call.arguments[0], self._runtime.elapsed()
            return Reply()
        if call.method != REST:
            return self._reply_to(call)
        seconds = call.arguments[0]
        if self._is_ending or self._runtime.elapsed() + seconds + POKE_SECONDS > self._last.at:
            return Reply(value=self._is_ending)
        self._pump()
        self._log_rendered()
        self._runtime.rest(min(seconds, HEARTBEAT_SECONDS))
        self._look_at = self._runtime.elapsed()
        return Reply(value=True)

    def _receive(self, deadline: Deadline) -> Notice:
        host = self._host
        while True:
            now = self._runtime.elapsed()
            if self._unread:
                return self._unread.popleft()
            if now >= self._rendered_at + RENDERED_HELD_SECONDS:
                self._log_rendered()
            if now >= deadline.at:
                raise _EndedError(deadline.reason)
            if self._relay.is_runaway and not self._is_ending:
                raise _EndedError(RUNAWAY)
            if self._runtime.is_told_to_stop and not self._is_ending:
                raise _EndedError(INTERRUPTED)
            if now >= self._look_at and not self._is_ending:
                self._look_at = now + LOOK_SECONDS
                if not self._lease.is_wanted():
                    raise _EndedError(STOPPED)
            # A child can outlive its host and hold the pipes open, so the host is looked at now and then.
            ready = self._runtime.wait_for([host.pipe, host.output], min(deadline.at - now, 1))
            if host.pipe in ready:
                with suppress(EOFError, OSError):
                    return receive(host.pipe, Notice)
                host.process.join(GRACE_SECONDS)
            elif host.process.is_alive():
                self._pump()
                continue
            raise _EndedError(_death(host.process.exitcode or 0))

    def _stop(self) -> None:
        self._is_ending = True
        if self._host.child_pid and self._host.process.is_alive():
            self._host.signal_child(signal.SIGTERM)
            with suppress(_EndedError):
                self._next_notice(Deadline(self._runtime.elapsed() + GRACE_SECONDS))
        self._drain_output()
        self._host.close()

    def _pump(self) -> None:
        self._relay.pump(self._host.output, self._hear_of_secrets)

    def _hear_of_secrets(self) -> None:
        """A process that the task forked announces its secrets without waiting for a reply."""
        with suppress(EOFError, OSError):
            while self._host.pipe.poll():
                notice = receive(self._host.pipe, Notice)
                if notice.call and not notice.call.wants_reply:
                    self._answer(notice.call)
                else:
                    self._unread.append(notice)

    def _drain_output(self) -> None:
        if not self._host.output.closed:
            self._pump()
        self._relay.flush()
        self._log_rendered()

    def _log_rendered(self) -> None:
        if self._rendered:
            self._relay.write_rendered(self._rendered)
            self._rendered = {}


def _death(status: int) -> str:
    number = -status if status < 0 else status - SIGNALLED
    if number not in signal.valid_signals():
        return f"Its process exited with status {status} before it finished. Return or raise instead."
    hint = " It may have run out of memory: give its queue more." if number == signal.SIGKILL else ""
    return f"Its process was ended by signal {number} ({signal.strsignal(number)}).{hint}"
