"""Putting tasks in order: `>>`, `<<`, labels and the `chain` family."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from stillair.errors import DefinitionError

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG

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


class Passage(Linkable):
    """Holds no task, so it joins what comes before it to what comes after."""

    def __init__(self) -> None:
        self.tasks_before: list[BaseOperator] = []
        self.tasks_after: list[BaseOperator] = []

    @property
    def roots(self) -> list[BaseOperator]:
        return list(self.tasks_after)

    @property
    def leaves(self) -> list[BaseOperator]:
        return list(self.tasks_before)


class EdgeModifier(Passage):
    """A caption on a dependency."""

    def __init__(self, label: str | None = None) -> None:
        super().__init__()
        self.label = label

    def add_edge_info(self, dag: DAG, upstream_id: str, downstream_id: str) -> None:
        dag.set_edge_info(upstream_id, downstream_id, {"label": self.label})


def Label(label: str | None) -> EdgeModifier:
    return EdgeModifier(label)


def cross_downstream(from_tasks: Linkables, to_tasks: Linkables) -> None:
    """Every one of `to_tasks` follows every one of `from_tasks`."""
    afters = members_of(to_tasks)
    for before in members_of(from_tasks):
        for after in afters:
            _connect(before, after)


def chain(*tasks: Linkables) -> None:
    """Each follows the one before. Two lists side by side are joined member to member."""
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
    """Each follows the one before. Two lists side by side are joined each to all."""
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
    if isinstance(before, Passage):
        before.tasks_after += roots
    if isinstance(after, Passage):
        after.tasks_before += leaves
    labels = [each for each in (before, after) if isinstance(each, EdgeModifier)]
    for leaf in leaves:
        for root in roots:
            root.put_after(leaf)
            for label in labels:
                label.add_edge_info(root.dag, leaf.task_id, root.task_id)
    before.update_relative(after, upstream=False)
    after.update_relative(before, upstream=True)
