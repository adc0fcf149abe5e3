"""Partition mappers, windows, wait policies and the verdict on `partition_date`. Pure: no I/O, no clock."""

from stillair.partitions.base import (
    AllowedKeyMapper,
    FixedKeyMapper,
    IdentityMapper,
    PartitionMapper,
    UnmappableKeyError,
)
from stillair.partitions.composite import ChainMapper, FanOutMapper, ProductMapper, RollupMapper, is_rollup
from stillair.partitions.dates import (
    Anchor,
    DateVerdict,
    anchor_of,
    carried_date,
    decide_date,
    merge_carried,
    resolve_partition_date,
)
from stillair.partitions.placement import Placement, members, place
from stillair.partitions.policies import MinimumCount, PartitionSatisfaction, WaitForAll, WaitPolicy
from stillair.partitions.refusals import refusal
from stillair.partitions.serialized import describe, from_form, holds_user_code, to_form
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

__all__ = [
    "AllowedKeyMapper",
    "Anchor",
    "ChainMapper",
    "DateVerdict",
    "DayWindow",
    "FanOutMapper",
    "FixedKeyMapper",
    "HourWindow",
    "IdentityMapper",
    "MinimumCount",
    "MonthWindow",
    "PartitionMapper",
    "PartitionSatisfaction",
    "Placement",
    "ProductMapper",
    "QuarterWindow",
    "RollupMapper",
    "SegmentWindow",
    "StartOfDayMapper",
    "StartOfHourMapper",
    "StartOfMonthMapper",
    "StartOfQuarterMapper",
    "StartOfWeekMapper",
    "StartOfYearMapper",
    "TemporalMapper",
    "UnmappableKeyError",
    "WaitForAll",
    "WaitPolicy",
    "WeekWindow",
    "Window",
    "YearWindow",
    "anchor_of",
    "carried_date",
    "decide_date",
    "describe",
    "from_form",
    "holds_user_code",
    "is_rollup",
    "members",
    "merge_carried",
    "place",
    "refusal",
    "resolve_partition_date",
    "to_form",
]
