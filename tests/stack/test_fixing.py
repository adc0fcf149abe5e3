"""Fix, publish, clear: where the fix changes a DAG's shape, or other runs stand in the way."""

from datetime import UTC, datetime

import pytest

from stillair.operations.runs import backfills
from stillair.operations.stack import pools
from stillair.records.backfills import BackfillOptions
from tests.operating import Desk

OK, SKIPPED = ("success", 1), ("skipped", 0)

TASKS = """
@task
def numbers(): return [1, 2, 3]
@task
def echo(x): return x
@task
def total(values): return sum(values)
@task
def broken(x=None): raise ValueError
"""
LOOKS_BACK = """
with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1), max_active_runs=1, {}):
    @task(depends_on_past=True)
    def t(ds=None):
        assert ds != "2025-01-01" or is_set("fixed")
        note(ds)
    EmptyOperator(task_id="first") >> t()
"""


@pytest.fixture
def desk(lab):
    return Desk(lab)


def fixed_run(desk, before, after):
    desk.publish(f"{TASKS}with DAG('d'):\n    {before}")
    run = desk.lab.run("d")
    desk.publish(f"{TASKS}with DAG('d'):\n    {after}")
    desk.do("tasks", "clear", "d", "--only-failed")
    return desk.lab.show("d", run.run_id)


def republish_meanwhile(desk, old, new):
    """`Desk.publish` would wait for the running task."""
    file = desk.lab.folder / "dags.py"
    file.write_text(file.read_text().replace(old, new))
    desk.ask("dags", "publish", desk.lab.folder)


def test_a_fix_can_map_over_a_result_that_stands(desk):
    run = fixed_run(desk, "broken.override(task_id='echo')(numbers())", "echo.expand(x=numbers())")
    assert [task.return_value for task in run.tasks] == [[1, 2, 3], 1, 2, 3]


def test_a_task_that_a_fix_maps_runs_again(desk):
    run = fixed_run(desk, "broken.override(task_id='total')(echo(5))", "total(echo.expand(x=[5, 6]))")
    assert run.tasks[-1].return_value == 11


def test_a_follower_added_to_a_finished_branch_is_not_chosen(desk):
    branch = "task.branch(lambda: 'x', task_id='b')() >> [EmptyOperator(task_id=each) for each in {!r}]"
    run = fixed_run(desk, f"broken(); {branch.format('xy')}", branch.format("xyz"))
    assert desk.tasks(run) == {"b": OK, "x": OK, "y": SKIPPED, "z": SKIPPED}


@pytest.mark.sweep
@pytest.mark.parametrize("state", ["failed", "skipped"])
def test_marking_a_source_keeps_the_instances_that_have_run(desk, state):
    desk.publish(f"{TASKS}with DAG('d'):\n    total(echo.expand(x=numbers()))")
    run = desk.lab.run("d")
    finished = desk.tasks(run)

    desk.do("tasks", "mark", "d", run.run_id, "numbers", state)
    assert desk.tasks(run) == finished | {"numbers": (state, 1)}
    desk.do("tasks", "mark", "d", run.run_id, "numbers", "success")
    assert desk.tasks(run) == finished


def test_a_running_task_keeps_its_pool_when_a_clear_changes_its_runs_version(desk):
    source = TASKS + "with DAG('d'):\n    broken(); Job(task_id='job', pool={!r})"
    for pool in ("old", "new"):
        pools.set_pool(desk.lab.store, pool, 1)
    desk.publish(source.format("old"))
    run = desk.start("d")
    desk.await_note("start job 1")
    republish_meanwhile(desk, "'old'", "'new'")
    desk.ask("tasks", "clear", "d", "--task", "broken", "--yes")

    assert desk.lab.show("d", run.run_id).version == 2
    assert [pools.get_pool(desk.lab.store, pool).used for pool in ("old", "new")] == [1, 0]
    desk.set("go")
    desk.lab.settle()
    assert desk.busy_gates() == set()


@pytest.mark.long
def test_a_raised_limit_applies_to_runs_that_wait(desk):
    desk.publish("with DAG('d'): Job(task_id='job', max_active_tis_per_dag=1)")
    desk.start("d"), desk.start("d")
    desk.await_note("start job 1")
    republish_meanwhile(desk, "per_dag=1", "per_dag=3")

    desk.await_note("start job 1", times=2)
    desk.set("go")
    desk.lab.settle()
    assert [run.state for run in desk.lab.runs()] == ["success"] * 2


def test_a_run_gives_its_slot_to_the_cleared_run_that_it_depends_on(desk):
    desk.publish(LOOKS_BACK.format("catchup=True, end_date=datetime(2025, 1, 3)"))
    desk.set("fixed")
    desk.ask("tasks", "clear", "d", "--only-failed", "--yes")
    desk.lab.settle()

    assert desk.journal() == ["2025-01-01", "2025-01-02", "2025-01-03"]
    assert [desk.tasks(run)["first"] for run in desk.lab.runs()] == [OK] * 3
    assert desk.busy_gates("runs:d") == set()


def test_a_backfill_whose_failed_run_is_put_right_ends_well(desk):
    store = desk.lab.store
    desk.publish(LOOKS_BACK.format("end_date=datetime(2025, 1, 3)"))
    plan = backfills.plan_backfill(store, "d", "2025-01-01", "2025-01-02", BackfillOptions(), {})
    number = backfills.start_backfill(store, plan).id
    desk.lab.stack.wait_until_idle()
    assert backfills.show_backfill(store, number).failed == 1

    desk.set("fixed")
    desk.do("tasks", "clear", "d", "--only-failed")

    view = backfills.show_backfill(store, number)
    assert (view.state, view.succeeded, view.failed) == ("success", 2, 0)


def test_durations_that_mean_never_jam_nothing(desk):
    desk.publish(
        """
        with DAG("d", dagrun_timeout=timedelta.max):
            PythonSensor(task_id="patient", python_callable=lambda: True, timeout=float("inf"))
            BashOperator(task_id="later", bash_command="false", retries=1, retry_delay=timedelta.max)
        """
    )
    run = desk.start("d")
    desk.lab.stack.wait_until_idle()

    assert desk.tasks(run) == {"patient": OK, "later": ("up_for_retry", 1)}


def test_a_bulk_clear_names_each_tasks_dag_and_a_log_is_found_by_date(desk):
    desk.publish(
        "for name in ('d1', 'd2'):\n    with DAG(name): BashOperator(task_id='t', bash_command='echo hi')"
    )
    for dag_id in ("d1", "d2"):
        desk.lab.run(dag_id, datetime(2025, 1, 1, tzinfo=UTC))

    assert desk.invoke("tasks", "clear", "^d", "--dag-regex", "--dry-run").output.count("d2 ") == 2
    assert "hi" in desk.invoke("tasks", "logs", "d1", "2025-01-01", "t").stdout
