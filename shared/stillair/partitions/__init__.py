"""Partition mappers, windows, wait policies and the verdict on `partition_date`. Pure: no I/O, no clock."""
# Each name that is imported here is the package's to export.
# ruff: noqa: F401
# mypy: implicit-reexport

from stillair.partitions.base import (
    AllowedKeyMapper,
    FixedKeyMapper,
    IdentityMapper,
    PartitionMapper,
    UnmappableKeyError,
)
from stillair.partitions.composite import ChainMapper, FanOutMapper, ProductMapper, RollupMapper, is_rollup
from stillair.partitions.placement import (
    Anchor,
    DateVerdict,
    Placement,
    anchor_of,
    carried_date,
    decide_date,
    members,
    merge_carried,
    place,
    resolve_partition_date,
)
from stillair.partitions.policies import MinimumCount, PartitionSatisfaction, WaitForAll, WaitPolicy
from stillair.partitions.refusals import refusal
from stillair.partitions.serialized import describe, from_serialized, holds_user_code, to_serialized
from stillair.partitions.temporal import (
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    StartOfQuarterMapper,
    StartOfWeekMapper,
    StartOfYearMapper,
    TemporalMapper,
)
from stillair.partitions.windows import (
    DayWindow,
    HourWindow,
    MonthWindow,
    QuarterWindow,
    SegmentWindow,
    WeekWindow,
    Window,
    YearWindow,
)
