"""What the routes that clear and mark share."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from stillair import limits
from stillair.api.models.task_instances import TaskInstanceCollectionResponse, instance_responses
from stillair.api.routing import Call
from stillair.operations.dags.state import read_head
from stillair.operations.runs.amending import RunPlan, apply_plans, await_applied
from stillair.operations.runs.reading import Instance, instances_of, read_run
from stillair.store.stack import Store

# Most changes take one step of the scheduler. One that has to stop a task takes until its next heartbeat.
SECONDS_TO_APPLY = 3
INSTANCES_SHOWN = 1_000

Note = Annotated[str, Field(max_length=limits.NOTE_CHARACTERS)]


def carry_out(call: Call, plans: list[RunPlan]) -> None:
    if plans:
        call.facts |= {"runs": len(plans), "task_instances": sum(len(plan.tasks) for plan in plans)}
        if len(dag_ids := {plan.dag_id for plan in plans}) > 1:
            call.facts["changed_dags"] = [*sorted(dag_ids)]
        apply_plans(call.store, plans)
        await_applied(call.store, plans, min(SECONDS_TO_APPLY, call.seconds_left))


def touched_by(
    store: Store, dag_id: str, plans: list[RunPlan], as_changed: bool
) -> TaskInstanceCollectionResponse:
    """The first 1,000 instances that the plans touch, in their present states or in their new ones."""
    heads = [read_head(store, each) for each in sorted({dag_id, *(plan.dag_id for plan in plans)})]
    count, enough = 0, []
    for plan in plans:
        if count < INSTANCES_SHOWN:
            enough.append(plan)
        count += len(plan.tasks)
    found = store.runtime.parallel([partial(_instances, store, plan, as_changed) for plan in enough])
    shown = [each for own in found for each in own][:INSTANCES_SHOWN]
    return TaskInstanceCollectionResponse(
        task_instances=instance_responses(store, heads, shown),
        total_entries=count,
        total_entries_limit=None,
        next_cursor=None,
        previous_cursor=None,
    )


def _instances(store: Store, plan: RunPlan, as_changed: bool) -> list[Instance]:
    run = read_run(store, plan.dag_id, plan.run_id)
    views = [run]
    if plan.new_version:
        # Either version may have tasks that the other lacks. The last one that has a task is shown.
        moved = run.model_copy(update={"version": plan.new_version})
        views = [run, moved] if as_changed else [moved, run]
    known = {
        (each.task.task_id, each.map_index): each for view in views for each in instances_of(store, view)
    }
    return [
        replace(instance, state=change.new_state) if as_changed else instance
        for change in plan.tasks
        if (instance := known.get((change.task_id, change.map_index)))
    ]
