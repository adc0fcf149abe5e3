"""Drawing the calendar of `stillair partitions`: its grid, months or list, and what needs attention."""

from calendar import Calendar as Months
from calendar import day_abbr, month_abbr
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import groupby, zip_longest

from rich.text import Text

from stillair.cli.render.partitions import MARKS, described, symbol, word, zone_named
from stillair.cli.render.terminal import (
    INDENT,
    aligned,
    cell,
    flowed,
    hanging,
    heading,
    hint_line,
    padded,
    plain,
    print_lines,
    width,
)
from stillair.engine.partitions.timelines import Unit
from stillair.operations.partitions.calendars import Calendar
from stillair.operations.partitions.states import Standing, State
from stillair.partitions.local_time import HOUR, in_zone

NEEDING_ATTENTION = (State.FAILED, State.STALE, State.GIVEN_UP, State.WAITING, State.NEVER_SEEN)
ATTENTION_SHOWN = 8
WEEKS_IN_A_ROW = 13
MONTH_WIDTH, MONTH_GAP = 27, 5
KEYS_LISTED_WITH_STATES = 40
# This pairs a partition with the start of its period, in its own time zone.
Dated = tuple[datetime, Standing]


def print_calendar(calendar: Calendar, has_namesake: bool, for_why: Callable[[Standing], list[str]]) -> None:
    lines = [*_title(calendar), Text()]
    if calendar.partitions:
        lines += [*_draw(calendar), Text(), *_legend(calendar)]
    else:
        lines.append(
            Text("No partition is in this range." if calendar.unit else "No partition has been seen.")
        )
    notes = list(calendar.notes)
    if calendar.unit == "minute":
        notes.append("Each symbol is the most pressing state in its hour.")
    if has_namesake:
        notes.append("An asset has this name too. To see the asset, add --asset.")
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
    # The states take turns, newest first, so that many partitions in one state cannot hide another state.
    by_state = [list(group) for _, group in groupby(stretches, lambda each: each[0].state)]
    turns = sorted((turn, at) for at, group in enumerate(by_state) for turn in range(len(group)))
    shown = [by_state[at][turn] for at, turn in sorted((at, turn) for turn, at in turns[:ATTENTION_SHOWN])]
    yield from heading("Needs attention")
    yield from aligned(list(map(_attention_row, shown)))
    if left := sum(map(len, stretches)) - sum(map(len, shown)):
        yield Text(f"  and {left:,} more", "dim")
    first = shown[0][0]
    yield from heading("Look further")
    yield hint_line(
        f"partitions show{' --asset' * (calendar.kind == 'asset')}", calendar.name, first.partition_key
    )
    if names := for_why(first):
        yield hint_line("why", *names)
    if stale := next((each[0] for each in shown if each[0].state is State.STALE and each[0].dag_id), None):
        yield hint_line("partitions refresh --dry-run", stale.dag_id or "")


def _stretches(calendar: Calendar) -> Iterator[list[Standing]]:
    """Group the partitions that need attention. Only neighbours that were never seen share a group."""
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


def _time(partition: Standing) -> float:
    return partition.start.timestamp() if partition.start else 0


@dataclass(frozen=True)
class GridLayout:
    """Where each period stands in a grid: in which row, and how far along."""

    row: Callable[[datetime], str]
    offset: Callable[[datetime], int]
    # This is the width of a full row, without its name.
    cells: int
    header: str = ""
    # Where there is no header, a label stands before each symbol.
    label: Callable[[datetime], str] = lambda _: ""
    is_hourly: bool = False


def _grid_layout(unit: Unit, width: int) -> GridLayout:
    roomy, tight = _LAYOUTS["hour" if unit == "minute" else unit]
    return roomy if len(roomy.row(datetime.max)) + 2 + roomy.cells <= width else tight


def _week(start: datetime) -> tuple[int, int]:
    """Return the week's row and column. A 53rd week lengthens the last row."""
    week = start.isocalendar().week - 1
    row = min(week // WEEKS_IN_A_ROW, 3)
    return row, week - WEEKS_IN_A_ROW * row


def _week_row(start: datetime) -> str:
    return f"{start.isocalendar().year} Q{_week(start)[0] + 1}"


def _month(start: datetime) -> str:
    return f"{start:%b %Y}"


def _year(start: datetime) -> str:
    return str(start.year)


def _decade(start: datetime) -> str:
    return f"{start.year // 10}0s"


_QUARTERS = GridLayout(_year, lambda start: (start.month - 1) // 3 * 4, 14, "Q1  Q2  Q3  Q4")
# Each unit has a roomy layout, and a tight one for a narrow terminal.
_LAYOUTS: dict[Unit, tuple[GridLayout, GridLayout]] = {
    "hour": (
        GridLayout(
            lambda start: f"{start:%a %Y-%m-%d}",
            lambda start: 2 * start.hour + start.hour // 6,
            50,
            "".join(f"{hour:02}    {hour + 3:02}     " for hour in range(0, 24, 6)),
            is_hourly=True,
        ),
        GridLayout(
            lambda start: f"{start:%Y-%m-%d}",
            lambda start: start.hour + start.hour // 6,
            27,
            "".join(f"{hour:02}     " for hour in range(0, 24, 6)),
            is_hourly=True,
        ),
    ),
    "day": (
        GridLayout(
            _month,
            lambda start: 2 * (start.day - 1),
            61,
            "1       " + "".join(f"{day:<10}" for day in range(5, 31, 5)),
        ),
        GridLayout(
            _month, lambda start: start.day - 1, 31, "1   " + "".join(f"{day:<5}" for day in range(5, 31, 5))
        ),
    ),
    "week": (
        GridLayout(_week_row, lambda start: 5 * _week(start)[1], 69, label=lambda start: f"{start:%V} "),
        GridLayout(_week_row, lambda start: 2 * _week(start)[1], 27),
    ),
    "month": (
        GridLayout(_year, lambda start: 4 * start.month - 3, 47, " ".join(month_abbr[1:])),
        GridLayout(
            _year, lambda start: 2 * start.month - 2, 23, " ".join(name[0] for name in month_abbr[1:])
        ),
    ),
    "quarter": (_QUARTERS, _QUARTERS),
    "year": (
        GridLayout(_decade, lambda start: 7 * (start.year % 10), 67, label=lambda start: f"{start:%y} "),
        GridLayout(_decade, lambda start: 2 * (start.year % 10), 19, " ".join("0123456789")),
    ),
}


def _draw(calendar: Calendar) -> list[Text]:
    if not (calendar.unit and calendar.timezone):
        return (calendar.delimiter and _product(calendar.partitions, calendar.delimiter)) or _list(calendar)
    zone = zone_named(calendar.timezone)
    dated = [(each.start.astimezone(zone), each) for each in calendar.partitions if each.start]
    dated.sort(key=lambda pair: pair[0].replace(tzinfo=None))
    layout = _grid_layout(calendar.unit, width())
    if calendar.delimiter:
        return list(_blocks_of_series(layout, dated, calendar.delimiter))
    if calendar.unit == "day":
        return list(_months(dated))
    rows = {name: list(row) for name, row in groupby(dated, lambda pair: layout.row(pair[0]))}
    return list(_grid(layout, "", rows))


def _blocks_of_series(layout: GridLayout, dated: list[Dated], delimiter: str) -> Iterator[Text]:
    for number, (title, block) in enumerate(groupby(dated, lambda pair: layout.row(pair[0]))):
        rows: dict[str, list[Dated]] = defaultdict(list)
        for start, partition in block:
            rows[delimiter.join(partition.series)].append((start, partition))
        yield from [Text()] if number else []
        yield from _grid(layout, title, dict(sorted(rows.items())))


def _grid(layout: GridLayout, title: str, rows: dict[str, list[Dated]]) -> Iterator[Text]:
    drawn = [(cell(name), _row(layout, row)) for name, row in rows.items()]
    room = width() - layout.cells - 2
    margin = 2 + max([len(title), *(name.cell_len for name, _ in drawn if name.cell_len <= room)])
    if title or layout.header:
        yield padded(Text.assemble((title, "bold")), margin) + Text(layout.header, "dim")
    for name, line in drawn:
        # A name that would push its row off the screen stands above it.
        yield from (
            [padded(name, margin) + line] if name.cell_len < margin else [name, Text(" " * margin) + line]
        )


def _row(layout: GridLayout, row: list[Dated]) -> Text:
    places: dict[int, list[Dated]] = defaultdict(list)
    repeated: list[Dated] = []
    for start, partition in row:
        offset = layout.offset(start)
        is_second = (
            start.fold and layout.is_hourly and any(not other.fold for other, _ in places.get(offset, []))
        )
        (repeated if is_second else places[offset]).append((start, partition))
    line = Text()
    for offset, here in sorted(places.items()):
        line = Text.assemble(padded(line, offset), (layout.label(here[0][0]), "dim"), _most_pressing(here))
    if layout.is_hourly and (hours := _hours_in(row[0][0])) != 24:
        line = Text.assemble(padded(line, layout.cells + 2), (f"{hours:g} h", "dim"))
        line += (
            Text.assemble((f", {repeated[0][0]:%H} ", "dim"), _most_pressing(repeated)) if repeated else ""
        )
    return line


def _hours_in(day: datetime) -> float:
    assert day.tzinfo
    midnight = datetime.combine(day.date(), time())
    first, following = (in_zone(each, day.tzinfo) for each in (midnight, midnight + timedelta(days=1)))
    return timedelta(seconds=following.timestamp() - first.timestamp()) / HOUR


def _most_pressing(here: Iterable[Dated]) -> Text:
    return symbol(min((partition.state for _, partition in here), key=lambda state: state.rank))


def _months(dated: list[Dated]) -> Iterator[Text]:
    days = {day: _most_pressing(here) for day, here in groupby(dated, lambda pair: pair[0].date())}
    months = [_month_page(first, days) for first in dict.fromkeys(day.replace(day=1) for day in days)]
    across = max(1, min(4, (width() + MONTH_GAP) // (MONTH_WIDTH + MONTH_GAP)))
    for at in range(0, len(months), across):
        yield from [Text()] if at else []
        for pieces in zip_longest(*months[at : at + across], fillvalue=Text()):
            yield Text().join(padded(piece, MONTH_WIDTH + MONTH_GAP) for piece in pieces)


def _month_page(first: date, days: dict[date, Text]) -> list[Text]:
    def square(day: date) -> Text:
        if day.month != first.month:
            return Text("   ")
        return Text(f"{day.day:>2}") + days[day] if day in days else Text(f"{day.day:>2} ", "dim")

    weeks = Months().monthdatescalendar(first.year, first.month)
    titles = [Text(f"{first:%B %Y}", "bold"), Text("  ".join(name[:2] for name in day_abbr), "dim")]
    return titles + [Text(" ").join(map(square, week)) for week in weeks]


def _product(partitions: Sequence[Standing], delimiter: str) -> list[Text] | None:
    """Draw the keys' last segments as columns and the rest as rows, or return None if that is too wide."""
    rows: dict[str, dict[str, Standing]] = defaultdict(dict)
    for partition in partitions:
        row, _, column = partition.partition_key.rpartition(delimiter)
        rows[row][column] = partition
    columns = sorted({column for row in rows.values() for column in row})
    table = [["", *(Text(cell(column).plain, "dim") for column in columns), ""]]
    table += [
        [name, *(symbol(row[column].state) if column in row else "" for column in columns), ""]
        for name, row in rows.items()
    ]
    needed = max((cell(name).cell_len for name in rows), default=0)
    needed += sum(cell(column).cell_len + 2 for column in columns)
    return aligned(table, indent="") if needed + 2 <= width() else None


def _list(calendar: Calendar) -> list[Text]:
    partitions = calendar.partitions
    names = [Text.assemble(symbol(each.state), " ", cell(each.partition_key)) for each in partitions]
    if len(names) <= KEYS_LISTED_WITH_STATES:
        states = (described(each.state, each.have, each.needed) for each in partitions)
        return aligned(list(zip(names, states, strict=True)))
    widest = min(max(name.cell_len for name in names), width() - len(INDENT))
    return flowed((padded(name, widest) for name in names), INDENT, gap="  ")
