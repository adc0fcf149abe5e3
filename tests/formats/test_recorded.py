"""What an earlier release stored and sent, this one opens and finishes."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from stillair.local.template import CONTAINERS_QUEUE
from stillair.operations.runs import backfills
from stillair.records.keys import Kind
from tests.api.support import USER, Client
from tests.formats import snapshots

RECORDINGS = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("recorded/*.json")
}


@pytest.fixture(params=sorted(RECORDINGS))
def recording(request):
    return RECORDINGS[request.param]


@pytest.mark.sweep
def test_a_stack_stopped_midway_is_finished(recording, new_lab):
    lab = new_lab(start_at=datetime.fromisoformat(recording["time"]))
    if "CONTAINER#" in json.dumps(recording["items"]):
        lab.stack.add_queue(CONTAINERS_QUEUE)
    with lab.stack.paused():
        snapshots.restore(lab.stack.runtime, recording)
    lab.settle()
    assert lab.waiting() == {("rollup", "2026-Q2"): {"months": ["2026-06"]}}
    lab.send("months", "2026-06")

    assert {run.state for run in lab.runs()} == {"success"}
    assert lab.results("midway") == [(None, [5000, 1, 1])] * 2
    assert lab.results("rollup") == [("2026-Q1", 3), ("2026-Q2", 3)]
    assert lab.results("own") == [("2026-Q1", 2)]
    if "TAINT#" in json.dumps(recording["items"]):
        assert (lab.results("whole"), lab.results("copy")) == ([("all", 2)] * 2, [("all", 1)] * 2)
    if "only_keys" in json.dumps(recording["items"]):
        assert [run.partition_key for run in lab.runs("moved")] == ["2026-02"]
    if "logged_events" in json.dumps(recording["items"]):
        assert lab.results("backfilled") == [("2025-12-31", ["2025-12-31"])]
    if "kill-" in json.dumps(recording["items"]):
        assert [each.get("output") for each in lab.logs].count("cancelled the job") == 1
    for run in lab.runs("asking"):
        assert [task.return_value["chosen_options"] for task in run.tasks] == [["Approve"], ["Reject"]]
    # The run of 1 January has expired.
    assert [run.tasks[0].return_value for run in lab.runs("daily")] == [
        "2025-12-30",
        "2025-12-31",
        None,
        "2026-01-02",
    ]
    assert backfills.show_backfill(lab.store, 1).state == "success"
    assert [each.partition_key for each in lab.rejected()] == ["junk", None]
    assert (lab.store.db.due(), lab.stack.dead_letters()) == ([], {})

    api = Client(lab)
    assert api.get("/api/v2/dags/~/dagRuns", limit=0)["total_entries"] == len(lab.runs())
    if "by-api" in json.dumps(recording["items"]):
        run = api.get("/api/v2/dags/sent/dagRuns/by-api")
        assert (run["triggering_user_name"], run["note"]) == (USER, "A note")
        assert [each["task_id"] for each in api.get("/api/v2/dags/sent/tasks")["tasks"]] == ["second"]
        assert [each["owner"] for each in api.get("/api/v2/eventLogs")["event_logs"]] == [USER] * 2
        assert [each["filename"] for each in api.get("/api/v2/importErrors")["import_errors"]] == [
            "broken.py"
        ]


def without_new_fields(present, recorded):
    """A default that is itself a document gains that document's new fields."""
    if not (isinstance(present, dict) and isinstance(recorded, dict) and recorded):
        return present
    return {name: without_new_fields(present[name], recorded[name]) for name in present.keys() & recorded}


def test_no_stored_field_is_lost_or_changes_its_default_and_new_ones_are_optional(recording):
    """A value that equals its default is not stored, so a default is part of the format."""
    present = snapshots.shapes()
    for name, recorded in recording["shapes"].items():
        shape = present[name]
        defaults = recorded["defaults"]
        assert not defaults or without_new_fields(shape["defaults"], defaults) == defaults, name
        assert (
            set(shape["required"]) <= set(recorded["required"]) <= {*shape["required"], *shape["defaults"]}
        ), name
        assert set(recorded["values"]) <= set(shape["values"]), name


def test_every_kind_of_item_and_message_has_been_recorded():
    items = [item for each in RECORDINGS.values() for table in each["items"].values() for item in table]
    messages = [json.loads(body) for each in RECORDINGS.values() for _, body in each["messages"]]

    assert {item["pk"]["S"].partition("#")[0] for item in items} == set(Kind)
    assert {item["state"]["S"] for item in items if "state" in item} >= {
        "queued",
        "running",
        "up_for_retry",
        "up_for_reschedule",
    }
    assert {each["job"][0] for each in messages if "job" in each} == {
        "TASK",
        "CALLBACK",
        "EVALUATION",
        "WATCHER",
    }
    assert {item["pk"]["S"].partition("#")[0] for item in items if item["format"]["N"] == "2"} == {
        "GATE",
        "SHARD",
        "RUN",
    }
    assert any("key" in each for each in messages)
    assert any("container" in each for each in messages)
    assert any("asset" in each for each in messages)
