"""What tasks and groups share: a place in a DAG, and the tasks before and after it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stillair.errors import DefinitionError
from stillair.sdk.authoring.links import Linkable
from stillair.sdk.execution.logs import Logs

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.authoring.groups import TaskGroup


class Node(Linkable, Logs):
    upstream_task_ids: set[str]
    downstream_task_ids: set[str]
    # A top-level task's or group's is the DAG's root group.
    task_group: TaskGroup | None
    _dag: DAG | None = None

    @property
    def node_id(self) -> str:
        raise NotImplementedError

    def get_dag(self) -> DAG | None:
        return self._dag

    def has_dag(self) -> bool:
        return self._dag is not None

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{getattr(self, 'owner', 'airflow')}"

    def _tasks_with_ids(self, task_ids: set[str]) -> list[BaseOperator]:
        return [self._dag.get_task(task_id) for task_id in sorted(task_ids)] if self._dag else []

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self._tasks_with_ids(self.upstream_task_ids)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self._tasks_with_ids(self.downstream_task_ids)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return self._tasks_with_ids(self.get_direct_relative_ids(upstream))

    def get_flat_relative_ids(self, *, upstream: bool = False, depth: int | None = None) -> set[str]:
        if depth is not None and depth < 0:
            raise DefinitionError(f"depth is {depth}. Give 0 or more, or None.")
        found: set[str] = set()
        layer, steps = self.get_direct_relative_ids(upstream), 0
        while layer and steps != depth:
            found |= layer
            beyond = (task.get_direct_relative_ids(upstream) for task in self._tasks_with_ids(layer))
            layer, steps = set().union(*beyond) - found, steps + 1
        return found

    def get_flat_relatives(self, upstream: bool = False, depth: int | None = None) -> list[BaseOperator]:
        return self._tasks_with_ids(self.get_flat_relative_ids(upstream=upstream, depth=depth))

    def get_upstreams_follow_setups(self, depth: int | None = None) -> Iterator[BaseOperator]:
        """All that is upstream, and the teardowns of the setups among that."""
        for task in self.get_flat_relatives(upstream=True, depth=depth):
            yield task
            yield from (each for each in _teardowns_of(task) if each is not self)

    def get_upstreams_only_setups(self) -> Iterator[BaseOperator]:
        """The setups upstream that have no teardown, or have one that is downstream of this."""
        after = self.get_flat_relative_ids()
        for task in self.get_flat_relatives(upstream=True):
            teardowns = {each.task_id for each in _teardowns_of(task)}
            if task.is_setup and (not teardowns or teardowns & after):
                yield task

    def get_upstreams_only_setups_and_teardowns(self) -> Iterator[BaseOperator]:
        for setup in self.get_upstreams_only_setups():
            yield setup
            yield from (each for each in _teardowns_of(setup) if each is not self)

    def iter_mapped_task_groups(self) -> Iterator[TaskGroup]:
        """Mapped groups do not nest, so it gives one at most."""
        if group := self.get_closest_mapped_task_group():
            yield group

    def get_closest_mapped_task_group(self) -> TaskGroup | None:
        group: TaskGroup | None = getattr(self, "mapped_group", None)
        return group


def _teardowns_of(task: BaseOperator) -> list[BaseOperator]:
    return [each for each in task.downstream_list if each.is_teardown] if task.is_setup else []
