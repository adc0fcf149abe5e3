"""Why a run has not finished, or why it failed."""

from stillair.engine.states import RunState, TaskState
from stillair.operations.runs.reading import end_reason_of
from stillair.operations.why.causes import Cause, Code, Subject, suggest
from stillair.operations.why.endings import clear_run
from stillair.operations.why.holds import being_changed, not_started
from stillair.operations.why.tasks import TaskCauses
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted, listed
from stillair.records.backfills import is_at_rest
from stillair.records.contents import lacked_by
from stillair.records.runs import Run

EXPIRED = "The run has expired: its tasks' tries, errors and results are gone."


def run_causes(tracer: Tracer, run: Run) -> list[Cause]:
    if run.amendments:
        stopping = [job for job in tracer.instances(run).all if job.stop and job.is_in_flight]
        cause = being_changed(tracer, run)
        cause.causes = TaskCauses(tracer, run).of_many(stopping)
        return [cause]
    if run.state.is_finished:
        return [_ended(tracer, run)]
    if run.state is RunState.QUEUED:
        return not_started(tracer, run)
    instances, tasks = tracer.instances(run), TaskCauses(tracer, run)
    unfinished = [job for job in instances.all if not job.state.is_finished]
    failed = [job for job in instances.all if job.state is TaskState.FAILED]
    causes = tasks.of_many(failed + instances.origins(unfinished, TaskState.NONE))
    if not unfinished:
        message = "All tasks have ended. The scheduler is about to end the run."
        causes.insert(0, tracer.awaits_scheduler(Code.RUN_ENDING, Subject.of(run), message, run.check_at))
    return causes


def about_run(tracer: Tracer, run: Run, lead: str) -> list[Cause]:
    """A run's causes within the answer about its DAG or partition. `lead` is such as "The latest run"."""
    subject = Subject.of(run)
    if is_at_rest(run):
        return tracer.follow(subject)
    state = "is being changed" if run.amendments else f"is {run.state}"
    return [subject.cause(Code.RUN, f"{lead} {state}.", causes=tracer.follow(subject))]


def _ended(tracer: Tracer, run: Run) -> Cause:
    subject, at = Subject.of(run), tracer.when(run.ended_at or tracer.now)
    if run.state is RunState.SUCCESS:
        message = f"The run succeeded at {at}. {end_reason_of(run) or ''}".rstrip()
        for asset, keys in lacked_by(tracer.store, run).items():
            message += f" The run went without {listed(keys) or 'an event'} of {asset}."
        return subject.cause(Code.RUN_SUCCEEDED, message)
    lead = f"The run failed at {at}."
    if run.remains:
        return subject.cause(Code.RUN_EXPIRED, f"{lead} {EXPIRED}", clear_run(tracer, run, "Run it again"))
    instances, tasks = tracer.instances(run), TaskCauses(tracer, run)
    if run.end_reason:
        cause = subject.cause(Code.RUN_CUT_SHORT, f"{lead} {end_reason_of(run)}", ended_at=run.ended_at)
        # Clearing the run would not bring back a task that its dates leave out.
        cause.commands = [] if run.progress.stranded else clear_run(tracer, run, "Run it again")
        if run.progress.stranded or instances.graph.dag.fail_fast:
            failed = [job for job in instances.all if job.state is TaskState.FAILED and not job.result.note]
            waiting = [job for job in instances.all if not job.state.is_finished]
            cause.causes = tasks.of_many(failed + instances.origins(waiting, TaskState.NONE))
        return cause
    failures = [job for job in instances.all if job.state in (TaskState.FAILED, TaskState.UPSTREAM_FAILED)]
    origins = instances.origins(failures, TaskState.UPSTREAM_FAILED)
    cause = subject.cause(Code.RUN_FAILED, lead, causes=tasks.of_many(origins), ended_at=run.ended_at)
    if len(origins) > 1 and not tracer.head(subject.dag_id).is_retired:
        purpose = f"Run all {counted(len(origins), 'failed task')} again"
        cause.commands = suggest(
            "fix", purpose, "tasks clear", subject.dag_id, run_id=subject.run_id, only_failed=True
        )
    return cause
