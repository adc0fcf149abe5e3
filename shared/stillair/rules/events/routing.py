"""Where events go at one consumer: to which downstream keys, or why to none."""

from collections.abc import Sequence
from typing import Literal

from stillair.engine.partitions.collecting import inputs_fed_by
from stillair.engine.partitions.evaluation import Answer, Question, answer
from stillair.partitions import Anchor, Placement
from stillair.records.deliveries import Consumer, Route

NO_KEYS = "The mapper gave no downstream key for the event."


def fill_in_routes(
    consumer: Consumer, routes: Sequence[Route], is_first_delivery: bool
) -> list[tuple[Route, Question]]:
    """Returns those that only a worker can answer, since the mapper holds user code."""
    schedule, for_worker = consumer.dag.assets, []
    for route in routes:
        event, asset = route.event, route.event.asset
        route.inputs = inputs_fed_by(schedule.condition, event) if schedule else []
        if refusal := _refusal(consumer, route, is_first_delivery):
            route.refused_as, route.answer = refusal[0], Answer(refusal=refusal[1])
        elif schedule is None or event.partition_key is None:
            route.answer = Answer(placements=[Placement(key="", needed=1, anchor=Anchor())])
        else:
            question = Question(
                name=asset.name, uri=asset.uri, key=event.partition_key, date=event.partition_date
            )
            if mapper := schedule.built_in_mapper(asset.name, asset.uri):
                route.answer = answer(mapper, question)
            else:
                for_worker.append((route, question))
    return for_worker


def _refusal(
    consumer: Consumer, route: Route, is_first_delivery: bool
) -> tuple[Literal["missed", "ignored"], str] | None:
    schedule, asset, has_key = consumer.dag.assets, route.event.asset, route.event.partition_key is not None
    if consumer.head.is_retired or not (schedule and route.inputs):
        return "ignored", "The DAG is no longer scheduled on this asset."
    has_mapper = schedule.mapper_for(asset.name, asset.uri) is not None
    if has_key and not has_mapper:
        return "ignored", "The event has a partition key, and the DAG is not partitioned."
    if has_mapper and not has_key:
        return "ignored", "The DAG is partitioned, and the event has no partition key."
    return ("missed", "The DAG was paused.") if is_first_delivery and consumer.head.is_paused else None
