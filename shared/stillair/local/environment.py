"""The inside of a Lambda environment: one process that serves one invocation at a time."""

import importlib
import importlib.util
import os
import sys
import time
import traceback
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import stillair
from stillair.documents import Document
from stillair.local.clock import Clock
from stillair.local.costs.usage import Usage
from stillair.local.runtime import EnvironmentRuntime
from stillair.local.session import LocalSession
from stillair.local.variables import NOWHERE

# The worker imports these only in its children, each of which would pay for them again.
PRELOADED_MODULES = ("stillair.sdk.loading.files", "stillair.sdk.execution.running")
MODULES_FOR_MANY_STACKS = (
    "stillair.handlers.notifier",
    "stillair.handlers.scheduler",
    "stillair.handlers.worker",
    "stillair.worker.parsing",
    "jsonschema",
)
SERVICES = ("dynamodb", "sqs", "s3")


@dataclass(frozen=True)
class Options:
    """The options that all of one stack's environments share."""

    clock: Path
    executes_tasks: bool
    is_metered: bool


@dataclass
class Answer:
    result: Any = None
    traceback: str | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class Context:
    """The attributes of Lambda's context object."""

    function_name: str
    function_version: str
    invoked_function_arn: str
    memory_limit_in_mb: str
    aws_request_id: str
    log_group_name: str
    log_stream_name: str
    _deadline: float
    identity: None = None
    client_context: None = None

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - time.monotonic()) * 1000))


@cache
def _runtime(clock: Path) -> EnvironmentRuntime:
    return EnvironmentRuntime(Clock(clock), LocalSession(os.environ["AWS_ENDPOINT_URL"]))


def preload(clock: Path, entry_points: Iterable[Path]) -> None:
    """Do once, in the fork server, what each environment would. A client connects only when used."""
    _import(PRELOADED_MODULES)
    for service in SERVICES:
        _runtime(clock).client(service)
    for file in entry_points:
        with suppress(Exception):
            load_file(file)
    _build_schemas(Document)


def preload_for_any_stack() -> None:
    """Do the part of `preload` that all stacks have in common, and load what pays only over many of them."""
    _import((*PRELOADED_MODULES, *MODULES_FOR_MANY_STACKS))
    session = LocalSession(NOWHERE)
    for service in SERVICES:
        session.client(service)
    _build_schemas(Document)


def _import(modules: Iterable[str]) -> None:
    # time-machine would bring in pytest, where that is installed, and slow the start and every fork.
    sys.modules["pytest"] = None  # type: ignore[assignment]
    importlib.import_module("time_machine")
    del sys.modules["pytest"]
    # What fails here fails again in the invocation that needs it, and is reported there.
    for module in modules:
        with suppress(Exception):
            importlib.import_module(module)
    with suppress(Exception):
        # The SDK's names load on first use.
        for name in stillair.__all__:
            getattr(stillair, name)


def _build_schemas(model: type[Document]) -> None:
    """Each process would otherwise build a document's schema at its first use."""
    for subclass in model.__subclasses__():
        subclass.model_rebuild(raise_errors=False)
        _build_schemas(subclass)


def serve(pipe: Connection, file: Path, handler: str, variables: dict[str, str], options: Options) -> None:
    os.environ.update(variables)
    runtime = _runtime(options.clock)
    runtime.executes_tasks, runtime.hub = options.executes_tasks, pipe
    if "STILLAIR_QUEUE" in variables:
        runtime.turn_to_account()
    if options.is_metered:
        runtime.start_metering()
    # Were a forked child to keep the pipe open, the hub would not see it close when we die.
    os.register_at_fork(after_in_child=pipe.close)
    with suppress(EOFError, ConnectionError):
        while True:
            event, arn, deadline = pipe.recv()
            # A container's entry point takes neither.
            arguments = () if event is None else (event, _context(arn, deadline))
            answer = Answer()
            if runtime.meter:
                runtime.meter.start()
            try:
                answer.result = getattr(load_file(file), handler)(*arguments, runtime=runtime)
            except Exception:
                answer.traceback = traceback.format_exc()
                if event is None:
                    traceback.print_exc()
            answer.usage = runtime.meter.stop() if runtime.meter else None
            pipe.send(answer)


def _context(arn: str, deadline: float) -> Context:
    return Context(
        function_name=os.environ["AWS_LAMBDA_FUNCTION_NAME"],
        function_version=os.environ["AWS_LAMBDA_FUNCTION_VERSION"],
        invoked_function_arn=arn,
        memory_limit_in_mb=os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"],
        aws_request_id=str(uuid.uuid4()),
        log_group_name=os.environ["AWS_LAMBDA_LOG_GROUP_NAME"],
        log_stream_name=os.environ["AWS_LAMBDA_LOG_STREAM_NAME"],
        _deadline=deadline,
    )


@cache
def load_file(path: Path) -> ModuleType:
    """Import a project's file, under a name that no other `app.py` has."""
    name = f"stillair_project_{path.parent.name}_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
