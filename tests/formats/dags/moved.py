"""Recorded in the middle of a cutover, which brings an event for only one of its three partitions."""

from stillair import (
    DAG,
    Asset,
    EmptyOperator,
    FanOutMapper,
    PartitionedAssetTimetable,
    QuarterWindow,
    StartOfQuarterMapper,
)

mapper = FanOutMapper(upstream_mapper=StartOfQuarterMapper(input_format="%Y-%m"), window=QuarterWindow())

with DAG("moved", schedule=PartitionedAssetTimetable(Asset("quarters"), default_partition_mapper=mapper)):
    EmptyOperator(task_id="t")
