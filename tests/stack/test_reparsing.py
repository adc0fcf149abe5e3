"""DAG files whose tasks depend on a variable."""

import json

import pytest

from stillair.scheduler.reparsing import FILES_AT_ONCE
from tests.harness import states_of, write_dag
from tests.operating import Desk

TABLES = """
for name in Variable.get("regions", default="eu").split():
    with DAG(f"load_{name}"):
        for table in Variable.get("tables").split():
            BashOperator(task_id=table, bash_command="true")
"""


@pytest.fixture
def desk(new_lab):
    desk = Desk(new_lab(expect_errors=True))
    change(desk, tables="orders")
    return desk


def change(desk, **variables):
    for name, value in variables.items():
        assert desk.invoke("variables", "set", name, value).exit_code == 0


def published(desk):
    return {dag["dag_id"]: (dag["version"], dag["state"]) for dag in desk.ask("dags", "list")}


def logged(desk, action):
    return [record for record in desk.lab.logs if record.get("action") == action]


@pytest.mark.long
def test_on_demand_dags_are_changed_added_and_removed(desk):
    desk.publish(TABLES)
    assert desk.ask("dags", "reparse") == {"changes": {}, "errors": [], "is_pending": False}

    change(desk, tables="orders refunds", regions="eu us")
    assert desk.ask("dags", "reparse")["changes"] == {"load_eu": "changed", "load_us": "added"}
    assert states_of(desk.lab.run("load_us")) == {"orders": "success", "refunds": "success"}

    change(desk, regions="us")
    assert desk.ask("dags", "reparse")["changes"] == {"load_eu": "removed"}
    assert published(desk) == {"load_eu": (2, "removed"), "load_us": (1, "active")}

    change(desk, tables="not/an/id")
    failed = desk.invoke("dags", "reparse", "--json")
    (error,) = json.loads(failed.stdout)["errors"]
    assert (failed.exit_code, error["file"]) == (1, "dags.py")
    assert published(desk)["load_us"] == (1, "active")
    assert "Nothing is published from 'other'" in desk.refusal("dags", "reparse", "--source", "other")
    assert {each["action"] for each in desk.lab.errors()} == {"reparse_failed"}


@pytest.mark.long
def test_on_a_schedule_only_the_chosen_files_are_parsed_and_a_rollback_stands(desk):
    lab = desk.lab
    lab.publish(TABLES.replace("load_", "other_"), "other.py")
    lab.publish(TABLES, reparse_minutes=2, reparse_files=["dags.*"])
    change(desk, tables="orders refunds")
    lab.pass_minutes(1)
    before = published(desk)
    assert before["load_eu"] == (1, "active")

    lab.pass_minutes(4)
    assert published(desk) == before | {"load_eu": (2, "active")}

    desk.do("dags", "rollback", "load_eu")
    lab.pass_minutes(3)
    assert [task["task_id"] for task in desk.ask("dags", "show", "load_eu")["tasks"]] == ["orders"]
    assert lab.errors() == []


@pytest.mark.long
def test_a_worker_that_finds_another_graph_says_so(desk):
    change(desk, tables="orders refunds")
    desk.publish(TABLES)
    change(desk, tables="orders returns")
    run = desk.lab.run("load_eu")

    assert states_of(run) == {"orders": "success", "refunds": "failed"}
    assert {each["task_id"] for each in logged(desk, "graph_differs")} == {"orders", "refunds"}
    lines = desk.ask("tasks", "logs", "load_eu", run.run_id, "orders")["lines"]
    assert "gives other tasks or edges than version 1 of load_eu" in lines[0]["text"]
    assert "stillair dags reparse" in run.tasks[1].model_dump_json()

    desk.ask("dags", "reparse")
    assert states_of(desk.lab.run("load_eu")) == {"orders": "success", "returns": "success"}
    assert len(logged(desk, "graph_differs")) == 2


def test_with_no_setting_only_the_files_that_read_the_stack_are_parsed_again(desk):
    lab = desk.lab
    write_dag(lab.folder, TABLES)
    write_dag(lab.folder, 'with DAG("plain", description=str(datetime.now())): pass', "plain.py")
    desk.ask("dags", "publish", lab.folder)
    change(desk, tables="orders refunds")
    lab.pass_minutes(16)

    assert published(desk) == {"load_eu": (2, "active"), "plain": (1, "active")}


def test_a_rollback_to_the_file_that_a_dag_moved_from_stands(desk):
    lab, kept = desk.lab, 'DAG("kept", description=Variable.get("tables"))\nwith DAG("other"): pass'
    lab.publish(TABLES + kept)
    write_dag(lab.folder, TABLES, "new.py")
    lab.publish(kept, reparse_minutes=1)
    desk.do("dags", "rollback", "load_eu")
    lab.pass_minutes(2)

    assert published(desk)["load_eu"] == (3, "active")


@pytest.mark.long
def test_a_file_that_loads_only_later_is_refused_as_at_a_publication(desk):
    old = 'with DAG("old", schedule_interval=Variable.get("when"), start_date=datetime(2026, 1, 1)): pass'
    write_dag(desk.lab.folder, old)
    assert desk.invoke("dags", "publish", desk.lab.folder).exit_code == 1
    change(desk, when="@daily")
    (error,) = json.loads(desk.invoke("dags", "reparse", "--json").stdout)["errors"]

    assert "written_for" in error["message"] and published(desk) == {}


@pytest.mark.long
def test_unchanged_variables_cost_few_parses_and_make_no_version(desk):
    lab = desk.lab
    for number in range(FILES_AT_ONCE + 2):
        moving = 'params={"at": str(datetime.now())}, description=Variable.get("tables")'
        write_dag(lab.folder, f'with DAG("d{number}", {moving}): pass', f"d{number}.py")
    desk.ask("dags", "publish", lab.folder)
    lab.pass_minutes(16)
    assert len(logged(desk, "evaluation_finished")) == FILES_AT_ONCE
    assert set(published(desk).values()) == {(1, "active")}

    change(desk, tables="refunds")
    lab.pass_minutes(31)
    assert set(published(desk).values()) == {(2, "active")}
