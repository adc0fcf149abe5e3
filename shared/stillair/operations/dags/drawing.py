"""The order in which to draw a DAG's tasks, and Mermaid flowcharts of tasks and of lineage."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.limits import shorten
from stillair.operations.events.lineage import Edge, Lineage

SHAPES = {"dag": '["{}"]', "asset": '(["{}"])', "alias": '{{{{"{}"}}}}'}
LINE_CHARACTERS = 120
# Between quotes Mermaid still reads HTML, Markdown, directives, addresses and the word "direction".
_NOT_PLAIN = re.compile(
    r"[^\w (),=/.-] | (?<![^\W_])[_.-] | [_.-](?![^\W_]) | (?<=www)\. | (?<=direction)[ ] | ^[ ] | (?<=\d)\)",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    task: SerializedTask
    # Outermost first.
    groups: tuple[str, ...]
    downstream: frozenset[str]

    @property
    def label(self) -> str:
        return within(self.task.task_id, self.groups) + "[]" * bool(self.task.expansion)


def within(node_id: str, groups: tuple[str, ...]) -> str:
    return node_id.removeprefix(f"{groups[-1]}.") if groups else node_id


def in_drawing_order(dag: SerializedDag) -> list[Entry]:
    """Each task comes after its upstreams, and as near to them and to the rest of its group as can be."""
    groups, downstream = _groups_by_task(dag), defaultdict(list)
    last_first = sorted(dag.tasks, key=_by_number, reverse=True)
    for task in last_first:
        for upstream in task.upstream:
            downstream[upstream].append(task)
    awaited = {task.task_id: len(task.upstream) for task in dag.tasks}
    # By group, with "" for the whole DAG. A task is on the stack of each group that holds it.
    ready: dict[str, list[SerializedTask]] = defaultdict(list)
    entries: dict[str, Entry] = {}
    freed = [task for task in last_first if not task.upstream]
    around: list[str] = []
    while len(entries) < len(dag.tasks):
        for task in freed:
            for group in ("", *groups[task.task_id]):
                ready[group].append(task)
        task = _pop_undrawn([ready[group] for group in (*reversed(around), "")], entries)
        around, after = groups[task.task_id], downstream[task.task_id]
        entries[task.task_id] = Entry(task, tuple(around), frozenset(each.task_id for each in after))
        for each in after:
            awaited[each.task_id] -= 1
        freed = [each for each in after if not awaited[each.task_id]]
    return list(entries.values())


def _groups_by_task(dag: SerializedDag) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for group, task_ids in sorted(dag.groups.items(), key=lambda each: (-len(each[1]), each[0])):
        for task_id in task_ids:
            groups[task_id].append(group)
    return groups


def _pop_undrawn(stacks: list[list[SerializedTask]], drawn: dict[str, Entry]) -> SerializedTask:
    popped = (stack.pop() for stack in stacks for _ in range(len(stack)))
    return next(task for task in popped if task.task_id not in drawn)


def _by_number(task: SerializedTask) -> str:
    """Pads numbers, so that part_2 comes before part_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), task.task_id)


def flowchart(lineage: Lineage) -> str:
    ids = {node.id: f"n{number}" for number, node in enumerate(lineage.nodes)}
    lines = []
    for node in lineage.nodes:
        label = _label(node.name, node.timetable, "paused" if node.is_paused else None)
        lines.append(ids[node.id] + SHAPES[node.kind].format(label))
    lines += [f"{ids[edge.source]} {_arrow(edge)} {ids[edge.target]}" for edge in lineage.edges]
    return "\n    ".join(["flowchart LR", *lines])


def task_flowchart(dag: SerializedDag) -> str:
    entries = in_drawing_order(dag)
    ids = {entry.task.task_id: f"n{number}" for number, entry in enumerate(entries)}
    edges = [f"{ids[up]} --> {ids[entry.task.task_id]}" for entry in entries for up in entry.task.upstream]
    return "\n    ".join(["flowchart LR", *_boxes(entries, 0, ids), *edges])


def _boxes(entries: list[Entry], depth: int, ids: dict[str, str]) -> Iterator[str]:
    """The lines for the tasks of one group, which is nested `depth` deep."""
    inner: dict[str, list[Entry]] = {}
    for entry in entries:
        if len(entry.groups) > depth:
            inner.setdefault(entry.groups[depth], []).append(entry)
        else:
            shape = '[["{}"]]' if entry.task.expansion else '["{}"]'
            yield ids[entry.task.task_id] + shape.format(_label(entry.label, entry.task.operator))
    for group, members in inner.items():
        label = _label(within(group, members[0].groups[:depth]))
        yield f'subgraph {ids[members[0].task.task_id]}g{depth} ["{label}"]'
        yield from (f"    {line}" for line in _boxes(members, depth + 1, ids))
        yield "end"


def _arrow(edge: Edge) -> str:
    arrow = "--x" if edge.ignored else "-.->" if edge.kind == "inlet" else "-->"
    details = (edge.ignored and "ignored", ", ".join(edge.tasks), edge.condition, edge.mapper)
    label = _label(*(shorten(each, LINE_CHARACTERS) for each in details if each))
    return f'{arrow}|"{label}"|' if label else arrow


def _label(*lines: str | None) -> str:
    return "<br>".join(_NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", line) for line in lines if line)
