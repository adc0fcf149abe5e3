"""What a DAG had in Airflow 2: its schedule's ticks, its planned runs, and those that a task can read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING, Any

from dateutil.relativedelta import relativedelta

from stillair.schedules import Timetable
from stillair.schedules.base import DagRunInfo, DataInterval, NoMoreTicksError, TimeRestriction, for_users
from stillair.schedules.cron import PRESETS, Cron
from stillair.schedules.deltas import shift
from stillair.sdk.authoring.values import as_time, as_utc_time
from stillair.sdk.timezone import utcnow
from stillair.sdk.unavailable import unavailable
from stillair.times import as_utc

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.models.dag_run import DagRun


def _needs_database(name: str, use: str) -> Any:
    return unavailable(name, f"Stillair has no Airflow database, which dag.{name}() changes. Use {use}.")


class OldDagMethods:
    dag_id: str
    schedule: Any
    timetable: Any
    catchup: bool
    start_date: Any
    end_date: Any
    subdags: tuple[()] = ()
    is_subdag = False
    parent_dag = None

    clear = _needs_database("clear", "`stillair runs clear`, or the API")
    create_dagrun = _needs_database("create_dagrun", "TriggerDagRunOperator, or dag.test() in a test")
    run = _needs_database("run", "`stillair backfill`, or dag.test() in a test")
    set_task_instance_state = _needs_database("set_task_instance_state", "`stillair tasks mark`, or the API")

    @property
    def filepath(self: Any) -> str:
        return str(self.relative_fileloc or self.fileloc)

    def get_tree_view(self: Any) -> str:
        def lines(tasks: list[BaseOperator], depth: int) -> Iterator[str]:
            for task in sorted(tasks, key=lambda each: each.task_id):
                yield f"{'    ' * depth}{task!r}\n"
                yield from lines(task.downstream_list, depth + 1)

        return "".join(lines(self.roots, 0))

    def tree_view(self) -> None:
        print(self.get_tree_view(), end="")

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @property
    def schedule_interval(self) -> Any:
        """For a timetable, its cron or its delta if it has one."""
        if isinstance(self.schedule, Timetable):
            cron = getattr(self.schedule, "expression", None)
            return cron or getattr(self.schedule, "delta", self.schedule)
        return self.schedule

    @property
    def normalized_schedule_interval(self) -> Any:
        schedule = self.schedule_interval
        return (PRESETS | {"@once": None}).get(schedule, schedule) if isinstance(schedule, str) else schedule

    def following_schedule(self, dttm: datetime) -> datetime | None:
        return self._tick_beside(dttm, is_after=True)

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        return self._tick_beside(dttm, is_after=False)

    def _tick_beside(self, time: datetime, is_after: bool) -> datetime | None:
        """Returns None unless the schedule is a cron or a delta."""
        known, time = vars(self.timetable.clock_part or Timetable()), as_utc(as_time("The time", time))
        with suppress(NoMoreTicksError):
            if isinstance(delta := known.get("delta"), timedelta | relativedelta):
                return as_utc_time("The tick", shift(time, delta if is_after else -delta))
            if isinstance(cron := known.get("_cron"), Cron):
                return as_utc_time("The tick", cron.after(time) if is_after else cron.before(time))
        return None

    def next_dagrun_info(self, last_automated_dagrun: Any, *, restricted: bool = True) -> DagRunInfo | None:
        """The run after one with this data interval or logical date. Given None, the first run."""
        last = last_automated_dagrun
        last = self.infer_automated_data_interval(last) if isinstance(last, datetime) else last
        limits = (self.start_date, self.end_date, self.catchup) if restricted else (None, None, True)
        info: DagRunInfo | None = self.timetable.next_dagrun_info(
            last_automated_data_interval=last, restriction=TimeRestriction(*limits)
        )
        return info

    def infer_automated_data_interval(self, logical_date: datetime) -> DataInterval:
        date = for_users(logical_date)
        info = next(self._infos_from(date), None)
        is_tick = info is not None and info.logical_date == date
        return info.data_interval if info and info.data_interval and is_tick else DataInterval.exact(date)

    def get_run_data_interval(self, run: DagRun) -> DataInterval:
        if run.data_interval_start and run.data_interval_end:
            return DataInterval(run.data_interval_start, run.data_interval_end)
        return self.infer_automated_data_interval(run.logical_date or run.run_after)

    def _infos_from(self, earliest: datetime | None) -> Iterator[DagRunInfo]:
        restriction = TimeRestriction(as_utc_time("The start", earliest or self.start_date), None, True)
        info = None
        while info := self.timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=restriction):
            yield info

    def iter_dagrun_infos_between(self, earliest: datetime | None, latest: datetime) -> Iterator[DagRunInfo]:
        end = for_users(latest)
        return takewhile(
            lambda info: (info.logical_date or info.run_after) <= end, self._infos_from(earliest)
        )

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[Any]:
        return [
            info.logical_date for info in self.iter_dagrun_infos_between(start_date, end_date or utcnow())
        ]

    def date_range(
        self, start_date: datetime, num: int | None = None, end_date: datetime | None = None
    ) -> list[Any]:
        """The start date, and the logical dates after it."""
        start, end = for_users(start_date), for_users(end_date or utcnow())
        later = (info.logical_date for info in self._infos_from(start) if info.logical_date != start)
        dates = chain([start], later)
        return list(takewhile(lambda date: date <= end, dates) if num is None else islice(dates, num))

    def _runs(self, **filters: Any) -> list[DagRun]:
        from stillair.sdk.models.dag_run import DagRun

        return DagRun.find(dag_id=self.dag_id, **filters)

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: object = None
    ) -> DagRun | None:
        if not (execution_date or run_id):
            raise TypeError("get_dagrun() has nothing to look for. Give an execution_date or a run_id.")
        return next(iter(self._runs(execution_date=execution_date, run_id=run_id)), None)

    def get_dagruns_between(
        self, start_date: datetime, end_date: datetime, session: object = None
    ) -> list[DagRun]:
        return self._runs(execution_start_date=start_date, execution_end_date=end_date)

    def get_last_dagrun(
        self, session: object = None, include_externally_triggered: bool = False
    ) -> DagRun | None:
        return next(
            reversed(self._runs(external_trigger=None if include_externally_triggered else False)), None
        )

    def get_latest_execution_date(self, session: object = None) -> datetime | None:
        last = self.get_last_dagrun(include_externally_triggered=True)
        return last.logical_date if last else None

    latest_execution_date = property(get_latest_execution_date)

    def has_dag_runs(self, session: object = None, include_externally_triggered: bool = True) -> bool:
        return self.get_last_dagrun(session, include_externally_triggered) is not None

    def get_active_runs(self) -> list[datetime | None]:
        return [run.logical_date for run in self._runs(state="running")]

    def get_num_active_runs(
        self, external_trigger: bool | None = None, only_running: bool = True, session: object = None
    ) -> int:
        states = ["running"] if only_running else ["running", "queued"]
        return sum(len(self._runs(state=state, external_trigger=external_trigger)) for state in states)

    def get_is_paused(self, session: object = None) -> bool:
        from stillair.sdk.models.lookups import Lookups

        return bool(Lookups.get_dag(self.dag_id).is_paused)

    is_paused = property(get_is_paused)
