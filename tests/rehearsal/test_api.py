"""The built API function under its own role, reached through the wheel's `stillair ui`."""

import re
import time

import pytest

from tests.rehearsal.stacks import WAIT_SECONDS

OWN = "/api/stillair/v1"
DEFINITION = b"""
sent:
  tasks:
    greet:
      operator: airflow.providers.standard.operators.bash.BashOperator
      bash_command: echo hello from {{ dag.dag_id }}
"""


def ok(reply):
    assert reply.status < 300, reply.data
    return reply.json() if reply.data else None


def send(call):
    return call(
        "PUT", f"{OWN}/definitions/sent", body=DEFINITION, headers={"Content-Type": "application/yaml"}
    )


def test_a_publisher_sends_a_dag_an_operator_runs_it_and_a_viewer_reads_its_log(prod):
    with prod.api("Publisher") as publisher, prod.api("Operator") as operator, prod.api("Viewer") as viewer:
        ok(send(publisher))
        prod.ask_until(["dags", "list"], lambda dags: "sent" in [each["dag_id"] for each in dags])
        ok(operator("PATCH", "/api/v2/dags/sent", json={"is_paused": False}))
        run_id = ok(operator("POST", "/api/v2/dags/sent/dagRuns", json={"logical_date": None}))["dag_run_id"]
        assert prod.results(("sent", run_id)) == {"greet": "hello from sent"}

        log = f"/api/v2/dags/sent/dagRuns/{run_id}/taskInstances/greet/logs/1"
        give_up_at = time.monotonic() + WAIT_SECONDS
        while "hello from sent" not in str(ok(viewer("GET", log))):
            assert time.monotonic() < give_up_at
            time.sleep(1)
        changes = ok(viewer("GET", "/api/v2/eventLogs?dag_id=sent&event=trigger_dag_run"))["event_logs"]
        assert [each["owner"] for each in changes] == [ok(operator("GET", f"{OWN}/me"))["user"]]

        refused = [
            send(viewer),
            viewer("PATCH", "/api/v2/dags/sent", json={"is_paused": True}),
            viewer("POST", f"{OWN}/me/operator"),
            viewer("GET", "/api/v2/variables/owner"),
            publisher("POST", "/api/v2/dags/sent/dagRuns", json={"logical_date": None}),
        ]
        assert [each.status for each in refused] == [403] * 5
        ok(operator("DELETE", "/api/v2/dags/sent"))


@pytest.mark.parametrize("policy", ["Viewer", "Operator"])
def test_the_functions_role_is_enough_for_each_list(prod, policy):
    """But for variables: ministack checks GetParametersByPath against `*`, and not the path."""
    with prod.api(policy) as call:
        paths = ok(call("GET", "/openapi.json"))["paths"]
        plain = [
            path
            for path, methods in paths.items()
            if "get" in methods and not any(each["required"] for each in methods["get"].get("parameters", []))
        ]
        statuses = {path: call("GET", path).status for path in plain if not path.endswith("/variables")}
    assert len(statuses) > 15
    denied = {f"{OWN}/deadLetters": 403, f"{OWN}/definitions": 403} if policy == "Viewer" else {}
    assert {path: status for path, status in statuses.items() if status >= 500 or status == 403} == denied


def test_an_operator_writes_variables_and_sends_events(prod):
    with prod.api("Operator") as call:
        ok(call("POST", "/api/v2/variables", json={"key": "through_api", "value": "1"}))
        assert ok(call("GET", "/api/v2/variables/through_api"))["value"] == "1"
        ok(call("DELETE", "/api/v2/variables/through_api"))
        (asset,) = ok(call("GET", "/api/v2/assets?name_pattern=large"))["assets"]
        ok(call("POST", "/api/v2/assets/events", json={"asset_id": asset["id"], "extra": {"text": "four"}}))
    (run,) = prod.ask_until(["runs", "list", "consume"])
    assert list(prod.results(("consume", run["run_id"])).values()) == [4]


def test_the_wheel_has_the_console(prod):
    with prod.api("Viewer") as call:
        files = re.findall(r'"(/console/[^"]+)"', call("GET", "/").data.decode())
        assert files
        assert {call("GET", each).status for each in files} == {200}
