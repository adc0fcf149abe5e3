"""Setup and teardown tasks: marking them, and the `with` blocks that put work between them.

A teardown runs once all that lies between it and its setups has ended, if one of those succeeded or it has
none. Its failure fails the run only with `on_failure_fail_dagrun=True`. Clearing a task between the two
clears both. What follows a task group does not wait for the group's teardowns.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.dependencies import (
    Linkable,
    Linkables,
    cross_downstream,
    members_of,
    teardowns_of,
)

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator


class Markable(Linkable):
    """What can be marked as a setup or a teardown: a task, or its result."""

    def as_setup(self) -> Self:
        for task in self.roots:
            task.is_setup = True
            check_role(task)
        return self

    def as_teardown(
        self, *, setups: Linkables | None = None, on_failure_fail_dagrun: bool | None = None
    ) -> Self:
        for task in self.roots:
            task.is_teardown = True
            task.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
            check_role(task)
        for setup in _tasks_of([] if setups is None else setups):
            setup.as_setup() >> self
        return self

    def __enter__(self) -> Block:
        return Block(self.roots)

    def __exit__(self, *exception: object) -> None:
        scope.current().blocks.pop().close()


class ContextWrapper(list[Markable]):
    """A list of setups or of teardowns that can head a `with` block."""

    def __enter__(self) -> Block:
        return Block(_tasks_of(self))

    def __exit__(self, *exception: object) -> None:
        scope.current().blocks.pop().close()


context_wrapper = ContextWrapper


class Block:
    """The tasks made in a `with` block come after its setups and before its teardowns."""

    def __init__(self, heads: list[BaseOperator]) -> None:
        if all(task.is_setup for task in heads):
            self._setups = heads
            self._teardowns = [each for task in heads for each in teardowns_of(task)]
        elif all(task.is_teardown for task in heads):
            self._setups = [each for task in heads for each in task.upstream_list if each.is_setup]
            self._teardowns = heads
        else:
            raise DefinitionError(
                f"Only setups or only teardowns can head a `with` block, and {heads} are not. "
                "Call as_setup() or as_teardown() first."
            )
        self._members: list[BaseOperator] = []
        scope.current().blocks.append(self)

    def add_task(self, task: Linkables) -> None:
        """Take in a task that was made outside the block."""
        self._members += _tasks_of(task)

    def close(self) -> None:
        """As in Airflow, a task that has a neighbour outside the block is left to that neighbour."""
        work = [task for task in self._members if not (task.is_setup or task.is_teardown)]
        roots = [task for task in work if not task.upstream_task_ids] or work[:1]
        leaves = [task for task in work if not task.downstream_task_ids] or work[-1:]
        cross_downstream(self._setups, roots)
        cross_downstream(leaves, self._teardowns)
        for outer in scope.current().blocks[-1:]:
            cross_downstream(outer._setups, self._setups)
            cross_downstream(self._teardowns, outer._teardowns)


def _tasks_of(side: Linkables) -> list[BaseOperator]:
    return [task for member in members_of(side) for task in member.roots]


def check_role(task: BaseOperator) -> None:
    if task.is_setup and task.is_teardown:
        raise DefinitionError(
            f"The task {task.task_id!r} is both a setup and a teardown. Make it one of them."
        )
    if task.on_failure_fail_dagrun and not task.is_teardown:
        raise DefinitionError(
            f"The task {task.task_id!r} has on_failure_fail_dagrun and is not a teardown. Call as_teardown()."
        )


def check_setups_before(task: BaseOperator) -> None:
    if task.is_teardown or task.trigger_rule == TriggerRule.ALL_SUCCESS:
        return
    if setups := [each.task_id for each in task.upstream_list if each.is_setup]:
        raise DefinitionError(
            f"The task {task.task_id!r} directly follows the setup {setups[0]!r}, so its trigger rule must "
            "be all_success. Change the rule, or put a task between them."
        )


def last_work(tasks: Iterable[BaseOperator]) -> list[BaseOperator]:
    """A group's leaves. What follows a group waits for its work, and not for its teardowns."""
    inside = {task.task_id: task for task in tasks}

    def leads_to_work(task: BaseOperator) -> bool:
        return any(not inside[each].is_teardown for each in task.downstream_task_ids if each in inside)

    pending = [task for task in inside.values() if inside.keys().isdisjoint(task.downstream_task_ids)]
    seen: dict[str, BaseOperator] = {}
    while pending:
        task = pending.pop()
        if task.task_id not in seen and task.is_teardown:
            pending += [each for each in task.upstream_list if each.task_id in inside and not each.is_setup]
        seen[task.task_id] = task
    return [task for task in seen.values() if not (task.is_teardown or leads_to_work(task))]
