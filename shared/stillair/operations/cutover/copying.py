"""Writing Airflow's runs as runs of a DAG here. What Stillair has run or changed is never overwritten."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

from pynamodb.expressions.update import Action

from stillair import limits
from stillair.actions.runs import INLINE_CONF_BYTES
from stillair.documents import JsonObject, Payload
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import RunState, RunType
from stillair.errors import LimitError
from stillair.operations.cutover.airflow import Airflow
from stillair.operations.cutover.replies import TheirInstance, TheirRun
from stillair.operations.cutover.server import ReplyError
from stillair.operations.cutover.translating import jobs_for, stored_xcom, with_xcoms
from stillair.records.backfills import latest_run_write
from stillair.records.dags import DagHead
from stillair.records.history import all_jobs
from stillair.records.items import CHECK_AFTER, ITEMS_PER_TRANSACTION, Item, Write
from stillair.records.jobs import Job
from stillair.records.keys import Key, Kind, stamp
from stillair.records.messages import Wake
from stillair.records.runs import Amendment, DateClaim, Run
from stillair.records.sources import version_in_force
from stillair.rules.runs.deadlines import plan_deadlines
from stillair.store.executor import Executor
from stillair.store.stack import Store

IMPORTED = "Imported from Airflow."
# A stored reason is recognised by this ending, so it must not change.
CUT_SHORT = "import from Airflow was cut short. Run `stillair cutover` again."
# The rest of a transaction is for the run, its date and its partition.
TASKS_PER_WRITE = ITEMS_PER_TRANSACTION - 3


class MovedRun(Run):
    """Other code keeps the added fields without knowing them."""

    is_imported: bool = False
    lacks_xcoms: bool = False

    @property
    def is_as_imported(self) -> bool:
        """A clear or a mark replaces the reason."""
        return (self.end_reason or "").endswith((IMPORTED, CUT_SHORT)) and not (
            self.amendments or self.remains
        )


class History:
    """One DAG's runs here, as read when this was made."""

    def __init__(
        self, store: Store, airflow: Airflow, head: DagHead, with_xcoms: bool, dry_run: bool
    ) -> None:
        self._store = store
        self._airflow = airflow
        self._head = head
        self._dag = store.dag(head.version.dag_hash)
        self._with_xcoms = with_xcoms
        self._dry_run = dry_run
        self.runs = {run.facts.run_id: run for run in store.db.records(MovedRun, Kind.RUN, head.dag_id)}
        self.own = [run for run in self.runs.values() if not run.is_imported]
        self._by_date = {run.facts.logical_date: run for run in self.runs.values() if run.facts.logical_date}
        scheduled = (run for run in self.own if run.facts.run_type is RunType.SCHEDULED)
        self._by_tick = {run.facts.run_after: run for run in scheduled if run.facts.partition_key}
        # What was left out: tasks that only Airflow has, XComs as `task.key`, and the ids of runs' confs.
        self.lost_tasks: set[str] = set()
        self.lost_xcoms: set[str] = set()
        self.lost_confs: set[str] = set()

    def rival(self, theirs: TheirRun) -> MovedRun | None:
        """Another run that has this one's id, date or tick."""
        same_id = self.runs.get(theirs.run_id)
        if same_id and same_id.is_imported and same_id.facts.logical_date == theirs.logical_date:
            return None
        on_date = theirs.logical_date and self._by_date.get(theirs.logical_date)
        return same_id or on_date or (self._by_tick.get(theirs.due) if theirs.moves_schedule else None)

    def is_open_to(self, theirs: TheirRun) -> bool:
        stored = self.runs.get(theirs.run_id)
        return self.rival(theirs) is None and (stored is None or stored.is_as_imported)

    def copy(self, theirs: TheirRun, instances: list[TheirInstance]) -> bool:
        """Whether anything differed. An unfinished run is queued, to go on from its finished tasks."""
        store, now = self._store, self._store.runtime.now()
        limits.check_id("run id", theirs.run_id)
        self.lost_tasks |= {each.task_id for each in instances} - self._dag.task_positions.keys()
        run, stored = self._run_for(theirs), self.runs.get(theirs.run_id)
        jobs, old = jobs_for(self._dag, theirs, instances, now), all_jobs(store, run.key) if stored else {}
        is_same = stored and _outline(stored, [*old.values()]) == _outline(run, jobs)
        if stored and is_same and not (stored.lacks_xcoms and self._with_xcoms):
            return False
        if self._dry_run:
            return True
        run.conf = self._conf(theirs, run.key)
        xcoms = self._xcoms(theirs) if self._with_xcoms else {}
        jobs = list(with_xcoms(jobs, xcoms, store.blobs.of(run.key)))
        writes = [Write(job.key, None, _actions(job)) for job in jobs]
        writes += [
            Write(key, None, deletes=True) for key in {j.key for j in old.values()} - {j.key for j in jobs}
        ]
        run.replace(stored)
        self._write(run, writes, [] if stored else self._claims(run))
        if run.amendments:
            store.queues.wake([Wake(key=run.key)])
        return True

    def _run_for(self, theirs: TheirRun) -> MovedRun:
        now = self._store.runtime.now()
        # Retention counts from now.
        version = version_in_force(self._store, self._head)
        run = MovedRun(facts=theirs.facts, version=version, is_imported=True, kept_since=now)
        run.lacks_xcoms = not self._with_xcoms
        run.progress.last_attempt = int(now.timestamp() * 1000)
        if theirs.state.is_finished:
            run.move_to(theirs.state, now, is_amended=True)
            run.end_reason = IMPORTED
            run.started_at = theirs.start_date
            run.ended_at = theirs.end_date or theirs.start_date or theirs.due
        else:
            # An amendment that changes nothing has the scheduler build the run's progress from its tasks.
            run.amendments, run.check_at = [Amendment()], now + CHECK_AFTER
            Executor(self._store).ask(plan_deadlines, run, is_replanning=True)
        return run

    def _claims(self, run: Run) -> list[Write]:
        facts, claims = run.facts, []
        if facts.logical_date:
            claims.append(
                DateClaim(dag_id=facts.dag_id, logical_date=facts.logical_date, run_id=facts.run_id).save()
            )
        if facts.partition_key and all(own.facts.partition_key != facts.partition_key for own in self.own):
            claims.append(latest_run_write(facts, None))
        return claims

    def _write(self, run: MovedRun, tasks: list[Write], claims: list[Write]) -> None:
        """A run too large for one transaction shows as failed until all of its tasks are in."""
        db = self._store.db
        if len(tasks) > TASKS_PER_WRITE:
            half = run.model_copy(update={"state": RunState.FAILED, "end_reason": f"The run's {CUT_SHORT}"})
            half.amendments, half.deadlines, half.check_at, half.deadline_at = [], [], None, None
            db.transact(half.save(), *claims)
            while len(tasks) > TASKS_PER_WRITE:
                db.transact(half.check_unchanged(), *tasks[:TASKS_PER_WRITE])
                tasks = tasks[TASKS_PER_WRITE:]
            run.revision, claims = half.revision, []
        db.transact(run.save(), *claims, *tasks)

    def _conf(self, theirs: TheirRun, key: Key) -> Payload | None:
        try:
            limits.check_json("conf", theirs.conf, limits.CONF_BYTES)
        except LimitError:
            self.lost_confs.add(theirs.run_id)
            return None
        return self._store.blobs.of(key).pack(theirs.conf, INLINE_CONF_BYTES) if theirs.conf else None

    def _xcoms(self, theirs: TheirRun) -> dict[str, JsonObject]:
        airflow, dag = self._airflow, self._dag
        try:
            listed = [each for each in airflow.xcoms(theirs) if each.task_id in dag.task_positions]
            values = self._store.runtime.parallel([partial(airflow.value, theirs, each) for each in listed])
        except ReplyError as error:
            raise ReplyError(f"{error} To go on without XComs, add --no-xcoms.", error.status) from None
        by_instance: dict[str, JsonObject] = defaultdict(dict)
        for xcom, value in zip(listed, values, strict=True):
            has_a_place = xcom.map_index == UNMAPPED or dag.task(xcom.task_id).expansion
            with suppress(LimitError, ValueError):
                if has_a_place:
                    stored = stored_xcom(value, is_from_2=theirs.run_after is None)
                    by_instance[xcom.name][xcom.key] = stored
                    continue
            self.lost_xcoms.add(f"{xcom.task_id}.{xcom.key}")
        return by_instance


def _outline(run: Run, jobs: list[Job]) -> tuple[object, ...]:
    """What changes when a run is cleared or marked in Airflow, or its DAG is published again here."""
    tasks = {job.key.name: (job.state, job.try_number, job.size) for job in jobs}
    return run.state, run.end_reason, run.started_at, run.ended_at, run.version.dag_hash, tasks


def _actions(job: Job) -> list[Action]:
    assert job.since
    return [
        Item.state.set(job.state.value),
        Item.since.set(stamp(job.since)),
        Item.try_number.set(job.try_number),
        Item.body.set(job.body or "{}"),
        Item.size.set(job.size),
        Item.with_values.remove() if job.with_values is None else Item.with_values.set(job.with_values),
    ]
