from datetime import timedelta

import pytest

from stillair import DAG, Asset
from stillair.errors import DefinitionError
from stillair.sdk.sensors.asset import AssetEventSensor, LogicalDate, RunAfter
from tests.sdk.support import Services, event, returned, run

ORDERS = Asset("orders")
HISTORY = [
    event("orders", -5, partition_key="old"),
    event("orders", 0, partition_key="eu-1", extra={"rows": 3}),
    event("orders", 5, partition_key="us-1"),
    event("other", 6),
]


class History(Services):
    def runs_fed_by(self, event_id):
        return []


def outcome_of(**arguments):
    with DAG("d") as dag:
        AssetEventSensor(task_id="s", asset=ORDERS, mode="reschedule", **arguments)
    return run(dag, "s", History(history=HISTORY))


@pytest.mark.parametrize(
    "arguments, keys",
    [
        ({"after": RunAfter()}, ["eu-1", "us-1"]),
        ({"before": RunAfter(offset=timedelta(minutes=-1))}, ["old"]),
        ({"after": "{{ dag_run.run_after }}", "ascending": False, "limit": 1}, ["us-1"]),
        ({"after": lambda context, jinja_env: context["dag_run"].run_after}, ["eu-1", "us-1"]),
        ({"partition_key_regexp_pattern": "^us", "limit": 1}, ["us-1"]),
        ({"extra": {"rows": "3"}}, ["eu-1"]),
        ({"after": RunAfter(), "process_result": lambda events: events[-1:]}, ["us-1"]),
        ({"extra": {"rows": "4"}, "expected_count": 0, "count_policy": "exact"}, []),
    ],
)
def test_the_sensor_returns_the_events_that_pass_its_filters(arguments, keys):
    assert [each["partition_key"] for each in returned(outcome_of(**arguments))] == keys


@pytest.mark.parametrize("count", [{"expected_count": 3}, {"count_policy": "exact"}])
def test_the_sensor_waits_while_the_count_is_not_met(count):
    assert outcome_of(after=RunAfter(), timeout=10**10, **count).result == "up_for_reschedule"


def test_a_bound_that_the_run_lacks_fails_with_no_retry():
    outcome = outcome_of(after=LogicalDate())

    assert (outcome.result, "has no logical_date" in outcome.error) == ("failed_for_good", True)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({}, "With no filter"),
        ({"partition_key": "k", "count_policy": "most"}, "'minimum' or 'exact'"),
        ({"partition_key": "k", "limit": 1, "count_policy": "exact"}, "2 or more"),
    ],
)
def test_a_sensor_that_could_never_be_right_is_refused(arguments, words):
    with pytest.raises(DefinitionError, match=words):
        outcome_of(**arguments)
