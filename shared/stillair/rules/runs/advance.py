"""One step of a run, from the results of its tasks to the next tasks' messages. Start reading here.

A step is one transaction. `step.py` passes results on to the tasks that follow, `dispatching.py` chooses
which ready tasks start, and `slots.py` holds them to pools and the other limits.

Some writes must land before a step can be decided: repairing jobs, storing outlet events, and rewriting the
tasks of a clear. Each is a plan of its own, after which the executor calls the rule again with what it
already knows.

An `EmptyOperator` needs no worker. Attempts are numbered by a counter on the run, so a task is queued
without being read, and its attempt only rises. The counter starts from the clock, so a message for a
deleted run cannot claim a task of a new one with the same id.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice

from stillair.engine.claims import DEFAULT_SIZES, runs_gate
from stillair.engine.human_input import NEVER
from stillair.engine.instances import split_node
from stillair.engine.long_tasks import Routing
from stillair.engine.loops import QUICK_RUN, QUICK_RUNS
from stillair.engine.progress import begin
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.engine.task_dates import why_empty, why_stranded
from stillair.errors import ConflictError
from stillair.records.dags import DagHead, dag_key
from stillair.records.gates import gate_key
from stillair.records.health import failed_run_writes
from stillair.records.items import ITEMS_PER_TRANSACTION, Write
from stillair.records.jobs import Job, TaskChange, task_key
from stillair.records.keys import Key, Kind
from stillair.records.logs import Fields, run_fields, run_seconds
from stillair.records.messages import Wake, outgoing_job, outgoing_timer
from stillair.records.partitions import partition_key_of
from stillair.records.runs import Run
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.alerts import AlertBuffer
from stillair.rules.gates.counting import Gates
from stillair.rules.known import Known
from stillair.rules.plan import Log, Plan
from stillair.rules.runs import callbacks
from stillair.rules.runs.amending import TIMEOUT, Amender, stop_after
from stillair.rules.runs.deadlines import set_deadline_time, take_missed_deadlines
from stillair.rules.runs.dispatching import dispatch_ready, resume_in_a_pause
from stillair.rules.runs.lineage import LineageBuffer
from stillair.rules.runs.long_tasks import note_if_long
from stillair.rules.runs.outlets import store_outlet_events
from stillair.rules.runs.past import Past
from stillair.rules.runs.pausing import count_ending
from stillair.rules.runs.polling import is_left_to_poller, next_poll
from stillair.rules.runs.slots import Slots, run_claim
from stillair.rules.runs.step import Step
from stillair.rules.runs.tasks import CHANGES_PER_STEP, RunTasks, results_of
from stillair.rules.runs.timers import page_timers

# For a run that waits on an operator, who wakes it. This is in case that wake is lost.
SLOW_CHECK_AFTER = timedelta(minutes=10)
# So that the scheduler which gets a wake agrees that its time has come.
CLOCK_SLACK = timedelta(seconds=10)


class BeingEndedError(ConflictError):
    """The run is being ended without its step, which must not be taken. See `ending.py`."""


@dataclass
class RunPlan(Plan):
    # The run has nothing left to do, so it was woken to see whether its retention is over.
    idle_run: Run | None = None
    # Runs after this logical date may depend on the step. They are looked for once it is committed.
    wakes_runs_after: datetime | None = None


def plan_run(known: Known, wake: Wake, lost_races: int = 0, gates: Gates | None = None) -> RunPlan:
    """`lost_races` is how many this scheduler has lost for the run, which `polling.py` goes by.

    Several runs' steps that go into one transaction share their `gates`, which the caller then writes.
    """
    plan, head_key = RunPlan(), dag_key(wake.key.owner)
    more = [] if wake.key in known.items else _likely_needed(known, wake)
    found = known.db.read([wake.key, head_key, *more])
    run, head = found.record(Run, wake.key), found.record(DagHead, head_key)
    if run and run.forced_mark:
        raise BeingEndedError(f"The run {run.facts.run_id} is being ended, and waits for its tasks to stop.")
    if run and run.idle_since:
        plan.idle_run = run
    elif run and head and not is_left_to_poller(wake, run, known.now):
        RunStep(known, plan, wake, run, head, gates).decide(lost_races)
    return plan


def _likely_needed(known: Known, wake: Wake) -> list[Key]:
    """The task items and gates that a wake's results will touch, to be read with the run."""
    (_, dag_id, run_id), instances, gates = wake.key, list(wake.tasks), set(DEFAULT_SIZES)
    if wake.dag_hash:
        graph = known.graph(wake.dag_hash)
        for node in (node for node in map(graph.node, wake.tasks) if node is not None):
            instances += map(graph.name, islice(graph.joins_after(node), CHANGES_PER_STEP))
            near = [split_node(node)[0], *(edge.follower for edge in graph.followers(node)[:1])]
            gates |= {claim.gate for position in near for claim in graph.lanes[position].claims}
            gates |= {runs_gate(dag_id)} if graph.is_last(node) else set()
    return [*(task_key(dag_id, run_id, name) for name in instances), *map(gate_key, sorted(gates))]


def start_time(run: Run) -> datetime:
    """A queued run that has its slot starts at this time, unless its DAG is paused."""
    return max(filter(None, (run.facts.not_before, run.slowed_until)))


class RunStep:
    def __init__(
        self, known: Known, plan: RunPlan, wake: Wake, run: Run, head: DagHead, gates: Gates | None
    ) -> None:
        self._known, self._plan, self._now = known, plan, known.now
        self._wake, self._run, self._head = wake, run, head
        # A shallow copy will do, as only its times and its state are compared.
        self._as_read = run.model_copy()
        self._tasks = RunTasks(known, run)
        # It sees the moves that this step adds to the head, so that a retry with no delay follows them.
        self._routing = Routing(known.long_queues, head.moves)
        self._has_moved_a_task = False
        self._slots = Slots(known, run, known.graph(head.version.dag_hash).limits, gates)
        self._past = Past(known, run)
        self._alerts = AlertBuffer(known, plan)
        self._lineage = LineageBuffer(known, plan, run)
        # At a check, the step looks at every job in flight, in case a wake or a worker was lost.
        self._is_check = run.check_at is not None and run.check_at <= known.now
        # None unless the run is running, with no amendment.
        self._step: Step | None = None
        # There is work that did not fit in this step.
        self._has_more = False
        # The run has failed in this step, and not by being marked.
        self._has_failed = False
        # An amendment has been applied, and these writes pass on the results that stand.
        self._has_amended = False
        self._replay_writes: list[Write] = []

    def decide(self, lost_races: int) -> None:
        run, plan = self._run, self._plan
        for prepare in (self._repair_jobs, self._store_events, self._amend_tasks):
            prepare()
            if plan.transactions or plan.job_moves:
                plan.decides_again = True
                return
        stored, in_flight = run.to_json(), dict(run.progress.in_flight)
        lease_end = self._forget_finished_jobs()
        for missed in take_missed_deadlines(self._known, self._alerts, run, self._head):
            callbacks.note_deadline_callback(run, missed)
        self._move()
        writes = self._writes()
        self._set_due_times()
        results = len(in_flight.items() - run.progress.in_flight.items())
        plan.wakes += next_poll(self._known, self._wake, run, results, lost_races)
        if writes or run.to_json() != stored:
            plan.commit(run.save(), *writes)
            plan.is_contested = True
        self._send_messages(lease_end)
        self._wake_and_log()

    # First, the writes that a step builds on. Each kind is a plan of its own, and is safe to repeat.

    def _repair_jobs(self) -> None:
        callbacks.repair_callbacks(self._known, self._plan, self._run)
        if self._is_check:
            self._tasks.repair_in_flight(self._plan, self._routing)

    def _store_events(self) -> None:
        """A task's events are stored before the run forgets it, and before a follower can ask for them."""
        ended = self._amender.jobs_with_events() if self._amender else self._results().values()
        store_outlet_events(self._known, self._plan, self._run, ended)

    def _amend_tasks(self) -> None:
        if self._amender:
            self._amender.rewrite_tasks()

    @cached_property
    def _amender(self) -> Amender | None:
        return Amender(self._known, self._plan, self._run) if self._run.amendments else None

    # Then the step itself, which changes the run in memory.

    def _results(self) -> dict[int, Job]:
        """The tasks in flight that have ended: of those that the wake names or, at a check, of all."""
        in_flight, tasks = self._run.progress.in_flight, self._tasks
        nodes = in_flight if self._is_check else map(tasks.graph.node, self._wake.tasks)
        jobs = {node: tasks.job(node) for node in nodes if node is not None and node in in_flight}
        return {
            node: job for node, job in jobs.items() if job.attempt == in_flight[node] and not job.is_in_flight
        }

    def _forget_finished_jobs(self) -> datetime | None:
        """At a check, returns when the first lease of a running job ends, which is when to check next."""
        run, jobs = self._run, callbacks.forget_finished(self._known, self._run)
        if not self._is_check:
            return None
        jobs += map(self._tasks.job, run.progress.in_flight)
        leases = (job.deadline for job in jobs if job.state is TaskState.RUNNING and job.deadline)
        run.check_at = min(leases, default=None)
        return run.check_at

    def _move(self) -> None:
        run, is_amending = self._run, self._amender is not None
        if self._amender:
            self._apply_amendment(self._amender)
        if run.state.is_finished or not self._holds_run_slot():
            return
        if not is_amending:
            self._start_if_allowed()
        if run.state is RunState.RUNNING and not is_amending:
            self._step = Step(self._tasks.graph, run.progress, self._tasks)
            self._take_results(self._step)
        self._keep_task_slots()
        if self._step:
            self._advance(self._step)
            self._after_advance(self._step)
        elif self._amender and self._has_amended and not (run.amendments or self._head.is_paused):
            self._replay_writes = self._amender.replay()

    def _apply_amendment(self, amender: Amender) -> None:
        if not amender.have_tasks_stopped():
            return
        for task, job in amender.unreported:
            self._report_result(task, job)
        amender.apply()
        self._has_amended = True
        self._has_more, self._has_failed = True, amender.amendment.is_timeout
        if self._has_failed:
            self._alerts.run_ended(
                self._tasks.graph.dag, self._run.facts, "failure", amender.amendment.reason
            )

    def _holds_run_slot(self) -> bool:
        run = self._run
        claim = run_claim(run, self._known.graph(self._head.version.dag_hash).dag.max_active_runs)
        if run.has_slot:
            self._slots.keep([claim])
        return run.has_slot or self._slots.try_take([claim], priority=-run.times_given_way)

    def _start_if_allowed(self) -> None:
        run, graph = self._run, self._tasks.graph
        if run.depth > QUICK_RUNS and run.slowed_until is None:
            run.slowed_until = self._now + QUICK_RUN
            log = Log("warning", "Runs start one another in a loop", "run_slowed", run_fields(run.facts))
            self._plan.logs.append(log)
        if run.state is RunState.QUEUED and not self._head.is_paused and start_time(run) <= self._now:
            run.move_to(RunState.RUNNING, self._now)
            # A run that was cleared, or that gave its slot to an earlier one, has its progress already.
            if not (run.progress.generation or run.times_given_way):
                run.progress = begin(graph, run.progress, graph.left_out(run.facts))

    def _take_results(self, step: Step) -> None:
        ended = self._results()
        for node, result in results_of(self._known, ended).items():
            if step.is_full:
                self._run.check_at, self._has_more = self._now, True  # The check takes the rest.
                return
            self._report_result(step.graph.task(node), ended[node])
            step.take_result(node, result)

    def _report_result(self, task: SerializedTask, job: Job) -> None:
        callbacks.note_task_callback(self._run, task, job)
        self._alerts.try_ended(self._tasks.graph.dag, self._run.facts, task, job)
        self._lineage.try_ended(task, job)
        self._has_moved_a_task |= note_if_long(self._head, self._run.facts.run_id, task, job)

    def _keep_task_slots(self) -> None:
        """The tasks in flight keep their slots, and the run gives back all others."""
        run, graph, in_flight = self._run, self._tasks.graph, self._run.progress.in_flight
        attempts = set(in_flight.values())
        run.claims_by_attempt = {
            attempt: each for attempt, each in run.claims_by_attempt.items() if attempt in attempts
        }
        claims = (
            run.claims_by_attempt.get(attempt) or graph.claims(node) for node, attempt in in_flight.items()
        )
        self._slots.keep(list(chain(*claims)))

    def _advance(self, step: Step) -> None:
        run, is_unpaused = self._run, not self._head.is_paused
        is_timed_out = is_unpaused and self._timeout_at is not None and self._timeout_at <= self._now
        page_timers(self._known, self._plan, run)
        step.take_due_timers(self._now, answered=run.answered)
        step.do_bookkeeping(is_unpaused, self._past)
        if step.stopped_by is not None:
            run.amendments, self._has_more = [stop_after(step.graph.name(step.stopped_by))], True
        elif step.is_full or not (is_timed_out or self._dispatch(step)):
            self._slots.keep_places()
            self._has_more = True
        elif outcome := run.progress.outcome:
            self._end(outcome)
        elif is_timed_out:
            run.amendments, self._has_more = [TIMEOUT], True
        elif not run.progress.in_flight and self._past.needs_our_slot:
            # Otherwise each of the two runs would wait for the other for ever.
            run.move_to(RunState.QUEUED, self._now)
            run.times_given_way, self._has_more = run.times_given_way + 1, True
            self._slots.let_go(run.gate)

    def _dispatch(self, step: Step) -> bool:
        if self._head.is_paused:
            return resume_in_a_pause(step, self._slots, self._tasks)
        return dispatch_ready(step, self._slots, self._past, self._tasks)

    def _after_advance(self, step: Step) -> None:
        run, graph = self._run, step.graph
        run.answered = [name for name in run.answered if step.is_yet_to_resume(graph.node(name))]
        for node, change in step.changes.items():
            if change.error:
                self._alerts.task_refused(graph.dag, run.facts, graph.task(node), change.error)

    def _end(self, outcome: RunState) -> None:
        run, graph = self._run, self._tasks.graph
        run.move_to(run.marked or outcome, self._now)
        self._slots.let_go(run.gate)
        if run.marked:
            run.marked = None
        elif outcome is RunState.SUCCESS:
            if graph.tasks and all(at in run.progress.left_out for at in range(len(graph.tasks))):
                run.end_reason = why_empty(graph.dag.tasks[0], run.facts)
            callbacks.note_dag_callback(self._known, run, "success")
            self._alerts.run_ended(graph.dag, run.facts, "success")
        elif run.progress.stranded:
            self._has_failed = True
            run.end_reason = why_stranded(*run.progress.first_stranded(graph), run.facts)
            callbacks.note_dag_callback(self._known, run, "all_tasks_deadlocked")
            self._alerts.run_ended(graph.dag, run.facts, "failure", run.end_reason)
        else:
            self._has_failed = True
            callbacks.note_dag_callback(self._known, run, "task_failure")

    @property
    def _timeout_at(self) -> datetime | None:
        seconds, started_at = self._tasks.graph.dag.timeout_seconds, self._run.started_at
        return started_at + timedelta(seconds=seconds) if seconds and started_at else None

    # Last, what is written, sent and woken.

    @property
    def _changes(self) -> dict[int, TaskChange]:
        return self._step.changes if self._step else {}

    @property
    def _has_ended(self) -> bool:
        return self._run.state.is_finished and self._run.state is not self._as_read.state

    def _writes(self) -> list[Write]:
        known, run, tasks, changes = self._known, self._run, self._tasks, self._changes
        callbacks.note_listeners(run, tasks.graph.dag, self._as_read)
        tasks.note_claims(changes)
        if run.progress.generation:
            # An error is added to what the item holds, and only after a clear does it hold anything.
            tasks.read_after_run(node for node, change in changes.items() if change.error)
        writes = [tasks.job(node).change(change, self._now) for node, change in changes.items()]
        writes += self._replay_writes
        if run.state.is_finished and run.ended_at != self._as_read.ended_at:
            writes += count_ending(known, self._alerts, self._head, run, self._has_failed)
            writes += failed_run_writes(run)
        if self._has_moved_a_task and all(write.key != self._head.key for write in writes):
            writes.append(self._head.save())
        writes += [*self._alerts.writes(), *self._lineage.writes(tasks, changes), *self._reviews()]
        writes += self._slots.writes(ITEMS_PER_TRANSACTION - 1 - len(writes))
        self._has_more |= self._slots.has_more
        return writes

    def _reviews(self) -> list[Write]:
        """A stale partition hears of its run's end. A clear or a backfill may have healed one as well."""
        run, key = self._run, self._run.facts.partition_key
        is_redone = (run.progress.generation or run.backfill) and self._tasks.graph.dag.assets
        if key is None or not (self._has_ended and (run.calls_for_review or is_redone)):
            return []
        review = call_for_review(PartitionRef(run.facts.dag_id, key), self._known.next_check)
        self._plan.wake(review.key)
        return [review]

    def _set_due_times(self) -> None:
        run, holds_slot = self._run, self._run.has_slot and not self._run.state.is_finished
        # A run with no slot has no timer: its gate, or its deadline, wakes it.
        timers = [*run.progress.timers.values(), self._timeout_at] if run.started_at else [start_time(run)]
        run.timer_at = min(
            (at for at in timers if holds_slot and at and self._now < at < NEVER), default=None
        )
        set_deadline_time(self._known, run)
        run.check_at = self._check_time(holds_slot)

    def _check_time(self, holds_slot: bool) -> datetime | None:
        """When to look at the run if no wake comes. A run that only waits at a gate needs no check."""
        run, next_check = self._run, self._known.next_check
        previous = self._past.previous if self._past.has_held_any else None
        is_busy = self._has_more or run.progress.in_flight or run.amendments or run.callbacks
        if is_busy or (previous and not previous.state.is_finished):
            # An earlier check stands, so that a busy run rewrites its index entry once in that time.
            return min(run.check_at or next_check, next_check)
        if previous or (holds_slot and self._head.is_paused):
            return run.check_at or self._now + SLOW_CHECK_AFTER
        return None

    def _send_messages(self, lease_end: datetime | None) -> None:
        run, plan = self._run, self._plan
        queued = {node: change.attempt for node, change in self._changes.items() if change.attempt}
        tries = (self._tasks.try_message(self._routing, *each) for each in queued.items())
        plan.messages += map(outgoing_job, tries)
        if run.timer_at and run.timer_at != self._as_read.timer_at:
            plan.messages += outgoing_timer(Wake(key=run.key), run.timer_at, self._now)
        if lease_end and run.check_at:
            # Left to the tick, a dead worker could go unnoticed for two minutes more.
            plan.messages += outgoing_timer(Wake(key=run.key), run.check_at + CLOCK_SLACK, self._now)
        callbacks.queue_pending(self._known, plan, run)

    def _wake_and_log(self) -> None:
        run, plan, was = self._run, self._plan, self._as_read.state
        plan.wake(*self._slots.to_wake, *([run.key] if self._has_more else []))
        fields: Fields = {"state": run.state.value, "error": run.end_reason, **run_fields(run.facts)}
        if was is RunState.QUEUED and self._step:
            plan.logs.append(Log("info", "Run started", "run_started", fields))
        if self._has_ended:
            plan.logs.append(Log("info", "Run finished", "run_finished", fields | run_seconds(run)))
            self._wake_makers_of_runs()
        waits_again = was.is_finished and run.gate in run.waits
        has_results = self._has_amended or (self._step and self._step.has_finished_any)
        has_news = self._has_ended or waits_again or has_results
        if self._tasks.graph.has_depends_on_past and has_news:
            plan.wakes_runs_after = run.facts.logical_date

    def _wake_makers_of_runs(self) -> None:
        """A backfill, the schedule or a waiting asset condition may want the slot that the run has left."""
        run, head, assets = self._run, self._head, self._tasks.graph.dag.assets
        if run.backfill:
            self._plan.wake(Key(Kind.BACKFILL, head.dag_id, run.backfill.id))
        if head.unlogged_pause or (head.next_run and head.next_run.run_after <= self._now):
            self._plan.wake(head.key)
        if assets and not assets.is_partitioned:
            self._plan.wake(partition_key_of(head.dag_id, None))
