"""The console's index of partitions."""

from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import Reply
from stillair.operations.partitions.partitioned import Listed, needing_attention, partitioned_subjects
from stillair.operations.partitions.pending import Pending

routes = Routes(OWN, "Console")


class PartitionedSubjects(Reply):
    subjects: list[Listed]


@routes.get("/console/partitioned")
def get_partitioned_subjects(call: ThisCall) -> PartitionedSubjects:
    """The DAGs and assets that have partitions"""
    return PartitionedSubjects(subjects=partitioned_subjects(call.store))


@routes.get("/console/partitioned/attention")
def get_partitions_needing_attention(call: ThisCall) -> Pending:
    """The partitions that wait, are stale or are late, and those whose run failed in the last week"""
    return needing_attention(call.store)
