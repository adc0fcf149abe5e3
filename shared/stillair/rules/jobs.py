"""Sending jobs to workers, and repairing those whose message was lost or whose worker died (zombies)."""

from datetime import datetime

from stillair.engine.serialized import RetryPolicy
from stillair.engine.states import TaskState
from stillair.records.jobs import SIDE_JOB_RETRIES, Job, TaskChange
from stillair.records.messages import JobMessage, outgoing_job
from stillair.rules.known import Known
from stillair.rules.plan import JobMove, Log, Plan


def needs_repair(known: Known, job: Job) -> bool:
    """One decision tries to repair a job only once."""
    return job.is_overdue(known.now) and job.key not in known.written and job.key not in known.lost


def resend(job: Job, message: JobMessage, now: datetime) -> JobMove:
    return JobMove(job.postpone_if_queued(now), outgoing_job(message))


def repair(known: Known, plan: Plan, job: Job, policy: RetryPolicy, message: JobMessage) -> None:
    """Send an overdue queued job again, or end the try of a silent worker."""
    if job.state is TaskState.QUEUED:
        plan.job_moves.append(resend(job, message, known.now))
        return
    log = Log("warning", "A worker stopped reporting", "worker_lost", message.fields(job.try_number))
    plan.job_moves.append(JobMove(job.lose_if_silent(policy, plan.blobs(known), known.now), log=log))
    plan.decides_again = True


def tend_side_job(known: Known, plan: Plan, message: JobMessage, repairs: bool = True) -> Job:
    """Queue, repair or retry a callback or an evaluation. Whoever waits for that job has the due time."""
    job = Job.found_in(known.db.read([message.job]), message.job)
    if repairs and needs_repair(known, job):
        repair(known, plan, job, SIDE_JOB_RETRIES, message.model_copy(update={"attempt": job.attempt}))
    queue_if_idle(known, plan, job, message)
    return job


def queue_if_idle(known: Known, plan: Plan, job: Job, message: JobMessage) -> None:
    if job.state in (TaskState.NONE, TaskState.UP_FOR_RETRY) and job.key not in known.lost:
        write = job.change(TaskChange(TaskState.QUEUED, job.attempt + 1, is_new_try=True), known.now)
        sent = message.model_copy(update={"attempt": job.attempt + 1})
        plan.job_moves.append(JobMove(write, outgoing_job(sent)))


def plan_side_job(known: Known, message: JobMessage, repairs: bool) -> Plan:
    plan = Plan()
    tend_side_job(known, plan, message, repairs)
    return plan
