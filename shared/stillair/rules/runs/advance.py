"""Moving a run on: one read, one transaction and one send for a batch of its results."""

from datetime import datetime, timedelta
from itertools import islice

from stillair.actions.runs import run_claim
from stillair.engine.claims import DEFAULT_SIZES
from stillair.engine.human_input import NEVER
from stillair.engine.instances import split_node
from stillair.engine.loops import QUICK_RUN, QUICK_RUNS
from stillair.engine.progress import begin
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunState, TaskState
from stillair.engine.task_dates import why_empty, why_stranded
from stillair.records.dags import DagHead, dag_key
from stillair.records.failed_runs import note_if_failed
from stillair.records.gates import Gate, gate_key
from stillair.records.history import runs_just_after
from stillair.records.items import ITEMS_PER_TRANSACTION, Write
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Key, Kind
from stillair.records.logs import run_fields
from stillair.records.messages import Wake, outgoing_timer
from stillair.records.partitions import partition_key_of
from stillair.records.runs import Run
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.alerts import Herald
from stillair.rules.runs import callbacks
from stillair.rules.runs.amending import TIMEOUT, apply_first_amendment, stop_after
from stillair.rules.runs.deadlines import set_deadline_time, take_missed
from stillair.rules.runs.dispatching import dispatch_ready
from stillair.rules.runs.lineage import Chronicler
from stillair.rules.runs.outlets import store_emissions
from stillair.rules.runs.past import Past
from stillair.rules.runs.pausing import count_ending
from stillair.rules.runs.repair import first_lease_end
from stillair.rules.runs.slots import Slots
from stillair.rules.runs.step import CHANGES_PER_STEP, Step
from stillair.rules.runs.tasks import PlacedTasks
from stillair.rules.runs.watch import is_left_to_watcher, keep_watch
from stillair.scheduler.agenda import Agenda, CrowdedError
from stillair.scheduler.human_input import forget_resumed, resume_answered
from stillair.scheduler.retention.runs import expire_run
from stillair.store.database import LostRaceError

# For a run that waits on an operator, who wakes it. This is in case that wake is lost.
SLOW_CHECK_AFTER = timedelta(minutes=10)
# Runs by hand may lie between a run and the one that depends on it.
LATER_RUNS_WOKEN = 3
# A new run that loses this many stands back, and frees the invocation for other work.
RACES_TO_START = 3
# So that the scheduler which gets a wake agrees that its time has come.
CLOCK_SLACK = timedelta(seconds=10)


def advance_run(agenda: Agenda, wake: Wake) -> None:
    _, dag_id, run_id = wake.key
    instances, gates = _likely_needed(agenda, wake)
    keys = [task_key(dag_id, run_id, name) for name in instances]
    found = agenda.store.db.read([wake.key, dag_key(dag_id), *keys, *map(gate_key, gates)])
    run, head = found.record(Run, wake.key), found.record(DagHead, dag_key(dag_id))
    if run and run.idle_since:
        expire_run(agenda, run)
    elif run and head and not is_left_to_watcher(agenda, wake, run):
        tasks = PlacedTasks(agenda.store, run, {key.name: Job.found_in(found, key) for key in keys})
        latest_limits = agenda.store.graph(head.version.dag_hash).limits
        slots = Slots(agenda.store, run, [Gate.found_in(found, name) for name in gates], latest_limits)
        is_new = run.state is RunState.QUEUED and not (run.waits or run.amendments)
        try:
            RunAdvance(agenda, wake, run, head, tasks, slots).go()
        except LostRaceError:
            agenda.lost_races[run.key] += 1
            if is_new and agenda.lost_races[run.key] >= RACES_TO_START:
                # When many start at once, those that hold slots and those that are called come first.
                raise CrowdedError from None
            raise


def _likely_needed(agenda: Agenda, wake: Wake) -> tuple[list[str], list[str]]:
    """The task items and gates that a wake's results will touch, to be read with the run."""
    instances, gates = list(wake.tasks), set(DEFAULT_SIZES)
    if wake.dag_hash:
        graph = agenda.store.graph(wake.dag_hash)
        for node in (node for node in map(graph.node, wake.tasks) if node is not None):
            instances += map(graph.name, islice(graph.joins_after(node), CHANGES_PER_STEP))
            near = [split_node(node)[0], *(edge.follower for edge in graph.followers(node)[:1])]
            gates |= {claim.gate for position in near for claim in graph.lanes[position].claims}
    return instances, sorted(gates)


class RunAdvance:
    def __init__(
        self, agenda: Agenda, wake: Wake, run: Run, head: DagHead, tasks: PlacedTasks, slots: Slots
    ) -> None:
        self._agenda = agenda
        self._wake = wake
        self._store = agenda.store
        self._run = run
        self._head = head
        self._tasks = tasks
        self._slots = slots
        self._past = Past(self._store, run)
        self._now = agenda.now()
        self._herald = Herald(agenda)
        self._chronicler = Chronicler(agenda, run)
        self._step: Step | None = None
        # There is work that did not fit in this step.
        self._has_more = False
        # It has failed in this step, and not by being marked.
        self._has_failed = False

    def go(self) -> None:
        run, store, reported = self._run, self._store, self._wake.tasks
        as_read, state_as_read, timer_as_read = run.to_json(), run.state, run.timer_at
        start_as_read, end_as_read = run.started_at, run.ended_at
        callback_jobs = callbacks.forget_finished(store, run)
        lease_end = None
        if run.check_at and run.check_at <= self._now:
            run.check_at = lease_end = first_lease_end(
                [*self._tasks.repair_in_flight(), *callback_jobs.values()]
            )
            reported = [self._tasks.graph.name(node) for node in run.progress.in_flight]
        in_flight_as_read = dict(run.progress.in_flight)
        self._look_at_deadlines()
        self._move(reported)
        if state_as_read.is_finished and not run.state.is_finished:
            run.queued_at, run.clear_number = self._now, run.clear_number + 1
        callbacks.note_listeners(run, self._tasks.graph.dag, start_as_read, end_as_read)

        changes = self._step.changes if self._step else {}
        self._tasks.note_claims(changes)
        writes = [self._tasks.job(node).change(change, self._now) for node, change in changes.items()]
        if run.state.is_finished and run.ended_at != end_as_read:
            writes += count_ending(self._agenda, self._herald, self._head, run, self._has_failed)
        writes += [*self._herald.writes(), *self._chronicler.writes(self._tasks, changes)]
        reviews = self._reviews() if run.state.is_finished and run.state is not state_as_read else []
        writes += reviews
        writes += note_if_failed(run) if run.ended_at != end_as_read else []
        writes += self._slots.writes(ITEMS_PER_TRANSACTION - 1 - len(writes), self._agenda.next_check())
        self._has_more |= self._slots.has_more
        self._set_due_times()
        results = len(in_flight_as_read.items() - run.progress.in_flight.items())
        next_look = keep_watch(self._agenda, self._wake, run, results)
        if writes or run.to_json() != as_read:
            store.db.commit_contested(run.save(), *writes)

        self._herald.announce()
        if next_look:
            self._agenda.add(next_look)
        letters = [
            self._tasks.letter(node, change.attempt) for node, change in changes.items() if change.attempt
        ]
        if run.timer_at and run.timer_at != timer_as_read:
            letters += outgoing_timer(Wake(key=run.key), run.timer_at, self._now)
        if lease_end and run.check_at:
            # Left to the tick, a dead worker could go unnoticed for two minutes more.
            letters += outgoing_timer(Wake(key=run.key), run.check_at + CLOCK_SLACK, self._now)
        store.queues.send(letters)
        self._chronicler.announce()
        callbacks.send_pending(store, run, self._tasks, callback_jobs)
        self._tell_others(state_as_read)
        for review in reviews:
            self._agenda.wake(review.key)

    def _reviews(self) -> list[Write]:
        """A clear or a backfill may have healed a stale partition as well."""
        run, key = self._run, self._run.facts.partition_key
        is_redone = (run.progress.generation or run.backfill) and self._tasks.graph.dag.assets
        if key is None or not (run.calls_for_review or is_redone):
            return []
        return [call_for_review(PartitionRef(run.facts.dag_id, key), self._agenda.next_check())]

    def _look_at_deadlines(self) -> None:
        for missed in take_missed(self._store, self._herald, self._run, self._head, self._now):
            callbacks.note_deadline_callback(self._run, missed)

    def _move(self, reported: list[str]) -> None:
        run, slots = self._run, self._slots
        was_amending = bool(run.amendments)
        if was_amending:
            first, generation = run.amendments[0], run.progress.generation
            apply_first_amendment(self._agenda, run, self._herald, self._tell_of_result)
            self._has_more = run.progress.generation != generation
            self._has_failed = self._has_more and first.is_timeout
        claim = run_claim(run, self._store.dag(self._head.version.dag_hash).max_active_runs)
        if run.state.is_finished:
            return
        if run.has_slot:
            slots.keep([claim])
        elif not slots.try_take([claim], priority=-run.times_given_way):
            return
        if not was_amending:
            self._start_if_allowed()
        if run.state is RunState.RUNNING and not was_amending:
            self._step = Step(self._tasks.graph, run.progress, self._tasks)
            self._take_results(self._step, reported)
        attempts = run.progress.in_flight.values()
        run.earlier_claims = {
            attempt: each for attempt, each in run.earlier_claims.items() if attempt in attempts
        }
        for node, attempt in run.progress.in_flight.items():
            slots.keep(run.earlier_claims.get(attempt) or self._tasks.graph.claims(node))
        if self._step:
            self._advance(self._step)
            forget_resumed(run, self._step)
            for node, change in self._step.changes.items():
                if change.error:
                    graph = self._step.graph
                    self._herald.task_refused(graph.dag, run.facts, graph.task(node), change.error)

    def _start_if_allowed(self) -> None:
        run = self._run
        if run.depth > QUICK_RUNS and run.slowed_until is None:
            run.slowed_until = self._now + QUICK_RUN
            self._store.runtime.log.warning(
                "Runs start one another in a loop", action="run_slowed", **run_fields(run.facts)
            )
        if run.state is RunState.QUEUED and not self._head.is_paused and self._not_before <= self._now:
            run.state, run.started_at = RunState.RUNNING, self._now
            if not (run.progress.generation or run.times_given_way):
                run.progress = begin(self._tasks.graph, run.progress, self._tasks.graph.left_out(run.facts))

    def _take_results(self, step: Step, reported: list[str]) -> None:
        run = self._run
        for node in map(step.graph.node, reported):
            if node is None or node not in run.progress.in_flight:
                continue
            job = self._tasks.job(node)
            if job.attempt != run.progress.in_flight[node] or job.is_in_flight:
                continue
            if step.is_full:
                run.check_at, self._has_more = self._now, True  # The check takes the rest.
                return
            if job.state is TaskState.SUCCESS and (emissions := job.result.emissions):
                # Before the run forgets the task, and before a follower can ask for the events.
                store_emissions(self._agenda, run, job, emissions)
            self._tell_of_result(step.graph.task(node), job)
            step.take_result(node, self._tasks.result(node))

    def _tell_of_result(self, task: SerializedTask, job: Job) -> None:
        callbacks.note_task_callback(self._run, task, job)
        self._herald.try_ended(self._tasks.graph.dag, self._run.facts, task, job)
        self._chronicler.try_ended(task, job)

    def _advance(self, step: Step) -> None:
        run, is_active = self._run, not self._head.is_paused
        is_timed_out = is_active and self._timeout_at is not None and self._timeout_at <= self._now
        resume_answered(run, step.graph, self._now)
        step.release_timers(self._now)
        step.keep_books(is_active, self._past.allows)
        if step.stopped_by is not None:
            run.amendments, self._has_more = [stop_after(step.graph.name(step.stopped_by))], True
        elif step.is_full or (
            is_active
            and not is_timed_out
            and not dispatch_ready(step, self._slots, self._past.allows, self._tasks.next_try)
        ):
            self._slots.keep_places()
            self._has_more = True
        elif outcome := run.progress.outcome:
            self._end(outcome)
        elif is_timed_out:
            run.amendments, self._has_more = [TIMEOUT], True
        elif not run.progress.in_flight and self._past.needs_our_slot:
            run.state, run.started_at, self._has_more = RunState.QUEUED, None, True
            run.times_given_way += 1
            self._slots.let_go(run.gate)

    def _end(self, outcome: RunState) -> None:
        run, graph = self._run, self._tasks.graph
        run.state, run.ended_at = run.marked or outcome, self._now
        self._slots.let_go(run.gate)
        if run.marked:
            run.marked = None
        elif outcome is RunState.SUCCESS:
            if graph.tasks and all(at in run.progress.left_out for at in range(len(graph.tasks))):
                run.end_reason = why_empty(graph.dag.tasks[0], run.facts)
            callbacks.note_dag_callback(self._store, run, "success")
            self._herald.run_ended(graph.dag, run.facts, "success")
        elif run.progress.stranded:
            self._has_failed, run.end_reason = (
                True,
                why_stranded(*run.progress.first_stranded(graph), run.facts),
            )
            callbacks.note_dag_callback(self._store, run, "all_tasks_deadlocked")
            self._herald.run_ended(graph.dag, run.facts, "failure", run.end_reason)
        else:
            self._has_failed = True
            callbacks.note_dag_callback(self._store, run, "task_failure")

    @property
    def _not_before(self) -> datetime:
        facts = self._run.facts
        return max(filter(None, (facts.run_after, facts.logical_date, self._run.slowed_until)))

    @property
    def _timeout_at(self) -> datetime | None:
        seconds, started_at = self._tasks.graph.dag.timeout_seconds, self._run.started_at
        return started_at + timedelta(seconds=seconds) if seconds and started_at else None

    def _set_due_times(self) -> None:
        run, is_active = self._run, self._run.has_slot and not self._run.state.is_finished
        timers = [*run.progress.timers.values(), self._timeout_at] if run.started_at else [self._not_before]
        run.timer_at = min((at for at in timers if is_active and at and self._now < at < NEVER), default=None)
        set_deadline_time(self._store, run, self._now)
        previous = self._past.previous if self._past.has_held_any else None
        is_busy = self._has_more or run.progress.in_flight or run.amendments or run.callbacks
        if is_busy or (previous and not previous.state.is_finished):
            # An earlier check stands, so that a busy run rewrites its index entry once in that time.
            run.check_at = min(run.check_at or self._agenda.next_check(), self._agenda.next_check())
        elif previous or (is_active and self._head.is_paused):
            run.check_at = run.check_at or self._now + SLOW_CHECK_AFTER
        else:
            run.check_at = None

    def _tell_others(self, state_as_read: RunState) -> None:
        run, head, graph = self._run, self._head, self._tasks.graph
        to_wake = [*self._slots.to_wake, *([run.key] if self._has_more else [])]
        if state_as_read is RunState.QUEUED and self._step:
            self._log("Run started", "run_started")
        has_ended = run.state.is_finished and run.state is not state_as_read
        if has_ended:
            self._log("Run finished", "run_finished")
            if run.backfill:
                to_wake.append(Key(Kind.BACKFILL, head.dag_id, run.backfill.id))
            if head.unlogged_pause or (head.next_run and head.next_run.run_after <= self._now):
                to_wake.append(head.key)
            if graph.dag.assets and not graph.dag.assets.is_partitioned:
                to_wake.append(partition_key_of(head.dag_id, None))
        waits_again = state_as_read.is_finished and run.gate in run.waits
        has_news = has_ended or waits_again or (self._step and self._step.has_finished_any)
        if graph.looks_back and run.facts.logical_date and has_news:
            to_wake += runs_just_after(self._store, head.dag_id, run.facts.logical_date, LATER_RUNS_WOKEN)
        for key in to_wake:
            self._agenda.wake(key)

    def _log(self, message: str, action: str) -> None:
        run = self._run
        self._store.runtime.log.info(
            message, action=action, state=run.state.value, error=run.end_reason, **run_fields(run.facts)
        )
