"""Printing. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
from pydantic_core import to_json
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from stillair.cli.hints import aimed
from stillair.printable import plain as plain

# A pipe has no width, and a wrapped id is no use to grep.
PIPE_WIDTH = 10_000

STYLES = {
    **dict.fromkeys(("success", "added", "consumed", "written", "merged"), "green"),
    **dict.fromkeys(("failed", "upstream_failed", "rejected", "removed", "error", "conflict"), "red"),
    **dict.fromkeys(("up_for_retry", "changed", "waiting", "missed", "paused", "warning"), "yellow"),
    **dict.fromkeys(("ok", "sent", "watching"), "green"),
    **dict.fromkeys(("problem", "undelivered", "failing"), "red"),
    **dict.fromkeys(("unchecked", "retrying", "stale", "awaiting_input"), "yellow"),
    **dict.fromkeys(("running", "queued", "started"), "cyan"),
    **dict.fromkeys(("skipped", "unchanged", "ignored", "superseded", "dropped"), "dim"),
}


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        file=stream, highlight=False, markup=False, emoji=False, width=None if stream.isatty() else PIPE_WIDTH
    )


def badge(word: str | None) -> Text:
    return Text(word or "none", STYLES.get(word or "", ""))


def cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        return Text(value.isoformat(timespec="seconds").replace("+00:00", "Z"))
    return Text("-", "dim") if value is None else Text(plain(str(value)))


def say(*parts: object, stderr: bool = False) -> None:
    console(stderr).print(Text(" ").join(map(cell, parts)), soft_wrap=True)


def print_table(
    title: str, headings: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False
) -> None:
    console(stderr).print(titled_table(title, headings, rows))


def titled_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Group:
    """Columns that are empty in every row are left out."""
    rows = list(rows)
    shown = [column for column in range(len(headings)) if any(row[column] is not None for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in shown:
        table.add_column(headings[column], overflow="fold")
    for row in rows:
        table.add_row(*(cell(row[column]) for column in shown))
    return Group(Text(plain(title), "bold"), table if rows else Text("None.", "dim"), "")


def print_fields(fields: dict[str, object]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, value in fields.items():
        if value is not None:
            grid.add_row(name, cell(value))
    console().print(grid, "", sep="\n")


def print_json(value: object) -> None:
    """Strict JSON in ASCII: NaN and the infinities, which JSON lacks, become strings."""
    click.echo(json.dumps(json.loads(to_json(value), parse_constant=str), indent=2))


def print_problems(errors: Iterable[object], warnings: Iterable[object] = ()) -> None:
    for word, problems in (("warning", warnings), ("error", errors)):
        for problem in problems:
            say(badge(word), aimed(str(problem)), stderr=True)
