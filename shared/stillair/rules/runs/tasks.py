"""One run's task items as a step sees them, and the messages that send its tries to workers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice

from stillair.documents import digest
from stillair.engine.claims import claims_of
from stillair.engine.graph import Graph
from stillair.engine.instances import split_name, split_node
from stillair.engine.long_tasks import Routing
from stillair.engine.progress import Result
from stillair.engine.serialized import SerializedTask
from stillair.engine.trigger_rules import Tally
from stillair.records.jobs import Job, TaskChange, task_key
from stillair.records.keys import Key
from stillair.records.messages import JobMessage, TaskOrder
from stillair.records.results import JobResult
from stillair.records.runs import PendingCallback, Run
from stillair.rules.jobs import needs_repair, repair
from stillair.rules.known import Known, read_ahead
from stillair.rules.plan import JobMove, Log, Plan
from stillair.rules.runs.long_tasks import lose_at_the_limit
from stillair.rules.runs.polling import is_crowded

# Of a transaction's 100 items, so many may be tasks. The rest are for the run and for gates.
CHANGES_PER_STEP = 70
NO_TASK = SerializedTask(task_id="", operator="")


def job_message(
    graph: Graph, run: Run, instance: str, job: Key, attempt: int, callback: PendingCallback | None = None
) -> JobMessage:
    """The message that runs an instance, or a callback about it. A callback may be about no instance."""
    task_id, index = split_name(instance)
    task = graph.dag.task(task_id) if task_id in graph.positions else NO_TASK
    sources, lengths = task.expansion.length.sources() if task.expansion else set(), run.progress.lengths
    order = TaskOrder(
        kind="task",
        run=run.facts,
        run_started_at=run.started_at or run.facts.run_after,
        conf=run.conf,
        consumed=run.events_taken,
        depth=run.depth,
        shape=graph.shape,
        task_id=task.task_id,
        map_index=index,
        lengths={source: lengths[source] for source in sorted(sources) if source in lengths},
        generation=run.progress.generation if sources else None,
        retry=task.retry,
        timeout_seconds=task.timeout_seconds,
        callback=callback,
    )
    return JobMessage(job=job, attempt=attempt, queue=task.queue, version=run.version, order=order)


def results_of(known: Known, jobs: Mapping[int, Job]) -> dict[int, Result]:
    """A long list of tasks to skip is in the bucket, so all are asked for at once."""
    results = known.parallel([partial(_result_of, known, job) for job in jobs.values()])
    return dict(zip(jobs, results, strict=True))


def _result_of(known: Known, job: Job) -> Result:
    return job.result.for_step(job.state, known.blobs)


def _has_skips_in_bucket(result: JobResult) -> bool:
    return any(each and each.blob for each in (result.skips, result.follows))


class RunTasks:
    """`soon` names other instances that will be asked for, so that one read can fetch them too."""

    def __init__(self, known: Known, run: Run) -> None:
        self._known, self._run = known, run
        self._jobs: dict[int, Job] = {}
        # By purpose: the nodes that have been asked for.
        self._asked: dict[str, set[int]] = defaultdict(set)
        # By node: the task as a cluster policy wants it for the try that is about to start.
        self._placed: dict[int, SerializedTask] = {}

    @property
    def graph(self) -> Graph:
        return self._known.graph(self._run.version.dag_hash)

    def job(self, node: int) -> Job:
        """The job as it was read or, for a move that needs no reading, a blank one."""
        if node not in self._jobs:
            item = self._known.items.get(key := self._key(node))
            self._jobs[node] = Job.from_item(item) if item else Job(key)
        return self._jobs[node]

    def read(self, nodes: Iterable[int]) -> None:
        self._known.db.read(map(self._key, nodes))

    def read_after_run(self, nodes: Iterable[int]) -> None:
        self._known.parallel([partial(self._read_job_after_run, node, ()) for node in nodes])

    def tally(self, node: int, soon: Iterable[int]) -> Tally:
        """This may be older than the run's progress, so a change to it must be conditional."""
        return self._read_job(node, self._ahead("tally", node, soon, CHANGES_PER_STEP)).tally

    def current_tally(self, node: int, soon: Iterable[int]) -> Tally:
        return self._read_job_after_run(
            node, self._ahead("current tally", node, soon, CHANGES_PER_STEP)
        ).tally

    def result(self, node: int, soon: Iterable[int]) -> Result:
        job = self._read_job_after_run(node, self._ahead("result", node, soon, CHANGES_PER_STEP))
        if not _has_skips_in_bucket(stored := job.result):
            return stored.for_step(job.state, self._known.blobs)
        branches = (each for each in soon if _has_skips_in_bucket(self.job(each).result))
        result_of, ahead = partial(_result_of, self._known), self._ahead("skips", node, branches)
        return read_ahead(partial(result_of, job), (partial(result_of, self.job(each)) for each in ahead))

    def repair_in_flight(self, plan: Plan, routing: Routing) -> None:
        in_flight = self._run.progress.in_flight
        self.read(in_flight)
        self._known.parallel([partial(self._repair, plan, routing, *each) for each in in_flight.items()])

    def try_message(self, routing: Routing, node: int, attempt: int) -> JobMessage:
        graph, run = self.graph, self._run
        message = job_message(graph, run, graph.name(node), self._key(node), attempt)
        task = graph.task(node).in_run(run.passes)
        message.queue = routing.queue_of(self._placed.get(node) or task.for_try(self.job(node).try_number))
        message.monitoring = None if is_crowded(run, self._known.now) else self._known.monitoring
        message.is_polled = run.polled_until is not None
        return message

    def next_try(self, node: int) -> SerializedTask:
        """The task with the queue, pool and priority that a cluster policy gives that instance's next try."""
        task = self.graph.task(node)
        if task.by_run:
            self._run_conf_tests()
            task = task.in_run(self._run.passes)
        if not task.later_tries:
            return task
        number = 1
        if task.later_tries[-1].first > 1:
            job = self._read_job(node, self._ahead("try", node, self._ready_with_later_tries(node)))
            number = job.try_number + (node not in self._run.progress.resuming)
        self._placed[node] = task.for_try(number)
        return self._placed[node]

    def note_claims(self, changes: Mapping[int, TaskChange]) -> None:
        """The run remembers where a policy put each try, so that it gives back the slots that it took."""
        for node, task in self._placed.items():
            if node in changes and (attempt := changes[node].attempt):
                claims = list(claims_of(self.graph.dag, task))
                self._run.claims_by_attempt = self._run.claims_by_attempt | {attempt: claims}

    def _run_conf_tests(self) -> None:
        """A policy's tests are run once for each conf, since a large one is in the bucket."""
        run = self._run
        tested = digest(run.version.dag_hash, run.conf.to_json() if run.conf else "", length=12)
        if run.conf_tested != tested:
            placings = (each for task in self.graph.tasks for each in task.by_run)
            tests = [test for each in placings for test in each.tests if test.subject == "conf"]
            conf = self._known.blobs.value(run.conf) if run.conf and tests else {}
            run.conf_passes = sorted({test.name for test in tests if test.passes(conf)})
            run.conf_tested = tested

    def _repair(self, plan: Plan, routing: Routing, node: int, attempt: int) -> None:
        """After a move, a message is sent again to the other queue. The first claim wins."""
        if (job := self.job(node)).attempt != attempt or not needs_repair(self._known, job):
            return
        task, message = self.graph.task(node), self.try_message(routing, node, attempt)
        if ending := lose_at_the_limit(self._known, plan, task, job):
            log = Log("warning", "Lambda has ended a worker", "worker_lost", message.fields(job.try_number))
            plan.job_moves.append(JobMove(ending, log=log))
            plan.decides_again = True
        else:
            repair(self._known, plan, job, task.retry, message)

    def _ready_with_later_tries(self, node: int) -> Iterator[int]:
        """The instances that are likely to start after this one, and that a policy may place by their try."""
        progress, first = self._run.progress, split_node(node)[0]
        for position in progress.ready.members():
            task = self.graph.tasks[position]
            if position >= first and (task.later_tries or task.by_run):
                yield from progress.ready_nodes(position)

    def _ahead(self, purpose: str, node: int, soon: Iterable[int], at_least: int = 0) -> Iterator[int]:
        """Each read starts the step over, so those for one purpose double in size, to keep it linear."""
        self._asked[purpose].add(node)
        return islice(soon, max(at_least, len(self._asked[purpose])))

    def _read_job(self, node: int, ahead: Iterable[int]) -> Job:
        read_ahead(partial(self.read, [node]), (partial(self.read, [each]) for each in ahead))
        return self.job(node)

    def _read_job_after_run(self, node: int, ahead: Iterable[int]) -> Job:
        read = partial(self._known.read_after, other=self._run.key)
        read_ahead(partial(read, self._key(node)), (partial(read, self._key(each)) for each in ahead))
        return self.job(node)

    def _key(self, node: int) -> Key:
        return task_key(self._run.facts.dag_id, self._run.facts.run_id, self.graph.name(node))
