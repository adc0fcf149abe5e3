"""What depends on all that is upstream or downstream of a task. A set of tasks is the bits of an integer."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from operator import or_

from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.checks import WeightRule
from stillair.sdk.scheduling.weights import clamped


class Reach:
    def __init__(self, ordered: list[BaseOperator]) -> None:
        self._tasks = ordered
        self._bits = {task.task_id: 1 << position for position, task in enumerate(ordered)}
        self._setups = self._set_of(task.task_id for task in ordered if task.is_setup)

    def priority(self, task: BaseOperator) -> int:
        total = clamped(task.priority_weight)
        if task.weight_rule != WeightRule.ABSOLUTE:
            others = (self._above if task.weight_rule == WeightRule.UPSTREAM else self._below)[task.task_id]
            total += sum(
                value * (others & holders).bit_count() for value, holders in self._weight_digits.items()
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
        """Those upstream that have no teardown, or have one downstream of the task."""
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
        return {
            setup.task_id: [each.task_id for each in setup.downstream_list if each.is_teardown]
            for setup in self._members(self._setups)
        }

    @cached_property
    def _weight_digits(self) -> dict[int, int]:
        """For each signed power of two, the tasks whose weight has it. A sum then takes 64 counts at most."""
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
