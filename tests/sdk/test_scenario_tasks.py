"""Each try that Airflow ran in a scenario, run alone with the inputs that it had there."""

import json

import pytest

from stillair.events.assets import AssetEvent, EventSource
from stillair.sdk.loading.files import load_file
from stillair.sdk.serializing.xcom import plain_value
from tests.conformance import scenario_folder
from tests.sdk.support import NOW, Services, event, run

WITHOUT_EVENTS = [
    "advanced_task_groups",
    "core_bash_exit_codes",
    "core_catchup_schedules",
    "core_exceptions_and_leaves",
    "core_params_conf",
    "core_retries_and_timeout",
    "core_templates_macros",
    "core_trigger_rules",
    "core_xcom",
]
PARTITIONED = [
    "partitions_allowed_keys",
    "partitions_chain",
    "partitions_fanout_week",
    "partitions_identity_cron_producer",
    "partitions_product",
    "partitions_rollup_day_incomplete",
    "partitions_runtime_keys",
    "partitions_segment_rollup",
    "partitions_temporal_mappers",
    "partitions_two_assets_and",
    "partitions_wait_policies",
]
FACTS = (
    "run_type",
    "logical_date",
    "data_interval_start",
    "data_interval_end",
    "partition_key",
    "partition_date",
)


class Scenario:
    def __init__(self, name):
        folder = scenario_folder(name)
        loaded = load_file(folder / "dags.py", folder)
        assert (loaded.report.errors, loaded.report.warnings) == ([], [])
        self.dags = loaded.dags
        self.forms = {each.serialized.dag_id: each.serialized for each in loaded.report.dags}
        self.input = json.loads((folder / "input.json").read_text(encoding="utf-8"))
        self.runs = json.loads((folder / "expected.json").read_text(encoding="utf-8"))["runs"]

    def check(self, expected, services):
        """Run the tasks that had a try, compare them, and return the events that they emit."""
        dag_id, emitted = expected["dag_id"], []
        facts = {name: expected[name] for name in FACTS}
        recorded = {task["task_id"]: task for task in expected["tasks"]}
        assert recorded.keys() == self.forms[dag_id].task_positions.keys()
        for task in self.forms[dag_id].tasks:
            wanted = recorded[task.task_id]
            if not wanted["try_number"] or task.is_empty:
                continue
            details = {"conf": self._conf(expected), "try_number": wanted["try_number"], **facts}
            outcome = run(self.dags[dag_id], task.task_id, services, **details)
            ended_early = wanted["state"] == "failed" and wanted["try_number"] <= task.retry.retries
            assert outcome.result == ("failed_for_good" if ended_early else wanted["state"]), outcome.error
            assert plain_value(outcome.xcoms.get("return_value")) == wanted["return_value"]
            source = EventSource(dag_id=dag_id, run_id="run", task_id=task.task_id)
            emitted += [
                AssetEvent(id="id", asset=each.target.asset, timestamp=NOW, extra=each.extra, source=source)
                for each in outcome.emissions
            ]
        return emitted

    def _conf(self, expected):
        """Triggers with the same DAG and date are told apart by what their run returned."""
        confs = [
            trigger["conf"]
            for trigger in self.input["trigger"]
            if (trigger["dag_id"], trigger["logical_date"]) == (expected["dag_id"], expected["logical_date"])
        ]
        echoed = [conf for conf in confs if json.dumps(conf)[1:-1] in json.dumps(expected)]
        return (echoed or confs or [{}])[0]

    def run_of(self, dag_id):
        return next(each for each in self.runs if each["dag_id"] == dag_id)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHOUT_EVENTS)
def test_tasks_end_as_in_airflow(name):
    scenario = Scenario(name)
    for expected in scenario.runs:
        scenario.check(expected, Services())


@pytest.mark.parametrize("name", PARTITIONED)
def test_partitioned_tasks_see_their_key_date_and_events(name):
    scenario = Scenario(name)
    for expected in scenario.runs:
        seen = expected["tasks"][0]["return_value"]
        sources = seen.get("sources", {}) if isinstance(seen, dict) else {}
        events = [event(asset, partition_key=key) for asset, keys in sources.items() for key in keys]
        scenario.check(expected, Services(triggering=events))


def test_a_rollup_reads_the_extras_of_its_events():
    scenario = Scenario("partitions_rollup_day_complete")
    events = [
        event(each["asset"], partition_key=each["partition_key"], extra=each["extra"])
        for each in scenario.input["events"]
    ]
    (expected,) = scenario.runs
    scenario.check(expected, Services(triggering=events))


@pytest.mark.parametrize(
    "name, dag_ids",
    [
        ("assets_decorator", ["deco_raw", "deco_sorted", "deco_reader"]),
        ("assets_failed_or_skipped_producer", ["emit_producer", "emit_after_succeeds"]),
    ],
)
def test_each_dag_is_given_what_the_one_before_emits(name, dag_ids):
    scenario, events = Scenario(name), []
    for dag_id in dag_ids:
        services = Services(triggering=events, assets=[each.asset for each in events])
        events = scenario.check(scenario.run_of(dag_id), services)
