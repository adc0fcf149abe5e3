"""Tasks that ask, on one stack, answered through the API and the command."""

import json
from datetime import timedelta

import pytest

from stillair.actions.runs import amend
from stillair.engine.human_input import InputAnswer, User
from stillair.engine.states import TaskState
from stillair.local.answering import People
from stillair.local.settle import Settler
from stillair.operations.dags.state import set_paused
from stillair.operations.runs import human_input
from stillair.records.jobs import WAITING_REQUESTS
from stillair.records.runs import CLEAR_ALL, Amendment, Run, run_key
from stillair.store.database import LostRaceError
from stillair.store.human_input import answer_if_first, listed_requests
from stillair.store.queues import Queues
from tests.api.support import USER, Client, shared_lab
from tests.harness import states_of, stillair_here, tasks_of

DAGS = """
import pathlib
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLEntryOperator, HITLOperator
from airflow.providers.standard.operators.hitl import HITLTrigger, request_input
from airflow.sdk.execution_time.hitl import upsert_hitl_detail

HOUR = timedelta(hours=1)

class Telling(BaseNotifier):
    def notify(self, context):
        link = HITLOperator.generate_link_to_ui_from_context(context=context, base_url="https://a.example/x")
        context["ti"].xcom_push("told", [*(context["ti"].xcom_pull(key="told") or []), link])

with DAG("release", params={"version": "4.2"}):
    gate = ApprovalOperator(task_id="gate", subject="Ship {{ params.version }}?", notifiers=Telling())
    @task
    def ship(answer):
        return [answer["chosen_options"], answer["responded_by_user"]["name"], sorted(answer)]
    ship(gate.output) >> EmptyOperator(task_id="tidy", trigger_rule="all_done")

with DAG("form", params={"of_the_dag": 1}):
    HITLEntryOperator.partial(
        task_id="each",
        params={"rows": Param(1, type="integer"), "tag": "a", "api_key": Param(type="string")},
        assigned_users=[{"id": "operators", "name": "Operators"}, {"id": "ana", "name": "Ana"}],
    ).expand(subject=["first", "second"])

with DAG("hurried"):
    HITLOperator(task_id="lapses", subject="?", options=["a", "b"], defaults="b", execution_timeout=HOUR)
    HITLEntryOperator(task_id="filled", subject="?", params={"rows": 1, "tag": "a"}, response_timeout=HOUR)
    HITLOperator(
        task_id="fails", subject="?", options=["a"], response_timeout=HOUR, retries=1, retry_delay=HOUR
    )

with DAG("limited", dagrun_timeout=HOUR):
    ApprovalOperator(task_id="gate", subject="?")

with DAG("eager"):
    @task
    def twice(params):
        def wait_to_be_answered(context):
            import time
            while not pathlib.Path(params["flag"]).exists():
                time.sleep(0.02)
        first = request_input(subject="First", options=["a", "b"], notifiers=[wait_to_be_answered])
        second = request_input(subject="Second", options=["c", "d"], multiple=True)
        return first["chosen_options"] + second["chosen_options"]
    twice()

with DAG("discreet", params={"db_password": "of-the-dag"}):
    @task
    def ask(params):
        from airflow.sdk.log import mask_secret
        mask_secret("hunter22")
        return request_input(
            subject=f"Use {params['db_password']} and {params['token']}?\\x1b[2J",
            body="At pg://ana:in-a-uri@db\\x1b]0;x\\x07, see https://a.example/x?token=signed",
            options=["go\\x9b"],
            params={
                "login": Param("ana/hunter22", "Not hunter22\\r"),
                "api_key": Param("kept-key", minLength=8),
            },
        )["params_input"]
    ask()

with DAG("older"):
    class Own(BaseOperator):
        def execute(self, context):
            ti_id = context["ti"].id
            upsert_hitl_detail(ti_id=ti_id, options=["go"], subject="?")
            trigger = HITLTrigger(ti_id=ti_id, options=["go"], params={}, timeout_datetime=None)
            self.defer(trigger=trigger, method_name="go_on", kwargs={"kept": 7})
        def go_on(self, context, event, kept):
            return [kept, event["chosen_options"], event["timedout"]]
    Own(task_id="own")
    EmptyOperator(task_id="other")
"""
APPROVE = {"chosen_options": ["Approve"]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield lab
        assert lab.errors() == []


def settle(lab):
    Settler(lab.stack, lab.store, People(until=lab.stack.clock.now())).settle()


def start(lab, dag_id):
    run_id = lab.trigger(dag_id)
    settle(lab)
    return run_id


def detail(dag_id, run_id, task_id, index=-1):
    return f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/{index}/hitlDetails"


def command(lab, *words, status=0):
    done = stillair_here(*words, env=lab.stack.environment)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in words and not status else done.stdout + done.stderr


def test_an_approval_waits_at_no_cost_and_the_first_answer_stands(lab):
    api, run_id = Client(lab), start(lab, "release")
    path, run = detail("release", run_id, "gate"), lab.store.db.get(Run, run_key("release", run_id))
    assert run.due is None and list(run.holds) == [run.gate]
    assert states_of(lab.show("release", run_id)) == {"gate": "awaiting_input", "ship": None, "tidy": None}
    asked = api.get(path)
    assert (asked["subject"], asked["params"], asked["response_received"]) == ("Ship 4.2?", {}, False)
    for listing in ("hitlDetails", "taskInstances"):
        found = api.get(f"/api/v2/dags/release/dagRuns/~/{listing}", state="awaiting_input")
        assert found["total_entries"] == 1
    names = {"dag_id": "release", "run_id": run_id}
    shown = api.get("/api/stillair/v1/console/task", **names, task_id="gate")
    assert shown["state"] == shown["tries"][0]["state"] == asked["task_instance"]["state"] == "awaiting_input"
    assert shown["tries"][0]["ended_at"] is None
    why = command(lab, "why", "release", run_id, "gate", "--json")
    assert (why["state"], why["causes"][0]["code"]) == ("awaiting_input", "awaits_input")
    assert why["causes"][0]["commands"][1]["arguments"][1:] == [
        *("hitl", "answer", "release", run_id, "gate", "Approve")
    ]

    wrong = api.call("PATCH", path, {"chosen_options": ["Yes"]})
    assert wrong.status == 400 and "Choose from 'Approve', 'Reject'" in wrong.text
    assert api.call("PATCH", path, {"chosen_options": ["Approve", "Reject"]}).status == 400
    assert api.ok("PATCH", path, APPROVE)["responded_by"] == {"id": USER, "name": "session"}
    second = api.call("PATCH", path, {"chosen_options": ["Reject"]})
    assert second.status == 409 and f"answered by {USER}" in second.text
    lab.stack.wait_until_idle()

    done = tasks_of(lab.show("release", run_id))
    keys = ["chosen_options", "params_input", "responded_at", "responded_by_user"]
    assert done["ship"].return_value == [["Approve"], "session", keys] and done["gate"].try_number == 1
    told = api.get(f"/api/v2/dags/release/dagRuns/{run_id}/taskInstances/gate/xcomEntries/told")["value"]
    assert told == [f"https://a.example/dags/release/runs/{run_id}/tasks/gate/required_actions?map_index=-1"]
    logged = api.get("/api/v2/eventLogs", **names, event="update_hitl_detail")["event_logs"]
    assert len(logged) == 4 and {each["owner"] for each in logged} == {USER}
    assert [key for key in listed_requests(lab.store, WAITING_REQUESTS) if run_id in key.owner] == []


def test_a_clear_asks_again_and_a_mark_or_a_deletion_withdraws(lab):
    api, run_id = Client(lab), start(lab, "release")
    path, run = detail("release", run_id, "gate"), f"/api/v2/dags/release/dagRuns/{run_id}"
    command(lab, "hitl", "answer", "release", run_id, "gate", "Reject")
    settle(lab)
    assert states_of(lab.show("release", run_id)) == {"gate": "success", "ship": "skipped", "tidy": "success"}

    for _ in range(2):
        with lab.stack.paused():
            amend(lab.store, run_key("release", run_id), Amendment(others=CLEAR_ALL))
            assert api.call("PATCH", path, APPROVE).status == 409
        settle(lab)
    tries = [api.get(f"{path}/tries/{number}") for number in (1, 2, 3)]
    assert [(each["chosen_options"], each["task_instance"]["state"]) for each in tries] == [
        (["Reject"], "success"),
        (None, None),
        (None, "awaiting_input"),
    ]
    assert api.call("GET", f"{path}/tries/4").status == 404

    command(lab, "tasks", "mark", "release", run_id, "gate", "failed", "--yes")
    settle(lab)
    assert "withdrawn" in command(lab, "hitl", "answer", "release", run_id, "gate", "Approve", status=2)
    assert command(lab, "hitl", "list", "release", "--json") == []
    api.ok("DELETE", run, status=204)
    assert api.get(f"/api/v2/dags/~/dagRuns/{run_id}/hitlDetails")["total_entries"] == 0


@pytest.mark.long
def test_a_form_is_checked_and_only_those_assigned_fill_it_in(lab):
    api, run_id = Client(lab), start(lab, "form")
    answer = "hitl", "answer", "form", run_id, "each", "--map-index", 0
    waiting = command(lab, "hitl", "list", "form", "--json")
    assert sorted((each["subject"], *each["params"]) for each in waiting) == [
        (subject, "rows", "tag", "api_key") for subject in ("first", "second")
    ]
    assert "each[1]" in command(lab, "hitl", "list")
    shown = command(lab, "hitl", "show", *answer[2:], "--stack", lab.stack.name)
    assert "adding --param NAME=VALUE for 'api_key'" in shown
    assert shown.endswith(f" --stack {lab.stack.name}\n")
    for words, cause in (
        ((), "assigned to 'operators', 'ana', and you are arn:"),
        (("--as", "ana"), "'api_key' has no default"),
        (("--as", "ana", "-p", "row=2"), "The params are 'rows', 'tag', 'api_key'"),
        (("--as", "ana", "-p", "rows=many"), "'many' is not of type 'integer'"),
    ):
        assert cause in command(lab, *answer, *words, status=2)
    elsewhere = stillair_here(*answer, "--as", "ana", env=lab.stack.environment | {"AWS_ACCESS_KEY_ID": "a"})
    assert "only for a local stack" in elsewhere.stderr
    command(lab, *answer, "--as", "ana", "-p", "rows=2", "-p", "tag=1.10", "-p", "api_key=hunter22")

    path, body = (
        detail("form", run_id, "each", 1),
        {"chosen_options": ["OK"], "params_input": {"api_key": "b"}},
    )
    assert Client(lab, "arn:aws:sts::1:assumed-role/others/ana").call("PATCH", path, body).status == 403
    api.ok("PATCH", path, body)
    settle(lab)
    assert [each.return_value["params_input"] for each in lab.show("form", run_id).tasks] == [
        {"rows": 2, "tag": "1.10", "api_key": "hunter22"},
        {"rows": 1, "tag": "a", "api_key": "b"},
    ]
    listing = "/api/v2/dags/~/dagRuns/~/hitlDetails"
    (found,) = api.get(listing, dag_id_pattern="form", responded_by_user_id="ana")["hitl_details"]
    assert found["subject"] == "first"
    assert "hunter22" not in json.dumps([found, api.get("/api/v2/eventLogs"), lab.logs], default=str)


def test_people_see_no_secrets_or_control_characters_and_the_task_gets_no_masks(lab):
    api, run_id = Client(lab), lab.trigger("discreet", token="of-the-conf")
    settle(lab)
    path, name = detail("discreet", run_id, "ask"), ("discreet", run_id, "ask")
    asked = api.get(path)
    assert asked["subject"].startswith("Use *** and ***?") and "?token=signed" in asked["body"]
    printed = [command(lab, *each) for each in (("hitl", "list"), ("hitl", "show", *name), ("why", *name))]
    command(lab, "hitl", "answer", *name, "-p", "api_key=hunter2", status=2)
    form = {field: each["value"] for field, each in asked["params"].items()}
    assert form == {"login": "ana/***", "api_key": "***"}
    assert api.ok("PATCH", path, {"chosen_options": ["go\x9b"], "params_input": form})["params_input"] == form
    settle(lab)

    assert lab.show("discreet", run_id).tasks[0].return_value == {
        "login": "ana/hunter22",
        "api_key": "kept-key",
    }
    assert all(line.isprintable() for each in printed for line in each.split("\n"))
    seen = json.dumps([printed, api.get(path), api.get("/api/v2/eventLogs", dag_id="discreet")])
    assert [each for each in ("of-the-", "in-a-uri", "hunter2", "kept-key") if each in seen] == []


def test_a_timeout_gives_the_default_or_fails_the_try_and_is_decided_once(lab):
    api, run_id, limited = Client(lab), lab.trigger("hurried", rows=5), start(lab, "limited")
    job = human_input.read_request(lab.store, "hurried", run_id, "lapses", -1).instance.job
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(minutes=61))
    late = api.call("PATCH", detail("hurried", run_id, "lapses"), {"chosen_options": ["a"]})
    assert late.status == 409 and "timed out" in late.text
    lab.stack.tick()
    lab.stack.wait_until_idle()
    # As from someone who read the request in time, or whose clock is behind.
    answer = InputAnswer(chosen_options=["a"], at=lab.stack.clock.now(), user=User(id="ana", name="Ana"))
    with pytest.raises(LostRaceError):
        lab.store.db.commit(answer_if_first(lab.store.blobs, job, answer))

    tasks = tasks_of(lab.show("hurried", run_id))
    assert tasks["lapses"].return_value["chosen_options"] == ["b"]
    assert tasks["filled"].return_value["params_input"] == {"rows": 5, "tag": "a"}
    shown = api.get(detail("hurried", run_id, "lapses"))
    assert (shown["response_received"], shown["responded_by_user"]) == (True, None)
    assert tasks["fails"].tries[0].error.startswith("HITLTimeoutError: Nobody answered")
    assert states_of(lab.show("limited", limited)) == {"gate": "skipped"}
    assert api.call("PATCH", detail("limited", limited, "gate"), APPROVE).status == 409

    settle(lab)
    assert command(lab, "hitl", "answer", "hurried", run_id, "fails", "--json")["try_number"] == 2
    settle(lab)
    assert lab.show("hurried", run_id).state == "success"


def test_an_answer_survives_a_lost_wake_a_pause_and_another_tasks_clear(lab, monkeypatch):
    run_id = start(lab, "older")
    assert lab.store.db.get(Run, run_key("older", run_id)).due is None
    set_paused(lab.store, "older", True)
    lab.stack.wait_until_idle()
    with monkeypatch.context() as patch:
        patch.setattr(Queues, "wake", lambda *_: None)
        command(lab, "hitl", "answer", "older", run_id, "own")
    assert "has its answer" in tasks_of(lab.show("older", run_id))["own"].reason
    lab.pass_minutes(1)
    assert states_of(lab.show("older", run_id))["own"] == "scheduled"
    command(lab, "tasks", "clear", "older", "--task", "other", "--yes")
    set_paused(lab.store, "older", False)
    lab.stack.wait_until_idle()
    assert tasks_of(lab.show("older", run_id))["own"].return_value == [7, ["go"], False]
    assert lab.store.db.get(Run, run_key("older", run_id)).answered == []


def test_an_answer_may_come_while_the_notifier_still_runs(lab, tmp_path):
    api, run_id = Client(lab), lab.trigger("eager", flag=str(tmp_path / "flag"))
    path = detail("eager", run_id, "twice")
    while not lab.stack.wait_until_idle(0.05) and api.call("GET", path).status == 404:
        pass
    assert api.get(path)["task_instance"]["state"] == TaskState.RUNNING
    api.ok("PATCH", path, {"chosen_options": ["b"]})
    (tmp_path / "flag").touch()
    settle(lab)
    assert api.get(path)["subject"] == "Second"
    command(lab, "hitl", "answer", "eager", run_id, "twice", "c", "d")
    settle(lab)
    assert lab.show("eager", run_id).tasks[0].return_value == ["b", "c", "d"]
