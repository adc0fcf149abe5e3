"""Listing the partitioned DAGs and assets, and the partitions that wait, are stale or have failed."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from stillair.documents import Document, Instant
from stillair.engine.tries import RunFacts
from stillair.limits import PENDING_PARTITIONS
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.events.lineage import lineage_from
from stillair.operations.partitions.records import Made, read_places
from stillair.operations.partitions.states import Standing, State, standing_of
from stillair.operations.partitions.subjects import SubjectKind, is_partitioned
from stillair.operations.runs.search import recent_failures
from stillair.records.contents import is_waiting
from stillair.records.health import Late, lateness
from stillair.records.keys import HIGHEST, Key
from stillair.records.partitions import STALE, WAITING, Partition, waiting_prefix
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

# So that one DAG with a long backlog hides no other.
SHARE_OF_A_DAG = 100
FAILURE_DAYS = 7


class PendingPartition(Standing):
    deadline: Instant | None
    is_overdue: bool
    # Also of one whose state is `failed` or `running`.
    is_stale: bool
    # How many stale partitions it is built from.
    sources: int
    # The assets that it waits for, as its DAG names them.
    lacks: list[str]


class Pending(Document):
    # By DAG, and then from the last key, which for dates is the newest.
    partitions: list[PendingPartition]
    is_truncated: bool


def pending_partitions(store: Store, dag_id: str | None = None, also: Iterable[PartitionRef] = ()) -> Pending:
    """`also` are looked at too, and kept if they have failed as well."""
    if dag_id is not None:
        read_head(store, dag_id)
    keys, is_cut = pending_keys(store, dag_id, PENDING_PARTITIONS if dag_id else SHARE_OF_A_DAG)
    # An ordinary consumer collects under no key.
    places = [PartitionRef(key.owner, key.name[1:]) for key in keys if key.name[1:]]
    suspects, found = dict.fromkeys(also), []
    for place, made in read_places(store, list(dict.fromkeys([*places, *suspects]))).items():
        partition, standing = (
            made.partition or Partition(**place._asdict()),
            standing_of(store, place.partition_key, made),
        )
        wanted = (State.WAITING, State.FAILED) if place in suspects else (State.WAITING,)
        if standing and (standing.state in wanted or partition.is_stale):
            found.append(_view(standing, made, partition))
    return Pending(partitions=found, is_truncated=is_cut)


def pending_keys(store: Store, dag_id: str | None, per_dag: int) -> tuple[list[Key], bool]:
    """From the index, which may lag, and whether any are left out."""
    prefix = waiting_prefix(dag_id) if dag_id else ""
    listings = [_listed(store, group, prefix, per_dag) for group in (WAITING, STALE)]
    keys = sorted({key for found, _ in listings for key in found}, key=lambda key: key.name, reverse=True)
    return sorted(keys, key=lambda key: key.owner), any(is_cut for _, is_cut in listings)


def _listed(store: Store, group: str, prefix: str, per_dag: int) -> tuple[list[Key], bool]:
    found, high, is_cut = list[Key](), prefix + HIGHEST, False
    while len(found) < PENDING_PARTITIONS:
        page = store.db.listed("partitions", group, prefix, high, ascending=False, limit=per_dag + 1)
        if len(page) <= per_dag:
            found += page
            return found[:PENDING_PARTITIONS], is_cut or len(found) > PENDING_PARTITIONS
        last = page[-1].owner
        whole = [key for key in page if key.owner != last]
        found += whole or page[:per_dag]
        # The next page starts with that DAG again or, if it has had its share, below it.
        high, is_cut = waiting_prefix(last) + (HIGHEST if whole else ""), is_cut or not whole
    return found[:PENDING_PARTITIONS], True


def _view(standing: Standing, made: Made, partition: Partition) -> PendingPartition:
    form = made.form
    waits = form.assets if standing.state is State.WAITING else None
    unmet = waits.condition.unmet(partition.collection.is_met) if waits else []
    return PendingPartition(
        **standing.model_dump(),
        deadline=partition.deadline_at if waits or partition.has_run else None,
        is_overdue=partition.is_overdue
        and is_waiting(form.assets, partition, made.run.facts if made.run else None),
        is_stale=partition.is_stale,
        sources=partition.stale.sources if partition.stale else 0,
        lacks=sorted({selector.label for selector in unmet}),
    )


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
