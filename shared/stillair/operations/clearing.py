"""Planning a clear: which instances of which runs will run again, and under which version."""

from dataclasses import dataclass, field
from functools import partial

from stillair.engine.forms import DagForm, TaskForm
from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.states import TaskState
from stillair.errors import StillairError
from stillair.operations.amending import InstanceChange, Instances, RunPlan
from stillair.operations.selecting import Pick, RunFilter, TaskFilter, related, select_heads, select_runs
from stillair.scheduler.requests import CLEAR_ALL, refuse_if_expired
from stillair.store.dags import Version
from stillair.store.runs import Run
from stillair.store.stack import Store

FAILED_STATES = (TaskState.FAILED, TaskState.UPSTREAM_FAILED)


@dataclass(frozen=True)
class Clear:
    runs: RunFilter
    tasks: TaskFilter = field(default_factory=TaskFilter)
    only_failed: bool = False
    only_running: bool = False
    # Keep each run on the version that it has, instead of moving it to the DAG's latest.
    original_version: bool = False

    @property
    def states(self) -> tuple[TaskState, ...]:
        """Empty for any."""
        return FAILED_STATES * self.only_failed + (TaskState.RUNNING,) * self.only_running


def plan_clear(store: Store, clear: Clear, runs: list[Run] | None = None) -> list[RunPlan]:
    """A caller that has chosen the `runs` of one DAG itself gives them."""
    heads = select_heads(store, clear.runs)
    if removed := [head.dag_id for head in heads if head.is_retired]:
        raise StillairError(f"The DAG {removed[0]!r} has been removed. Publish it again to run it.")
    targets = [
        (run, run.version if clear.original_version else head.version)
        for head in heads
        for run in (select_runs(store, head, clear.runs) if runs is None else runs)
    ]
    versions = [*(head.version for head in heads), *(version for _, version in targets)]
    clear.tasks.check([store.form(digest) for digest in sorted({version.form for version in versions})])
    plans = store.runtime.parallel([partial(_plan, store, clear, *target) for target in targets])
    return [plan for plan in plans if plan]


def _plan(store: Store, clear: Clear, run: Run, version: Version) -> RunPlan | None:
    is_whole = not (clear.tasks.names_tasks or clear.states)
    if run.remains and (run.consumed or not is_whole):
        if clear.runs.run_id:
            refuse_if_expired(run)
        return None
    form, old_form = store.form(version.form), store.form(run.version.form)
    instances = Instances(store, run, form)
    picks = _picks(clear, form, instances)
    jobs = list(instances.among(picks).values())
    if not clear.tasks.names_tasks:
        # The fix for a failed task may be to remove it, and its run must then be judged again.
        jobs += [
            job
            for name, job in instances.stored.items()
            if split_name(name)[0] not in form.task_positions
            and split_name(name)[0] in old_form.task_positions
            and job.state in clear.states
        ]
    if not (jobs or is_whole):
        return None
    reshaped = instances.among(
        (task.task_id, UNMAPPED) for task in form.tasks if _is_reshaped(task, old_form)
    )
    jobs += [job for job in reshaped.values() if job not in jobs]
    plan = RunPlan.of(run, [InstanceChange.of(job, TaskState.NONE) for job in jobs])
    if is_whole:
        plan.others = CLEAR_ALL
    else:
        names = [*(instance_name(*pick) for pick in sorted(picks)), *(job.key.name for job in jobs)]
        plan.named = dict.fromkeys(names, TaskState.NONE)
    if version != run.version:
        plan.new_version = version
        plan.added_tasks = [each for each in form.task_positions if each not in old_form.task_positions]
        plan.removed_tasks = [each for each in old_form.task_positions if each not in form.task_positions]
    return plan


def _is_reshaped(task: TaskForm, old_form: DagForm) -> bool:
    """It is mapped in one version and not in the other, so its result cannot stand."""
    is_known = task.task_id in old_form.task_positions
    return is_known and (task.expansion is None) != (old_form.task(task.task_id).expansion is None)


def _picks(clear: Clear, form: DagForm, instances: Instances) -> set[Pick]:
    seeds = {pick for pick in clear.tasks.seeds(form) if pick[1] == UNMAPPED or instances.of(pick)}
    picks = clear.tasks.with_relatives(form, seeds)
    if clear.states:
        picks = {
            split_name(name) for name, job in instances.among(picks).items() if job.state in clear.states
        }
    # Whatever their states: a task that runs again needs its setups again.
    return picks.union(*(related(form, pick, form.task(pick[0]).cleared_with) for pick in picks))
