"""A team's own XCom backend and secrets backend, on a stack."""

import json

import pytest

from stillair.sdk.serializing.xcom import TYPE_KEY
from tests.api.support import Client
from tests.harness import states_of, tasks_of
from tests.operating import Desk

BACKENDS = """
import json, os, uuid
from pathlib import Path
from airflow.sdk.bases.xcom import BaseXCom
from airflow.secrets import BaseSecretsBackend
from airflow.utils.json import XComDecoder, XComEncoder

SHELF = Path({shelf!r})

class Shelf(BaseXCom):
    @staticmethod
    def serialize_value(value, *, key=None, task_id=None, **others):
        path = SHELF / f"{{task_id}}.{{key}}.{{uuid.uuid4().hex}}"
        path.write_text(json.dumps(value, cls=XComEncoder))
        return BaseXCom.serialize_value({{"file": path.name}})

    @staticmethod
    def deserialize_value(result):
        return json.loads((SHELF / BaseXCom.deserialize_value(result)["file"]).read_text(), cls=XComDecoder)

    @classmethod
    def purge(cls, xcom, *args):
        (SHELF / xcom.value["file"]).unlink()

class Vault(BaseSecretsBackend):
    def __init__(self, prefix):
        self.prefix = prefix

    def get_variable(self, key, team_name=None):
        return None if key == "cursor" else f"{{self.prefix}}-{{key}}"
"""
DAGS = """
import dataclasses
from airflow.models.xcom import XCom

@dataclasses.dataclass
class Crate:
    size: int

with DAG("d", on_success_callback=lambda _: note("callback", Variable.get("name"))):
    @task(task_id=Variable.get("top"))
    def crates():
        print("The token is", Variable.get("api_token"))
        return [Crate(1), Crate(2)]

    @task
    def double(crate):
        return Crate(crate.size * 2)

    @task(multiple_outputs=True, retries=1, retry_delay=timedelta(seconds=1))
    def total(crates, ti=None):
        ti.xcom_push("try", ti.try_number)
        1 / (ti.try_number - 1)
        return {"sum": sum(each.size for each in crates)}

    @task.branch
    def choose(size):
        return "large" if size == 6 else "small"

    @task
    def large(ti=None, run_id=None):
        own = {"dag_id": "d", "task_id": "large", "run_id": run_id}
        XCom.set("kept", (1,), **own), XCom.set("dropped", 2, **own), XCom.delete("dropped", **own)
        Variable.set("cursor", "")
        rows = XCom.get_many(run_id=run_id, task_ids=["total", "large"]).all()
        doubled = XCom.get_all(key="return_value", dag_id="d", task_id="double", run_id=run_id)
        note(doubled, [(row.key, XCom.deserialize_value(row)) for row in rows], repr(Variable.get("cursor")))

    choose(total(double.expand(crate=crates()))["sum"]) >> [large(), EmptyOperator(task_id="small")]
"""


@pytest.fixture
def desk(lab, monkeypatch):
    desk = Desk(lab)
    (desk.here / "shelf").mkdir()
    (lab.folder / "company.py").write_text(BACKENDS.format(shelf=str(desk.here / "shelf")))
    monkeypatch.setenv("AIRFLOW__CORE__XCOM_BACKEND", "company.Shelf")
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "company.Vault")
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND_KWARGS", '{"prefix": "vault"}')
    desk.publish(DAGS)
    return desk


@pytest.mark.long
def test_values_go_through_the_backends_and_what_is_replaced_is_purged(desk):
    def shelved():
        return {path.name for path in (desk.here / "shelf").iterdir()}

    run = desk.lab.run("d")
    before, api = shelved(), Client(desk.lab)

    assert states_of(run) == dict.fromkeys(tasks_of(run), "success") | {"small": "skipped"}
    assert (desk.here / "journal").read_text().splitlines() == [
        "[Crate(size=2), Crate(size=4)] [('try', 2), ('sum', 6), ('return_value', {'sum': 6}), "
        "('kept', (1,))] ''",
        "callback vault-name",
    ]
    assert sorted(name.rpartition(".")[0] for name in before) == [
        *("choose.return_value", "double.return_value", "double.return_value", "large.kept"),
        *("total.return_value", "total.sum", "total.try", "vault-top.return_value"),
    ]
    assert "The token is ***" in desk.invoke("tasks", "logs", "d", run.run_id, "vault-top").output
    # People see what the backend gave to be stored.
    shown = api.get(f"/api/v2/dags/d/dagRuns/{run.run_id}/taskInstances/total/xcomEntries/sum")
    assert shown["value"]["file"] in before and TYPE_KEY not in json.dumps(shown)
    assert tasks_of(run)["total"].return_value["file"] in before

    desk.do("tasks", "clear", "d", "--run-id", run.run_id, "--task-regex", "^total$")
    assert len(shelved()) == len(before)
    assert {name.partition(".")[0] for name in before - shelved()} == {"total"}

    assert api.get("/api/v2/variables/cursor")["value"] == ""
    assert "company.Vault" in api.call("GET", "/api/v2/variables/name").json["detail"]
    assert "first ask the secrets backend company.Vault" in desk.invoke("variables", "list").stderr
