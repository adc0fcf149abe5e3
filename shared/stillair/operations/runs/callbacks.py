"""The callbacks of a run that ran apart from any task: a DAG's, a deadline's, a lost task's, a trigger's."""

from stillair.documents import Document, Instant
from stillair.engine.states import TaskState
from stillair.operations.logs.following import Line, output_among, search_of_try
from stillair.records.jobs import Job, task_owner
from stillair.records.keys import Kind
from stillair.records.logs import SKEW, Fields
from stillair.records.runs import Run
from stillair.store.stack import Store


class CallbackView(Document):
    # Null if its log has gone, or is yet to arrive.
    kind: str | None
    state: TaskState
    started_at: Instant | None
    error: str | None
    lines: list[Line]


def _fields_of(job: Job) -> Fields:
    """A trigger's `on_kill` is numbered by its task's attempt."""
    if job.key.name.isdigit():
        return {"callback_number": int(job.key.name)}
    _, attempt, instance = job.key.name.split("-", 2)
    return {"callback": "kill", "callback_number": int(attempt), "about": instance}


def callbacks_of(store: Store, run: Run) -> list[CallbackView]:
    """Oldest first, each with the output of all of its tries."""
    runtime, dag_id, run_id = store.runtime, run.facts.dag_id, run.facts.run_id
    views = []
    for job in map(Job.from_item, store.db.items(Kind.CALLBACK, task_owner(dag_id, run_id))):
        tries = job.tries(runtime.now())
        wanted = {"dag_id": dag_id, "run_id": run_id, **_fields_of(job)}
        found = (
            search_of_try(runtime, each, wanted, each.started_at - SKEW).entries(runtime) for each in tries
        )
        distinct = {entry.id: entry for each in found for entry in each}.values()
        entries = [each for each in distinct if "about" in wanted or each.fields["callback"] != "kill"]
        views.append(
            CallbackView(
                kind=entries[0].fields["callback"] if entries else None,
                state=job.state,
                started_at=tries[0].started_at if tries else None,
                error=tries[-1].error if tries else None,
                lines=list(output_among(entries)),
            )
        )
    return views
