"""Moving a backfill on: count its finished runs, then start more, one to a transaction with its cursor."""

from functools import partial

from stillair.actions.runs import amendment_write
from stillair.documents import Payload
from stillair.engine.backfills import backfill_run, keeps_keys
from stillair.engine.planning import refusal_of
from stillair.engine.states import RunState, RunType, TaskState
from stillair.records.assets import newest_with_key
from stillair.records.backfills import RUNS_PER_PAGE, Backfill, PlanPage, Target, is_at_rest, look_up
from stillair.records.dags import DagHead, dag_key
from stillair.records.items import Write
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.records.runs import CLEAR_ALL, UNFINISHED, Amendment, Run, run_key
from stillair.records.sources import version_in_force
from stillair.rules.events.firing import take_over_wait
from stillair.rules.known import Known
from stillair.rules.plan import Plan
from stillair.rules.runs.creating import creation_writes
from stillair.scheduler.agenda import Agenda
from stillair.schedules import PlannedRun
from stillair.store.executor import Executor

CANCEL = Amendment(
    others=dict.fromkeys(UNFINISHED, TaskState.FAILED) | {TaskState.NONE: TaskState.SKIPPED},
    outcome=RunState.FAILED,
    spares_teardowns=True,
    reason="The run's backfill was cancelled.",
)
# So many runs are looked up in one step, so that existing ones are passed over with few requests.
RUNS_PER_STEP = 10
FAILURES_REMEMBERED = 100


def advance_backfill(agenda: Agenda, wake: Wake) -> None:
    head_key = dag_key(wake.key.owner)
    found = agenda.store.db.read([wake.key, head_key])
    backfill, head = found.record(Backfill, wake.key), found.record(DagHead, head_key)
    if backfill and head and not backfill.ended_at:
        BackfillAdvance(agenda, backfill).go(head)


class BackfillAdvance:
    def __init__(self, agenda: Agenda, backfill: Backfill) -> None:
        self._agenda = agenda
        self._store = agenda.store
        self._backfill = backfill
        self._as_stored = backfill.to_json()

    def go(self, head: DagHead) -> None:
        backfill, agenda = self._backfill, self._agenda
        if backfill.due_at is None or backfill.due_at <= agenda.now():
            # A run that finishes wakes the backfill; the check is for a wake that is lost.
            backfill.due_at = agenda.next_check()
        unfinished = self._count_finished()
        if backfill.is_cancelled:
            self._fail(unfinished)
        elif head.is_retired and backfill.has_runs_to_start:
            backfill.stop_reason = "The backfill's DAG was removed."
        elif backfill.has_runs_to_start and (
            refusal := refusal_of(self._store.dag(head.version.dag_hash), RunType.BACKFILL)
        ):
            backfill.stop_reason = refusal
        elif self._has_room and not self._must_wait_for_clears(head, unfinished):
            self._start_more(head)
        if not (backfill.active or backfill.has_runs_to_start or backfill.is_cancelled):
            backfill.counts.failed -= len(backfill.failed)
            backfill.active, backfill.failed = backfill.failed, []
            self._count_finished()
        if not (backfill.active or backfill.has_runs_to_start):
            backfill.ended_at, backfill.due_at = agenda.now(), None
        if backfill.to_json() != self._as_stored:
            self._commit()
        if backfill.ended_at:
            self._store.runtime.log.info(
                "Backfill ended", action="backfill_ended", dag_id=backfill.dag_id, backfill_id=backfill.id
            )

    @property
    def _has_room(self) -> bool:
        backfill = self._backfill
        return backfill.has_runs_to_start and len(backfill.active) < backfill.options.max_active_runs

    def _count_finished(self) -> list[Run]:
        """Count the active runs that have finished, and return the others."""
        backfill, counts = self._backfill, self._backfill.counts
        runs = self._store.db.get_all(Run, [run_key(backfill.dag_id, run_id) for run_id in backfill.active])
        unfinished = [run for run in runs if not is_at_rest(run)]
        succeeded = sum(is_at_rest(run) and run.state is RunState.SUCCESS for run in runs)
        counts.succeeded += succeeded
        counts.failed += len(backfill.active) - len(unfinished) - succeeded
        backfill.active = [run.facts.run_id for run in unfinished]
        failed = [run.facts.run_id for run in runs if is_at_rest(run) and run.state is RunState.FAILED]
        backfill.failed = [*backfill.failed, *failed][-FAILURES_REMEMBERED:]
        return unfinished

    def _fail(self, unfinished: list[Run]) -> None:
        for run in unfinished:
            # Only the reason's end is compared, because release f2b3b9a begins it with other words.
            is_cancelled = any(each.reason.endswith("backfill was cancelled.") for each in run.amendments)
            # A marked run is ending already, and a second mark would stop its teardowns.
            if not is_cancelled and (run.amendments or not run.marked):
                self._agenda.stop_if_out_of_time()
                self._commit(amendment_write(run, CANCEL, self._agenda.now()))
                self._agenda.wake(run.key)

    def _must_wait_for_clears(self, head: DagHead, unfinished: list[Run]) -> bool:
        """Under `depends_on_past`, a later run would take a success that is about to be cleared."""
        is_clearing = any(run.state.is_finished for run in unfinished)
        return is_clearing and self._store.graph(head.version.dag_hash).has_depends_on_past

    def _start_more(self, head: DagHead) -> None:
        backfill, agenda = self._backfill, self._agenda
        planned = self._next_planned()[:RUNS_PER_STEP]
        for target in look_up(self._store.db, [backfill_run(head.dag_id, each) for each in planned]):
            run, action = target.existing, target.action(backfill.options)
            if action == "pass_over":
                backfill.counts.passed_over += 1
                continue
            if not self._has_room:
                return
            agenda.stop_if_out_of_time()
            if run is None or action == "create":
                self._create(head, target)
                continue
            self._redo(head, run)
            if self._must_wait_for_clears(head, [run]):
                break
        if self._has_room:
            agenda.wake(backfill.key)

    def _next_planned(self) -> list[PlannedRun]:
        """The planned runs from the cursor to the end of its page."""
        store, (number, position) = self._store, divmod(self._backfill.cursor, RUNS_PER_PAGE)
        page = Payload(blob=f"{self._backfill.plan}/{number}")
        return store.runtime.cached(page.blob, partial(store.blobs.document, PlanPage, page)).runs[position:]

    def _create(self, head: DagHead, target: Target) -> None:
        backfill, facts = self._backfill, target.facts
        if target.is_id_taken:
            facts.run_id += f"__{backfill.id}"
        events = self._events_for(head, facts.partition_key)

        def plan_creation(known: Known) -> Plan:
            version = version_in_force(known, head)
            run = Run(facts=facts, version=version, conf=backfill.conf, backfill=backfill.share)
            run.user, run.logged_events = backfill.user, events
            taking = [] if events is None else take_over_wait(known, head, run)
            plan, most = Plan(), backfill.options.max_active_runs
            plan.commit(*creation_writes(known, plan, run, most, target.latest), *taking)
            return plan

        backfill.counts.created += 1
        plan = Executor(self._store).ask(plan_creation)
        self._start(head, facts.run_id, *plan.transactions)
        for wake in plan.wakes:
            self._agenda.add(wake)

    def _redo(self, head: DagHead, run: Run) -> None:
        backfill = self._backfill
        version = version_in_force(self._store, head) if backfill.options.run_on_latest_version else None
        run.facts.run_type, run.conf = RunType.BACKFILL, backfill.conf or run.conf
        run.user = backfill.user
        # A correction may have come since the run. If the events have expired, the run keeps its own.
        run.logged_events = self._events_for(head, run.facts.partition_key) or run.logged_events
        backfill.counts.redone += 1
        amendment = Amendment(others=CLEAR_ALL, version=version, backfill=backfill.share)
        self._start(head, run.facts.run_id, [amendment_write(run, amendment, self._agenda.now())])

    def _events_for(self, head: DagHead, key: str | None) -> list[Key] | None:
        """None unless the DAG is backfilled from its assets' keys."""
        dag = self._store.dag(head.version.dag_hash)
        return (
            newest_with_key(self._store, dag.assets, key) if key and dag.assets and keeps_keys(dag) else None
        )

    def _start(self, head: DagHead, run_id: str, writes: list[Write]) -> None:
        self._backfill.active.append(run_id)
        # No run is started on a version that has been replaced, or for a DAG that has been removed.
        self._commit(head.check_unchanged(), *writes)
        self._agenda.wake(run_key(head.dag_id, run_id))

    def _commit(self, *writes: Write) -> None:
        self._store.db.commit(self._backfill.save(), *writes)
        self._as_stored = self._backfill.to_json()
