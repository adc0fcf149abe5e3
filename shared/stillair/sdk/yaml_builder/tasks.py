"""A document's tasks and groups, and their order."""

import inspect
import json
import re
from difflib import get_close_matches
from typing import Any

from stillair.sdk.authoring.arguments import TASK_ARGUMENTS
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.default_args import named_parameters, old_arguments_of
from stillair.sdk.authoring.groups import TaskGroup
from stillair.sdk.authoring.xcom_arg import XComArg
from stillair.sdk.connections.variables import Variable
from stillair.sdk.operators.python import PythonOperator
from stillair.sdk.yaml_builder import times, values
from stillair.sdk.yaml_builder.code import function_at, parameters_of
from stillair.sdk.yaml_builder.places import at
from stillair.yaml_reader.layout import DagLayout, Member, result_named, result_places
from stillair.yaml_reader.nodes import Node

_NAMES_FUNCTION = re.compile(r"python_callable(_name|_file|_lambda)?")
# This is an operator's class or a decorated function, with its arguments and its parameters.
Maker = tuple[Any, dict[str, Any], dict[str, str]]


def shared_arguments(node: Node | None, layout: DagLayout, zone: Any) -> dict[str, Any]:
    """`default_args`, read as the DAG's operators take them."""
    if node is None:
        return {}
    given, parameters = node.as_mapping(), dict.fromkeys(TASK_ARGUMENTS.defaults, "")
    given.pop("timezone", None)
    kinds = {kind.text: kind for task in layout.tasks.values() if (kind := task.arguments.get("operator"))}
    for operator in (*map(_operator, kinds.values()), PythonOperator):
        parameters |= dict.fromkeys(old_arguments_of(operator), "") | parameters_of(operator)
    found = values.arguments(given, parameters, times.zone(node.get("timezone"), zone))
    # In a Python file these would be ignored in silence, but here they are likely to be mistakes.
    for name in sorted(found.keys() & given.keys() - parameters.keys()):
        if fix := _fix_for_unused(given[name], layout):
            layout.warnings.append((given[name], f"No task of the DAG takes it, so it has no effect. {fix}"))
    return found


def _fix_for_unused(node: Node, layout: DagLayout) -> str | None:
    """None if the key may be for another DAG's tasks, or for a decorator whose operator is not known."""
    if node.key in parameters_of(DAG):
        return "Give it to the DAG, outside default_args."
    common = {*TASK_ARGUMENTS.defaults, *parameters_of(BaseOperator)}
    if close := get_close_matches(str(node.key), common, n=1, cutoff=0.75):
        return f"Did you mean {close[0]!r}?"
    decorators = filter(None, (task.arguments.get("decorator") for task in layout.tasks.values()))
    is_known = all(each.as_text().endswith(".task") for each in decorators)
    return "Remove it." if is_known and node.path[0] == layout.dag_id else None


def add_tasks(layout: DagLayout, zone: Any) -> None:
    builder = _Builder(layout, zone)
    for group in layout.groups.values():
        with at(group.node):
            builder.add_group(group)
    for task in layout.tasks.values():
        with at(task.node):
            builder.add_task(task)
    edges = [
        (each, member)
        for member in (*layout.tasks.values(), *layout.groups.values())
        for each in member.dependencies
    ]
    # A group's first and last tasks are known only once the edges inside it are made.
    edges.sort(key=lambda edge: -min(layout.depth(layout.member(edge[0].as_text())), layout.depth(edge[1])))
    for upstream, member in edges:
        with at(upstream):
            builder.made[member.name].set_upstream(builder.made[upstream.as_text()])


def _operator(node: Node) -> type[BaseOperator]:
    found = function_at(node)
    if not (inspect.isclass(found) and issubclass(found, BaseOperator)):
        raise node.unexpected("the import path of an operator's class")
    return found


class _Builder:
    def __init__(self, layout: DagLayout, zone: Any) -> None:
        self._layout, self._zone = layout, zone
        # These are the tasks and groups, by their names in the document.
        self.made: dict[str, Any] = {}
        self._results: dict[Node, XComArg] = {}

    def add_group(self, group: Member) -> None:
        given = dict(group.arguments)
        shared = shared_arguments(given.pop("default_args", None), self._layout, self._zone)
        keywords = values.arguments(given, parameters_of(TaskGroup))
        self.made[group.name] = TaskGroup(
            group.name, parent_group=self._group_of(group), default_args=shared, **keywords
        )

    def add_task(self, task: Member) -> None:
        for node in result_places(task):
            if named := result_named(node):
                output = self.made[named[0]].output
                self._results[node] = output if named[1] is None else output[named[1]]
        given = dict(task.arguments)
        mapped = {key: given.pop(key) for key in ("expand", "expand_kwargs") if key in given}
        if len(mapped) > 1:
            raise task.node.error("The task has both expand and expand_kwargs. Remove one.")
        for key, node in given.pop("partial").as_mapping().items() if "partial" in given else ():
            if given.setdefault(key, node) is not node:
                raise node.error("This key is also given outside `partial`. Remove one.")
        own = {"task_id": task.name, "task_group": self._group_of(task)}
        own |= _variables(given.pop("variables_as_arguments", None))
        make = self._decorated if "decorator" in given else self._of_operator
        target, keywords, parameters = make(given, own)
        if not mapped:
            made = target(**keywords)
        elif "expand" in mapped:
            inputs = mapped["expand"].as_mapping()
            expanded = {key: self._mapped_over(node, parameters) for key, node in inputs.items()}
            made = target.partial(**keywords).expand(**expanded)
        else:
            sets = self._mapped_over(mapped["expand_kwargs"], parameters)
            made = target.partial(**keywords).expand_kwargs(sets)
        self.made[task.name] = made.operator if isinstance(made, XComArg) else made

    def _of_operator(self, given: dict[str, Node], own: dict[str, Any]) -> Maker:
        operator = _operator(given.pop("operator"))
        keywords = self._arguments(given, parameters_of(operator)) | own
        headers = keywords.get("headers") if operator.__name__.endswith("HttpOperator") else None
        # dag-factory does this too, since the request would otherwise be form-encoded.
        if headers and "application/json" in str(headers).lower() and isinstance(keywords.get("data"), dict):
            keywords["data"] = json.dumps(keywords["data"])
        return operator, keywords, parameters_of(operator)

    def _decorated(self, given: dict[str, Node], own: dict[str, Any]) -> Maker:
        """The keys that the function names are its arguments, and the others are its task's."""
        kind = given.pop("decorator")
        naming = {key: given.pop(key) for key in list(given) if _NAMES_FUNCTION.fullmatch(key)}
        function = values.arguments(naming, {}).get("python_callable")
        if function is None:
            raise kind.error("The decorator has no function. Give python_callable, or its _name and _file.")
        names = named_parameters(function).keys() - {"task_id", "task_group", "params"}
        for_function = {key: given.pop(key) for key in list(given) if key in names}
        options = self._arguments(given, parameters_of(PythonOperator)) | own
        keywords = self._arguments(for_function, parameters_of(function))
        keywords |= {key: options.pop(key) for key in names & options.keys()}
        return function_at(kind)(**options)(function), keywords, parameters_of(function)

    def _arguments(self, given: dict[str, Node], parameters: dict[str, str]) -> dict[str, Any]:
        written = {key: node for key, node in given.items() if node not in self._results}
        found = values.arguments(written, parameters, self._zone)
        return found | {key: self._results[node] for key, node in given.items() if key not in written}

    def _mapped_over(self, node: Node, parameters: dict[str, str]) -> Any:
        """Each item is read as it would be if it were the one argument."""
        if node in self._results or node.items is None:
            return self._results[node] if node in self._results else values.value(node)
        if node.key == "expand_kwargs":
            return [values.arguments(each.as_mapping(), parameters, self._zone) for each in node.items]
        name = str(node.key)
        return [values.argument(name, each, parameters.get(name, ""), self._zone) for each in node.items]

    def _group_of(self, member: Member) -> TaskGroup | None:
        return self.made[member.group.as_text()] if member.group else None


def _variables(node: Node | None) -> dict[str, Any]:
    """`variables_as_arguments` are read as the file loads. An unset variable leaves its argument as it is."""
    found = {}
    for each in node.as_list() if node else ():
        given = each.as_mapping()
        if given.keys() != {"variable", "attribute"}:
            raise each.error("Give a `variable`, and the `attribute` that it sets.")
        if (value := Variable.get(given["variable"].as_text(), None)) is not None:
            found[given["attribute"].as_text()] = value
    return found
