"""Mappers that read a key as a time and name the period that holds it."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any, ClassVar

from stillair.partitions.base import PartitionMapper, UnmappableKeyError
from stillair.partitions.local_time import comparable, in_zone, read_zone, zone_name
from stillair.partitions.parts import expect

DEFAULT_INPUT_FORMAT = "%Y-%m-%dT%H:%M:%S"
_EXAMPLE = datetime(2024, 3, 13, 10)
_DIRECTIVE = re.compile("%(.)")


class TemporalMapper(PartitionMapper):
    """The base of the StartOf mappers. A subclass gives `default_output_format` and `normalize`.

    It may also override `format` and `decode_downstream`. Formats use `strptime`'s directives. An upstream
    key with `%z` is converted to the mapper's zone, and an offset in a downstream key is taken as written.

    At a clock change, a repeated local time with no offset is its first occurrence, and a skipped one moves
    forward by the gap. A day whose midnight is skipped starts when the clock resumes. A rollup does not wait
    for an hour whose start is skipped, as at Lord Howe, but a fan-out emits it. With `%z` in `input_format`,
    a repeated hour has 120 minutes, or is two partitions if `output_format` has `%z` too.
    """

    expected_decoded_type: ClassVar[type] = datetime
    default_output_format: ClassVar[str]
    # Also set on the class, for subclasses whose __init__ does not call ours.
    input_format: str = DEFAULT_INPUT_FORMAT
    output_format: str
    _timezone: tzinfo = read_zone("UTC")

    def __init__(
        self,
        *,
        timezone: str | tzinfo = "UTC",
        input_format: str = DEFAULT_INPUT_FORMAT,
        output_format: str | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self._timezone = read_zone(timezone)
        self.input_format = input_format
        self.output_format = output_format or self.default_output_format
        expect("input_format", self.input_format, str)
        expect("output_format", self.output_format, str)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "default_output_format" in vars(cls) and "output_format" not in vars(cls):
            cls.output_format = cls.default_output_format

    @abstractmethod
    def normalize(self, dt: datetime) -> datetime:
        """The start of the period that holds this time."""

    def format(self, dt: datetime) -> str:
        return dt.strftime(self.output_format)

    def to_downstream(self, key: str) -> str:
        return self.format(self.normalize(read_upstream(self, key)))

    def decode_downstream(self, downstream_key: str) -> datetime:
        try:
            return datetime.strptime(downstream_key, self.output_format)
        except (ValueError, re.error) as error:
            raise self._undecodable(downstream_key, f"{error}.") from error

    def encode_upstream(self, dt: datetime) -> str:
        return in_zone(dt, self._timezone).strftime(self.input_format)

    def to_partition_date(self, downstream_key: str) -> datetime:
        start = self.normalize(self.decode_downstream(downstream_key))
        return comparable(start if start.tzinfo else in_zone(start, self._timezone))

    def serialize(self) -> dict[str, Any]:
        return {
            "timezone": zone_name(self._timezone),
            "input_format": self.input_format,
            "output_format": self.output_format,
            **super().serialize(),
        }

    def _undecodable(self, key: str, advice: str = "") -> UnmappableKeyError:
        return UnmappableKeyError(
            f"{type(self).__name__} cannot read the key {key!r} with its output_format "
            f"'{self.output_format}'" + (f": {advice}" if advice else ".")
        )


class StartOfHourMapper(TemporalMapper):
    """Maps a key that is a time to the key of the hour that it is in."""

    default_output_format = "%Y-%m-%dT%H"

    def normalize(self, dt: datetime) -> datetime:
        return dt.replace(minute=0, second=0, microsecond=0)


class StartOfDayMapper(TemporalMapper):
    """Maps a key that is a time to the key of the day that it is in."""

    default_output_format = "%Y-%m-%d"

    def normalize(self, dt: datetime) -> datetime:
        return _midnight(dt)


class StartOfWeekMapper(TemporalMapper):
    """Weeks start on Monday."""

    default_output_format = "%Y-%m-%d (W%V)"

    def normalize(self, dt: datetime) -> datetime:
        return _midnight(dt - timedelta(days=dt.weekday()))

    def decode_downstream(self, downstream_key: str) -> datetime:
        pattern, used = self.output_format, directives(self.output_format)
        has_year = bool(used & {"Y", "y"})
        attempts: Iterable[tuple[str, str]]
        if has_year and ({"m", "d"} <= used or "j" in used or ("d" in used and used & {"b", "B"})):
            # The date decides. strptime refuses an ISO week beside it, so that is matched as plain text.
            attempts = ((downstream_key, plain) for plain in _without_iso_week(pattern, downstream_key))
        elif {"G", "V"} <= used or (has_year and used & {"W", "U"}):
            # strptime reads a week number only together with a weekday.
            suffixes = ("", "") if used & set("aAuw") else (" 1", " %u")
            attempts = [(downstream_key + suffixes[0], pattern + suffixes[1])]
        else:
            raise self._undecodable(downstream_key, "it names no single week. Use %Y-%m-%d or %G-W%V in it.")
        for text, plain in attempts:
            if start := _read_exactly(text, plain):
                return start
        raise self._undecodable(downstream_key)


class StartOfMonthMapper(TemporalMapper):
    """Maps a key that is a time to the key of the month that it is in."""

    default_output_format = "%Y-%m"

    def normalize(self, dt: datetime) -> datetime:
        return _midnight(dt.replace(day=1))


class StartOfQuarterMapper(TemporalMapper):
    """`{quarter}` in the output format stands for 1 to 4."""

    default_output_format = "%Y-Q{quarter}"

    def normalize(self, dt: datetime) -> datetime:
        return _midnight(dt.replace(month=dt.month - (dt.month - 1) % 3, day=1))

    def format(self, dt: datetime) -> str:
        return dt.strftime(self.output_format).format(quarter=(dt.month + 2) // 3)

    def decode_downstream(self, downstream_key: str) -> datetime:
        used, numbered = directives(self.output_format), "{quarter" in self.output_format
        if not (used & {"Y", "y"} and (numbered or used & set("mbBj"))):
            raise self._undecodable(downstream_key, "it names no single quarter. Use %Y and {quarter} in it.")
        for quarter in range(1, 5):
            if start := _read_exactly(downstream_key, self.output_format.format(quarter=quarter)):
                return start.replace(month=3 * quarter - 2, day=1) if numbered else start
        raise self._undecodable(downstream_key)


class StartOfYearMapper(TemporalMapper):
    """Maps a key that is a time to the key of the year that it is in."""

    default_output_format = "%Y"

    def normalize(self, dt: datetime) -> datetime:
        return _midnight(dt.replace(month=1, day=1))


def zone_of(mapper: object) -> tzinfo | None:
    return mapper._timezone if isinstance(mapper, TemporalMapper) else None


def read_upstream(mapper: TemporalMapper, key: str) -> datetime:
    """The time that an upstream key names, in the mapper's zone."""
    try:
        return in_zone(datetime.strptime(key, mapper.input_format), mapper._timezone)
    except (ValueError, OverflowError, re.error) as error:
        # Beyond a plain mismatch, strptime knows more: 30 February, or a directive that it lacks.
        detail = "" if str(error).startswith("time data") else f" ({error})"
        example = in_zone(_EXAMPLE, mapper._timezone).strftime(mapper.input_format)
        raise UnmappableKeyError(
            f"{type(mapper).__name__} cannot read the key {key!r}{detail}. "
            f"The input_format is '{mapper.input_format}', as in '{example}'."
        ) from error


def directives(pattern: str) -> set[str]:
    return set(_DIRECTIVE.findall(pattern))


def literal_text(pattern: str) -> list[str]:
    """The stretches of a format that lie between its directives."""
    return _DIRECTIVE.split(pattern)[::2]


def _midnight(time: datetime) -> datetime:
    # Without fold=0, a day whose first hour repeats would have two starts.
    return time.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)


def _without_iso_week(pattern: str, key: str) -> list[str]:
    """The format with %V and %G replaced, in each possible way, by digits that the key holds."""
    patterns = [pattern]
    for letter, width in (("V", 2), ("G", 4)):
        if letter in directives(pattern):
            numbers = dict.fromkeys(re.findall(rf"(?=(\d{{{width}}}))", key))
            patterns = [_fill(each, letter, number) for each in patterns for number in numbers]
    return patterns


def _fill(pattern: str, letter: str, text: str) -> str:
    return _DIRECTIVE.sub(lambda found: text if found[1] == letter else found[0], pattern)


def _read_exactly(text: str, pattern: str) -> datetime | None:
    """strptime alone would take '202411' for '%Y%m%d'. An offset has several right spellings."""
    with suppress(ValueError, re.error):
        time = datetime.strptime(text, pattern)
        if directives(pattern) & {"z", "Z"} or time.strftime(pattern) == text:
            return time
    return None
