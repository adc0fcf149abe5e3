"""`stillair dev`, reached from other processes as a deployed stack would be."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.harness import stillair, stillair_here, write_dag
from tests.operating import PATIENCE_SECONDS

CONSUMER = """
by_region = RollupMapper(upstream_mapper=FixedKeyMapper("world"), window=SegmentWindow(["eu", "us"]))
sales = Asset("sales", watchers=[S3Watcher("s3://shop/{{region}}.csv", partition_key="{{region}}")])
timetable = PartitionedAssetTimetable(assets=sales, default_partition_mapper=by_region)
with DAG("totals", schedule=timetable): PythonOperator(task_id="t", python_callable=lambda: "{}")
"""
SCHEDULED = """
def daily(dag_id, schedule="@daily", **options):
    start = datetime.now() - timedelta(days=2)
    with DAG(dag_id, schedule=schedule, start_date=start, catchup=True, **options): EmptyOperator(task_id="t")
daily("history")
daily("eager", is_paused_upon_creation=False)
"""
# As on a deployed stack.
PAUSING = {"stillair:pause-new-dags": "true"}
PRODUCER = """
import boto3, json, sys
body = json.dumps({"asset": "sales", "partition_key": "eu"})
boto3.client("sqs").send_message(QueueUrl=sys.argv[1], MessageBody=body)
boto3.client("s3").put_object(Bucket="shop", Key="us.csv", Body=b"1")
"""


class Dev:
    def __init__(self, reach):
        self.events_queue_url = reach["events_queue_url"]
        self.environment = os.environ | reach["environment"]

    def text(self, *arguments):
        result = stillair_here(*arguments, env=self.environment)
        return result.stdout + result.stderr

    def ask(self, *arguments, until=lambda reply: True):
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while True:
            result = stillair_here(*arguments, "--json", env=self.environment)
            if result.stdout and until(reply := json.loads(result.stdout)):
                return reply
            assert time.monotonic() < give_up_at, result.stdout + result.stderr
            time.sleep(0.1)


@pytest.fixture
def dev(tmp_path, request):
    write_dag(tmp_path / "dags", getattr(request, "param", CONSUMER.format("first")))
    command = [sys.executable, "-m", "stillair", "dev", tmp_path / "dags", "--json"]
    with (
        (tmp_path / "shown").open("w") as shown,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=shown) as process,
    ):
        try:
            yield Dev(json.loads(process.stdout.readline()))
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.long
def test_a_message_and_an_object_from_plain_boto3_in_another_process_start_a_run(dev):
    subprocess.run([sys.executable, "-c", PRODUCER, dev.events_queue_url], env=dev.environment, check=True)

    (run,) = dev.ask("runs", "list", "--state", "success", until=bool)

    assert (run["dag_id"], run["partition_key"]) == ("totals", "world")
    assert run["run_id"] in stillair("runs", "list", "totals", env=dev.environment).stdout
    assert '"first"' in dev.text("runs", "show", "totals", run["run_id"])


HIDDEN_IMPORT = """
import importlib.util, time
time.time()
name = "ex" + "tra"
with DAG("hides_it"):
    EmptyOperator(task_id=__import__(name).NAME if importlib.util.find_spec(name) else "absent")
"""


@pytest.mark.long
@pytest.mark.parametrize("dev", [HIDDEN_IMPORT], indirect=True, ids=["hidden"])
def test_a_file_that_a_save_changes_unseen_is_published_soon_after(dev, tmp_path):
    (tmp_path / "dags" / "extra.py").write_text("NAME = 'found'")
    (task,) = dev.ask("tasks", "list", "hides_it", until=lambda tasks: tasks[0]["task_id"] != "absent")
    assert task["task_id"] == "found"


def test_a_saved_file_is_published_again(dev, tmp_path):
    write_dag(tmp_path / "dags", CONSUMER.format("second"))
    dev.ask("dags", "list", until=lambda dags: dags[0]["version"] > 1)

    run_id = dev.ask("dags", "trigger", "totals", "--conf", '{"a": 1}')["run_id"]

    run = dev.ask("runs", "show", "totals", run_id, until=lambda run: run["state"] == "success")
    assert (run["conf"], run["tasks"][0]["return_value"]) == ({"a": 1}, "second")


@pytest.mark.long
@pytest.mark.parametrize("dev", [SCHEDULED + 'daily("by_hand", None)'], ids=[""], indirect=True)
def test_a_clock_schedule_starts_paused_however_it_comes_and_stays_as_the_user_sets_it(dev, tmp_path):
    def paused(count):
        dags = dev.ask("dags", "list", until=lambda dags: len(dags) == count)
        return {dag["dag_id"] for dag in dags if dag["state"] == "paused"}

    assert paused(3) == {"history"}
    runs = dev.ask("runs", "list", until=lambda runs: len(runs) >= 2)
    assert {run["dag_id"] for run in runs} == {"eager"}
    assert "stillair dags unpause history" in dev.text("dags", "trigger", "history")

    dev.ask("dags", "unpause", "history")
    write_dag(tmp_path / "dags", SCHEDULED + 'daily("by_hand")\ndaily("saved")')
    assert paused(4) == {"by_hand", "saved"}
    assert "stillair dags unpause history  # This starts 2 past runs." in (tmp_path / "shown").read_text()

    write_dag(tmp_path / "more", 'd = DAG("more", schedule="@daily")')
    dev.environment["AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION"] = "False"
    for flags in (["--dry-run"], []):
        result = dev.ask("dags", "publish", tmp_path / "more", *flags)
        assert result["changes"][0]["is_paused"]
    assert "a publication from another shell would drop it" in result["warnings"][0]["message"]


@pytest.mark.long
def test_events_show_tells_what_became_of_an_event(dev):
    def fate(key):
        event_id = dev.ask("events", "send", "sales", "--partition-key", key)["id"]
        dev.ask("events", "show", event_id, until=lambda event: event["status"] == "delivered")
        return dev.text("events", "show", event_id)

    assert "1 of the 2 keys" in fate("eu")
    assert "is paused" in dev.text("dags", "pause", "totals")
    assert "missed" in fate("us")
    assert dev.ask("dags", "unpause", "totals") == {"dag_id": "totals", "is_paused": False}
    assert "asset_triggered__" in fate("us")
    assert "No event has the id" in dev.text("events", "show", "nothing")
    assert "Did you mean 'totals'" in dev.text("dags", "pause", "total")
    assert "no Stillair stack called 'prod'" in dev.text("runs", "list", "--stack", "prod")


@pytest.mark.long
def test_publish_uses_the_stacks_setting_and_exits_with_1_on_errors(dev, tmp_path):
    tag = f"import boto3; boto3.client('sqs').tag_queue(QueueUrl={dev.events_queue_url!r}, Tags={PAUSING!r})"
    subprocess.run([sys.executable, "-c", tag], env=dev.environment, check=True)
    write_dag(tmp_path / "more", 'with DAG("more"): EmptyOperator(task_id="t")')
    write_dag(tmp_path / "more", "oops(", "broken.py")
    assert "Would publish" in dev.text("dags", "publish", tmp_path / "more", "--dry-run")

    result = stillair("dags", "publish", tmp_path / "more", "--json", env=dev.environment)

    (change,) = json.loads(result.stdout)["changes"]
    assert (result.returncode, change["status"], change["is_paused"]) == (1, "added", True)
    assert [dag["state"] for dag in dev.ask("dags", "list")] == ["paused", "active"]
