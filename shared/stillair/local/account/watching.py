"""What a stack does differently while its tasks reach an account."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.states import TaskState
from stillair.local.processes import Record
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Key
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.local.stack import LocalStack

UNHEARD = (
    "The account's bucket {bucket} does not report to this stack, so what is written there starts no DAG. "
    "Send the asset's event yourself: `stillair events send ASSET` under `stillair dev`, or --input for "
    "`stillair run`."
)


class AccountWatch:
    """It stands between the stack and its `on_log`."""

    def __init__(self, stack: "LocalStack", on_log: Callable[[Record], None] | None) -> None:
        self._stack, self._on_log = stack, on_log or (lambda _: None)
        self._waiting: set[Key] = set()
        self._buckets: set[str] = set()

    def __call__(self, record: Record) -> None:
        if record.get("action") == "task_finished":
            instance = instance_name(record["task_id"], record.get("map_index", UNMAPPED))
            is_waiting = record["state"] == TaskState.UP_FOR_RESCHEDULE
            note = self._waiting.add if is_waiting else self._waiting.discard
            note(task_key(record["dag_id"], record["run_id"], instance))
        self._on_log(record)

    def note_bucket(self, name: str) -> None:
        if name not in self._buckets:
            self._buckets.add(name)
            self._stack.runtime.log.warning(UNHEARD.format(bucket=name), action="bucket_unheard")

    def paced(self, jump: Callable[[float], None]) -> Callable[[float], None]:
        """The account keeps real time, so a jump would use up a sensor's or a trigger's patience at once."""
        return partial(self._jump, jump)

    def _jump(self, jump: Callable[[float], None], target: float) -> None:
        found = Store(self._stack.runtime).db.read(self._waiting.copy())
        jobs = [Job.found_in(found, key) for key in found]
        resumes = [
            job.result.resume_at.timestamp()
            for job in jobs
            if job.shown(job.state) is TaskState.UP_FOR_RESCHEDULE and job.result.resume_at
        ]
        if resumes:
            time.sleep(max(0, min(target, max(resumes)) - self._stack.clock.timestamp()))
        jump(target)
