"""Clearing and marking, from the command to the tasks that run again."""

import pytest

from stillair.operations.runs.selecting import RunFilter, select_heads, select_runs
from stillair.records.keys import Kind
from tests.operating import Desk

OK, TWICE = ("success", 1), ("success", 2)
SKIPPED, BLOCKED = ("skipped", 0), ("upstream_failed", 0)

CHAIN = """
with DAG("d"):
    @task
    def extract():
        return 20

    @task
    def transform(rows):
        return {body}

    @task
    def load(rows):
        return rows

    loaded = load(transform(extract()))
    {more}
"""
BROKEN, FIXED = CHAIN.format(body="rows / 0", more=""), CHAIN.format(body="rows + 1", more="")

GROUPED = """
with DAG("d"):
    @task
    def source():
        return [1, 2] if is_set("fewer") else [1, 2, 3]

    @task
    def first(n):
        assert n != 2 or is_set("fixed")
        return n

    @task
    def second(n):
        return n * 10

    @task_group
    def each(n):
        return second(first(n))

    @task
    def total(values):
        return sum(values)

    total(each.expand(n=source()))
"""

TORN_DOWN = """
with DAG("d", on_failure_callback=lambda context: note("dag failed")):
    up = PythonOperator(task_id="up", python_callable=lambda: note("up"))
    down = {down}
    up >> Job(task_id="work") >> EmptyOperator(task_id="after") >> down.as_teardown(setups=up)
"""
QUICK_TEARDOWN = TORN_DOWN.format(down='PythonOperator(task_id="down", python_callable=lambda: note("down"))')


@pytest.fixture
def desk(lab):
    desk = Desk(lab)
    yield desk
    desk.set("go")


def test_fix_publish_clear_runs_the_fix(lab, desk):
    desk.publish(BROKEN)
    run = lab.run("d")
    desk.publish(FIXED)

    desk.do("tasks", "clear", "d", "--only-failed", "--original-version")
    assert desk.tasks(run) == {"extract": OK, "transform": ("failed", 2), "load": BLOCKED}

    (plan,) = desk.do("tasks", "clear", "d", "--only-failed")["runs"]
    assert (plan["version"], plan["new_version"], plan["is_pending"]) == (1, 2, False)
    assert desk.tasks(run) == {"extract": OK, "transform": ("success", 3), "load": OK}
    run = lab.show("d", run.run_id)
    assert (run.state, run.version, run.tasks[-1].return_value) == ("success", 2, 21)
    assert [each.state for each in run.tasks[1].tries] == ["failed", "failed", "success"]
    assert desk.do("tasks", "clear", "d", "--only-failed")["runs"] == []


@pytest.mark.long
def test_a_clear_gains_and_loses_tasks_and_finds_relatives_in_the_new_version(lab, desk):
    desk.publish(
        CHAIN.format(body="rows", more='loaded >> BashOperator(task_id="old", bash_command="false")')
    )
    first, second = lab.run("d"), lab.run("d")
    desk.publish(FIXED)
    (plan,) = desk.do("tasks", "clear", "d", "--run-id", first.run_id, "--only-failed")["runs"]
    assert plan["removed_tasks"] == ["old"]
    assert (desk.state(first), desk.tasks(first)) == ("success", {"extract": OK, "transform": OK, "load": OK})

    desk.publish(CHAIN.format(body="rows", more='loaded >> BashOperator(task_id="new", bash_command="true")'))
    command = ("tasks", "clear", "d", "--run-id", second.run_id, "--task", "load", "--downstream")
    assert desk.would_touch(*command, "--original-version") == {"load", "old"}
    (plan,) = desk.do(*command)["runs"]
    assert (plan["added_tasks"], plan["removed_tasks"]) == (["new"], ["old"])
    assert desk.tasks(second) == {"extract": OK, "transform": OK, "load": TWICE, "new": OK}
    assert desk.state(second) == "success"


@pytest.mark.long
def test_a_running_task_is_killed_before_its_next_try_and_a_failed_one_frees_its_slot(lab, desk):
    desk.ask("pools", "set", "one", 1)
    desk.publish("""
        with DAG("d"):
            Job(task_id="job", pool="one", retries=3, retry_delay=0) >> EmptyOperator(task_id="end")
        with DAG("other"):
            Job(task_id="waiter", pool="one")
    """)
    run = desk.start("d")
    desk.await_note("start job 1")
    assert desk.ask("tasks", "clear", "d", "--only-running", "--yes", "--wait", 0)["runs"][0]["is_pending"]
    desk.await_note("start job 2")

    other = desk.start("other")
    desk.ask("tasks", "mark", "d", run.run_id, "job", "failed", "--yes")
    desk.await_note("start waiter 1")
    desk.set("go")
    lab.settle()
    assert desk.journal() == ["start job 1", "kill job", "start job 2", "kill job", "start waiter 1"]
    assert desk.tasks(run) == {"job": ("failed", 2), "end": BLOCKED}
    assert (desk.state(run), desk.state(other), desk.busy_gates("runs:d")) == ("failed", "success", set())


def test_a_clear_takes_back_a_queued_try(new_lab):
    desk = Desk(new_lab(workers=1))
    desk.publish("""
        with DAG("d"):
            Job(task_id="a", priority_weight=9)
        with DAG("e"):
            Job(task_id="b")
    """)
    desk.start("d")
    desk.await_note("start a 1")
    run = desk.start("e")
    while desk.tasks(run)["b"][0] != "queued":
        desk.lab.stack.wait_until_idle(0.05)
    desk.ask("tasks", "clear", "e", "--yes")
    desk.set("go")
    desk.lab.settle()
    assert (desk.journal(), desk.tasks(run)) == (["start a 1", "start b 1"], {"b": OK})


def test_waits_and_retries_start_afresh(lab, desk):
    desk.publish("""
        with DAG("d"):
            @task(retries=1, retry_delay=timedelta(hours=1))
            def flaky():
                raise ValueError

            @task.sensor(mode="reschedule", poke_interval=3600)
            def sense():
                return is_set("there")

            flaky(), sense()
    """)
    run = desk.start("d")
    lab.stack.wait_until_idle()
    assert desk.tasks(run) == {"flaky": ("up_for_retry", 1), "sense": ("up_for_reschedule", 1)}
    desk.set("there")
    desk.ask("runs", "clear", "d", "--yes")
    lab.stack.wait_until_idle()
    assert desk.tasks(run) == {"flaky": ("up_for_retry", 2), "sense": TWICE}
    lab.settle()
    assert desk.tasks(run)["flaky"] == ("failed", 3)


@pytest.mark.long
def test_in_a_mapped_group_relatives_are_those_of_the_same_index(lab, desk):
    desk.publish(GROUPED)
    run = lab.run("d")
    one = ("tasks", "clear", "d", "--map-index", 1, "--task")
    assert desk.would_touch(*one, "each.second", "-u") == {"source", "each.first[1]", "each.second[1]"}
    assert desk.would_touch(*one, "each") == {"each.first[1]", "each.second[1]"}
    assert desk.would_touch("tasks", "clear", "d", "-f") == {"each.first[1]", "each.second[1]", "total"}
    assert (
        desk.ask("tasks", "clear", "d", "--map-index", 7, "--task", "each", "-d", "--dry-run")["runs"] == []
    )

    desk.set("fixed")
    desk.do(*one, "each.first", "--downstream")
    assert {name for name, now in desk.tasks(run).items() if now != OK} == {"each.first[1]"}
    assert lab.results("d") == [(None, 60)]

    desk.set("fewer")
    desk.do("tasks", "clear", "d", "-t", "^sou", "-d")
    assert lab.results("d") == [(None, 30)]
    assert len(desk.tasks(run)) == 6


def test_one_mapped_instance_is_cleared_or_marked_alone(lab, desk):
    desk.publish("""
        with DAG("d"):
            @task
            def each(n):
                return 6 // n

            @task
            def total(values):
                return sum(values)

            total(each.expand(n=[1, 0, 2]))
    """)
    run = lab.run("d")
    desk.do("tasks", "clear", "d", "--task", "each", "--map-index", 2)
    assert desk.tasks(run) == {"each[0]": OK, "each[1]": ("failed", 1), "each[2]": TWICE, "total": BLOCKED}
    mark = ("tasks", "mark", "d", run.run_id, "each", "success", "--map-index")
    assert "no instance 3" in desk.refusal(*mark, 3)
    desk.do(*mark, 1)
    assert (desk.state(run), lab.results("d")) == ("success", [(None, 9)])


def test_a_skipped_task_stays_skipped_until_its_branch_chooses_again(lab, desk):
    desk.publish("""
        with DAG("d"):
            @task.branch
            def choose():
                return "right" if is_set("turn") else "left"

            sides = [BashOperator(task_id=side, bash_command="true") for side in ("left", "right")]
            choose() >> sides >> EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    """)
    run = lab.run("d")
    desk.set("turn")
    desk.do("tasks", "clear", "d", "--task", "right")
    assert desk.tasks(run) == {"choose": OK, "left": OK, "right": SKIPPED, "join": OK}
    desk.do("tasks", "clear", "d", "--task", "choose", "--downstream")
    assert desk.tasks(run) == {"choose": TWICE, "left": ("skipped", 1), "right": OK, "join": TWICE}


def test_setups_and_teardowns_are_cleared_with_their_work(lab, desk):
    desk.set("go")
    desk.publish(QUICK_TEARDOWN)
    lab.run("d")
    desk.do("tasks", "clear", "d", "--task", "work")
    assert desk.journal() == ["up", "start work 1", "down", "up", "start work 2", "down"]


def test_a_clear_leaves_the_runs_other_tasks_running(lab, desk):
    desk.publish("""
        with DAG("d"):
            PythonOperator(task_id="quick", python_callable=lambda ti: note("quick", ti.try_number))
            Job(task_id="slow")
    """)
    run = desk.start("d")
    desk.await_note("quick 1")
    desk.await_note("start slow 1")
    desk.ask("tasks", "clear", "d", "--task", "quick", "--yes")
    desk.await_note("quick 2")
    desk.set("go")
    lab.settle()
    assert (desk.state(run), desk.tasks(run)) == ("success", {"quick": TWICE, "slow": OK})


@pytest.mark.long
def test_a_cleared_producer_emits_again_and_a_marked_one_does_not(lab, desk):
    desk.publish("""
        with DAG("producer"):
            BashOperator(task_id="write", bash_command="true", outlets=[Asset("a")])
        with DAG("consumer", schedule=Asset("a")):
            @task
            def read(triggering_asset_events):
                return sum(len(events) for events in triggering_asset_events.values())

            read()
    """)
    run = lab.run("producer")
    desk.do("runs", "clear", "producer")
    for state in ("failed", "success"):
        desk.do("tasks", "mark", "producer", run.run_id, "write", state)
        assert desk.state(run) == state
    desk.do("runs", "clear", "consumer")
    assert [(each.tasks[0].try_number, each.tasks[0].return_value) for each in lab.runs("consumer")] == [
        (2, 1)
    ] * 2


@pytest.mark.long
def test_cleared_runs_wait_for_unpausing_and_keep_to_max_active_runs(lab, desk):
    desk.publish("""
        with DAG("d", max_active_runs=1):
            @task
            def work():
                note("in"), time.sleep(0.1), note("out")

            work()
    """)
    runs = [lab.run("d") for _ in range(3)]
    desk.ask("dags", "pause", "d")
    assert "d is paused" in desk.invoke("runs", "clear", "d", "--yes").stderr
    lab.stack.wait_until_idle()
    assert ([desk.state(run) for run in runs], len(desk.journal())) == (["queued"] * 3, 6)
    desk.ask("runs", "mark", "d", runs[2].run_id, "failed", "--yes")
    desk.ask("dags", "unpause", "d")
    lab.settle()
    assert [desk.state(run) for run in runs] == ["success", "success", "failed"]
    assert (desk.journal(), desk.busy_gates("runs:d")) == (["in", "out"] * 5, set())


@pytest.mark.long
def test_runs_are_chosen_by_pattern_state_and_time_in_each_dags_zone(lab, desk, monkeypatch):
    desk.publish("""
        from zoneinfo import ZoneInfo
        for dag_id, zone in (("sales_utc", "UTC"), ("sales_tokyo", "Asia/Tokyo")):
            with DAG(dag_id, start_date=datetime(2020, 1, 1, tzinfo=ZoneInfo(zone))):
                EmptyOperator(task_id="t")
        daily = PartitionedAssetTimetable(assets=Asset("a"), default_partition_mapper=StartOfDayMapper())
        with DAG("daily", schedule=daily):
            EmptyOperator(task_id="t")
    """)
    for dag_id in ("sales_utc", "sales_tokyo"):
        for run_id, time in (
            ("early", "2023-02-28T16:00Z"),
            ("noon", "2023-03-01T12:00Z"),
            ("late", "2023-03-01T23:00Z"),
        ):
            desk.ask("dags", "trigger", dag_id, "-r", run_id, "-l", time)
    desk.ask("dags", "trigger", "sales_utc", "-r", "undated")
    lab.send("a", "2023-03-01T05:00:00", "2023-03-02T05:00:00")
    desk.do("runs", "mark", "sales_utc", "2023-03-01T12:00", "failed")

    def chosen(*arguments):
        return [
            f"{run['dag_id']} {run['run_id']}"
            for run in desk.ask("runs", "clear", *arguments, "--dry-run")["runs"]
        ]

    day = ("-s", "2023-03-01", "-e", "2023-03-01")
    assert chosen("-R", "^sales", *day) == [
        "sales_tokyo early",
        "sales_tokyo noon",
        "sales_utc noon",
        "sales_utc late",
    ]
    assert chosen("-R", ".", "--state", "failed") == ["sales_utc noon"]
    assert (
        chosen("-R", ".", "--run-id", "undated")
        == chosen("sales_utc", "-s", "2023-03-02")
        == ["sales_utc undated"]
    )
    assert (
        chosen("daily", *day)
        == chosen("daily", "--partition-key", "2023-03-01")
        == [f"daily {lab.runs('daily')[0].run_id}"]
    )

    kinds, items = [], lab.store.db.items
    monkeypatch.setattr(lab.store.db, "items", lambda kind, *rest: kinds.append(kind) or items(kind, *rest))
    wanted = RunFilter("sales_utc", end="2023-02-28")
    assert [
        run.facts.run_id for run in select_runs(lab.store, select_heads(lab.store, wanted)[0], wanted)
    ] == ["early"]
    assert Kind.DATE in kinds
    assert Kind.RUN not in kinds


def test_marking_a_task_lets_the_run_go_on(lab, desk):
    desk.publish(BROKEN)
    first, second, third = lab.run("d"), lab.run("d"), lab.run("d")
    desk.do("tasks", "mark", "d", first.run_id, "transform", "success")
    assert (desk.state(first), desk.tasks(first)) == ("success", {"extract": OK, "transform": OK, "load": OK})
    assert desk.do("tasks", "mark", "d", first.run_id, "transform", "success")["runs"] == []

    desk.do("tasks", "mark", "d", second.run_id, "transform", "skipped")
    assert desk.tasks(second) == {"extract": OK, "transform": ("skipped", 1), "load": SKIPPED}

    desk.do("tasks", "mark", "d", third.run_id, "transform", "success", "--downstream")
    assert (desk.state(third), desk.tasks(third)["load"]) == ("success", ("success", 0))
    desk.do("tasks", "mark", "d", third.run_id, "load", "failed", "--upstream")
    assert {state for state, _ in desk.tasks(third).values()} == {desk.state(third)} == {"failed"}


@pytest.mark.long
@pytest.mark.sweep
@pytest.mark.parametrize("state", ["success", "failed"])
def test_marking_a_run_stops_its_work_and_lets_teardowns_run(lab, desk, state):
    desk.publish(QUICK_TEARDOWN)
    run = desk.start("d")
    desk.await_note("start work 1")
    assert desk.would_touch("runs", "mark", "d", run.run_id, state) == {"work", "after"}
    desk.do("runs", "mark", "d", run.run_id, state)
    assert desk.journal() == ["up", "start work 1", "kill work", "down"]
    assert desk.tasks(run) == {"up": OK, "work": (state, 1), "after": SKIPPED, "down": OK}
    assert (desk.state(run), desk.busy_gates("runs:d")) == (state, set())


@pytest.mark.long
def test_a_second_mark_stops_a_teardown(desk):
    desk.publish(TORN_DOWN.format(down='Job(task_id="down")'))
    run = desk.start("d")
    desk.await_note("start work 1")
    desk.ask("runs", "mark", "d", run.run_id, "failed", "--yes")
    desk.await_note("start down 1")
    desk.do("runs", "mark", "d", run.run_id, "failed")
    assert (desk.state(run), desk.journal()[-1], desk.busy_gates("runs:d")) == ("failed", "kill down", set())


@pytest.mark.long
def test_nothing_changes_without_a_yes_or_on_bad_input(lab, desk):
    desk.publish(BROKEN)
    desk.publish(BROKEN + "# Again.")
    run = lab.run("d")
    for command in (
        ("tasks", "clear", "d"),
        ("runs", "clear", "d"),
        ("tasks", "mark", "d", run.run_id, "load", "success"),
        ("runs", "mark", "d", run.run_id, "success"),
        ("dags", "rollback", "d"),
        ("dags", "delete", "d"),
    ):
        assert desk.invoke(*command).exit_code == desk.invoke(*command, answer="n\n").exit_code == 1
        assert desk.invoke(*command, "--json").stdout.strip() == ""
        assert "Would" in desk.invoke(*command, "--dry-run", "--yes").stdout
    for message, *arguments in (
        ("not a regular expression", "d", "-t", "lo(ad"),
        ("not a regular expression", "*", "-R"),
        ("No DAG id matches", "x", "-R"),
        ("No task id matches", "d", "-t", "x$"),
        ("Did you mean 'load'", "d", "--task", "lod"),
        ("is empty", "d", "--run-id", ""),
        ("has no run 'nope'", "d", "--run-id", "nope"),
        ("mapped task", "d", "--task", "load", "--map-index", 0),
        ("is after the end", "d", "-s", "2026-02-02", "-e", "2026-02-01"),
    ):
        assert message in desk.refusal("tasks", "clear", *arguments, "--yes")
    lab.settle()
    assert (lab.runs(), len(desk.ask("dags", "versions", "d"))) == ([run], 2)

    shown = desk.invoke("tasks", "clear", "d", "-f", answer="y\n")
    assert "transform" in shown.stdout
    assert shown.stdout.endswith("Cleared 2 task instances in 1 run.\n")
