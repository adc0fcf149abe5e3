"""Sending a task's later tries to the queue and pool that a cluster policy chose for them."""

from collections.abc import Mapping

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
    """Only a task that has `later_tries` is read before it is queued, for its try's number."""

    def __init__(self, store: Store, run: Run, read_with_run: dict[str, Job]) -> None:
        super().__init__(store, run, read_with_run)
        self._placed: dict[int, TaskForm] = {}

    def next_try(self, node: int) -> TaskForm:
        """The task as it is for that instance's next try."""
        task, progress = self.graph.task(node), self._run.progress
        if not task.later_tries:
            return task
        self.read([node])
        self._placed[node] = task.for_try(self.job(node).try_number + (node not in progress.resuming))
        return self._placed[node]

    def note_claims(self, changes: Mapping[int, TaskChange]) -> None:
        """So that each try gives back the slots that it took."""
        for node, task in self._placed.items():
            if node in changes and (attempt := changes[node].attempt):
                claims = list(claims_of(self.graph.form, task))
                self._run.earlier_claims = self._run.earlier_claims | {attempt: claims}

    def message(self, instance: str, job: Key, attempt: int) -> JobMessage:
        message, node = super().message(instance, job, attempt), self.graph.node(instance)
        if job.kind is Kind.TASK and node is not None:
            task = self._placed.get(node) or self.graph.task(node).for_try(self.job(node).try_number)
            message.queue = task.queue
        return message
