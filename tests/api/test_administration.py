"""Pools, variables, backfills, import errors and health through `/api/v2`."""

import json
from datetime import timedelta
from importlib.metadata import version

import pytest
from airflow_client.client import models
from botocore.stub import Stubber

from stillair.operations.doctor import scheduling
from stillair.operations.doctor.findings import ExaminedStack
from stillair.operations.publishing.sources import reparse
from stillair.secrets.backends import AwsBackend
from stillair.secrets.unmasking import MaskedValueError, unmasked
from tests.api.support import Client, shared_lab
from tests.harness import write_dag

DAGS = """
import pendulum
for name in ("daily", "held"):
    with DAG(name, schedule="@daily", start_date=pendulum.datetime(2025, 1, 1, tz="Asia/Tokyo"),
             end_date=datetime(2025, 1, 9), is_paused_upon_creation=name == "held",
             params={"rows": Param(1, type="integer")}):
        EmptyOperator(task_id="t", pool="used")
"""
POOLS, VARIABLES, BACKFILLS = (f"/api/v2/{each}" for each in ("pools", "variables", "backfills"))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        client = Client(lab)
        client.ok("POST", POOLS, {"name": "used", "slots": 4}, status=201)
        lab.publish(DAGS)
        yield client


def stored(api, key):
    runtime = api.lab.stack.runtime
    return AwsBackend(runtime.settings.secrets_prefix, runtime.client).find("variable", key).text


def test_a_pool_is_made_changed_and_deleted(api):
    body, path = models.PoolBody(name="a/b", slots=3, description="first").to_dict(), f"{POOLS}/a%2Fb"
    assert models.PoolResponse.from_dict(api.ok("POST", POOLS, body, status=201)).open_slots == 3
    assert api.call("POST", POOLS, body).status == 409

    pool = api.ok("PATCH", path, {"slots": -1, "description": "ignored"}, update_mask="slots")
    assert (pool["slots"], pool["description"]) == (-1, "first")
    api.ok("PATCH", path, models.PoolPatchBody(description="second").to_dict())
    (found,) = models.PoolCollectionResponse.from_dict(api.get(POOLS, pool_name_pattern="a/")).pools
    assert (found.slots, found.description) == (-1, "second")
    assert api.ok("PATCH", path, {"description": None})["description"] is None

    assert api.call("PATCH", path, {"pool": "other"}).status == 400
    assert api.call("PATCH", path, {"include_deferred": True}).status == 422
    api.ok("DELETE", path, status=204)
    assert [api.call(method, path, {}).status for method in ("GET", "PATCH")] == [404, 404]
    assert [api.call("DELETE", f"{POOLS}/{name}").status for name in ("default_pool", "used")] == [400, 409]


def test_a_variable_is_made_changed_and_deleted(api):
    body, path = models.VariableBody(key="team/rows", value=[1]).to_dict(), f"{VARIABLES}/team/rows"
    assert models.VariableResponse.from_dict(api.ok("POST", VARIABLES, body, status=201)).value == "[1]"
    assert api.call("POST", VARIABLES, body).status == 409
    api.ok("PATCH", path, {"key": "team/rows", "value": "2"})
    api.ok("PATCH", path, {"key": "team/rows", "value": "3", "description": "d"}, update_mask="description")
    listed = models.VariableCollectionResponse.from_dict(
        api.get(VARIABLES, variable_key_prefix_pattern="team")
    )
    assert [each.value for each in listed.variables] == ["2"]

    deep = "[" * 600 + '"***"' + "]" * 600
    for field, bad in (("key", "a b"), ("value", "x" * 5000), ("value", "***"), ("value", deep)):
        answer = api.call("POST", VARIABLES, {"key": "new", "value": "v", field: bad})
        assert (answer.status, answer.json["detail"][0]["loc"]) == (422, ["body", field])
    api.ok("DELETE", path, status=204)
    assert api.call("DELETE", path).status == 404


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("db_password", "hunter22"),
        ("fs.s3a.access.key", "hunter22"),
        ("spaced", '{"API key":"hunter22"}'),
        ("db", '{"password":"hunter22"}'),
        ("uri", "postgres://me:hunter22@db/x"),
    ],
)
def test_a_secret_is_never_returned_and_its_mask_never_stored(api, key, value):
    made = api.ok("POST", VARIABLES, {"key": key, "value": value}, status=201)
    shown = api.get(f"{VARIABLES}/{key}")
    patched = api.ok("PATCH", f"{VARIABLES}/{key}", {"key": key, "value": shown["value"]})

    assert stored(api, key) == value
    everything = [made, shown, patched, api.get(VARIABLES), api.get("/api/v2/eventLogs"), api.lab.logs]
    assert "hunter22" not in json.dumps(everything)


def test_an_edit_beside_a_mask_keeps_the_secret_or_is_refused():
    real = json.dumps({"host": "a", "password": "hunter22", "more": [{"token": "t"}]})
    edited = {"host": "b", "password": "***", "more": [{"token": "***"}]}
    assert json.loads(unmasked(json.dumps(edited), real, "db")) == json.loads(real) | {"host": "b"}
    assert (
        unmasked('{"on": 1, "token": "***"}', '{"on": true, "token": "t"}', "x") == '{"on": 1, "token": "t"}'
    )
    assert unmasked("***bold***", "plain", "note") == "***bold***"
    for bad in ({"host": "***"}, {"more": [{}, {"token": "***"}]}, {"uri": "x://me:***@elsewhere"}):
        with pytest.raises(MaskedValueError):
            unmasked(json.dumps(edited | bad), real, "db")


def test_what_secrets_manager_holds_is_hidden_and_left_alone(api):
    secrets = api.lab.stack.runtime.client("secretsmanager")
    secrets.create_secret(Name="airflow/variables/plain", SecretString="hunter22")

    assert api.get(f"{VARIABLES}/plain")["value"] == "***"
    (listed,) = api.get(VARIABLES, variable_key_pattern="plain")["variables"]
    assert (listed["value"], listed["source"]) == ("***", "Secrets Manager")
    api.ok("PATCH", f"{VARIABLES}/plain", {"key": "plain", "value": "new"}, status=409)
    api.ok("DELETE", f"{VARIABLES}/plain", status=409)


def test_a_backfill_makes_the_runs_of_its_dry_run(api):
    body = {
        "dag_id": "daily",
        "from_date": "2025-01-02",
        "to_date": "2025-01-03",
        "dag_run_conf": {"token": "t"},
    }
    planned = models.DryRunBackfillCollectionResponse.from_dict(api.ok("POST", f"{BACKFILLS}/dry_run", body))
    dates = [each.logical_date for each in planned.backfills]
    assert [each.isoformat() for each in dates] == ["2025-01-01T15:00:00+00:00", "2025-01-02T15:00:00+00:00"]

    made = models.BackfillResponse.from_dict(api.ok("POST", BACKFILLS, body))
    api.lab.settle()
    assert sorted(run.logical_date for run in api.lab.runs("daily") if run.run_type == "backfill") == dates
    ended = api.get(f"{BACKFILLS}/{made.id}")
    assert (ended["progress"]["succeeded"], ended["dag_run_conf"]) == (2, {"token": "***"})
    assert api.call("PUT", f"{BACKFILLS}/{made.id}/cancel").status == 409
    assert api.ok("POST", f"{BACKFILLS}/dry_run", body) == {
        "backfills": [],
        "total_entries": 0,
        "passed_over": 2,
        "notes": [],
    }

    for field, bad, status in (("to_date", "0001-01-01", 422), ("dag_run_conf", {"rows": "x"}, 400)):
        answer = api.call("POST", BACKFILLS, body | {field: bad})
        assert (answer.status, field in answer.text) == (status, True)


def test_a_backfill_keeps_out_a_second_until_it_is_cancelled(api):
    times = {"from_date": "2025-01-02T00:00:00Z", "to_date": "2025-01-04T00:00:00Z"}
    body = json.loads(json.dumps(models.BackfillPostBody(dag_id="held", **times).to_dict(), default=str))
    made = api.ok("POST", BACKFILLS, body)
    assert [api.call("POST", BACKFILLS + end, body).status for end in ("", "/dry_run")] == [409, 409]

    api.ok("PUT", f"{BACKFILLS}/{made['id']}/cancel")
    api.lab.stack.wait_until_idle()
    listed = api.get(BACKFILLS, dag_id="held")
    assert models.BackfillCollectionResponse.from_dict(listed).backfills[0].completed_at
    assert [each["progress"]["state"] for each in listed["backfills"]] == ["cancelled"]


def test_an_import_error_lasts_until_its_file_loads(api, tmp_path):
    def errors():
        found = models.ImportErrorCollectionResponse.from_dict(api.get("/api/v2/importErrors"))
        return {each.filename: each for each in found.import_errors}

    lab, flag = api.lab, tmp_path / "flag"
    write_dag(lab.folder, f"open({str(flag)!r})\nDAG('needy')", "needy.py")
    write_dag(lab.folder, "with DAG('refused'): EmptyOperator(task_id='t', pool='none')", "refused.py")
    lab.publish(allow_errors=True)
    first = errors()
    assert "needy.py, line 3: FileNotFoundError" in first["needy.py"].stack_trace
    assert (
        "the pool 'none'"
        in api.get(f"/api/v2/importErrors/{first['refused.py'].import_error_id}")["stack_trace"]
    )

    flag.touch()
    reparse(lab.store, None, seconds=60)
    assert errors() == {"refused.py": first["refused.py"]}
    (lab.folder / "refused.py").unlink()
    lab.publish()
    assert errors() == {}


def test_health_follows_the_tick_and_spares_a_new_stack(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:

        def health():
            scheduler = models.HealthInfoResponse.from_dict(
                Client(lab).get("/api/v2/monitor/health")
            ).scheduler
            (finding,) = scheduling.tick(ExaminedStack(lab.store, 0))
            return scheduler.status, bool(scheduler.latest_scheduler_heartbeat), finding.status

        def wait():
            lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(minutes=4))

        assert health() == ("healthy", False, "ok")
        wait()
        assert health() == ("unhealthy", False, "problem")
        lab.stack.tick()
        assert health() == ("healthy", True, "ok")
        wait()
        assert health() == ("unhealthy", True, "problem")


def test_the_version_is_that_of_the_official_client(api):
    assert models.VersionInfo.from_dict(api.get("/api/v2/version")).version == version(
        "apache-airflow-client"
    )


def test_throttling_that_outlasts_a_request_is_a_503_that_names_it(api, monkeypatch):
    runtime = api.lab.stack.runtime
    monkeypatch.setattr(runtime, "jitter", lambda: 100)
    with Stubber(runtime.client("ssm")) as stubber:
        stubber.add_client_error("get_parameter", "ThrottlingException")
        assert "throttling ssm:GetParameter" in api.ok("GET", f"{VARIABLES}/any", status=503)["detail"]
