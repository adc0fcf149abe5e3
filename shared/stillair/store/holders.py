"""Which runs hold a gate's slots. A busy gate only counts them, so the runs are then found by the index.

A gate lists its holders by name up to 2 KB, and past that only counts them. `why` then finds them among the
runs that are due and those under `holding` in `gsi1`, which hold a slot while they wait for another.
"""

from stillair.engine.claims import dag_of_gate
from stillair.records.gates import Gate
from stillair.records.keys import Key, Kind
from stillair.records.runs import Run, run_key
from stillair.store.database import Database

RUNS_READ = 1_000


def run_named(owner: str) -> Key:
    """A gate's holders and a task's owner name a run as "dag_id#run_id". A DAG's id has no `#`."""
    return run_key(*owner.split("#", 1))


def runs_under_way(db: Database) -> list[Key]:
    """Every run that may hold a slot: those that are due, and those that wait with one. The index may lag."""
    return [*(key for _, key in db.due(table="runs") if key.kind is Kind.RUN), *db.holding()]


def holders_of(db: Database, gate: Gate, most: int = RUNS_READ) -> dict[Key, int]:
    """The slots by run. Where the gate lists too few, no more than `most` runs are read for the rest."""
    holders = {run_named(name): slots for name, slots in gate.holders.items()}
    if gate.unlisted and most:
        dag_id = dag_of_gate(gate.name)
        keys = [key for key in runs_under_way(db) if dag_id in (None, key.owner) and key not in holders]
        runs = db.get_all(Run, list(dict.fromkeys(keys))[:most])
        holders |= {run.key: run.holds[gate.name] for run in runs if gate.name in run.holds}
    return dict(sorted(holders.items()))
