"""The one seam to the world: time, chance, AWS clients, caches, threads and child processes.

A handler gets a `Runtime` and reaches nothing else, so the local stack and a simulation can each
put their own in its place.
"""

import multiprocessing
import os
import random
import select
import sys
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import boto3
from botocore.config import Config

from stillair import names
from stillair.aws_session import new_session

if TYPE_CHECKING:
    from stillair.logger import Logger

T = TypeVar("T")

PARALLEL_REQUESTS = 10
CACHE_ENTRIES = 256
CLIENT_CONFIG = Config(
    connect_timeout=3,
    read_timeout=10,
    retries={"mode": "standard", "max_attempts": 5},
    max_pool_connections=PARALLEL_REQUESTS,
)
# The check is a third of botocore's work for a transaction.
UNCHECKED_CONFIG = CLIENT_CONFIG.merge(Config(parameter_validation=False))
# DynamoDB's codes, of a request and of an item in a transaction.
THROTTLING_CODES = {
    *("ProvisionedThroughputExceededException", "RequestLimitExceeded", "ThrottlingException"),
    *("ProvisionedThroughputExceeded", "ThrottlingError"),
}
# A process tells of throttling at most once in this time.
THROTTLING_QUIET_SECONDS = 30


@dataclass(frozen=True)
class Settings:
    """Where one stack's resources are."""

    stack: str
    bucket: str
    # A queue's URL up to and including the last slash.
    queue_url_prefix: str
    secrets_prefix: str = names.DEFAULT_SECRETS_PREFIX
    # 0 keeps them for ever.
    run_retention_days: int = 0
    event_retention_days: int = 0
    # JSON, for `engine/monitoring.py`. Only the scheduler and the notifier have it.
    monitoring: str | None = None
    # The digest of those settings, which only a worker on Lambda has.
    monitoring_digest: str | None = None
    # The ARN of the alarms' topic, which only the notifier has.
    topic: str = ""
    # JSON, for `folders/queue_routes.py`. Only the API has it.
    routes: str | None = None
    # A line, for `engine/long_queues.py`.
    long_queues: str = ""
    # The Fargate queue whose launcher runs the images of a worker's container tasks.
    containers_queue: str | None = None
    # JSON, for `secrets/readable.py`. Only a worker whose queue has such a limit has it.
    readable: str | None = None
    # The console's address, with no slash at its end, if the stack hosts one. The scheduler does not have it.
    console_url: str = ""
    # JSON, for `api/sign_in.py`. Only the API has it, and only if the stack hosts its console.
    sign_in: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            stack=os.environ["STILLAIR_STACK"],
            bucket=os.environ["STILLAIR_BUCKET"],
            queue_url_prefix=os.environ["STILLAIR_QUEUE_URL_PREFIX"],
            secrets_prefix=os.environ.get("STILLAIR_SECRETS_PREFIX", names.DEFAULT_SECRETS_PREFIX),
            run_retention_days=int(os.environ.get("STILLAIR_RUN_RETENTION_DAYS", 0)),
            event_retention_days=int(os.environ.get("STILLAIR_EVENT_RETENTION_DAYS", 0)),
            monitoring=os.environ.get("STILLAIR_MONITORING"),
            monitoring_digest=os.environ.get("STILLAIR_MONITORING_DIGEST"),
            topic=os.environ.get("STILLAIR_TOPIC", ""),
            routes=os.environ.get("STILLAIR_ROUTES"),
            long_queues=os.environ.get("STILLAIR_LONG_QUEUES", ""),
            containers_queue=os.environ.get(names.CONTAINERS_QUEUE_VARIABLE),
            readable=os.environ.get("STILLAIR_READABLE"),
            console_url=os.environ.get(names.CONSOLE_URL_VARIABLE, ""),
            sign_in=os.environ.get(names.SIGN_IN_VARIABLE),
        )

    def table(self, name: names.Table) -> str:
        return names.resource(self.stack, name)

    def queue_url(self, name: str) -> str:
        return self.queue_url_prefix + names.resource(self.stack, name)


@dataclass(frozen=True)
class Child:
    """A child process and our end of its pipe."""

    process: BaseProcess
    pipe: Connection


def leave_process_as_it_is() -> None:
    """The `prepare_process` of a runtime whose clock is the machine's."""


class Runtime:
    """The real world."""

    # False under `--no-execute`: tasks succeed without their bodies being run.
    executes_tasks: bool = True
    # Whether botocore checks the form of DynamoDB's requests, all of which `Database` builds.
    checks_requests: bool = False
    logs_to_stderr: bool = False
    # Set by a container's SIGTERM.
    is_told_to_stop: bool = False

    def __init__(self, settings: Settings | None = None, session: boto3.Session | None = None) -> None:
        self._settings = settings
        # A function or a container reads its settings from its environment. CloudWatch reads its log.
        self._is_a_function = settings is None
        self._quiet_until = float("-inf")
        self._session = session
        self._clients: dict[str, Any] = {}
        self._making_client = threading.Lock()
        # The least recently used comes first.
        self._cache: dict[Hashable, Any] = {}
        self._using_cache = threading.Lock()
        # Called first in each process that runs user code. It must be picklable.
        self.prepare_process: Callable[[], None] = leave_process_as_it_is

    @property
    def settings(self) -> Settings:
        if self._settings is None:
            self._settings = Settings.from_environment()
        return self._settings

    @property
    def stack(self) -> str:
        return self.settings.stack

    @property
    def region(self) -> str:
        return str(self.client("sqs").meta.region_name)

    @cached_property
    def log(self) -> "Logger":
        from stillair.logger import json_logger

        # A command's standard output is its answer.
        return json_logger(sys.stderr if self.logs_to_stderr else sys.stdout)

    def counted(self, metric: str, value: int = 1) -> dict[str, Any]:
        """The fields that make CloudWatch add a value to a metric for the log line that has them."""
        from aws_lambda_powertools.metrics import EphemeralMetrics

        # A team's `POWERTOOLS_SERVICE_NAME` would add a dimension, and hide the metric from its alarm.
        metrics = EphemeralMetrics(namespace=names.METRICS_NAMESPACE, service="")
        metrics.add_dimension(names.METRICS_DIMENSION, self.settings.stack)
        metrics.add_metric(metric, "Count", value)
        return dict(metrics.serialize_metric_set())

    def now(self) -> datetime:
        return datetime.now(UTC)

    def elapsed(self) -> float:
        """Real seconds from an arbitrary start, for timeouts on child processes."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def rest(self, seconds: float) -> None:
        """Wait with nothing else to do, as a sensor does. The local stack may jump its clock over this."""
        time.sleep(seconds)

    def wait_for(self, pipes: Sequence[Connection], seconds: float) -> Sequence[object]:
        """Those of the pipes that can be read, as soon as any can."""
        # `multiprocessing.connection.wait` makes a selector each time, and a try needs ten waits.
        poll = select.poll()
        for pipe in pipes:
            poll.register(pipe, select.POLLIN)
        ready = dict(poll.poll(1000 * seconds))
        return [pipe for pipe in pipes if pipe.fileno() in ready]

    def token(self) -> str:
        return uuid.uuid4().hex[:16]

    def jitter(self) -> float:
        """A number from 0 to 1."""
        return random.random()

    def client(self, service: str) -> Any:
        # Making a client is not thread-safe, and `parallel` may be the first to ask for one.
        with self._making_client:
            if service not in self._clients:
                self._clients[service] = self.new_client(service)
        return self._clients[service]

    @property
    def session(self) -> boto3.Session:
        if self._session is None:
            self._session = new_session()
        return self._session

    def new_client(self, service: str) -> Any:
        is_unchecked = service == "dynamodb" and not self.checks_requests
        client = self.session.client(service, config=UNCHECKED_CONFIG if is_unchecked else CLIENT_CONFIG)
        if service == "dynamodb" and self._is_a_function:
            client.meta.events.register("response-received", self._note_throttling)
        return client

    def _note_throttling(self, parsed_response: dict[str, Any] | None, **_: object) -> None:
        """An alarm on DynamoDB's own metrics would read six of them, and still miss the indexes."""
        reply = parsed_response or {}
        codes = {each.get("Code") for each in (reply.get("Error", {}), *reply.get("CancellationReasons", ()))}
        if codes & THROTTLING_CODES and self.elapsed() >= self._quiet_until:
            self._quiet_until = self.elapsed() + THROTTLING_QUIET_SECONDS
            fields = {"error": reply["Error"].get("Message"), **self.counted("TableThrottles")}
            self.log.warning("DynamoDB throttled a request", action="table_throttled", **fields)

    def profile_and_region(self) -> tuple[str | None, str | None]:
        """What another process needs, beyond the environment, to reach the same account."""
        if self._session is None:
            return None, None
        # `profile_name` says "default" when none was chosen, and naming it would override keys in the
        # environment.
        return self._session._session.instance_variables().get("profile"), self._session.region_name

    def is_cached(self, key: Hashable) -> bool:
        return key in self._cache

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Keep a value for later invocations. Losing it must cost nothing but time.

        Threads that miss together may each call `make`, and all get the value that was made first.
        """
        with self._using_cache:
            if key in self._cache:
                value: T = self._cache.pop(key)
                self._cache[key] = value
                return value
        # Outside the lock: `make` may be slow, call `cached` or wait for threads that do.
        made = make()
        with self._using_cache:
            value = self._cache.setdefault(key, made)
            if len(self._cache) > CACHE_ENTRIES:
                del self._cache[next(iter(self._cache))]
        return value

    def parallel(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Make requests side by side. No thread outlives the call, so a later fork is safe."""
        if len(calls) < 2:
            return [call() for call in calls]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            return list(pool.map(lambda call: call(), calls))

    def repeating(self, call: Callable[[], None], seconds: float) -> AbstractContextManager[None]:
        """Make the call that often on a thread, which does not outlive the block. Do not fork in it."""
        return _repeating(call, seconds)

    @property
    def own_tmp(self) -> Path | None:
        """/tmp, where it is this environment's alone and so may be emptied."""
        is_alone = os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") in (
            "on-demand",
            "provisioned-concurrency",
        )
        return Path("/tmp") if is_alone and os.path.ismount("/tmp") else None

    def start_child(self, main: Callable[..., None], *arguments: object) -> Child:
        """Run `main(pipe, *arguments)` in a new process. A runtime that has threads must not fork."""
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = context.Process(target=_enter_child, args=(main, ours, theirs, arguments))
        process.start()
        theirs.close()
        return Child(process, ours)


def _enter_child(
    main: Callable[..., None], parents_end: Connection, pipe: Connection, arguments: tuple[object, ...]
) -> None:
    # With the parent's end open here too, the child would never learn that its parent had gone.
    parents_end.close()
    main(pipe, *arguments)


@contextmanager
def _repeating(call: Callable[[], None], seconds: float) -> Iterator[None]:
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(seconds):
            call()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
