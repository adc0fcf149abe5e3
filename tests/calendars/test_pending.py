"""What waits or is stale, where there is more of it than one answer holds."""

import pytest

from stillair.errors import LimitError
from stillair.operations.partitions import listing
from stillair.operations.partitions.by_hand import plan_refresh
from stillair.records.partitions import Partition
from stillair.records.staleness import PartitionRef


def backlog(archive, **counts):
    for dag_id, count in counts.items():
        for number in range(count):
            archive.waits(dag_id, f"{number:04}", "regions", 1, 2)


def listed(found):
    return [(each.dag_id, each.partition_key) for each in found.partitions]


def test_one_dags_backlog_hides_no_other_and_is_not_read(archive):
    backlog(archive, day=2, region=1_500, world=3)
    found = listing.pending_partitions(archive.store)
    newest = {"day": range(2), "region": range(1_400, 1_500), "world": range(3)}
    assert listed(found) == [(name, f"{each:04}") for name in newest for each in reversed(newest[name])]
    assert found.is_truncated
    assert archive.items_read < 350
    assert len(listing.pending_partitions(archive.store, "region").partitions) == 1_000
    assert not listing.pending_partitions(archive.store, "world").is_truncated
    with pytest.raises(LimitError, match="Name a DAG and some keys"):
        plan_refresh(archive.store, most=300)


def test_several_pages_with_no_long_backlog_are_whole(archive):
    backlog(archive, day=70, region=100, world=70)
    found = listing.pending_partitions(archive.store)
    assert (len(set(listed(found))), len(found.partitions), found.is_truncated) == (240, 240, False)


def test_a_suspect_is_kept_only_while_it_has_failed_or_is_overdue(archive):
    archive.ran("region", "failed", state="failed")
    archive.ran("region", "rerun")
    archive.put(Partition(dag_id="region", partition_key="silent", is_overdue=True))
    suspects = [PartitionRef("region", key) for key in ("failed", "rerun", "silent", "gone")]
    assert listed(listing.pending_partitions(archive.store)) == []
    found = listing.pending_partitions(archive.store, also=suspects).partitions
    assert [(each.partition_key, each.state, each.lacks) for each in found] == [
        ("failed", "failed", []),
        ("silent", "waiting", ["regions"]),
    ]
