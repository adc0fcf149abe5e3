"""What Airflow 2's and 3's REST APIs say of DAGs, runs, task instances, XComs and assets."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from stillair import limits
from stillair.documents import Instant
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.states import FINISHED_STATES, RunState, RunType
from stillair.engine.tries import RunFacts
from stillair.schedules import PlannedRun

# A run of any other type is taken for a manual one.
RUN_TYPES = {kind.value: kind for kind in RunType} | {"dataset_triggered": RunType.ASSET_TRIGGERED}


class TheirDag(BaseModel):
    dag_id: str
    is_paused: bool | None
    # Airflow 2 says with the first of these that the DAG's file is gone, and Airflow 3 with the second.
    is_active: bool | None = None
    is_stale: bool | None = None
    # Only the route for a DAG's details gives this.
    catchup: bool | None = None
    next_date: Instant | None = Field(
        None, validation_alias=AliasChoices("next_dagrun_logical_date", "next_dagrun")
    )
    next_dagrun_data_interval_start: Instant | None = None
    next_dagrun_data_interval_end: Instant | None = None

    @property
    def is_gone(self) -> bool:
        return self.is_active is False or bool(self.is_stale)

    @property
    def is_scheduled(self) -> bool:
        return not (self.is_paused or self.is_gone)

    @property
    def next_run(self) -> PlannedRun | None:
        """Airflow does not give it for a partitioned timetable."""
        start, end = self.next_dagrun_data_interval_start, self.next_dagrun_data_interval_end
        if not (self.next_date and start and end):
            return None
        return PlannedRun(run_after=end, logical_date=self.next_date, data_interval=(start, end))


class TheirRun(BaseModel):
    dag_id: str
    run_id: Annotated[str, Field(validation_alias="dag_run_id")]
    run_type: str
    state: RunState
    logical_date: Instant | None = Field(
        None, validation_alias=AliasChoices("logical_date", "execution_date")
    )
    # Airflow 2 has none.
    run_after: Instant | None = None
    data_interval_start: Instant | None = None
    data_interval_end: Instant | None = None
    partition_key: str | None = None
    partition_date: Instant | None = None
    start_date: Instant | None = None
    end_date: Instant | None = None
    conf: dict[str, Any] | None = None

    @property
    def facts(self) -> RunFacts:
        """The run keeps Airflow's id, from which its tasks may have made paths."""
        shared = self.model_dump(include=set(RunFacts.model_fields) - {"run_type", "run_after"})
        return RunFacts(**shared, run_type=RUN_TYPES.get(self.run_type, RunType.MANUAL), run_after=self.due)

    @property
    def due(self) -> datetime:
        is_for_a_tick = self.run_type in (RunType.SCHEDULED, RunType.BACKFILL)
        due = self.run_after or (self.data_interval_end if is_for_a_tick else None) or self.logical_date
        assert due
        return due

    @property
    def moves_schedule(self) -> bool:
        """Airflow 2 goes on from a backfill's run as well."""
        return self.run_type == RunType.SCHEDULED or (
            self.run_type == RunType.BACKFILL and not self.run_after
        )

    @property
    def planned(self) -> PlannedRun:
        start, end = self.data_interval_start, self.data_interval_end
        return PlannedRun(
            **self.model_dump(include={"logical_date", "partition_key", "partition_date"}),
            run_after=self.due,
            data_interval=(start, end) if start and end else None,
        )

    @model_validator(mode="after")
    def _has_a_date(self) -> Self:
        if not (self.run_after or self.logical_date):
            raise ValueError("it has neither run_after nor a logical date")
        return self


class _OfInstance(BaseModel):
    task_id: str
    map_index: Annotated[int, Field(ge=UNMAPPED, lt=limits.MAPPED_INSTANCES)] = UNMAPPED

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)


class TheirInstance(_OfInstance):
    state: str | None
    try_number: Annotated[int, Field(ge=0, lt=2**31)] = 0
    start_date: Instant | None = None
    end_date: Instant | None = None

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED_STATES

    @property
    def is_in_flight(self) -> bool:
        """Airflow goes on with such an instance even while its DAG is paused."""
        return self.state in ("queued", "running", "restarting")


class TheirXcom(_OfInstance):
    key: str


class _Named(BaseModel):
    name: str


class _Subscription(BaseModel):
    dag_id: str
    created_at: Instant | None = None


class TheirAsset(BaseModel):
    id: int
    uri: str
    # Airflow 2 has none.
    name: str | None = None
    aliases: list[_Named] = []
    consumers: list[_Subscription] = Field(
        [], validation_alias=AliasChoices("scheduled_dags", "consuming_dags")
    )

    @property
    def label(self) -> str:
        return self.name or self.uri

    def consumed_since(self, dag_id: str) -> datetime | None:
        return next((each.created_at for each in self.consumers if each.dag_id == dag_id), None)


class _FedRun(BaseModel):
    dag_id: str
    partition_key: str | None = None


class TheirEvent(BaseModel):
    id: int
    asset_id: int = Field(validation_alias=AliasChoices("asset_id", "dataset_id"))
    uri: str | None = Field(None, validation_alias=AliasChoices("uri", "dataset_uri"))
    name: str | None = None
    timestamp: Instant
    extra: dict[str, Any] | None = None
    partition_key: str | None = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: int | None = None
    created_dagruns: list[_FedRun]

    @property
    def label(self) -> str:
        return f"{self.name or self.uri} {self.partition_key or f'{self.timestamp:%Y-%m-%dT%H:%M:%SZ}'}"

    def runs_of(self, dag_id: str) -> list[str | None]:
        """The partition key of each run of that DAG which has taken it."""
        return [each.partition_key for each in self.created_dagruns if each.dag_id == dag_id]


class _Received(BaseModel):
    asset_id: int
    asset_name: str
    received_keys: list[str]
    # Airflow then gives no keys.
    mapper_error: bool = False


class TheirPartition(BaseModel):
    """A partition that waits for more of its events."""

    partition_key: str
    created_at: Instant
    assets: list[_Received] = []
