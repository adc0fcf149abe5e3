"""The graph of which DAGs produce, read and are scheduled by which assets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Literal

from stillair import partitions, schedules
from stillair.documents import Document
from stillair.engine.partitions.keying import EVENTS_HEEDED, Keys, keys_emitted, suits, why_ignored
from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.events.assets import AssetSelector, SerializedAsset, normalize_uri
from stillair.folders.reports import Problem
from stillair.operations.dags.serialized import cached_from_dags, read_dags
from stillair.operations.dags.state import live_heads
from stillair.operations.wording import suggestion
from stillair.records.assets import latest_entries
from stillair.records.dags import DagHead, link_owner
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.operations.publishing.checking import Checked, FoundDag

# One graph looks at the latest events of this many assets at most.
MOST_ASSETS_READ = 50


class Node(Document):
    # The id is `KIND:name`.
    id: str
    kind: Literal["dag", "asset", "alias"]
    name: str
    uri: str | None = None
    # Only a DAG that the clock starts has a timetable.
    timetable: str | None = None
    # Null for an asset, and where there is no stack.
    is_paused: bool | None = None
    # The partition keys of a DAG's events.
    emits: Keys = None


class Edge(Document):
    source: str
    target: str
    # An outlet leads from a DAG to an asset, and the others from an asset to a DAG.
    kind: Literal["outlet", "inlet", "schedule"]
    tasks: list[str] = []
    mapper: str | None = None
    # The DAG's whole condition, if it names more than this asset.
    condition: str | None = None
    # Why the asset's events do not start the DAG that is scheduled on it, and how to mend that.
    ignored: str | None = None


class Lineage(Document):
    nodes: list[Node]
    edges: list[Edge]

    def dag(self, dag_id: str) -> Node:
        known = {node.name: node for node in self.nodes if node.kind == "dag"}
        if dag_id not in known:
            raise NotFoundError(f"No DAG is called {dag_id!r}.{suggestion(dag_id, known)}")
        return known[dag_id]

    def asset(self, label: str) -> Node:
        """Find an asset by its name or, failing that, by an alias's name or a URI."""
        nodes = [node for node in self.nodes if node.kind != "dag"]
        known = {node.uri: node for node in nodes if node.uri} | {node.name: node for node in nodes}
        if label not in known:
            with suppress(ValueError):  # The label is not a URI.
                label = normalize_uri(label)
        if label not in known:
            raise NotFoundError(f"No DAG names the asset {label!r}.{suggestion(label, known)}")
        return known[label]

    def around(self, centre: Node, upstream: bool, downstream: bool, depth: int | None) -> Lineage:
        """Keep what leads to the node, or follows from it, within `depth` edges."""
        before = self._reach(centre, [(e.target, e.source) for e in self.edges if upstream], depth)
        after = self._reach(centre, [(e.source, e.target) for e in self.edges if downstream], depth)
        kept = before | after
        return Lineage(
            nodes=[node for node in self.nodes if node.id in kept],
            edges=[edge for edge in self.edges if {edge.source, edge.target} <= kept],
        )

    def triggers(self) -> set[tuple[str, str]]:
        """Pairs of DAG ids: the first's events can start the second."""
        scheduling = (edge for edge in self.edges if edge.kind == "schedule")
        return {
            (each, self.names[edge.target])
            for edge in scheduling
            for each in self.producers.get(edge.source, ())
        }

    @cached_property
    def names(self) -> dict[str, str]:
        return {node.id: node.name for node in self.nodes}

    @cached_property
    def producers(self) -> dict[str, dict[str, Keys]]:
        """Map each asset's node to its producers' ids, each with the kind of keys that it emits."""
        keys, found = {node.id: node.emits for node in self.nodes}, defaultdict[str, dict[str, Keys]](dict)
        for edge in self.edges:
            if edge.kind == "outlet":
                found[edge.target][self.names[edge.source]] = keys[edge.source]
        return dict(found)

    def is_fed(self, edge: Edge) -> bool:
        """Whether some DAG emits events of the kind that this schedule takes."""
        return any(suits(each, bool(edge.mapper)) for each in self.producers.get(edge.source, {}).values())

    def judged(self, edge: Edge, latest: Sequence[str | None] = ()) -> Edge:
        """Copy a schedule's edge with `ignored` set. `latest` has the keys of the asset's latest events."""
        dag_id, asset = self.names[edge.target], self.names[edge.source]
        producers = self.producers.get(edge.source, {})
        found = why_ignored(dag_id, edge.mapper is not None, asset, producers, latest)
        return edge.model_copy(update={"ignored": found and found.reason})

    def _reach(self, centre: Node, steps: list[tuple[str, str]], depth: int | None) -> set[str]:
        onward = defaultdict(set)
        for start, end in steps:
            onward[start].add(end)
        reached, frontier = {centre.id}, {centre.id}
        for _ in range(min(depth or len(self.nodes), len(self.nodes))):
            frontier = {end for start in frontier for end in onward[start]} - reached
            reached |= frontier
        return reached


def defined_assets(dags: Iterable[SerializedDag]) -> list[SerializedAsset]:
    """List the assets that the DAGs define in full, in their schedules, outlets and inlets."""
    selectors: list[AssetSelector] = []
    for dag in dags:
        selectors += dag.assets.condition.selectors() if dag.assets else ()
        selectors += (each for task in dag.tasks for each in (*task.outlets, *task.inlets))
    return [each.asset for each in selectors if each.asset]


def stack_lineage(store: Store) -> Lineage:
    return lineage_from(store, live_heads(store))


def lineage_from(store: Store, heads: Sequence[DagHead]) -> Lineage:
    lineage = cached_from_dags(store, "lineage", heads, lineage_of)
    paused = {f"dag:{head.dag_id}": head.is_paused for head in heads}
    nodes = [node.model_copy(update={"is_paused": paused.get(node.id)}) for node in lineage.nodes]
    return Lineage(nodes=nodes, edges=lineage.edges)


def with_events(store: Store, whole: Lineage, shown: Lineage) -> Lineage:
    """Where no DAG is known to emit events that a consumer takes, the asset's latest events decide."""
    doubtful = [edge for edge in shown.edges if edge.kind == "schedule" and not whole.is_fed(edge)]
    assets = list(dict.fromkeys(edge.source for edge in sorted(doubtful, key=lambda edge: not edge.ignored)))

    def keys_of(asset: str) -> list[str | None]:
        owner = link_owner(whole.names[asset], is_alias=asset.startswith("alias:"))
        return [each.partition_key for each in latest_entries(store, owner, EVENTS_HEEDED)]

    read = store.runtime.parallel([partial(keys_of, each) for each in assets[:MOST_ASSETS_READ]])
    latest = dict(zip(assets, read, strict=False))
    judged = {id(edge): whole.judged(edge, latest[edge.source]) for edge in doubtful if edge.source in latest}
    return Lineage(nodes=shown.nodes, edges=[judged.get(id(edge), edge) for edge in shown.edges])


def lineage_of(dags: Iterable[SerializedDag], choosing_keys: Collection[str] = ()) -> Lineage:
    """`choosing_keys` names DAGs whose tasks may give keys, though their schedule does not say so."""
    graph = _Builder(sorted(dags, key=lambda dag: dag.dag_id)).build()
    for node in graph.nodes:
        if node.emits == "none" and node.name in choosing_keys:
            node.emits = None
    edges = [graph.judged(edge) if edge.kind == "schedule" else edge for edge in graph.edges]
    return Lineage(nodes=graph.nodes, edges=edges)


def folder_lineage(checked: Checked) -> Lineage:
    return lineage_of((dag.serialized for dag in checked.dags), _choosing_keys(checked))


def _choosing_keys(checked: Checked) -> set[str]:
    content_of = checked.folder.content_of
    return {dag.dag_id for dag in checked.dags if b"add_partitions" in content_of(dag.file)}


def ignored_assets(
    checked: Checked, store: Store | None = None, others: Sequence[DagHead] = ()
) -> list[Problem]:
    return ignored_among(checked.dags, store, others, _choosing_keys(checked))


def ignored_among(
    found: Sequence[FoundDag],
    store: Store | None,
    others: Sequence[DagHead],
    choosing_keys: Collection[str] = (),
) -> list[Problem]:
    """Warn of each found DAG that ignores an asset's events, or emits events that are ignored.

    `others` are the rest of the stack's DAGs.
    """
    dags = {dag.dag_id: dag for dag in found}
    own = [dag.serialized for dag in found]
    if not any(dag.assets or any(task.outlets for task in dag.tasks) for dag in own):
        return []
    published = read_dags(store, others) if store else []
    graph = lineage_of(own + published, choosing_keys)

    def concerned(edge: Edge) -> FoundDag | None:
        names = (graph.names[edge.target], *graph.producers.get(edge.source, ()))
        return next((dags[each] for each in names if each in dags), None)

    edges = [edge for edge in graph.edges if edge.kind == "schedule" and concerned(edge)]
    if store:
        edges = with_events(store, graph, Lineage(nodes=[], edges=edges)).edges
    return [dag.problem(edge.ignored) for edge in edges if edge.ignored and (dag := concerned(edge))]


class _Builder:
    def __init__(self, dags: list[SerializedDag]) -> None:
        defined = defined_assets(reversed(dags))
        self._by_name = {asset.name: asset for asset in defined}
        self._by_uri: dict[str, dict[str, SerializedAsset]] = defaultdict(dict)
        for asset in defined:
            self._by_uri[asset.uri][asset.name] = asset
        self._nodes: dict[str, Node] = {}
        self._edges: dict[tuple[str, str, str], Edge] = {}
        for dag in dags:
            self._add_dag(dag)

    def build(self) -> Lineage:
        return Lineage(
            nodes=[node for _, node in sorted(self._nodes.items())],
            edges=[edge for _, edge in sorted(self._edges.items())],
        )

    def _add_dag(self, dag: SerializedDag) -> None:
        own = Node(id=f"dag:{dag.dag_id}", kind="dag", name=dag.dag_id, emits=keys_emitted(dag))
        own.timetable = (schedules.from_serialized(dag.timetable).caption or None) if dag.timetable else None
        self._nodes[own.id] = own
        for task in dag.tasks:
            edges = chain(
                (Edge(source=own.id, target=node.id, kind="outlet") for node in self._named(task.outlets)),
                (Edge(source=node.id, target=own.id, kind="inlet") for node in self._named(task.inlets)),
            )
            for edge in map(self._kept, edges):
                if task.task_id not in edge.tasks:
                    edge.tasks.append(task.task_id)
        if schedule := dag.assets:
            selectors = list(schedule.condition.selectors())
            for node in self._named(selectors):
                edge = self._kept(Edge(source=node.id, target=own.id, kind="schedule"))
                mapper = schedule.mapper_for(node.name, node.uri or node.name)
                edge.mapper = partitions.describe(mapper) if mapper else None
                edge.condition = str(schedule.condition) if len(selectors) > 1 else None

    def _kept(self, edge: Edge) -> Edge:
        return self._edges.setdefault((edge.source, edge.target, edge.kind), edge)

    def _named(self, selectors: list[AssetSelector]) -> Iterator[Node]:
        for node in chain.from_iterable(map(self._resolved, selectors)):
            yield self._nodes.setdefault(node.id, node)

    def _resolved(self, selector: AssetSelector) -> list[Node]:
        """An `Asset.ref` stands for the assets that some DAG defines, or else for itself."""
        label = selector.label
        if selector.alias:
            return [Node(id=f"alias:{label}", kind="alias", name=label)]
        named = [self._by_name[label]] if label in self._by_name else []
        assets = list(self._by_uri[label].values()) if selector.uri else named
        found = [(asset.name, asset.uri) for asset in assets] or [(label, selector.uri or "")]
        return [Node(id=f"asset:{name}", kind="asset", name=name, uri=uri or None) for name, uri in found]
