"""The local stack on which a try is replayed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from stillair.documents import Document, Instant
from stillair.engine.human_input import AWAITING_INPUT
from stillair.engine.instances import UNMAPPED
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.tries import TaskServices, TryOutcome, TryRequest
from stillair.errors import StillairError
from stillair.local.corrections.routing import Call
from stillair.local.debugging.stack import CallersStack
from stillair.local.replay.reading import Original
from stillair.local.replay.services import ReplayServices
from stillair.local.replay.source import Source
from stillair.local.replay.stand_ins import BackendObjects, Variables, advised
from stillair.local.server import Response
from stillair.local.task_test import TaskTest, TaskTestResult, publish_alone, run_instance
from stillair.operations.dags.state import read_head
from stillair.operations.publishing.checking import Checked
from stillair.operations.publishing.layout import Layout, find_options
from stillair.records.jobs import Job
from stillair.records.runs import Run
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.connections import connections, secrets
from stillair.sdk.execution import running, xcom_backends
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.extensions import listeners
from stillair.sdk.models.dag_run import infer_interval
from stillair.sdk.serializing import xcom
from stillair.secrets.entries import Kind
from stillair.store.stack import Store

# A sensor or a trigger that waits for what only production has would otherwise go on until its timeout.
MOST_TURNS = 20
CONTEXT = ("run", "run_started_at", "conf", "try_number", "max_tries", "log_url", "queue")
# Amazon's backends ask the mock, and Airflow's own read only this machine.
STAYING_LOCAL = ("airflow.providers.amazon.", "airflow.secrets.")
BACKEND_LEFT_OUT = (
    "The secrets backend {} is not asked, since it may give the task production's connections. "
    "To ask it, give --secrets-backend."
)
OTHER_KEY = "not encrypted with this stack's key"
ENCRYPTED = (
    "An upstream's XCom holds options that are encrypted with the stack's key, which a replay never reads. "
    "Do not clear that task. To make the value here, run the DAG with `stillair dags test`."
)


class OriginalTry(Document):
    try_number: int
    state: TaskState
    error: str | None
    started_at: Instant
    ended_at: Instant | None
    version: int


class ReplayResult(TaskTestResult):
    original: OriginalTry
    # How the replay may differ from the try.
    warnings: list[str]


class ReplayStack(CallersStack):
    def __init__(self, source: Source, original: Original, fetches_variables: bool, **options: Any) -> None:
        super().__init__(**options)
        self._source, self._original, self._fetches = source, original, fetches_variables
        self._services = ReplayServices(source, original)
        self._objects = BackendObjects(source, lambda: self._services.references)
        self._given = {*os.environ, *(options["stage"].variables if options.get("stage") else ())}
        self._variables: Variables | None = None
        self._lengths: dict[str, int] = {}
        self._turns = 0
        self.manner.instead_of_task = self._take_turn

    def _start_hub(self) -> None:
        super()._start_hub()
        self._variables = Variables(
            self._source, self.runtime.settings.secrets_prefix, self._given, self._fetches
        )

    def _answer(self, call: Call) -> Response | None:
        self._objects.see(call)
        return (self._variables and self._variables.answer(call)) or super()._answer(call)

    def replay(self, checked: Checked, calls_back: bool) -> ReplayResult:
        request, record, store = self._original.request, self._original.record, Store(self.runtime)
        facts = request.run
        test = TaskTest(facts.dag_id, request.task_id, request.map_index, None, {}, None)
        self._expand(test.found_in(checked))
        self._source.ask("compare", checked.bundle)
        publish_alone(self, checked)
        # The run is stored as it is, since the working copy's timetable or params might refuse a new one.
        store.db.commit(Run(facts=facts, version=read_head(store, facts.dag_id).version).save())
        assert self._variables
        self._variables.notes_misses = True
        with _as_in_a_replay(), nullcontext() if calls_back else self._without_callbacks():
            result = run_instance(self, facts, test, self._goes_on)
        if OTHER_KEY in (result.error or ""):
            self._source.note(ENCRYPTED)
        times = record.model_dump(include={"state", "error", "started_at", "ended_at"})
        original = OriginalTry(try_number=record.number, version=self._original.version, **times)
        return ReplayResult(**dict(result), original=original, warnings=self._source.notes)

    def _expand(self, task: SerializedTask) -> None:
        index = self._original.request.map_index
        if (task.expansion is None) != (index == UNMAPPED):
            here, there = ("is not", "was") if task.expansion is None else ("is", "was not")
            raise StillairError(
                f"The task {task.task_id!r} {here} mapped in the working copy, and {there} when it ran, so "
                "the try's arguments do not fit it. Check out the code that ran."
            )
        if task.expansion:
            self._lengths = self._source.ask("lengths", sorted(task.expansion.length.sources()))
            if index >= (size := task.expansion.length.given(self._lengths)):
                raise StillairError(
                    f"In the working copy {task.task_id!r} has {size} instances, so it has no instance "
                    f"{index}. Check out the code that ran."
                )

    def _goes_on(self, job: Job) -> bool:
        """A deferred task may have failed after its trigger, and one that asks after its answer."""
        result = job.result
        memo = Store(self.runtime).blobs.value(result.memo) if result.memo else {}
        if AWAITING_INPUT in memo:
            return result.resume_at is not None and result.resume_at <= self.clock.now()
        if self._turns >= MOST_TURNS and not self.account:
            self._source.note(
                f"The task still waits after {MOST_TURNS} turns, so the replay ends there. If it "
                "waits for something in AWS, give --task-profile."
            )
            return False
        self.clock.jump_to(result.resume_at or self.clock.now())
        return True

    @contextmanager
    def _without_callbacks(self) -> Iterator[None]:
        """With the environment's variables, a callback or a listener could page someone about a replay."""

        def pass_over(owner: object, kind: str, context: object) -> list[BaseException]:
            if getattr(owner, name := f"on_{kind}_callback"):
                self._source.note(f"The task's {name} was not called. To call it here, give --callbacks.")
            return []

        with (
            patch.object(running, "call_callbacks", pass_over),
            patch.object(listeners, "tell", lambda *_, **__: []),
        ):
            yield

    def _take_turn(self, dag: DAG, local: TryRequest, services: TaskServices, _: object) -> TryOutcome:
        """The start and the memo stay the local try's, or a sensor's timeout would have passed long ago."""
        self._turns, self._services.local = self._turns + 1, services
        context = {name: getattr(self._original.request, name) for name in CONTEXT}
        request = local.model_copy(update=context | {"lengths": self._lengths})
        infer_interval(dag, request.run)
        return running.run_task(dag, request, self._services)


def without_outside_backends(path: Path, layout: Layout, note: Callable[[str], None]) -> Layout:
    """The layout's variables come before every other place that can name a secrets backend."""
    options = find_options((path if path.is_dir() else path.parent).resolve(), layout).options
    named = {"SECRETS__BACKEND": options.backend, "WORKERS__SECRETS_BACKEND": options.secrets_backend}
    environment = dict(layout.environment)
    for name, backend in named.items():
        if backend and not backend.startswith(STAYING_LOCAL):
            note(BACKEND_LEFT_OUT.format(backend))
            environment |= {f"AIRFLOW__{name}": "", f"AIRFLOW__{name}_KWARGS": ""}
    return replace(layout, environment=environment)


@contextmanager
def _as_in_a_replay() -> Iterator[None]:
    usual = secrets.why_missing

    def why_missing(kind: Kind, key: str) -> str:
        return advised(usual(kind, key))

    with (
        patch.object(secrets, "why_missing", why_missing),
        patch.object(connections, "why_missing", why_missing),
        patch.object(xcom_backends, "push", _push_without_backend),
    ):
        yield


def _push_without_backend(ti: TaskInstance, key: str, value: Any) -> None:
    """A backend names its objects by the run and the task, so it would overwrite the deployed try's."""
    ti.services.push_xcom(key, xcom.dump(key, value))
