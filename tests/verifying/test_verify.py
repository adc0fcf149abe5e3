"""`stillair verify` on a local stack, under the operator's policy."""

import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from stillair import names
from stillair.deploy.reading import parse_settings
from stillair.operations.events.sending import send_event
from stillair.operations.runs.triggering import trigger
from stillair.operations.stack import pools
from stillair.operations.verifying import belongings, calling, dags, running
from stillair.operations.verifying.report import report
from stillair.operations.verifying.results import Outcome, Result
from tests.harness import stillair, stillair_here
from tests.monitoring.listening import findings, subscribe
from tests.verifying.cloudwatch import CloudWatch
from tests.verifying.conftest import AwsError

ROOT = Path(__file__).resolve().parents[2]
# A team that hears of everything, has a deadline for every DAG, and keeps one queue from its variables.
TEAM = """
queues.payroll = { runs_on = "fargate", image_uri = "registry.example/worker", only_variables = ["rates"] }
alerts.topic.on = ["failure", "retry", "success", "late"]
deadlines = [{ minutes = 1 }]
"""
OF_DAGS = {"worker", "logs", "chain", "rollup", "api", "retry", "log fields"}
# DynamoDB expires the first four by itself. Every task's slot is counted in the last.
STAYING = ("PROBE#", "TRIAL#", "DISPATCH#", "PULSE#", "GATE#parallelism")


@pytest.fixture
def start(new_lab, answers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stillair.operations.verifying.verification.POLL_SECONDS", 0.2)

    def start(settings="", **options):
        stage = parse_settings(f'name = "acme"\nenvironments.dev = {{}}\n{settings}', Path()).stages["dev"]
        lab = new_lab(stage=stage, monitors=True, **options)
        lab.stack.tick()
        lab.cloudwatch = CloudWatch(lab, answers)
        return lab

    return start


@pytest.fixture
def held(start):
    """A stack on which verify runs no DAG, and so is quick."""
    lab = start()
    pools.set_hold(lab.store, True)
    return lab


def run_verify(lab, *words, policy="Operator"):
    return stillair_here("verify", "--wait", 120, *words, env=lab.stack.as_person(policy))


def verify(lab, *words):
    ran = run_verify(lab, "--json", *words)
    assert ran.stdout, ran.stderr
    results = Outcome.model_validate_json(ran.stdout).results
    unwell = {each.check: each for each in results if each.status != "ok"}
    return SimpleNamespace(status=ran.returncode, results=results, unwell=unwell)


def stored(lab):
    """Every item and object, but for the audit log."""
    runtime = lab.stack.runtime
    items = {
        (item["pk"]["S"], item["sk"]["S"]): item
        for table in names.TABLES
        for item in runtime.client("dynamodb").scan(TableName=runtime.settings.table(table))["Items"]
        if not item["pk"]["S"].startswith(STAYING)
    }
    objects = runtime.client("s3").list_objects_v2(Bucket=runtime.settings.bucket).get("Contents", [])
    return items | {each["Key"]: each["ETag"] for each in objects if not each["Key"].startswith("changes/")}


def trigger_of(lab, queue):
    source = f"arn:aws:sqs:us-east-1:0:stillair-local-{queue}"
    (mapping,) = lab.stack.runtime.client("lambda").list_event_source_mappings(EventSourceArn=source)[
        "EventSourceMappings"
    ]
    return mapping["UUID"]


def deploy_ago(lab, answers, minutes):
    made = lab.stack.runtime.now() - timedelta(minutes=minutes)
    answers["scheduler.GetSchedule"] = {"State": "ENABLED", "CreationDate": made}


def leave_behind(lab, token):
    """What a verify has made by the time that it is killed. It returns the name."""
    store, name = lab.store, names.VERIFICATION_PREFIX + token * 16
    checked = belongings.load(store, name, ["default"])
    with belongings.leased(store, name, checked):
        belongings.install(store, name, checked)
        trigger(store, f"{name}.queue0")
        hour = dags.HOURS[0]
        send_event(
            store, json.dumps({"asset": name, "partition_key": hour, "id": belongings.event_id(name, hour)})
        )
    lab.stack.wait_until_idle()
    return name


@pytest.mark.long
def test_it_passes_on_a_stack_in_use_and_leaves_it_as_it_was_and_pages_nobody(start, answers):
    lab = start(TEAM)
    lab.publish('with DAG("salaries", schedule=[Asset("hours")]): EmptyOperator(task_id="t")')
    pools.set_pool(lab.store, "default_pool", 0)
    heard, before = subscribe(lab), stored(lab)

    found = verify(lab)

    assert (found.status, {name: each.status for name, each in found.unwell.items()}) == (
        2,
        {"alert": "unchecked", "alarm's action": "unchecked"},
    ), found.unwell
    assert "--alert" in found.unwell["alert"].fix
    checks = [(each.check, each.subject) for each in found.results]
    assert {("worker", "default"), ("fargate", "payroll"), ("logs", "payroll"), ("rollup", None)} < set(
        checks
    )
    widgets = [
        each["properties"]
        for each in json.loads(lab.cloudwatch.dashboard)["widgets"]
        if each["type"] == "log"
    ]
    assert [title for check, title in checks if check == "query"] == [each["title"] for each in widgets]
    assert sum(check == "alarm" for check, _ in checks) == len(lab.cloudwatch.alarms)
    timed = {each.check: each.timing for each in found.results if each.timing}
    assert timed.keys() == {"worker", "fargate", "chain", "rollup", "api", "retry"}
    assert (timed["chain"].estimate, timed["retry"].seconds >= dags.RETRY_SECONDS - 1) == (0.062, True)

    lab.pass_minutes(3)
    assert (heard(), lab.cloudwatch.states, stored(lab)) == ([], [], before)
    written = Path("stillair-verify.md").read_text()
    assert "| fargate 2 | ok |" in written and "| logs 2 | ok |" in written and "| 62 ms |" in written
    private = ("payroll", "salaries", "stillair-local", lab.stack._place.account, "127.0.0.1")
    assert [each for each in private if each in written] == []
    log = json.loads(stillair_here("audit-log", "--json", env=lab.stack.as_person("Reader")).stdout)
    assert "cli_verify" in [each["event"] for each in log]


@pytest.mark.long
def test_its_dags_reach_no_lineage_catalogue(start):
    lab = start('lineage.connection = "catalogue"')
    lab.stack.drop_messages = lambda queue, _: queue == names.ALERTS_QUEUE
    leave_behind(lab, "a")
    assert [run.state for run in lab.runs()] == ["success"]
    assert not [key for key in stored(lab) if key[0].startswith("LINEAGE#")]


def test_a_held_stack_stays_held_and_what_was_not_tried_does_not_pass(held):
    before, ran = stored(held), run_verify(held)
    lines = [line for line in ran.stdout.splitlines() if line.startswith("unchecked")]
    assert ran.returncode == 2
    assert {re.match(r"unchecked ([a-z ]+?)[:(]", line.replace(" (", "("))[1] for line in lines} == {
        "publishing",
        *OF_DAGS,
    }
    assert "run `stillair release --stack stillair-local` and verify again" in ran.stdout
    assert "ok        alert (topic): The notifier sent a test alert." in ran.stdout
    assert held.cloudwatch.states == ["ALARM", "OK"]
    assert f"Not tried: {len(lines)}." in ran.stdout
    assert (pools.get_parallelism(held.store).is_held, stored(held)) == (True, before)


@pytest.mark.long
def test_with_alert_each_channel_gets_a_message_and_one_that_fails_is_named(start):
    lab = start('alerts.chat.slack = "undefined"')
    pools.set_hold(lab.store, True)
    lab.cloudwatch.action = "Failed to execute action. CloudWatch Alarms may not use the topic's key."
    heard, found = subscribe(lab), verify(lab, "--alert")
    alerts = {each.subject: each for each in found.results if each.check == "alert"}
    assert (found.status, alerts["topic"].status, alerts["chat"].status, len(heard())) == (
        1,
        "ok",
        "problem",
        1,
    )
    assert "'undefined'" in alerts["chat"].cause
    failed = found.unwell["alarm's action"]
    assert (failed.status, failed.cause, lab.cloudwatch.states[-1]) == (
        "problem",
        lab.cloudwatch.action,
        "OK",
    )


@pytest.mark.long
def test_a_wrong_query_or_alarm_is_named(held, answers):
    cloudwatch, own = held.cloudwatch, "SOURCE '/stillair/stillair-local"
    queries = {
        "wrong": f"{own}/scheduler' | filtr a",
        "denied": f"{own}/denied' | fields a",
        "theirs": "SOURCE '/aws/lambda/other' | fields a",
        "both": f"{own}/a' | {own}/b' | filter a = 'WHICH'",
    }
    widgets = [
        {"type": "log", "properties": {"title": title, "query": each}} for title, each in queries.items()
    ]
    variables = [{"type": "pattern", "pattern": "WHICH", "defaultValue": "all"}]
    cloudwatch.dashboard = json.dumps({"widgets": widgets, "variables": variables})
    alarms = {each["AlarmName"].partition(": ")[2]: each for each in cloudwatch.alarms}
    alarms["old messages"]["Metrics"][0]["MetricStat"]["Metric"]["Dimensions"][0]["Value"] = (
        "stillair-local-evnts"
    )
    alarms["alerts undelivered"]["ActionsEnabled"] = False
    cloudwatch.silent = {"Ticks", "Invocations", "SchedulerErrors"}

    def start_query(**request):
        if request.get("logGroupName", "").endswith("denied"):
            raise AwsError("AccessDeniedException", "Not allowed.")
        return cloudwatch.start_query(**request)

    answers["logs.StartQuery"] = start_query
    deploy_ago(held, answers, minutes=60)
    found = verify(held, "--wait", 2)

    unwell = {(each.check, each.subject): each for each in found.results if each.status != "ok"}
    assert {
        subject: each.status for (check, subject), each in unwell.items() if check in ("query", "alarm")
    } == {
        "wrong": "problem",
        "denied": "unchecked",
        "theirs": "unchecked",
        "old messages": "problem",
        "alerts undelivered": "problem",
        "scheduler silent": "problem",
        "status report silent": "problem",
        "runaway invocations": "unchecked",
    }
    assert "filtr" in unwell["query", "wrong"].cause
    assert "stillair-local-evnts" in unwell["alarm", "old messages"].cause
    (both,) = (each for each in answers.requests("logs.StartQuery") if "logGroupNames" in each)
    assert (len(both["logGroupNames"]), both["queryString"]) == (2, "filter a = 'all'")


@pytest.mark.long
def test_a_new_stack_whose_metrics_have_yet_to_come_has_no_problem(held, answers):
    held.cloudwatch.silent = {"Ticks", "Invocations", "Throttles", "ApproximateAgeOfOldestMessage"}
    deploy_ago(held, answers, minutes=5)
    found = verify(held, "--wait", 2)
    assert {each.status for each in found.results if each.check == "alarm"} == {"ok", "unchecked"}


def test_a_teams_dag_is_not_removed_for_its_id(held):
    held.publish(f'with DAG("{names.VERIFICATION_PREFIX}{"a" * 16}.copy"): EmptyOperator(task_id="t")')
    before = stored(held)
    assert (verify(held, "--clean").status, stored(held)) == (0, before)


@pytest.mark.long
def test_a_check_that_is_denied_or_breaks_is_not_a_pass_and_stops_no_other(held, answers):
    answers.refuse("cloudwatch.GetDashboard")
    answers["cloudwatch.DescribeAlarmHistory"] = {}
    found = verify(held)
    assert (found.unwell["query"].status, "alarm" in found.unwell) == ("unchecked", False)
    assert "The check itself broke, with KeyError in actions" in found.unwell["alarm's action"].text
    assert "OperatorPolicy" in found.unwell["query"].fix


@pytest.mark.long
@pytest.mark.parametrize("queue", ["wake", "tasks-default"])
def test_a_trigger_that_is_off_is_named_and_its_queue_gets_no_message(start, queue):
    lab = start()
    lab.stack.runtime.client("lambda").update_event_source_mapping(UUID=trigger_of(lab, queue), Enabled=False)
    before, found = stored(lab), verify(lab)
    assert (found.status, stored(lab)) == (1, before)
    assert f"The queue {queue} has no worker, and 0 messages wait" in found.unwell["triggers"].cause
    assert found.unwell.keys() > OF_DAGS
    assert not lab.stack._hub.queue(f"stillair-local-{queue}").held


@pytest.mark.long
def test_a_stack_of_another_release_gets_no_dag(start, monkeypatch):
    monkeypatch.setattr("stillair.operations.verifying.readiness.library_digest", lambda: "newer")
    found = verify(start())
    assert (found.unwell["scheduler"].status, found.unwell["retry"].status) == ("problem", "unchecked")
    assert "publishing" not in [each.check for each in found.results]


@pytest.mark.long
def test_a_permission_that_is_taken_away_is_named(start):
    lab = start(expect_errors=True)
    (role,) = (each for each in lab.stack._template.ids("AWS::IAM::Role") if each.startswith("Tasks"))
    statements = lab.stack._statements(role)
    statements[:] = [each for each in statements if "s3:GetObject" not in each["Action"]]
    found = verify(lab)
    lab.stack.denied.clear()
    assert (found.status, found.unwell["worker"].status) == (1, "problem")
    assert "not authorized to perform: s3:GetObject" in found.unwell["worker"].cause
    assert re.search(r"\| worker 1 \| problem \|.*s3:GetObject", Path("stillair-verify.md").read_text())


@pytest.mark.long
def test_a_full_stack_is_not_called_broken(start):
    lab = start()
    lab.publish('with DAG("busy"): BashOperator(task_id="t", bash_command="true", queue="default")')
    pools.set_parallelism(lab.store, 1)
    lab.stack.drop_messages = lambda queue, body: queue == "tasks-default"
    lab.trigger("busy")
    lab.stack.wait_until_idle()
    found = verify(lab, "--wait", 8)
    assert {found.unwell[each].status for each in OF_DAGS} == {"unchecked"}, found.unwell
    assert "parallelism" in found.unwell["worker"].cause
    assert [run.dag_id for run in lab.runs()] == ["busy"]


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_removes_its_dags_when_it_is_interrupted_and_again_while_it_does_so(
    start, answers, request, ending
):
    lab, once, again = start(), threading.Lock(), threading.Lock()
    before = stored(lab)

    # A shell has its background jobs ignore SIGINT.
    request.addfinalizer(partial(signal.signal, ending, signal.signal(ending, signal.default_int_handler)))

    def interrupt(**request):
        if request["QueueUrl"].endswith("events") and once.acquire(blocking=False):
            os.kill(os.getpid(), ending)

    def interrupt_removal(**request):
        if any("Delete" in each for each in request["TransactItems"]) and again.acquire(blocking=False):
            os.kill(os.getpid(), ending)

    answers["sqs.SendMessageBatch"], answers["dynamodb.TransactWriteItems"] = interrupt, interrupt_removal
    found = verify(lab)
    lab.pass_minutes(1)
    assert (found.status, found.unwell["retry"].text) == (2, "The command was interrupted.")
    assert (stored(lab), again.locked()) == (before, True)


@pytest.mark.long
def test_two_at_once_leave_one_another_alone(start):
    lab = start()
    before, env = stored(lab), os.environ | lab.stack.environment
    with ThreadPoolExecutor() as threads:
        both = list(threads.map(lambda name: stillair("verify", "--report", name, env=env), ("a.md", "b.md")))
    for ran in both:
        passes = re.findall(r"(?m)^ok +(\w+)", ran.stdout)
        assert set(passes) > OF_DAGS - {"log fields"}, ran.stdout + ran.stderr
        assert "an earlier verify" not in ran.stdout
    assert stored(lab) == before


@pytest.mark.long
def test_it_removes_what_a_killed_one_left_and_spares_one_that_is_under_way(start, answers):
    lab = start()
    before, killed = stored(lab), leave_behind(lab, "a")
    alone = stored(lab)
    alive = leave_behind(lab, "b")
    ours = {key: value for key, value in stored(lab).items() if key not in alone}
    # One whose lease and DAGs have gone, and whose event then came out of the queue.
    late = names.VERIFICATION_PREFIX + "c" * 16
    lab.send(late, dags.HOURS[0], id=belongings.event_id(late, dags.HOURS[0]))

    def with_an_old_lease(**request):
        if request.get("Prefix") == belongings.LEASES:
            listed = lab.stack.runtime.client("s3").list_objects_v2(Bucket=request["Bucket"], Prefix="verif")
            for each in listed["Contents"]:
                each["LastModified"] -= belongings.LEASE * each["Key"].endswith(killed)
            return {
                "Contents": [
                    {name: each[name] for name in ("Key", "LastModified")} for each in listed["Contents"]
                ]
            }
        return None

    answers["s3.ListObjectsV2"] = with_an_old_lease
    found = verify(lab, "--clean")
    statuses = {each.subject: each.status for each in found.results}
    assert (found.status, statuses) == (0, {None: "ok", killed: "ok", late: "ok", alive: "warning"})
    assert stored(lab) == before | ours


def test_a_reader_and_a_wrong_report_path_are_refused_before_anything_is_made(held):
    before = stored(held)
    as_reader, nowhere = run_verify(held, policy="Reader"), run_verify(held, "--report", "absent/report.md")
    held.stack.denied.clear()
    assert (as_reader.returncode, "OperatorPolicy" in as_reader.stderr) == (2, True)
    assert (nowhere.returncode, "absent/report.md cannot be written" in nowhere.stderr) == (2, True)
    assert stored(held) == before


def test_the_report_has_of_a_cause_only_what_aws_calls_it():
    cause = (
        "AcmeError: An error occurred (AccessDenied) when calling the PutObject operation: User: arn:aws:sts"
        "::123456789012:role/acme is not authorized to perform: s3:PutObject on acme-bucket because no "
        "permissions boundary allows it. password=hunter2 ann@acme.example 10.0.0.7 acme:Payroll"
    )
    result = Result(
        check="worker", status="problem", text="It failed.", subject="acme", cause=cause, fix="acme"
    )
    began_at = datetime(2026, 3, 1, tzinfo=UTC)
    written = report(
        Outcome(began_at=began_at, seconds=61, region="eu-west-1", release="abc", results=[result])
    )
    assert written.endswith(
        "| worker 1 | problem | It failed. | AccessDenied, PutObject, s3:PutObject, permissions boundary |\n"
    )
    assert "acme" not in written.lower()


def test_the_estimates_are_those_of_the_page_on_performance():
    page = " ".join((ROOT / "docs/internals/performance.md").read_text().split())
    assert f"about {running.TASK_TO_TASK_SECONDS * 1000:.0f} ms, with warm functions" in page
    assert f"A cold worker adds about {running.COLD_WORKER_SECONDS:.0f} s" in page
    assert f"median, 99th percentile | {calling.ONE_TASK_RUN_SECONDS} s" in page


@pytest.mark.long
def test_doctors_probe_passes_on_a_queue_that_is_limited_to_its_own_variables(start):
    lab = start('queues.default.only_variables = ["rates"]')
    assert "probe" not in findings(lab, probe_seconds=60)
