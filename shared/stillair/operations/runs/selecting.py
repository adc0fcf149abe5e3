"""Choosing DAGs, runs and task instances by name, pattern, state and time."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import itemgetter

from stillair import limits
from stillair.engine.graph import share_a_group
from stillair.engine.instances import UNMAPPED, Pick
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunState
from stillair.errors import ConflictError, NotFoundError, StillairError
from stillair.operations.dags.dates import DagDates, bounds_in_zone, dates_of, is_bare_date
from stillair.operations.dags.serialized import downstream_ids
from stillair.operations.dags.state import live_heads, read_head
from stillair.operations.partitions.subjects import is_partitioned
from stillair.operations.runs.reading import read_run
from stillair.operations.wording import listed, suggestion
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.dags import DagHead, PublishedVersion
from stillair.records.keys import HIGHEST, Kind, stamp
from stillair.records.runs import DateClaim, Run, run_key, runs_group
from stillair.store.stack import Store

RUNS_NAMED = 10


@dataclass(frozen=True)
class RunFilter:
    dag_id: str
    is_regex: bool = False
    run_id: str | None = None
    partition_key: str | None = None
    states: tuple[RunState, ...] = ()
    # These are kept as typed, since each DAG reads them in its own zone.
    start: str | None = None
    end: str | None = None


@dataclass(frozen=True)
class TaskFilter:
    """With neither ids nor a regex, it chooses every task."""

    # The ids of tasks, or of task groups.
    task_ids: tuple[str, ...] = ()
    regex: str | None = None
    map_indexes: tuple[int, ...] = ()
    upstream: bool = False
    downstream: bool = False
    # Map indexes for single tasks. A task that is not here has all of its instances chosen.
    instances: tuple[Pick, ...] = ()

    @property
    def names_tasks(self) -> bool:
        return bool(self.task_ids) or self.regex is not None

    def check(self, dags: list[SerializedDag]) -> None:
        """Refuse a name that none of the DAGs has: it is a typo, and would silently choose nothing."""
        known = {name for dag in dags for name in (*dag.task_positions, *dag.groups)}
        for task_id in self.task_ids:
            if task_id not in known:
                raise NotFoundError(f"There is no task or group {task_id!r}.{suggestion(task_id, known)}")
        named = [dag.task(task_id) for dag in dags for task_id in self._named_in(dag)]
        if self.regex is not None and not named:
            raise NotFoundError(f"No task id matches {self.regex!r}. `stillair tasks list` shows them.")
        if self.map_indexes and not (self.names_tasks and any(task.expansion for task in named)):
            raise StillairError("A map index chooses an instance of a mapped task. Name such a task.")

    def seeds(self, dag: SerializedDag) -> set[Pick]:
        in_part = {task_id for task_id, _ in self.instances}
        return {pick for pick in self.instances if pick[0] in dag.task_positions} | {
            (task_id, index)
            for task_id in self._named_in(dag)
            if task_id not in in_part
            for index in (
                self.map_indexes if self.map_indexes and dag.task(task_id).expansion else [UNMAPPED]
            )
        }

    def with_relatives(self, dag: SerializedDag, seeds: set[Pick]) -> set[Pick]:
        above = relatives(dag, seeds, downstream=False) if self.upstream else set()
        return seeds | above | (relatives(dag, seeds, downstream=True) if self.downstream else set())

    def _named_in(self, dag: SerializedDag) -> list[str]:
        exact = {member for name in self.task_ids for member in dag.groups.get(name, [name])}
        pattern = None if self.regex is None else compile_regex(self.regex)
        return [
            task_id
            for task_id in dag.task_positions
            if not self.names_tasks or task_id in exact or (pattern and pattern.search(task_id))
        ]


def compile_regex(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise StillairError(
            f"{limits.shorten(pattern, 80)!r} is not a regular expression: {error}. "
            "Write .* for any text, and put a backslash before a literal bracket."
        ) from None


def related(dag: SerializedDag, pick: Pick, task_ids: Iterable[str]) -> Iterator[Pick]:
    """Within a mapped group, an instance's relatives are those of its own index."""
    task, index = dag.task(pick[0]), pick[1]
    return ((each, index if share_a_group(task, dag.task(each)) else UNMAPPED) for each in task_ids)


def relatives(dag: SerializedDag, seeds: set[Pick], downstream: bool) -> set[Pick]:
    neighbours = downstream_ids(dag) if downstream else {task.task_id: task.upstream for task in dag.tasks}
    found: set[Pick] = set()
    pending = list(seeds)
    while pending:
        pick = pending.pop()
        more = set(related(dag, pick, neighbours[pick[0]])) - found
        found |= more
        pending += more
    return found


def select_heads(store: Store, wanted: RunFilter) -> list[DagHead]:
    """A pattern passes over DAGs that have been removed."""
    if not wanted.is_regex:
        return [read_head(store, wanted.dag_id)]
    pattern = compile_regex(wanted.dag_id)
    heads = [head for head in live_heads(store) if pattern.search(head.dag_id)]
    if not heads:
        raise NotFoundError(f"No DAG id matches {wanted.dag_id!r}. `stillair dags list` shows them.")
    return heads


def select_runs(store: Store, head: DagHead, wanted: RunFilter) -> list[Run]:
    """Oldest first."""
    runs: list[Run]
    if wanted.run_id is not None and wanted.is_regex:
        limits.check_id("run id", wanted.run_id)
        runs = store.db.get_all(Run, [run_key(head.dag_id, wanted.run_id)])
    elif wanted.run_id is not None:
        runs = [find_run(store, head.dag_id, wanted.run_id)]
    else:
        runs = _candidates(store, head, wanted.start, wanted.end)
    return [
        run
        for run in _within(_dates(store, head, runs), runs, wanted.start, wanted.end)
        if (not wanted.states or run.state in wanted.states)
        and wanted.partition_key in (None, run.facts.partition_key)
    ]


def find_run(store: Store, dag_id: str, name: str, on_newest: Callable[[str], None] | None = None) -> Run:
    """Find a run by its id or, failing that, by its partition key, logical date or partition date.

    A name that fits several runs is refused. A caller that only reads gives `on_newest`: if those runs are
    all of one partition, it then gets the newest, and `on_newest` hears a sentence that says so.
    """
    try:
        return read_run(store, dag_id, name)
    except NotFoundError:
        head = read_head(store, dag_id)
        found = _runs_with_key(store, dag_id, name)
        with suppress(StillairError):
            found = found or _runs_for(store, head, name)
        if not found:
            raise
    if len(found) == 1:
        return found[0]
    key, *other_keys = {run.facts.partition_key for run in found}
    latest = store.db.get(LatestRun, latest_key(dag_id, key)) if key and not other_keys else None
    found.sort(key=partial(_recency, latest), reverse=True)
    several = f"The DAG {dag_id!r} has {len(found):,} runs for {name}"
    if on_newest and latest:
        on_newest(f"{several}. This is the newest, {found[0].facts.run_id}.")
        return found[0]
    runs = listed([f"{run.facts.run_id} ({run.state})" for run in found], RUNS_NAMED)
    raise ConflictError(f"{several}. Give the id of one. Newest first, they are {runs}.")


def _runs_with_key(store: Store, dag_id: str, key: str) -> list[Run]:
    # The first read keeps a mistyped id from costing a read of every run.
    if store.db.get(LatestRun, latest_key(dag_id, key)) is None:
        return []
    return [run for run in store.db.records(Run, Kind.RUN, dag_id) if run.facts.partition_key == key]


def _recency(latest: LatestRun | None, run: Run) -> tuple[bool, datetime, int]:
    """A backfill's run is due in the past, so only the partition's own record can say that it is newest."""
    is_latest = latest is not None and latest.run_id == run.facts.run_id
    return is_latest, run.facts.run_after, run.consumed.firing if run.consumed else 0


def is_for_a_date(run: Run) -> bool:
    return bool(run.facts.logical_date or run.facts.partition_key)


def was_ever_partitioned(store: Store, head: DagHead) -> bool:
    versions = store.db.records(PublishedVersion, Kind.VERSION, head.dag_id)
    return any(map(is_partitioned, map(store.dag, {each.version.dag_hash for each in versions})))


def _runs_for(store: Store, head: DagHead, text: str) -> list[Run]:
    """A bare date names the run at the start of that day or, without one, any of that day."""
    bounds_in_zone(text, text, "UTC")  # Refuses a mistyped id before it costs a read of every run.
    runs = [run for run in _candidates(store, head, text, text) if is_for_a_date(run)]
    dates = _dates(store, head, runs)
    runs = _within(dates, runs, text, text)
    # Where a clock change repeats the time, the two bounds are its two occurrences.
    for instant in dates.bounds(text, text):
        if exact := [run for run in runs if dates.of_run(run.facts) == instant]:
            return exact
    return runs if is_bare_date(text) else []


def _candidates(store: Store, head: DagHead, start: str | None, end: str | None) -> list[Run]:
    """All of a partitioned DAG's runs are read, since no index orders them by partition date."""
    if not (start or end) or was_ever_partitioned(store, head):
        return list(store.db.records(Run, Kind.RUN, head.dag_id))
    return _runs_near(store, head.dag_id, *dates_of(store, head.dag_id).bounds(start, end))


def _dates(store: Store, head: DagHead, runs: list[Run]) -> DagDates:
    return dates_of(store, head.dag_id, (run.facts for run in runs))


def _within(dates: DagDates, runs: list[Run], start: str | None, end: str | None) -> list[Run]:
    first, last = dates.bounds(start, end)
    dated = sorted(((dates.of_run(run.facts), run) for run in runs), key=itemgetter(0))
    return [run for date, run in dated if (first or date) <= date <= (last or date)]


def _runs_near(store: Store, dag_id: str, first: datetime | None, last: datetime | None) -> list[Run]:
    """The runs with a logical date or a `run_after` in the range."""
    low, high = stamp(first) if first else "", stamp(last) if last else HIGHEST
    claims = map(DateClaim.from_item, store.db.items(Kind.DATE, dag_id, low, high))
    keys = {run_key(dag_id, claim.run_id) for claim in claims}
    return store.db.get_all(Run, sorted(keys.union(store.db.listed("runs", runs_group(dag_id), low, high))))
