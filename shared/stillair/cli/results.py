"""Printing a command's result: for people, or for a program if --json or --output was given.

--json gives Stillair's own values. -o gives the same, unless Airflow's command of that name has -o too.
It then gives Airflow's rows, so that a script that was written for Airflow reads them unchanged.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import click
from pydantic_core import to_json

from stillair.cli.masking import masked
from stillair.cli.render.terminal import plain, print_table, say

T = TypeVar("T")
Row = dict[str, Any]
# Airflow's rows for a result: one for each of its items, or just one if the result is no list.
AirflowRows = Callable[[], Iterable[Row]]

FORMATS = ("table", "json", "yaml", "plain")
_JSON, _OUTPUT = f"{__name__}.json", f"{__name__}.output"
GAP = "  "
# A wider cell pushes its own row out, and widens no other.
WIDEST_COLUMN = 100


def _keep(context: click.Context, option: click.Parameter, value: object) -> None:
    """The choice is kept in the context, so that no command has to pass it on."""
    context.meta[_JSON if option.name == "as_json" else _OUTPUT] = value
    if context.meta.get(_JSON) and context.meta.get(_OUTPUT):
        raise click.UsageError("Give --json or --output, not both.", context)


output_option = click.option(
    "--output",
    "-o",
    type=click.Choice(FORMATS),
    expose_value=False,
    callback=_keep,
    help="How to print the result (table). Where Airflow's command has -o, the keys include Airflow's.",
)
_json_flag = click.option(
    "--json",
    "as_json",
    is_flag=True,
    expose_value=False,
    callback=_keep,
    help="Print JSON, and nothing else, on standard output.",
)


def json_option(command: Callable[..., T]) -> Callable[..., T]:
    return _json_flag(output_option(command))


def output_format() -> str | None:
    """The format that -o has named for a program."""
    chosen = click.get_current_context().meta.get(_OUTPUT)
    return None if chosen == "table" else chosen


def wants_json() -> bool:
    """Whether a program reads standard output, in whichever format."""
    return bool(click.get_current_context().meta.get(_JSON) or output_format())


def print_json(value: object, airflow: AirflowRows | None = None) -> None:
    """Print strict JSON in ASCII, or the format that -o names."""
    data, output = masked(_as_data(value), is_for_table=False), output_format()
    if airflow and output:
        rows = [
            {name: _as_airflow_writes(each) for name, each in row.items()} for row in _as_data([*airflow()])
        ]
        ours = data if isinstance(data, list) else [data]
        data = rows if output == "plain" else [row | own | row for row, own in zip(rows, ours, strict=True)]
    if output == "yaml":
        click.echo(_as_yaml(data), nl=False)
    elif output == "plain":
        click.echo("".join(f"{line}\n" for line in _as_lines(data)), nl=False)
    else:
        click.echo(json.dumps(data, indent=2))


def print_item(value: object) -> None:
    """Print one item of a stream at once: a line of JSON, an item of a YAML list, or a plain row."""
    data, output = _as_data(value), output_format()
    if output == "yaml":
        click.echo(_as_yaml([data]), nl=False)
    else:
        click.echo(GAP.join(map(_as_cell, data.values())) if output == "plain" else json.dumps(data))


def print_result(result: T, draw: Callable[[T], None], airflow: AirflowRows | None = None) -> None:
    if wants_json():
        print_json(result, airflow)
    else:
        draw(result)


def print_listing(
    result: object,
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    airflow: AirflowRows | None = None,
) -> None:
    print_result(result, lambda _: print_table(title, headings, rows), airflow)


def report(result: object, *sentence: object, airflow: AirflowRows | None = None) -> None:
    print_result(result, lambda _: say(*sentence), airflow)


def _as_data(value: object) -> Any:
    """NaN and the infinities, which JSON lacks, become strings."""
    return json.loads(to_json(value), parse_constant=str)


def _as_airflow_writes(value: object) -> object:
    """Airflow writes numbers and booleans as text, and scripts compare them with "True" and "3"."""
    return str(value) if isinstance(value, int | float) else value


def _as_yaml(data: object) -> str:
    import yaml

    return yaml.dump(data, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)


def _as_cell(value: object) -> str:
    return "" if value is None else plain(value if isinstance(value, str) else json.dumps(value))


def _is_table(data: object) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(each, dict) for each in data)


def _as_lines(data: Any) -> Iterator[str]:
    """A line of keys, and one for each row. An object's own lists of rows follow it, each after its name."""
    if isinstance(data, dict):
        if fields := {name: each for name, each in data.items() if not _is_table(each)}:
            yield from _columns([fields])
        for name in (name for name in data if name not in fields):
            yield from ("", f"{plain(name)}:", *_columns(data[name]))
    elif _is_table(data):
        yield from _columns(data)
    else:
        yield from map(_as_cell, data if isinstance(data, list) else [data])


def _columns(rows: list[Row]) -> Iterator[str]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [list(map(plain, names)), *([_as_cell(row.get(name)) for name in names] for row in rows)]
    lengths = (map(len, column) for column in zip(*cells, strict=True))
    widths = [max((each for each in column if each <= WIDEST_COLUMN), default=0) for column in lengths]
    return (GAP.join(map(str.ljust, line, widths)).rstrip() for line in cells)
