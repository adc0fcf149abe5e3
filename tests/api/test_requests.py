"""What every route does alike: refusing bad requests, paging, and recording changes."""

import json
from email.message import Message
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from aws_lambda_powertools.event_handler import Response
from botocore.exceptions import EndpointConnectionError

from stillair import limits
from stillair.api.app import Api
from stillair.api.handler import handle
from stillair.api.routes import pools
from stillair.api.routing import PATH_PARAMETER, Call
from stillair.api.searches import matches
from stillair.local.gateway import event_of
from stillair.local.server import Request
from stillair.operations.dags import state as dags
from stillair.secrets.masking import redacted
from tests.api.support import CONTEXT, USER, Client, shared_lab

DAGS = """
for name in ("first", "second", "third"):
    with DAG(name, schedule=None): EmptyOperator(task_id="t")
"""
RUNS = "/api/v2/dags/first/dagRuns"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield Client(lab)


def changes(api, **filters):
    found = api.get("/api/v2/eventLogs", **filters)["event_logs"]
    return [each | {"extra": json.loads(each["extra"])} for each in found]


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b'{"conf": ', 422, "not JSON"),
        (b'{"logical_date": null, "conf": {"a": NaN}}', 422, "NaN"),
        (b'{"logical_date": null, "conf": {"a": 1e999}}', 422, "1e999"),
        (b'{"logical_date": null, "conf": {"a": "\\ud800"}}', 422, "surrogate"),
        (b"[" * 100_000, 422, "nested"),
        (b"[" * 40 + b"]" * 40, 422, "nested"),
        (b"1" * 5_000, 422, "not JSON"),
        (b"[]", 422, "body"),
        (b"", 422, "body"),
        (b'{"logical_date": null, "cnof": {}}', 422, "cnof"),
        (b'{"logical_date": "0001-01-01T00:00:00+14:00"}', 422, "logical_date"),
        ('{"note": "é"}'.encode("cp1252"), 400, "UTF-8"),
        (b" " * (limits.REQUEST_BYTES + 1), 413, "1,048,576"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, said):
    before = len(api.lab.runs("first"))
    answer = api.call("POST", RUNS, body)
    assert (answer.status, said in answer.text) == (status, True), answer.text
    assert len(api.lab.runs("first")) == before


@pytest.mark.parametrize("media_type", ["text/plain", "multipart/form-data"])
def test_a_body_of_another_type_names_the_header(api, media_type):
    answer = api.call("POST", RUNS, b'{"logical_date": null}', {"Content-Type": media_type})
    assert (answer.status, "Content-Type: application/json" in answer.text) == (415, True)


def test_json_that_curl_calls_a_form_is_read(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert api.call("POST", RUNS, {"logical_date": None, "conf": {"a": "b&c"}}, form).json["conf"] == {
        "a": "b&c"
    }


def test_a_body_saved_on_windows_is_read(api):
    body = b'\xef\xbb\xbf{\r\n"logical_date": null,\r\n"dag_run_id": "windows"}\r\n'
    assert api.ok("POST", RUNS, body)["dag_run_id"] == "windows"


def test_a_refusal_does_not_repeat_the_value(api):
    answer = api.call("POST", RUNS, {"logical_date": "hunter2-hunter2"})
    assert (answer.status, answer.json["detail"][0]["loc"]) == (422, ["body", "logical_date"])
    assert "hunter2" not in answer.text


def test_a_body_that_would_be_ignored_is_refused(api):
    (fault,) = api.ok("DELETE", "/api/v2/dags/third", {"dry_run": True}, status=422)["detail"]
    assert (fault["loc"], dags.read_head(api.lab.store, "third").is_retired) == (["body"], False)
    api.ok("PUT", "/api/v2/backfills/9/cancel", {}, status=404)


def test_a_stray_bar_pauses_no_more_than_was_named_and_the_choice_is_recorded(api):
    reply = api.ok("PATCH", "/api/v2/dags", {"is_paused": False}, dag_id_prefix_pattern="first|")
    assert [each["dag_id"] for each in reply["dags"]] == ["first"]
    (change,) = changes(api, event="patch_dags")
    assert change["extra"]["dag_id_prefix_pattern"] == "first|"


def test_the_document_has_the_bounds_of_every_page(api):
    offsets = [
        each["schema"]
        for path in api.get("/openapi.json")["paths"].values()
        for operation in path.values()
        for each in operation.get("parameters", [])
        if each["name"] == "offset"
    ]
    assert {(each.get("minimum"), each.get("maximum")) for each in offsets} == {(0, limits.PAGE_OFFSET)}


def test_an_unknown_parameter_path_or_method_is_refused(api):
    (fault,) = api.ok("GET", "/api/v2/eventLogs", status=422, dagid="first")["detail"]
    assert (fault["loc"], "'dag_id'" in fault["msg"]) == (["query", "dagid"], True)
    assert "/openapi.json" in api.ok("GET", "/api/v1/dags", status=404)["detail"]
    answer = api.call("DELETE", "/api/v2/eventLogs")
    assert (answer.status, answer.headers["Allow"]) == (405, "GET")


@pytest.mark.parametrize("run_id", ["a+b:c", "a/b", "a?b#c", "100%25", "é 🚲", "<b>", '"`', "é" * 200])
def test_any_id_can_be_put_in_a_path(api, run_id):
    answer = api.call("GET", f"{RUNS}/{quote(run_id, safe='')}")
    assert (answer.status, run_id in answer.json["detail"]) == (404, True)


def test_powertools_serves_the_very_route_that_was_matched():
    app = Api()
    # With no store each route fails, and the reply then names the one that Powertools chose.
    app.exception_handler(Exception)(lambda _: Response(200, "text/plain", app.request.route))
    for route in (each for each in app.routes if each.function.__name__ != "check_operator"):
        path = PATH_PARAMETER.sub(lambda name: "-1" if name[1] == "map_index" else "a%20b", route.path)
        event = event_of(Request(route.method, path, Message(), b""), USER, 0)
        assert app.answer(event, CONTEXT, Call(None, USER, 0))["body"] == PATH_PARAMETER.sub(
            r"{\1}", route.path
        )


def test_a_request_that_iam_did_not_see_is_refused(api):
    event = event_of(Request("GET", "/api/v2/dags", Message(), b""), USER, 0)
    del event["requestContext"]["authorizer"]
    assert handle(event, CONTEXT, runtime=api.lab.stack.runtime)["statusCode"] == 401


def test_a_reply_that_lambda_could_not_return_is_explained(api, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 200)
    assert "limit" in api.ok("GET", "/api/v2/dags", status=413)["detail"]


def test_pages_are_capped(api, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_ENTRIES", 2)
    found = api.get("/api/v2/dags", limit=10**30)
    assert (len(found["dags"]), found["total_entries"]) == (2, 3)
    assert api.call("GET", "/api/v2/dags", offset=10**30).status == 422


def test_a_change_records_who_made_it_and_no_secret(api):
    other = Client(api.lab, "arn:aws:iam::123456789012:user/other")
    conf = {"value": 3, "db_password": "hunter2-hunter2"}
    run_id = api.ok("POST", "/api/v2/dags/second/dagRuns", {"logical_date": None, "conf": conf})["dag_run_id"]
    api.lab.settle()
    other.ok("POST", f"/api/v2/dags/second/dagRuns/{run_id}/clear", {"dry_run": True})
    other.ok("PATCH", "/api/v2/dags/second", {"is_paused": True})
    other.ok("POST", "/api/v2/dags/second/dagRuns/absent/clear", {"dry_run": False}, status=404)
    api.ok("POST", "/api/v2/variables", {"key": "plain", "value": "hunter2-hunter2"}, status=201)

    recorded = changes(api, dag_id="second")
    assert [(each["event"], each["owner"], each["run_id"], each["extra"]["status"]) for each in recorded] == [
        ("trigger_dag_run", USER, run_id, 200),
        ("patch_dag", other.user, None, 200),
        ("clear_dag_run", other.user, "absent", 404),
    ]
    assert recorded[0]["extra"]["conf"] == {"value": 3, "db_password": "***"}
    assert changes(api, owner=other.user, after=recorded[1]["when"]) == recorded[2:]
    assert api.get(f"/api/v2/eventLogs/{recorded[1]['event_log_id']}")["event"] == "patch_dag"
    assert [each["extra"]["key"] for each in changes(api, event="post_variable")] == ["plain"]
    assert "hunter2" not in json.dumps([changes(api, limit=100), api.lab.logs])


def test_a_change_whose_reply_is_faulty_is_recorded_with_the_status_that_was_sent(api, monkeypatch):
    api.ok("POST", "/api/v2/pools", {"name": "faulty", "slots": 1}, status=201)
    monkeypatch.setattr(pools, "_response", lambda pool: SimpleNamespace(slots=pool.slots))
    api.ok("PATCH", "/api/v2/pools/faulty", {"slots": 2}, status=500)
    monkeypatch.undo()
    api.lab.logs.clear()
    assert api.get("/api/v2/pools/faulty")["slots"] == 2
    assert [each["extra"]["status"] for each in changes(api, event="patch_pool")] == [500]


def test_no_change_is_made_that_cannot_be_recorded(api, monkeypatch):
    def failing(**_):
        raise EndpointConnectionError(endpoint_url="s3")

    monkeypatch.setattr(api.lab.stack.runtime.client("s3"), "put_object", failing)
    assert "try again" in api.ok("PATCH", "/api/v2/dags/third", {"is_paused": True}, status=503)["detail"]
    assert not dags.read_head(api.lab.store, "third").is_paused


@pytest.mark.parametrize(
    ("pattern", "is_found"),
    [
        *((each, True) for each in ("DAILY", "d%rollup", "da_ly", "x | roll", "~")),
        *((each, False) for each in ("d*p", "x|", "|", " ")),
    ],
)
def test_search_patterns(pattern, is_found):
    assert matches(pattern, None, "daily_rollup") == is_found


def test_what_is_hidden_in_users_json():
    given = {
        "nested": [{"Api-Key": {"a": 1}, "token": None}],
        "text": '{"password": "p", "n": 1}',
        "uri": "postgres://ann:hunter2@db:5432/x",
        "kept": ["s3://bucket/a:b@c", '{"n":1}', 3],
    }
    assert redacted(given) == {
        "nested": [{"Api-Key": "***", "token": None}],
        "text": '{"password": "***", "n": 1}',
        "uri": "postgres://ann:***@db:5432/x",
        "kept": given["kept"],
    }
