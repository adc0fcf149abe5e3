"""Turning the task instances and XComs of one of Airflow's runs into the items that are stored here.

A task that only Airflow's run has is left out. One that it lacked is `skipped`, so that it holds up no
later run.

An XCom that is not plain JSON is imported from Airflow 3, and a user's class must be allowed where it is
pulled. A Delta or Iceberg table, an instance of a class in a DAG file, and any such value from Airflow 2
are left out. Airflow 2 gives a tuple as text, so text in parentheses is left out too. Under a custom
backend, or with pickling on, the API gives the backend's reference, or the value as text.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import JsonValue

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.task_dates import dates_admit
from stillair.engine.tries import RETURN_VALUE
from stillair.operations.cutover.replies import TheirInstance, TheirRun
from stillair.records.jobs import Job, task_key
from stillair.records.results import JobResult, TryRecord
from stillair.sdk.serializing.airflow_format import as_stored
from stillair.sdk.serializing.tags import TYPE_KEY
from stillair.store.blobs import Blobs

FROM_AIRFLOW = "Imported from Airflow, which has its log."
NOT_IN_AIRFLOW = "Airflow's run did not have this task."
# Where Airflow keeps what a branch or a short circuit chose.
CHOICE_KEY = "skipmixin_key"
# A task that is mapped only in Airflow gets the first of these states that any of its instances has.
WORST_FIRST = (
    TaskState.FAILED,
    TaskState.UPSTREAM_FAILED,
    TaskState.NONE,
    TaskState.SUCCESS,
    TaskState.SKIPPED,
)

# Airflow 2 writes what is not JSON as text, a tuple or set as "(1,2)".
_OBJECT_AS_TEXT = re.compile(r"\w@version=\d+\(")
_TUPLE_AS_TEXT = re.compile(r'(?<!\\)"\((?:[^"\\]|\\.)*\)"')
# Only Airflow can decrypt a table's options, or import a DAG file by the name that it gave it.
_ONLY_AIRFLOWS = re.compile(r'"__classname__": "(deltalake\.|pyiceberg\.|unusual_prefix_)')


def jobs_for(dag: SerializedDag, run: TheirRun, instances: list[TheirInstance], now: datetime) -> list[Job]:
    """The items of the run's task instances. `with_xcoms` adds their XComs."""
    by_task = defaultdict(list)
    for instance in instances:
        by_task[instance.task_id].append(instance)
    return [job for task in dag.tasks for job in _jobs_of(task, run, by_task[task.task_id], now)]


def with_xcoms(jobs: list[Job], xcoms: dict[str, JsonObject], blobs: Blobs) -> Iterator[Job]:
    for job in jobs:
        if job.size:
            names = (instance_name(job.key.name, index) for index in range(job.size))
            yield replace(job, with_values=sum(RETURN_VALUE in xcoms.get(name, {}) for name in names))
        elif job.state.is_finished and job.key.name in xcoms:
            yield replace(job, body=_result_with(job.result, dict(xcoms[job.key.name]), blobs).to_json())
        else:
            yield job


def stored_xcom(value: JsonValue, is_from_2: bool) -> JsonValue:
    """Raises a ValueError or a LimitError for what cannot be brought. No class is imported."""
    text = json.dumps(value)
    if (
        _ONLY_AIRFLOWS.search(text)
        or _OBJECT_AS_TEXT.search(text)
        or (is_from_2 and _TUPLE_AS_TEXT.search(text))
    ):
        raise ValueError("Only Airflow can read this XCom.")
    try:
        stored: JsonValue = as_stored(value)
    except (TypeError, LookupError, OverflowError, OSError) as error:
        raise ValueError("This XCom is not in a form of Airflow's.") from error
    limits.check_json("XCom", stored, limits.XCOM_BYTES)
    return stored


def length_of(stored: JsonValue) -> int | None:
    """None unless tasks can be mapped over the value. Airflow has applied its `core.max_map_length`."""
    if isinstance(stored, dict) and TYPE_KEY in stored:
        stored = stored["value"] if stored[TYPE_KEY] in ("tuple", "dict") else None
    return len(stored) if isinstance(stored, list | dict) and len(stored) <= limits.MAPPED_INSTANCES else None


def _jobs_of(
    task: SerializedTask, run: TheirRun, instances: list[TheirInstance], now: datetime
) -> Iterator[Job]:
    own = Job(task_key(run.dag_id, run.run_id, task.task_id), since=now)
    expanded = [each for each in instances if each.map_index != UNMAPPED]
    if task.expansion and expanded:
        yield replace(own, size=max(each.map_index for each in expanded) + 1)
        yield from (_job(replace(own, key=own.key._replace(name=each.name)), each) for each in expanded)
    elif instances:
        yield _job(own, min(instances, key=lambda each: WORST_FIRST.index(_state(each))))
    elif run.state.is_finished and dates_admit(task, run.facts):
        # With no state the task would hold up the next run for ever, if it depends on the past.
        yield replace(own, state=TaskState.SKIPPED, body=JobResult(note=NOT_IN_AIRFLOW).to_json())


def _state(instance: TheirInstance) -> TaskState:
    return TaskState(instance.state or "") if instance.is_finished else TaskState.NONE


def _job(blank: Job, instance: TheirInstance) -> Job:
    state, tries = _state(instance), instance.try_number
    result = JobResult(cleared_tries=0 if state.is_finished else tries)
    if state.is_finished and state is not TaskState.SUCCESS:
        result.note = FROM_AIRFLOW
    if state.is_finished and tries and instance.start_date:
        ended_at = instance.end_date or instance.start_date
        result.tries = [
            TryRecord(number=tries, state=state, started_at=instance.start_date, ended_at=ended_at)
        ]
    return replace(blank, state=state, try_number=tries, body=result.to_json())


def _result_with(result: JobResult, xcoms: dict[str, Any], blobs: Blobs) -> JobResult:
    if isinstance(choice := xcoms.pop(CHOICE_KEY, None), dict):
        follows, skips = choice.get("followed"), choice.get("skipped")
        result.follows = blobs.pack(list(map(str, follows))) if isinstance(follows, list) else None
        result.skips = blobs.pack(list(map(str, skips))) if isinstance(skips, list) else None
    result.output, result.has_value = blobs.pack(xcoms) if xcoms else None, RETURN_VALUE in xcoms
    result.length = length_of(xcoms.get(RETURN_VALUE))
    return result
