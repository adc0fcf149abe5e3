"""Which runs have failed lately, whatever their DAG. No index holds a run's state."""

from datetime import datetime

from stillair.engine.states import RunState
from stillair.records.items import PassingRecord, Write
from stillair.records.keys import Key, Kind, part, stamp
from stillair.records.reading import Reader
from stillair.records.runs import Run, run_key

# No message has this id.
OWNER = "runs"
NOTES_READ = 1_000


class FailedRun(PassingRecord):
    """It only nominates: the run may have been cleared or deleted since."""

    dag_id: str
    run_id: str

    @property
    def key(self) -> Key:
        return Key(Kind.FAILURE, OWNER, f"{stamp(self.at)}#{part(self.dag_id)}#{part(self.run_id)}")


def note_if_failed(run: Run) -> list[Write]:
    """For the transaction that ends the run."""
    if run.state is not RunState.FAILED or run.ended_at is None:
        return []
    return [FailedRun(at=run.ended_at, dag_id=run.facts.dag_id, run_id=run.facts.run_id).put()]


def notes_of(store: Reader, dag_id: str) -> list[Key]:
    return [note.key for note in store.db.records(FailedRun, Kind.FAILURE, OWNER) if note.dag_id == dag_id]


def failed_since(store: Reader, since: datetime) -> tuple[list[Run], bool]:
    """Those that are still failed, the latest first, and whether every note was read."""
    items = list(store.db.items(Kind.FAILURE, OWNER, stamp(since), ascending=False, limit=NOTES_READ + 1))
    notes = map(FailedRun.from_item, items[:NOTES_READ])
    keys = list(dict.fromkeys(run_key(note.dag_id, note.run_id) for note in notes))
    failed = [run for run in store.db.get_all(Run, keys) if run.state is RunState.FAILED]
    return failed, len(items) <= NOTES_READ
