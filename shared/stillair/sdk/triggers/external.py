"""The standard provider's triggers that wait for another DAG's runs or tasks."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from datetime import datetime
from typing import Any

from stillair.sdk.models.lookups import Lookups
from stillair.sdk.sensors.external import count_in, status_of
from stillair.sdk.triggers.base import BaseTrigger, TriggerEvent

_MODULE = "airflow.providers.standard.triggers.external_task"


class WorkflowTrigger(BaseTrigger):
    def __init__(
        self,
        external_dag_id: str,
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        logical_dates: list[datetime] | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        failed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        allowed_states: Iterable[str] | None = None,
        poke_interval: float = 2.0,
        soft_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id, self.run_ids = external_dag_id, run_ids
        self.execution_dates, self.logical_dates = execution_dates, logical_dates or execution_dates
        self.external_task_ids, self.external_task_group_id = external_task_ids, external_task_group_id
        self.failed_states, self.skipped_states = failed_states, skipped_states
        self.allowed_states, self.poke_interval, self.soft_fail = allowed_states, poke_interval, soft_fail

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = (
            "external_dag_id external_task_ids external_task_group_id failed_states skipped_states "
            "allowed_states poke_interval soft_fail run_ids logical_dates"
        )
        return f"{_MODULE}.WorkflowTrigger", {name: getattr(self, name) for name in names.split()}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        def count(states: list[str]) -> float:
            return count_in(Lookups, self, states, logical_dates=self.logical_dates, run_ids=self.run_ids)

        while not (status := status_of(self, count, len(self.run_ids or self.logical_dates or ()))):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent({"status": status})


class DagStateTrigger(BaseTrigger):
    def __init__(
        self,
        dag_id: str,
        states: list[Any],
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        poll_interval: float = 5.0,
    ) -> None:
        super().__init__()
        self.dag_id, self.states, self.poll_interval = dag_id, states, poll_interval
        self.run_ids, self.execution_dates = run_ids, execution_dates

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("dag_id", "states", "poll_interval", "run_ids", "execution_dates")
        return f"{_MODULE}.DagStateTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        states = await self.validate_count_dags_af_3(len(self.run_ids or self.execution_dates or ()))
        path, arguments = self.serialize()
        yield TriggerEvent((path, arguments | states))

    async def validate_count_dags_af_3(self, runs_ids_or_dates_len: int = 0) -> dict[str, str]:
        """Waits until that many runs are in one of the states, and gives each named run's."""
        asked = {"run_ids": self.run_ids, "logical_dates": self.execution_dates, "states": self.states}
        while Lookups.get_dr_count(self.dag_id, **asked) != runs_ids_or_dates_len:  # type: ignore[arg-type]
            await asyncio.sleep(self.poll_interval)
        return {run_id: Lookups.get_dagrun_state(self.dag_id, run_id) for run_id in self.run_ids or ()}
