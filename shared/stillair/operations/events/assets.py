"""The assets that published DAGs name, and which of them have events waiting at a DAG."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from stillair.engine.serialized import SerializedDag
from stillair.events.assets import SerializedAsset
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import all_heads
from stillair.operations.events.lineage import lineage_of
from stillair.records.dags import DagHead, PublishedVersion, version_key
from stillair.records.partitions import Partition, partition_key_of
from stillair.store.stack import Store


class TaskName(NamedTuple):
    dag_id: str
    task_id: str


@dataclass
class KnownAsset:
    form: SerializedAsset
    scheduled: list[str] = field(default_factory=list)
    outlets: list[TaskName] = field(default_factory=list)
    inlets: list[TaskName] = field(default_factory=list)
    # By the address that is watched: a DAG that declares the watcher.
    watchers: dict[str, str] = field(default_factory=dict)
    # The DAGs that give it a watcher with a trigger.
    watched_in: list[str] = field(default_factory=list)

    @property
    def dag_ids(self) -> set[str]:
        return {*self.scheduled, *(task.dag_id for task in (*self.outlets, *self.inlets))}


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
    heads = {head.dag_id: head for head in all_heads(store) if not head.is_retired}
    return Catalogue(*cached_from_dags(store, "assets", list(heads.values()), _assets_and_aliases), heads)


def _assets_and_aliases(forms: list[SerializedDag]) -> tuple[list[KnownAsset], list[str]]:
    lineage = lineage_of(forms)
    defined = {each.name: each for form in reversed(forms) for each in _defined_in(form)}
    assets = {
        node.id: KnownAsset(
            defined.get(node.name) or SerializedAsset(name=node.name, uri=node.uri or node.name)
        )
        for node in lineage.nodes
        if node.kind == "asset"
    }
    names = {node.id: node.name for node in lineage.nodes}
    for edge in lineage.edges:
        if edge.kind == "outlet" and edge.target in assets:
            assets[edge.target].outlets += [TaskName(names[edge.source], task) for task in edge.tasks]
        elif edge.kind == "inlet" and edge.source in assets:
            assets[edge.source].inlets += [TaskName(names[edge.target], task) for task in edge.tasks]
        elif edge.kind == "schedule" and edge.source in assets:
            assets[edge.source].scheduled.append(names[edge.target])
    watchers: dict[str, dict[str, str]] = defaultdict(dict)
    watched_in: dict[str, list[str]] = defaultdict(list)
    for form in forms:
        for name in {each.asset for each in form.trigger_watchers}:
            watched_in[name].append(form.dag_id)
        for watcher in form.watchers:
            watchers[watcher.asset].setdefault(watcher.address, form.dag_id)
    for asset in assets.values():
        asset.watchers, asset.watched_in = watchers[asset.form.name], watched_in[asset.form.name]
    aliases = [node.name for node in lineage.nodes if node.kind == "alias"]
    return list(assets.values()), aliases


def publication_times(store: Store, heads: Collection[DagHead]) -> dict[str, Published]:
    """By DAG id. One that has been deleted meanwhile is left out."""
    keys = [version_key(head.dag_id, number) for head in heads for number in {1, head.version.number}]
    times = defaultdict(list)
    for version in store.db.get_all(PublishedVersion, keys):
        times[version.dag_id].append(version.published_at)
    return {dag_id: Published(min(each), max(each)) for dag_id, each in times.items()}


def queued_assets(store: Store, dag_ids: Sequence[str]) -> list[QueuedAsset]:
    """Only at consumers that are not partitioned, as in Airflow."""
    partitions = store.db.get_all(Partition, [partition_key_of(dag_id, None) for dag_id in dag_ids])
    return [
        QueuedAsset(each.dag_id, asset, each.collection.opened_at)
        for each in partitions
        if each.collection.opened_at
        for asset in sorted({count.asset for count in each.collection.inputs.values()})
    ]


def _defined_in(dag: SerializedDag) -> list[SerializedAsset]:
    selectors = [*(dag.assets.condition.selectors() if dag.assets else ())]
    selectors += (each for task in dag.tasks for each in (*task.outlets, *task.inlets))
    return [selector.asset for selector in selectors if selector.asset]
