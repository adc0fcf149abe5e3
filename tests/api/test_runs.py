"""Airflow's routes for runs and task instances. The official client's models judge each reply's shape."""

from itertools import count

import pytest
from airflow_client import client as airflow

from stillair import limits
from stillair.operations.runs.search import Period, latest_run_keys
from tests.api.support import USER, Client, shared_lab

DAGS = """
with DAG("flaky", params={"size": Param(1, type="integer"), "token": Param(None, type="null")}):
    @task
    def first(ti):
        if ti.try_number == 1:
            raise ValueError("not yet")

    first() >> EmptyOperator(task_id="second")

with DAG("wide"):
    @task(task_display_name="Twice")
    def double(number):
        return 2 * number

    with TaskGroup("ends"):
        ends = [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    double.expand(number=[1, 2]) >> ends

for name in ("quick", "dated", "listed_a", "listed_b"):
    with DAG(name):
        EmptyOperator(task_id="only")

with DAG("asleep", is_paused_upon_creation=True):
    EmptyOperator(task_id="one") >> EmptyOperator(task_id="two")

yearly = CronPartitionTimetable("0 0 1 1 *", timezone="Asia/Tokyo", key_format="%Y")
with DAG("yearly", schedule=yearly):
    EmptyOperator(task_id="only")

with DAG("busy"):
    @task
    def linger(params):
        import os, time
        while not os.path.exists(params["until"]):
            time.sleep(0.02)

    linger()

with DAG("consumer", schedule=[Asset("orders")]):
    EmptyOperator(task_id="only")
"""
NUMBERS = count()
ALL_RUNS = "/api/v2/dags/~/dagRuns"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        client = Client(lab)
        for day in range(1, 7):
            dag_id = "listed_a" if day > 1 else "listed_b"
            time = f"2020-01-0{day}T00:00:00Z"
            body = {"dag_run_id": f"day{day}", "logical_date": time, "run_after": time, "conf": {"day": day}}
            client.ok("POST", f"/api/v2/dags/{dag_id}/dagRuns", body)
        lab.stack.wait_until_idle()
        yield client


def run_of(api, dag_id, **body):
    """The address of a new run that has gone as far as it can."""
    run_id = f"run{next(NUMBERS)}"
    api.ok("POST", f"/api/v2/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, **body})
    api.lab.stack.wait_until_idle()
    return f"/api/v2/dags/{dag_id}/dagRuns/{run_id}"


def states(reply):
    parsed = airflow.TaskInstanceCollectionResponse.from_dict(reply)
    return {
        each.task_id + (f"#{each.map_index}" if each.map_index >= 0 else ""): each.state and each.state.value
        for each in parsed.task_instances
    }


def ids(reply):
    return [run.dag_run_id for run in airflow.DAGRunCollectionResponse.from_dict(reply).dag_runs]


def clear(api, run, **body):
    dag, _, run_id = run.partition("/dagRuns/")
    return api.ok("POST", f"{dag}/clearTaskInstances", {"dag_run_id": run_id, **body})


def test_a_triggered_run_has_all_that_was_asked_for_and_hides_secrets(api):
    times = {"logical_date": "2021-05-01T00:00:00Z", "data_interval_start": "2021-04-01T00:00:00Z"}
    times["data_interval_end"] = times["logical_date"]
    address = run_of(api, "quick", **times, note="by hand", conf={"password": "hunter22", "n": 1})
    reply = api.get(address)
    run = airflow.DAGRunResponse.from_dict(reply)
    assert {name: reply[name] for name in times} == times
    assert (run.state, run.note, run.conf) == ("success", "by hand", {"password": "***", "n": 1})
    assert (run.triggering_user_name, run.triggered_by) == (USER, "rest_api")
    assert run.dag_versions[0].version_number == 1
    assert ids(api.get("/api/v2/dags/quick/dagRuns", conf_contains="hunter")) == []
    for taken in ({"dag_run_id": run.dag_run_id}, {"logical_date": times["logical_date"]}):
        assert api.call("POST", "/api/v2/dags/quick/dagRuns", taken).status == 409


def test_a_partition_key_gives_the_date_and_keeps_its_run(api):
    address = run_of(api, "yearly", partition_key="2020")
    assert api.get(address)["partition_date"] == "2019-12-31T15:00:00Z"
    for day, found in (("2020-01-01", 1), ("2019-12-31", 0)):
        reply = api.get("/api/v2/dags/yearly/dagRuns", partition_date_gte=day, partition_date_lte=day)
        assert reply["total_entries"] == found
    assert api.call("DELETE", address).status == 409


@pytest.mark.parametrize(
    ("dag_id", "body", "status", "words"),
    [
        ("quick", {"partition_key": "a"}, 400, "partition_key"),
        ("yearly", {"partition_key": "soon"}, 400, "key_format"),
        ("quick", {"dag_run_id": "scheduled__2030"}, 400, "dag_run_id"),
        ("quick", {"dag_run_id": "a; echo b"}, 400, "dag_run_id"),
        ("quick", {"dag_run_id": "../a"}, 400, "dag_run_id"),
        ("quick", {"dag_run_id": "~"}, 400, "dag_run_id"),
        ("quick", {"data_interval_start": "2020-01-01T00:00:00Z"}, 422, "data_interval_end"),
        ("quick", {"logical_date": "9999-01-01T00:00:00Z"}, 422, "logical_date"),
        ("flaky", {"conf": {"size": "big"}}, 400, "size"),
        ("quik", {}, 404, "quick"),
    ],
)
def test_a_bad_trigger_names_its_fault(api, dag_id, body, status, words):
    answer = api.call("POST", f"/api/v2/dags/{dag_id}/dagRuns", body)
    assert (answer.status, words in answer.text) == (status, True), answer.text


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ({}, "123456"),
        ({"order_by": "-run_after", "limit": 2, "offset": 1}, "54"),
        ({"order_by": ["-dag_id", "-logical_date"]}, "165432"),
        ({"run_after_gte": "2020-01-03", "run_after_lte": "2020-01-04"}, "34"),
        ({"run_after_gt": "2020-01-03", "run_after_lt": "2020-01-05"}, "4"),
        ({"logical_date_gt": "2020-01-05"}, "6"),
        ({"logical_date_gte": "2020-01-05", "logical_date_lte": "2020-01-01"}, ""),
        ({"state": ["failed", "success"], "run_id_pattern": "y2|y5"}, "25"),
        ({"state": "failed"}, ""),
        ({"run_type": "scheduled"}, ""),
        ({"conf_contains": '"day": 3'}, "3"),
        ({"triggering_user_name_pattern": "nobody"}, ""),
        ({"end_date_lt": "2000-01-01"}, ""),
    ],
)
def test_runs_are_filtered_and_sorted(api, query, days):
    assert ids(api.get(ALL_RUNS, dag_id_prefix_pattern="listed", **query)) == [f"day{day}" for day in days]


def test_cursors_walk_both_ways_and_the_batch_agrees(api):
    query = {"dag_id_pattern": "listed", "limit": 4}
    first = api.get(ALL_RUNS, **query, cursor="")
    second = api.get(ALL_RUNS, **query, cursor=first["next_cursor"])
    assert (ids(second), second["next_cursor"], first["previous_cursor"]) == (["day5", "day6"], None, None)
    assert api.get(ALL_RUNS, **query, cursor=second["previous_cursor"]) == first
    # Entries before it have gone, and it still starts at the same run.
    assert ids(api.get(ALL_RUNS, **query, cursor=first["next_cursor"], run_after_gt="2020-01-02")) == ids(
        second
    )
    body = airflow.DAGRunsBatchBody(dag_ids=["listed_a", "listed_b", "none"], page_limit=4).to_dict()
    assert ids(api.ok("POST", f"{ALL_RUNS}/list", body)) == ids(first)
    assert api.call("GET", ALL_RUNS, cursor="junk").status == 400
    stats = airflow.DagStatsCollectionResponse.from_dict(api.get("/api/v2/dagStats", dag_ids="listed_a"))
    assert {each.state.value: each.count for each in stats.dags[0].stats if each.count} == {"success": 5}


def test_a_long_history_is_cut_to_the_latest_and_says_so(api, monkeypatch):
    monkeypatch.setattr(limits, "LISTED_RUNS", 3)
    monkeypatch.setattr(limits, "OPENED_RUNS", 2)
    reply = api.get("/api/v2/dags/listed_a/dagRuns")
    assert (ids(reply), reply["total_entries_limit"]) == (["day4", "day5", "day6"], 3)
    assert api.get("/api/v2/dagStats", dag_ids="listed_a")["total_entries_limit"] == 3
    assert ids(api.get("/api/v2/dags/listed_a/dagRuns", logical_date_lte="2020-01-03")) == ["day2", "day3"]
    reply = api.get("/api/v2/dags/listed_a/dagRuns/~/taskInstances")
    assert ([each["dag_run_id"] for each in reply["task_instances"]], reply["total_entries_limit"]) == (
        ["day5", "day6"],
        2,
    )
    assert "over 2 runs" in api.call("POST", "/api/v2/dags/listed_a/clearTaskInstances", {}).text


def test_a_busy_dag_among_many_is_read_past_its_share(api, monkeypatch):
    monkeypatch.setattr("stillair.operations.runs.search.SHARES", 1)
    keys = latest_run_keys(api.lab.store, ["listed_a", "listed_b"], Period(), 4)
    assert [key.name for key in keys] == ["day3", "day4", "day5", "day6"]


def test_a_clear_shows_at_once_and_its_tries_are_kept(api, monkeypatch):
    monkeypatch.setattr("stillair.api.routes.task_instance_changes.SECONDS_TO_APPLY", 0)
    run = run_of(api, "flaky")
    before = {"first": "failed", "second": "upstream_failed"}
    assert states(clear(api, run)) == states(api.get(f"{run}/taskInstances")) == before
    with api.lab.stack.paused():
        assert states(clear(api, run, dry_run=False)) == {"first": None, "second": None}
        assert (api.get(run)["state"], api.get(run)["end_date"]) == ("queued", None)
        first = api.get(f"{run}/taskInstances/first")
        assert (first["state"], first["end_date"], first["max_tries"]) == (None, None, 1)
        assert api.call("DELETE", run).status == 409
    api.lab.stack.wait_until_idle()
    assert api.get(run)["state"] == "success"
    first = airflow.TaskInstanceResponse.from_dict(api.get(f"{run}/taskInstances/first"))
    assert (first.try_number, first.max_tries, first.duration > 0) == (2, 1, True)
    tries = airflow.TaskInstanceHistoryCollectionResponse.from_dict(
        api.get(f"{run}/taskInstances/first/tries")
    )
    assert [(each.try_number, each.state) for each in tries.task_instances] == [(1, "failed"), (2, "success")]
    assert api.get(f"{run}/taskInstances/first/tries/1")["state"] == "failed"
    assert api.call("GET", f"{run}/taskInstances/first/tries/3").status == 404


def test_a_mark_shows_at_once_and_lets_the_run_go_on(api, monkeypatch):
    monkeypatch.setattr("stillair.api.routes.task_instance_changes.SECONDS_TO_APPLY", 0)
    run = run_of(api, "flaky")
    first, body = f"{run}/taskInstances/first", airflow.PatchTaskInstanceBody(new_state="success").to_dict()
    assert states(api.ok("PATCH", f"{first}/dry_run", body)) == {
        "first": "failed",
        "second": "upstream_failed",
    }
    with api.lab.stack.paused():
        marked = states(api.ok("PATCH", first, body))
        assert marked == states(api.get(f"{run}/taskInstances")) == {"first": "success", "second": None}
    api.lab.stack.wait_until_idle()
    assert (api.get(run)["state"], api.get(first)["try_number"]) == ("success", 1)
    assert api.call("PATCH", first, body).status == 409
    assert api.call("PATCH", first, {"note": "alone"}).status == 422
    with api.lab.stack.paused():
        assert api.ok("PATCH", run, {"state": "failed", "note": "wrong"})["state"] == "failed"
    api.lab.stack.wait_until_idle()
    assert api.ok("PATCH", run, {"state": "queued", "note": "x"}, update_mask="state")["note"] == "wrong"
    api.lab.stack.wait_until_idle()
    assert api.get(run)["state"] == "success"


def test_mapped_instances_and_groups_are_listed_and_chosen(api):
    run = run_of(api, "wide")
    tasks = f"{run}/taskInstances"
    assert states(api.get(f"{tasks}/double/listMapped")) == {"double#0": "success", "double#1": "success"}
    one = api.get(f"{tasks}/double/1")
    assert (one["task_display_name"], one["rendered_fields"]["op_kwargs"]) == ("Twice", {"number": 2})
    assert api.get(f"{tasks}/double/1/tries")["total_entries"] == 1
    for missing in ("double", "double/2", "ends.left/listMapped", "doubel"):
        assert api.call("GET", f"{tasks}/{missing}").status == 404
    assert set(states(api.get(tasks, task_group_id="ends"))) == {"ends.left", "ends.right"}
    assert set(states(api.get(tasks, map_index=1, task_display_name_pattern="twi"))) == {"double#1"}
    body = {"dag_run_ids": [run.rpartition("/")[2]], "task_ids": ["ends.left"], "state": ["success", None]}
    assert set(states(api.ok("POST", f"{ALL_RUNS}/~/taskInstances/list", body))) == {"ends.left"}

    chosen = clear(api, run, only_failed=False, task_ids=[["double", 1], "ends.left"])
    assert set(states(chosen)) == {"double#1", "ends.left"}
    skip = {"new_state": "skipped"}
    assert set(states(api.ok("PATCH", f"{tasks}/double/0/dry_run", skip))) == {"double#0"}
    api.ok("PATCH", f"{run}/taskGroupInstances/ends", skip)
    assert set(states(api.get(tasks, state="skipped"))) == {"ends.left", "ends.right"}


def test_past_and_future_runs_are_reached_by_logical_date(api):
    def reached(**body):
        reply = api.ok("POST", "/api/v2/dags/listed_a/clearTaskInstances", {"only_failed": False, **body})
        return "".join(each["dag_run_id"][-1] for each in reply["task_instances"])

    assert reached(dag_run_id="day3", include_past=True) == "23"
    assert reached(dag_run_id="day5", include_future=True) == "56"
    assert reached(start_date="2020-01-03T00:00:00Z", end_date="2020-01-04T00:00:00Z") == "34"
    mark = {"new_state": "failed", "include_future": True}
    reply = api.ok("PATCH", "/api/v2/dags/listed_a/dagRuns/day5/taskInstances/only/dry_run", mark)
    assert reply["total_entries"] == 2


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"reset_dag_runs": False}, "reset_dag_runs"),
        ({"only_running": True}, "only_running"),
        ({"include_past": True}, "dag_run_id"),
        ({"task_ids": []}, "task_ids"),
    ],
)
def test_a_clear_that_cannot_be_honoured_is_refused(api, body, field):
    answer = api.call("POST", "/api/v2/dags/quick/clearTaskInstances", body)
    assert (answer.status, answer.json["detail"][0]["loc"][1]) == (422, field)


def test_a_running_task_has_an_open_try_and_is_guarded(api, tmp_path):
    dag, done = "/api/v2/dags/busy", tmp_path / "done"
    api.ok("POST", f"{dag}/dagRuns", {"dag_run_id": "now", "conf": {"until": str(done)}})
    try:
        while not (found := api.get(f"{dag}/dagRuns/~/taskInstances", state="running")["task_instances"]):
            assert api.get(f"{dag}/dagRuns/now")["state"] != "failed"
        (attempt,) = api.get(f"{dag}/dagRuns/now/taskInstances/linger/tries")["task_instances"]
        assert found[0]["start_date"] is not None
        assert (attempt["start_date"], attempt["end_date"]) == (found[0]["start_date"], None)
        careful = {"dry_run": False, "only_failed": False, "prevent_running_task": True}
        assert api.call("POST", f"{dag}/clearTaskInstances", careful).status == 409
        assert api.call("PATCH", f"{dag}/dagRuns/now", {"state": "queued"}).status == 409
        assert api.call("DELETE", dag).status == 409
    finally:
        done.touch()
        api.lab.stack.wait_until_idle()


def test_a_waiting_task_says_what_it_depends_on(api):
    run = run_of(api, "asleep")
    reply = airflow.TaskDependencyCollectionResponse.from_dict(
        api.get(f"{run}/taskInstances/two/dependencies")
    )
    assert [each.name for each in reply.dependencies] == ["run_not_started"]
    assert states(api.get(f"{run}/taskInstances", state="none")) == {"one": None, "two": None}


def test_a_run_is_cleared_whole_and_then_deleted_with_its_date(api):
    run = run_of(api, "dated", logical_date="2020-01-01T00:00:00Z")
    preview = api.ok("POST", f"{run}/clear", airflow.DAGRunClearBody().to_dict())
    assert states(preview) == {"only": "success"}
    assert api.ok("POST", f"{run}/clear", {"only_new": True})["total_entries"] == 0
    ended = api.get(run)["end_date"]
    assert api.ok("POST", f"{run}/clear", {"dry_run": False, "note": "again"})["note"] == "again"
    api.lab.stack.wait_until_idle()
    assert api.get(run)["end_date"] > ended
    api.ok("DELETE", run, status=204)
    assert api.call("GET", run).status == 404
    again = {"dag_run_id": run.rpartition("/")[2], "logical_date": "2020-01-01T00:00:00Z"}
    with api.lab.stack.paused():
        api.ok("POST", "/api/v2/dags/dated/dagRuns", again)
        assert states(api.get(f"{run}/taskInstances")) == {"only": None}


def test_a_consumer_s_run_lists_its_events(api):
    api.lab.post("orders", extra={"rows": 3})
    api.lab.stack.wait_until_idle()
    (run,) = api.get("/api/v2/dags/consumer/dagRuns")["dag_runs"]
    reply = api.get(f"/api/v2/dags/consumer/dagRuns/{run['dag_run_id']}/upstreamAssetEvents")
    (event,) = airflow.AssetEventCollectionResponse.from_dict(reply).asset_events
    assert (event.name, event.extra, run["triggered_by"]) == ("orders", {"rows": 3}, "asset")


def test_a_refused_secret_is_not_repeated(api):
    refusal = api.ok("POST", "/api/v2/dags/flaky/dagRuns", {"conf": {"token": "hunter22"}}, status=400)
    assert "'token' is not valid: '***' is not" in refusal["detail"]


def test_a_null_note_removes_it_and_none_keeps_it(api):
    run = run_of(api, "quick", note="mine")
    assert [api.ok("PATCH", run, body)["note"] for body in ({}, {"note": None})] == ["mine", None]


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"start_date_gte": "2999-01-01T00:00:00Z", "end_date_gt": "2000-01-01T00:00:00Z"}, 1),
        ({"end_date_lte": "2999-01-01T00:00:00Z"}, 1),
        ({"start_date_lt": "2000-01-01T00:00:00Z"}, 0),
        ({"duration_gte": 0}, 0),
    ],
)
def test_what_has_not_started_is_in_a_range_that_is_still_open(api, query, count):
    run = run_of(api, "asleep")
    runs, _, run_id = run.rpartition("/")
    assert api.get(runs, run_id_prefix_pattern=run_id, **query)["total_entries"] == count
    assert api.get(f"{run}/taskInstances", state="no_status", **query)["total_entries"] == 2 * count
    api.ok("PATCH", run, {"state": "failed"})
