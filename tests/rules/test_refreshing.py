"""What a stale partition does next, and that `why` says the same."""

from datetime import timedelta

import pytest

from stillair import DAG, Asset, PartitionedAssetTimetable, task
from stillair.engine.tries import Emission
from stillair.events.assets import AssetSelector
from stillair.operations.partitions import by_hand
from stillair.operations.why import explain
from stillair.records.backfills import latest_run_of
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer
from stillair.records.partitions import Correction, Partition, Staleness, partition_key_of
from stillair.records.staleness import PartitionRef, Review
from stillair.rules.events import refreshing
from stillair.rules.events.refreshing import Move, next_move
from tests.rules.bench import START, Bench, dag
from tests.rules.support import send

QUIET = timedelta(minutes=10)


def stale(corrected_at=None, **fields):
    made = Staleness(since=START, **fields)
    if corrected_at:
        made.note(Correction(asset="a", partition_key="k"), corrected_at)
    return made


@pytest.mark.parametrize(
    ("staleness", "quiet", "is_under_way", "move"),
    [
        (stale(is_asked=True), None, False, Move.BECOME_FRESH),
        (stale(START), None, False, Move.AWAIT_REQUEST),
        (stale(START), None, True, Move.AWAIT_REQUEST),
        (stale(sources=1), None, False, Move.AWAIT_REQUEST),
        (stale(is_rerun=True), QUIET, False, Move.AWAIT_REQUEST),
        (stale(is_rerun=True), None, True, Move.AWAIT_RUN_OR_SOURCES),
        (stale(sources=1), QUIET, False, Move.AWAIT_RUN_OR_SOURCES),
        (stale(START, sources=1, is_asked=True), None, False, Move.AWAIT_RUN_OR_SOURCES),
        (stale(START, is_asked=True), None, True, Move.AWAIT_RUN_OR_SOURCES),
        (stale(START), QUIET, False, Move.AWAIT_QUIET),
        (stale(START - QUIET), QUIET, False, Move.RUN_AGAIN),
        (stale(START, is_asked=True), QUIET, False, Move.RUN_AGAIN),
        (stale(is_rerun=True, is_asked=True), None, False, Move.RUN_AGAIN),
    ],
)
def test_the_next_move(staleness, quiet, is_under_way, move):
    made = dag("d", refresh_seconds=quiet and quiet.total_seconds())
    until = START + QUIET if move is Move.AWAIT_QUIET else None
    assert next_move(made, staleness, is_under_way, START) == (move, until)


def stage(dag_id, source, outlets=(), **options):
    with DAG(dag_id, schedule=PartitionedAssetTimetable(Asset(source), **options)) as made:
        task(task_id="t", outlets=list(map(Asset, outlets)))(lambda: None)()
    return made


def corrected(**options):
    """Partition k of d has run, and its event has come again."""
    bench = Bench(stage("d", "a", **options))
    send(bench, "a", "k")
    bench.finish_all()
    bench.wait(minutes=1)
    send(bench, "a", "k")
    return bench


def partition(bench, dag_id="d"):
    return bench.store.db.get(Partition, partition_key_of(dag_id, "k"))


def as_reviewed(bench):
    consumer = Consumer.of(bench.store, bench.store.db.get(DagHead, dag_key("d")))
    return consumer, partition(bench), latest_run_of(bench.store.db, "d", "k")


def next_steps(bench):
    return [each.code for each in explain(bench.store, "d", partition_key="k").causes[0].causes]


def test_a_partition_runs_again_when_its_quiet_period_ends_and_is_then_fresh():
    bench = corrected(refresh_after=QUIET)
    assert next_steps(bench) == ["quiet_period"]
    bench.wait(minutes=9)
    assert len(bench.runs()) == 1
    bench.wait(minutes=1)
    assert (len(bench.runs()), len(bench.logged("partition_refreshed"))) == (2, 1)
    assert partition(bench).stale.is_rerun
    bench.finish_all()
    assert partition(bench).stale is None


def test_a_review_that_already_waits_for_the_quiet_period_writes_nothing():
    bench = corrected(refresh_after=QUIET)
    review = Review(partition=PartitionRef("d", "k"), due_at=bench.time)
    first = bench.ask(refreshing.plan_refresh, *as_reviewed(bench), review)
    ((write,),) = first.transactions
    assert (write.record.due, review.due) == ((bench.time + QUIET, True), (bench.time, False))
    again = bench.ask(refreshing.plan_refresh, *as_reviewed(bench), write.record)
    assert (again.transactions, again.messages) == ([], [])


@pytest.mark.parametrize(("started_after", "is_over"), [(1, True), (0, False)])
def test_a_cleared_run_settles_only_the_corrections_that_came_before_it(started_after, is_over):
    bench = corrected(refresh_after=QUIET)
    consumer, as_read, run = as_reviewed(bench)
    as_read.stale = stale(run.started_at - timedelta(seconds=started_after))
    assert bench.ask(refreshing.plan_update, consumer, as_read, run).transactions == []
    run.progress.generation = 1
    plan = bench.ask(refreshing.plan_update, consumer, as_read, run)
    assert (plan.partition.stale.is_over, len(plan.transactions)) == (is_over, int(is_over))
    assert as_read.stale.corrections


def test_a_removed_dag_has_nothing_left_to_correct():
    bench = corrected(refresh_after=QUIET)
    consumer, as_read, run = as_reviewed(bench)
    consumer.head.is_retired = True
    assert bench.ask(refreshing.plan_update, consumer, as_read, run).partition.stale.is_over


def test_a_dependent_runs_once_after_its_source():
    bench = Bench(stage("d", "a", "b", refresh_after=QUIET), stage("e", "b", refresh_after=QUIET))
    emissions = [Emission(target=AssetSelector(name="b"))]
    send(bench, "a", "k")
    bench.finish("t", emissions=emissions)
    bench.finish_all()
    send(bench, "a", "k")
    bench.wait(minutes=30)
    assert (partition(bench, "e").stale.sources, len(bench.runs("e"))) == (1, 1)
    bench.finish("t", emissions=emissions)
    bench.wait(minutes=11)
    bench.finish_all()
    assert (partition(bench).stale, partition(bench, "e").stale, len(bench.runs("e"))) == (None, None, 2)


def test_why_asks_for_a_refresh_when_the_run_that_took_the_corrections_is_deleted():
    bench = corrected(refresh_after=QUIET)
    bench.wait(minutes=10)
    bench.finish("t", "failed")
    assert next_steps(bench) == ["run_failed", "refresh_not_asked"]
    bench.store.db.commit(as_reviewed(bench)[2].delete())
    bench.wait(hours=1)
    assert next_steps(bench) == ["refresh_not_asked"]
    by_hand.start_refresh(bench.store, by_hand.plan_refresh(bench.store, "d", ["k"]))
    bench.settle()
    bench.finish_all()
    assert partition(bench).stale is None
