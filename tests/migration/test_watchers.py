"""The providers' own triggers lose no message when a worker dies, as watchers and in deferred tasks."""

import json

import pytest

from benchmarks import ROOT
from tests.migration.installs import environment
from tests.migration.offline import offline

STEPS = ("received", "stored", "deleted")


@pytest.fixture
def outcome(tmp_path):
    def outcome(*arguments, pins="providers"):
        command = environment(pins) / "python", "-m", "tests.migration.with_providers.brokers", *arguments
        offline(*command, home=tmp_path, PYTHONPATH=f"{ROOT / 'shared'}:{ROOT}")
        return json.loads((tmp_path / "result.json").read_text())

    return outcome


@pytest.mark.timeout(900)
def test_a_message_queue_trigger_on_sqs_starts_its_consumer_once_for_each_message(outcome):
    found = outcome("sqs_watcher")
    assert found["after_death"] == {
        "received": {"is_stored": False, "left": 1},
        "stored": {"is_stored": True, "left": 1},
        "deleted": {"is_stored": True, "left": 0},
    }
    # As Airflow 3.3.2 gives them.
    assert {(*each, each["from_trigger"], each["payload"]["status"]) for each in found["extras"]} == {
        ("from_trigger", "payload", True, "success")
    }
    orders = [
        json.loads(each["Body"])["order"] for e in found["extras"] for each in e["payload"]["message_batch"]
    ]
    expected = [*STEPS, *(f"after {step}" for step in STEPS), *(f"backlog {n}" for n in range(9))]
    assert sorted(orders) == sorted(expected)
    # What the filter passes over stays in the queue.
    assert found["left"] == 1


@pytest.mark.timeout(900)
def test_a_message_queue_trigger_takes_odd_queues_and_messages(outcome):
    assert outcome("sqs_oddities") == {
        "spoilt": [[1, "x" * 200_000], 1, "failing"],
        "brief": [[1, 1], 0, "watching"],
        "kept": [[1], 2, "watching"],
        "ordered.fifo": [[0, 1, 2], 0, "watching"],
    }


@pytest.mark.timeout(900)
@pytest.mark.parametrize("pins", ["providers", "providers-2.10"])
def test_a_deferred_sqs_sensor_whose_worker_dies_has_its_message_in_its_retry(outcome, pins):
    assert outcome("sqs_sensor", pins=pins) == {
        "received": [2, ["received"], 0],
        # The task had it, and the queue had yet to hear of that.
        "stored": [2, ["stored"], 1],
        "deleted": [2, ["deleted"], 0],
    }


@pytest.mark.parametrize("broker", ["kafka true", "kafka false", "pubsub", "service_bus"])
def test_other_brokers_keep_a_message_until_its_one_event_is_stored(outcome, broker):
    # The worker dies before storing, then after storing, and then lives.
    assert outcome(*broker.split())["after"] == [[0, 1], [1, 1], [1, 0]]
