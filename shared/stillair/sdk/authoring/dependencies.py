"""The dependencies between tasks: `>>`, `<<`, labels, the `chain` family, and a task's relatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from stillair.errors import DefinitionError
from stillair.sdk.execution.logs import Logs

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.authoring.groups import TaskGroup

Linkables: TypeAlias = "Linkable | Sequence[Linkable]"
Other = TypeVar("Other", bound=Linkables)


class Linkable:
    """Anything that can stand on either side of `>>`."""

    @property
    def roots(self) -> list[BaseOperator]:
        """The tasks that wait for whatever comes before this."""
        raise NotImplementedError

    @property
    def leaves(self) -> list[BaseOperator]:
        """The tasks for which whatever comes after this waits."""
        raise NotImplementedError

    def set_downstream(self, task_or_task_list: Linkables, edge_modifier: EdgeModifier | None = None) -> None:
        chain(self, *filter(None, [edge_modifier and Label(edge_modifier.label)]), task_or_task_list)

    def set_upstream(self, task_or_task_list: Linkables, edge_modifier: EdgeModifier | None = None) -> None:
        chain(task_or_task_list, *filter(None, [edge_modifier and Label(edge_modifier.label)]), self)

    def update_relative(
        self, other: Linkable, upstream: bool = True, edge_modifier: EdgeModifier | None = None
    ) -> None:
        """Called when `other` is put before this, or after it."""

    def as_setup(self) -> Self:
        raise DefinitionError(f"Only a task can be a setup, and {self!r} is not one.")

    def as_teardown(
        self, *, setups: Linkables | None = None, on_failure_fail_dagrun: bool | None = None
    ) -> Self:
        raise DefinitionError(f"Only a task can be a teardown, and {self!r} is not one.")

    def __rshift__(self, other: Other) -> Other:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Other) -> Other:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Linkables) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Linkables) -> Self:
        self.set_downstream(other)
        return self


class PassThrough(Linkable):
    """A label or an empty group. It holds no task, so it joins what comes before it to what comes after."""

    def __init__(self) -> None:
        self.tasks_before: list[BaseOperator] = []
        self.tasks_after: list[BaseOperator] = []

    @property
    def roots(self) -> list[BaseOperator]:
        return list(self.tasks_after)

    @property
    def leaves(self) -> list[BaseOperator]:
        return list(self.tasks_before)


class EdgeModifier(PassThrough):
    """A label on a dependency."""

    def __init__(self, label: str | None = None) -> None:
        super().__init__()
        self.label = label

    def add_edge_info(self, dag: DAG, upstream_id: str, downstream_id: str) -> None:
        dag.set_edge_info(upstream_id, downstream_id, {"label": self.label})


def Label(label: str | None) -> EdgeModifier:
    """Names a dependency in the graph: `a >> Label("if empty") >> b`."""
    return EdgeModifier(label)


def cross_downstream(from_tasks: Linkables, to_tasks: Linkables) -> None:
    """Every one of `to_tasks` follows every one of `from_tasks`."""
    afters = members_of(to_tasks)
    for before in members_of(from_tasks):
        for after in afters:
            _connect(before, after)


def chain(*tasks: Linkables) -> None:
    """Each argument follows the one before. Two lists side by side are joined member to member."""
    for before, after in pairwise(tasks):
        if isinstance(before, Linkable) or isinstance(after, Linkable):
            cross_downstream(before, after)
            continue
        befores, afters = members_of(before), members_of(after)
        if len(befores) != len(afters):
            raise DefinitionError(
                f"chain() cannot pair a list of {len(befores)} with a list of {len(afters)}. "
                "Use chain_linear() to join each to all."
            )
        for pair in zip(befores, afters, strict=True):
            _connect(*pair)


def chain_linear(*elements: Linkables) -> None:
    """Each argument follows the one before. Two lists side by side are joined each to all."""
    if len(elements) < 2:
        raise DefinitionError("chain_linear() needs two or more arguments. To pass a list, write *tasks.")
    for before, after in pairwise(elements):
        cross_downstream(before, after)


def members_of(side: object) -> list[Linkable]:
    members: list[Any] = list(side) if isinstance(side, Sequence) and not isinstance(side, str) else [side]
    for member in members:
        if not isinstance(member, Linkable):
            hint = " Call it first: write name() and not name." if callable(member) else ""
            raise DefinitionError(
                f"Only tasks and groups can be put in order, and {member!r} is neither.{hint}"
            )
    return members


def _connect(before: Linkable, after: Linkable) -> None:
    leaves, roots = before.leaves, after.roots
    if isinstance(before, PassThrough):
        before.tasks_after += roots
    if isinstance(after, PassThrough):
        after.tasks_before += leaves
    labels = [each for each in (before, after) if isinstance(each, EdgeModifier)]
    for leaf in leaves:
        for root in roots:
            root.put_after(leaf)
            for label in labels:
                label.add_edge_info(root.dag, leaf.task_id, root.task_id)
    before.update_relative(after, upstream=False)
    after.update_relative(before, upstream=True)


class Node(Linkable, Logs):
    """What tasks and groups share: a place in a DAG, and the tasks before and after it."""

    upstream_task_ids: set[str]
    downstream_task_ids: set[str]
    # At the top level this is the DAG's root group.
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
        nearest = self.get_direct_relative_ids(upstream)
        return self._dag.with_relatives(nearest, upstream, depth) if self._dag else set()

    def get_flat_relatives(self, upstream: bool = False, depth: int | None = None) -> list[BaseOperator]:
        return self._tasks_with_ids(self.get_flat_relative_ids(upstream=upstream, depth=depth))

    def get_upstreams_follow_setups(self, depth: int | None = None) -> Iterator[BaseOperator]:
        """All that is upstream, and the teardowns of the setups among that."""
        for task in self.get_flat_relatives(upstream=True, depth=depth):
            yield task
            yield from (each for each in teardowns_of(task) if each is not self)

    def get_upstreams_only_setups(self) -> Iterator[BaseOperator]:
        """The setups upstream that have no teardown, or have one that is downstream of this."""
        after = self.get_flat_relative_ids()
        for task in self.get_flat_relatives(upstream=True):
            teardowns = {each.task_id for each in teardowns_of(task)}
            if task.is_setup and (not teardowns or teardowns & after):
                yield task

    def get_upstreams_only_setups_and_teardowns(self) -> Iterator[BaseOperator]:
        for setup in self.get_upstreams_only_setups():
            yield setup
            yield from (each for each in teardowns_of(setup) if each is not self)

    def iter_mapped_task_groups(self) -> Iterator[TaskGroup]:
        """Mapped groups do not nest, so there is one at most."""
        if group := self.get_closest_mapped_task_group():
            yield group

    def get_closest_mapped_task_group(self) -> TaskGroup | None:
        return getattr(self, "mapped_group", None)

    def iter_mapped_dependencies(self: Any) -> Iterator[BaseOperator]:
        return iter(self.expand_input.sources if self.expand_input else ())


def teardowns_of(task: BaseOperator) -> list[BaseOperator]:
    return [each for each in task.downstream_list if each.is_teardown] if task.is_setup else []
