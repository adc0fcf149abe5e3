"""Drawing graphs as text: a DAG's tasks, and the lineage of DAGs and assets.

A DAG has one task to a row, and its edges run down the page beside them in lanes. A lane leads to a set of
tasks. Tasks with the same downstreams share one lane, so a fan of any width takes only two.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from stillair.cli.render.terminal import badge, console, plain, say
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import TriggerRule
from stillair.operations.dags.drawing import Entry, in_drawing_order, within
from stillair.operations.events.lineage import Edge, Lineage, Node

# More lines than this cannot be followed by eye.
MOST_LANES = 16
INDENT = "  "
VERBS = {"outlet": "produces", "schedule": "starts", "inlet": "is read by"}
KINDS = {"dag": "DAG", "asset": "asset", "alias": "alias"}
ASCII = str.maketrans("●│─├┤┼┴└┘┐▾", "*|-++++`'.v")


@dataclass
class _Lane:
    targets: set[str]
    sources: set[str]
    has_branched: bool = False


@dataclass
class Row:
    entry: Entry
    # These draw the lanes as they come to the row, the row itself, and the lanes as they leave it.
    above: str
    drawing: str
    below: str
    # The task is right under another, so only a row between them shows whether a line joins the two.
    needs_gap: bool
    # No lane was free for these upstreams, so the label names them.
    undrawn: list[str]


class _Lanes:
    def __init__(self, entries: Sequence[Entry], most: int) -> None:
        # One more column, after the lanes, is kept free for tasks.
        self._most = most
        self._open: dict[int, _Lane] = {}
        self._to_come = Counter(entry.downstream for entry in entries)
        self._last_column = -1

    def row(self, entry: Entry) -> Row:
        task_id, above = entry.task.task_id, self._passing()
        inputs = sorted(at for at, lane in self._open.items() if task_id in lane.targets)
        drawn = {source for at in inputs for source in self._open[at].sources}
        ending = {at for at in inputs if self._open[at].targets == {task_id}}
        self._to_come[entry.downstream] -= 1
        shared = [at for at, lane in self._open.items() if lane.targets == entry.downstream]
        is_fan = bool(entry.downstream and (shared or self._to_come[entry.downstream]))
        column = self._column(inputs, ending, is_fan)
        outlet = self._outlet(column, shared, is_fan) if entry.downstream else None
        drawing = self._draw(column, inputs, ending, outlet)
        for at in inputs:
            self._open[at].targets.remove(task_id)
            self._open[at].has_branched = True
        for at in ending:
            del self._open[at]
        if outlet is not None:
            self._open.setdefault(outlet, _Lane(set(entry.downstream), set())).sources.add(task_id)
        needs_gap = column == self._last_column and (column in inputs or (not inputs and outlet == column))
        self._last_column = column
        undrawn = [upstream for upstream in entry.task.upstream if upstream not in drawn]
        return Row(entry, above, drawing, self._passing(), needs_gap, undrawn)

    def _column(self, inputs: list[int], ending: set[int], is_fan: bool) -> int:
        """A line to the right of a task leaves it, unless that line ends there."""
        to_the_left = [at for at in inputs if at not in ending or (is_fan and self._open[at].has_branched)]
        first = max([at + 1 for at in to_the_left] + inputs[-1:] * is_fan, default=0)
        return next(at for at in range(first, self._most + 1) if at not in self._open or at in ending)

    def _outlet(self, column: int, shared: list[int], is_fan: bool) -> int | None:
        free = [at for at in range(column + 1, self._most) if at not in self._open] if is_fan else []
        choices = [*(at for at in shared if at > column), *free, *[column] * (column < self._most)]
        return choices[0] if choices else None

    def _draw(self, column: int, inputs: list[int], ending: set[int], outlet: int | None) -> str:
        touched = [column, *inputs, column if outlet is None else outlet]
        left, right = min(touched), max(touched)

        def mark(at: int) -> str:
            if at == column:
                return "●"
            if at in ending:
                return "└" if at == left else "┘" if at == right else "┴"
            if at in inputs:
                return "├" if at == left else "┼"
            if at == outlet:
                return "┤" if at in self._open else "┐"
            return "│" if at in self._open else "─" if left < at < right else " "

        columns = range(max([right, *self._open]) + 1)
        return "".join(mark(at) + ("─" if left <= at < right else " ") for at in columns).rstrip()

    def _passing(self) -> str:
        return " ".join("│" if at in self._open else " " for at in range(max(self._open, default=-1) + 1))


def print_graph(dag: SerializedDag) -> None:
    screen = console()
    screen.print(Text("Graph", "bold"))
    screen.print(
        Text("\n").join(graph_lines(dag, screen)) or Text("No tasks.", "dim"), "", sep="\n", soft_wrap=True
    )


def graph_lines(dag: SerializedDag, screen: Console) -> Iterator[Text]:
    """The lanes take up to half of the width."""
    entries = in_drawing_order(dag)
    lanes = _Lanes(entries, max(2, min(MOST_LANES, screen.width // 4 - 1)))
    rows = [lanes.row(entry) for entry in entries]
    margin = max((len(row.drawing) for row in rows), default=0) + 2
    alphabet = {} if screen.encoding.startswith("utf") else ASCII

    def lines(first: str, others: str, depth: int, label: Text) -> Iterator[Text]:
        room = max(screen.width - margin, 1)
        indent = (INDENT * depth)[: room // 3]
        parts = (
            label.wrap(screen, room - len(indent), overflow="fold")
            if label.cell_len > room - len(indent)
            else [label]
        )
        for number, part in enumerate(parts):
            line = Text.assemble(
                ((others if number else first).ljust(margin).translate(alphabet), "cyan"), indent, part
            )
            line.rstrip()
            yield line

    around: tuple[str, ...] = ()
    for row in rows:
        groups = row.entry.groups
        kept = len(set(around) & set(groups))
        for depth in range(kept, len(groups)):
            heading = "▾ ".translate(alphabet) + plain(within(groups[depth], groups[:depth]))
            yield from lines(row.above, row.above, depth, Text(heading, "bold"))
        if row.needs_gap and kept == len(groups):
            yield from lines(row.above, "", 0, Text())
        yield from lines(row.drawing, row.below, len(groups), _label(row))
        around = groups


def _label(row: Row) -> Text:
    task = row.entry.task
    rule = None if task.trigger_rule is TriggerRule.ALL_SUCCESS else task.trigger_rule.value
    role = "setup" if task.is_setup else "teardown" if task.is_teardown else rule
    label = Text(plain(row.entry.label))
    label.append(f" ({role})" if role else "", "dim")
    label.append(plain(f" <- {', '.join(row.undrawn)}") if row.undrawn else "", "yellow")
    return label


def print_lineage(graph: Lineage) -> None:
    nodes, outgoing = {node.id: node for node in graph.nodes}, defaultdict(list)
    for edge in graph.edges:
        outgoing[edge.source].append(edge)
    for node in sorted(graph.nodes, key=lambda node: node.kind != "dag"):
        say(KINDS[node.kind], Text(plain(node.name), "bold"), *_remarks(node))
        for edge in outgoing[node.id]:
            verb = "is ignored by" if edge.ignored else VERBS[edge.kind]
            say(" ", verb, nodes[edge.target].name, *_details(edge))
            if edge.ignored:
                say("   ", Text(plain(edge.ignored), "yellow"))
    if not graph.nodes:
        say("There are no DAGs.")


def _remarks(node: Node) -> list[object]:
    detail = node.timetable or (node.uri if node.uri != node.name else None)
    return [*([f"[{detail}]"] if detail else []), *([badge("paused")] if node.is_paused else [])]


def _details(edge: Edge) -> list[Text]:
    parts = {"in": ", ".join(edge.tasks), "when": edge.condition, "through": edge.mapper}
    return [Text(plain(f"{word} {text}"), "dim") for word, text in parts.items() if text]
