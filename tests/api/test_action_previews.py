"""What the console's dialogs are told before they act."""

import json
from datetime import UTC, datetime

import pytest

from stillair.operations.dags.state import set_paused
from tests.api.support import Client, shared_lab

DAGS = """
for name, catchup in (("catching_up", True), ("latest_only", False)):
    with DAG(name, schedule="@daily", start_date=datetime(2026, 1, 1), catchup=catchup):
        EmptyOperator(task_id="t")
with DAG("consumer", schedule=[Asset("raw")]): EmptyOperator(task_id="t")
params = {
    "rows": Param(type="integer"),
    "api_token": Param("hunter22", enum=["hunter22", "hunter23"]),
    "target": {"password": "hunter22"},
}
with DAG("asking", params=params): EmptyOperator(task_id="t")
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory, start_at=datetime(2026, 1, 4, 12, tzinfo=UTC)) as lab:
        lab.publish(DAGS, pause_new=True)
        yield Client(lab)


def effects(api, dag_id):
    return api.get(f"/api/stillair/v1/console/dags/{dag_id}/pauseEffects")


@pytest.mark.long
@pytest.mark.sweep
@pytest.mark.parametrize(("dag_id", "count"), [("catching_up", 3), ("latest_only", 1)])
def test_unpausing_makes_the_runs_that_were_foreseen(api, dag_id, count):
    by_hand = api.lab.trigger(dag_id, datetime(2026, 1, 2, tzinfo=UTC))
    api.lab.stack.wait_until_idle()
    before = effects(api, dag_id)
    assert [each["run_id"] for each in before["unfinished_runs"]] == [by_hand]
    assert len(before["due_runs"]) == count

    set_paused(api.lab.store, dag_id, False)
    api.lab.stack.wait_until_idle()
    made = {run.run_id for run in api.lab.runs(dag_id)} - {by_hand}
    assert made == {each["run_id"] for each in before["due_runs"]}
    assert effects(api, dag_id)["next_run_at"] == "2026-01-05T00:00:00Z"


def test_missed_events_are_counted_by_asset(api):
    for _ in range(2):
        api.lab.post("raw")
    api.lab.stack.wait_until_idle()
    assert effects(api, "consumer")["missed_by_asset"] == {"raw": 2}


def test_a_form_says_which_defaults_are_masked_and_gives_none_away(api):
    form = api.get("/api/stillair/v1/console/dags/asking/runForm")
    assert [(each["name"], each["has_default"], each["is_masked"]) for each in form["params"]] == [
        ("rows", False, False),
        ("api_token", True, True),
        ("target", True, True),
    ]
    assert "hunter2" not in json.dumps(form)
