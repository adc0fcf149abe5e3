"""A try's own process: it loads its DAG file, unless it was forked with that, and carries out one assignment.

User code asks the stack through `PipedServices`, and so through the supervisor, whose AWS clients are warm.
"""

import atexit
import importlib
import logging
import os
import signal
import sys
import threading

# The public function also looks each signal up in an enum, which costs more than the call.
from _signal import pthread_sigmask  # type: ignore[import-not-found]
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, get_type_hints

import jinja2
from pydantic import TypeAdapter

import stillair
from stillair import compat
from stillair.engine.graph import shape_of
from stillair.engine.partitions.evaluation import Answers, answer_with_members
from stillair.engine.tries import Emission, TaskServices, TryOutcome
from stillair.engine.watchers import TurnRequest, WatchedTrigger, WatcherServices
from stillair.errors import NotFoundError, StillairError
from stillair.folders.reports import FileReport
from stillair.folders.settings import FolderSettings
from stillair.limits import shorten
from stillair.schedules.base import runs_after
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.connections.trials import outcome_of_trial
from stillair.sdk.execution.running import mapper_for, outcome_without_running, run_callback, run_task
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.extensions import installed
from stillair.sdk.loading.files import KeptFile, LoadedFile, load_file
from stillair.sdk.models.dag_run import infer_interval
from stillair.sdk.models.reading import services_if_any
from stillair.worker.processes import ProcessSetup, move_into, work_in
from stillair.worker.protocol import (
    MASK,
    REST,
    Assignment,
    Call,
    Notice,
    Reply,
    Verdict,
    receive,
    send,
    send_descriptors,
)

# The signals of a timeout or a stop are not held, since they must break a call off.
_HELD_SIGNALS = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD}


def preload() -> None:
    """Do once, in the host, what each try would. This leaves no state that a try could notice."""
    for name in stillair.__all__:
        getattr(stillair, name)
    for module in ("jinja2.ext", "stillair.sdk.operators.semaphores", "pendulum.locales.en.locale", "yaml"):
        importlib.import_module(module)
    compat.install()
    installed.offered()
    # Jinja keeps the lexer that this compiles.
    jinja2.Environment().parse("")
    for document in (Call, Emission, FileReport, FolderSettings, Notice, Reply, TryOutcome, Verdict):
        document.model_rebuild()
    for method in ("outputs", "mapped_outputs", "nth_output", "triggering_events"):
        reply_type(method)


@dataclass
class Kept:
    """What a keeper has done for each of its tries."""

    file: KeptFile
    # By DAG id. A DAG that a policy has yet to see has none.
    shapes: dict[str, str]
    printed: bytes = b""

    @classmethod
    def of(cls, file: KeptFile) -> Self:
        return cls(file, {dag.dag_id: _shape_of(dag) for dag in file.settled_dags()})


def run(
    folder: Path, setup: ProcessSetup, kept: Kept | None, assignment: Assignment, output: int, reception: int
) -> None:
    services = PipedServices(Connection(reception), setup.follow_clock)
    os.register_at_fork(after_in_child=services.start_afresh)
    setup.enter_again(output, services.mask)
    if kept and kept.printed:
        os.write(1, kept.printed)
    services.report(Notice(outcome=_load_and_run(assignment, folder, kept, services)))
    atexit._run_exitfuncs()
    logging.shutdown()
    services.report(Notice(is_done=True))


def _load_and_run(
    assignment: Assignment, folder: Path, kept: Kept | None, services: "PipedServices"
) -> TryOutcome:
    root, request = Path(assignment.root), assignment.request
    try:
        (move_into if kept else work_in)(folder, root)
    except OSError as error:
        return TryOutcome(result="failed", error=f"The worker cannot make the try's folder: {error}")
    if kept:
        loaded = kept.file.loaded_for(assignment.dag_id)
    else:
        task_id = request.task_id if request else None
        loaded = load_file(root / assignment.file, root, assignment.dag_id, task_id)
    shape = kept.shapes.get(assignment.dag_id) if kept else None
    return outcome_with(loaded, assignment, services, services.report, shape)


def outcome_with(
    loaded: LoadedFile,
    assignment: Assignment,
    services: TaskServices,
    tell: Callable[[Notice], None],
    shape: str | None = None,
) -> TryOutcome:
    """Carry out the assignment with its file's DAGs. `shape` is the DAG's, if that is known already."""
    dag, request = loaded.dags.get(assignment.dag_id), assignment.request
    if dag is None:
        return TryOutcome(result="failed", error=_why_missing(loaded, assignment.dag_id))
    if assignment.turn:
        tell(Notice(has_loaded=True))
        return _watch(assignment.turn, dag, services)
    is_part = request and loaded.may_lack_other_tasks and dag.has_task(request.task_id)
    differs = assignment.shape not in (None, shape or _shape_of(dag)) and not is_part
    tell(Notice(has_loaded=True, has_other_shape=differs))
    if differs and request:
        print(f"Warning: {assignment.difference}", flush=True)
        if not dag.has_task(request.task_id):
            return TryOutcome(result="failed", error=assignment.difference)
    return _outcome_of(dag, assignment, services)


def _watch(turn: TurnRequest, first: DAG, services: TaskServices) -> TryOutcome:
    # asyncio is slow to import, and few tasks need it.
    from stillair.sdk.watchers.running import run_turn

    dags = {first.dag_id: first}

    def dag_of(each: WatchedTrigger) -> DAG:
        if each.dag_id not in dags:
            loaded = load_file(Path(each.root) / each.file, Path(each.root), each.dag_id)
            if each.dag_id not in loaded.dags:
                raise NotFoundError(_why_missing(loaded, each.dag_id))
            dags.update(loaded.dags)
        return dags[each.dag_id]

    return run_turn(turn, dag_of, services)


def _shape_of(dag: DAG) -> str:
    for task in dag.tasks:
        # A templated field may have been set after the task was made.
        task.follow_arguments()
    return shape_of({task.task_id: task.upstream_task_ids for task in dag.tasks})


def _why_missing(loaded: LoadedFile, dag_id: str) -> str:
    for problem in loaded.report.errors:
        if problem.dag_id in (None, dag_id):
            return f"The worker cannot load {problem.file} (line {problem.line}): {problem.message}"
    return f"In the worker, {loaded.report.file} has no DAG {dag_id!r}. Define the same DAGs everywhere."


def _outcome_of(dag: DAG, assignment: Assignment, services: TaskServices) -> TryOutcome:
    if assignment.conn_id:
        return outcome_of_trial(assignment.conn_id)
    callback = assignment.callback
    request = assignment.request or (callback.request if callback else None)
    if request is None:
        answer = partial(_answers, dag, assignment)
        return _guarded(answer) if assignment.timetable else answer()

    def run() -> TryOutcome:
        infer_interval(dag, request.run)
        if not assignment.executes:
            return TryOutcome(result="success") if callback else outcome_without_running(dag, request)
        return run_callback(dag, callback, services) if callback else run_task(dag, request, services)

    return _guarded(run)


def _guarded(work: Callable[[], TryOutcome]) -> TryOutcome:
    """Turn an error in a custom timetable into a failure that is not retried."""
    try:
        return work()
    except Exception as error:
        print_trimmed(error)
        return TryOutcome(result="failed_for_good", error=one_line(error))


def _answers(dag: DAG, assignment: Assignment) -> TryOutcome:
    answers = Answers(
        answers=[
            answer_with_members(mapper_for(dag, each.name, each.uri), each) for each in assignment.questions
        ]
    )
    if asked := assignment.timetable:
        timetable = dag.clock_timetable
        answers.runs = runs_after(timetable, asked.last, asked.bounds, asked.count) if timetable else []
    return TryOutcome(result="success", answer=answers.model_dump(mode="json"))


@cache
def reply_type(method: str) -> TypeAdapter[Any]:
    return TypeAdapter(
        get_type_hints(getattr(TaskServices, method, None) or getattr(WatcherServices, method))["return"]
    )


@contextmanager
def _own_handlers_held() -> Iterator[None]:
    """A signal handler that made a call in the middle of a long message would deadlock the supervisor."""
    before = pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)
        yield
    finally:
        pthread_sigmask(signal.SIG_SETMASK, before)


class PipedServices:
    """Each of a try's processes makes a pipe of its own, and hands its other end in at `reception`."""

    def __init__(self, reception: Connection, follow_clock: Callable[[], None]) -> None:
        self._reception = reception
        self._follow_clock = follow_clock
        self._made: list[Connection] = []
        self._first_pid = os.getpid()
        self.start_afresh()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def __reduce__(self) -> tuple[Callable[[], object], tuple[()]]:
        """A copy of a run or of `ti` shares this object, since a copied pipe closes when it is collected."""
        return services_if_any, ()

    def sleep(self, seconds: float) -> bool:
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        while (left := (until - datetime.now(UTC)).total_seconds()) > 0:
            if not self._ask(REST, left).value:
                return False
            self._follow_clock()
        return True

    def mask(self, secret: str) -> None:
        """Return only once the supervisor knows the secret, so that it cannot be printed first."""
        self._ask(MASK, shorten(secret, len(secret)))

    def push_xcom(self, key: str, text: bytes) -> None:
        self.tell(Notice(call=Call(method="push_xcom", arguments=[key]), attached=[text]))

    def pushed_xcom(self, key: str) -> bytes:
        return self._ask("pushed_xcom", key).attached[0]

    def take_earlier_xcoms(self) -> list[bytes]:
        return self._ask("take_earlier_xcoms").attached

    def read_xcoms(self, blobs: list[str], key: str) -> list[bytes]:
        return self._ask("read_xcoms", blobs, key).attached

    def report(self, notice: Notice) -> None:
        """Say how far the try has come, once all that it has printed is out."""
        # User code that forks returns here twice.
        if os.getpid() != self._first_pid:
            os._exit(0)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        self.tell(notice)

    def close(self) -> None:
        self.start_afresh()
        self._reception.close()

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
        # gevent makes new pipes non-blocking.
        for end in (ours, theirs):
            os.set_blocking(end.fileno(), True)
        with theirs:
            send_descriptors(self._reception, theirs.fileno())
        return ours

    def start_afresh(self) -> None:
        """Call this in each fork, which must not share its parent's pipes."""
        while self._made:
            self._made.pop().close()
        self._idle: list[Connection] = []
        # A signal handler may ask in the middle of a call, and then gets a second pipe.
        self._one_thread = threading.RLock()
