"""A run that another system asks for, with all that Airflow lets it choose; and a run's note."""

from dataclasses import dataclass, field
from datetime import datetime

from stillair import schedules
from stillair.actions.runs import create_run
from stillair.documents import JsonObject
from stillair.engine.planning import requested_run
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.engine.tries import RunRequest
from stillair.errors import StillairError
from stillair.operations.dags.state import read_head, refuse_if_taken
from stillair.operations.runs.reading import read_run
from stillair.records.runs import Run
from stillair.store.stack import Store


@dataclass(frozen=True)
class Order:
    run_id: str | None = None
    logical_date: datetime | None = None
    data_interval: tuple[datetime, datetime] | None = None
    run_after: datetime | None = None
    partition_key: str | None = None
    conf: JsonObject = field(default_factory=dict)
    user: str | None = None
    note: str | None = None


def order_run(store: Store, dag_id: str, order: Order) -> Run:
    head, runtime = read_head(store, dag_id), store.runtime
    dag = store.dag(head.version.dag_hash)
    request = RunRequest(
        dag_id=dag_id, run_id=order.run_id, logical_date=order.logical_date, run_after=order.run_after
    )
    facts = requested_run(dag, request, RunType.MANUAL, runtime.token(), runtime.now())
    if order.data_interval:
        facts.data_interval_start, facts.data_interval_end = order.data_interval
    if order.partition_key is not None:
        facts.partition_key, facts.partition_date = order.partition_key, _date_of(dag, order.partition_key)
    in_the_way = create_run(store, head, facts, order.conf, user=order.user, note=order.note)
    refuse_if_taken(dag_id, in_the_way, order.run_id, facts.run_id)
    return read_run(store, dag_id, facts.run_id)


def set_note(store: Store, dag_id: str, run_id: str, note: str | None) -> None:
    def write() -> None:
        run = read_run(store, dag_id, run_id)
        if run.note != note:
            run.note = note
            store.db.commit(run.save())

    store.db.until_won(write)


def _date_of(dag: SerializedDag, key: str) -> datetime | None:
    timetable = schedules.from_form(dag.timetable) if dag.timetable else None
    if dag.assets and dag.assets.is_partitioned:
        raise StillairError(
            f"A partition_key cannot be given for {dag.dag_id!r}, whose partitions run from asset events. "
            "Send the events, fire the partition, or backfill it."
        )
    if not (dag.partitioned_at_runtime or isinstance(timetable, schedules.CronPartitionTimetable)):
        raise StillairError(f"The DAG {dag.dag_id!r} is not partitioned. Leave partition_key out.")
    return schedules.partition_date_of(timetable, key) if timetable else None
