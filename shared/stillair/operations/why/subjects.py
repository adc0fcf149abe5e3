"""From the words that a person typed to the run, partition or task that they mean."""

from contextlib import suppress
from difflib import get_close_matches

from stillair import limits
from stillair.errors import NotFoundError, StillairError
from stillair.operations.dags.dates import dates_of
from stillair.operations.partitions.calendars import key_for_date
from stillair.operations.partitions.subjects import find_subject
from stillair.operations.partitions.waiting import KEYS_SUGGESTED_FROM, keys_near
from stillair.operations.runs.reading import no_such_instance
from stillair.operations.why.causes import Subject
from stillair.operations.why.needs import could_be_key
from stillair.operations.why.schedules import tick_between, tick_for_key
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import suggestion
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.keys import Kind, stamp
from stillair.records.runs import DateClaim, Run, runs_group
from stillair.schedules import PlannedRun

# A run, a partition's key, or a tick that has no run.
Found = Run | str | PlannedRun


def find(tracer: Tracer, dag_id: str, name: str, as_run: bool, as_key: bool) -> Found:
    """A run id comes first, then a key in use or on the schedule, a date, and a key that could be."""
    limits.check_id("run id" if as_run else "partition key", name)
    if as_run and (run := tracer.run(dag_id, name)):
        return run
    if as_key and (tracer.partition(dag_id, name) or tracer.latest_run(dag_id, name)):
        return name
    if as_run and (run := tracer.latest_run(dag_id, name)):
        return run
    # Read as a date, the key might name another tick.
    if as_key and tick_for_key(tracer.dag(dag_id), name):
        return name
    if as_run and (dated := _by_date(tracer, dag_id, name)):
        return dated
    key = key_for_date(tracer.store, find_subject(tracer.store, dag_id, "dag"), name)
    if as_key and key:
        return key
    if as_run and key and (run := tracer.latest_run(dag_id, key)):
        return run
    if as_key and could_be_key(tracer, dag_id, name):
        return name
    what = " or ".join(["run"] * as_run + ["partition"] * as_key)
    known = known_names(tracer, dag_id, name, as_run, as_key)
    is_close = get_close_matches(name, known) or not known
    hint = suggestion(name, known) if is_close else f" One that it has is {known[0]!r}."
    raise NotFoundError(f"The DAG {dag_id!r} has no {what} {name!r}.{hint}")


def known_names(tracer: Tracer, dag_id: str, near: str, as_run: bool, as_key: bool) -> list[str]:
    db, names = tracer.db, []
    if as_key:
        around = latest_key(dag_id, near)
        before = db.items(
            Kind.LATEST, around.owner, "", around.name, ascending=False, limit=KEYS_SUGGESTED_FROM
        )
        after = db.items(Kind.LATEST, around.owner, around.name, limit=KEYS_SUGGESTED_FROM)
        names += keys_near(tracer.store, dag_id, near)
        names += [LatestRun.from_item(item).partition_key for item in (*before, *after)]
    if as_run:
        names += [
            key.name
            for key in db.listed("runs", runs_group(dag_id), ascending=False, limit=KEYS_SUGGESTED_FROM)
        ]
    return list(dict.fromkeys(filter(None, names)))


def find_task(tracer: Tracer, run: Run, task_id: str, map_index: int | None) -> Subject:
    instances = tracer.instances(run)
    if task_id not in (known := instances.graph.dag.task_positions):
        is_newer = task_id in tracer.dag(run.facts.dag_id).task_positions
        hint = " A later version has it: clear the run." if is_newer else suggestion(task_id, known)
        raise NotFoundError(f"The run {run.facts.run_id} has no task {task_id!r}.{hint}")
    if map_index is not None and not 0 <= map_index < (size := instances.items.size(task_id)):
        raise no_such_instance(task_id, map_index, size)
    return Subject.of(run, task_id, -1 if map_index is None else map_index)


def _by_date(tracer: Tracer, dag_id: str, text: str) -> Found | None:
    """A bare date stands for the first run or tick of that day."""
    dag, first, last = tracer.dag(dag_id), None, None
    with suppress(StillairError):
        first, last = dates_of(tracer.store, dag_id).bounds(text, text)
    if not (first and last):
        return None
    for item in tracer.db.items(Kind.DATE, dag_id, stamp(first), stamp(last), limit=1):
        return tracer.run(dag_id, DateClaim.from_item(item).run_id)
    planned = tick_between(dag, first, last)
    return (planned.partition_key or planned) if planned else None
