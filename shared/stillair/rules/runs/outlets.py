"""Turning the outlet events in tasks' results into stored events. Doing it twice changes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from stillair.documents import JsonObject, Payload
from stillair.engine.instances import split_name
from stillair.engine.loops import depth_after
from stillair.engine.ranges import Ranges
from stillair.engine.states import TaskState
from stillair.engine.tries import Emission
from stillair.events.assets import AssetEvent, EventSource, SerializedAsset
from stillair.records.assets import AssetDirectory
from stillair.records.events import (
    EventBatch,
    batch_for,
    batch_key,
    emitted_id,
    event_key,
    event_writes,
    stored_event,
)
from stillair.records.items import Write, in_transactions
from stillair.records.jobs import Job
from stillair.records.keys import Key
from stillair.records.runs import Run
from stillair.rules.known import Known
from stillair.rules.plan import Plan

# The scheduler may soon be out of time, so it builds and uploads only so many before it commits them.
EVENTS_PER_PLAN = 1_000


def store_outlet_events(known: Known, plan: Plan, run: Run, ended: Iterable[Job]) -> None:
    emitted = [(job, job.result.emissions) for job in ended if job.state is TaskState.SUCCESS]
    directory = AssetDirectory(known)
    outlets = known.parallel(
        [partial(_Outlets, known, directory, run, job, each) for job, each in emitted if each]
    )
    unwritten = [key for each in outlets for key in each.keys if key not in known.written]
    missing = set(unwritten) - known.db.read(unwritten).keys()
    groups = (group for each in outlets for group in each.writes(plan, missing))
    plan.transactions += in_transactions(islice(groups, EVENTS_PER_PLAN))
    if len(missing) <= EVENTS_PER_PLAN:
        plan.wake(*(key for each in outlets for key in each.to_wake))


class _Outlets:
    """One result's events. Several travel as a batch, so that a consumer sees all before it is judged."""

    def __init__(
        self, known: Known, directory: AssetDirectory, run: Run, job: Job, emissions: Payload
    ) -> None:
        self._known, self._directory, self._run = known, directory, run.facts
        self._emissions: list[JsonObject] = known.blobs.value(emissions)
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
        self._event_keys = [event_key(emitted_id(self._name, at)) for at in range(len(self._emissions))]
        self._is_batch = len(self._emissions) > 1
        self._batches = self._by_consumer()
        self.keys = [*self._event_keys, *self._batches]
        self.to_wake = list(self._batches) if self._is_batch else self._event_keys

    def writes(self, plan: Plan, missing: set[Key]) -> Iterator[list[Write]]:
        for event in (self._event(number) for number, key in enumerate(self._event_keys) if key in missing):
            stored = stored_event(plan.blobs(self._known), event)
            stored.due_at = None if self._is_batch else self._known.next_check
            yield event_writes(event, stored)
        # These come last, so that a batch finds all of its events.
        for key in (key for key in self._batches if key in missing):
            batch = EventBatch(
                batch=self._name, dag_id=key.name, numbers=Ranges(), due_at=self._known.next_check
            )
            for number in self._batches[key]:
                batch.numbers.add(number)
            yield [batch.save()]

    def _event(self, number: int) -> AssetEvent:
        emission = Emission.model_validate(self._emissions[number])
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

    def _by_consumer(self) -> dict[Key, list[int]]:
        """The events' numbers, by the key of each consumer's batch.

        This is worked out anew after each read, so one event stands for all that have its asset and aliases.
        """
        alike = defaultdict(list)
        for number, each in enumerate(self._emissions):
            alike[repr((each["target"], each.get("aliases")))].append(number)
        consumers = self._known.parallel([partial(self._consumers, each[0]) for each in alike.values()])
        batches: dict[Key, list[int]] = defaultdict(list)
        for numbers, dag_ids in zip(alike.values(), consumers, strict=True):
            for dag_id in dag_ids:
                batches[batch_key(self._name, dag_id)] += numbers
        return batches

    def _consumers(self, number: int) -> list[str]:
        """A single event is built only to have its asset read. Its delivery finds its consumers."""
        event = self._event(number)
        return self._directory.consumers(event) if self._is_batch else []
