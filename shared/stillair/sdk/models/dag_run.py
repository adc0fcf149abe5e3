"""`dag_run`, and every other run that a task comes across."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from copy import deepcopy
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from stillair import schedules
from stillair.engine.instances import number_for
from stillair.engine.states import RunState, RunType
from stillair.engine.tries import RunFacts, RunSummary, TaskServices, TryRequest
from stillair.errors import DefinitionError, NotFoundError
from stillair.schedules.base import for_users
from stillair.sdk.aliases import alias_of
from stillair.sdk.assets.events import Event, TriggeringEvents
from stillair.sdk.authoring.values import as_list, as_time, as_utc_time
from stillair.sdk.models.reading import (
    NoStack,
    current_services,
    forget,
    new_run,
    read_only,
    services_if_any,
    stored,
    stored_time,
)
from stillair.sdk.unavailable import Model
from stillair.times import as_utc, seconds_between

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.models.task_instance import StoredInstance

_BY_REQUEST = (RunType.MANUAL, RunType.OPERATOR_TRIGGERED)
_AIRFLOW2_TYPES = {"dataset_triggered": RunType.ASSET_TRIGGERED}


class DagRun(metaclass=Model):
    """An attribute that is not given is read from the stack on first use. Outside a task it is None.

    It is read-only, so `set_state` fails the task. `id` is a digest, and does not rise.
    `triggering_user_name` is the API's caller, and None for any other run. An expired run keeps only its
    tasks' states, and reading a deleted one is an error.
    """

    dag_id: str
    run_id: str
    services: TaskServices
    # This is None for a run of another DAG.
    dag: DAG | None = None
    # The running try stands in for its stored instance, which is not up to date yet.
    own_instance: StoredInstance | None = None
    team_name = None
    log = logging.getLogger("airflow.task")

    def __init__(self, dag_id: str = "", run_id: str = "", **known: Any) -> None:
        self.dag_id, self.run_id = dag_id, run_id
        if "execution_date" in known:
            known["logical_date"] = known.pop("execution_date")
        if interval := known.pop("data_interval", None):
            known["data_interval_start"], known["data_interval_end"] = interval
        services = known.pop("services", None) or (services_if_any() if run_id else None)
        if services is None or isinstance(services, NoStack):
            vars(self).update(new_run())
            known = {name: value for name, value in known.items() if value is not None}
        else:
            self.services = services
        vars(self).update(known)

    @staticmethod
    def generate_run_id(
        run_type: str,
        execution_date: datetime | None = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> str:
        """As in Airflow 3, the id of a run with no logical date ends with some random letters."""
        date = logical_date or execution_date
        time = run_after or date
        if time is None:
            raise DefinitionError("DagRun.generate_run_id needs a time. Give run_after or logical_date.")
        return f"{run_type}__{time.isoformat()}" + ("" if date else f"_{uuid4().hex[:8]}")

    @classmethod
    def of_try(cls, dag: DAG, request: TryRequest, services: TaskServices) -> DagRun:
        return cls(
            request.run.dag_id,
            request.run.run_id,
            dag=dag,
            services=services,
            facts=request.run,
            conf=request.conf,
            state=RunState.RUNNING,
            start_date=as_utc_time("start_date", request.run_started_at),
            end_date=None,
            triggering_events=TriggeringEvents(services),
        )

    @classmethod
    def as_read(cls, run: RunSummary, services: TaskServices, dag: DAG | None = None) -> DagRun:
        if dag:
            infer_interval(dag, run)
        return cls(run.dag_id, run.run_id, dag=dag, services=services, summary=run)

    @cached_property
    def summary(self) -> RunSummary:
        for run in self.services.runs(self.dag_id, [self.run_id], []):
            return run
        raise NotFoundError(
            f"The DAG {self.dag_id!r} has no run {self.run_id!r}. If it had one, that has been deleted or "
            "has expired. Put what later tasks need in the asset event's extra or in a Variable."
        )

    facts: RunFacts = stored("summary")
    run_type: RunType = stored("facts.run_type")
    run_after: datetime = stored_time("facts.run_after")
    logical_date: datetime | None = stored_time("facts.logical_date")
    execution_date: datetime | None = alias_of("logical_date")
    data_interval_start: datetime | None = stored_time("facts.data_interval_start")
    data_interval_end: datetime | None = stored_time("facts.data_interval_end")
    partition_key: str | None = stored("facts.partition_key")
    partition_date: datetime | None = stored_time("facts.partition_date")
    state: RunState = stored("summary.state")
    queued_at: datetime | None = stored_time("summary.queued_at")
    start_date: datetime | None = stored_time("summary.started_at")
    end_date: datetime | None = stored_time("summary.ended_at")
    clear_number: int = stored("summary.clear_number")
    note: str | None = stored("summary.note")
    triggering_user_name: str | None = stored("summary.user")
    triggered_by: str | None = stored("summary.triggered_by")

    @cached_property
    def id(self) -> int:
        return number_for("run", self.dag_id, self.run_id)

    @cached_property
    def conf(self) -> dict[str, Any]:
        return self.services.run_conf(self.dag_id, self.run_id) if self.summary.has_conf else {}

    @cached_property
    def triggering_events(self) -> TriggeringEvents:
        return TriggeringEvents(self.services, (self.dag_id, self.run_id))

    @property
    def consumed_asset_events(self) -> list[Event]:
        return self.triggering_events.events

    consumed_dataset_events = consumed_asset_events

    @cached_property
    def missing_partition_keys(self) -> dict[str, list[str]]:
        """By asset name, what the partition lacked when this run was made."""
        return self.services.missing_keys(*self.triggering_events.other_run)

    @cached_property
    def external_trigger(self) -> bool:
        return self.run_type in _BY_REQUEST

    @property
    def is_backfill(self) -> bool:
        return self.run_type == RunType.BACKFILL

    @property
    def duration(self) -> float | None:
        return seconds_between(self.start_date, self.end_date)

    @property
    def stats_tags(self) -> dict[str, str]:
        return {"dag_id": self.dag_id, "run_type": str(self.run_type)}

    def get_state(self) -> RunState:
        return self.state

    def get_dag(self) -> DAG:
        if self.dag is None:
            raise NotFoundError(
                f"This task has not loaded the DAG {self.dag_id!r}. Use ti.get_dag({self.dag_id!r}), or the "
                "run's get_task_instances()."
            )
        return self.dag

    def refresh_from_db(self, session: object = None) -> None:
        forget(self, "summary", "state", "queued_at", "start_date", "end_date", "clear_number", "note")

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        """The run with the latest logical date before this one's, among those in that state."""
        return self.run_before(None, state)

    def get_previous_scheduled_dagrun(self, session: object = None) -> DagRun | None:
        run = self.get_previous_dagrun()
        while run and run.external_trigger:
            run = run.get_previous_dagrun()
        return run

    def run_before(self, date: datetime | None, state: str | None) -> DagRun | None:
        wanted = RunState(state) if state else None
        if date is None and not self.triggering_events.other_run:
            # This goes by the stored date, not by the one that `written_for = 2` shows for a run with none.
            run = self.services.previous_run(wanted)
        else:
            date = date or self.logical_date
            run = self.services.previous_run(wanted, self.dag_id, date) if date else None
        return DagRun.as_read(run, self.services, self.dag) if run else None

    def get_task_instances(
        self, state: str | Iterable[str | None] | None = None, session: object = None
    ) -> list[StoredInstance]:
        is_own = self.dag and not self.triggering_events.other_run
        found = self._instances(self.dag.task_ids if self.dag and is_own else None)
        return [each for each in found if not state or each.state in as_list(state)]

    task_instances = property(get_task_instances)

    def get_task_instance(
        self, task_id: str, session: object = None, *, map_index: int = -1
    ) -> StoredInstance | None:
        return next(iter(self._instances([task_id], map_index)), None)

    def _instances(self, task_ids: list[str] | None, map_index: int | None = None) -> list[StoredInstance]:
        from stillair.sdk.models.task_instance import StoredInstance

        own = self.own_instance
        return [
            own
            if own and (own.task_id, own.map_index) == (each.task_id, each.map_index)
            else StoredInstance.as_read(self, each)
            for each in self.services.instance_states(self.dag_id, [self.run_id], task_ids, map_index)
        ]

    @classmethod
    def find(
        cls,
        dag_id: str | list[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        logical_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
        *,
        execution_date: datetime | Iterable[datetime] | None = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """Returns the runs in order of logical date."""
        if not dag_id:
            raise DefinitionError("A task cannot search the runs of every DAG. Give DagRun.find a dag_id.")
        services, dates = current_services(), logical_date or execution_date
        bounds = logical_start_date or execution_start_date, logical_end_date or execution_end_date
        found = [
            cls.as_read(run, services)
            for each in as_list(dag_id)
            for run in runs_matching(services, each, dates, run_id, *bounds)
        ]
        kept = [
            run
            for run in found
            if state in (None, run.state)
            and _AIRFLOW2_TYPES.get(run_type or "", run_type) in (None, run.run_type)
            and external_trigger in (None, run.external_trigger)
            and not (no_backfills and run.is_backfill)
        ]
        return sorted(kept, key=lambda run: run.logical_date or run.run_after)

    set_state = read_only("set_state")
    update_state = read_only("update_state")

    def __getstate__(self) -> dict[str, Any]:
        """The DAG is left out, since it holds functions that may not be pickled."""
        return {name: value for name, value in vars(self).items() if name not in ("dag", "own_instance")}

    def __copy__(self) -> DagRun:
        return DagRun(**vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> DagRun:
        return DagRun(**vars(self) | deepcopy(self.__getstate__(), memo))

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}>"


def runs_matching(
    services: TaskServices,
    dag_id: str,
    logical_dates: datetime | Iterable[datetime] | None,
    run_ids: str | Iterable[str] | None,
    first: datetime | None = None,
    last: datetime | None = None,
) -> list[RunSummary]:
    """Reads by the narrowest filter that is given. With no filter, it reads all of the DAG's runs."""
    dates: list[datetime] = [as_time("A logical date", each) for each in as_list(logical_dates)]
    first, last = as_utc_time("The first date", first), as_utc_time("The last date", last)
    ids = as_list(run_ids)
    if not (ids or dates):
        return services.runs_between(dag_id, first, last)

    def is_wanted(date: datetime | None) -> bool:
        if date is None:
            return not (dates or first or last)
        return (not dates or date in dates) and (first or date) <= date <= (last or date)

    return [run for run in services.runs(dag_id, ids, [] if ids else dates) if is_wanted(run.logical_date)]


def infer_interval(dag: DAG, run: RunFacts) -> None:
    """Sets a manual run's interval, since whoever triggered it could not call the user's own timetable."""
    timetable = dag.clock_timetable
    if timetable and schedules.is_own(timetable) and run.run_type in _BY_REQUEST and run.logical_date:
        interval = timetable.infer_manual_data_interval(run_after=for_users(run.logical_date))
        run.data_interval_start, run.data_interval_end = map(as_utc, interval)
