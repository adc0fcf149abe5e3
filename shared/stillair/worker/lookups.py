"""Answering what task code asks about runs and task instances. `TaskServices` says what each method means."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import chain

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.instances import split_name
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import DagSummary, InstanceState, RunSummary
from stillair.errors import LimitError
from stillair.events.assets import AssetEvent
from stillair.names import DEFAULT_OWNER
from stillair.records.contents import complete_events
from stillair.records.dags import DagHead, dag_key
from stillair.records.history import TaskItems, pages_of_runs_before, read_instances, states_once_cleared
from stillair.records.jobs import Job, task_key
from stillair.records.keys import HIGHEST, Kind, stamp
from stillair.records.messages import TaskOrder
from stillair.records.runs import Consumed, DateClaim, Run, date_key, run_key
from stillair.store.fed_runs import runs_fed_by
from stillair.store.instances import Instance, lazy_routing, log_url
from stillair.store.stack import Store


class StackLookups:
    _store: Store
    _order: TaskOrder

    def dag_summary(self, dag_id: str) -> DagSummary | None:
        head = self._store.db.get(DagHead, dag_key(dag_id))
        if head is None or head.is_retired:
            return None
        dag = self._store.dag(head.version.dag_hash)
        return DagSummary(
            task_ids=list(dag.task_positions),
            groups=dag.groups,
            is_paused=head.is_paused,
            file=head.version.file,
            owners=sorted({task.owner or DEFAULT_OWNER for task in dag.tasks}),
            tags=dag.tags,
            next_logical_date=head.next_run.logical_date if head.next_run else None,
        )

    def runs(self, dag_id: str, run_ids: list[str], logical_dates: list[datetime]) -> list[RunSummary]:
        claims = self._store.db.get_all(DateClaim, [date_key(dag_id, date) for date in logical_dates])
        return [_summary(run) for run in self._runs(dag_id, [*run_ids, *(claim.run_id for claim in claims)])]

    def runs_between(self, dag_id: str, first: datetime | None, last: datetime | None) -> list[RunSummary]:
        low, high = stamp(first) if first else "", stamp(last) if last else HIGHEST
        kind = Kind.DATE if first or last else Kind.RUN
        most = limits.RUNS_SEARCHED
        items = list(self._store.db.items(kind, dag_id, low, high, limit=most + 1)) if low <= high else []
        if len(items) > most:
            raise LimitError(
                f"The search covers over {most:,} runs of {dag_id}, and Stillair looks no further. "
                "Give run ids, logical dates or a shorter range of dates."
            )
        if kind is Kind.RUN:
            return [_summary(Run.from_item(item)) for item in items]
        return self.runs(dag_id, [DateClaim.from_item(item).run_id for item in items], [])

    def run_conf(self, dag_id: str, run_id: str) -> JsonObject:
        confs = (run.conf for run in self._runs(dag_id, [run_id]) if run.conf)
        return next((self._store.blobs.value(conf) for conf in confs), {})

    def runs_fed_by(self, event_id: str) -> list[RunSummary]:
        return [_summary(fed.run) for fed in runs_fed_by(self._store, [event_id])[event_id]]

    def previous_run(
        self, state: RunState | None, dag_id: str | None = None, before: datetime | None = None
    ) -> RunSummary | None:
        own = self._order.run
        pages = self._earlier(dag_id or own.dag_id, before or own.logical_date, f"a run in the state {state}")
        return next((_summary(run) for run in chain.from_iterable(pages) if state in (None, run.state)), None)

    def triggering_events(self, dag_id: str | None = None, run_id: str | None = None) -> list[AssetEvent]:
        consumed = self._consumed(dag_id, run_id)
        return complete_events(self._store, dag_id or self._order.run.dag_id, consumed) if consumed else []

    def missing_keys(self, dag_id: str | None = None, run_id: str | None = None) -> dict[str, list[str]]:
        consumed = self._consumed(dag_id, run_id)
        return dict(self._store.blobs.value(consumed.missing)) if consumed and consumed.missing else {}

    def instance_states(
        self, dag_id: str, run_ids: list[str], task_ids: list[str] | None, map_index: int | None = None
    ) -> list[InstanceState]:
        runs = self._runs(dag_id, run_ids)
        return [each for run in runs for each in self._instances(run, task_ids, map_index)]

    def previous_instance(
        self, dag_id: str, instance: str, before: datetime, state: TaskState | None
    ) -> tuple[RunSummary, InstanceState] | None:
        task_id, index = split_name(instance)
        for runs in self._earlier(dag_id, before, f"the task {task_id} in the state {state}"):
            keys = {run.key: task_key(dag_id, run.facts.run_id, instance) for run in runs}
            stored = self._store.db.read(keys.values())
            for run in runs:
                # An expired run has no task items, so they cannot rule it out.
                job = Job.found_in(stored, keys[run.key])
                if not run.remains and state not in (None, job.state):
                    continue
                for each in self._instances(run, [task_id], index):
                    if state in (None, each.state):
                        return _summary(run), each
        return None

    def log_url(self, dag_id: str, run_id: str, instance: str, try_number: int) -> str:
        """With no instance, the address is the run's."""
        keys = [run_key(dag_id, run_id), *([task_key(dag_id, run_id, instance)] if instance else [])]
        found = self._store.db.read(keys)
        run = found.record(Run, keys[0])
        if run is None:
            return ""
        url = partial(log_url, self._store.runtime, run.facts, run.started_at or run.facts.run_after)
        return url(Job.found_in(found, keys[1]) if instance else None, try_number)

    def _instances(self, run: Run, task_ids: list[str] | None, index: int | None) -> Iterator[InstanceState]:
        dag, now = self._store.dag(run.version.dag_hash), self._store.runtime.now()
        names = dag.task_positions if task_ids is None else dict.fromkeys(task_ids)
        tasks = [dag.task(task_id) for task_id in names if task_id in dag.task_positions]
        if index is None:
            jobs = read_instances(self._store, run, tasks)
        else:
            jobs = TaskItems(self._store, run).at([(task.task_id, index) for task in tasks])
        routing = lazy_routing(self._store, run.facts.dag_id)
        for job, state in zip(jobs, states_once_cleared(self._store, run, jobs), strict=True):
            yield _state_of(Instance(run, dag.task(split_name(job.key.name)[0]), job, state, now, routing))

    def _consumed(self, dag_id: str | None, run_id: str | None) -> Consumed | None:
        if dag_id is None or run_id is None:
            return self._order.consumed
        return next((run.events_taken for run in self._runs(dag_id, [run_id])), None)

    def _earlier(
        self, dag_id: str, date: datetime | None, wanted: str, is_included: bool = False
    ) -> Iterator[list[Run]]:
        """Yield pages of earlier runs. Past the limit this raises, since "there is none" might be false."""
        count = 0
        for runs in pages_of_runs_before(self._store, dag_id, date, is_included) if date else ():
            if runs and count >= limits.RUNS_SEARCHED:
                raise LimitError(
                    f"Looking back {count:,} runs of {dag_id} did not find {wanted}, and Stillair looks "
                    "no further. Keep what the task needs in a Variable."
                )
            count += len(runs)
            yield runs

    def _runs(self, dag_id: str, run_ids: list[str]) -> list[Run]:
        return self._store.db.get_all(Run, [run_key(dag_id, run_id) for run_id in dict.fromkeys(run_ids)])


def _summary(run: Run) -> RunSummary:
    return RunSummary(
        **run.facts.model_dump(),
        # The state of a run that is about to be cleared is not its outcome.
        state=RunState.QUEUED if run.amendments and run.state.is_finished else run.state,
        queued_at=run.queued_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
        clear_number=run.clear_number,
        note=run.note,
        user=run.user,
        triggered_by=run.triggered_by,
        version=run.version.number,
        has_conf=run.conf is not None,
    )


def _state_of(instance: Instance) -> InstanceState:
    task, job, present = instance.task, instance.job, instance.present_try
    started_at, ended_at = instance.span
    return InstanceState(
        run_id=instance.run.facts.run_id,
        task_id=task.task_id,
        map_index=instance.map_index,
        state=instance.state,
        try_number=job.try_number,
        max_tries=instance.result.cleared_tries + task.retry.retries,
        queued_at=job.since if instance.state is TaskState.QUEUED else None,
        started_at=started_at,
        ended_at=ended_at,
        hostname=present.worker if present else None,
        operator=task.operator,
        pool=task.pool,
        pool_slots=task.pool_slots,
        queue=(present and present.queue) or instance.queue,
        priority=task.priority,
        display_name=instance.display_name,
        label=instance.result.label,
    )
