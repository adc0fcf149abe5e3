"""A lineage graph, or a DAG's tasks, as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from stillair.engine.serialized import SerializedDag
from stillair.limits import shorten
from stillair.operations.dags.drawing_order import Entry, in_drawing_order, within
from stillair.operations.events.lineage import Edge, Lineage

SHAPES = {"dag": '["{}"]', "asset": '(["{}"])', "alias": '{{{{"{}"}}}}'}
LINE_CHARACTERS = 120
# Between quotes Mermaid still reads HTML, Markdown, directives, addresses and the word "direction".
_NOT_PLAIN = re.compile(
    r"[^\w (),=/.-] | (?<![^\W_])[_.-] | [_.-](?![^\W_]) | (?<=www)\. | (?<=direction)[ ] | ^[ ] | (?<=\d)\)",
    re.VERBOSE | re.IGNORECASE,
)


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
    """Of the tasks of one group, which is so deep."""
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
