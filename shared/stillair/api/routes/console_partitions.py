"""The console's index of partitions."""

from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import Reply
from stillair.operations.partitioned import Listed, partitioned_subjects

routes = Routes(OWN, "Console")


class PartitionedSubjects(Reply):
    subjects: list[Listed]


@routes.get("/console/partitioned")
def get_partitioned_subjects(call: ThisCall) -> PartitionedSubjects:
    """The DAGs and assets that have partitions"""
    return PartitionedSubjects(subjects=partitioned_subjects(call.store))
