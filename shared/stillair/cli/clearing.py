"""What the commands that clear and mark share: choosing runs, showing a plan, asking, and waiting."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import click

from stillair.cli.hints import hint
from stillair.cli.options import confirm, dry_run_option, grouped, wait_option, yes_option
from stillair.cli.render.tables import instance_label
from stillair.cli.render.terminal import badge, counted, print_table, say
from stillair.cli.results import print_json, wants_json
from stillair.engine.states import TaskState
from stillair.limits import shorten
from stillair.operations.dags.loading import old_code_warning
from stillair.operations.dags.state import heads_among, read_head
from stillair.operations.runs.amending import RunPlan, apply_plans, await_applied
from stillair.operations.runs.selecting import RunFilter
from stillair.store.stack import Store

# A plan with more task instances than this shows only its runs.
INSTANCES_SHOWN = 100
INTERNAL_FIELDS = {"named", "others", "new_version"}

original_version_option = click.option(
    "--original-version", is_flag=True, help="Keep each run on the version that it has."
)
recursive_option = click.option(
    "--recursive/--no-recursive",
    default=None,
    help="Also clear the tasks of other DAGs that cleared ExternalTaskMarkers name. On with --downstream.",
)


@dataclass(frozen=True)
class PlanOptions:
    dry_run: bool
    yes: bool
    wait: int


plan_options = grouped("options", PlanOptions, dry_run_option, yes_option, wait_option(30))
run_filter_options = grouped(
    "wanted",
    RunFilter,
    click.argument("dag_id"),
    click.option("--dag-regex", "-R", "is_regex", is_flag=True, help="Each DAG in whose id DAG_ID is found."),
    click.option("--run-id", help="Only this run."),
    click.option("--partition-key", help="Only runs with this partition key."),
    click.option("--start-date", "-s", "start", metavar="TIME", help="From this logical or partition date."),
    click.option("--end-date", "-e", "end", metavar="TIME", help="To this date, whose whole day counts."),
)


def carry_out(store: Store, plans: list[RunPlan], verb: str, options: PlanOptions) -> None:
    instances = sum(len(plan.tasks) for plan in plans)
    extent = f"{counted(instances, 'task instance')} in {counted(len(plans), 'run')}"
    is_applied = bool(plans) and not options.dry_run
    # With --json the plan is shown only to someone who is about to be asked.
    if plans and (not wants_json() or (is_applied and not options.yes)):
        _show(plans, by_instance=0 < instances <= INSTANCES_SHOWN, stderr=wants_json())
    if any(plan.is_forced for plan in plans):
        say("The scheduler cannot move this run on, so no teardown or callback of it will run.", stderr=True)
    cleared = (plan.dag_id for plan in plans if verb == "Clear")
    for warning in filter(None, (old_code_warning(store, head) for head in heads_among(store, cleared))):
        say(warning, stderr=True)
    pending = []
    if is_applied:
        confirm(f"{verb} {extent}?", options.yes)
        apply_plans(store, plans)
        pending = await_applied(store, plans, options.wait)
        _note_paused(store, plans)
    if wants_json():
        runs = [_as_json(plan) | {"is_pending": plan.key in pending} for plan in plans]
        print_json({"dry_run": options.dry_run, "runs": runs})
    elif not plans:
        say(f"Nothing to {verb.lower()}.")
    elif options.dry_run:
        say(f"Would {verb.lower()} {extent}.")
    elif pending:
        say(f"Stored, and still pending in {counted(len(pending), 'run')}. `{hint('runs show')}` follows it.")
    else:
        say(f"{verb}ed {extent}.")


def _show(plans: list[RunPlan], by_instance: bool, stderr: bool) -> None:
    runs = (
        (
            plan.dag_id,
            plan.run_id,
            badge(plan.state),
            plan.outcome and badge(plan.outcome),
            _version_after(plan),
            ", ".join(f"{n} {state}" for state, n in Counter(task.state for task in plan.tasks).items())
            or None,
            shorten(", ".join(plan.added_tasks), 200) or None,
            shorten(", ".join(plan.removed_tasks), 200) or None,
        )
        for plan in plans
    )
    print_table(
        "Runs", ("DAG", "Run", "State", "Becomes", "Version", "Tasks", "Gains", "Loses"), runs, stderr
    )
    if by_instance:
        has_many_dags = len({plan.dag_id for plan in plans}) > 1
        tasks = (
            (
                plan.dag_id if has_many_dags else None,
                plan.run_id if len(plans) > 1 else None,
                instance_label(task.task_id, task.map_index),
                badge(task.state),
                "cleared" if task.new_state is TaskState.NONE else badge(task.new_state),
            )
            for plan in plans
            for task in plan.tasks
        )
        print_table("Tasks", ("DAG", "Run", "Task", "State", "Becomes"), tasks, stderr)


def _version_after(plan: RunPlan) -> int | str:
    if plan.new_version is None:
        return plan.version
    number = plan.new_version.number
    return f"{number}, with the latest files" if number == plan.version else f"{plan.version} to {number}"


def _as_json(plan: RunPlan) -> dict[str, Any]:
    new_version = plan.new_version.number if plan.new_version else plan.version
    return plan.model_dump(mode="json", exclude=INTERNAL_FIELDS) | {"new_version": new_version}


def _note_paused(store: Store, plans: list[RunPlan]) -> None:
    for dag_id in sorted({plan.dag_id for plan in plans if not plan.outcome}):
        if read_head(store, dag_id).is_paused:
            say(f"{dag_id} is paused, so nothing starts until:", hint("dags unpause", dag_id), stderr=True)
