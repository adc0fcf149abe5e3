"""Each command and each route, on a stack of a usual size and on one of ten times that."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks import cpu
from benchmarks.interfaces import routes, stock
from benchmarks.interfaces.calling import Caller
from benchmarks.interfaces.commands import LINES
from stillair.cli.main import main
from stillair.cli.render.terminal import print_table
from stillair.local import variables
from stillair.local.stack import LocalStack

SCALES = (1, 10)
HEADINGS = ["", "CPU ms", "At ten times", "Requests", "At ten times"]


class Cost(NamedTuple):
    seconds: float
    requests: int


def interfaces() -> None:
    _print("Commands, without moto's time", *map(command_costs, SCALES))
    _print("Routes, warm and without moto's time", *map(route_costs, SCALES))
    timed = [f"{line} " for line in LINES]
    left = [name for name in _names(main) if not any(line.startswith(f"{name} ") for line in timed)]
    click.echo(f"These commands are not timed here: {', '.join(left)}.")


def command_costs(scale: int) -> dict[str, Cost]:
    with _filled(scale) as (stack, home):
        env = variables.confined(os.environ, stack.endpoint) | stack.environment
        # One of the files does not load, for which several commands exit with 1.
        run = partial(cpu.of_command, env=env, cwd=home, statuses=(0, 1))
        return {
            line.replace(stock.RUN, "RUN"): _cost(
                stack, partial(run, [sys.executable, "-m", "stillair", *line.split()])
            )
            for line in LINES
        }


def route_costs(scale: int) -> dict[str, Cost]:
    with _filled(scale) as (stack, _):
        api, costs = Caller(stack), {}
        for method, path, address, body in routes.requests(api):
            call = partial(api, method, address, body)
            if method == "GET":
                call()
            costs[method, path] = _cost(stack, partial(_in_functions, call))
        if left := routes.declared(api).keys() - costs.keys():
            raise click.ClickException(
                f"Add a request to benchmarks/interfaces/routes.py for {sorted(left)}."
            )
        return {" ".join(route): cost for route, cost in costs.items()}


@contextmanager
def _filled(scale: int) -> Iterator[tuple[LocalStack, Path]]:
    with (
        tempfile.TemporaryDirectory(prefix="stillair-bench-") as home,
        LocalStack(start_at=stock.NOW) as stack,
    ):
        stock.fill(stack, Path(home, "dags"), scale)
        yield stack, Path(home)


def _cost(stack: LocalStack, seconds_of: Callable[[], float]) -> Cost:
    """A change's figures include what the stack does about it before the answer comes."""
    stack.wait_until_idle()
    before = stack.requests.total()
    return Cost(seconds_of(), stack.requests.total() - before)


def _in_functions(call: Callable[[], object]) -> float:
    before = cpu.of_processes(psutil.Process().children(recursive=True))
    call()
    return cpu.of_processes(psutil.Process().children(recursive=True)) - before


def _names(group: click.Group, *path: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if not command.hidden:
            yield from (
                _names(command, *path, name)
                if isinstance(command, click.Group)
                else [" ".join((*path, name))]
            )


def _print(title: str, usual: dict[str, Cost], large: dict[str, Cost]) -> None:
    """The slowest comes first."""
    pairs = {name: (usual[name], large[name]) for name in sorted(large, key=large.__getitem__, reverse=True)}
    rows = (
        [name, *(f"{1000 * each.seconds:,.0f}" for each in pair), *(f"{each.requests:,}" for each in pair)]
        for name, pair in pairs.items()
    )
    print_table(title, HEADINGS, rows)
