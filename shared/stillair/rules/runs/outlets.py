"""Turning the outlet events in tasks' results into stored events. Doing it twice changes nothing."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from stillair.documents import Payload
from stillair.engine.instances import split_name
from stillair.engine.loops import depth_after
from stillair.engine.ranges import Ranges
from stillair.engine.states import TaskState
from stillair.engine.tries import Emission
from stillair.events.assets import AssetEvent, EventSource, SerializedAsset
from stillair.records.assets import AssetDirectory
from stillair.records.events import EventBatch, batch_for, emitted_id, event_key, event_writes, stored_event
from stillair.records.items import Write, in_transactions
from stillair.records.jobs import Job
from stillair.records.keys import Key
from stillair.records.runs import Run
from stillair.rules.known import Known
from stillair.rules.plan import Plan

# So that the scheduler, which may soon be out of time, builds and uploads no more than it can commit.
EVENTS_PER_PLAN = 1_000


def store_outlet_events(known: Known, plan: Plan, run: Run, ended: Iterable[Job]) -> None:
    emitted = [(job, job.result.emissions) for job in ended if job.state is TaskState.SUCCESS]
    directory = AssetDirectory(known)
    outlets = known.parallel(
        [partial(_Outlets, known, directory, run, job, each) for job, each in emitted if each]
    )
    untried = {key: None for each in outlets for key in each.keys if key not in known.tried}
    missing = untried.keys() - known.db.read(untried).keys()
    groups = (group for each in outlets for group in each.writes(plan, missing))
    plan.transactions += in_transactions(islice(groups, EVENTS_PER_PLAN))
    for each in outlets:
        plan.wake(*([batch.key for batch in each.batches] if each.is_batch else each.keys))


class _Outlets:
    """One result's events. Several travel as a batch, so that a consumer sees all before it is judged."""

    def __init__(
        self, known: Known, directory: AssetDirectory, run: Run, job: Job, emissions: Payload
    ) -> None:
        self._known, self._directory, self._run = known, directory, run.facts
        self._name = batch_for(run.facts, job.key.name, job.attempt)
        self._ended_at = job.since or run.facts.run_after
        task_id, index = split_name(job.key.name)
        self._source = EventSource(
            dag_id=run.facts.dag_id,
            run_id=run.facts.run_id,
            task_id=task_id,
            map_index=index,
            depth=depth_after(run.depth, run.started_at or run.facts.run_after, self._ended_at),
        )
        listed = enumerate(map(Emission.model_validate, known.blobs.value(emissions)))
        self._events = known.parallel([partial(self._event, *each) for each in listed])
        self.is_batch = len(self._events) > 1
        self.batches = self._batches() if self.is_batch else []
        self.keys = [*(event_key(each.id) for each in self._events), *(each.key for each in self.batches)]

    def writes(self, plan: Plan, missing: set[Key]) -> Iterator[list[Write]]:
        for event in (event for event in self._events if event_key(event.id) in missing):
            stored = stored_event(plan.blobs(self._known), event)
            stored.due_at = None if self.is_batch else self._known.next_check
            yield event_writes(event, stored)
        # These come last, so that a batch finds all of its events.
        yield from ([batch.save()] for batch in self.batches if batch.key in missing)

    def _event(self, number: int, emission: Emission) -> AssetEvent:
        run, label = self._run, emission.target.label
        takes_runs_key = emission.partition_key in (None, run.partition_key)
        return AssetEvent(
            id=emitted_id(self._name, number),
            asset=self._directory.find(emission.target) or SerializedAsset(name=label, uri=label),
            timestamp=self._ended_at,
            partition_key=run.partition_key if takes_runs_key else emission.partition_key,
            partition_date=run.partition_date if takes_runs_key else None,
            extra=emission.extra,
            source=self._source,
            aliases=emission.aliases,
        )

    def _batches(self) -> list[EventBatch]:
        consumers = self._known.parallel([partial(self._directory.consumers, each) for each in self._events])
        by_consumer: dict[str, Ranges] = {}
        for number, dag_ids in enumerate(consumers):
            for dag_id in dag_ids:
                by_consumer.setdefault(dag_id, Ranges()).add(number)
        return [
            EventBatch(batch=self._name, dag_id=dag_id, numbers=numbers, due_at=self._known.next_check)
            for dag_id, numbers in by_consumer.items()
        ]
