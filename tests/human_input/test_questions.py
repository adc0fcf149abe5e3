"""Who may answer, and what a task may ask. None of this needs a stack."""

from contextvars import copy_context
from datetime import timedelta
from types import SimpleNamespace

import pytest

from stillair import DAG, Param
from stillair.engine.human_input import InputQuestion, User
from stillair.errors import DefinitionError, StillairError
from stillair.sdk.connections import secrets
from stillair.sdk.execution.context import as_current
from stillair.sdk.human_input import from_code, requests
from stillair.sdk.human_input.operators import (
    ApprovalOperator,
    HITLBranchOperator,
    HITLEntryOperator,
    HITLOperator,
)

IAM, STS = "arn:aws:iam::123456789012:", "arn:aws:sts::123456789012:assumed-role/"


@pytest.mark.parametrize(
    ("assigned", "caller", "may"),
    [
        ("ana", f"{IAM}user/staff/ana", True),
        ("staff", f"{IAM}user/staff/ana", False),
        ("ana@example.com", f"{STS}AWSReservedSSO_Data_0123/ana@example.com", True),
        ("ana", f"{STS}operators/ana", False),
        ("ana", "arn:aws:sts::123456789012:federated-user/ana", False),
        ("operators", f"{STS}operators/bo", True),
        (f"{IAM}role/teams/operators", f"{STS}operators/bo", True),
        ("arn:aws:iam::999999999999:role/operators", f"{STS}operators/bo", False),
        (f"{STS}operators/bo", f"{STS}operators/bo", True),
        (f"{STS}operators/bo", f"{STS}operators/cy", False),
    ],
)
def test_an_assigned_user_is_matched_only_by_what_aws_vouches_for(assigned, caller, may):
    question = InputQuestion(subject="?", options=["a"], assigned_users=[User(id=assigned, name="ana")])
    assert question.is_open_to(User.signed_by(caller)) is may


@pytest.mark.parametrize(
    ("operator", "arguments", "cause"),
    [
        (HITLOperator, {"options": []}, "at least one option"),
        (HITLOperator, {"options": ["a"], "defaults": "b"}, "'b' is not among the options 'a'"),
        (HITLOperator, {"options": ["a", "b"], "defaults": ["a", "b"]}, "multiple=True"),
        (HITLEntryOperator, {"params": {"_options": 1}}, "Rename it"),
        (ApprovalOperator, {"options": ["a"]}, "takes no options"),
        (HITLBranchOperator, {"options": ["a"], "options_mapping": {"b": "c"}}, "not among the options"),
        (HITLBranchOperator, {"options": ["a"], "options_mapping": {"a": 1}}, "Give a task id"),
    ],
)
def test_a_request_that_could_not_be_answered_does_not_load(operator, arguments, cause):
    with pytest.raises(DefinitionError, match=cause):
        operator(task_id="t", subject="?", **arguments)


def test_a_form_has_the_tasks_own_params_and_a_link_fills_it_in():
    hour = timedelta(hours=1)
    with DAG("d", params={"both": 1, "its": 2}, default_args={"execution_timeout": hour}):
        task = HITLEntryOperator(task_id="t", subject="?", params={"both": Param(3, type="integer")})
    assert task.serialized_params == {
        "both": {"value": 3, "description": None, "schema": {"type": "integer"}, "source": "task"}
    }
    assert (task.response_timeout, task.execution_timeout, task.defaults) == (hour, None, ["OK"])
    ti = SimpleNamespace(dag_id="d", run_id="a/b", task_id="t", map_index=2)
    link = task.generate_link_to_ui(
        task_instance=ti, base_url="https://a", options="OK", params_input={"both": 4}
    )
    assert (
        link
        == "https://a/dags/d/runs/a%2Fb/tasks/t/required_actions?_options=%5B%27OK%27%5D&both=4&map_index=2"
    )
    with pytest.raises(ValueError, match="'its' is not among the task's: 'both'"):
        task.generate_link_to_ui(task_instance=ti, base_url="https://a", params_input={"its": 4})


def test_task_code_asks_only_for_itself_with_no_secrets_and_cannot_answer(monkeypatch):
    asked = []
    monkeypatch.setattr(secrets.installed, "reported", {"hunter22"})
    services, request = SimpleNamespace(ask_for_input=asked.append), SimpleNamespace(conf={})
    with as_current({"ti": SimpleNamespace(id="own", services=services, request=request)}):
        requests.upsert_hitl_detail("own", ["a"], "Use hunter22?", "It is hunter22.")
        with pytest.raises(StillairError, match="only its own request"):
            requests.upsert_hitl_detail("other", ["a"], "?")
        with pytest.raises(DefinitionError, match=r"options\.0: Input should be a valid string"):
            requests.upsert_hitl_detail("own", [1], "?")
        with pytest.raises(StillairError, match="cannot answer"):
            requests.update_hitl_detail_response("own", ["a"], {})
    assert [(each.subject, each.body) for each in asked] == [("Use ***?", "It is ***.")]


@pytest.mark.parametrize(
    ("subjects", "cause"), [(["Then"], "give request_input"), ([], "did not ask"), (["Now"] * 2, "own key")]
)
def test_code_that_would_ask_for_ever_or_drop_its_answer_fails(subjects, cause):
    def execute(context):
        return [from_code.request_input(subject=each, options=["a"]) for each in subjects]

    context = {"ti": SimpleNamespace(task=SimpleNamespace(execute=execute))}
    with pytest.raises((RuntimeError, ValueError), match=cause):
        copy_context().run(from_code.run_again, context, {"chosen_options": ["a"]}, "Now", [])
