"""The keys that a DAG's assets have had, for backfilling a DAG whose mappers keep those keys.

No mapper says which keys such a DAG has. A run for a key that its assets lack would read data that is not
there, so the backfill makes just the runs that the assets' events would have made.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from stillair import limits, partitions
from stillair.engine.partitions.key_shapes import KeyShape, shapes_suggested_by
from stillair.engine.partitions.timelines import EARLIEST
from stillair.engine.serialized import SerializedDag
from stillair.errors import LimitError, StillairError
from stillair.operations.dags.dates import label_of
from stillair.operations.partitions.calendars import Sample, periods_between, reach_of, sample_keys, spans_of
from stillair.operations.partitions.records import EVERY_KEY, Records, read_records
from stillair.operations.partitions.states import State, judge_for
from stillair.operations.partitions.subjects import Subject, asset_subject, shape_of
from stillair.operations.wording import listed
from stillair.records.assets import AssetDirectory, load_events
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.keys import Kind
from stillair.schedules import PlannedRun
from stillair.store.spans import Span, get_many
from stillair.store.stack import Store

KEYS_READ = 2 * limits.BACKFILL_RUNS
KEYS_NAMED = 5
TOO_MANY = (
    f"The range holds more than {limits.BACKFILL_RUNS:,} keys, the limit for one backfill. "
    "Narrow it, and backfill the rest afterwards."
)
BY_EVENTS = (
    "The keys hold no time, so each is chosen by the partition_date of its newest event, or else by when "
    "that event came."
)


class _Delivered(NamedTuple):
    """One asset's key, as its newest event has it or, if that has expired, as its producer's run does."""

    date: datetime | None
    at: datetime


@dataclass
class _Reading:
    spans: list[Span]
    is_sparse: bool = False
    # The keys that the assets should have in the range, if they come at regular times.
    expected: list[str] = field(default_factory=list)


class InputKeys:
    def __init__(self, store: Store, dag: SerializedDag) -> None:
        assert dag.assets
        self._store, self._dag, self._schedule = store, dag, dag.assets
        directory = AssetDirectory(store)
        found = ((each, directory.find(each)) for each in dag.assets.condition.selectors())
        self._inputs = [(selector, asset_subject(store, asset)) for selector, asset in found if asset]
        subjects = [subject for _, subject in self._inputs]
        producers = {each.dag_id: each for subject in subjects for each in subject.producers}
        assets = [subject.assets[0] for subject in subjects]
        self._all = Subject("asset", dag.dag_id, list(producers.values()), assets)

    @cached_property
    def _sample(self) -> Sample:
        return sample_keys(self._store, self._all)

    @cached_property
    def _regular_shape(self) -> KeyShape | None:
        return shape_of(self._store, Subject("dag", self._dag.dag_id, [self._dag]), self._sample.keys)

    @cached_property
    def _shape(self) -> KeyShape | None:
        """Keys can hold a time without naming periods, as those of every quarter hour do."""
        keys = self._sample.keys
        guesses = shapes_suggested_by(keys, UTC)
        readable = (each for each in guesses if 2 * sum(map(bool, map(each.time_of, keys))) >= len(keys))
        return self._regular_shape or next(readable, None)

    @property
    def zone(self) -> str:
        """The zone in which a range is read."""
        return label_of(self._shape.timeline.zone) if self._shape else self._dag.timezone

    def runs_between(self, first: datetime, last: datetime) -> tuple[list[PlannedRun], list[str]]:
        """A run for each key that meets the DAG's condition, oldest first, and notes on what is left out."""
        reading, now = self._reading(first, last), self._store.runtime.now()
        inputs = [(each, self._delivered(subject, reading, first, last)) for each, subject in self._inputs]
        runs, lacking = [], set(reading.expected)
        for key in {key for _, delivered in inputs for key in delivered}:
            had = [(selector, delivered[key]) for selector, delivered in inputs if key in delivered]
            date = _date_of(each.date for _, each in had)
            time = self._shape.time_of(key) if self._shape else date or max(each.at for _, each in had)
            if time is None or not first <= time <= last:
                continue
            lacking.add(key)
            if self._schedule.condition.holds([selector for selector, _ in had].__contains__):
                runs.append((time, key, date))
        if len(runs) > limits.BACKFILL_RUNS:
            raise LimitError(TOO_MANY)
        notes = self._notes(sorted(lacking - {key for _, key, _ in runs}), bool(runs))
        return [
            PlannedRun(run_after=min(time, now), partition_key=key, partition_date=date)
            for time, key, date in sorted(runs, key=lambda run: run[:2])
        ], notes

    def _notes(self, lacking: list[str], has_runs: bool) -> list[str]:
        condition, shape = self._schedule.condition, self._shape
        notes = [BY_EVENTS] if self._sample.keys and not shape else []
        if not has_runs:
            some = (
                f" Its keys include {listed(sorted({*self._sample.keys[:1], *self._sample.keys[-1:]}), 2)}."
            )
            raise StillairError(
                f"The DAG {self._dag.dag_id!r} is backfilled from the keys of {condition}, which has none in "
                f"that range.{some if self._sample.keys else ''} {' '.join([*notes, ''])}"
                "Give another range, or else backfill the DAG that produces those keys or send their events."
            )
        if lacking:
            which = "key is" if len(lacking) == 1 else "keys are"
            named = listed(lacking, KEYS_NAMED)
            notes.append(f"{len(lacking):,} {which} left out, for lack of events of {condition}: {named}.")
        if strays := [key for key in self._sample.keys if shape and shape.time_of(key) is None]:
            notes.append(f"Keys that hold no time, such as {strays[0]!r}, are in no range.")
        return notes

    def _reading(self, first: datetime, last: datetime) -> _Reading:
        """Only the range's keys are read, unless the keys hold no time or make too many series."""
        shape, reach = self._shape, None
        with suppress(LimitError):
            reach = shape and reach_of(self._store, self._all, shape, self._sample)
        if not (shape and reach):
            return _Reading([EVERY_KEY])
        timeline, now = shape.timeline, self._store.runtime.now()
        # A range may be far wider than the keys.
        ranges = [
            (EARLIEST, max([now, *reach.times])),
            *([(min(reach.times), max(reach.times))] if reach.times else []),
        ]
        for oldest, newest in ranges:
            with suppress(LimitError):
                # The step more takes in a key that lies within the last period.
                start, end = max(first, oldest), min(last, newest) + timeline.step
                periods = (
                    periods_between(timeline, start, end, len(reach.series) or 1) if start <= end else []
                )
                break
        else:
            raise LimitError(TOO_MANY)
        due = [
            each
            for each in periods
            if first <= each.start <= min(last, newest) and each.due_at and each.due_at <= now
        ]
        expected = [shape.slot.join(series, each.key) for series in reach.series for each in due]
        spans = spans_of(shape, reach.series, periods)
        return _Reading(spans, not timeline.is_sorted_by_year, expected if self._regular_shape else [])

    def _delivered(
        self, subject: Subject, reading: _Reading, first: datetime, last: datetime
    ) -> dict[str, _Delivered]:
        store, asset, shape = self._store, subject.assets[0], self._shape
        found = read_records(store, subject, reading.spans, KEYS_READ, reading.is_sparse)
        if len(found) > KEYS_READ:
            raise LimitError(TOO_MANY if reading.spans != [EVERY_KEY] else self._cannot_be_read(asset.name))
        if shape:
            found = {key: found[key] for key in found if first <= (shape.time_of(key) or EARLIEST) <= last}
        names = (each.newest_event for each in found.values() if each.newest_event)
        entries = get_many(store.db, LogEntry, Kind.LOG, link_owner(asset.name), names).values()
        delivered = dict(_outlived(store, subject, found)) | {
            event.partition_key or "": _Delivered(event.partition_date, event.timestamp)
            for event in load_events(store, (each.event for each in entries))
        }
        mapper, kept = self._schedule.built_in_mapper(asset.name, asset.uri), {}
        assert mapper
        for key, each in delivered.items():
            # An AllowedKeyMapper rejects some keys, and carries no date.
            with suppress(partitions.UnmappableKeyError):
                kept[key] = each._replace(date=partitions.place(mapper, key, each.date)[0].carried)
        return kept

    def _cannot_be_read(self, asset: str) -> str:
        return (
            f"The asset {asset!r} has over {KEYS_READ:,} keys, and they do not sort by time, so a range of "
            "dates cannot be found among them. Choose its events by key or by when they came, with "
            "`stillair events replay`."
        )


def _outlived(store: Store, subject: Subject, found: dict[str, Records]) -> Iterable[tuple[str, _Delivered]]:
    """The keys whose events have expired, but which a producer is known to have made."""
    judge = judge_for(store, subject)
    for key, records in found.items():
        status = None if records.event_times else judge.status(key, records)
        runs = (each.run for each in records.stored if status and each.dag.dag_id == status.dag_id)
        if status and status.state in (State.DONE, State.STALE) and (run := next(runs, None)):
            yield key, _Delivered(run.facts.partition_date, run.ended_at or run.facts.run_after)


def _date_of(dates: Iterable[datetime | None]) -> datetime | None:
    """As when events make the run, it has a date only if those that carry one agree."""
    return partitions.carried_date(sorted(set(filter(None, dates))))
