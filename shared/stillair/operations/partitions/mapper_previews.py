"""What a DAG's mappers make of one key, with no stack."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

from stillair import limits, partitions
from stillair.documents import Document, Instant, JsonObject
from stillair.engine.partitions.evaluation import Answer, Question, answer_with_members
from stillair.engine.partitions.periods import date_writer, period_end
from stillair.engine.serialized import AssetSchedule, SerializedDag
from stillair.errors import NotFoundError, StillairError
from stillair.events.assets import SerializedAsset, normalize_uri
from stillair.operations.events.lineage import defined_assets
from stillair.operations.publishing.checking import Checked, FoundDag
from stillair.operations.publishing.layout import Layout
from stillair.operations.wording import suggestion
from stillair.partitions import Anchor, DateVerdict
from stillair.rules.events.routing import NO_KEYS
from stillair.runtime import Runtime
from stillair.worker.parsing import ask_mapper


class DeadlinePreview(Document):
    seconds: float
    action: Literal["alert", "run", "give_up"]
    # Null where the deadline counts from the partition's first event.
    at: Instant | None


class KeyPreview(Document):
    partition_key: str
    date_verdict: DateVerdict
    # These three are null outside a rollup.
    members: list[str] | None
    needed: int | None
    is_member: bool | None
    deadline: DeadlinePreview | None


class AssetPreview(Document):
    asset: str
    mapper: str
    # Why the event would be rejected.
    refusal: str | None
    partitions: list[KeyPreview]


class MapperPreview(Document):
    dag_id: str
    partition_key: str
    condition: str
    assets: list[AssetPreview]


def preview_key(
    runtime: Runtime,
    checked: Checked,
    layout: Layout,
    dag_id: str,
    key: str,
    asset: str | None = None,
    date: datetime | None = None,
) -> MapperPreview:
    """Map the key as an event of the given asset or, with none, of each asset in the DAG's schedule."""
    limits.check_id("partition key", key)
    dag = _find(checked, dag_id)
    schedule = dag.serialized.assets
    if schedule is None or not schedule.is_partitioned:
        raise StillairError(
            f"The DAG {dag_id!r} has no PartitionedAssetTimetable, so it has no mappers. "
            "For the keys of a schedule, see: stillair dags next"
        )
    inputs = _inputs(checked, schedule)
    answers: dict[str, Answer] = {}
    previews = []
    for each in _choose(inputs, asset, dag_id) if asset else inputs:
        mapper = schedule.mapper_for(each.name, each.uri) or {}
        if (identity := json.dumps(mapper, sort_keys=True)) not in answers:
            question = Question(name=each.name, uri=each.uri, key=key, date=date)
            answers[identity] = _ask(runtime, checked, layout, dag, mapper, question)
        found = answers[identity]
        previews.append(
            AssetPreview(
                asset=each.name,
                mapper=partitions.describe(mapper),
                refusal=None if found.placements else found.refusal or NO_KEYS,
                partitions=list(_key_previews(dag.serialized, schedule, each, inputs, found)),
            )
        )
    return MapperPreview(dag_id=dag_id, partition_key=key, condition=str(schedule.condition), assets=previews)


def _find(checked: Checked, dag_id: str) -> FoundDag:
    if dag_id in checked.definitions:
        return checked.definitions[dag_id][0]
    if own := next((each for each in checked.errors if each.dag_id == dag_id), None):
        raise StillairError(f"The DAG {dag_id!r} does not load. {own}")
    broken = next((f" The DAG may be in a file that does not load: {each}" for each in checked.errors), "")
    raise NotFoundError(f"No DAG is called {dag_id!r}.{suggestion(dag_id, checked.definitions)}{broken}")


def _inputs(checked: Checked, schedule: AssetSchedule) -> list[SerializedAsset]:
    """List the schedule's assets. An `Asset.ref` stands for the asset that any of the DAGs defines."""
    defined = defined_assets(dag.serialized for dag in checked.dags)
    found = (
        selector.asset
        or next((each for each in defined if selector.selects(each.name, each.uri, [])), None)
        or SerializedAsset(name=selector.label, uri=selector.label)
        for selector in schedule.condition.selectors()
    )
    return list({each.name: each for each in found}.values())


def _choose(inputs: list[SerializedAsset], label: str, dag_id: str) -> list[SerializedAsset]:
    uri = label
    with suppress(ValueError):  # The label is not a URI.
        uri = normalize_uri(label)
    chosen = [each for each in inputs if each.name == label] or [each for each in inputs if each.uri == uri]
    if not chosen:
        nearest = suggestion(label, [each.name for each in inputs])
        raise NotFoundError(f"{dag_id} is not scheduled on an asset called {label!r}.{nearest}")
    return chosen


def _ask(
    runtime: Runtime, checked: Checked, layout: Layout, dag: FoundDag, mapper: JsonObject, question: Question
) -> Answer:
    if not partitions.holds_user_code(mapper):
        return answer_with_members(partitions.from_serialized(mapper), question)
    with checked.unpacked() as root:
        return ask_mapper(runtime, root, dag.file, dag.dag_id, question, layout.environment)


def _key_previews(
    dag: SerializedDag,
    schedule: AssetSchedule,
    asset: SerializedAsset,
    inputs: list[SerializedAsset],
    found: Answer,
) -> Iterator[KeyPreview]:
    required = (each for each in inputs if each != asset and schedule.condition.requires(each))
    others = {
        each.name: built for each in required if (built := schedule.built_in_mapper(each.name, each.uri))
    }
    for placement in found.placements:
        # No run is made without the other required assets, so their mappers have a say in its date.
        anchors: dict[str, Anchor] = {n: partitions.anchor_of(m, placement.key) for n, m in others.items()}
        verdict = partitions.decide_date({**anchors, asset.name: placement.anchor}, placement.carried)
        is_rollup = placement.size is not None
        yield KeyPreview(
            partition_key=placement.key,
            date_verdict=verdict,
            members=list(found.members[placement.key].values()) if is_rollup else None,
            needed=placement.needed if is_rollup else None,
            is_member=placement.member is not None if is_rollup else None,
            deadline=_deadline(dag, verdict),
        )


def _deadline(dag: SerializedDag, verdict: DateVerdict) -> DeadlinePreview | None:
    if (deadline := dag.partition_deadline) is None:
        return None
    writer, at = date_writer(dag.assets, within_products=True), None
    if writer and verdict.date and (end := period_end(writer, verdict.date)):
        with suppress(OverflowError):
            at = end + timedelta(seconds=deadline.seconds)
    return DeadlinePreview(seconds=deadline.seconds, action=deadline.action, at=at)
