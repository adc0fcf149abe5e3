"""The assets that published DAGs name, and which of them have events waiting at a DAG."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from stillair.engine.serialized import SerializedDag
from stillair.events.assets import SerializedAsset
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import live_heads
from stillair.operations.events.lineage import Edge, defined_assets, lineage_of
from stillair.records.dags import DagHead, PublishedVersion, version_key
from stillair.records.partitions import Partition, partition_key_of
from stillair.store.stack import Store


class TaskName(NamedTuple):
    dag_id: str
    task_id: str


@dataclass
class KnownAsset:
    serialized: SerializedAsset
    scheduled: list[str] = field(default_factory=list)
    outlets: list[TaskName] = field(default_factory=list)
    inlets: list[TaskName] = field(default_factory=list)
    # For each S3 address that is watched, one DAG that declares the watcher.
    watchers: dict[str, str] = field(default_factory=dict)
    # The DAGs that give the asset a watcher with a trigger.
    watched_in: list[str] = field(default_factory=list)

    @property
    def dag_ids(self) -> set[str]:
        return {*self.scheduled, *(task.dag_id for task in (*self.outlets, *self.inlets))}

    def link(self, dag_id: str, edge: Edge) -> None:
        if edge.kind == "schedule":
            self.scheduled.append(dag_id)
        tasks = self.outlets if edge.kind == "outlet" else self.inlets
        tasks += (TaskName(dag_id, task) for task in edge.tasks)


@dataclass(frozen=True)
class Catalogue:
    assets: list[KnownAsset]
    aliases: list[str]
    heads: dict[str, DagHead]


class Published(NamedTuple):
    first: datetime
    last: datetime


class QueuedAsset(NamedTuple):
    dag_id: str
    asset: str
    # When the first of the DAG's waiting events came.
    since: datetime


def catalogue(store: Store) -> Catalogue:
    heads = {head.dag_id: head for head in live_heads(store)}
    return Catalogue(*cached_from_dags(store, "assets", list(heads.values()), _assets_and_aliases), heads)


def _assets_and_aliases(dags: list[SerializedDag]) -> tuple[list[KnownAsset], list[str]]:
    lineage = lineage_of(dags)
    defined = {each.name: each for each in defined_assets(reversed(dags))}
    assets = {
        node.id: KnownAsset(
            defined.get(node.name) or SerializedAsset(name=node.name, uri=node.uri or node.name)
        )
        for node in lineage.nodes
        if node.kind == "asset"
    }
    for edge in lineage.edges:
        node, other = (edge.source, edge.target) if edge.kind == "outlet" else (edge.target, edge.source)
        if asset := assets.get(other):
            asset.link(lineage.names[node], edge)
    for dag in dags:
        _note_watchers(dag, assets)
    return list(assets.values()), [node.name for node in lineage.nodes if node.kind == "alias"]


def _note_watchers(dag: SerializedDag, assets: dict[str, KnownAsset]) -> None:
    for name in {each.asset for each in dag.trigger_watchers}:
        if asset := assets.get(f"asset:{name}"):
            asset.watched_in.append(dag.dag_id)
    for watcher in dag.watchers:
        if asset := assets.get(f"asset:{watcher.asset}"):
            asset.watchers.setdefault(watcher.address, dag.dag_id)


def publication_times(store: Store, heads: Collection[DagHead]) -> dict[str, Published]:
    """Return each DAG's first and last publication by its id, unless it has been deleted meanwhile."""
    keys = [version_key(head.dag_id, number) for head in heads for number in {1, head.version.number}]
    times = defaultdict(list)
    for version in store.db.get_all(PublishedVersion, keys):
        times[version.dag_id].append(version.published_at)
    return {dag_id: Published(min(each), max(each)) for dag_id, each in times.items()}


def queued_assets(store: Store, dag_ids: Sequence[str]) -> list[QueuedAsset]:
    """As in Airflow, only a consumer that is not partitioned has queued assets."""
    partitions = store.db.get_all(Partition, [partition_key_of(dag_id, None) for dag_id in dag_ids])
    return [
        QueuedAsset(each.dag_id, asset, each.collection.opened_at)
        for each in partitions
        if each.collection.opened_at
        for asset in sorted({count.asset for count in each.collection.inputs.values()})
    ]
