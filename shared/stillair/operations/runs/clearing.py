"""Planning a clear: which task instances will run again, in which runs, and under which version."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import pendulum

from stillair import limits
from stillair.actions.runs import refuse_if_expired
from stillair.documents import JsonObject, as_utc
from stillair.engine.instances import UNMAPPED, Pick, instance_name, split_name
from stillair.engine.serialized import SerializedDag, SerializedMarker
from stillair.engine.states import TaskState, TriggerRule
from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.operations.runs.amending import InstanceChange, RunPlan
from stillair.operations.runs.selecting import (
    RunFilter,
    TaskFilter,
    related,
    relatives,
    select_heads,
    select_runs,
)
from stillair.records.dags import DagHead, Version, dag_key
from stillair.records.history import TaskItems
from stillair.records.jobs import Job
from stillair.records.keys import Key
from stillair.records.runs import CLEAR_ALL, DateClaim, Run, date_key, run_key
from stillair.records.sources import version_in_force
from stillair.store.stack import Store

WAY_OUT = "Or clear without following markers, by --no-recursive or include_downstream_dags=false."
FAILED_STATES = (TaskState.FAILED, TaskState.UPSTREAM_FAILED)
RULES_THAT_A_FAILURE_STOPS = (
    TriggerRule.ALL_SUCCESS,
    TriggerRule.NONE_FAILED,
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
)


@dataclass(frozen=True)
class Clear:
    runs: RunFilter
    tasks: TaskFilter = field(default_factory=TaskFilter)
    only_failed: bool = False
    only_running: bool = False
    # Keep each run on the version that it has, instead of moving it to the DAG's latest.
    original_version: bool = False
    # Whether to follow the `ExternalTaskMarker`s that are cleared. None does so when clearing downstream.
    recursive: bool | None = None

    @property
    def states(self) -> tuple[TaskState, ...]:
        """The states to clear. Empty means all."""
        return FAILED_STATES * self.only_failed + (TaskState.RUNNING,) * self.only_running


@dataclass
class _Target:
    run: Run
    version: Version
    # How many markers lie between this run and one that was asked for, and how many the first allows.
    depth: int = 0
    depth_allowed: int | None = None
    # The tasks of this run that markers name.
    marked: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, store: Store, clear: Clear, head: DagHead, run: Run) -> "_Target":
        return cls(run, run.version if clear.original_version else version_in_force(store, head))


def plan_clear(store: Store, clear: Clear, runs: list[Run] | None = None) -> list[RunPlan]:
    """`runs` is for a caller that has already chosen the runs of one DAG."""
    heads = select_heads(store, clear.runs)
    if removed := [head.dag_id for head in heads if head.is_retired]:
        raise StillairError(f"The DAG {removed[0]!r} has been removed. Publish it again to run it.")
    targets = [
        _Target.of(store, clear, head, run)
        for head in heads
        for run in (select_runs(store, head, clear.runs) if runs is None else runs)
    ]
    versions = [*(head.version for head in heads), *(target.version for target in targets)]
    if clear.tasks.names_tasks:
        versions += [target.run.version for target in targets if not target.run.remains]
    clear.tasks.check([store.dag(digest) for digest in sorted({version.dag_hash for version in versions})])
    return _plan_all(store, clear, targets)


def failures_in_the_way(store: Store, run: Run, plan: RunPlan) -> list[str]:
    """The failed tasks that the plan leaves so, though a task that it clears cannot run after a failure."""
    dag = store.dag((plan.new_version or run.version).dag_hash)
    cleared = {(each.task_id, each.map_index) for each in plan.tasks if each.task_id in dag.task_positions}
    above = {
        upstream
        for pick in cleared
        if (task := dag.task(pick[0])).trigger_rule in RULES_THAT_A_FAILURE_STOPS
        for upstream in related(dag, pick, task.upstream)
    }
    jobs = TaskItems(store, run, dag).among(above - cleared)
    failed = (split_name(name) for name, job in jobs.items() if job.state in FAILED_STATES)
    return sorted({pick[0] for pick in failed if pick not in cleared})


def _plan_all(store: Store, clear: Clear, targets: list[_Target]) -> list[RunPlan]:
    """Plans the targets, and then the runs that their markers lead to, until no marker is new."""
    by_run = {target.run.key: target for target in targets}
    plans: dict[Key, RunPlan] = {}
    followed: set[tuple[Key, str]] = set()
    while targets:
        planned = store.runtime.parallel([partial(_plan, store, clear, target) for target in targets])
        made = {plan.key: plan for plan in planned if plan}
        plans |= made
        if not (clear.tasks.downstream if clear.recursive is None else clear.recursive):
            break
        markers = [(key, each) for key, plan in made.items() for each in _markers(store, by_run[key], plan)]
        targets = _follow(store, clear, by_run, [each for each in markers if each not in followed])
        followed.update(markers)
    return list(plans.values())


def _markers(store: Store, target: _Target, plan: RunPlan) -> list[str]:
    cleared = {change.task_id for change in plan.tasks}
    tasks = store.dag(target.version.dag_hash).tasks
    return [task.task_id for task in tasks if task.marker and task.task_id in cleared]


def _follow(
    store: Store, clear: Clear, by_run: dict[Key, _Target], markers: list[tuple[Key, str]]
) -> list[_Target]:
    """Adds what these markers name to `by_run`, and returns the targets that have to be planned afresh."""
    sources = [
        (by_run[key], store.dag(by_run[key].version.dag_hash), marker_id) for key, marker_id in markers
    ]
    found = store.runtime.parallel(
        [partial(_marked_task, store, source.run, dag, marker_id) for source, dag, marker_id in sources]
    )
    changed: dict[Key, _Target] = {}
    for (source, dag, marker_id), named in zip(sources, found, strict=True):
        if named is None:
            continue
        head, run, task_id = named
        marker = dag.task(marker_id).marker
        assert marker
        allowed = source.depth_allowed or marker.recursion_depth
        if source.depth >= allowed:
            raise StillairError(
                f"The marker {marker_id!r} of {dag.dag_id!r} would take the clear past the recursion_depth "
                f"of the first marker, which is {allowed}. Raise that and publish. {WAY_OUT}"
            )
        new = replace(_Target.of(store, clear, head, run), depth=source.depth + 1, depth_allowed=allowed)
        target = changed[run.key] = by_run.setdefault(run.key, new)
        target.marked.add(task_id)
    return list(changed.values())


def _plan(store: Store, clear: Clear, target: _Target) -> RunPlan | None:
    run, version, is_asked_for = target.run, target.version, not target.depth
    is_whole = is_asked_for and not (clear.tasks.names_tasks or clear.states)
    if run.remains and (run.consumed or not is_whole):
        if clear.runs.run_id and is_asked_for:
            refuse_if_expired(run)
        return None
    dag, old_dag = store.dag(version.dag_hash), store.dag(run.version.dag_hash)
    instances = TaskItems(store, run, dag)
    if is_asked_for and not clear.tasks.names_tasks:
        stored = instances.stored().values()
        # Most runs of a long history have nothing in these states, and need no look at each task.
        if clear.states and not any(job.state in clear.states for job in stored):
            return None
    former = _picks_under_old_names(clear.tasks, dag, old_dag) if is_asked_for else set()
    picks = _picks(clear, target, dag, instances, former)
    jobs = instances.among(picks)
    if is_asked_for and not clear.tasks.names_tasks:
        jobs |= _of_removed_tasks(instances, set(_only_in(old_dag, dag)), clear.states)
    elif removed := {task_id for task_id, _ in former if task_id not in dag.task_positions}:
        jobs |= _of_removed_tasks(instances, removed, clear.states or tuple(TaskState))
    if not (jobs or is_whole):
        return None
    jobs |= instances.among(_reshaped(dag, old_dag))
    # The item of a removed mapped task as a whole is cleared with its instances, but is not one of them.
    listed = (job for name, job in jobs.items() if name in dag.task_positions or not job.size)
    plan = RunPlan.of(run, [InstanceChange.of(job, TaskState.NONE) for job in listed])
    plan.marker_depth = target.depth
    if is_whole:
        plan.others = CLEAR_ALL
    else:
        names = [*(instance_name(*pick) for pick in sorted(picks)), *jobs]
        plan.named = dict.fromkeys(names, TaskState.NONE)
    if version != run.version:
        plan.new_version = version
        plan.added_tasks, plan.removed_tasks = _only_in(dag, old_dag), _only_in(old_dag, dag)
    return plan


def _only_in(dag: SerializedDag, other: SerializedDag) -> list[str]:
    return [task_id for task_id in dag.task_positions if task_id not in other.task_positions]


def _picks_under_old_names(tasks: TaskFilter, dag: SerializedDag, old_dag: SerializedDag) -> set[Pick]:
    """The fix may have renamed a task that is chosen, whose relatives only the run's own version knows."""
    if not tasks.names_tasks:
        return set()
    whole = replace(tasks, map_indexes=(), instances=())
    return whole.with_relatives(old_dag, whole.seeds(old_dag) - whole.seeds(dag))


def _of_removed_tasks(
    instances: TaskItems, removed: set[str], states: tuple[TaskState, ...]
) -> dict[str, Job]:
    """The fix for a failed task may be to remove it, and its run must then be judged again."""
    return {
        name: job
        for name, job in instances.stored().items()
        if split_name(name)[0] in removed and job.state in states
    }


def _reshaped(dag: SerializedDag, old_dag: SerializedDag) -> list[Pick]:
    """The tasks that are mapped in one version and not in the other, so that their results cannot stand."""
    kept = (task for task in dag.tasks if task.task_id in old_dag.task_positions)
    return [
        (task.task_id, UNMAPPED)
        for task in kept
        if (task.expansion is None) != (old_dag.task(task.task_id).expansion is None)
    ]


def _picks(
    clear: Clear, target: _Target, dag: SerializedDag, instances: TaskItems, former: set[Pick]
) -> set[Pick]:
    named = clear.tasks.seeds(dag)
    instances.read(pick for pick in named if pick[1] != UNMAPPED)
    seeds = {pick for pick in named if pick[1] == UNMAPPED or instances.of(*pick)}
    marked = {(task_id, UNMAPPED) for task_id in target.marked if task_id in dag.task_positions}
    picks = marked | relatives(dag, marked, downstream=True) if marked else set()
    picks |= set() if target.depth else clear.tasks.with_relatives(dag, seeds)
    picks |= {pick for pick in former if pick[0] in dag.task_positions}
    if clear.states:
        picks = {
            split_name(name) for name, job in instances.among(picks).items() if job.state in clear.states
        }
    # Setups are cleared whatever their states, since a task that runs again needs them again.
    return picks.union(*(related(dag, pick, dag.task(pick[0]).cleared_with) for pick in picks))


def _marked_task(
    store: Store, run: Run, dag: SerializedDag, marker_id: str
) -> tuple[DagHead, Run, str] | None:
    """The task that a marker names. None if it has no run, as when its DAG has not reached that date."""
    marker = dag.task(marker_id).marker
    assert marker
    if marker.logical_date is None and run.facts.logical_date is None:
        return None
    conf = store.blobs.value(run.conf) if run.conf else {}
    try:
        dag_id, task_id, date = _rendered(marker, run, dag, conf)
    except Exception as error:
        if run.facts.logical_date is None:
            return None  # The marker's templates most likely use the date that this run lacks.
        raise StillairError(
            f"The marker {marker_id!r} of {dag.dag_id!r} names no task and date for the run "
            f"{run.facts.run_id}: {shorten(str(error), 200).rstrip('.')}. Correct it and publish. {WAY_OUT}"
        ) from None
    found = store.db.read([dag_key(dag_id), date_key(dag_id, date)])
    head, claim = found.record(DagHead, dag_key(dag_id)), found.record(DateClaim, date_key(dag_id, date))
    if head is None or head.is_retired or claim is None:
        return None
    other = store.db.get(Run, run_key(dag_id, claim.run_id))
    return (head, other, task_id) if other else None


def _rendered(
    marker: SerializedMarker, run: Run, dag: SerializedDag, conf: JsonObject
) -> tuple[str, str, datetime]:
    # Imported here, so that other clears do not load Jinja.
    from stillair.sdk.scheduling.markers import render

    params = {name: param.default["value"] for name, param in dag.params.items() if param.default}
    texts = marker.dag_id, marker.task_id, marker.logical_date or "{{ ts }}"
    dag_id, task_id, written = (render(text, run.facts, params, conf).strip() for text in texts)
    limits.check_id("DAG id", dag_id)
    if not isinstance(date := pendulum.parse(written), datetime):
        raise ValueError(f"{written!r} is not a date and time")
    return dag_id, task_id, as_utc(date)
