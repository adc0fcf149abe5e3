"""The DAG or asset whose partitions a person asks about, and what its keys look like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import Literal

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.partitions.key_shapes import (
    KeyShape,
    first_that_fits,
    shapes_read_by,
    shapes_suggested_by,
    shapes_written_by,
)
from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.events.assets import AssetSelector, SerializedAsset
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import all_heads
from stillair.operations.wording import suggestion
from stillair.records.assets import AssetDirectory
from stillair.records.dags import AssetLink, DagHead, dag_key, link_owner
from stillair.records.keys import Kind
from stillair.store.stack import Store

SubjectKind = Literal["dag", "asset"]


@dataclass(frozen=True)
class Subject:
    kind: SubjectKind
    name: str
    # The DAGs whose partitions have the subject's keys: the DAG itself, or an asset's producers.
    producers: list[SerializedDag]
    # The assets whose events have those keys: the asset itself, or the outlets of a DAG whose tasks set keys.
    assets: list[SerializedAsset] = field(default_factory=list)
    # An asset's partitioned consumers.
    consumers: list[SerializedDag] = field(default_factory=list)
    # The subject is a DAG, and an asset has the same name.
    has_namesake: bool = False
    is_paused: bool = False


def find_subject(store: Store, name: str, kind: SubjectKind | None = None) -> Subject:
    """Where a DAG and an asset share the name, the DAG is meant, unless it has no partitions."""
    limits.check_id("name", name)
    head = None if kind == "asset" else store.db.get(DagHead, dag_key(name))
    asset = None if kind == "dag" else AssetDirectory(store).find(AssetSelector(name=name))
    dag = head and store.dag(head.version.dag_hash)
    if head and dag and (asset is None or is_partitioned(dag)):
        outlets = _assets(store, _outlets(dag)) if dag.partitioned_at_runtime else []
        return Subject("dag", name, [dag], outlets, has_namesake=asset is not None, is_paused=head.is_paused)
    if asset:
        return asset_subject(store, asset)
    what = {"dag": "DAG", "asset": "asset", None: "DAG or asset"}[kind]
    raise NotFoundError(f"No {what} called {name!r} is published.{suggestion(name, _names(store, kind))}")


def asset_subject(store: Store, asset: SerializedAsset) -> Subject:
    owners = dict.fromkeys(map(link_owner, (asset.name, asset.uri)))
    dag_ids = {link.dag_id for owner in owners for link in store.db.records(AssetLink, Kind.LINK, owner)}
    heads = store.db.get_all(DagHead, list(map(dag_key, sorted(dag_ids))))
    dags: list[SerializedDag] = cached_from_dags(store, "dags", heads, list)

    def is_among(selectors: Iterator[AssetSelector]) -> bool:
        return any(selector.selects(asset.name, asset.uri, []) for selector in selectors)

    producers = [dag for dag in dags if is_partitioned(dag) and is_among(_outlets(dag))]
    consumers = [dag for dag in dags if is_partitioned(dag) and is_among(_inputs(dag))]
    return Subject("asset", asset.name, producers, [asset], consumers)


def is_partitioned(dag: SerializedDag) -> bool:
    """A custom timetable counts, since it may give its runs keys."""
    has_keyed_ticks = dag.timetable is not None and dag.timetable["kind"] in ("cron_partition", "own")
    return has_keyed_ticks or dag.partitioned_at_runtime or bool(dag.assets and dag.assets.is_partitioned)


def mapper_of(dag: SerializedDag, asset: SerializedAsset) -> JsonObject | None:
    return dag.assets.mapper_for(asset.name, asset.uri) if dag.assets else None


def shape_of(store: Store, subject: Subject, keys: Sequence[str]) -> KeyShape | None:
    """The first key shape that fits these keys: the subject's own, then its neighbours', then a guess."""
    declared = first_that_fits(_declared_shapes(store, subject, keys, set()), keys)
    return declared or first_that_fits(shapes_suggested_by(keys, _upstream_zone(store, subject)), keys)


def _upstream_zone(store: Store, subject: Subject) -> tzinfo:
    """A custom mapper names no zone, and most likely keeps the zone of the DAG's first input."""
    inputs = _assets(store, islice(chain(*map(_inputs, subject.producers)), 1))
    shapes = (
        each for asset in inputs for each in _declared_shapes(store, asset_subject(store, asset), [], set())
    )
    return next((shape.timeline.zone for shape in shapes), UTC)


def _declared_shapes(
    store: Store, subject: Subject, keys: Sequence[str], visited: set[str]
) -> Iterator[KeyShape]:
    for dag in subject.producers:
        yield from shapes_written_by(dag, store.runtime.now())
    for dag in subject.consumers:
        if mapper := mapper_of(dag, subject.assets[0]):
            yield from shapes_read_by(mapper, keys)
    kept = (asset for dag in subject.producers for asset in _inputs_with_same_keys(store, dag))
    for asset in chain(subject.assets if subject.kind == "dag" else (), kept):
        if asset.name not in visited:
            visited.add(asset.name)
            yield from _declared_shapes(store, asset_subject(store, asset), keys, visited)


def _inputs_with_same_keys(store: Store, dag: SerializedDag) -> Iterator[SerializedAsset]:
    for asset in _assets(store, _inputs(dag)):
        if (mapper := mapper_of(dag, asset)) and mapper["kind"] == "IdentityMapper":
            yield asset


def _inputs(dag: SerializedDag) -> Iterator[AssetSelector]:
    return dag.assets.condition.selectors() if dag.assets and dag.assets.is_partitioned else iter(())


def _outlets(dag: SerializedDag) -> Iterator[AssetSelector]:
    return (selector for task in dag.tasks for selector in task.outlets)


def _assets(store: Store, selectors: Iterator[AssetSelector]) -> list[SerializedAsset]:
    return list({each.name: each for each in map(AssetDirectory(store).find, selectors) if each}.values())


def _names(store: Store, kind: SubjectKind | None) -> set[str]:
    heads = all_heads(store)
    names = set() if kind == "asset" else {head.dag_id for head in heads}
    return names if kind == "dag" else names | cached_from_dags(store, "asset names", heads, _asset_names)


def _asset_names(dags: list[SerializedDag]) -> set[str]:
    inputs = (each for dag in dags if dag.assets for each in dag.assets.condition.selectors())
    return {each.label for each in chain(inputs, *map(_outlets, dags)) if not each.alias}
