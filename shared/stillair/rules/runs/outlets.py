"""Turning the outlet events in a task's result into stored events. Doing it twice changes nothing."""

from collections.abc import Iterator
from datetime import datetime

from stillair.documents import Payload
from stillair.engine.instances import split_name
from stillair.engine.loops import depth_after
from stillair.engine.ranges import Ranges
from stillair.engine.tries import Emission, RunFacts
from stillair.events.assets import AssetEvent, EventSource, SerializedAsset
from stillair.records.assets import AssetDirectory
from stillair.records.events import EventBatch, batch_for, emitted_id, event_key
from stillair.records.items import Write
from stillair.records.jobs import Job
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.keeping import commit_in_groups, event_writes, stored_event


def store_emissions(agenda: Agenda, stored_run: Run, job: Job, emissions: Payload) -> None:
    store, directory, run = agenda.store, AssetDirectory(agenda.store), stored_run.facts
    batch = batch_for(run, job.key.name, job.attempt)
    depth = depth_after(stored_run.depth, stored_run.started_at or run.run_after, job.since or run.run_after)
    task_id, index = split_name(job.key.name)
    source = EventSource(dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=index, depth=depth)
    events = [
        _event(emitted_id(batch, number), Emission.model_validate(each), directory, run, source, job.since)
        for number, each in enumerate(store.blobs.value(emissions))
    ]
    handovers = _handovers(agenda, directory, batch, events) if len(events) > 1 else []
    already = store.db.read([*(event_key(event.id) for event in events), *(each.key for each in handovers)])

    def groups() -> Iterator[list[Write]]:
        for event in events:
            if event_key(event.id) not in already:
                stored = stored_event(store, event)
                stored.due_at = agenda.next_check() if len(events) == 1 else None
                yield event_writes(event, stored)
        # Last, so that a handover finds all of its events.
        yield from ([handover.save()] for handover in handovers if handover.key not in already)

    commit_in_groups(store, groups(), agenda.stop_if_out_of_time)
    for key in [event_key(events[0].id)] if len(events) == 1 else [each.key for each in handovers]:
        agenda.wake(key)


def _event(
    event_id: str,
    emission: Emission,
    directory: AssetDirectory,
    run: RunFacts,
    source: EventSource,
    ended_at: datetime | None,
) -> AssetEvent:
    label = emission.target.label
    takes_runs_key = emission.partition_key in (None, run.partition_key)
    return AssetEvent(
        id=event_id,
        asset=directory.find(emission.target) or SerializedAsset(name=label, uri=label),
        timestamp=ended_at or run.run_after,
        partition_key=run.partition_key if takes_runs_key else emission.partition_key,
        partition_date=run.partition_date if takes_runs_key else None,
        extra=emission.extra,
        source=source,
        aliases=emission.aliases,
    )


def _handovers(
    agenda: Agenda, directory: AssetDirectory, batch: str, events: list[AssetEvent]
) -> list[EventBatch]:
    by_consumer: dict[str, Ranges] = {}
    for number, event in enumerate(events):
        for dag_id in directory.consumers(event):
            by_consumer.setdefault(dag_id, Ranges()).add(number)
    return [
        EventBatch(batch=batch, dag_id=dag_id, numbers=numbers, due_at=agenda.next_check())
        for dag_id, numbers in by_consumer.items()
    ]
