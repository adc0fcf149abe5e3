"""Every partitioned DAG, and every asset that gives or takes their keys; and which keys need attention."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from stillair.documents import Document
from stillair.engine.tries import RunFacts
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import all_heads
from stillair.operations.events.lineage import lineage_from
from stillair.operations.partitions.pending import Pending, pending_partitions
from stillair.operations.partitions.subjects import SubjectKind, is_partitioned
from stillair.operations.runs.search import recent_failures
from stillair.records.health import Late, lateness
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

FAILURE_DAYS = 7


class Listed(Document):
    kind: SubjectKind
    name: str
    timetable: str | None
    is_paused: bool | None
    # A DAG's assets, or an asset's DAGs.
    upstream: list[str]
    downstream: list[str]


def partitioned_subjects(store: Store) -> list[Listed]:
    heads = [head for head in all_heads(store) if not head.is_retired]
    graph = lineage_from(store, heads)
    dags = cached_from_dags(
        store, "partitioned", heads, lambda forms: {f"dag:{f.dag_id}" for f in forms if is_partitioned(f)}
    )
    names = {node.id: node.name for node in graph.nodes if node.kind != "alias"}
    upstream, downstream, kept = defaultdict(list), defaultdict(list), set(dags)
    for edge in graph.edges:
        ends = {edge.source, edge.target}
        if edge.kind != "inlet" and ends <= names.keys():
            upstream[edge.target].append(names[edge.source])
            downstream[edge.source].append(names[edge.target])
            kept |= ends if ends & dags and (edge.kind == "outlet" or edge.mapper) else set()
    return [
        Listed(
            **node.model_dump(include=set(Listed.model_fields)),
            upstream=upstream[node.id],
            downstream=downstream[node.id],
        )
        for node in graph.nodes
        if node.id in kept
    ]


def needing_attention(store: Store) -> Pending:
    """What waits or is stale, with what is late for want of any event, and what has failed of late."""
    failed = (run.facts for runs in recent_failures(store, FAILURE_DAYS).by_dag.values() for run in runs)
    suspects: Iterable[RunFacts | Late] = chain(failed, lateness(store)[0])
    places = (PartitionRef(each.dag_id, each.partition_key) for each in suspects if each.partition_key)
    return pending_partitions(store, also=places)
