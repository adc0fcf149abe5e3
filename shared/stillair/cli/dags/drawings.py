"""A DAG's graph, for a terminal or a pipe."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from stillair.cli.dags.lanes import Row, rows_of
from stillair.cli.terminal import console, plain
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import TriggerRule
from stillair.operations.dags.drawing_order import in_drawing_order, within

# More lines than this cannot be followed by eye.
MOST_LANES = 16
INDENT = "  "
ASCII = str.maketrans("●│─├┤┼┴└┘┐▾", "*|-++++`'.v")


def print_graph(dag: SerializedDag) -> None:
    screen = console()
    screen.print(Text("Graph", "bold"))
    screen.print(
        Text("\n").join(graph_lines(dag, screen)) or Text("No tasks.", "dim"), "", sep="\n", soft_wrap=True
    )


def graph_lines(dag: SerializedDag, screen: Console) -> Iterator[Text]:
    """The lanes take up to half of the width."""
    rows = rows_of(in_drawing_order(dag), max(2, min(MOST_LANES, screen.width // 4 - 1)))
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
