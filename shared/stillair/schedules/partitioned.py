"""The cron timetable whose runs have a partition key instead of a logical date."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

from stillair.documents import as_utc
from stillair.errors import DefinitionError, LimitError
from stillair.limits import check_id, shorten
from stillair.schedules.base import DagRunInfo, NoMoreTicksError, PlannedRun, for_users
from stillair.schedules.cron import ZoneLike
from stillair.schedules.deltas import Delta
from stillair.schedules.triggers import CronTriggerTimetable

# An offset is walked tick by tick, for every run.
MAX_RUN_OFFSET = 10_000

_DIRECTIVE = re.compile(r"%[-_0^]?(.?)", re.DOTALL)
# `%s` is left out: it depends on the machine's zone.
_TIME_DIRECTIVES = frozenset("aAbBcCdDeFgGhHIjklmMpPrRSTuUVwWxXyY")
_OTHER_DIRECTIVES = frozenset("%fntzZ")
# A Wednesday in September has the longest names.
_LONGEST_DATE = datetime(2024, 9, 25, 23, 59, 59, tzinfo=UTC)


class CronPartitionTimetable(CronTriggerTimetable):
    """Runs at each tick of a cron, for the partition that is `run_offset` ticks from it.

    `run_offset=-1` is the tick before. The run has no logical date or data interval. Its `partition_date` is
    that tick, and its `partition_key` is the tick in the timetable's zone, written with `key_format`. That
    format needs a date or a time, and cannot have `%s`.
    """

    partitioned = True

    def __init__(
        self,
        cron: str,
        *,
        timezone: ZoneLike,
        run_offset: int | Delta | None = None,
        run_immediately: bool | timedelta = False,
        key_format: str = "%Y-%m-%dT%H:%M:%S",
    ) -> None:
        super().__init__(cron, timezone, run_immediately=run_immediately)
        self.run_offset = _checked_offset(run_offset)
        self.key_format = _checked_key_format(key_format)

    @property
    def caption(self) -> str:
        offset = f", offset {self.run_offset:+}" if self.run_offset else ""
        return f"partitions of {self._cron}{offset}"

    def runs_from(self, first: datetime) -> Iterator[PlannedRun]:
        with suppress(NoMoreTicksError):
            partition = self._cron.at_or_after(first)
            tick = self._moved(partition, -self.run_offset)
            while True:
                yield self._run_for(partition, tick)
                partition = self._cron.after(partition)
                tick = self._cron.after(tick) if self.run_offset else partition

    def iter_partition_dagrun_infos(self, *, earliest: datetime, latest: datetime) -> Iterator[DagRunInfo]:
        """The partitions between these dates, each as a backfill would run it."""
        for run in takewhile(lambda each: each.date <= latest, self.runs_from(as_utc(earliest))):
            yield DagRunInfo(for_users(run.date), None, for_users(run.date), run.partition_key)

    def _run_at(self, tick: datetime) -> PlannedRun:
        return self._run_for(self._moved(tick, self.run_offset), tick)

    def _moved(self, tick: datetime, ticks: int) -> datetime:
        step = self._cron.after if ticks > 0 else self._cron.before
        for _ in range(abs(ticks)):
            tick = step(tick)
        return tick

    def _run_for(self, partition: datetime, tick: datetime) -> PlannedRun:
        return PlannedRun(run_after=tick, partition_key=self._key_of(partition), partition_date=partition)

    def _key_of(self, tick: datetime) -> str:
        key = self._format(tick)
        # A skipped 23:30 fires at 00:30, and must not take the key of the day that follows.
        if skipped := self._cron.skipped_reading(tick):
            with suppress(NoMoreTicksError):
                if key == self._format(self._cron.after(tick)):
                    return skipped.replace(tzinfo=self.timezone).strftime(self.key_format)
        return key

    def _format(self, tick: datetime) -> str:
        return tick.astimezone(self.timezone).strftime(self.key_format)

    def resolve_partition_date(self, partition_key: str | None) -> datetime | None:
        if partition_key is None:
            return None
        try:
            time = _parse(partition_key, self.key_format)
            return as_utc(time) if time.tzinfo else self._cron.zone.single_instant(time)
        except (ValueError, OverflowError, re.error) as error:
            raise DefinitionError(
                f"The partition key {shorten(partition_key, 100)!r} cannot be read with the timetable's "
                f"key_format {self.key_format!r}. Write it like {self._format(_LONGEST_DATE)!r}."
            ) from error

    def _arguments(self) -> dict[str, Any]:
        inherited = super()._arguments()
        del inherited["interval"]
        return {**inherited, "run_offset": self.run_offset, "key_format": self.key_format}


def _parse(key: str, key_format: str) -> datetime:
    directives = set(_DIRECTIVE.findall(key_format))
    # strptime needs a weekday to place a week. `%U` weeks start on Sunday, the others on Monday.
    if directives & set("UVW") and not directives & set("aAuwdj"):
        return datetime.strptime(f"{key} {0 if 'U' in directives else 1}", f"{key_format} %w")
    return datetime.strptime(key, key_format)


def _checked_offset(run_offset: int | Delta | None) -> int:
    if run_offset is None:
        return 0
    if not isinstance(run_offset, int):
        raise DefinitionError(
            f"run_offset is {run_offset!r}, but it counts ticks. Give a whole number: -1 is the tick before."
        )
    if abs(run_offset) > MAX_RUN_OFFSET:
        raise DefinitionError(
            f"run_offset is {run_offset:,}. Keep it within {MAX_RUN_OFFSET:,} ticks of zero."
        )
    return int(run_offset)


def _checked_key_format(key_format: str) -> str:
    fix = "Use strftime directives, as in '%Y-%m-%d'."
    if not isinstance(key_format, str):
        raise DefinitionError(f"key_format is {key_format!r}, which is not text. {fix}")
    quoted = repr(shorten(key_format, 100))
    directives = set(_DIRECTIVE.findall(key_format))
    if unknown := directives - _TIME_DIRECTIVES - _OTHER_DIRECTIVES:
        raise DefinitionError(f"key_format {quoted} has the unsupported directive '%{min(unknown)}'. {fix}")
    if not directives & _TIME_DIRECTIVES:
        raise DefinitionError(f"key_format {quoted} gives every run the same key. {fix}")
    try:
        check_id("key_format", key_format)
        check_id("partition key", _LONGEST_DATE.strftime(key_format))
    except LimitError as error:
        raise DefinitionError(f"key_format {quoted} cannot be used. {error}") from error
    return key_format
