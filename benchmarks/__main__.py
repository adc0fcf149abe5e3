import time
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import SCRATCH
from benchmarks.accounts import accounts
from benchmarks.crowds import crowds
from benchmarks.footprint import footprint
from benchmarks.interfaces import interfaces
from benchmarks.loop import loop
from benchmarks.race import CONTESTANTS, Rules, race
from benchmarks.revisions import LAST_RELEASE

PARTS = ("race", "accounts", "crowds", "footprint", "loop", "interfaces")


def _contestants(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    return [click.Choice(CONTESTANTS).convert(name, option, context) for name in names]


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--against",
    default=",".join(CONTESTANTS),
    show_default=True,
    callback=_contestants,
    help="Who else is in the race, or none.",
)
@click.option("--revision", default=LAST_RELEASE, show_default=True, help="The commit that races as release.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="How often each timing is taken (5).")
@click.option(
    "--slow-rounds", type=click.IntRange(1), default=1, help="The same for Airflow and Dagster (1)."
)
@click.option(
    "--postgres",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder that holds initdb and postgres, so that none is installed.",
)
def main(
    parts: tuple[str, ...],
    against: list[str],
    revision: str,
    rounds: int,
    slow_rounds: int,
    postgres: Path | None,
) -> None:
    """Run the benchmarks that are named, or all of them. Leave the machine otherwise idle."""
    SCRATCH.mkdir(exist_ok=True)
    work: dict[str, Callable[[], None]] = {
        "race": lambda: race(Rules(against, revision, rounds, slow_rounds, postgres)),
        "accounts": accounts,
        "crowds": crowds,
        "footprint": lambda: footprint(rounds),
        "loop": lambda: loop(revision, rounds),
        "interfaces": interfaces,
    }
    for part in parts or PARTS:
        began = time.monotonic()
        work[part]()
        click.echo(f"{part} took {time.monotonic() - began:.0f} s.", err=True)


main()
