"""Every partitioned DAG, and every asset that gives or takes their keys."""

from collections import defaultdict

from stillair.documents import Document
from stillair.operations.dags import all_heads
from stillair.operations.lineage import lineage_from
from stillair.operations.subjects import SubjectKind, is_partitioned
from stillair.operations.surveys import survey
from stillair.store.stack import Store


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
    dags = survey(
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
