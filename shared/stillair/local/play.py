"""What `stillair run` does on its stack: publish, settle, make each trigger, send each event, report."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ValidationError

from stillair import exact_json, limits, names
from stillair.actions.installing import PAUSE_NEW_SCHEDULES_TAG
from stillair.engine.params import check_conf
from stillair.engine.states import RunState
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.events.bodies import Given, GivenObject, GivenTime, explain
from stillair.folders.reports import Problem
from stillair.local.answering import GivenAnswer, People
from stillair.local.settle import Settler, Watchers
from stillair.local.stack import LocalStack
from stillair.operations.events.history import RejectedView, rejected_events
from stillair.operations.events.lineage import ignored_assets
from stillair.operations.events.sending import send_event
from stillair.operations.partitions.by_hand import Rerun, plan_refresh
from stillair.operations.partitions.waiting import WaitingView, waiting_partitions
from stillair.operations.publishing.checking import Checked
from stillair.operations.publishing.publishing import Memory, Options, Publication, publish
from stillair.operations.runs.human_input import Request, waiting_requests
from stillair.operations.runs.triggering import trigger
from stillair.operations.runs.views import RunDetail, every_run
from stillair.operations.stack.pools import set_parallelism, set_pool
from stillair.operations.wording import suggestion
from stillair.records.keys import Kind
from stillair.store.stack import Store

EXPECTED_INPUT = (
    'Expected {"trigger": [{"dag_id", "logical_date", "conf"}], "events": [{"asset", ...}], '
    '"answers": [{"task_id", "chosen_options", "params_input"}]}.'
)
# When an item of these kinds is stuck, so is a run, and the run has the better explanation.
WAITING_ON_RUNS = (Kind.RUN, Kind.GATE, Kind.WAITER, Kind.DAG, Kind.PARTITION)
SQS_MESSAGE_BYTES = 1024 * 1024

_NullIsEmpty = BeforeValidator(lambda value: [] if value is None else value)


class Trigger(Given):
    dag_id: str
    logical_date: GivenTime | None = None
    conf: GivenObject = {}


class Script(Given):
    """The input file. Its events are sent as they are, so the scheduler is the one to judge them."""

    trigger: Annotated[list[Trigger], _NullIsEmpty] = []
    events: Annotated[list[Any], _NullIsEmpty] = []
    answers: Annotated[list[GivenAnswer], _NullIsEmpty] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            content = file.read(limits.INPUT_BYTES + 1)
        if len(content) > limits.INPUT_BYTES:
            raise LimitError(f"{path} is over {limits.INPUT_BYTES // 2**20} MB. Split it.")
        try:
            return cls.model_validate(exact_json.read_whole(f"file {path}", content))
        except exact_json.InexactJsonError:
            raise
        except ValidationError as error:
            raise StillairError(f"{path}: {explain(error)} {EXPECTED_INPUT}") from None
        except UnicodeDecodeError as error:
            raise StillairError(
                f"{path} is not Unicode text (byte {error.start}). Save it as UTF-8."
            ) from None
        except (ValueError, RecursionError) as error:
            raise StillairError(f"{path} is not JSON: {error}. {EXPECTED_INPUT}") from None

    @property
    def bodies(self) -> list[str]:
        return [json.dumps(event, separators=(",", ":")) for event in self.events]

    def check_against(self, checked: Checked) -> None:
        """Refuse, before anything has run, what could not be carried out."""
        for request in self.trigger:
            if request.dag_id not in checked.definitions:
                raise NotFoundError(
                    f"The input triggers {request.dag_id!r}, which is not among the DAGs that loaded."
                    + suggestion(request.dag_id, checked.definitions)
                )
            exact_json.checked("conf", request.conf, limits.CONF_BYTES)
            check_conf(checked.definitions[request.dag_id][0].serialized.params, request.conf)
        for number, body in enumerate(self.bodies, 1):
            if len(body) > SQS_MESSAGE_BYTES:
                raise LimitError(
                    f"Event {number} is {len(body):,} bytes, more than SQS takes. Put its data in S3."
                )


@dataclass
class Outcome:
    runs: list[RunDetail]
    waiting: list[WaitingView]
    rejected: list[RejectedView]
    unanswered: list[Request]
    # The stale partitions that a refresh would run again.
    stale: list[Rerun]
    # DAGs that loaded and could not be published.
    refusals: list[Problem]
    # Triggers that were refused, and work that could not finish.
    failures: list[str]
    # The warnings that only publishing, or the events that came, could give.
    warnings: list[Problem]

    @property
    def has_succeeded(self) -> bool:
        return not (self.refusals or self.failures) and all(
            run.state is RunState.SUCCESS for run in self.runs
        )


def set_limits(stack: LocalStack, pools: dict[str, int], parallelism: int | None) -> None:
    store = Store(stack.runtime)
    for name, slots in pools.items():
        set_pool(store, name, slots)
    if parallelism is not None:
        set_parallelism(store, parallelism)


def pause_new_schedules(stack: LocalStack) -> None:
    """Start each new DAG that has a schedule paused, whether a save, a new parse or the API brings it."""
    queue = stack.runtime.settings.queue_url(names.EVENTS_QUEUE)
    stack.runtime.client("sqs").tag_queue(QueueUrl=queue, Tags={PAUSE_NEW_SCHEDULES_TAG: "true"})


def publish_locally(
    stack: LocalStack, checked: Checked, options: Options, memory: Memory | None = None
) -> Publication:
    """The local stack makes whichever queues and buckets the DAGs name."""
    checked.route(stack.routes)
    for queue in sorted({task.queue for dag in checked.dags for task in dag.serialized.tasks}):
        stack.add_queue(queue)
    for bucket in {watcher.bucket for dag in checked.dags for watcher in dag.serialized.watchers}:
        stack.add_bucket(bucket)
    return publish(Store(stack.runtime), checked, options, memory)


def play(
    stack: LocalStack,
    checked: Checked,
    script: Script,
    until: datetime | None,
    on_published: Callable[[], None] | None = None,
) -> Outcome:
    store = Store(stack.runtime)
    options = Options(force_unpaused=True, horizon=until or stack.clock.now())
    with stack.paused():
        publication = publish_locally(stack, checked, options)
        watchers = Watchers(store)
        if on_published:
            on_published()
    refusals = [problem for problem in publication.errors if problem not in checked.errors]
    warnings = [problem for problem in publication.warnings if problem not in checked.warnings]
    if not publication.changes:
        raise StillairError(str(refusals[0]))
    people = People(script.answers)
    settler, failures = Settler(stack, store, people), []
    settler.settle()
    for request in script.trigger:
        try:
            trigger(store, request.dag_id, request.logical_date, request.conf)
        except StillairError as error:
            failures.append(str(error))
        settler.settle()
    for body in script.bodies:
        send_event(store, body)
        settler.settle()
    settler.settle(with_future_ticks=True)
    warnings += watchers.drain(partial(settler.settle, with_future_ticks=True))
    warnings += [each for each in ignored_assets(checked, store) if each not in warnings]
    runs = every_run(store)
    failures += people.refusals
    failures += [_why_unfinished(run) for run in runs if not run.state.is_finished]
    failures += [
        f"The {key.kind.lower()} {key.owner} {key.name} cannot move on. The errors logged above say why."
        for key in settler.stuck
        if key.kind not in WAITING_ON_RUNS
    ]
    failures += [
        f"{len(bodies)} messages of the queue {queue} failed every time. The errors logged above say why."
        for queue, bodies in stack.dead_letters().items()
    ]
    return Outcome(
        runs,
        waiting_partitions(store),
        rejected_events(store),
        waiting_requests(store),
        plan_refresh(store),
        refusals,
        failures,
        warnings,
    )


def _why_unfinished(run: RunDetail) -> str:
    unfinished = [task for task in run.tasks if not (task.state and task.state.is_finished)]
    # A task with no state comes last: it mostly waits for another, but may wait for the run before.
    held = (
        f"{task.task_id}: {task.reason}"
        for task in sorted(unfinished, key=lambda task: not task.state)
        if task.reason
    )
    return f"The run {run.dag_id} {run.run_id} cannot move on. {next(held, run.reason or '')}".strip()
