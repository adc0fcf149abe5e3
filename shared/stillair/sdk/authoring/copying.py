"""Copies of tasks and DAGs."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG


class Copyable:
    # A deep copy gets shallow copies of these, since they may hold clients or modules.
    shallow_copy_attrs: Sequence[str] = ()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        for name, value in vars(self).items():
            is_shallow = name in self.shallow_copy_attrs
            vars(other)[name] = copy.copy(value) if is_shallow else copy.deepcopy(value, memo)
        return other


def subset_of(
    dag: DAG, named: Iterable[str], downstream: bool, upstream: bool, direct: bool, depth: int | None
) -> DAG:
    """A copy with these tasks, their setups and teardowns, and the relatives asked for."""
    wanted = set(named)
    matched = [task for task in dag.tasks if task.task_id in wanted]
    kept = list(matched)
    for task in matched:
        after = task.get_flat_relatives(depth=depth) if downstream else []
        kept += after
        for each in (task, *after):
            if not (each.is_setup or each.is_teardown):
                kept += each.get_upstreams_only_setups_and_teardowns()
        kept += task.get_upstreams_follow_setups(depth) if upstream else []
        kept += [each for each in task.downstream_list if task.is_setup and each.is_teardown]
    kept += [before for task in kept for before in task.upstream_list] if direct else []
    part = copy.deepcopy(dag)
    _keep_only(part, {task.task_id for task in kept})
    part.partial = len(part.task_dict) < len(dag.task_dict)
    return part


def _keep_only(dag: DAG, task_ids: set[str]) -> None:
    groups = {
        name: group
        for name, group in dag.task_group_dict.items()
        if any(each.task_id in task_ids for each in group)
    }
    dag.task_dict = {name: task for name, task in dag.task_dict.items() if name in task_ids}
    dag.task_group_dict = groups
    dag.task_group.used_group_ids.intersection_update({*task_ids, *groups})
    for group in (dag.task_group, *groups.values()):
        group.children = {name: each for name, each in group.children.items() if name in group.used_group_ids}
        group.upstream_group_ids.intersection_update(groups)
        group.downstream_group_ids.intersection_update(groups)
    for node in (*dag.tasks, *groups.values()):
        node.upstream_task_ids &= task_ids
        node.downstream_task_ids &= task_ids
