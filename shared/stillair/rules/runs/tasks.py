"""One run's task items as a step sees them, read in batches and only when asked for."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice

from stillair.documents import digest
from stillair.engine.claims import claims_of
from stillair.engine.graph import Graph
from stillair.engine.instances import split_name
from stillair.engine.progress import Result
from stillair.engine.serialized import SerializedTask
from stillair.engine.trigger_rules import Tally
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Key, Kind
from stillair.records.messages import JobMessage, Outgoing, TaskOrder, outgoing_job
from stillair.records.runs import Run
from stillair.rules.runs.repair import repair
from stillair.rules.runs.step import CHANGES_PER_STEP, TaskChange
from stillair.store.stack import Store

NO_TASK = SerializedTask(task_id="", operator="")


class RunTasks:
    def __init__(self, store: Store, run: Run, read_with_run: dict[str, Job]) -> None:
        self._store = store
        self._run = run
        self._jobs = dict(read_with_run)
        # One request is no snapshot, so these may be older than the run.
        self._read_with_run = set(read_with_run)

    @property
    def graph(self) -> Graph:
        return self._store.graph(self._run.version.dag_hash)

    def job(self, node: int) -> Job:
        """As read or, for a move that needs no reading, blank."""
        name = self.graph.name(node)
        return self._jobs.get(name) or Job(self._key(name))

    def read(self, nodes: Iterable[int]) -> None:
        names = [name for name in map(self.graph.name, nodes) if name not in self._jobs]
        found = self._store.db.read(map(self._key, names))
        self._jobs |= {name: Job.found_in(found, self._key(name)) for name in names}

    def tally(self, node: int, soon: Iterable[int]) -> Tally:
        return self._read_job(node, soon).tally

    def current_tally(self, node: int, soon: Iterable[int]) -> Tally:
        self._forget_if_doubtful(node)
        return self.tally(node, soon)

    def result(self, node: int, soon: Iterable[int] = ()) -> Result:
        if node not in self._run.progress.in_flight:
            self._forget_if_doubtful(node)
        job = self._read_job(node, soon)
        return job.result.for_step(job.state, self._store.blobs)

    def repair_in_flight(self) -> list[Job]:
        """Returns the jobs as they now are."""
        in_flight, now = self._run.progress.in_flight, self._store.runtime.now()
        self.read(in_flight)
        for node, attempt in in_flight.items():
            job = self.job(node)
            if job.attempt == attempt and job.is_overdue(now):
                retry, message = self.graph.task(node).retry, self.message(job.key.name, job.key, attempt)
                self._jobs[job.key.name] = repair(self._store, job, retry, message)
        return list(map(self.job, in_flight))

    def letter(self, node: int, attempt: int) -> Outgoing:
        name = self.graph.name(node)
        return outgoing_job(self.message(name, self._key(name), attempt))

    def message(self, instance: str, job: Key, attempt: int) -> JobMessage:
        """For running an instance, or a callback about it. A callback may be about none."""
        run, dag = self._run, self.graph.dag
        task_id, index = split_name(instance)
        task = dag.task(task_id) if task_id in dag.task_positions else NO_TASK
        sources = task.expansion.length.sources() if task.expansion else set()
        order = TaskOrder(
            kind="task",
            run=run.facts,
            run_started_at=run.started_at or run.facts.run_after,
            conf=run.conf,
            consumed=run.consumed,
            depth=run.depth,
            shape=self.graph.shape,
            task_id=task.task_id,
            map_index=index,
            lengths={source: length for source, length in run.progress.lengths.items() if source in sources},
            retry=task.retry,
            timeout_seconds=task.timeout_seconds,
        )
        return JobMessage(job=job, attempt=attempt, queue=task.queue, version=run.version, order=order)

    def _read_job(self, node: int, soon: Iterable[int]) -> Job:
        if self.graph.name(node) not in self._jobs:
            self.read(chain([node], islice(soon, CHANGES_PER_STEP)))
        return self.job(node)

    def _forget_if_doubtful(self, node: int) -> None:
        if (name := self.graph.name(node)) in self._read_with_run:
            self._read_with_run.remove(name)
            del self._jobs[name]

    def _key(self, name: str) -> Key:
        return task_key(self._run.facts.dag_id, self._run.facts.run_id, name)


class PlacedTasks(RunTasks):
    """Only a task that is placed by its try's number is read before it is queued."""

    def __init__(self, store: Store, run: Run, read_with_run: dict[str, Job]) -> None:
        super().__init__(store, run, read_with_run)
        self._placed: dict[int, SerializedTask] = {}

    def next_try(self, node: int) -> SerializedTask:
        """The task as it is for that instance's next try."""
        task, progress = self.graph.task(node), self._run.progress
        if task.by_run:
            self._test_conf()
            task = task.in_run(self._run.passes)
        if not task.later_tries:
            return task
        number = 1
        if task.later_tries[-1].first > 1:
            self.read([node])
            number = self.job(node).try_number + (node not in progress.resuming)
        self._placed[node] = task.for_try(number)
        return self._placed[node]

    def _test_conf(self) -> None:
        """Once for a run, since a large conf is in the bucket. A backfill may give the run another."""
        run = self._run
        tested = digest(run.version.dag_hash, run.conf.to_json() if run.conf else "", length=12)
        if run.conf_tested != tested:
            placings = (each for task in self.graph.tasks for each in task.by_run)
            tests = [test for each in placings for test in each.tests if test.subject == "conf"]
            conf = self._store.blobs.value(run.conf) if run.conf and tests else {}
            run.conf_passes, run.conf_tested = (
                sorted({test.name for test in tests if test.passes(conf)}),
                tested,
            )

    def note_claims(self, changes: Mapping[int, TaskChange]) -> None:
        """So that each try gives back the slots that it took."""
        for node, task in self._placed.items():
            if node in changes and (attempt := changes[node].attempt):
                claims = list(claims_of(self.graph.dag, task))
                self._run.earlier_claims = self._run.earlier_claims | {attempt: claims}

    def message(self, instance: str, job: Key, attempt: int) -> JobMessage:
        message, node = super().message(instance, job, attempt), self.graph.node(instance)
        if job.kind is Kind.TASK and node is not None:
            task = self.graph.task(node).in_run(self._run.passes)
            message.queue = (self._placed.get(node) or task.for_try(self.job(node).try_number)).queue
        return message
