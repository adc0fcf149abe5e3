"""Algorithms on a DAG's whole graph: topological order, what each task reaches, and subsets."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import or_
from typing import TYPE_CHECKING

from stillair.errors import DefinitionError
from stillair.sdk.authoring.dependencies import teardowns_of
from stillair.sdk.authoring.values import WeightRule
from stillair.sdk.exceptions import AirflowDagCycleException
from stillair.sdk.scheduling.weights import clamped

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG

_TASKS_SHOWN = 20


class LocatedError(DefinitionError):
    """A fault of one DAG, at a more exact line than the DAG's own."""

    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


class CycleFound(LocatedError, AirflowDagCycleException): ...


def check_cycle(dag: DAG) -> None:
    in_order(dag)


def in_order(dag: DAG) -> list[BaseOperator]:
    """Ties go by task id, so the order does not depend on the order in which a file makes its tasks."""
    graph = {task_id: sorted(dag.task_dict[task_id].upstream_task_ids) for task_id in sorted(dag.task_dict)}
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        raise _cycle_error(dag, error.args[1]) from None
    ordered: list[BaseOperator] = []
    ready: list[str] = []
    while sorter.is_active():
        for task_id in sorter.get_ready():
            heapq.heappush(ready, task_id)
        ordered.append(dag.get_task(heapq.heappop(ready)))
        sorter.done(ordered[-1].task_id)
    return ordered


def _cycle_error(dag: DAG, cycle: list[str]) -> CycleFound:
    lines = [dag.get_task(after).upstream_lines.get(before) for before, after in pairwise(cycle)]
    shown = cycle if len(cycle) <= _TASKS_SHOWN else [*cycle[: _TASKS_SHOWN - 2], "...", *cycle[-2:]]
    return CycleFound(
        f"The tasks form a cycle: {' >> '.join(shown)}. Remove one of these dependencies.",
        max(filter(None, lines), default=None),
    )


class Reach:
    """What depends on all that is upstream or downstream of a task. A set of tasks is an integer's bits."""

    def __init__(self, ordered: list[BaseOperator]) -> None:
        self._tasks = ordered
        self._bits = {task.task_id: 1 << position for position, task in enumerate(ordered)}
        self._setups = self._set_of(task.task_id for task in ordered if task.is_setup)

    def priority(self, task: BaseOperator) -> int:
        total = clamped(task.priority_weight)
        if task.weight_rule != WeightRule.ABSOLUTE:
            others = (self._above if task.weight_rule == WeightRule.UPSTREAM else self._below)[task.task_id]
            total += sum(
                value * (others & holders).bit_count() for value, holders in self._weight_bits.items()
            )
        return clamped(total)

    def required_setups(self, task: BaseOperator) -> list[str]:
        if task.is_teardown:
            return []
        return sorted({setup.task_id for setup in self._setups_of(task)} - task.upstream_task_ids)

    def cleared_with(self, task: BaseOperator) -> list[str]:
        if task.is_teardown:
            return []
        setups = [task] if task.is_setup else self._setups_of(task)
        together = {each for setup in setups for each in (setup.task_id, *self._teardowns[setup.task_id])}
        return sorted(together - {task.task_id})

    def _setups_of(self, task: BaseOperator) -> list[BaseOperator]:
        """The setups upstream that have no teardown, or have one downstream of the task."""
        if not self._setups:
            return []
        return [
            setup
            for setup in self._members(self._above[task.task_id] & self._setups)
            if not (teardowns := self._set_of(self._teardowns[setup.task_id]))
            or teardowns & self._below[task.task_id]
        ]

    @cached_property
    def _teardowns(self) -> dict[str, list[str]]:
        setups = self._members(self._setups)
        return {setup.task_id: [each.task_id for each in teardowns_of(setup)] for setup in setups}

    @cached_property
    def _weight_bits(self) -> dict[int, int]:
        """Each signed power of two, and the tasks whose weight has it. A sum takes 64 counts at most."""
        holders: dict[int, int] = {}
        for task in self._tasks:
            weight = clamped(task.priority_weight)
            for place in range(abs(weight).bit_length()):
                if abs(weight) >> place & 1:
                    value = (1 if weight > 0 else -1) << place
                    holders[value] = holders.get(value, 0) | self._bits[task.task_id]
        return holders

    @cached_property
    def _above(self) -> dict[str, int]:
        return self._closure(self._tasks, upstream=True)

    @cached_property
    def _below(self) -> dict[str, int]:
        return self._closure(reversed(self._tasks), upstream=False)

    def _closure(self, tasks: Iterable[BaseOperator], upstream: bool) -> dict[str, int]:
        reached: dict[str, int] = {}
        for task in tasks:
            nearest = task.get_direct_relative_ids(upstream)
            reached[task.task_id] = reduce(or_, (reached[each] for each in nearest), self._set_of(nearest))
        return reached

    def _set_of(self, task_ids: Iterable[str]) -> int:
        return reduce(or_, (self._bits[task_id] for task_id in task_ids), 0)

    def _members(self, tasks: int) -> Iterator[BaseOperator]:
        while tasks:
            position = tasks.bit_length() - 1
            yield self._tasks[position]
            tasks ^= 1 << position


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
        kept += teardowns_of(task)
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
