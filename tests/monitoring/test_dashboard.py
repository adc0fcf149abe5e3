"""The dashboard and the alarms read only what there is.

The limits are those of "Dashboard Body Structure and Syntax", CloudWatch's quotas, and botocore's
`StartQuery` and `PutMetricAlarm`. An alarm's warm-up is in CloudFormation's schema for every region, in
cfn-lint 1.58.0. Metrics follow the specification of the embedded metric format.
"""

import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from stillair import names
from stillair.cli.contents import COMMANDS
from stillair.deploy.settings import Settings
from stillair.deploy.stock import stock_project
from stillair.local.template import ALARM, FUNCTION, LOG_GROUP, QUEUE, Deployment, Place, Template
from stillair.operations.logs.search import Search
from stillair.operations.stack import pools
from stillair.records.items import Item, Write
from stillair.records.messages import Wake
from stillair.records.runs import run_key
from tests.harness import hours
from tests.monitoring.conftest import stage_of
from tests.monitoring.insights import Query, sources_of

ROOT = Path(__file__).resolve().parents[2]
SETTINGS = """
queues.far = { runs_on = "fargate", image_uri = "registry.example/worker" }
alerts.chat.slack = "undefined"
deadlines = [{ dags = ["trouble"], minutes = 1 }]
"""
# From the pages "Types of metrics for Lambda functions" and "Available CloudWatch metrics for Amazon SQS".
AWS_METRICS = {
    "AWS/Lambda": ("FunctionName", FUNCTION, {"Invocations", "Errors", "Throttles", "ConcurrentExecutions"}),
    "AWS/SQS": ("QueueName", QUEUE, {"ApproximateAgeOfOldestMessage", "ApproximateNumberOfMessagesVisible"}),
}
TROUBLE = """
with DAG("trouble", schedule=PartitionedAssetTimetable(Asset("trouble"))):
    @task.sensor(poke_interval=240, pool="one", queue="far")
    def wait(ti):
        assert datetime.now(ti.start_date.tzinfo) < ti.start_date + timedelta(minutes=3), "too long"
    wait()

with DAG("stalled"):
    PythonOperator(task_id="t", python_callable=lambda: 1)

with DAG("too_slow", dagrun_timeout=timedelta(minutes=1)):
    WaitSensor(task_id="wait", time_to_wait=60, mode="reschedule")
"""


def deployed(settings, stack="stillair-local"):
    template = Template(stock_project())
    template.adopt(stage_of(settings))
    return template, Deployment(template, Place(stack, "us-east-1", "0", ""), {})


@pytest.fixture(scope="module")
def made():
    template, deployment = deployed(SETTINGS)
    widgets = json.loads(deployment.properties("Dashboard")["DashboardBody"])["widgets"]
    return template, deployment, widgets, list(map(deployment.properties, template.ids(ALARM)))


def metrics_read(widgets, alarms):
    drawn = (tuple(line[:4]) for widget in widgets for line in widget["properties"].get("metrics", []))
    watched = (
        query["MetricStat"]["Metric"]
        for alarm in alarms
        for query in alarm["Metrics"]
        if "MetricStat" in query
    )
    return {*drawn, *((m["Namespace"], m["MetricName"], *m["Dimensions"][0].values()) for m in watched)}


def metrics_emitted(lines):
    return {
        (directive["Namespace"], metric["Name"], dimension, line[dimension])
        for line in lines
        for directive in line.get("_aws", {}).get("CloudWatchMetrics", [])
        for (dimension,) in directive["Dimensions"]
        for metric in directive["Metrics"]
        if line[metric["Name"]][0] >= 1
    }


def is_embedded_metric(line):
    """By the specification of the embedded metric format."""
    ((directive,), at) = line["_aws"]["CloudWatchMetrics"], line["_aws"]["Timestamp"]
    (metric,) = directive["Metrics"]
    return (
        (set(line["_aws"]), type(at), len(str(at))) == ({"CloudWatchMetrics", "Timestamp"}, int, 13)
        and set(directive) == {"Namespace", "Dimensions", "Metrics"}
        and metric == {"Name": metric["Name"], "Unit": "Count"}
        and all(type(value) in (int, float) for value in line[metric["Name"]])
        and all(isinstance(line[name], str) for each in directive["Dimensions"] for name in each)
    )


def lines_of(lab, groups, since):
    entries = {group: Search(group, {}, since).entries(lab.stack.runtime) for group in groups}
    return {
        group: [each.fields | {"@timestamp": each.time.timestamp()} for each in found]
        for group, found in entries.items()
    }


def answers(deployment, lines, **typed):
    """Each log widget's query, by its title, as CloudWatch runs it with what a viewer has typed."""
    text = deployment.properties("Dashboard")["DashboardBody"]
    for each in json.loads(text)["variables"]:
        text = text.replace(each["pattern"], typed.get(each["id"], each["defaultValue"]))
    found = {}
    for widget in (each["properties"] for each in json.loads(text)["widgets"] if each["type"] == "log"):
        groups, query = sources_of(widget["query"])
        answer = found[widget["title"]] = Query(query, [line for group in groups for line in lines[group]])
        assert widget["view"] == "table" or answer.keys == ["bin"]
    return found


@pytest.mark.long
def test_every_metric_and_field_that_they_read_is_really_there(made, watched):
    template, deployment, widgets, alarms = made
    lab = watched(SETTINGS, expect_errors=True)
    started_at = lab.stack.clock.now()
    shutil.copytree(ROOT / "examples/demo/dags", lab.folder, dirs_exist_ok=True)
    pools.set_pool(lab.store, "one", 1)
    lab.publish(TROUBLE)
    demo = json.loads((ROOT / "examples/demo/input.json").read_text())
    for event in demo["events"][-2:]:
        lab.post(event["asset"], event["partition_key"])
    lab.post(demo["events"][-1]["asset"], "no hour")
    for key in hours("2026-03-01")[:2]:
        lab.post("trouble", key)
    lab.trigger("too_slow")
    dead = lab.stack.runtime.settings.queue_url(names.dead_letter_queue("tasks-far"))
    lab.stack.runtime.client("sqs").send_message(QueueUrl=dead, MessageBody="?")
    lab.stack.runtime.client("sqs").send_message(
        QueueUrl=lab.stack.runtime.settings.queue_url("wake"), MessageBody="?"
    )
    damaged = run_key("too_slow", "damaged")
    lab.store.db.commit(Write(damaged, None, [Item.body.set("?")]))
    lab.store.queues.wake([Wake(key=damaged)])
    lab.stack.drop_messages = lambda queue, body: queue == "tasks-default" and "stalled" in body
    lab.trigger("stalled")
    lab.pass_minutes(2)
    lab.stack.survey()
    lab.stack.drop_messages = lambda *_: False
    lab.settle()

    groups = {deployment.look_up(group) for group in template.ids(LOG_GROUP)}
    lines = lines_of(lab, groups, started_at - timedelta(minutes=1))
    assert all(is_embedded_metric(line) for each in lines.values() for line in each if "_aws" in line)
    emitted = metrics_emitted(line for each in lines.values() for line in each)
    # Moto never throttles. `test_alarms.py` has that metric.
    throttles = ("Stillair", "TableThrottles", "Stack", "stillair-local")
    for namespace, name, dimension, value in metrics_read(widgets, alarms) - emitted - {throttles}:
        documented, kind, known = AWS_METRICS[namespace]
        resources = {
            deployment.look_up(each) if kind == FUNCTION else deployment.properties(each)[dimension]
            for each in template.ids(kind)
        }
        assert (dimension, name in known, value in resources) == (documented, True, True), (name, value)
    assert {value for *_, value in emitted} == {"stillair-local"}
    assert emitted <= metrics_read(widgets, alarms)
    stalls = [line for line in lines["/stillair/stillair-local/scheduler"] if "MinutesStalled" in line]
    assert [(line["dag_id"], line["MinutesStalled"]) for line in stalls] == [("stalled", [2])]

    dead_letters = [line for line in lines["/stillair/stillair-local/scheduler"] if "DeadLetters" in line]
    assert {(line["queue"], *line["DeadLetters"]) for line in dead_letters} == {("tasks-far", 1)}

    for title, answer in answers(deployment, lines).items():
        assert answer.rows, title
        assert answer.fields <= {name for line in answer.kept for name in line}, title

    about_tasks = [
        line for line in lines["/stillair/stillair-local/tasks-far"] if line["dag_id"] == "trouble"
    ]
    assert {line["action"] for line in about_tasks} == {"dag_file_watched", "task_output", "task_finished"}
    assert all(line.keys() >= {"run_id", "task_id", "try_number", "partition_key"} for line in about_tasks)


TIMED = """
import json

def nap(task_id, minutes, **more):
    return WaitSensor(task_id=task_id, time_to_wait=timedelta(minutes=minutes), mode="reschedule", **more)

with DAG("slow"):
    nap("long", 50, poke_interval=600) >> nap("short", 10, poke_interval=600, queue="far")

with DAG("quick"):
    forged = {"action": "run_finished", "state": "failed", "dag_id": "forged", "run_seconds": 9e9}
    PythonOperator(task_id="forges", python_callable=lambda: print(json.dumps(forged)))

with DAG("flaky"):
    PythonOperator(task_id="t", python_callable=lambda: 1 / 0, retries=2, retry_delay=timedelta(minutes=1))
"""


@pytest.mark.long
def test_the_slowest_and_the_most_failing_come_first_wherever_their_lines_went(made, watched):
    template, deployment, *_ = made
    lab = watched(SETTINGS.replace("alerts.", "# "))
    since = lab.stack.clock.now() - timedelta(minutes=1)
    lab.publish(TIMED)
    for dag_id in ("quick", "flaky", "flaky", "slow"):
        lab.run(dag_id)
    lines = lines_of(lab, map(deployment.look_up, template.ids(LOG_GROUP)), since)
    ends = {group for group, each in lines.items() for line in each if line.get("action") == "run_finished"}
    assert {group.rpartition("/")[2] for group in ends} >= {"scheduler", "tasks-default"}

    def table(title, *columns, **typed):
        return [tuple(map(row.get, columns)) for row in answers(deployment, lines, **typed)[title].rows]

    assert table("Slowest DAGs", "dag_id", "times") == [("slow", 1), ("flaky", 2), ("quick", 1)]
    (long, seconds), (short, fewer) = table("Slowest tasks", "task_id", "mean")[:2]
    assert (long, short, seconds >= 3000 > fewer >= 600) == ("long", "short", True)
    assert table("Most failing DAGs", "dag_id", "failed_runs") == [("flaky", 2)]
    assert table("Most failing tasks", "dag_id", "failed_tries", "with_no_retry_left") == [("flaky", 6, 2)]
    assert [*map(sum, zip(*table("Failures by the hour", "failed_runs", "failed_tries"), strict=True))] == [
        2,
        6,
    ]
    assert table("Failures by the hour", dag="slow|quick") == []
    assert {each for (each,) in table("Times by the hour", "mean_try", dag="slow", task="short")} - {
        None
    } == {fewer}


@pytest.mark.parametrize("queue", ["{}", '{ runs_on = "fargate", image_uri = "registry.example/worker" }'])
def test_the_most_queues_with_the_longest_names_keep_within_cloudwatchs_limits(queue):
    """By the page "Dashboard Body Structure and Syntax", the guide's quotas and botocore's model."""
    (most,) = (each.max_length for each in Settings.model_fields["queues"].metadata)
    queues = "".join(f"queues.{'q' * 30}{number:02} = {queue}\n" for number in range(most - 1))
    template, deployment = deployed(queues + "queues.default = {}", "s" * names.STACK_CHARACTERS)
    body = json.loads(deployment.properties("Dashboard")["DashboardBody"])
    widgets = [each["properties"] for each in body["widgets"]]
    queries = [sources_of(each["query"]) for each in widgets if "query" in each]
    assert len(widgets) <= 500 and sum(len(each.get("metrics", ())) for each in widgets) <= 2_500
    assert all(1 <= each["width"] <= 24 and 1 <= each["height"] <= 1_000 for each in body["widgets"])
    (shown,) = (each["alarms"] for each in widgets if "alarms" in each)
    assert len(template.ids(ALARM)) == len(shown) <= 100
    # They all run at once.
    assert len(queries) <= 100
    assert most < max(len(groups) for groups, _ in queries) <= 50
    assert all(len(each.get("query", "")) <= 10_000 for each in widgets)
    for alarm in map(deployment.properties, template.ids(ALARM)):
        (period,) = {each["MetricStat"]["Period"] for each in alarm["Metrics"] if "MetricStat" in each}
        # The names of functions are longer on AWS than here.
        assert len(alarm["AlarmName"]) <= 255 and len(alarm["AlarmDescription"]) <= 1_024 - 2 * 64
        assert len(alarm["Metrics"]) <= 10 and period * alarm["EvaluationPeriods"] <= 86_400


def test_each_alarm_goes_to_the_topic_says_what_to_run_and_is_in_the_runbook(made):
    _, _, widgets, alarms = made
    runbook = (ROOT / "docs/how-to/operate.md").read_text()
    titles = {re.sub(r"queue \S+", "queue NAME", alarm["AlarmName"].partition(": ")[2]) for alarm in alarms}
    assert titles == set(re.findall(r"^\*\*`(.+?)`\*\*: ", runbook, re.MULTILINE))
    tables = [widget["properties"].get("title") for widget in widgets]
    for alarm in alarms:
        text = alarm["AlarmDescription"]
        assert alarm["AlarmActions"] == ["arn:aws:sns:us-east-1:0:stillair-local-alarms"]
        assert len(text) < 900
        assert {""} < {"", *re.findall(r"stillair ([a-z-]+) [^.]*--stack", text)} <= {"", *COMMANDS}
        assert set(re.findall(r"([A-Z]\w+(?: DAGs)?) on the dashboard", text)) <= set(tables)
        assert sum(query["ReturnData"] for query in alarm["Metrics"]) == 1
    (shown,) = (widget["properties"]["alarms"] for widget in widgets if widget["type"] == "alarm")
    assert len(shown) == len(alarms)
