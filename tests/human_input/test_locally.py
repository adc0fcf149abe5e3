"""Answers from an input file, from `dag.test()` and from a test."""

import json
from datetime import timedelta

import pytest

from stillair.errors import StillairError
from stillair.local.testing.tester import DagTester
from tests.harness import stillair, stillair_here, write_dag

pytestmark = pytest.mark.long

DAGS = """
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLBranchOperator, HITLEntryOperator

with DAG("release") as dag:
    gate = ApprovalOperator(
        task_id="gate",
        subject="Ship?",
        defaults="Reject",
        response_timeout=timedelta(minutes=5),
        ignore_downstream_trigger_rules=True,
        assigned_users={"id": "ana", "name": "Ana"},
    )
    route = HITLBranchOperator(
        task_id="route",
        subject="?", options=["EU", "us"], options_mapping={"EU": "eu"}
    )
    gate >> route >> [EmptyOperator(task_id="eu", trigger_rule="all_done"), EmptyOperator(task_id="us")]

with DAG("strict"):
    ApprovalOperator(task_id="sure", subject="Sure?", fail_on_reject=True)
    HITLEntryOperator(task_id="form", subject="Rows?", params={"rows": 1})
"""


def test_run_gives_its_answers_and_says_what_still_waits(tmp_path):
    file, script = write_dag(tmp_path, DAGS), tmp_path / "input.json"
    answers = [
        {"task_id": "gate", "chosen_options": ["Approve"]},
        {"dag_id": "release", "task_id": "route", "chosen_options": "EU"},
        {"task_id": "sure", "chosen_options": ["Reject"]},
        {"task_id": "form", "params_input": {"row": 2}},
    ]
    script.write_text(
        json.dumps({"trigger": [{"dag_id": "release"}, {"dag_id": "strict"}], "answers": answers})
    )
    done = stillair_here("run", file, "--input", script, "--json", "-q")
    found = json.loads(done.stdout)
    tasks = {task["task_id"]: task for run in found["runs"] for task in run["tasks"]}

    assert tasks["gate"]["return_value"]["responded_by_user"] == {"id": "ana", "name": "Ana"}
    assert [tasks[name]["state"] for name in ("eu", "us", "form")] == ["success", "skipped", "awaiting_input"]
    assert tasks["sure"]["reason"] == "HITLRejectException: Task sure was rejected by local."
    assert [each["subject"] for each in found["awaiting_input"]] == ["Rows?"] and done.returncode == 1
    refusal, unfinished = found["failures"]
    assert "The params are 'rows'" in refusal and "to answer 'Rows?'" in unfinished


def test_a_test_answers_before_the_timeout_or_lets_it_pass(tmp_path):
    with DagTester(tmp_path) as tester:
        tester.publish(write_dag(tmp_path, DAGS))
        answered, _ = (tester.trigger("release") for _ in range(2))
        tester.advance(timedelta(minutes=4))
        assert [each.task_id for each in tester.awaiting_input("release")] == ["gate"] * 2
        with pytest.raises(StillairError, match="assigned to 'ana'"):
            tester.answer(answered, "gate", "Approve", user="bo")
        assert tester.answer(answered, "gate", "Approve").states["route"] == "awaiting_input"
        tester.advance(timedelta(minutes=2))
        lapsed = next(run for run in tester.runs("release") if run.run_id != answered.run_id)
    assert lapsed.states == {"gate": "success", "route": "skipped", "eu": "skipped", "us": "skipped"}


def test_dag_test_takes_answers(tmp_path):
    main = "\nif __name__ == '__main__':\n    print(dag.test(answers={'gate': 'Approve'}).states)\n"
    done = stillair("python", write_dag(tmp_path, DAGS + main))
    assert "'gate': 'success', 'route': 'awaiting_input'" in done.stdout, done.stderr
    assert "dag.test(answers={'route': 'EU'})" in done.stderr
