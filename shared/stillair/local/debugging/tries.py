"""One try, on the caller's main thread. It is the worker's own code, in other surroundings."""

import bdb
import os
import pdb
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from stillair.engine.instances import instance_name
from stillair.engine.tries import RunRequest, TryOutcome
from stillair.events.assets import AssetSelector
from stillair.local.debugging import debuggers, leftovers
from stillair.local.debugging.clients import clients_confined
from stillair.local.debugging.mocks import Mocks
from stillair.local.debugging.printing import Printing
from stillair.local.debugging.relay import Errand
from stillair.local.debugging.surroundings import lent_with
from stillair.local.session import LocalSession
from stillair.printable import plain
from stillair.sdk.connections import secrets
from stillair.sdk.execution import interrupts, tracebacks
from stillair.sdk.loading import folder
from stillair.secrets.backends import AwsBackend
from stillair.secrets.masking import Masker
from stillair.worker.protocol import REST, Call, Notice, Reply, receive_descriptors
from stillair.worker.try_process import PipedServices, outcome_with

if TYPE_CHECKING:
    from stillair.local.debugging.stack import CallersStack

# The tries that have begun. All but the last are resting.
_begun: list["CallersTry"] = []


class CallersTry(PipedServices):
    """It is also the try's `services`."""

    def __init__(self, stack: "CallersStack", relay: Connection) -> None:
        self._stack, self._relay = stack, relay
        self._errand: Errand = relay.recv()
        log, reception = receive_descriptors(relay, 2)
        super().__init__(Connection(reception), partial(stack.follow_clock, stack.clock))
        self.masker, self._prompts = Masker(), debuggers.Prompts()
        self._printing = Printing(log, self.masker, self._as_shown, on_stderr=stack.manner.is_command)
        # What is in force only while the try is not resting.
        self._foreground = ExitStack()
        self._examined: BaseException | None = None

    def run(self) -> None:
        """Raises only if the person has interrupted the try or quit its debugger."""
        # The stack reports a worker that has died.
        with suppress(EOFError, ConnectionError), ExitStack() as surroundings:
            surroundings.callback(self.close)
            surroundings.enter_context(self._printing.followed())
            if self._relay.poll():
                return  # It was stopped as it waited for its turn.
            self._announce()
            self._enter(surroundings)
            outcome = self._outcome()
            if self._prompts.has_quit:
                raise bdb.BdbQuit
            self.report(Notice(outcome=outcome))
            self.report(Notice(is_done=True))

    def mask(self, secret: str) -> None:
        with self._printing.lock:
            self.masker.add(secret)
        self._stack.manner.secrets.add(secret)
        super().mask(secret)

    def tell(self, notice: Notice) -> Reply:
        if (neighbours := self._stack.neighbours) and self._printing.is_own_process:
            for need in _needs_of(notice):
                with self._stack.manner.mocks.in_force(False):
                    neighbours.need_dag(need) if isinstance(need, str) else neighbours.need_asset(need)
        return super().tell(notice)

    def sleep(self, seconds: float) -> bool:
        """Other tries run meanwhile, since this one may be waiting for them."""
        if threading.current_thread() is not threading.main_thread() or not self._printing.is_own_process:
            return super().sleep(seconds)
        if len(_begun) > 1:
            # The try that rests below this one could not go on. So this one leaves, as at a worker's limit.
            return False
        clock = self._stack.clock
        until = clock.timestamp() + seconds
        with self._in_background():
            while (left := until - clock.timestamp()) > 0:
                if self._relay.poll():
                    self._stop()
                    return False
                if not self._stack.serve(partial(self._ask, REST, left)).value:
                    return False
        return True

    def _announce(self) -> None:
        assignment = self._errand.assignment
        request = assignment.request
        if request and not request.reschedule_count and self._stack.manner.names_tries:
            name = instance_name(request.task_id, request.map_index)
            number = f", try {request.try_number}" * (request.try_number > 1)
            print(plain(f"Running {assignment.dag_id}.{name}{number}"), file=sys.stderr, flush=True)

    def _enter(self, surroundings: ExitStack) -> None:
        _watch_forks()
        _begun.append(self)
        surroundings.callback(_begun.pop)
        surroundings.callback(setattr, folder.current, "signs", folder.current.signs)
        home = {"AIRFLOW_HOME": str(self._stack.working_copy.root.parent)}
        restored = leftovers.without_way_out if self._stack.manner.is_command else dict
        for manager in (
            lent_with(home | self._errand.variables | self._stack.manner.variables, restored),
            self._confined(),
            leftovers.threads_marked(),
            self._with_secrets(),
            patch.object(interrupts, "is_debugged", self._is_debugged),
            patch.object(tracebacks, "on_error", self._on_error),
            self._prompts.noted(self._meet),
        ):
            surroundings.enter_context(manager)
        if self._stack.account:
            self._stack.account.enter_try()
        for debugger in self._prompts.met:
            self._meet(debugger)
        surroundings.callback(self._foreground.close)
        self._come_forward()

    def _outcome(self) -> TryOutcome:
        assignment, instead = self._errand.assignment, self._stack.manner.instead_of_task
        if request := assignment.request:
            # The try begins now, however long it has waited for its turn.
            request.started_at = self._stack.clock.now()
        loaded = self._stack.working_copy.loaded_for(assignment)
        if self._prompts.has_quit:
            raise bdb.BdbQuit
        if request and assignment.dag_id in loaded.dags:
            self._stack.manner.before_task(loaded.dags[assignment.dag_id], request)
        if instead and request and assignment.dag_id in loaded.dags:
            return instead(loaded.dags[assignment.dag_id], request, self, self.masker)
        return outcome_with(loaded, assignment, self, self.report)

    def _as_shown(self, text: str) -> str:
        return "\n".join(map(plain, text.split("\n"))) if self._stack.manner.is_command else text

    @contextmanager
    def _with_secrets(self) -> Iterator[None]:
        installed, source = secrets.installed, self._errand.secret_source
        before = vars(installed) | {"reported": set(installed.reported)}
        assert source
        backend = _Unmocked(source.prefix, self._client, self._stack.manner.mocks)
        backend.readable = source.backend().readable
        secrets.install(backend, self.mask)
        # The caller may have read these as it imported the DAG.
        secrets.report(sorted(installed.reported))
        try:
            yield
        finally:
            vars(installed).update(before)

    def _client(self, service: str) -> Any:
        if self._printing.is_own_process:
            return self._stack.runtime.client(service)
        # A fork would share its parent's sockets.
        return LocalSession(self._stack.endpoint).client(service)

    def _come_forward(self) -> None:
        stack, foreground = self._stack, self._foreground
        self._follow_clock()
        stack.hold_log()
        foreground.callback(stack.release_log)
        foreground.callback(self._printing.detach)
        self._printing.attach()
        foreground.enter_context(stack.manner.mocks.in_force(True))
        # Again, since a mock may wrap botocore's own method.
        foreground.enter_context(self._confined())

    def _confined(self) -> AbstractContextManager[None]:
        return clients_confined(self._stack.callers_endpoints, has_account=bool(self._stack.account))

    @contextmanager
    def _in_background(self) -> Iterator[None]:
        """The task's own alarm must not ring in another try. `pause` keeps its time limit meanwhile."""
        is_timed = isinstance(signal.getsignal(signal.SIGALRM), interrupts.Interrupts)
        alarm = signal.setitimer(signal.ITIMER_REAL, 0)[0] if is_timed else 0
        self._foreground.close()
        try:
            yield
        finally:
            self._come_forward()
            if alarm:
                signal.setitimer(signal.ITIMER_REAL, alarm)

    def _stop(self) -> None:
        if isinstance(handler := signal.getsignal(signal.SIGTERM), interrupts.Interrupts):
            handler(signal.SIGTERM, None)

    def _meet(self, debugger: bdb.Bdb) -> None:
        self._stack.has_met_debugger = True
        self._printing.make_way_for(debugger)

    def _is_debugged(self) -> bool:
        return self._stack.has_met_debugger or debuggers.is_editor_attached()

    def _on_error(self, error: BaseException) -> None:
        """An interruption is not the task's failure: no callback is called, and no retry follows."""
        if not self._printing.is_own_process:
            return
        if isinstance(error, KeyboardInterrupt | bdb.BdbQuit) or self._prompts.has_quit:
            raise error
        if self._stack.manner.has_post_mortem and not self._examined and error.__traceback__:
            self._examined, met = error, list(self._prompts.met)
            print(f"The task raised {tracebacks.one_line(error)}", flush=True)
            pdb.post_mortem(error.__traceback__)
            # Quitting this debugger only leads on to the failure's report.
            self._prompts.met[:] = met


def _needs_of(notice: Notice) -> Iterator[str | AssetSelector]:
    """The DAGs, by id, and the assets that must be published before the supervisor has this notice."""
    if notice.outcome:
        yield from (each.target for each in notice.outcome.emissions)
    match notice.call:
        case Call(method="dag_summary", arguments=[str(dag_id)]):
            yield dag_id
        case Call(method="trigger_run", arguments=[RunRequest(dag_id=dag_id)]):
            yield dag_id
        case Call(arguments=arguments):
            yield from (each for each in arguments if isinstance(each, AssetSelector))


class _Unmocked(AwsBackend):
    """The stack's variables and connections, which a test's mock of boto3 must not hide."""

    def __init__(self, prefix: str, client: Callable[[str], Any], mocks: Mocks) -> None:
        super().__init__(prefix, client)
        self._mocks, self._asking = mocks, threading.RLock()

    def _ask(self, action: str, name: str, **request: Any) -> Any:
        with self._asking, self._mocks.in_force(False):
            return super()._ask(action, name, **request)


@cache
def _watch_forks() -> None:
    def start_afresh() -> None:
        for each in _begun:
            each._printing.lock = threading.RLock()
            each.start_afresh()

    os.register_at_fork(after_in_child=start_afresh)
