"""What a stale partition does next: wait, run again, or be fresh.

A partition runs again only when nothing that it was built from is stale, and is fresh only when the events
of that run have reached their consumers. That alone puts a refresh in order, and makes each run once.
`scheduler/events/corrections.py` follows these plans, and marks the partitions downstream between them.

What a user sees of a refresh:

- The new run has the earlier one's `partition_date`, and the newest event of each key. For a key that is a
  period, those come from all of its runs, up to 1,000. For any other, they come from the last.
- A correction that comes after the new run was made leaves the partition stale, until another refresh.
- A paused DAG is given its sources' new events, and its run waits. What it missed must be replayed first.
- A changed mapper moves a correction to its new key. The old key runs again without it, unless dropped.
- A run that emits nothing leaves what is downstream fresh, with no run.
- A clear or a backfill of the whole run, after the last correction, also makes a partition fresh. A cleared
  run keeps its own events, and the correction stays in the open collection until it is dropped.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunState
from stillair.fault_points import fault_point
from stillair.records.deliveries import Consumer, is_being_added_to
from stillair.records.history import all_jobs
from stillair.records.logs import run_fields
from stillair.records.partitions import Partition, Staleness
from stillair.records.runs import Run
from stillair.records.staleness import Review
from stillair.rules.events.firing import awaits_rejudging, fire_anyway, is_complete, schedule_for
from stillair.rules.known import Known
from stillair.rules.plan import Log, Plan

# For this long after a run's end, its events are looked for more often than the tick would.
EAGER, EAGER_PAUSE = timedelta(seconds=30), timedelta(seconds=3)


class Move(Enum):
    BECOME_FRESH = auto()
    # Only `partitions refresh` will run the partition again.
    AWAIT_REQUEST = auto()
    # The end of its run, or a source that becomes fresh, calls for the next review.
    AWAIT_RUN_OR_SOURCES = auto()
    AWAIT_QUIET = auto()
    RUN_AGAIN = auto()


@dataclass
class Update(Plan):
    # The partition as it is stored once the plan has been carried out.
    partition: Partition = field(kw_only=True)


def next_move(
    dag: SerializedDag, stale: Staleness, is_under_way: bool, now: datetime
) -> tuple[Move, datetime | None]:
    """The move and, if that is to wait for the quiet period, when the period ends."""
    if stale.is_over:
        return Move.BECOME_FRESH, None
    quiet, is_outdated = dag.refresh_seconds, bool(stale.corrections or stale.sources)
    has_no_refresh_after = is_outdated and quiet is None
    # With nothing new, a partition is stale only because the run that took its corrections did not succeed.
    has_rerun_failed = not is_outdated and not is_under_way
    if not stale.is_asked and (has_no_refresh_after or has_rerun_failed):
        return Move.AWAIT_REQUEST, None
    if is_under_way or _has_stale_upstream(stale):
        return Move.AWAIT_RUN_OR_SOURCES, None
    if stale.corrections and quiet is not None and not stale.is_asked:
        at = stale.corrections.quiet_at(quiet)
        if at > now:
            return Move.AWAIT_QUIET, at
    return Move.RUN_AGAIN, None


@fault_point("order_of_a_refresh")
def _has_stale_upstream(stale: Staleness) -> bool:
    return bool(stale.sources)


def staleness_after(stale: Staleness, run: Run | None) -> Staleness:
    """A copy that takes the latest run into account: a success settles the corrections that it took."""
    has_succeeded = run is not None and run.state is RunState.SUCCESS
    return stale.model_copy(update={"is_rerun": stale.is_rerun and not has_succeeded})


def plan_update(known: Known, consumer: Consumer, as_read: Partition, run: Run | None) -> Update:
    """Take off the partition what its latest run has put right, and what no run of its DAG ever can."""
    assert as_read.stale
    stale = staleness_after(as_read.stale, run)
    plan = Update(partition=as_read.model_copy(update={"stale": stale}))
    if run and not run.state.is_finished and not run.calls_for_review:
        plan.commit(run.model_copy(update={"calls_for_review": True}).save())
    if schedule_for(consumer, as_read) is None:
        stale.corrections, stale.is_rerun = None, False
    elif run and stale.corrections and _was_redone_after(known, run, stale.corrections.last_at):
        stale.corrections = None
    if stale.to_json() != as_read.stale.to_json():
        plan.commit(plan.partition.save())
    return plan


def _was_redone_after(known: Known, run: Run, time: datetime) -> bool:
    """Whether a clear or a backfill has run it to success, with every task begun after that time."""
    if run.state is not RunState.SUCCESS or run.remains or not (run.progress.generation or run.backfill):
        return False
    tries = (job.result.tries for job in all_jobs(known, run.key).values())
    starts = [run.started_at, *(each[-1].started_at for each in tries if each)]
    return all(start is not None and start > time for start in starts)


def plan_refresh(
    known: Known, consumer: Consumer, partition: Partition, run: Run | None, review: Review
) -> Plan:
    """For a partition that is still stale, and whose dependents have all been marked."""
    assert partition.stale
    plan, is_under_way = Plan(), run is not None and not run.state.is_finished
    move, at = next_move(consumer.dag, partition.stale, is_under_way, known.now)
    if move is Move.RUN_AGAIN:
        return _plan_rerun(known, consumer, partition.model_copy(deep=True), run, review)
    if at is None:
        plan.commit(review.delete())
    elif (review.due_at, review.is_timer) != (at, True):
        plan.commit(review.model_copy(update={"due_at": at, "is_timer": True}).save())
        plan.set_timer(review.key, at, known.now)
    return plan


def _plan_rerun(
    known: Known, consumer: Consumer, partition: Partition, run: Run | None, review: Review
) -> Plan:
    plan, head = Plan(), consumer.head
    if not partition.collection.inputs:
        partition.enter_epoch(head.epoch)
    if (
        partition.epoch > head.epoch
        or awaits_rejudging(head, partition)
        or is_being_added_to(known, partition)
    ):
        return plan_another_look(known, run, review)
    facts = fire_anyway(known, plan, consumer, partition, "refresh", [review.delete()])
    plan.logs.append(Log("info", "A stale partition runs again", "partition_refreshed", run_fields(facts)))
    return plan


def plan_another_look(known: Known, run: Run | None, review: Review) -> Plan:
    """Nothing can be decided until events that are on their way, to the partition or from it, are in."""
    plan = Plan()
    plan.commit(review.model_copy(update={"due_at": known.next_check, "is_timer": False}).save())
    if run and run.ended_at and known.now < run.ended_at + EAGER:
        plan.set_timer(review.key, known.now + EAGER_PAUSE, known.now)
    return plan


def plan_freshness(known: Known, consumer: Consumer, as_read: Partition, review: Review) -> Plan:
    """For a partition that is no longer stale, once its marks have been taken off its dependents."""
    plan, partition = Plan(), as_read.model_copy(update={"stale": None})
    deadline = consumer.dag.partition_deadline
    if partition.is_overdue and deadline and deadline.action == "run":
        # The deadline left the partition to a refresh, which has made no run.
        partition.is_overdue, is_due = False, True
    else:
        is_due = is_complete(consumer, partition)
    if is_due:
        partition.due_at = known.next_check
        plan.wake(partition.key)
    plan.commit(partition.save(), review.delete())
    return plan
