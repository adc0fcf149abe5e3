"""Why a run has not finished, or why it failed."""

from stillair.engine.states import RunState, TaskState
from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.endings import clear_run
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.starting import being_changed, not_started
from stillair.operations.why.tasks import TaskCauses
from stillair.operations.why.wording import counted, listed
from stillair.records.contents import lacked_by
from stillair.records.runs import Run


def run_causes(inquiry: Inquiry, run: Run) -> list[Cause]:
    if run.amendments:
        stopping = [job for job in inquiry.instances(run).all if job.stop and job.is_in_flight]
        cause = being_changed(inquiry, run)
        cause.causes = TaskCauses(inquiry, run).of_many(stopping)
        return [cause]
    if run.state.is_finished:
        return [_ended(inquiry, run)]
    if run.state is RunState.QUEUED:
        return inquiry.once(("start", run.key), lambda: not_started(inquiry, run))
    instances, tasks = inquiry.instances(run), TaskCauses(inquiry, run)
    unfinished = [job for job in instances.all if not job.state.is_finished]
    failed = [job for job in instances.all if job.state is TaskState.FAILED]
    causes = tasks.of_many(failed + instances.origins(unfinished, TaskState.NONE))
    if not unfinished:
        message = "All its tasks have ended. The scheduler is about to end it."
        causes.insert(0, inquiry.schedulers_turn(Code.RUN_ENDING, Subject.of(run), message, run.check_at))
    return causes


def about_run(inquiry: Inquiry, run: Run, lead: str) -> list[Cause]:
    """As a part of the answer about its DAG or partition. `lead` is such as "Its latest run"."""
    subject = Subject.of(run)
    if run.state.is_finished and not run.amendments:
        return inquiry.follow(subject)
    state = "is being changed" if run.amendments else f"is {run.state}"
    return [Cause(code=Code.RUN, subject=subject, message=f"{lead} {state}.", causes=inquiry.follow(subject))]


def _ended(inquiry: Inquiry, run: Run) -> Cause:
    subject, at = Subject.of(run), inquiry.when(run.ended_at or inquiry.now)
    if run.state is RunState.SUCCESS:
        message = f"The run succeeded at {at}. {run.end_reason or ''}".rstrip()
        for asset, keys in lacked_by(inquiry.store, run).items():
            message += f" It went without {listed(keys) or 'an event'} of {asset}."
        return Cause(code=Code.RUN_SUCCEEDED, subject=subject, message=message)
    if run.remains:
        message = f"The run failed at {at}, and has expired: its tasks' errors are gone."
        commands = clear_run(inquiry, run, "Run it again")
        return Cause(code=Code.RUN_EXPIRED, subject=subject, message=message, commands=commands)
    instances, details = inquiry.instances(run), {"ended_at": run.ended_at}
    if run.end_reason:
        message, commands = (
            f"The run failed at {at}. {run.end_reason}",
            clear_run(inquiry, run, "Run it again"),
        )
        cause = Cause(code=Code.RUN_CUT_SHORT, subject=subject, message=message, details=details)
        # Clearing it would not bring a task that its dates leave out.
        cause.commands = [] if run.progress.stranded else commands
        if run.progress.stranded or instances.graph.dag.fail_fast:
            failed = [job for job in instances.all if job.state is TaskState.FAILED and not job.result.note]
            waiting = [job for job in instances.all if not job.state.is_finished]
            cause.causes = TaskCauses(inquiry, run).of_many(
                failed + instances.origins(waiting, TaskState.NONE)
            )
        return cause
    failures = [job for job in instances.all if job.state in (TaskState.FAILED, TaskState.UPSTREAM_FAILED)]
    origins = instances.origins(failures, TaskState.UPSTREAM_FAILED)
    cause = Cause(code=Code.RUN_FAILED, subject=subject, message=f"The run failed at {at}.", details=details)
    cause.causes = TaskCauses(inquiry, run).of_many(origins)
    if len(origins) > 1 and not inquiry.head(subject.dag_id).is_retired:
        purpose = f"Run all {counted(len(origins), 'failed task')} again"
        cause.commands = suggest(
            "fix", purpose, "tasks clear", subject.dag_id, run_id=subject.run_id, only_failed=True
        )
    return cause
