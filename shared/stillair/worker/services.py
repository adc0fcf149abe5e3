"""Answering what task code asks of the stack. `TaskServices` says what each method means."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from itertools import islice
from typing import Any

from pydantic import JsonValue, validate_call

from stillair import limits
from stillair.actions.runs import amend, create_run
from stillair.documents import Payload
from stillair.engine import xcom_lines
from stillair.engine.human_input import Exchange, InputQuestion
from stillair.engine.instances import instance_name
from stillair.engine.loops import depth_after
from stillair.engine.planning import requested_run
from stillair.engine.states import RunType
from stillair.engine.tries import RunReceipt, RunRequest
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.events.assets import AssetEvent, AssetSelector, SerializedAsset
from stillair.records.assets import AssetDirectory, past_events
from stillair.records.dags import DagHead, dag_key
from stillair.records.history import instances_among, jobs_of_task
from stillair.records.jobs import Job, task_key
from stillair.records.messages import TaskOrder
from stillair.records.runs import CLEAR_ALL, Amendment, run_key
from stillair.records.sources import version_in_force
from stillair.store import human_input
from stillair.store.asset_states import read_state, write_state
from stillair.store.stack import Store
from stillair.worker.containers.services import TaskContainers
from stillair.worker.lookups import StackLookups
from stillair.worker.protocol import Call, Reply
from stillair.worker.pushed import Pushed


class Services:
    """What every job that runs user code can ask."""

    def __init__(self, store: Store, job: Job, is_task: bool) -> None:
        self._store = store
        self._job = job
        self.pushed = Pushed(store, job, is_task)

    def reply_to(self, call: Call, attached: list[bytes]) -> Reply:
        try:
            value = _checked(getattr(type(self), call.method))(
                self, *call.arguments, *attached, **call.keywords
            )
        except StillairError as error:
            return Reply(error=limits.shorten(str(error)))
        except Exception as error:
            return Reply(error=limits.shorten(f"Asking the stack failed ({call.method}): {error}"))
        return value if isinstance(value, Reply) else Reply(value=value)

    def asset_state(self, asset: str, key: str) -> JsonValue:
        return read_state(self._store, asset, key)

    def set_asset_state(self, asset: str, key: str | None, value: JsonValue) -> None:
        write_state(self._store, asset, key, value)


class StackServices(Services, StackLookups, TaskContainers):
    def __init__(self, store: Store, order: TaskOrder, job: Job) -> None:
        super().__init__(store, job, is_task=order.callback is None)
        self._order = order

    def push_xcom(self, key: str, text: bytes) -> None:
        self.pushed.push(key, text)

    def take_earlier_xcoms(self) -> Reply:
        return Reply(attached=self.pushed.take_earlier())

    def pushed_xcom(self, key: str) -> Reply:
        return Reply(attached=[self.pushed.xcoms.get(key, b"")])

    def task_state(self, key: str) -> JsonValue:
        return self.pushed.state.get(key)

    def set_task_state(self, key: str | None, entry: JsonValue) -> None:
        self.pushed.set_state(key, entry)

    def outputs(self, dag_id: str, run_id: str, instances: list[str]) -> dict[str, Payload]:
        keys = (task_key(dag_id, run_id, name) for name in instances)
        found = self._store.db.read(key for key in keys if key != self._job.key)
        return self._outputs_of(Job.found_in(found, key) for key in sorted(found))

    def mapped_outputs(self, dag_id: str, run_id: str, task_id: str) -> dict[str, Payload]:
        run = run_key(dag_id, run_id)
        jobs = jobs_of_task(self._store, run, task_id)
        return self._outputs_of(instances_among(jobs, run, task_id, is_mapped=True))

    def nth_output(self, task_id: str, position: int) -> Payload | None:
        run = self._order.run
        key = partial(task_key, run.dag_id, run.run_id)
        keys = [key(task_id), key(instance_name(task_id, position))]
        found = self._store.db.read(keys)
        whole, instance = (Job.found_in(found, each) for each in keys)
        if whole.with_values == whole.size:
            return instance.result.output
        # Some instances have no result, so positions are not indexes.
        if (gaps := whole.gaps) and gaps.generation == self._order.generation:
            wanted = key(instance_name(task_id, gaps.index_of(position)))
            return Job.found_in(
                found if wanted in keys else self._store.db.read([wanted]), wanted
            ).result.output
        jobs = jobs_of_task(self._store, run_key(run.dag_id, run.run_id), task_id).values()
        return next(
            islice((job for job in jobs if job.result.has_value), position, None), whole
        ).result.output

    def prior_output(self, dag_id: str, instance: str, key: str) -> Payload | None:
        own, blobs = self._order.run, self._store.blobs
        pages = self._earlier(dag_id, own.logical_date, f"the XCom {key!r} of {instance}", is_included=True)
        for runs in pages if own.logical_date else [self._runs(dag_id, [own.run_id])]:
            keys = [task_key(dag_id, run.facts.run_id, instance) for run in runs]
            found = self._store.db.read(each for each in keys if each != self._job.key)
            for run, each in zip(runs, keys, strict=True):
                kept = run.remains and run.remains.xcom_keys
                if kept and key in blobs.value(kept).get(instance, ()):
                    raise NotFoundError(
                        f"The last run to push the XCom {key!r} of {instance}, {run.facts.run_id}, has "
                        "expired. Clear that run, keep the value in a Variable, or raise RunRetentionDays."
                    )
                if (output := Job.found_in(found, each).result.output) and blobs.xcom(output, key):
                    return output
        return None

    def read_xcoms(self, blobs: list[str], key: str) -> Reply:
        read = [partial(self._store.blobs.xcom, Payload(blob=name), key) for name in blobs]
        return Reply(attached=self._store.runtime.parallel(read))

    def xcom_keys(self, output: Payload | None) -> list[str]:
        return list(xcom_lines.split(self._store.blobs.content(output)) if output else self.pushed.xcoms)

    def past_events(
        self,
        selector: AssetSelector,
        after: datetime | None,
        before: datetime | None,
        ascending: bool,
        limit: int | None,
        partition_key: str | None = None,
    ) -> list[AssetEvent]:
        return past_events(self._store, selector, after, before, ascending, limit, partition_key)

    def find_asset(self, selector: AssetSelector) -> SerializedAsset | None:
        return AssetDirectory(self._store).find(selector)

    def trigger_run(self, request: RunRequest) -> RunReceipt:
        store, job = self._store, self._job
        # The new run may pull this task's XComs.
        self.pushed.share()
        head = store.db.get(DagHead, dag_key(request.dag_id))
        if head is None:
            raise NotFoundError(f"No DAG called {request.dag_id!r} is published, so it cannot be triggered.")
        this_try = job.tries(store.runtime.now())[-1]
        token = f"{job.key}{this_try.number}{request.to_json()}"
        dag = store.dag(head.version.dag_hash)
        facts = requested_run(dag, request, RunType.OPERATOR_TRIGGERED, token, this_try.started_at)
        depth = depth_after(self._order.depth, self._order.run_started_at, store.runtime.now())
        other = create_run(store, head, facts, request.conf, depth, is_id_given=bool(request.run_id))
        if other is None:
            return RunReceipt(run_id=facts.run_id)
        if request.reset:
            again = Amendment(others=CLEAR_ALL, version=version_in_force(store, head), depth=depth)
            amend(store, run_key(head.dag_id, other), again)
        return RunReceipt(run_id=other, is_conflict=not request.reset)

    def ask_for_input(self, question: InputQuestion) -> None:
        """Task code can ask, and read the answer, but can never give one."""
        store = self._store
        if (size := len(question.to_json().encode())) > limits.INPUT_REQUEST_BYTES:
            raise LimitError(
                f"The request for input is {size:,} bytes; the limit is {limits.INPUT_REQUEST_BYTES:,}. "
                "Put the rest in S3, and link to it from the body."
            )
        job = self._own_job()
        # This is a transaction, since a plain update that was sent twice would erase a new answer.
        store.db.transact(human_input.ask_if_running(store.blobs, job, question, store.runtime.now()))

    def set_input_timeout(self, at: datetime) -> None:
        self._store.db.commit(human_input.set_timeout_if_running(self._own_job(), at))

    def input_exchange(self) -> Exchange | None:
        return self._store.db.until_won(self._settled_exchange)

    def _settled_exchange(self) -> Exchange | None:
        """A timeout is stored as an answer is, so only one of the two can count."""
        store, job = self._store, self._own_job()
        exchange = human_input.exchange_of(store.blobs, job)
        if exchange is None or exchange.try_number != job.try_number:
            return None
        if not exchange.answer and exchange.timeout_at and exchange.timeout_at <= store.runtime.now():
            exchange.answer = exchange.question.answer_at_timeout(exchange.timeout_at)
            store.db.commit(human_input.answer_if_first(store.blobs, job, exchange.answer))
        return exchange

    def _own_job(self) -> Job:
        """Read the stored request and answer, but keep this attempt, so that a late worker writes nothing."""
        stored = human_input.read_job(self._store, self._job.key)
        return replace(self._job, stored_request=stored.stored_request, stored_answer=stored.stored_answer)

    def _outputs_of(self, jobs: Iterable[Job]) -> dict[str, Payload]:
        """This job is left out, since the output in its item is an earlier try's."""
        others = (job for job in jobs if job.key != self._job.key)
        return {job.key.name: output for job in others if (output := job.result.output)}


@cache
def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method so that it takes its arguments as JSON gives them."""
    checked: Callable[..., Any] = validate_call(method)
    return checked
