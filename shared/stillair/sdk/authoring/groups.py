"""Task groups: a shared id prefix, shared `default_args`, and one thing to put in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from stillair.errors import DefinitionError
from stillair.sdk.aliases import alias_of
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import GROUP_ARGUMENTS
from stillair.sdk.authoring.default_args import named_parameters
from stillair.sdk.authoring.dependencies import EdgeModifier, Linkable, Node, PassThrough, cross_downstream
from stillair.sdk.authoring.expansions import (
    ExpandInput,
    KeywordSets,
    MappedArgument,
    Product,
    check_function_takes,
    check_not_repeated,
)
from stillair.sdk.authoring.setup_teardown import last_work
from stillair.sdk.authoring.values import checked_id
from stillair.sdk.exceptions import TaskAlreadyInTaskGroup

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.typed import keywords

P = ParamSpec("P")
Child = TypeVar("Child", bound="BaseOperator | TaskGroup")


class TaskGroup(PassThrough, Node):
    """`>>` joins the tasks that are in the group at that moment. An empty group passes the order through."""

    # The arguments of `GROUP_ARGUMENTS`.
    tooltip: str
    doc_md: str | None
    ui_color: str
    ui_fgcolor: str

    node_id = alias_of("group_id")

    def __init__(
        self,
        group_id: str | None,
        group_display_name: str | bool = "",
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: dict[str, Any] | None = None,
        add_suffix_on_collision: bool = False,
        **others: Unpack[keywords.ForTaskGroup],
    ) -> None:
        """The DAG's root group has no id."""
        super().__init__()
        GROUP_ARGUMENTS.apply(self, others)
        dag, parent = (dag, None) if group_id is None else scope.placement(dag, parent_group)
        if dag is None:
            raise DefinitionError(f"The group {group_id!r} is in no DAG. Create it inside `with DAG(...)`.")
        if group_id is not None or hasattr(dag, "task_group"):
            parent, group_id = parent or dag.task_group, checked_id("group id", group_id, punctuation="-_")
            group_id = dag.unused_id(group_id, parent) if add_suffix_on_collision else group_id
        self.dag = self._dag = dag
        self.parent_group = self.task_group = parent
        self.group_id: Any = parent.child_id(group_id) if parent and group_id else None
        if isinstance(group_display_name, bool):
            # In Airflow 2 the second argument is `prefix_group_id`.
            prefix_group_id = group_display_name
            group_display_name = ""
        self.group_display_name = group_display_name
        self.label = group_display_name or group_id
        self.add_suffix_on_collision = add_suffix_on_collision
        # Tasks and groups share one set of ids.
        self.used_group_ids: set[str] = parent.used_group_ids if parent else set()
        self.upstream_task_ids, self.downstream_task_ids = set(), set()
        self.upstream_group_ids: set[str] = set()
        self.downstream_group_ids: set[str] = set()
        self.prefix_group_id = prefix_group_id
        inherited = parent.default_args if parent else {}
        self.default_args: dict[str, Any] = {**inherited, **(default_args or {})}
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.expand_input: ExpandInput | None = None
        # This is the group itself or one around it, whichever is mapped.
        self.mapped_group: TaskGroup | None = parent.mapped_group if parent else None
        if parent:
            dag.claim_id(self.node_id)
            dag.task_group_dict[self.node_id] = parent.add(self)

    @classmethod
    def create_root(cls, dag: DAG) -> Self:
        return cls(None, dag=dag)

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def add(self, task: Child) -> Child:
        """As in Airflow, the task keeps its id, and joins the DAG when it is put in order."""
        if task.task_group not in (None, self):
            raise TaskAlreadyInTaskGroup(
                task.node_id, getattr(task.task_group, "group_id", None), self.group_id
            )
        task.task_group = self
        self.children[task.node_id] = task
        return task

    def update_relative(
        self, other: Linkable, upstream: bool = True, edge_modifier: EdgeModifier | None = None
    ) -> None:
        if isinstance(other, TaskGroup):
            (self.upstream_group_ids if upstream else self.downstream_group_ids).add(other.group_id)
        if upstream or not isinstance(other, TaskGroup):
            tasks = other.leaves if upstream else other.roots
            self.get_direct_relative_ids(upstream).update(task.task_id for task in tasks)

    @property
    def upstream_join_id(self) -> str:
        return f"{self.group_id}.upstream_join_id"

    @property
    def downstream_join_id(self) -> str:
        return f"{self.group_id}.downstream_join_id"

    def get_task_group_dict(self) -> dict[Any, TaskGroup]:
        """This group and the groups in it, at any depth."""
        inner = (
            child.get_task_group_dict() for child in self.children.values() if isinstance(child, TaskGroup)
        )
        return {self.group_id: self} | {name: group for groups in inner for name, group in groups.items()}

    def hierarchical_alphabetical_sort(self) -> list[BaseOperator | TaskGroup]:
        return sorted(
            self.children.values(), key=lambda child: (not isinstance(child, TaskGroup), child.node_id)
        )

    def topological_sort(self) -> list[BaseOperator | TaskGroup]:
        """The children in order. A child that is a group depends on all that its tasks depend on."""
        tasks = [
            (name, task)
            for name, child in self.children.items()
            for task in (child if isinstance(child, TaskGroup) else [child])
        ]
        homes = {task.task_id: name for name, task in tasks}
        order = TopologicalSorter[str](dict.fromkeys(self.children, ()))
        for name, task in tasks:
            order.add(name, *sorted({homes.get(each, name) for each in task.upstream_task_ids} - {name}))
        return [self.children[name] for name in order.static_order()]

    def __iter__(self) -> Iterator[BaseOperator]:
        for child in self.children.values():
            yield from child if isinstance(child, TaskGroup) else [child]

    iter_tasks = __iter__

    def has_task(self, task: BaseOperator) -> bool:
        return any(each.task_id == task.task_id for each in self)

    def get_child_by_label(self, label: str) -> BaseOperator | TaskGroup:
        return self.children[self.child_id(label)]

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    @property
    def roots(self) -> list[BaseOperator]:
        inside = {task.task_id for task in self}
        return [task for task in self if inside.isdisjoint(task.upstream_task_ids)] or super().roots

    @property
    def leaves(self) -> list[BaseOperator]:
        return last_work(self) or super().leaves

    def __enter__(self) -> Self:
        scope.current().groups.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        scope.current().groups.pop()

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"


class MappedTaskGroup(TaskGroup):
    def __init__(self, group_id: str, *, expand_input: ExpandInput, **kwargs: Any) -> None:
        super().__init__(group_id, **kwargs)
        if self.mapped_group:
            raise DefinitionError(
                f"The group {self.group_id!r} is mapped inside the mapped group "
                f"{self.mapped_group.group_id!r}, which is not supported. Map one of them, over every "
                "combination."
            )
        self.expand_input, self.mapped_group = expand_input, self


class GroupFunction(Generic[P]):
    """A `@task_group` function. Each call adds a group, and returns the function's result or the group."""

    def __init__(
        self, function: Callable[P, Any], kwargs: dict[str, Any], fixed: dict[str, Any] | None = None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function: Callable[..., Any] = function
        self.kwargs = kwargs
        self._fixed = fixed or {}

    def override(self, **kwargs: Unpack[keywords.ForGroupDecorator]) -> GroupFunction[P]:
        return GroupFunction(self.function, self.kwargs | kwargs, self._fixed)

    # An editor shows the first. The second allows for tasks' results and for what `partial` has given.
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._build(None, args, kwargs)

    def partial(self, **kwargs: Any) -> GroupFunction[P]:
        check_function_takes(self.function, kwargs)
        return GroupFunction(self.function, self.kwargs, self._fixed | kwargs)

    def expand(self, **kwargs: Any) -> Any:
        check_function_takes(self.function, kwargs)
        check_not_repeated(self._fixed, kwargs)
        product = Product(kwargs)
        return self._build(product, (), {name: MappedArgument(product, name) for name in kwargs})

    def expand_kwargs(self, kwargs: Any) -> Any:
        sets = KeywordSets(kwargs)
        arguments = {
            name: MappedArgument(sets, name, () if each.default is each.empty else (each.default,))
            for name, each in named_parameters(self.function).items()
            if name not in self._fixed
        }
        return self._build(sets, (), arguments)

    def _build(self, expand_input: ExpandInput | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        options: dict[str, Any] = {"group_id": self.function.__name__, "tooltip": self.function.__doc__ or ""}
        options |= {"add_suffix_on_collision": True, **self.kwargs}
        group = (
            MappedTaskGroup(expand_input=expand_input, **options) if expand_input else TaskGroup(**options)
        )
        with group:
            result = self.function(*args, **self._fixed | kwargs)
        if expand_input:
            cross_downstream(expand_input.sources, group)
        return group if result is None else result


@overload
def task_group(
    python_callable: Callable[P, Any], **tg_kwargs: Unpack[keywords.ForGroupDecorator]
) -> GroupFunction[P]: ...
@overload
def task_group(
    python_callable: str | None = None, **tg_kwargs: Unpack[keywords.ForGroupDecorator]
) -> Callable[[Callable[P, Any]], GroupFunction[P]]: ...
def task_group(python_callable: Callable[..., Any] | str | None = None, **tg_kwargs: Any) -> Any:
    """Each call of the decorated function adds a `TaskGroup` with the tasks that the function makes."""
    if callable(python_callable):
        return GroupFunction(python_callable, tg_kwargs)
    named = {"group_id": python_callable} if python_callable else {}
    return lambda function: GroupFunction(function, named | tg_kwargs)
