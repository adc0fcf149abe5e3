"""Backfills, their plans, and finding the run that a date or a partition already has."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

from stillair.documents import Document, Instant, Payload, digest
from stillair.engine.backfills import Reprocess
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts
from stillair.records.items import CheckedRecord, Item, Record, Write
from stillair.records.keys import Key, Kind
from stillair.records.reading import Reader, Tables
from stillair.records.runs import BackfillShare, DateClaim, Run, date_key, run_key
from stillair.schedules import PlannedRun

RUNS_PER_PAGE = 100

Action = Literal["create", "redo", "pass_over"]


def is_at_rest(run: Run) -> bool:
    """Whether the run has finished, with no clear or mark still to be applied."""
    return run.state.is_finished and not run.amendments


class BackfillOptions(Document):
    reprocess_behavior: Reprocess = Reprocess.NONE
    max_active_runs: int = 10
    run_backwards: bool = False
    # This applies to runs that are redone. A new run is always on the latest version.
    run_on_latest_version: bool = True

    def redoes(self, run: Run) -> bool:
        return is_at_rest(run) and self.reprocess_behavior.redoes(run.state)


class Counts(Document):
    planned: int = 0
    created: int = 0
    redone: int = 0
    passed_over: int = 0
    succeeded: int = 0
    failed: int = 0


def backfill_key(dag_id: str, backfill_id: int) -> Key:
    return Key(Kind.BACKFILL, dag_id, str(backfill_id))


class Backfill(CheckedRecord):
    id: int
    dag_id: str
    from_date: Instant
    to_date: Instant
    options: BackfillOptions
    conf: Payload | None = None
    # This is who started the backfill through the API. Its runs name them.
    user: str | None = None
    # The plan's pages are in this folder of the bucket.
    plan: str
    counts: Counts
    # The backfill has created or redone these runs, and has not yet seen them finish.
    active: list[str] = []
    # Its latest failed runs are read again before the backfill ends, as they may have been fixed.
    failed: list[str] = []
    is_cancelled: bool = False
    # This says why part of the plan was left undone, unless the backfill was cancelled.
    stop_reason: str | None = None
    created_at: Instant
    ended_at: Instant | None = None

    @property
    def key(self) -> Key:
        return backfill_key(self.dag_id, self.id)

    @property
    def cursor(self) -> int:
        """How many of the planned runs the backfill has dealt with."""
        return self.counts.created + self.counts.redone + self.counts.passed_over

    @property
    def has_runs_to_start(self) -> bool:
        return self.cursor < self.counts.planned and not (self.is_cancelled or self.stop_reason)

    @property
    def share(self) -> BackfillShare:
        return BackfillShare(id=str(self.id), max_active_runs=self.options.max_active_runs)


def entry_key(backfill_id: int) -> Key:
    return Key(Kind.BACKFILL, "", f"{backfill_id:010}")


class BackfillEntry(Record):
    """Numbers a stack's backfills. It outlives a deleted DAG, so that no number is used twice."""

    id: int
    dag_id: str

    @property
    def key(self) -> Key:
        return entry_key(self.id)


def latest_entries(db: Tables, limit: int) -> list[BackfillEntry]:
    return list(map(BackfillEntry.from_item, db.items(Kind.BACKFILL, "", ascending=False, limit=limit)))


class PlanPage(Document):
    runs: list[PlannedRun]


def store_plan(store: Reader, runs: list[PlannedRun]) -> str:
    """Store the runs in pages, so that a step reads one however long the plan is. Returns their folder."""
    pages = [
        PlanPage(runs=runs[at : at + RUNS_PER_PAGE]).to_json() for at in range(0, len(runs), RUNS_PER_PAGE)
    ]
    plan = f"backfills/{digest(*pages)}"
    store.parallel(
        [partial(store.blobs.put, f"{plan}/{number}", page.encode()) for number, page in enumerate(pages)]
    )
    return plan


def latest_key(dag_id: str, partition_key: str) -> Key:
    return Key(Kind.LATEST, dag_id, partition_key)


class LatestRun(Record):
    """The newest run of a partition. Unlike a logical date, a partition may have many."""

    dag_id: str
    partition_key: str
    # The id is None until the partition has had a run.
    run_id: str | None = None
    partition_date: Instant | None = None

    @property
    def key(self) -> Key:
        return latest_key(self.dag_id, self.partition_key)


def latest_run_write(facts: RunFacts, as_read: LatestRun | None) -> Write:
    latest = LatestRun(**facts.model_dump(include=set(LatestRun.model_fields)))
    if as_read is None:
        return latest.put()
    latest.replace(as_read)
    return latest.save()


def read_latest_run(db: Tables, facts: RunFacts) -> LatestRun | None:
    blank = _blank_latest(facts)
    return blank and (db.get(LatestRun, blank.key) or blank)


def latest_run_of(db: Tables, dag_id: str, partition_key: str) -> Run | None:
    latest = db.get(LatestRun, latest_key(dag_id, partition_key))
    return db.get(Run, run_key(dag_id, latest.run_id)) if latest and latest.run_id else None


def is_backfilled(db: Tables, latest: LatestRun | None, facts: RunFacts) -> bool:
    """Whether a backfill got to this tick's partition before the schedule did."""
    if latest is None or latest.run_id is None or latest.partition_date != facts.partition_date:
        return False
    run = db.get(Run, run_key(facts.dag_id, latest.run_id))
    return run is not None and run.facts.run_type is RunType.BACKFILL


class Target(NamedTuple):
    """A planned run, and the run that its date or partition already has."""

    facts: RunFacts
    existing: Run | None
    latest: LatestRun | None
    # A run for another date has the id, as can happen after a change of timetable.
    is_id_taken: bool

    def action(self, options: BackfillOptions) -> Action:
        if (run := self.existing) and not options.redoes(run):
            return "pass_over"
        # An expired run has lost the events that made it, so it cannot be cleared. Its key gets another.
        return "redo" if run and not (run.remains and run.consumed) else "create"


def look_up(db: Tables, planned: Sequence[RunFacts]) -> list[Target]:
    claims = db.read(map(_claim_key, planned))
    holders = [_holder(claims.get(_claim_key(facts)), facts) for facts in planned]
    own_keys = [run_key(facts.dag_id, facts.run_id) for facts in planned]
    runs = db.read([*own_keys, *filter(None, holders)])
    return [
        Target(
            facts,
            existing=holder and runs.record(Run, holder),
            latest=(blank := _blank_latest(facts)) and (claims.record(LatestRun, blank.key) or blank),
            is_id_taken=own_key in runs,
        )
        for facts, holder, own_key in zip(planned, holders, own_keys, strict=True)
    ]


def _blank_latest(facts: RunFacts) -> LatestRun | None:
    return LatestRun(dag_id=facts.dag_id, partition_key=facts.partition_key) if facts.partition_key else None


def _claim_key(facts: RunFacts) -> Key:
    blank = _blank_latest(facts)
    return blank.key if blank else date_key(facts.dag_id, facts.logical_date or facts.run_after)


def _holder(claim: Item | None, facts: RunFacts) -> Key | None:
    run_id = claim and (LatestRun if facts.partition_key else DateClaim).from_item(claim).run_id
    return run_key(facts.dag_id, run_id) if run_id else None
