"""Why a task instance is where it is."""

from collections.abc import Hashable
from functools import partial
from typing import Any

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.claims import claims_of
from stillair.engine.human_input import AWAITING_INPUT, InputQuestion, quoted
from stillair.engine.instances import UNMAPPED, split_name, split_node
from stillair.engine.states import RunState, TaskState
from stillair.engine.task_dates import why_stranded
from stillair.engine.tries import CONTAINER, DEFERRAL, Deferral
from stillair.operations.why import gates, holds
from stillair.operations.why.causes import Cause, Code, Command, Subject, read_log, suggest
from stillair.operations.why.endings import (
    clear_task,
    ending,
    error_in_words,
    last_try,
    policy_in_words,
    replay_try,
)
from stillair.operations.why.holds import being_changed, not_started
from stillair.operations.why.instances import named_jobs
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted, duration, instance_label, listed, sentence
from stillair.records.health import RUN_HAS_NOT_STARTED
from stillair.records.jobs import LEASE, Job
from stillair.records.runs import Run
from stillair.rules.runs.dispatching import outlasts_a_pause, priority_at_gates
from stillair.rules.runs.past import held_by
from stillair.rules.runs.slots import fits
from stillair.store.human_input import exchange_of
from stillair.store.instances import queue_of_job

OPTIONS_SUGGESTED = 5
KINDS_SHOWN = 8
ALIKE_NAMED = 100
URGENCY = {TaskState.FAILED: 0, TaskState.UP_FOR_RETRY: 1, TaskState.SUCCESS: 3, TaskState.SKIPPED: 3}


class TaskCauses:
    def __init__(self, tracer: Tracer, run: Run) -> None:
        self._tracer, self._run, self._instances = tracer, run, tracer.instances(run)

    def of_many(self, jobs: list[Job]) -> list[Cause]:
        """Failures come first. Instances that are alike share one cause, that of the first."""
        kinds: dict[Hashable, list[Job]] = {}
        for job in sorted(jobs, key=lambda job: URGENCY.get(job.state, 2)):
            kinds.setdefault(self._kind(job), []).append(job)
        causes: list[Cause] = []
        for first, *alike in list(kinds.values())[:KINDS_SHOWN]:
            labels = [instance_label(job.key.name) for job in alike]
            for cause in self.of_one(first):
                if labels and cause.subject == self._instances.subject(first):
                    cause.message += f" Likewise {listed(labels)}."
                    cause.details["alike"] = labels[:ALIKE_NAMED]
                causes += [] if cause in causes else [cause]
        if left := [job for group in list(kinds.values())[KINDS_SHOWN:] for job in group]:
            facts = self._run.facts
            commands = suggest("inspect", "See them all", "runs show", facts.dag_id, facts.run_id)
            message = f"Also {listed([instance_label(job.key.name) for job in left])}."
            causes.append(Subject.of(self._run).cause(Code.MORE, message, commands))
        return causes

    def _kind(self, job: Job) -> Hashable:
        instances, state = self._instances, self._instances.state(job)
        task = instances.task(job)
        if state is TaskState.SCHEDULED:
            return instances.graph.lanes[instances.position(job)], task.pool
        if state is TaskState.QUEUED:
            return self._queue(job), job.launch and (job.launch.reason or "starting")
        if state is TaskState.NONE and not (instances.awaited(job) or self._is_held_skip(job)):
            return state
        record = last_try(job)
        return task.task_id, job.shown(state), job.stop, record and record.error

    def of_one(self, job: Job) -> list[Cause]:
        run, state, subject = self._run, self._instances.state(job), self._instances.subject(job)
        if job.is_in_flight:
            return [self._queued(job, subject) if state is TaskState.QUEUED else self._running(job, subject)]
        if run.amendments:
            return [being_changed(self._tracer, run)]
        if state.is_finished:
            return [self._ended(job)]
        if state in (TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE):
            return [self._between_turns(job, subject), *self._paused(job)]
        if run.state is RunState.QUEUED:
            reasons = not_started(self._tracer, run)
            return [Subject.of(run).cause(Code.RUN_NOT_STARTED, RUN_HAS_NOT_STARTED, causes=reasons)]
        if self._is_held_skip(job):
            return self._past(job, subject) or [self._undecided(job, subject)]
        return self._ready(job, subject) if state is TaskState.SCHEDULED else [self._undecided(job, subject)]

    def _queue(self, job: Job) -> str:
        routing = self._tracer.routing(self._run.facts.dag_id)
        return queue_of_job(routing, self._instances.task(job), job, self._tracer.now)

    def _is_held_skip(self, job: Job) -> bool:
        return self._instances.node(job) in self._run.progress.held_skips

    def _ended(self, job: Job) -> Cause:
        cause = ending(self._tracer, self._instances, job)
        if job.state is TaskState.UPSTREAM_FAILED and (failed := self._instances.failed_upstreams(job)):
            cause.causes = self.of_many(self._instances.origins(failed, TaskState.UPSTREAM_FAILED))
        return cause

    def _queued(self, job: Job, subject: Subject) -> Cause:
        queue, launch, now = self._queue(job), job.launch, self._tracer.now
        code, message = Code.AWAITS_WORKER, f"{subject.name} waits for a worker of the queue {queue!r}."
        again = "In case its message was lost, it is sent again"
        if launch:
            reason = sentence(launch.reason or "The container is starting")
            code, again = Code.AWAITS_FARGATE, "Fargate is asked again"
            message = f"{subject.name} waits for Fargate, on the queue {queue!r}. {reason}"
        if not self._tracer.is_brief:
            message += f" The task has been queued for {duration(now - (job.since or now))}."
            if job.deadline and job.deadline > now:
                message += f" {again} in {duration(job.deadline - now)}."
        commands = suggest("inspect", "See what the workers are doing", "workers", once=True)
        return subject.cause(code, message, commands, queue=queue, attempt=job.attempt)

    def _running(self, job: Job, subject: Subject) -> Cause:
        tracer, now = self._tracer, self._tracer.now
        details: dict[str, Any] = {"try_number": job.try_number, "attempt": job.attempt}
        if job.deadline and job.is_overdue(now):
            silence = f"The task's worker has been silent for {duration(now - job.deadline + LEASE)}."
            message = f"{silence} The scheduler is about to end the try."
            return tracer.awaits_scheduler(Code.WORKER_LOST, subject, message, self._run.check_at, **details)
        code = Code.RUNNING
        message = f"Try {job.try_number} has been running for {duration(now - (job.since or now))}"
        if job.stop:
            then = "cleared" if job.stop is TaskState.NONE else f"marked {job.stop}"
            code, message = Code.STOPPING, f"{message}, and is being stopped, to be {then}"
        return subject.cause(code, f"{message}.", read_log(subject), **details)

    def _between_turns(self, job: Job, subject: Subject) -> Cause:
        """For a task that waits for a retry, a poke, a trigger or a person."""
        tracer, result, commands = self._tracer, job.result, read_log(subject)
        due = tracer.when(result.resume_at or tracer.now)
        memo = tracer.store.blobs.value(result.memo) if result.memo else {}
        if job.shown(job.state) is not job.state:
            return _awaits_input(tracer, subject, job)
        if AWAITING_INPUT in memo:
            message = f"Task {subject.task_id} has its answer. The scheduler is about to start it."
            return tracer.awaits_scheduler(Code.ANSWERED, subject, message, self._run.check_at)
        cause = partial(subject.cause, until=result.resume_at, try_number=job.try_number)
        if job.state is TaskState.UP_FOR_RETRY:
            most, record = result.cleared_tries + self._instances.task(job).retry.retries + 1, last_try(job)
            message = f"Try {job.try_number} of {most} failed: {error_in_words(record)} The next is at {due}."
            message += policy_in_words(record)
            commands += replay_try(subject)
            commands += clear_task(tracer, "override", "Try now, with all its retries afresh", subject)
            return cause(Code.AWAITS_RETRY, message, commands, error=record and record.error)
        if DEFERRAL in memo:
            deferral = Deferral.model_validate(memo[DEFERRAL])
            message = f"{subject.name} is deferred on {deferral.trigger_name}, whose next turn is at {due}."
            if deferral.timeout_at:
                message += f" The deferral times out at {tracer.when(deferral.timeout_at)}."
            return cause(Code.DEFERRED, message, commands, trigger=deferral.trigger)
        if CONTAINER in memo:
            return cause(Code.AWAITS_POKE, _of_container(subject, memo[CONTAINER], due), commands)
        pokes = counted(result.open_try.reschedules if result.open_try else 1, "poke")
        message = f"{subject.name} is still waiting after {pokes}. The next is at {due}."
        return cause(Code.AWAITS_POKE, message, commands)

    def _undecided(self, job: Job, subject: Subject) -> Cause:
        instances, task = self._instances, self._instances.task(job)
        awaited = instances.awaited(job)
        if not awaited or self._is_held_skip(job):
            message = f"{subject.name} waits for no other task. The scheduler is about to decide on it."
            return self._tracer.awaits_scheduler(Code.BEING_JUDGED, subject, message, self._run.check_at)
        if not any(each.unfinished for each in awaited) and (absent := awaited[0].left_out):
            message = (
                f"{why_stranded(task, absent, self._run.facts)} Give the two tasks the same dates or remove "
                "the dependency, then publish and clear the run."
            )
            return subject.cause(Code.NEVER_STARTS, message, upstream=[absent.task_id])
        awaited = [each for each in awaited if each.unfinished]
        roles: dict[str, list[Job]] = {}
        for each in awaited:
            if each.role.is_source:
                lead = f"{subject.name} is mapped over the result of"
            elif each.role.is_direct:
                lead = f"{subject.name}, whose trigger rule is {task.trigger_rule}, waits for"
            else:
                lead = f"{subject.name} " + (
                    "needs the setup" if each.role.is_setup else "is a teardown, and waits for"
                )
            roles.setdefault(lead, []).extend(each.unfinished)
        message = " ".join(f"{lead} {named_jobs(jobs)}." for lead, jobs in roles.items())
        if self._tracer.is_brief:
            return subject.cause(Code.AWAITS_UPSTREAM, message)
        labels = [instance_label(other.key.name) for jobs in roles.values() for other in jobs]
        above = [other for each in awaited for other in each.unfinished]
        causes, rule = self.of_many(instances.origins(above, TaskState.NONE)), task.trigger_rule
        return subject.cause(Code.AWAITS_UPSTREAM, message, causes=causes, trigger_rule=rule, upstream=labels)

    def _paused(self, job: Job) -> list[Cause]:
        goes_on = job.state is TaskState.UP_FOR_RESCHEDULE and outlasts_a_pause(self._instances.task(job))
        return [] if goes_on else holds.paused(self._tracer, self._run.facts.dag_id)

    def _ready(self, job: Job, subject: Subject) -> list[Cause]:
        tracer, run, graph = self._tracer, self._run, self._instances.graph
        task, position = self._instances.task(job), self._instances.position(job)
        causes = self._paused(job)
        if graph.lanes[position].needs_worker:
            causes += holds.on_hold(tracer) + (self._past(job, subject) if task.depends_on_past else [])
            in_flight = list(run.progress.in_flight)
            own = [node for node in in_flight if split_node(node)[0] == position]
            for setting, size, nodes in (
                ("max_active_tasks", graph.dag.max_active_tasks, in_flight),
                ("max_active_tis_per_dagrun", task.max_active_in_run, own),
            ):
                if size is not None and not fits(len(nodes), 1, size):
                    causes.append(gates.no_room_in_run(tracer, subject, run, setting, size, nodes))
            priority = priority_at_gates(graph, run.progress, self._instances.node(job), task)
            for claim in claims_of(graph.dag, task):
                causes += gates.no_room_for_task(tracer, subject, run, claim, priority)
        if causes:
            return causes
        checks = [run.check_at, run.timer_at, *(tracer.gate(name).due_at for name in run.waits)]
        message = f"Nothing holds task {task.task_id} back. The scheduler is about to start it."
        check_at = min(filter(None, checks), default=None)
        return [tracer.awaits_scheduler(Code.READY_TO_START, subject, message, check_at, attempt=job.attempt)]

    def _past(self, job: Job, subject: Subject) -> list[Cause]:
        tracer, task = self._tracer, self._instances.task(job)
        previous, blockers = tracer.ask(held_by, self._run, task)
        if not (previous and blockers):
            return []
        dag, run_id = tracer.store.dag(previous.version.dag_hash), previous.facts.run_id
        if task.task_id not in dag.task_positions:
            message = (
                f"Task {task.task_id} has depends_on_past and ignore_first_depends_on_past=False, and the "
                f"run before, {run_id}, has no such task."
            )
            commands = clear_task(tracer, "fix", "Run it in that run", Subject.of(previous, task.task_id))
            return [subject.cause(Code.DEPENDS_ON_PAST, message, commands, run_id=run_id, tasks=[])]
        labels, first = [instance_label(each.key.name) for each in blockers], blockers[0]
        task_id, index = split_name(first.key.name)
        setting = "wait_for_downstream" if task_id != task.task_id else "depends_on_past"
        message = (
            f"Task {task.task_id} has {setting}, and {listed(labels)} of the run before, "
            f"{run_id}, {'has' if len(labels) == 1 else 'have'} not succeeded."
        )
        if self._is_held_skip(job):
            message += " With wait_for_past_depends_before_skipping, the task is skipped once that changes."
        cause = subject.cause(Code.DEPENDS_ON_PAST, message, run_id=run_id, tasks=labels)
        cause.causes = tracer.follow(Subject.of(previous, task_id))
        expansion = dag.task(task_id).expansion
        is_markable = not (previous.remains or (index == UNMAPPED and expansion and expansion.group))
        if is_markable and all(
            each.state.is_finished and split_name(each.key.name)[0] == task_id for each in blockers
        ):
            names = subject.dag_id, run_id, task_id, "success"
            cause.commands = suggest("override", "Or call that one a success", "tasks mark", *names)
        return [cause]


def _awaits_input(tracer: Tracer, subject: Subject, job: Job) -> Cause:
    exchange = exchange_of(tracer.store.blobs, job)
    assert exchange and subject.run_id and subject.task_id
    question = exchange.question
    users = [each.id for each in question.assigned_users]
    message = (
        f"Task {subject.task_id} has waited since {tracer.when(exchange.asked_at)} for "
        f"{quoted(users) if users else 'a person'} to answer {limits.shorten(question.subject, 200)!r}."
    )
    if exchange.timeout_at:
        ending = f"takes its default, {quoted(question.defaults)}," if question.defaults else "fails"
        message += f" With no answer, the try {ending} at {tracer.when(exchange.timeout_at)}."
    names = subject.dag_id, subject.run_id, subject.task_id
    index = UNMAPPED if subject.map_index is None else subject.map_index
    return subject.cause(
        Code.AWAITS_INPUT,
        message,
        [
            *suggest("inspect", "Read the request", "hitl show", *names, map_index=subject.map_index),
            *how_to_answer(*names, index, question),
        ],
        until=exchange.timeout_at,
        options=question.options,
        assigned_users=users,
        try_number=job.try_number,
    )


def how_to_answer(
    dag_id: str, run_id: str, task_id: str, map_index: int, question: InputQuestion
) -> list[Command]:
    blank = [name for name, each in question.params.items() if each.default is None]
    also = f", adding --param NAME=VALUE for {quoted(blank)}" if blank else ""
    index = None if map_index == UNMAPPED else map_index
    return [
        command
        for option in question.options[:OPTIONS_SUGGESTED]
        for command in suggest(
            "fix", f"Answer {option!r}{also}", "hitl answer", dag_id, run_id, task_id, option, map_index=index
        )
    ]


def _of_container(subject: Subject, seen: JsonObject, due: str) -> str:
    """`seen` is what the task found at its last look."""
    reason = f" {seen['reason']}" if seen.get("reason") else ""
    state = seen.get("state", "waiting")
    return f"{subject.name} has a container that is {state}.{reason} The next look is at {due}."
