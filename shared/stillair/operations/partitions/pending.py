"""The partitions that wait or are stale, however many there are, in a bounded number of requests."""

from collections.abc import Iterable

from stillair.documents import Document, Instant
from stillair.limits import PENDING_PARTITIONS
from stillair.operations.dags.state import read_head
from stillair.operations.partitions.records import Made, read_places
from stillair.operations.partitions.standings import Standing, State, standing_of
from stillair.records.contents import is_waiting
from stillair.records.keys import HIGHEST, Key
from stillair.records.partitions import STALE, WAITING, Partition, waiting_prefix
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

# So that one DAG with a long backlog hides no other.
SHARE_OF_A_DAG = 100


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
