"""dag-factory's layout: a document's DAGs, their tasks and groups, and what follows what.

`tasks` and `task_groups` are mappings by name, or lists whose items have `task_id` or `group_name`. A task
has `dependencies`, `task_group_name`, `expand`, `expand_kwargs` and `partial`, and a group has
`parent_group_name`. A top key that starts with `x-` holds only anchors. `default` is merged at every depth,
over the `defaults.yml` of each folder up to the DAG folder.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

from stillair import limits
from stillair.errors import LimitError
from stillair.yaml_reader.nodes import Node

IMPORT_PATH = re.compile(r"[^\W\d]\w*+(\.[^\W\d]\w*+)+")
DEFAULTS_FILES = ("defaults.yml", "defaults.yaml")
_RESULT = re.compile(r"""\+(?P<task>[^\W\d][\w.-]*)(\[['"](?P<key>.*)['"]\])?""")
_OUTPUT = re.compile(r"(?P<task>[\w.-]+)\.output|X[Cc]omArg\((?P<called>[\w.-]+)\)")


@dataclass
class Member:
    """A task or a group."""

    name: str
    node: Node
    # These are all of its keys but its id, its group and its dependencies.
    arguments: dict[str, Node]
    group: Node | None
    dependencies: list[Node]


@dataclass
class DagLayout:
    dag_id: str
    node: Node
    arguments: dict[str, Node]
    # Each comes after the group that holds it, and after the tasks whose results it takes.
    groups: dict[str, Member] = field(default_factory=dict)
    tasks: dict[str, Member] = field(default_factory=dict)
    warnings: list[tuple[Node, str]] = field(default_factory=list)

    def member(self, name: str) -> Member:
        return self.tasks.get(name) or self.groups[name]

    def depth(self, member: Member) -> int:
        return 1 + self.depth(self.groups[member.group.as_text()]) if member.group else 0


def defaults_files(file: str, known: Collection[str]) -> list[str]:
    """The `defaults.yml` files of the file's folder and the folders above it, outermost first."""
    choices = ([str(folder / name) for name in DEFAULTS_FILES] for folder in PurePosixPath(file).parents)
    return [name for names in choices for name in [each for each in names if each in known][:1]][::-1]


def dag_nodes(document: Node, defaults: Sequence[Node] = ()) -> dict[str, Node]:
    """The DAGs by id. A DAG's own values win over the document's `default`, and that over `defaults`."""
    entries, shared = document.as_mapping(), None
    for each in filter(None, (*defaults, entries.pop("default", None))):
        shared = each.over(shared) if each.as_mapping() else shared
    if misplaced := document.get("tasks") or document.get("task_groups"):
        raise misplaced.error(
            "This key belongs to no DAG. Put the DAG's id at the top, and indent the rest under it."
        )
    if shared and len(entries) * sum(1 for _ in shared.walk()) > limits.DEFINITION_VALUES:
        most = f"{limits.DEFINITION_VALUES:,}"
        raise shared.error(f"Repeated for each DAG, the defaults are over {most} values. Split the file.")
    dags = {
        dag_id: node.over(shared)
        for dag_id, node in entries.items()
        # A key that starts with x- or a dot only holds anchors.
        if not dag_id.startswith(("x-", ".")) or node.get("tasks")
    }
    if not dags:
        raise document.error("The file has no DAG. Give a DAG's id as a key, with `tasks` under it.")
    return dags


def lay_out(dag_id: str, node: Node) -> DagLayout:
    layout = DagLayout(_checked_id("DAG id", dag_id, node), node, node.as_mapping())
    _drop_own_id(layout, layout.arguments, "dag_id", dag_id)
    if "tasks" not in layout.arguments:
        if close := get_close_matches("tasks", layout.arguments.keys() - {"tags"}, n=1):
            raise layout.arguments[close[0]].error("Did you mean 'tasks'?")
        raise node.error(
            "The DAG has no `tasks`. Give it some or, if this key only holds anchors, begin it with x-."
        )
    groups = _members(layout, "task_groups", "group_name", "parent_group_name")
    tasks = _members(layout, "tasks", "task_id", "task_group_name")
    everything = groups | tasks
    if both := [name for name in tasks if name in groups]:
        raise tasks[both[0]].node.error("A group has this name too. Rename one.")
    for member in everything.values():
        _check_known("group", [member.group] if member.group else [], groups)
        _check_known("task or group", member.dependencies, everything)
    layout.groups = _in_order(groups, lambda group: [group.group] if group.group else [])
    layout.tasks = _in_order(tasks, lambda task: list(_sources(task, tasks)))
    # This only looks for a cycle.
    _in_order(everything, lambda member: member.dependencies)
    for group in layout.groups.values():
        if layout.depth(group) >= limits.JSON_NESTING:
            raise group.node.error(f"Groups are nested more than {limits.JSON_NESTING} deep. Flatten them.")
    for task in tasks.values():
        _check_kind(task)
    return layout


def result_named(node: Node) -> tuple[str, str | None] | None:
    """The task and XCom key, if the value is `+task` or `+task['key']`, or `task.output` to map over."""
    if not isinstance(node.value, str):
        return None
    if found := _RESULT.fullmatch(node.value):
        return found["task"], found["key"]
    is_mapped = "expand_kwargs" in node.path[-1:] or "expand" in node.path[-2:-1]
    found = _OUTPUT.fullmatch(node.value) if is_mapped else None
    return (found["task"] or found["called"], None) if found else None


def result_places(task: Member) -> list[Node]:
    """The values that may stand for another task's result."""
    arguments, is_function = task.arguments, "decorator" in task.arguments
    holders = [arguments[key] for key in ("expand", *["partial"] * is_function) if key in arguments]
    direct = [node for key, node in arguments.items() if is_function or key == "expand_kwargs"]
    return [*direct, *(each for holder in holders for each in holder.as_mapping().values())]


def _sources(task: Member, tasks: Collection[str]) -> Iterator[Node]:
    for node in result_places(task):
        if named := result_named(node):
            source = Node(node.file, node.line, node.parent, node.key, text=named[0], value=named[0])
            _check_known("task", [source], tasks)
            yield source


def _members(layout: DagLayout, key: str, id_key: str, group_key: str) -> dict[str, Member]:
    holder = layout.arguments.pop(key, None)
    if holder is None:
        return {}
    if len(holder.children) > limits.TASKS_PER_DAG:
        raise holder.error(f"The DAG has over {limits.TASKS_PER_DAG:,} {key}. Split the DAG.")
    members: dict[str, Member] = {}
    for node in holder.as_mapping().values() if holder.items is None else holder.items:
        arguments, own_id = node.as_mapping(), node.get(id_key)
        if holder.items is not None and own_id is None:
            raise node.error(f"The list's item has no {id_key}. Give it one.")
        name = own_id.as_text() if own_id and holder.items else str(node.key)
        if name in members:
            raise node.error(f"{name!r} is also the name at line {members[name].node.line}. Rename one.")
        _drop_own_id(layout, arguments, id_key, _checked_id(id_key, name, node))
        arguments.pop(group_key, None)
        if key == "task_groups" and (nested := node.get("tasks") or node.get("task_groups")):
            fix = "task_group_name" if nested.key == "tasks" else "parent_group_name"
            raise nested.error(f"Move these to the DAG's own `{nested.key}`, each with `{fix}: {name}`.")
        dependencies = arguments.pop("dependencies").as_list() if "dependencies" in arguments else []
        members[name] = Member(name, node, arguments, node.get(group_key), dependencies)
    return members


def _drop_own_id(layout: DagLayout, arguments: dict[str, Node], key: str, name: str) -> None:
    if (given := arguments.pop(key, None)) and given.as_text() != name:
        layout.warnings.append(
            (given, f"The {key} has no effect, since the key above gives the id {name!r}.")
        )


def _checked_id(what: str, name: str, node: Node) -> str:
    try:
        limits.check_id(what, name)
    except LimitError as error:
        raise node.error(str(error)) from None
    if not re.fullmatch(r"[\w.-]+", name):
        raise node.error(f"The {what} {name!r} is not usable. Give letters, digits and any of - . _")
    return name


def _check_known(what: str, mentions: list[Node], known: Collection[str]) -> None:
    for node in mentions:
        if (name := node.as_text()) not in known:
            # In Python a task's id begins with its group's.
            close = [each for each in [name.rpartition(".")[2]] if each in known]
            close = close or get_close_matches(name[: limits.ID_CHARACTERS], known, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else "Define it, or correct the name."
            raise node.error(f"The DAG has no {what} called {limits.shorten(name, 80)!r}. {fix}")


def _check_kind(task: Member) -> None:
    given = [node for key in ("operator", "decorator") if (node := task.arguments.get(key))]
    if len(given) != 1:
        raise task.node.error("Give the task either an `operator` or a `decorator`.")
    if not IMPORT_PATH.fullmatch(given[0].as_text()):
        raise given[0].unexpected("a whole import path, such as stillair.BashOperator or stillair.task")


def _in_order(members: dict[str, Member], needs_of: Callable[[Member], list[Node]]) -> dict[str, Member]:
    needs = {name: needs_of(member) for name, member in members.items()}
    graph = {name: [node.as_text() for node in nodes] for name, nodes in needs.items()}
    try:
        order = list(TopologicalSorter(graph).static_order()) if any(graph.values()) else list(graph)
    except CycleError as error:
        cycle = error.args[1]
        last = next(node for node in needs[cycle[1]] if node.text == cycle[0])
        shown = limits.shorten(" >> ".join(cycle), 500)
        raise last.error(f"The dependencies form a cycle: {shown}. Remove one of them.") from None
    return {name: members[name] for name in order}
