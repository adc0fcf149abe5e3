"""Moving a stale partition on: marking what was built from it, running it again, and calling it fresh.

A partition runs again only when nothing that it was built from is stale, and is fresh only when the events
of that run have reached their consumers. That alone puts a refresh in order, and makes each run once.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from stillair.actions.downstream import Downstream, downstream_of
from stillair.actions.stale_dependencies import mark_downstream, unmark_downstream
from stillair.engine.states import RunState
from stillair.fault_points import fault_point
from stillair.records.backfills import latest_run_of
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, is_being_added_to
from stillair.records.history import all_jobs
from stillair.records.keys import Key
from stillair.records.logs import run_fields
from stillair.records.messages import Wake
from stillair.records.partitions import Partition, Staleness
from stillair.records.runs import Run
from stillair.records.staleness import Review
from stillair.rules.events.firing import is_complete, plan_forced_run
from stillair.scheduler.agenda import Agenda

# For so long after a run's end, its events are looked for more often than the tick would.
EAGER, EAGER_PAUSE = timedelta(seconds=30), timedelta(seconds=3)


def review_partition(agenda: Agenda, wake: Wake) -> None:
    store = agenda.store
    # One after another, as each is stored with those that follow it, and must be no newer than they.
    if (review := store.db.get(Review, wake.key)) is None:
        return
    partition = store.db.get(Partition, review.partition.key)
    head = store.db.get(DagHead, dag_key(partition.dag_id)) if partition and partition.stale else None
    if partition and head:
        _Reviewer(agenda, review, partition, Consumer.of(store, head)).go()
    else:
        store.db.commit(review.delete())


class _Reviewer:
    def __init__(self, agenda: Agenda, review: Review, partition: Partition, consumer: Consumer) -> None:
        assert partition.stale
        self._agenda, self._store, self._now = agenda, agenda.store, agenda.now()
        self._review, self._partition, self._consumer = review, partition, consumer
        self._stale: Staleness = partition.stale
        self._run = latest_run_of(self._store.db, *review.partition)

    def go(self) -> None:
        run, stale, db = self._run, self._stale, self._store.db
        if run and not run.state.is_finished and not run.calls_for_review:
            run.calls_for_review = True
            db.commit(run.save())
        is_under_way = run is not None and not run.state.is_finished
        as_read = stale.to_json()
        if not self._can_run:
            stale.corrections, stale.is_rerun = None, False
        elif run and run.state is RunState.SUCCESS:
            stale.is_rerun = False
            stale.corrections = None if self._was_redone_by_hand(run) else stale.corrections
        if stale.to_json() != as_read:
            db.commit(self._partition.save())

        downstream = downstream_of(self._store, run, self._review.key) if run else Downstream()
        if not stale.is_over:
            self._wake_each(mark_downstream(self._store, self._partition, downstream.places))
        if downstream.is_unsettled:
            self._look_again_soon()
        elif stale.is_over:
            self._call_fresh(downstream)
        elif is_under_way or self._has_stale_upstream() or (at := self._time_to_run()) is None:
            db.commit(self._review.delete())
        elif at > self._now:
            self._wait_until(at)
        else:
            self._refresh()

    @property
    def _can_run(self) -> bool:
        assets = self._consumer.dag.assets
        return not self._consumer.head.is_retired and assets is not None and assets.is_partitioned

    @fault_point("order_of_a_refresh")
    def _has_stale_upstream(self) -> bool:
        return bool(self._stale.sources)

    def _was_redone_by_hand(self, run: Run) -> bool:
        """By a clear or a backfill, with every task begun after the last correction."""
        corrections = self._stale.corrections
        if corrections is None or run.remains or not (run.progress.generation or run.backfill):
            return False
        tries = (job.result.tries for job in all_jobs(self._store, run.key).values())
        starts = [run.started_at, *(each[-1].started_at for each in tries if each)]
        return all(start is not None and start > corrections.last_at for start in starts)

    def _time_to_run(self) -> datetime | None:
        stale, quiet = self._stale, self._consumer.dag.refresh_seconds
        if stale.is_asked:
            return self._now
        return stale.corrections.quiet_at(quiet) if stale.corrections and quiet is not None else None

    def _refresh(self) -> None:
        partition, epoch = self._partition, self._consumer.head.epoch
        if not partition.collection.inputs:
            partition.enter_epoch(epoch)
        if partition.epoch != epoch or partition.superseded or is_being_added_to(self._store, partition):
            self._look_again_soon()
            return
        plan = self._agenda.follow(
            plan_forced_run, self._consumer, partition, "refresh", [self._review.delete()]
        )
        self._store.runtime.log.info(
            "A stale partition runs again", action="partition_refreshed", **run_fields(plan.run)
        )

    def _call_fresh(self, downstream: Downstream) -> None:
        partition = self._partition
        self._wake_each(unmark_downstream(self._store, partition, downstream))
        partition.stale = None
        deadline = self._consumer.dag.partition_deadline
        if partition.is_overdue and deadline and deadline.action == "run":
            # Its deadline left it to a refresh, which has made no run.
            partition.is_overdue, is_due = False, True
        else:
            is_due = is_complete(self._consumer, partition)
        if is_due:
            partition.due_at = self._agenda.next_check()
            self._agenda.wake(partition.key)
        self._store.db.commit(partition.save(), self._review.delete())

    def _wait_until(self, at: datetime) -> None:
        if (self._review.due_at, self._review.is_timer) != (at, True):
            self._review.due_at, self._review.is_timer = at, True
            self._store.db.commit(self._review.save())
            self._agenda.set_timer(self._review.key, at)

    def _look_again_soon(self) -> None:
        self._review.due_at, self._review.is_timer = self._agenda.next_check(), False
        self._store.db.commit(self._review.save())
        if self._run and self._run.ended_at and self._now < self._run.ended_at + EAGER:
            self._agenda.set_timer(self._review.key, self._now + EAGER_PAUSE)

    def _wake_each(self, reviews: Iterator[Key]) -> None:
        for key in reviews:
            self._agenda.wake(key)
            self._agenda.stop_if_out_of_time()
