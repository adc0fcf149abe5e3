"""Giving a stack DAGs of chosen sizes, and a long past."""

import shutil
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

from stillair.records.items import ITEMS_PER_TRANSACTION, Record
from stillair.records.keys import Kind
from stillair.records.partitions import Partition
from stillair.records.runs import Run
from stillair.store.stack import Store

SIZED = Path(__file__).with_name("sized")


def write_dags(folder: Path, names: Iterable[str]) -> Path:
    """Each name is a file of `sized/`, or a shape and a size such as chain_30."""
    folder.mkdir(exist_ok=True)
    for name in names:
        shutil.copy(SIZED / f"{'tasks' if '_' in name else name}.py", folder / f"{name}.py")
    return folder


def add_waiting_partitions(store: Store, dag_id: str, numbers: range) -> None:
    """Copies of one that waits, as sending their events would take many minutes."""
    model = next(store.db.records(Partition, Kind.PARTITION, dag_id))
    keys = (str(date(1980, 1, 1) + timedelta(number)) for number in numbers)
    _store(store, (model.model_copy(update={"partition_key": key, "revision": ""}) for key in keys))


def add_old_runs(store: Store, dag_id: str, numbers: range) -> None:
    """Copies of a finished one."""
    model = next(store.db.records(Run, Kind.RUN, dag_id))
    facts = (model.facts.model_copy(update={"run_id": f"old_{number}"}) for number in numbers)
    _store(store, (model.model_copy(update={"facts": each, "revision": ""}) for each in facts))


def _store(store: Store, records: Iterable[Record]) -> None:
    writes = (record.save() for record in records)
    while batch := list(islice(writes, ITEMS_PER_TRANSACTION)):
        store.db.transact(*batch)
