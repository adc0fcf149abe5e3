"""Printing a command's result: as JSON if --json was given, and otherwise for people."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import click
from pydantic_core import to_json

from stillair.cli.render.terminal import print_table, say

T = TypeVar("T")

json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    # The flag is kept in the context, so that no command has to pass it on.
    expose_value=False,
    callback=lambda context, _, is_given: context.meta.update({__name__: is_given}),
    help="Print JSON, and nothing else, on stdout.",
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(__name__))


def print_json(value: object) -> None:
    """Print strict JSON in ASCII. NaN and the infinities, which JSON lacks, become strings."""
    click.echo(json.dumps(json.loads(to_json(value), parse_constant=str), indent=2))


def print_result(result: T, draw: Callable[[T], None]) -> None:
    (print_json if wants_json() else draw)(result)


def print_listing(
    result: object, title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    print_result(result, lambda _: print_table(title, headings, rows))


def report(result: object, *sentence: object) -> None:
    print_result(result, lambda _: say(*sentence))
