"""The timetables that start runs on asset events, and choosing the timetable for a DAG's `schedule`."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from stillair.documents import JsonObject
from stillair.engine.serialized import AssetSchedule, MapperChoice, SerializedPartitionDeadline
from stillair.errors import DefinitionError
from stillair.events.assets import normalize_uri
from stillair.partitions import IdentityMapper, PartitionMapper
from stillair.schedules import Bounds, PlannedRun, Timetable, timetable_for
from stillair.schedules.deltas import Delta
from stillair.sdk.assets.assets import Assets, BaseAsset, as_condition
from stillair.sdk.authoring.values import LONGEST_DURATION, is_several
from stillair.sdk.loading import folder

Schedule = str | Delta | Timetable | Assets | None
Action = Literal["alert", "run", "give_up"]


class PartitionDeadline:
    """A partition that is not complete `after` its period has ended is reported. `then` can do more.

    `then` is "alert", "run" or "give_up". After "alert", `doctor` lists the partition until it has run or is
    dropped. "run" leaves a partition that waits for a refresh to that refresh, so that it runs once and in
    order. A list in `dag_run.missing_partition_keys` is empty where the keys are not known.

    If one built-in StartOf mapper writes the keys, a period with no event meets its deadline too, within the
    DAG's dates, from the period in which the DAG was published or unpaused. A product with one such part also
    counts from the period's end, but needs an event. Other keys count from their first event.

    A period meets its deadline once, and what comes after its run is a correction. So does a key whose events
    carry the `partition_date` of its last run. Any other key is taken to have come round again, and a
    deadline's run has only its new events.

    No deadline passes while the DAG is paused. A new one applies to the partitions that already wait, five
    minutes after it is published. `stillair run` meets deadlines only up to `--until`.
    """

    def __init__(self, after: timedelta, then: Action = "alert") -> None:
        if then not in get_args(Action):
            raise DefinitionError(f"PartitionDeadline cannot do {then!r}. Give 'alert', 'run' or 'give_up'.")
        self._seconds = _seconds_of("PartitionDeadline's after", after)
        self.after, self.then = after, then

    def to_serialized(self) -> SerializedPartitionDeadline:
        return SerializedPartitionDeadline(seconds=self._seconds, action=self.then)


def _seconds_of(name: str, span: object) -> float:
    if not isinstance(span, timedelta) or span < timedelta():
        raise DefinitionError(f"{name} is {span!r}. Give a timedelta that is not negative.")
    return min(span, LONGEST_DURATION).total_seconds()


class _NotByTheClock(Timetable):
    periodic = False

    @property
    def clock_part(self) -> Timetable | None:
        """A team's subclass that plans runs itself does follow the clock."""
        plans = ("next_dagrun_info", "next_dagrun_info_v2")
        is_planned = any(getattr(type(self), name) is not getattr(Timetable, name) for name in plans)
        return self if is_planned else None

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        return None


class NullTimetable(_NotByTheClock):
    """No schedule."""

    can_be_scheduled = False

    @property
    def summary(self) -> str:
        return "None"


class AssetTriggeredTimetable(_NotByTheClock):
    """A run starts when the assets have new events. `schedule=[...]` is short for this.

    At `max_active_runs` the DAG goes on collecting, and one run takes all that came meanwhile.
    """

    def __init__(self, assets: Assets | None = None, *, datasets: Assets | None = None) -> None:
        self.asset_condition = self.dataset_condition = as_condition(datasets if assets is None else assets)

    @property
    def summary(self) -> str:
        return "Dataset" if folder.current.settings.written_for == 2 else "Asset"

    def _arguments(self) -> dict[str, Any]:
        return {"assets": self.asset_condition}


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """Runs start by the clock, and also when the assets have new events."""

    def __init__(self, *, timetable: Timetable, assets: Assets) -> None:
        super().__init__(assets)
        if not (isinstance(timetable, Timetable) and timetable.clock_part):
            raise DefinitionError(
                f"AssetOrTimeSchedule cannot take a {type(timetable).__name__} as its timetable. "
                "Give one that follows the clock, such as CronTriggerTimetable."
            )
        self.timetable = timetable
        vars(self).update(periodic=timetable.periodic, active_runs_limit=timetable.active_runs_limit)

    @property
    def summary(self) -> str:
        return f"{super().summary} or {self.timetable.summary}"

    @property
    def clock_part(self) -> Timetable:
        return super().clock_part or self.timetable

    def _plan(self, last: PlannedRun | None, bounds: Bounds, now: datetime) -> PlannedRun | None:
        return self.timetable.next_run(last, bounds, now)

    def _interval_at(self, time: datetime) -> tuple[datetime, datetime]:
        return self.timetable.manual_interval(time)

    def _arguments(self) -> dict[str, Any]:
        return {"timetable": self.timetable, "assets": self.asset_condition}


class PartitionedAssetTimetable(AssetTriggeredTimetable):
    """One run for each downstream partition key, once the assets have delivered it.

    `partition_mapper_config` gives an asset, or an `Asset.ref`, a mapper of its own. The condition (`&`, `|`)
    is judged for each key. `max_active_runs` delays a run's start, and not its creation. When a mapper
    changes, waiting events that the new one rejects are tried again at the next change.

    With `refresh_after`, stale partitions run again once they have had no correction for that long, or ten
    times that long after the first. They then run only in that way, even if they are complete.
    """

    partitioned = True

    def __init__(
        self,
        assets: Assets,
        partition_mapper_config: Mapping[Any, PartitionMapper] | None = None,
        default_partition_mapper: PartitionMapper | None = None,
        *,
        deadline: PartitionDeadline | None = None,
        refresh_after: timedelta | None = None,
    ) -> None:
        """With `refresh_after`, a stale partition runs again once it has had no correction for so long."""
        super().__init__(assets)
        if not isinstance(deadline, PartitionDeadline | None):
            raise DefinitionError(
                f"The deadline of a PartitionedAssetTimetable is {deadline!r}. "
                "Give PartitionDeadline(timedelta(hours=2), then='alert')."
            )
        self.deadline = deadline
        self.refresh_seconds = None if refresh_after is None else _seconds_of("refresh_after", refresh_after)
        self.partition_mapper_config: dict[BaseAsset, PartitionMapper] = dict(partition_mapper_config or {})
        self.default_partition_mapper = default_partition_mapper or IdentityMapper()

    def _arguments(self) -> dict[str, Any]:
        refresh = None if self.refresh_seconds is None else timedelta(seconds=self.refresh_seconds)
        return {
            "assets": self.asset_condition,
            "partition_mapper_config": self.partition_mapper_config,
            "default_partition_mapper": self.default_partition_mapper,
            "deadline": self.deadline,
            "refresh_after": refresh,
        }

    def get_partition_mapper(self, *, name: str = "", uri: str = "") -> PartitionMapper:
        # The serialized schedule makes the choice, so that a worker and the scheduler cannot disagree.
        mappers: dict[str, PartitionMapper] = {}

        def remember(mapper: PartitionMapper) -> JsonObject:
            mappers[str(id(mapper))] = mapper
            return {"id": str(id(mapper))}

        chosen = self.to_serialized(remember).mapper_for(name, normalize_uri(uri))
        assert chosen
        return mappers[str(chosen["id"])]

    def to_serialized(self, write: Callable[[PartitionMapper], JsonObject]) -> AssetSchedule:
        choices = []
        for assets, mapper in self.partition_mapper_config.items():
            written = write(mapper)
            for selector in as_condition(assets).to_condition().selectors():
                if selector.alias:
                    raise DefinitionError(
                        f"partition_mapper_config cannot be keyed by the alias {selector.alias!r}. "
                        "Key it by the assets that the alias stands for."
                    )
                choices.append(MapperChoice(selector=selector, mapper=written))
        return AssetSchedule(
            condition=self.asset_condition.to_condition(),
            default_mapper=write(self.default_partition_mapper),
            mappers=choices,
        )


class PartitionedAtRuntime(NullTimetable):
    """Nothing starts the DAG but a trigger, and its tasks choose the keys of the events that they emit."""

    partitioned_at_runtime = True

    @property
    def summary(self) -> str:
        return type(self).__name__


def timetable_of(schedule: Any, zone: Any) -> Timetable:
    if isinstance(schedule, BaseAsset) or (is_several(schedule) and schedule):
        return AssetTriggeredTimetable(schedule)
    return NullTimetable() if schedule is None or is_several(schedule) else timetable_for(schedule, zone)
