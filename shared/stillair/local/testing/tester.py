"""What the `stillair` fixture gives: a local stack, and the verbs of a test."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from stillair.deploy.layouts import find_layout, on_stage
from stillair.deploy.settings import Stage
from stillair.engine.claims import pool_gate
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.errors import NotFoundError, StillairError
from stillair.events.bodies import EventBody
from stillair.local.answering import GivenAnswer, People
from stillair.local.play import publish_locally
from stillair.local.processes import Record
from stillair.local.settle import Settler, Watchers
from stillair.local.stack import LocalStack
from stillair.local.testing.imports import project_stage
from stillair.local.testing.results import DagRun, read_dag_run
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.events import history, sending
from stillair.operations.partitions.waiting import waiting_partitions
from stillair.operations.publishing.checking import Checked, check
from stillair.operations.publishing.publishing import Options
from stillair.operations.runs.human_input import RequestView, read_request, view_of, waiting_requests
from stillair.operations.runs.triggering import trigger
from stillair.operations.stack import pools
from stillair.operations.stack.secrets import as_storable_json, connection_text
from stillair.operations.wording import suggestion
from stillair.records.gates import read_gate
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.secrets.backends import AwsBackend
from stillair.store.stack import Store
from stillair.times import parse_time

Time = datetime | str

_of_fixtures: list["DagTester"] = []


def fixtures_stack() -> LocalStack | None:
    """The stack of the running test's `stillair` fixture, if the test has used that."""
    return _of_fixtures[-1]._started if _of_fixtures else None


class DagTester:
    """Use it in a `with` block. Each verb returns once all that follows from it has settled."""

    def __init__(self, near: Path | None = None) -> None:
        """The tester's project is the one that holds `near` or, failing that, the working directory."""
        self._near = near
        self._closing = ExitStack()
        self._started: LocalStack | None = None
        self._scheduled: set[str] = set()
        self._watchers: Watchers | None = None
        self._log = PrintedLog()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @contextmanager
    def shown_to_dag_test(self) -> Iterator[None]:
        """Inside this block, `dag.test()` starts with this stack's objects, variables and connections."""
        _of_fixtures.append(self)
        try:
            yield
        finally:
            _of_fixtures.remove(self)

    def start(self, at: Time | None = None, execute: bool = True) -> None:
        """Call this only to choose the clock's time, or to let tasks succeed without running."""
        if self._started:
            raise StillairError("The stack has started already. Call start() before anything else.")
        stack = LocalStack(start_at=_time(at), execute=execute, on_log=self._log, stage=self._stage)
        self._started = self._closing.enter_context(stack)

    @property
    def now(self) -> datetime:
        return self._stack.clock.now()

    def client(self, service: str) -> Any:
        """A boto3 client for the mock AWS that tasks reach."""
        return self._stack.runtime.client(service)

    def set_variable(self, key: str, value: object) -> None:
        """What is not text is stored as JSON."""
        self._secrets.put("variable", key, value if isinstance(value, str) else as_storable_json(value))

    def set_connection(self, conn_id: str, uri_or_fields: str | Mapping[str, Any]) -> None:
        """Give a URI, or fields such as `{"conn_type": "http", "host": "example.com"}`."""
        given = uri_or_fields if isinstance(uri_or_fields, str) else dict(uri_or_fields)
        self._secrets.put("connection", conn_id, connection_text(given))

    def set_pool(self, name: str, slots: int) -> None:
        """A pool that DAGs name, and that the test does not set, has no limit."""
        pools.set_pool(self._store, name, slots)

    def publish(self, path: str | os.PathLike[str], scheduled: bool | list[str] = False) -> list[str]:
        """Returns the DAGs' ids. Only the `scheduled` ones, or all if it is True, get runs from the clock."""
        layout = on_stage(find_layout(Path(path)), self._stage)
        checked = check(self._stack.runtime, Path(path), layout=layout)
        if checked.errors or not checked.dags:
            raise StillairError("\n".join(map(str, checked.errors)) or f"{path} has no DAG.")
        dag_ids = sorted(checked.definitions)
        chosen = dag_ids if scheduled is True else scheduled or []
        if unknown := [dag_id for dag_id in chosen if dag_id not in dag_ids]:
            raise NotFoundError(f"No DAG is called {unknown[0]!r}.{suggestion(unknown[0], dag_ids)}")
        self._scheduled = self._scheduled.difference(dag_ids).union(chosen)
        self._publish(checked)
        self.settle()
        return dag_ids

    def trigger(
        self,
        dag_id: str,
        logical_date: Time | None = None,
        conf: dict[str, Any] | None = None,
        *,
        run_after: Time | None = None,
    ) -> DagRun:
        store = self._store
        facts = trigger(store, dag_id, _time(logical_date), conf, run_after=_time(run_after))
        self.settle()
        return read_dag_run(store, dag_id, facts.run_id, self._log.output)

    def send(
        self,
        asset: str,
        partition_key: str | None = None,
        *,
        partition_date: Time | None = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        """Raises if the event is rejected, as one for an unknown asset or with an unusable key is."""
        fields = {
            "partition_key": partition_key,
            "partition_date": _time(partition_date),
            "extra": extra or {},
        }
        event_id = sending.send_event(
            self._store, EventBody.from_fields({"asset": asset, **fields}).to_body()
        )
        self.settle()
        event = history.show_event(self._store, event_id)
        refusals = [f"{each.dag_id}: {each.reason}" for each in event.consumers if each.outcome == "rejected"]
        if event.status == "rejected" or refusals:
            raise StillairError(f"The event was rejected. {' '.join(refusals) or event.reason}")

    def answer(
        self,
        run: DagRun,
        task_id: str,
        *options: str,
        params: dict[str, Any] | None = None,
        map_index: int = UNMAPPED,
        user: str | None = None,
    ) -> DagRun:
        """Answer a task's request for input, and return its run as it then is."""
        fields = {"chosen_options": options, "params_input": params or {}, "user": user}
        request = read_request(self._store, run.dag_id, run.run_id, task_id, map_index)
        GivenAnswer.for_task(run.dag_id, task_id, fields).give(self._store, request)
        self.settle()
        return read_dag_run(self._store, run.dag_id, run.run_id, self._log.output)

    def awaiting_input(self, dag_id: str | None = None) -> list[RequestView]:
        """The requests that wait for an answer, oldest first."""
        return list(map(view_of, waiting_requests(self._store, dag_id)))

    def advance(self, to: Time | timedelta) -> None:
        """Move the clock to a time, or by a timedelta, through each tick on the way."""
        until = self.now + to if isinstance(to, timedelta) else parse_time(to)
        self._set_schedules(until)
        Settler(self._stack, self._store, People(until=until)).settle(with_future_ticks=True)
        self._stack.clock.jump_to(until)
        if self._watchers and self._watchers.exist:
            self.settle()

    def settle(self) -> None:
        """Call this after a change from outside, such as a message sent with `client`."""
        settler = Settler(self._stack, self._store, self._people())
        settler.settle()
        for warning in self._watchers.drain(settler.settle) if self._watchers else ():
            print(f"warning: {warning}", file=sys.stderr)

    def runs(self, dag_id: str) -> list[DagRun]:
        """The DAG's runs, oldest first."""
        store = self._store
        found = store.db.records(Run, Kind.RUN, read_head(store, dag_id).dag_id)
        ordered = sorted((run.facts.run_after, run.facts.run_id) for run in found)
        return [read_dag_run(store, dag_id, run_id, self._log.output) for _, run_id in ordered]

    def waiting(self, dag_id: str) -> dict[str | None, dict[str, list[str]]]:
        """By partition key, then by asset, the keys that are missing. An empty list is any one event."""
        read_head(self._store, dag_id)
        found = waiting_partitions(self._store)
        return {each.partition_key: each.missing for each in found if each.dag_id == dag_id}

    @property
    def _stack(self) -> LocalStack:
        """The stack starts on first use, so that tasks see the environment variables that a test has set."""
        if self._started is None:
            self.start()
        assert self._started
        return self._started

    @cached_property
    def _stage(self) -> Stage | None:
        return project_stage(self._near or Path.cwd())

    @cached_property
    def _store(self) -> Store:
        return Store(self._stack.runtime)

    @property
    def _secrets(self) -> AwsBackend:
        return AwsBackend(self._stack.runtime.settings.secrets_prefix, self.client)

    def _people(self) -> People:
        """No request times out before the test has had its turn to answer."""
        return People(until=self.now)

    def _publish(self, checked: Checked, source: str | None = None) -> None:
        for pool in sorted({task.pool for dag in checked.dags for task in dag.serialized.tasks}):
            if not read_gate(self._store.db, pool_gate(pool)).exists:
                self.set_pool(pool, pools.UNLIMITED)
        with self._stack.paused():
            publication = publish_locally(self._stack, checked, Options(source, force_unpaused=True))
            self._set_schedules(self.now)
            self._watchers = Watchers(self._store)
        for warning in publication.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        if refusals := [problem for problem in publication.errors if problem not in checked.errors]:
            raise StillairError("\n".join(map(str, refusals)))

    def _set_schedules(self, horizon: datetime) -> None:
        """Let the chosen DAGs' schedules run up to `horizon` and no further, so that settling ends."""
        store = self._store

        def move(dag_id: str) -> None:
            head = read_head(store, dag_id)
            is_on = dag_id in self._scheduled and head.takes_new_runs
            head.horizon, head.due_at = horizon, self.now if is_on else None
            store.db.commit(head.save())
            store.queues.wake([Wake(key=head.key)] * is_on)

        for head in all_heads(store):
            if head.due_at or head.dag_id in self._scheduled:
                store.db.until_won(partial(move, head.dag_id))


class PrintedLog:
    """A stack's `on_log` that prints each record as it comes. pytest shows that for a test that fails."""

    def __init__(self) -> None:
        # The lines that tasks printed, by DAG id, run id and instance name.
        self.output: dict[tuple[str, str, str], list[str]] = defaultdict(list)

    def keep(self, record: Record) -> None:
        subject = record.get("dag_id", ""), record.get("run_id", ""), _instance_in(record)
        self.output[subject] += record["output"].split("\n")

    def __call__(self, record: Record) -> None:
        subject = ".".join(filter(None, (record.get("dag_id"), _instance_in(record))))
        if record.get("action") == "task_output" and "watcher" in record:
            print(record["watcher"], "|", record["output"], file=sys.stderr)
        elif record.get("action") == "task_output":
            self.keep(record)
            for line in record["output"].split("\n"):
                print(subject, "|", line, file=sys.stderr)
        elif record.get("action") in ("task_finished", "run_finished"):
            print(subject, record["state"], record.get("error") or "", file=sys.stderr)
        elif record.get("level") not in ("INFO", "DEBUG"):
            details = (record.get(part) for part in ("message", "reason", "exception"))
            print(subject, *filter(None, details), file=sys.stderr)


def _instance_in(record: Record) -> str:
    return instance_name(record.get("task_id") or "", record.get("map_index", UNMAPPED))


def _time(given: Time | None) -> datetime | None:
    return None if given is None else parse_time(given)
