"""Drawing a calendar's partitions as a grid, as months, or as a list."""

from calendar import Calendar as Months
from calendar import day_abbr
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import groupby, zip_longest
from zoneinfo import ZoneInfo

from rich.text import Text

from stillair.cli.lines import INDENT, aligned, flowed, padded, width
from stillair.cli.partitions.marks import described, symbol
from stillair.cli.partitions.rulings import Ruling, ruling_for
from stillair.cli.terminal import cell
from stillair.operations.partitions.calendars import Calendar
from stillair.operations.partitions.standings import Standing
from stillair.partitions.local_time import HOUR, in_zone

MONTH_WIDTH, MONTH_GAP = 27, 5
KEYS_LISTED_WITH_STATES = 40

# A partition with the start of its period, on the clock of its zone.
Dated = tuple[datetime, Standing]


def zone_named(label: str) -> tzinfo:
    return (time.fromisoformat(f"00:00{label}").tzinfo if label[0] in "+-" else None) or ZoneInfo(label)


def draw(calendar: Calendar) -> list[Text]:
    if not (calendar.unit and calendar.timezone):
        return (calendar.delimiter and _product(calendar.partitions, calendar.delimiter)) or _list(calendar)
    zone = zone_named(calendar.timezone)
    dated = [(each.start.astimezone(zone), each) for each in calendar.partitions if each.start]
    dated.sort(key=lambda pair: pair[0].replace(tzinfo=None))
    ruling = ruling_for(calendar.unit, width())
    if calendar.delimiter:
        return list(_blocks_of_series(ruling, dated, calendar.delimiter))
    if calendar.unit == "day":
        return list(_months(dated))
    rows = {name: list(row) for name, row in groupby(dated, lambda pair: ruling.row(pair[0]))}
    return list(_grid(ruling, "", rows))


def _blocks_of_series(ruling: Ruling, dated: list[Dated], delimiter: str) -> Iterator[Text]:
    for number, (title, block) in enumerate(groupby(dated, lambda pair: ruling.row(pair[0]))):
        rows: dict[str, list[Dated]] = defaultdict(list)
        for start, standing in block:
            rows[delimiter.join(standing.series)].append((start, standing))
        yield from [Text()] if number else []
        yield from _grid(ruling, title, dict(sorted(rows.items())))


def _grid(ruling: Ruling, title: str, rows: dict[str, list[Dated]]) -> Iterator[Text]:
    drawn = [(cell(name), _row(ruling, row)) for name, row in rows.items()]
    room = width() - ruling.cells - 2
    margin = 2 + max([len(title), *(name.cell_len for name, _ in drawn if name.cell_len <= room)])
    if title or ruling.header:
        yield padded(Text.assemble((title, "bold")), margin) + Text(ruling.header, "dim")
    for name, line in drawn:
        # A name that would push its row off the screen stands above it.
        yield from (
            [padded(name, margin) + line] if name.cell_len < margin else [name, Text(" " * margin) + line]
        )


def _row(ruling: Ruling, row: list[Dated]) -> Text:
    places: dict[int, list[Dated]] = defaultdict(list)
    repeated: list[Dated] = []
    for start, standing in row:
        offset = ruling.offset(start)
        is_second = (
            start.fold and ruling.is_hourly and any(not other.fold for other, _ in places.get(offset, []))
        )
        (repeated if is_second else places[offset]).append((start, standing))
    line = Text()
    for offset, here in sorted(places.items()):
        line = Text.assemble(padded(line, offset), (ruling.label(here[0][0]), "dim"), _most_pressing(here))
    if ruling.is_hourly and (hours := _hours_in(row[0][0])) != 24:
        line = Text.assemble(padded(line, ruling.cells + 2), (f"{hours:g} h", "dim"))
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
    return symbol(min((standing.state for _, standing in here), key=lambda state: state.rank))


def _months(dated: list[Dated]) -> Iterator[Text]:
    days = {day: _most_pressing(here) for day, here in groupby(dated, lambda pair: pair[0].date())}
    months = [_month(first, days) for first in dict.fromkeys(day.replace(day=1) for day in days)]
    across = max(1, min(4, (width() + MONTH_GAP) // (MONTH_WIDTH + MONTH_GAP)))
    for at in range(0, len(months), across):
        yield from [Text()] if at else []
        for pieces in zip_longest(*months[at : at + across], fillvalue=Text()):
            yield Text().join(padded(piece, MONTH_WIDTH + MONTH_GAP) for piece in pieces)


def _month(first: date, days: dict[date, Text]) -> list[Text]:
    def square(day: date) -> Text:
        if day.month != first.month:
            return Text("   ")
        return Text(f"{day.day:>2}") + days[day] if day in days else Text(f"{day.day:>2} ", "dim")

    weeks = Months().monthdatescalendar(first.year, first.month)
    titles = [Text(f"{first:%B %Y}", "bold"), Text("  ".join(name[:2] for name in day_abbr), "dim")]
    return titles + [Text(" ").join(map(square, week)) for week in weeks]


def _product(standings: Sequence[Standing], delimiter: str) -> list[Text] | None:
    """Last segments across and the rest down. None where that does not fit."""
    rows: dict[str, dict[str, Standing]] = defaultdict(dict)
    for standing in standings:
        row, _, column = standing.partition_key.rpartition(delimiter)
        rows[row][column] = standing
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
    standings = calendar.partitions
    names = [Text.assemble(symbol(each.state), " ", cell(each.partition_key)) for each in standings]
    if len(names) <= KEYS_LISTED_WITH_STATES:
        states = (described(each.state, each.have, each.needed) for each in standings)
        return aligned(list(zip(names, states, strict=True)))
    widest = min(max(name.cell_len for name in names), width() - len(INDENT))
    return flowed((padded(name, widest) for name in names), INDENT, gap="  ")
