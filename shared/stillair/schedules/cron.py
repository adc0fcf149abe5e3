"""The instants at which a cron expression fires, in a zone whose clock skips and repeats.

croniter only matches wall-clock readings. Which instants a reading stands for is decided here, by one rule
for both directions, so that stepping forwards and backwards visits the same ticks at a clock change.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterBadDateError, croniter

from stillair.errors import DefinitionError
from stillair.limits import shorten
from stillair.schedules.base import NoMoreTicksError

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
INSTANT = timedelta(microseconds=1)

_SECOND = timedelta(seconds=1)
# A year field can name 1970 to 2099.
_FIRST_YEAR = datetime(1970, 1, 1)
_YEARS_SEARCHED = 130
_HOUR_FIELD = 1
_DRAWN_FIELD = re.compile(r"(^|[\s,])[rh](?![a-z])", re.IGNORECASE)
# An integer is a fixed offset in seconds, as in pendulum.
ZoneLike = str | int | tzinfo
# No clock has changed by more than a day at once.
_LONGEST_CHANGE = timedelta(days=1)


class Zone:
    def __init__(self, given: ZoneLike | None) -> None:
        try:
            self.stored = _name_or_offset(given)
            self.tzinfo = _load(self.stored)
        except (ZoneInfoNotFoundError, ValueError, OSError, OverflowError) as error:
            raise DefinitionError(
                f"{given!r} is not a known time zone. Set timezone to an IANA name such as 'Europe/Paris' "
                "or 'UTC', a pendulum or zoneinfo zone, or a fixed offset."
            ) from error

    def __str__(self) -> str:
        return str(self.tzinfo)

    def occurrences(self, wall: datetime) -> list[datetime]:
        """When the clock reads `wall`: never if a change skips it, twice if a change repeats it."""
        first, second = self._read(wall, fold=0), self._read(wall, fold=1)
        return sorted({first, second}) if first <= second else []

    def single_instant(self, wall: datetime) -> datetime:
        """The second occurrence of a repeated reading; a skipped one, later by the length of the gap."""
        return max(self._read(wall, fold=0), self._read(wall, fold=1))

    def readings_near(self, instant: datetime) -> set[datetime]:
        """The instant as a wall time: one reading, or one for each offset if a change is within reach."""
        offsets = self._offsets_within(instant, _LONGEST_CHANGE)
        if len(offsets) > 1:
            offsets = self._offsets_within(instant, max(offsets) - min(offsets))
        return {instant.replace(tzinfo=None) + offset for offset in offsets}

    def _offsets_within(self, instant: datetime, reach: timedelta) -> set[timedelta]:
        times = (instant - reach, instant, instant + reach)
        return {time.astimezone(self.tzinfo).utcoffset() or timedelta(0) for time in times}

    def _read(self, wall: datetime, fold: int) -> datetime:
        return wall.replace(tzinfo=self.tzinfo, fold=fold).astimezone(UTC)


class Cron:
    def __init__(self, expression: str | None, timezone: ZoneLike | None) -> None:
        if not isinstance(expression, str):
            raise DefinitionError(
                f"A cron expression is text, not {expression!r}. Write it like '0 6 * * *'."
            )
        self.expression = expression
        self.zone = Zone(timezone)
        self._fields = _fields_of(expression)
        try:
            self._every_hour = croniter(self._fields, _FIRST_YEAR).expanded[_HOUR_FIELD] == ["*"]
            fires = any(self._matches(_FIRST_YEAR, forward=True))
        except ValueError as error:
            raise DefinitionError(
                f"{shorten(expression, 200)!r} is not a cron expression ({shorten(str(error), 200)}). "
                "Write five fields, 'minute hour day month weekday', or a preset such as '@daily'."
            ) from error
        if not fires:
            raise DefinitionError(
                f"The cron expression {expression!r} never fires: no date matches it. "
                "Check its day against its month; 'L' means a month's last day."
            )

    def __str__(self) -> str:
        return f"{self.expression} ({self.zone})"

    def after(self, time: datetime) -> datetime:
        return self._nearest(time + INSTANT, forward=True)

    def at_or_after(self, time: datetime) -> datetime:
        return self._nearest(time, forward=True)

    def before(self, time: datetime) -> datetime:
        return self._nearest(time - INSTANT, forward=False)

    def at_or_before(self, time: datetime) -> datetime:
        return self._nearest(time, forward=False)

    def skipped_reading(self, tick: datetime) -> datetime | None:
        """The wall time that the tick was meant for, if a clock change skipped it."""
        walls = [
            wall
            for wall in self.zone.readings_near(tick)
            if tick in self._ticks(wall) and next(self._matches(wall, forward=True), None) == wall
        ]
        return None if any(self.zone.occurrences(wall) for wall in walls) else walls[0]

    def _nearest(self, time: datetime, forward: bool) -> datetime:
        """Around a change, ticks are not in the order of their readings, so look until none can be nearer."""
        nearest, furthest = (min, max) if forward else (max, min)
        best: datetime | None = None
        for wall in self._matches(nearest(self.zone.readings_near(time)), forward):
            for tick in self._ticks(wall):
                if nearest(time, tick) == time:
                    best = nearest(best or tick, tick)
            if best and furthest(wall, *self.zone.readings_near(best)) == wall:
                break
        if best is None:
            raise NoMoreTicksError
        return best

    def _ticks(self, wall: datetime) -> list[datetime]:
        return self.zone.occurrences(wall) if self._every_hour else [self.zone.single_instant(wall)]

    def _matches(self, start: datetime, forward: bool) -> Iterator[datetime]:
        """The matching wall times from `start`, itself included."""
        # croniter leaves out its starting point, and is only exact on whole seconds.
        outside = (start - INSTANT if forward else start + _SECOND).replace(microsecond=0, tzinfo=UTC)
        walk = croniter(self._fields, outside, max_years_between_matches=_YEARS_SEARCHED)
        step = walk.get_next if forward else walk.get_prev
        try:
            while True:
                yield step(datetime).replace(tzinfo=None)
        except CroniterBadDateError:
            return


def _fields_of(expression: str) -> str:
    fields = PRESETS.get(expression.strip().lower(), expression)
    if fields.lstrip().startswith("@"):
        raise DefinitionError(
            f"{shorten(expression, 200)!r} is not a cron preset. Use one of {', '.join(PRESETS)}; "
            "a DAG's schedule can also be '@once' or '@continuous'."
        )
    if _DRAWN_FIELD.search(fields):
        raise DefinitionError(
            f"The cron expression {shorten(expression, 200)!r} has a random (R) or hashed (H) field, "
            "so its ticks are not fixed. Put a number there."
        )
    return fields


def _name_or_offset(given: ZoneLike | None) -> str | int:
    if isinstance(given, ZoneInfo) and given.key:
        return given.key
    if isinstance(given, tzinfo) and (offset := given.utcoffset(None)) is not None:
        return int(offset.total_seconds()) or "UTC"
    if isinstance(given, str):
        return "UTC" if given.upper() == "UTC" else given
    if type(given) is int:
        return given
    raise ValueError("neither a named zone nor a fixed offset")


def _load(stored: str | int) -> tzinfo:
    return ZoneInfo(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))
