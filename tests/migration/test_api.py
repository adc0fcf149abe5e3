"""The same requests to Airflow's REST API and to Stillair's get the same statuses and values."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

from stillair.secrets.masking import DEFAULT_SENSITIVE_FIELDS
from tests.api.support import shared_lab
from tests.migration.airflow_side import SCRIPTS
from tests.migration.serving import Airflow, wait_for

RUNS = "dags/shop/dagRuns"
TASKS = f"{RUNS}/bad/taskInstances"
CLEAR = "dags/shop/clearTaskInstances"
# The rest are ids, the clock's times, or differences that docs/reference/api.md gives.
COMPARED = {
    *("total_entries", "dags", "dag_runs", "task_instances", "tasks", "xcom_entries", "pools", "variables"),
    *("assets", "asset_events", "queued_events", "backfills", "tags", "stats", "count"),
    *("dag_id", "dag_display_name", "description", "owners", "is_paused", "timetable_partitioned"),
    *("state", "run_type", "logical_date", "data_interval_start", "data_interval_end", "conf", "note"),
    *("partition_key", "partition_date", "triggered_by", "task_id", "map_index", "try_number", "max_tries"),
    *("downstream_task_ids", "is_mapped", "trigger_rule", "pool", "queue", "key", "value", "name", "uri"),
    *("extra", "slots", "open_slots", "from_date", "to_date", "reprocess_behavior", "max_active_runs"),
    *(
        "hitl_details",
        "task_instance",
        "subject",
        "body",
        "options",
        "defaults",
        "multiple",
        "assigned_users",
    ),
    *("chosen_options", "params_input", "response_received"),
    *("connections", "connection_id", "conn_type", "host", "login", "password", "port", "schema"),
}
AS_GIVEN = ("conf", "value", "extra", "params_input")
# Airflow gives these in no order of its own.
UNORDERED = ("task_instances", "tags")


def essence(value, name=""):
    if isinstance(value, dict) and name not in AS_GIVEN:
        return {key: essence(value[key], key) for key in sorted(COMPARED) if value.get(key) is not None}
    if isinstance(value, list):
        entries = list(map(essence, value))
        return sorted(entries, key=str) if name in UNORDERED else entries
    return value


class Transcript:
    def __init__(self, url, token):
        self.url, self.entries, self.session = url, [], requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {token}"

    def unnoted(self, method, path, body=None):
        # Airflow fails a request, before it has changed anything, if it finds SQLite locked.
        for _ in range(5):
            reply = self.session.request(method, f"{self.url}/api/v2/{path}", json=body, timeout=60)
            if reply.status_code != 500:
                break
        return reply.status_code, reply.json() if reply.content else None

    def ask(self, method, path, *bodies):
        for body in bodies or [None]:
            status, reply = self.unnoted(method, path, body)
            self.entries.append((f"{method} {path}", status, essence(reply) if status < 400 else None))

    def read(self, start, ends):
        for end in ends.split():
            self.ask("GET", start + end)

    def wait_for(self, path, count):
        wait_for(lambda: self.unnoted("GET", path)[1].get("total_entries") == count)


def read_dags(api):
    api.wait_for("dags", 5)
    api.read("dags/", "shop shop/details shop/tasks shop/tasks/absent absent shop/dagVersions/9")
    api.read("", "dagTags assets?order_by=name dags?limit=0 dags?limit=-1 dags?order_by=absent")
    api.read(
        "dags?order_by=dag_id&",
        """tags=daily tags=daily&tags=sales&tags_match_mode=all owners=an paused=true limit=2&offset=1
        dag_id_pattern=O dag_id_pattern=sh%25p dag_id_pattern=shop|both dag_id_pattern=shop|
        dag_id_prefix_pattern=b dag_id_prefix_pattern=both| has_asset_schedule=true asset_dependency=stock""",
    )


def trigger(api):
    undated, first = {"logical_date": None}, {"logical_date": "2026-03-01T00:00:00Z"}
    api.ask(
        "POST",
        RUNS,
        first | {"dag_run_id": "good", "note": "by hand"},
        {"dag_run_id": "bad", "logical_date": "2026-03-02T00:00:00Z", "conf": {"rows": -1}},
        first,
        *(undated | {"dag_run_id": each} for each in ("good", "a b", "scheduled__1")),
        *(undated | each for each in ({"conf": {"rows": "x"}}, {"cnof": {}}, {"partition_key": "a"})),
    )
    api.ask("POST", "dags/nightly/dagRuns", {"dag_run_id": "held", "logical_date": "2026-02-01T05:00:00Z"})
    keys = "2026-02-01T05:00:00", "soon"
    api.ask("POST", "dags/hourly/dagRuns", *(undated | {"partition_key": key} for key in keys))
    api.wait_for(f"{RUNS}?state=success&state=failed", 2)


def read_runs(api):
    api.read(
        f"{RUNS}?",
        """state=failed state=absent order_by=-logical_date run_id_pattern=oo conf_contains=rows
        limit=1&offset=1 logical_date_lt=2026-03-02T00:00:00Z end_date_lte=2020-01-01T00:00:00Z""",
    )
    api.read(
        "dags/nightly/dagRuns?",
        """end_date_gte=2020-01-01T00:00:00Z start_date_lte=2120-01-01T00:00:00Z
        end_date_lt=2020-01-01T00:00:00Z""",
    )
    api.read("dags/nightly/dagRuns/held/taskInstances?state=", "none no_status")
    api.ask("POST", "dags/~/dagRuns/list", {"dag_ids": ["shop"], "states": ["failed"]})
    api.read(f"{TASKS}?", "limit=9 state=failed task_id=double map_index=1 task_group_id=after try_number=0")
    api.read(
        f"{TASKS}/",
        """check double double/1 double/7 double/listMapped count/listMapped absent check/tries check/tries/5
        count/xcomEntries count/xcomEntries/return_value count/xcomEntries/absent check/logs/9
        double/xcomEntries/return_value?map_index=1 check/logs/1?token=x""",
    )


def clear_and_mark(api):
    chosen = {"only_failed": False, "dag_run_id": "good"}
    api.ask(
        "POST",
        CLEAR,
        {},
        {"task_ids": []},
        {"dag_run_id": "absent"},
        chosen | {"task_ids": [["double", 1]]},
        chosen | {"task_ids": ["check"], "include_downstream": True},
        chosen | {"task_ids": ["count"], "include_future": True},
    )
    api.ask("PATCH", f"{TASKS}/check", {"new_state": "running"}, {"new_state": "failed"})
    api.unnoted("PATCH", f"{TASKS}/check", {"new_state": "success"})
    api.ask("POST", CLEAR, chosen | {"task_ids": ["count"], "dry_run": False})
    api.wait_for(f"{RUNS}?state=success", 2)
    api.read(f"{RUNS}/", "bad/taskInstances good/taskInstances good/taskInstances/count/tries/2")
    api.ask("PATCH", f"{RUNS}/good", {"state": "failed"}, {"state": "running"}, {"note": None})
    api.ask("DELETE", f"{RUNS}/good", None, None)


def keep_secrets(api):
    """Whatever Airflow hides by default, under its own name and as a key."""
    names = sorted(DEFAULT_SENSITIVE_FIELDS | {"plain", "My_Token_2", "s3a.access.key", "api-key", "api/key"})
    # Airflow also hides any text that its process has once seen as a secret.
    values = {name: "visible" if name == "plain" else "hunter22" for name in names}
    inside = json.dumps({"deep": values} | values)
    api.ask("POST", "variables", *({"key": f"my_{name}", "value": values[name]} for name in names))
    api.ask("POST", "variables", {"key": "my_json", "value": inside})
    api.read("variables", "?variable_key_prefix_pattern=my_j")

    named = {"connection_id": "db", "conn_type": "postgres"}
    made = named | {"host": "db", "login": "etl", "password": "hunter22", "port": 5432, "schema": "sales"}
    extra = {"connection_id": "extra", "conn_type": "http", "extra": inside}
    api.ask("POST", "connections", made, made, extra, extra | {"connection_id": "x", "extra": "{"}, {})
    edits = named | {"login": "b"}, made | {"password": "***", "description": "d"}, named | {"password": None}
    api.ask("PATCH", "connections/db", *edits, named | {"connection_id": "other"})
    api.ask("PATCH", "connections/db?update_mask=login", made | {"login": "c", "host": "ignored"})
    cleared = {"description": None, "extra": None}
    api.ask("PATCH", "connections/db", named | {"extra": '{"n": 1}'}, named | cleared)
    api.ask("PATCH", "connections/absent", named | {"connection_id": "absent"})
    api.read("connections", "?order_by=-connection_id ?connection_id_pattern=EX ?order_by=login /db /absent")
    api.ask("DELETE", "connections/db", None, None)


def administer(api):
    pool = {"name": "db", "slots": 2, "description": "Connections"}
    api.ask("POST", "pools", pool, pool, {"name": "open", "slots": -1}, {"name": "none", "slots": -2})
    api.ask("PATCH", "pools/db", {"pool": "db", "slots": 6, "include_deferred": False, "description": None})
    api.ask("DELETE", "pools/default_pool")
    api.ask("DELETE", "pools/db", None, None)
    values = [("a", "1"), ("a", "1"), ("db_password", "hunter22"), ("json", '{"token": "hunter22"}')]
    api.ask("POST", "variables", *({"key": key, "value": value} for key, value in values))
    api.ask("PATCH", "variables/a", {"key": "a", "value": "2"}, {"key": "b", "value": "2"})
    api.read("variables", "?order_by=key /absent")
    api.ask("DELETE", "variables/a", None, None)
    days = {"dag_id": "nightly", "from_date": "2026-01-01T00:00:00Z", "to_date": "2026-01-03T00:00:00Z"}
    hours = days | {"dag_id": "hourly", "to_date": "2026-01-01T02:00:00Z"}
    api.ask("POST", "backfills/dry_run", days, days | {"run_backwards": True}, hours)
    api.ask("POST", "backfills", days, days)


def send_events(api):
    ids = {each["name"]: each["id"] for each in api.unnoted("GET", "assets")[1]["assets"]}
    api.ask("POST", "assets/events", {"asset_id": ids["orders"], "extra": {"rows": 1}}, {"asset_id": 999})
    api.wait_for("dags/both/assets/queuedEvents", 1)
    hour = {"asset_id": ids["hours"], "partition_key": "2026-03-01T05:00:00"}
    api.ask("POST", "assets/events", {"asset_id": ids["stock"]}, hour)
    for dag_id in ("both", "by_day"):
        api.wait_for(f"dags/{dag_id}/dagRuns?state=success", 1)
    api.read("", "dags/both/dagRuns dags/by_day/dagRuns assets/events dags/both/assets/queuedEvents")


def answer_requests(api):
    run, choose = (
        "dags/asks/dagRuns/one",
        lambda *options, **values: {"chosen_options": options, "params_input": values},
    )
    tasks = f"{run}/taskInstances"
    api.wait_for("dags", 1)
    api.ask("POST", "dags/asks/dagRuns", {"dag_run_id": "one", "logical_date": None})
    api.wait_for(f"{tasks}?state=success&state=failed", 2)
    api.wait_for(f"{tasks}?state=awaiting_input", 8)
    api.read(f"{tasks}/", "gate/-1/hitlDetails each/1/hitlDetails lapses/-1/hitlDetails ship/-1/hitlDetails")
    api.read(
        "dags/~/dagRuns/~/hitlDetails?order_by=subject&order_by=task_display_name&",
        """limit=20 state=awaiting_input response_received=true task_id=each&map_index=1 task_id_pattern=AT
        subject_search=ship body_search=now dag_id_prefix_pattern=b limit=2&offset=3
        created_at_lt=2020-01-01T00:00:00Z""",
    )
    answers = {
        "gate/-1": (
            choose(),
            choose("Yes"),
            choose("Approve", "Reject"),
            choose("Reject"),
            choose("Approve"),
        ),
        "strict/-1": [choose("Reject")],
        "theirs/-1": [choose("Approve")],
        "form/-1": [choose("OK", rows=2, tag="b")],
        "route/-1": [choose("Left")],
        "own/-1": [choose("a", "c", unasked=1)],
        "each/0": [choose("a")],
        "lapses/-1": [choose("a")],
        "absent/-1": [choose("a")],
    }
    for instance, bodies in answers.items():
        api.ask("PATCH", f"{tasks}/{instance}/hitlDetails", *bodies)
    api.wait_for(f"{tasks}?state=success&state=failed&state=skipped", 12)
    api.read(tasks, "?limit=20 /own/xcomEntries/return_value /form/-1/hitlDetails/tries/1")
    again = {"dag_run_id": "one", "task_ids": ["form"], "only_failed": False, "dry_run": False}
    api.unnoted("POST", "dags/asks/clearTaskInstances", again)
    api.wait_for(f"{tasks}?state=awaiting_input", 3)
    api.read(f"{tasks}/form/-1/hitlDetails/tries/", "2 3")


def transcribe(parts, api):
    for part in parts:
        part(api)
    return api.entries


@pytest.mark.parametrize(
    ("file", "parts", "statuses"),
    [
        (
            "api_dags.py",
            (read_dags, trigger, read_runs, clear_and_mark, administer, send_events, keep_secrets),
            {201, 204},
        ),
        ("input_dags.py", (answer_requests,), {403}),
    ],
)
def test_both_apis_answer_alike(file, parts, statuses, tmp_path, tmp_path_factory):
    airflow = Airflow(3, tmp_path / "airflow", page_limit=100)
    shutil.copy(SCRIPTS / file, airflow.dags)
    with airflow.serving(), shared_lab(tmp_path_factory) as lab, ThreadPoolExecutor() as threads:
        shutil.copy(SCRIPTS / file, lab.folder)
        lab.publish()
        apis = Transcript(airflow.url, airflow.token()), Transcript(lab.stack.endpoint, "unused")
        theirs, ours = threads.map(partial(transcribe, parts), apis)
    assert {status for _, status, _ in theirs} == {200, 400, 404, 409, 422} | statuses
    pairs = zip(theirs, ours, strict=True)
    unlike = [f"Airflow:  {their}\nStillair: {our}" for their, our in pairs if their != our]
    assert not unlike, "\n".join(unlike)
