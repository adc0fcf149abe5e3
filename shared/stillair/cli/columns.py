"""Airflow's --columns, which chooses the keys of a listing."""

import json
from collections.abc import Collection, Iterable, Sequence

import click

from stillair.cli.results import Row, print_listing

columns_option = click.option(
    "--columns",
    metavar="KEY,...",
    callback=lambda _context, _option, text: text and [each.strip() for each in text.split(",")],
    help="Print only these keys, in this order. A key that is not known lists those that are.",
)


def chosen(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return [{name: row[name] for name in columns} for row in rows]


def print_columns(title: str, rows: list[Row], columns: Sequence[str], known: Collection[str]) -> None:
    if unknown := [name for name in columns if name not in known]:
        raise click.UsageError(f"There is no column {unknown[0]!r}. Choose among: {', '.join(known)}.")
    shown = chosen(rows, columns)
    cells = (
        [json.dumps(each) if isinstance(each, list | dict) else each for each in map(row.get, columns)]
        for row in shown
    )
    print_listing(shown, title, columns, cells, lambda: shown)
