"""Where events go at one consumer: to which downstream keys, or why to none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from stillair import partitions
from stillair.actions.evaluating import evaluate
from stillair.documents import Payload
from stillair.engine.partitions.collecting import inputs_fed_by
from stillair.engine.partitions.evaluation import Answer, Answers, Question, answer
from stillair.engine.serialized import SerializedDag
from stillair.events.assets import AssetEvent
from stillair.partitions import Anchor, Placement
from stillair.records.dags import DagHead
from stillair.records.keys import Key
from stillair.records.messages import EvaluationOrder
from stillair.store.stack import Store


@dataclass(frozen=True)
class Consumer:
    head: DagHead
    dag: SerializedDag


@dataclass
class Route:
    """One event at one consumer."""

    event: AssetEvent
    # The event as it is stored, to be copied into arrivals.
    content: Payload
    inputs: list[str] = field(default_factory=list)
    answer: Answer = field(default_factory=Answer)
    # How a refusal in the answer is recorded.
    refused_as: Literal["rejected", "missed", "ignored"] = "rejected"

    @classmethod
    def of(cls, store: Store, content: Payload) -> "Route":
        return cls(store.blobs.document(AssetEvent, content), content)

    def refuse(self, outcome: Literal["missed", "ignored"], reason: str) -> None:
        self.refused_as, self.answer = outcome, Answer(refusal=reason)


def find_routes(
    store: Store, consumer: Consumer, routes: Sequence[Route], asker: Key | None, is_live: bool
) -> bool:
    """Fill the routes in. False means that a worker is evaluating, and will wake `asker` when it has.

    With no `asker`, none is asked.
    """
    for_worker: list[tuple[Route, Question]] = []
    for route in routes:
        event, schedule = route.event, consumer.dag.assets
        route.inputs = inputs_fed_by(schedule.condition, event) if schedule else []
        mapper = schedule.mapper_for(event.asset.name, event.asset.uri) if schedule else None
        if consumer.head.is_retired or not route.inputs:
            route.refuse("ignored", "The DAG is no longer scheduled on this asset.")
        elif mapper is None and event.partition_key is not None:
            route.refuse("ignored", "The event has a partition key, and the DAG is not partitioned.")
        elif mapper is not None and event.partition_key is None:
            route.refuse("ignored", "The DAG is partitioned, and the event has no partition key.")
        elif is_live and consumer.head.is_paused:
            route.refuse("missed", "The DAG was paused.")
        elif mapper is None or event.partition_key is None:
            route.answer = Answer(placements=[Placement(key="", needed=1, anchor=Anchor())])
        else:
            asset = event.asset
            question = Question(
                name=asset.name, uri=asset.uri, key=event.partition_key, date=event.partition_date
            )
            if partitions.holds_user_code(mapper):
                for_worker.append((route, question))
            else:
                identity = ("mapper", consumer.head.version.dag_hash, asset.name, asset.uri)
                route.answer = answer(
                    store.runtime.cached(identity, partial(partitions.from_form, mapper)), question
                )
    if not for_worker:
        return True
    if asker is None:
        return False
    answers = _ask_worker(store, consumer.head, [question for _, question in for_worker], asker)
    for (route, _), found in zip(for_worker, answers or [], strict=False):
        route.answer = found
    return answers is not None


def _ask_worker(store: Store, head: DagHead, questions: list[Question], asker: Key) -> list[Answer] | None:
    order = EvaluationOrder(kind="evaluate", dag_id=head.dag_id, questions=questions, asker=asker)
    job = evaluate(store, head.version, order)
    if not job.state.is_finished:
        return None
    if job.result.output:
        return store.blobs.document(Answers, job.result.output).answers
    return [Answer(refusal=f"The DAG's own mapper gave no answer. {job.result.tries[-1].error}")] * len(
        questions
    )
