"""Which runs a backfill covers, what they are called, and what it does about those that exist."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import StrEnum
from functools import partial
from itertools import islice, takewhile

from stillair import limits, partitions
from stillair.documents import digest
from stillair.engine.partitions.periods import date_writers, periods_from, serialized_mappers
from stillair.engine.planning import scheduled_run
from stillair.engine.serialized import AssetSchedule, SerializedDag
from stillair.engine.states import RunState, RunType
from stillair.engine.tries import RunFacts
from stillair.errors import LimitError, StillairError
from stillair.partitions import TemporalMapper
from stillair.partitions.temporal import zone_of
from stillair.schedules import CronPartitionTimetable, PlannedRun, Timetable

KEEPING_KEYS = ("IdentityMapper", "AllowedKeyMapper")


class Reprocess(StrEnum):
    """Which finished runs are done again. "completed" is all of them."""

    NONE = "none"
    FAILED = "failed"
    COMPLETED = "completed"

    def redoes(self, state: RunState) -> bool:
        if self is Reprocess.FAILED:
            return state is RunState.FAILED
        return self is Reprocess.COMPLETED and state.is_finished


@dataclass(frozen=True)
class Calendar:
    """The dates that a DAG has runs for."""

    runs_from: Callable[[datetime], Iterator[PlannedRun]]
    # A partitioned DAG's keys are in this zone. Without one, the dates are logical dates.
    partition_zone: tzinfo | None = None

    def runs_between(self, first: datetime, last: datetime, now: datetime) -> list[PlannedRun]:
        """Plan a run for each logical date or partition key that is due, oldest first."""
        due = takewhile(lambda run: run.date <= last and run.run_after <= now, self.runs_from(first))
        try:
            runs = list(islice(due, limits.BACKFILL_RUNS + 1))
        except OverflowError as error:
            raise StillairError("The range reaches the edge of the calendar. Narrow it.") from error
        if len(runs) > limits.BACKFILL_RUNS:
            raise LimitError(
                f"The range holds more than {limits.BACKFILL_RUNS:,} runs, the limit for one backfill. "
                f"End it at {runs[-2].date.isoformat()} or earlier, and backfill the rest afterwards."
            )
        distinct: dict[str | datetime, PlannedRun] = {}
        for run in runs:
            if run.date >= first:
                distinct.setdefault(run.partition_key or run.date, run)
        return list(distinct.values())


def keeps_keys(dag: SerializedDag) -> bool:
    """Whether the DAG's keys are its assets' own, so that only those assets can say which there are."""
    schedule = dag.assets
    if schedule is None or not schedule.is_partitioned or dag.timetable:
        return False
    has_aliases = any(each.alias for each in schedule.condition.selectors())
    return not has_aliases and all(each.get("kind") in KEEPING_KEYS for each in serialized_mappers(schedule))


def calendar_of(dag: SerializedDag, timetable: Timetable | None) -> Calendar:
    if isinstance(timetable, CronPartitionTimetable):
        return Calendar(timetable.runs_from, timetable.timezone)
    if timetable and timetable.has_ticks:
        return Calendar(timetable.runs_from)
    if dag.assets and dag.assets.is_partitioned:
        mapper = _mapper_of_dates(dag.dag_id, dag.assets)
        return Calendar(partial(periods_from, mapper), zone_of(mapper))
    schedule = f"the schedule {timetable.caption}" if timetable else "no time schedule"
    raise StillairError(
        f"The DAG {dag.dag_id!r} has {schedule}, so a range has no dates to backfill. "
        "Trigger each run instead."
    )


def backfill_run(dag_id: str, planned: PlannedRun) -> RunFacts:
    run_id = f"backfill__{planned.run_after.isoformat()}"
    if planned.partition_key:
        # A key may be as long as a whole run id.
        run_id = f"backfill__{planned.date.isoformat()}__{digest(planned.partition_key, length=8)}"
    return scheduled_run(dag_id, planned).model_copy(update={"run_id": run_id, "run_type": RunType.BACKFILL})


def _mapper_of_dates(dag_id: str, schedule: AssetSchedule) -> TemporalMapper:
    temporal = date_writers(schedule)
    if len(temporal) == 1:
        return temporal[0]
    needed = "that takes a built-in StartOf mapper, or the default mapper on each asset and no alias"
    reason = "they write dates in different ways" if temporal else needed
    mappers = limits.shorten(
        ", ".join(dict.fromkeys(map(partitions.describe, serialized_mappers(schedule)))), 300
    )
    raise StillairError(
        f"The partition keys of {dag_id!r} cannot be derived from dates with {mappers}: {reason}. "
        "Backfill the DAG that produces its assets, or send their events again."
    )
