"""Windows: which upstream members make up one downstream period. They know nothing of zones or formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar

from dateutil.relativedelta import relativedelta

from stillair.errors import DefinitionError
from stillair.partitions.base import UnmappableKeyError, text_list
from stillair.partitions.parts import Part


class Window(Part, ABC):
    """The members of one period. A subclass defines `to_upstream` and `expected_decoded_type`.

    Under a temporal mapper it yields wall-clock times. Those that a clock change skips are left out, and
    those that `input_format` writes alike are one member. The built-in windows of a month, a quarter and a
    year must start on the first of a month.
    """

    class Direction(StrEnum):
        """Whether the period starts at the key's time, or ends with it."""

        FORWARD = "forward"
        BACKWARD = "backward"

    expected_decoded_type: ClassVar[type] = str
    # Also set here, for subclasses whose __init__ does not call ours.
    direction: Direction = Direction.FORWARD

    def __init__(self, *, direction: Direction = Direction.FORWARD) -> None:
        if direction not in list(self.Direction):
            raise DefinitionError(f"direction is {direction!r}. Use Window.Direction.FORWARD or BACKWARD.")
        self.direction = self.Direction(direction)

    @abstractmethod
    def to_upstream(self, decoded_downstream: Any, /) -> Iterable[Any]:
        """The members, in the form that the mapper's `encode_upstream` takes."""

    def serialize(self) -> dict[str, Any]:
        return {"direction": self.Direction(self.direction).value}


class _CalendarWindow(Window):
    expected_decoded_type: ClassVar[type] = datetime
    _length: ClassVar[relativedelta]
    _step: ClassVar[relativedelta]

    def to_upstream(self, period_start: datetime) -> Iterable[datetime]:
        if (self._length.months or self._length.years) and period_start.day != 1:
            raise UnmappableKeyError(
                f"{type(self).__name__} starts on the first of a month, not on {period_start:%Y-%m-%d}. "
                "Pair it with a month, quarter or year mapper."
            )
        member, end = period_start, period_start + self._length
        if self.direction == self.Direction.BACKWARD:
            member, end = period_start - self._length + self._step, period_start + self._step
        members = []
        while member < end:
            members.append(member)
            member += self._step
        return members


class HourWindow(_CalendarWindow):
    """An hour's minutes."""

    _length, _step = relativedelta(hours=1), relativedelta(minutes=1)


class DayWindow(_CalendarWindow):
    """A day's hours."""

    _length, _step = relativedelta(days=1), relativedelta(hours=1)


class WeekWindow(_CalendarWindow):
    """A week's days."""

    _length, _step = relativedelta(days=7), relativedelta(days=1)


class MonthWindow(_CalendarWindow):
    """A month's days."""

    _length, _step = relativedelta(months=1), relativedelta(days=1)


class QuarterWindow(_CalendarWindow):
    """A quarter's months."""

    _length, _step = relativedelta(months=3), relativedelta(months=1)


class YearWindow(_CalendarWindow):
    """A year's months."""

    _length, _step = relativedelta(years=1), relativedelta(months=1)


class SegmentWindow(Window):
    """A fixed set of keys, the same for every downstream key."""

    def __init__(self, segments: Iterable[str]) -> None:
        self._segments = frozenset(text_list("segments", segments))
        if not self._segments or "" in self._segments:
            raise DefinitionError("SegmentWindow needs at least one segment, and none may be empty text.")

    def to_upstream(self, decoded_downstream: Any) -> frozenset[str]:
        return self._segments

    def serialize(self) -> dict[str, Any]:
        return {"segments": sorted(self._segments)}
