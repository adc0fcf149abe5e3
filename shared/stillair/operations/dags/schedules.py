"""A published DAG's schedule: in words, and as a timetable. A user's own answers through a worker."""

from functools import partial

from stillair import partitions, schedules
from stillair.actions.evaluating import ask_timetable
from stillair.engine.planning import allows, bounds_of
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.errors import StillairError
from stillair.records.dags import DagHead
from stillair.schedules import Bounds, PlannedRun, Timetable
from stillair.schedules.base import OwnTimetable
from stillair.store.stack import Store

RUNS_PER_QUESTION = 250
WAIT_SECONDS, POLL_SECONDS = 120, 0.1


def describe_schedule(dag: SerializedDag) -> str | None:
    parts = [schedules.from_serialized(dag.timetable).caption] if dag.timetable else []
    if dag.assets:
        mapper = dag.assets.default_mapper
        through = "per-asset mappers" if dag.assets.mappers else mapper and partitions.describe(mapper)
        parts.append(f"{dag.assets.condition} through {through}" if through else str(dag.assets.condition))
    return " or ".join(parts) or None


def timetable_of(store: Store, head: DagHead, give_up_at: float | None = None) -> Timetable | None:
    """`give_up_at`, by `runtime.elapsed()`, bounds the wait for a worker over all questions together."""
    serialized = store.dag(head.version.dag_hash).timetable
    timetable = schedules.from_serialized(serialized) if serialized else None
    if isinstance(timetable, OwnTimetable):
        timetable.ask = _Asker(store, head, give_up_at)
    return timetable


def coming_runs(store: Store, head: DagHead, count: int) -> list[PlannedRun]:
    """The next runs that the schedule will make or, if the DAG is paused, would make were it unpaused now."""
    dag, now = store.dag(head.version.dag_hash), store.runtime.now()
    timetable, bounds = timetable_of(store, head), bounds_of(dag)
    if timetable is None or head.is_retired or not allows(dag, RunType.SCHEDULED):
        return []
    runs: list[PlannedRun] = []
    run = head.next_run or timetable.next_run(head.last_run, bounds, now)
    while run:
        runs.append(run)
        # Each later run follows the one before it, as it will once its time has come.
        run = timetable.next_run(run, bounds._replace(catchup=True), now) if len(runs) < count else None
    return runs


class _Asker:
    """Asks a worker for many runs at once, since a caller that wants one run soon wants the next."""

    def __init__(self, store: Store, head: DagHead, give_up_at: float | None) -> None:
        self._store, self._head, self._give_up_at = store, head, give_up_at
        self._following: dict[tuple[str, Bounds], PlannedRun | None] = {}

    def __call__(self, last: PlannedRun | None, bounds: Bounds) -> PlannedRun | None:
        if (repr(last), bounds) not in self._following:
            runs = self._wait_for(last, bounds)
            following = [*runs, *[None] * (len(runs) < RUNS_PER_QUESTION)]
            pairs = zip([last, *runs], following, strict=False)
            self._following |= {(repr(before), bounds): after for before, after in pairs}
        return self._following[repr(last), bounds]

    def _wait_for(self, last: PlannedRun | None, bounds: Bounds) -> list[PlannedRun]:
        store, head = self._store, self._head
        now, give_up_at = store.runtime.now(), self._give_up_at or store.runtime.elapsed() + WAIT_SECONDS
        # This machine's clock must not decide that a worker's lease has ended.
        ask = partial(
            ask_timetable, store, head, last, bounds, RUNS_PER_QUESTION, now, head.key, repairs=False
        )
        while (runs := ask()) is None:
            if store.runtime.elapsed() > give_up_at:
                raise StillairError(
                    f"No worker has asked the timetable of {head.dag_id}. Try again, or run: stillair doctor"
                )
            store.runtime.sleep(POLL_SECONDS)
        return runs
