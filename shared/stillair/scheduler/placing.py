"""Sending a task's tries to the queue and pool that a cluster policy chose for them."""

from collections.abc import Mapping

from stillair.documents import digest
from stillair.engine.claims import claims_of
from stillair.engine.forms import TaskForm
from stillair.engine.step import TaskChange
from stillair.scheduler.run_tasks import RunTasks
from stillair.store.jobs import Job
from stillair.store.keys import Key, Kind
from stillair.store.messages import JobMessage
from stillair.store.runs import Run
from stillair.store.stack import Store


class PlacedTasks(RunTasks):
    """Only a task that is placed by its try's number is read before it is queued."""

    def __init__(self, store: Store, run: Run, read_with_run: dict[str, Job]) -> None:
        super().__init__(store, run, read_with_run)
        self._placed: dict[int, TaskForm] = {}

    def next_try(self, node: int) -> TaskForm:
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
        tested = digest(run.version.form, run.conf.to_json() if run.conf else "", length=12)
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
                claims = list(claims_of(self.graph.form, task))
                self._run.earlier_claims = self._run.earlier_claims | {attempt: claims}

    def message(self, instance: str, job: Key, attempt: int) -> JobMessage:
        message, node = super().message(instance, job, attempt), self.graph.node(instance)
        if job.kind is Kind.TASK and node is not None:
            task = self.graph.task(node).in_run(self._run.passes)
            message.queue = (self._placed.get(node) or task.for_try(self.job(node).try_number)).queue
        return message
