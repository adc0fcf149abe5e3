"""Why a task ended as it did, and how to run it again."""

from datetime import timedelta
from itertools import chain
from typing import Any

from stillair.engine.instances import split_name
from stillair.engine.states import TaskState
from stillair.limits import shorten
from stillair.operations.runs.reading import note_of
from stillair.operations.why.causes import Cause, Code, Command, Effect, Subject, read_log, suggest
from stillair.operations.why.instances import RunInstances, named_jobs
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import duration, instance_label, sentence
from stillair.records.jobs import Job
from stillair.records.results import TryRecord
from stillair.records.runs import Run

ERROR_SHOWN = 400


def last_try(job: Job) -> TryRecord | None:
    """None if the task has not run since it was last cleared."""
    result = job.result
    return result.tries[-1] if result.tries and result.tries[-1].number > result.cleared_tries else None


def error_in_words(record: TryRecord | None) -> str:
    return (
        sentence(shorten(record.error, ERROR_SHOWN)) if record and record.error else "The try left no error."
    )


def policy_in_words(record: TryRecord | None) -> str:
    """A further sentence, if the task's `retry_policy` decided what follows the try."""
    if record is None or (decision := record.retry_decision) is None:
        return ""
    choice = "not to retry it" if decision.action == "fail" else "to retry it"
    if decision.delay_seconds is not None:
        choice += f" after {duration(timedelta(seconds=decision.delay_seconds))}"
    return f" The task's retry_policy chose {choice}" + (
        f": {sentence(decision.reason)}" if decision.reason else "."
    )


def clear_task(tracer: Tracer, effect: Effect, purpose: str, task: Subject, **flags: bool) -> list[Command]:
    """A clear moves the run to the latest version, unless that lacks the task or maps it otherwise."""
    if tracer.head(task.dag_id).is_retired:
        return []
    latest = tracer.dag(task.dag_id)
    is_same = task.task_id in latest.task_positions and (
        task.map_index is None or latest.task(task.task_id or "").expansion is not None
    )
    chosen: dict[str, Any] = {"run_id": task.run_id, "task": task.task_id, "map_index": task.map_index}
    return suggest(
        effect, purpose, "tasks clear", task.dag_id, **chosen, **flags, original_version=not is_same
    )


def replay_try(task: Subject) -> list[Command]:
    names = task.dag_id, task.run_id, task.task_id
    return suggest("inspect", "Replay it on your machine", "tasks replay", *names, map_index=task.map_index)


def clear_run(tracer: Tracer, run: Run, purpose: str) -> list[Command]:
    if tracer.head(run.facts.dag_id).is_retired or (run.remains and run.consumed):
        return []
    return suggest("fix", purpose, "runs clear", run.facts.dag_id, run_id=run.facts.run_id)


def ending(tracer: Tracer, instances: RunInstances, job: Job) -> Cause:
    subject, record, note = instances.subject(job), last_try(job), note_of(job)
    at = f" at {tracer.when(job.since)}" if job.since else ""
    details: dict[str, Any] = {"try_number": job.try_number}
    commands = read_log(subject) if record else []
    if job.state is TaskState.SUCCESS:
        code = Code.TASK_SUCCEEDED
        message = (
            f"{subject.name} was set to success{at}. {note}" if note else f"{subject.name} succeeded{at}."
        )
    elif job.state is TaskState.SKIPPED:
        code, message = Code.TASK_SKIPPED, f"{subject.name} was skipped{at}. {why_not_run(instances, job)}"
    elif job.state is TaskState.FAILED:
        code, details["error"] = Code.TASK_FAILED, note or (record and record.error)
        if instances.run.remains:
            message = f"{subject.name} failed, and its run has expired, so the error is gone."
            commands = clear_run(tracer, instances.run, "Run the whole run again")
        else:
            message = (
                _failure(record, at)
                if record and not note
                else f"{subject.name} failed{at}. {note or ''}".rstrip()
            )
            commands += replay_try(subject) if record and not note else []
            # `fail_fast` skips what follows a failure.
            only_failed = not instances.graph.dag.fail_fast
            commands += clear_task(
                tracer, "fix", "Run it again", subject, downstream=True, only_failed=only_failed
            )
    else:
        failed = [instance_label(each.key.name) for each in instances.failed_upstreams(job)]
        code, message, details["upstream"] = Code.UPSTREAM_FAILED, why_not_run(instances, job), failed
        if not (failed or instances.run.remains):
            purpose = "Run it again, with all before it"
            commands = clear_task(tracer, "fix", purpose, subject, upstream=True, downstream=True)
    return subject.cause(code, message, commands, **details)


def _failure(record: TryRecord, at: str) -> str:
    if record.retry_decision:
        return f"Try {record.number} failed{at}: {error_in_words(record)}{policy_in_words(record)}"
    return f"Try {record.number} failed{at}, with no retry left: {error_in_words(record)}"


def why_not_run(instances: RunInstances, job: Job) -> str:
    """For a task that is skipped or upstream_failed."""
    if note := note_of(job):
        return note
    if job.state is TaskState.SKIPPED:
        return _why_skipped(instances, job)
    failed = instances.failed_upstreams(job)
    return (
        f"{instances.subject(job).name} cannot run, since {named_jobs(failed)} did not succeed."
        if failed
        else _why_refused(instances, job)
    )


def _why_skipped(instances: RunInstances, job: Job) -> str:
    task, progress = instances.task(job), instances.run.progress
    if instances.run.remains:
        return "The run has expired, so the reason is gone."
    if last_try(job):
        return "The task skipped itself."
    nodes = (instances.graph.node(name) for name in (split_name(job.key.name)[0], job.key.name))
    if any(node in progress.skipped for node in nodes if node is not None):
        return "A branch or a short circuit did not choose the task."
    length = task.expansion.length if task.expansion else None
    if length and length.sources() <= progress.lengths.keys() and not length.given(progress.lengths):
        return "The task had nothing to map over."
    return _why_refused(instances, job)


def _why_refused(instances: RunInstances, job: Job) -> str:
    ended = list(chain.from_iterable(each.jobs.ended for each in instances.upstreams(job)))
    words = named_jobs(ended, lambda other: f"{instance_label(other.key.name)} is {other.state}")
    rule = instances.task(job).trigger_rule
    return f"The task's trigger rule is {rule}, and {words or 'its upstreams have been cleared since'}."
