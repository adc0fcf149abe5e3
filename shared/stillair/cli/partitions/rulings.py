"""Where each period stands in a grid: in which row, and how far along."""

from calendar import month_abbr
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from stillair.engine.partitions.timelines import Unit

WEEKS_IN_A_ROW = 13


@dataclass(frozen=True)
class Ruling:
    row: Callable[[datetime], str]
    offset: Callable[[datetime], int]
    # Of a full row, without its name.
    cells: int
    header: str = ""
    # Before each symbol, where there is no header.
    label: Callable[[datetime], str] = lambda _: ""
    is_hourly: bool = False


def ruling_for(unit: Unit, width: int) -> Ruling:
    roomy, tight = _RULINGS["hour" if unit == "minute" else unit]
    return roomy if len(roomy.row(datetime.max)) + 2 + roomy.cells <= width else tight


def _week(start: datetime) -> tuple[int, int]:
    """Its row and its column. A 53rd week lengthens the last row."""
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


_QUARTERS = Ruling(_year, lambda start: (start.month - 1) // 3 * 4, 14, "Q1  Q2  Q3  Q4")
# The second of each is for a narrow terminal.
_RULINGS: dict[Unit, tuple[Ruling, Ruling]] = {
    "hour": (
        Ruling(
            lambda start: f"{start:%a %Y-%m-%d}",
            lambda start: 2 * start.hour + start.hour // 6,
            50,
            "".join(f"{hour:02}    {hour + 3:02}     " for hour in range(0, 24, 6)),
            is_hourly=True,
        ),
        Ruling(
            lambda start: f"{start:%Y-%m-%d}",
            lambda start: start.hour + start.hour // 6,
            27,
            "".join(f"{hour:02}     " for hour in range(0, 24, 6)),
            is_hourly=True,
        ),
    ),
    "day": (
        Ruling(
            _month,
            lambda start: 2 * (start.day - 1),
            61,
            "1       " + "".join(f"{day:<10}" for day in range(5, 31, 5)),
        ),
        Ruling(
            _month, lambda start: start.day - 1, 31, "1   " + "".join(f"{day:<5}" for day in range(5, 31, 5))
        ),
    ),
    "week": (
        Ruling(_week_row, lambda start: 5 * _week(start)[1], 69, label=lambda start: f"{start:%V} "),
        Ruling(_week_row, lambda start: 2 * _week(start)[1], 27),
    ),
    "month": (
        Ruling(_year, lambda start: 4 * start.month - 3, 47, " ".join(month_abbr[1:])),
        Ruling(_year, lambda start: 2 * start.month - 2, 23, " ".join(name[0] for name in month_abbr[1:])),
    ),
    "quarter": (_QUARTERS, _QUARTERS),
    "year": (
        Ruling(_decade, lambda start: 7 * (start.year % 10), 67, label=lambda start: f"{start:%y} "),
        Ruling(_decade, lambda start: 2 * (start.year % 10), 19, " ".join("0123456789")),
    ),
}
