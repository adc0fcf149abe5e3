"""`connections test`, which a worker carries out."""

import json

import pytest

from tests.operating import Desk

SECRET = "hunter2/hunter2"
HOOK = """
class Vault(BaseHook):
    conn_type = "vault"

    def __init__(self, conn_id):
        self.conn_id = conn_id

    def test_connection(self):
        connection = self.get_connection(self.conn_id)
        print("Trying", connection.get_uri())
        return False, f"{connection.host} refused {connection.password} in {connection.get_uri()}"

dag = DAG("guarded")
"""
BACKEND = """
from airflow.secrets import BaseSecretsBackend

class Own(BaseSecretsBackend):
    def get_conn_value(self, conn_id, **_):
        return "fs://?path=/" if conn_id == "own" else None
"""


def verdict(desk, *words):
    result = desk.invoke("connections", "test", *words, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (0 if found["works"] else 1)
    return found["message"]


def test_a_worker_calls_the_hooks_own_test(lab, tmp_path):
    desk = Desk(lab)
    desk.ask("connections", "add", "here", "--conn-uri", f"fs://?path={tmp_path}")
    desk.ask("connections", "add", "gone", "--conn-uri", f"fs://?path={tmp_path}/gone")

    assert (
        desk.invoke("connections", "test", "here").stdout
        == "The connection 'here' works from the queue default.\n"
    )
    assert "gone' does not exist" in verdict(desk, "gone")
    assert "'absent'" in verdict(desk, "absent")
    assert "Give --queue one of: default" in desk.refusal("connections", "test", "here", "--queue", "big")
    logged = desk.ask("audit-log")[0]
    assert (logged["event"], logged["extra"]["conn_id"]) == ("cli_connections_test", "absent")


def test_a_dags_own_hook_is_used_and_its_secret_is_nowhere(lab):
    desk = Desk(lab)
    lab.publish(HOOK)
    desk.ask("connections", "add", "v", "--conn-type", "vault", "--conn-host", "h", "--conn-password", SECRET)

    assert "No hook is known" in verdict(desk, "v")
    assert verdict(desk, "v", "--dag", "guarded") == "h refused *** in vault://:***@h"
    lab.settle()
    logs = json.dumps(lab.logs, default=str)
    assert ("Trying vault" in logs, "hunter2" in logs) == (True, False)


@pytest.mark.long
def test_a_teams_secrets_backend_is_asked(lab):
    desk = Desk(lab)
    lab.folder.mkdir(exist_ok=True)
    (lab.folder / "own.py").write_text(BACKEND)
    project = 'name = "shop"\n[environments.dev]\n[dags.config]\nsecrets.backend = "own.Own"\n'
    (lab.folder.parent / "stillair.toml").write_text(project)
    lab.publish('dag = DAG("any")')
    desk.ask("dags", "publish", lab.folder)

    assert verdict(desk, "own") is None


def test_a_test_that_no_worker_takes_is_given_up(lab):
    with lab.stack.paused():
        refusal = Desk(lab).refusal("connections", "test", "any", "--wait", 1)
    assert "has begun the test in 1 s" in refusal
