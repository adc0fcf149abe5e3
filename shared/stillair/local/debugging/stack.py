"""A local stack whose tries run in this process."""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from stillair import names
from stillair.errors import StillairError
from stillair.local.debugging.debuggers import hide, stacks_threads_hidden
from stillair.local.debugging.leftovers import exit_handlers_confined
from stillair.local.debugging.mocks import Mocks
from stillair.local.debugging.surroundings import logging_as_in_a_worker, movable_time
from stillair.local.processes import Record
from stillair.local.stack import LocalStack
from stillair.local.variables import configured_endpoints

if TYPE_CHECKING:
    from stillair.engine.tries import TryOutcome, TryRequest
    from stillair.local.debugging.neighbours import Neighbours
    from stillair.local.debugging.working_copy import WorkingCopy
    from stillair.local.functions import LocalFunction
    from stillair.local.template import Function
    from stillair.operations.publishing.checking import Checked
    from stillair.operations.publishing.layout import Layout
    from stillair.sdk.authoring.dag import DAG

T = TypeVar("T")

# A socket's path has about 100 bytes.
LONGEST_TMP = 60
MOCKS_KEY = "mock-aws"


@dataclass
class Manner:
    """How the caller wants its tries run."""

    # A command keeps stdout for its result, and lets no task's output control the terminal.
    is_command: bool = True
    names_tries: bool = False
    has_post_mortem: bool = False
    # These environment variables take the place of the worker's.
    variables: dict[str, str] = field(default_factory=dict)
    mocks: Mocks = field(default_factory=Mocks)
    # The secrets that tries meet are added to this.
    secrets: set[str] = field(default_factory=set)
    # It may change the DAG and the request.
    before_task: "Callable[[DAG, TryRequest], None]" = lambda dag, request: None
    # It is given the DAG, the request, the services and the try's `Masker`.
    instead_of_task: "Callable[..., TryOutcome] | None" = None
    # It gets the records of tasks' output. They are kept from `on_log`, since that has been shown already.
    on_output: Callable[[Record], None] = lambda record: None


class CallersStack(LocalStack):
    """Use it on the main thread. Call `work_from` before publishing, and wait for the stack in `serve`."""

    working_copy: "WorkingCopy"
    neighbours: "Neighbours | None" = None
    # From then on no `execution_timeout` applies, since all tasks wait while one is stopped.
    has_met_debugger = False

    def __init__(
        self, *, manner: Manner | None = None, on_log: Callable[[Record], None] | None = None, **options: Any
    ) -> None:
        super().__init__(on_log=self._on_record, **options)
        self.manner, self._on_log = manner or Manner(), on_log or (lambda record: None)
        self.callers_endpoints = configured_endpoints(os.environ)
        self._changed = threading.Condition()
        self._waiting: deque[Connection] = deque()
        self._helpers: set[threading.Thread] = set()
        self._is_closing = False
        self._logging = threading.Lock()
        # While a try has the terminal, the stack's own records wait here.
        self._held: list[Record] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._closing.enter_context(exit_handlers_confined(is_for_good=self.manner.is_command))
            self._closing.enter_context(stacks_threads_hidden(lambda: self._held is not None))
            self.follow_clock = self._closing.enter_context(movable_time())
            self._listen()
            super().__enter__()
            self._closing.enter_context(logging_as_in_a_worker())
            on_failure.pop_all()
        return self

    def share_with_mock(self) -> None:
        """Have the test's `mock_aws()` answer tasks' own AWS calls, in the test's region.

        They still come to the hub, so none can leave this machine, and a task's programs reach the mock too.
        """
        self._hub.shares_with_mock = True
        self.manner.variables |= {"AWS_ACCESS_KEY_ID": MOCKS_KEY, names.ENDPOINT_VARIABLE: self.endpoint}
        if region := os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION"):
            self.manner.variables |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region)

    def open_folder(self, path: Path, layout: "Layout") -> "Neighbours":
        """The folder's DAGs are then published as tries ask for them."""
        from stillair.local.debugging.neighbours import Neighbours

        self.neighbours = Neighbours(self.runtime, path, layout)
        return self.neighbours

    def work_from(
        self,
        checked: "Checked",
        publish_more: "Callable[[Checked, str], None]",
        own: "DAG | None" = None,
        file: str = "",
    ) -> None:
        """Tries run from the folder that was checked. The caller's `own` DAG joins it, under `file`."""
        from stillair.local.debugging.working_copy import WorkingCopy

        self.working_copy = WorkingCopy(checked.folder)
        self._closing.enter_context(self.working_copy.entered(keeps_callers_settings=own is not None))
        if own:
            self.working_copy.adopt(own, file, checked)
        _unhurried(checked)
        if self.neighbours:
            self.neighbours.seen.update(checked.definitions)
            self.neighbours.publish = lambda more, source: publish_more(_unhurried(more), source)

    def serve(self, work: Callable[[], T]) -> T:
        """Run tries on this thread until `work`, which waits for the stack on another, has returned."""
        from stillair.local.debugging.tries import CallersTry

        outcome: Future[T] = Future()
        helper = hide(threading.Thread(target=self._help, args=(work, outcome), daemon=True))
        self._helpers.add(helper)
        helper.start()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: outcome.done() or self._waiting)
                if outcome.done():
                    break
                relay = self._waiting.popleft()
            with relay:
                # What the last try's worker has logged comes before this try's output.
                self._forks.flush()
                CallersTry(self, relay).run()
        helper.join()
        self._helpers.discard(helper)
        return outcome.result()

    def hold_log(self) -> None:
        with self._logging:
            self._held = []

    def release_log(self) -> None:
        with self._logging:
            held, self._held = self._held or [], None
            for record in held:
                self._on_log(record)

    def wait_until_idle(self, timeout: float | None = None) -> bool:
        is_idle = super().wait_until_idle(timeout)
        if self._is_closing:
            # This ends the work that an interruption has left in `serve`.
            raise StillairError("The local stack has closed.")
        return is_idle

    def close(self) -> None:
        self._is_closing = True
        super().close()

    def _help(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        with self._changed:
            self._changed.notify_all()

    def _on_record(self, record: Record) -> None:
        # The hub is this process, so a worker gets no answer while Ctrl-Z has stopped that.
        if record.get("action") == "heartbeat_failed":
            return
        with self._logging:
            if record.get("action") == "task_output":
                self.manner.on_output(record)
            elif self._held is not None:
                self._held.append(record)
            elif not self._is_closing:
                self._on_log(record)

    def _listen(self) -> None:
        """The socket is in a private folder, since whoever reaches it can run code in this process."""
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TMP else "/tmp"
        folder = self._closing.enter_context(tempfile.TemporaryDirectory(prefix="stillair-", dir=parent))
        self._address = os.path.join(folder, "tries")
        listener = self._closing.enter_context(Listener(self._address, backlog=256))
        thread = threading.Thread(target=self._accept, args=(listener,), name="stillair-tries", daemon=True)
        thread.start()
        self._closing.callback(self._stop_accepting, thread)

    def _accept(self, listener: Listener) -> None:
        while not self._is_closing:
            relay = listener.accept()
            with self._changed:
                self._waiting.append(relay)
                self._changed.notify_all()

    def _stop_accepting(self, thread: threading.Thread) -> None:
        with suppress(OSError), Client(self._address):
            thread.join()
        while self._waiting:
            self._waiting.pop().close()

    def _function(self, definition: "Function") -> "LocalFunction":
        from stillair.local.debugging import relay

        function = super()._function(definition)
        if definition.runs_tasks:
            function.main, function.is_timed = partial(relay.serve, address=self._address), False
        return function

    def _stop_processes(self) -> None:
        from stillair.local.debugging.clients import closed_endpoints

        super()._stop_processes()
        closed_endpoints.add(self.endpoint)
        for helper in self._helpers:
            helper.join()


def wait_for(stack: LocalStack, work: Callable[[], T]) -> T:
    """Do work that waits for tries, on either kind of stack."""
    return stack.serve(work) if isinstance(stack, CallersStack) else work()


def _unhurried(checked: "Checked") -> "Checked":
    """As in Airflow's `dag.test()`, no `dagrun_timeout` applies and no trigger watches an asset."""
    changes = {"timeout_seconds": None, "trigger_watchers": list[object]()}
    for found in checked.definitions.values():
        found[:] = [replace(dag, serialized=dag.serialized.model_copy(update=changes)) for dag in found]
    return checked
