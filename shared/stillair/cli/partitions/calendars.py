"""A calendar with its title, its legend, and the partitions that need attention."""

from collections.abc import Callable, Iterator
from itertools import groupby

from rich.text import Text

from stillair.cli.lines import aligned, command, flowed, hanging, heading, print_lines
from stillair.cli.partitions.grids import draw, zone_named
from stillair.cli.partitions.marks import MARKS, described, symbol, word
from stillair.cli.terminal import cell, plain
from stillair.operations.partitions.calendars import Calendar
from stillair.operations.partitions.standings import Standing, State

NEEDING_ATTENTION = (State.FAILED, State.STALE, State.GIVEN_UP, State.WAITING, State.NEVER_SEEN)
ATTENTION_SHOWN = 8


def print_calendar(calendar: Calendar, has_namesake: bool, for_why: Callable[[Standing], list[str]]) -> None:
    lines = [*_title(calendar), Text()]
    if calendar.partitions:
        lines += [*draw(calendar), Text(), *_legend(calendar)]
    else:
        lines.append(
            Text("No partition is in this range." if calendar.unit else "No partition has been seen.")
        )
    notes = list(calendar.notes)
    if calendar.unit == "minute":
        notes.append("Each symbol is the most pressing state in its hour.")
    if has_namesake:
        notes.append("An asset has this name too. To see it, add --asset.")
    lines += [line for note in notes for line in hanging("", Text(plain(note), "dim"))]
    print_lines([*lines, *_attention(calendar, for_why)])


def _title(calendar: Calendar) -> list[Text]:
    name = Text.assemble("DAG " if calendar.kind == "dag" else "Asset ", (plain(calendar.name), "bold"))
    if not (calendar.timezone and calendar.first and calendar.last):
        return [name]
    first, last = (time.astimezone(zone_named(calendar.timezone)) for time in (calendar.first, calendar.last))
    start = f"{first:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    end = f"{last:%Y-%m-%d %H:%M}".removesuffix(" 23:59")
    pieces = [name + ":", Text(f"by {calendar.unit} in {calendar.timezone},"), Text(f"{start} to {end}")]
    return flowed(pieces, gap=" ")


def _legend(calendar: Calendar) -> list[Text]:
    counts = ((state, calendar.counts[state]) for state in MARKS)
    return flowed(
        Text.assemble(symbol(state), f" {count:,} ", word(state).plain) for state, count in counts if count
    )


def _attention(calendar: Calendar, for_why: Callable[[Standing], list[str]]) -> Iterator[Text]:
    stretches = sorted(_stretches(calendar), key=lambda each: (each[0].state.rank, -_time(each[-1])))
    if not stretches:
        return
    # The newest of each state first, so that many of one cannot hide another.
    by_state = [list(group) for _, group in groupby(stretches, lambda each: each[0].state)]
    turns = sorted((turn, at) for at, group in enumerate(by_state) for turn in range(len(group)))
    shown = [by_state[at][turn] for at, turn in sorted((at, turn) for turn, at in turns[:ATTENTION_SHOWN])]
    yield from heading("Needs attention")
    yield from aligned(list(map(_attention_row, shown)))
    if left := sum(map(len, stretches)) - sum(map(len, shown)):
        yield Text(f"  and {left:,} more", "dim")
    first = shown[0][0]
    yield from heading("Look further")
    yield command(
        f"partitions show{' --asset' * (calendar.kind == 'asset')}", calendar.name, first.partition_key
    )
    if names := for_why(first):
        yield command("why", *names)
    if stale := next((each[0] for each in shown if each[0].state is State.STALE and each[0].dag_id), None):
        yield command("partitions refresh --dry-run", stale.dag_id or "")


def _stretches(calendar: Calendar) -> Iterator[list[Standing]]:
    """Neighbours that were never seen are one matter. Any other partition stands alone."""
    for (state, _), group in groupby(calendar.partitions, lambda each: (each.state, each.series)):
        if state is State.NEVER_SEEN:
            yield list(group)
        elif state in NEEDING_ATTENTION:
            yield from ([each] for each in group)


def _attention_row(stretch: list[Standing]) -> tuple[Text, Text, str | None]:
    first, last = stretch[0], stretch[-1]
    detail = f"and {len(stretch) - 1:,} more, to {last.partition_key}" if stretch[1:] else first.reason
    name = Text.assemble(symbol(first.state), " ", cell(first.partition_key))
    return name, described(first.state, first.have, first.needed), detail


def _time(standing: Standing) -> float:
    return standing.start.timestamp() if standing.start else 0
