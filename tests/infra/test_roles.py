"""The showcase under the template's roles, with each command under the policy that the docs give it."""

import json
import shlex
import shutil
from datetime import timedelta
from pathlib import Path

import boto3
import click
import pytest
import urllib3
from botocore.exceptions import ClientError

from stillair.cli.main import main
from stillair.operations.runs.triggering import trigger
from stillair.store.audit_log import Change
from tests.api.support import Client, shared_lab
from tests.cutover.stand_in import CREDENTIALS, StandIn, day
from tests.harness import stillair_here, write_dag
from tests.showcase import filling

SECRET = "hunter2-hunter2"
SOURCE = "--source showcase"
MORE = """
lake = Asset("lake", watchers=[S3Watcher("s3://lake/*.csv")])
with DAG("from_lake", schedule=[lake]):
    EmptyOperator(task_id="t")

from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import AssetWatcher

flagged = Asset("flagged", watchers=[AssetWatcher("flag", FileDeleteTrigger("flag"))])
with DAG("from_flag", schedule=[flagged], is_paused_upon_creation=True):
    EmptyOperator(task_id="t")

with DAG("moved", schedule="@daily", start_date=datetime(2026, 3, 1), is_paused_upon_creation=True):
    EmptyOperator(task_id="t")

from airflow.providers.standard.operators.hitl import HITLEntryOperator
with DAG("asking"):
    HITLEntryOperator(task_id="form", subject="Which key?", params={"api_key": ""})

with DAG("reporting"):
    EmptyOperator(task_id="t", outlets=[Asset("report")])

with DAG("changing"):
    EmptyOperator(task_id=Variable.get("step", default="first"))
"""
RUN = "partner_export mine"
# Each of these is run under its policy beside its own tests.
TRIED_ELSEWHERE = {"preflight", "verify", "backup", "restore", "remove", "users"}
TRIED_ELSEWHERE |= {"tasks replay"}
# In order: who runs it, whether it changes the stack, and the command.
COMMANDS = [
    ("Publisher", False, f"dags publish DAGS {SOURCE} --dry-run"),
    ("Publisher", False, "dags check DAGS --stack stillair-local"),
    ("Publisher", True, "dags pause sessions_daily"),
    ("Producer", False, "events send hourly_clicks --key 2026-03-10T00 --id missed"),
    ("Publisher", True, "dags unpause sessions_daily --replay"),
    ("Operator", True, f"variables set password {SECRET}"),
    ("Operator", True, "variables set step second"),
    ("Publisher", True, "dags reparse"),
    ("Publisher", True, "dags rollback changing --yes"),
    ("Operator", True, f"""dags trigger partner_export --run-id mine --conf '{{"token": "{SECRET}"}}'"""),
    ("Reader", False, "hitl list"),
    ("Reader", False, "hitl show asking mine form"),
    ("Operator", True, f"hitl answer asking mine form --param api_key={SECRET}"),
    ("Reader", False, "dags list"),
    ("Reader", False, "dags list-import-errors"),
    ("Reader", False, "dags next-execution orders_nightly"),
    ("Reader", False, "assets list"),
    ("Reader", False, "assets details hourly_clicks"),
    ("Operator", True, "assets materialize report"),
    ("Reader", False, "dags details orders_nightly"),
    ("Reader", False, "dags show orders_nightly"),
    ("Reader", False, "dags versions orders_nightly"),
    ("Reader", False, "dags list-runs orders_nightly"),
    ("Reader", False, f"dags state {RUN}"),
    ("Reader", False, "runs list"),
    ("Reader", False, f"runs show {RUN}"),
    ("Reader", False, f"runs callbacks {RUN}"),
    ("Reader", False, "tasks list partner_export"),
    ("Reader", False, "tasks state partner_export send mine"),
    ("Reader", False, f"tasks states-for-dag-run {RUN}"),
    ("Reader", False, f"tasks logs orders_nightly {filling.FAILED_RUN} check_totals"),
    ("Reader", False, "why sessions_daily 2026-03-09"),
    ("Reader", False, "lineage"),
    ("Reader", False, "workers"),
    ("Reader", False, "watchers list"),
    ("Reader", False, "watchers logs flag"),
    ("Reader", False, "doctor --no-probe"),
    ("Reader", False, "alerts list"),
    ("Reader", False, "audit-log"),
    ("Reader", False, "partitions list sessions_daily"),
    ("Reader", False, "partitions show sessions_daily 2026-03-09"),
    ("Reader", False, "events show missed"),
    ("Reader", False, "events rejected"),
    ("Reader", False, "events objects s3://lake"),
    ("Reader", False, "pools list"),
    ("Reader", False, "pools get default_pool"),
    ("Reader", False, "pools export HERE/pools.json"),
    ("Reader", False, "parallelism"),
    ("Reader", False, "backfill list"),
    ("Reader", False, "backfill show 1"),
    ("Operator", False, "tasks clear partner_export --dry-run"),
    ("Operator", True, "tasks clear partner_export --run-id mine --yes"),
    ("Operator", True, "runs clear ^partner --dag-regex --run-id mine --yes"),
    ("Operator", True, f"tasks mark {RUN} send success --yes"),
    ("Operator", True, f"runs mark {RUN} failed --yes"),
    ("Operator", True, "tasks move orders_nightly check_totals --back"),
    ("Operator", True, "backfill create --dag-id churn_model --from-date 2026-03-01 --to-date 2026-03-10"),
    ("Operator", True, "backfill cancel 2 --yes"),
    ("Operator", True, f"""events send hourly_clicks --key 2026-03-08T03 --extra '{{"dsn": "{SECRET}"}}'"""),
    ("Operator", True, "partitions refresh --yes"),
    ("Operator", True, "partitions fire sessions_daily 2026-03-09 --yes"),
    ("Operator", True, "partitions drop sessions_daily 2026-03-10 --yes"),
    ("Operator", True, "events resend --yes"),
    ("Operator", True, "events dismiss --yes"),
    ("Operator", True, "events replay conversion_report daily_sessions --yes"),
    ("Operator", True, "events send-objects s3://lake --yes"),
    ("Operator", False, "dead-letters list"),
    ("Operator", True, "dead-letters resend --queue events"),
    ("Operator", True, "dead-letters discard --yes"),
    ("Operator", True, "pools set warehouse 2"),
    ("Operator", True, "pools delete warehouse --yes"),
    ("Operator", True, "pools import HERE/pools.json"),
    ("Operator", True, "parallelism 16"),
    ("Operator", True, "hold"),
    ("Operator", True, "release"),
    ("Operator", False, "variables list"),
    ("Operator", False, "variables get password"),
    ("Operator", True, "variables export HERE/variables.json"),
    ("Operator", True, "variables delete password --yes"),
    ("Operator", True, "variables import HERE/variables.json --yes"),
    ("Operator", True, f"connections add db --conn-type http --conn-login {SECRET} --conn-host {SECRET}"),
    ("Operator", False, "connections list"),
    ("Operator", False, "connections get db"),
    ("Operator", True, "connections export HERE/exported.yaml"),
    ("Operator", True, "connections add here --conn-uri fs://?path=/"),
    ("Operator", True, "connections test here"),
    ("Operator", True, "connections delete db --yes"),
    ("Operator", True, "connections import HERE/connections.json"),
    ("Operator", True, "alerts test"),
    ("Operator", True, "doctor"),
    ("Operator", True, "cutover AIRFLOW --switch --accept-schedule"),
    ("Operator", True, "dags delete partner_export --yes"),
]
# These reach no stack. What is done through `ui` is recorded by the API.
OTHERS = {"run", "dev", "init", "update", "install", "python", "ui", "events schema", "tasks test"}
OTHERS |= {"dags test", "tasks render", "dags next", "partitions preview", "version", "completion"}


def leaves(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from (
            leaves(command, (*path, name)) if isinstance(command, click.Group) else [" ".join((*path, name))]
        )


def name_of(line):
    return next(name for name in leaves(main) if f"{line} ".startswith(f"{name} "))


def run_as(lab, policy, line):
    words = shlex.split(line.replace("DAGS", str(lab.folder)).replace("HERE", str(lab.folder.parent)))
    result = stillair_here(*words, env=lab.stack.as_person(policy) | CREDENTIALS)
    lab.stack.wait_until_idle()
    return result


def entries(lab, line=""):
    return json.loads(run_as(lab, "Reader", f"audit-log --json --limit 100 {line}").stdout)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with shared_lab(tmp_path_factory, start_at=filling.START, monitors=True) as lab:
        yield lab


@pytest.fixture
def denied(lab):
    """For a test that has requests refused on purpose."""
    yield lab.stack.denied
    lab.stack.denied.clear()


def test_each_command_is_tried_here_or_reaches_no_stack():
    assert {name_of(line) for _, _, line in COMMANDS} | OTHERS == {
        each for each in leaves(main) if not {each, each.split()[0]} & TRIED_ELSEWHERE
    }


@pytest.mark.long
def test_the_showcase_runs_and_each_command_that_changes_it_is_in_the_audit_log(new_lab):
    lab = new_lab(start_at=filling.START, monitors=True, expect_errors=True)
    stack, runtime = lab.stack, lab.stack.runtime
    shutil.copytree(Path(filling.__file__).with_name("dags"), lab.folder, dirs_exist_ok=True)
    write_dag(lab.folder, MORE)
    runtime.client("s3").create_bucket(Bucket="lake")
    runtime.client("s3").put_object(Bucket="lake", Key="one.csv", Body=b"")
    published = run_as(lab, "Publisher", f"dags publish DAGS {SOURCE}")
    assert (published.returncode, stack.denied) == (0, []), published.stderr
    trigger(lab.store, "asking", None, {}, "mine")
    filling.bring_to_life(lab)
    stack.survey()
    for queue in ("dead-events", "dead-wake"):
        runtime.client("sqs").send_message(QueueUrl=runtime.settings.queue_url(queue), MessageBody="{}")
    (lab.folder.parent / "connections.json").write_text(json.dumps({"other": f"http://me:{SECRET}@host"}))

    failures = {}
    with StandIn(3) as airflow:
        airflow.add_dag("moved")
        airflow.add_run("moved", day(1), {"t": "success"})
        for policy, _, line in COMMANDS:
            result = run_as(lab, policy, line.replace("AIRFLOW", airflow.url))
            # A producer goes on without the audit log, and without checking the asset's name.
            stack.denied[:] = [each for each in stack.denied if each[0] != "ProducerPolicy"]
            fine = (0, 1) if line.startswith("doctor") else (0,)
            if result.returncode not in fine or stack.denied:
                failures[line] = result.stderr or result.stdout, set(stack.denied)
                stack.denied.clear()
    assert not failures, "\n".join(map(str, failures.items()))

    logged = [each for each in reversed(entries(lab)) if "command" in each["extra"]]
    expected = ["dags publish", *(name_of(line) for _, changes, line in COMMANDS if changes)]
    assert [each["extra"]["command"] for each in logged] == expected
    assert {each["owner"] for each in logged} == {runtime.client("sts").get_caller_identity()["Arn"]}
    assert SECRET not in json.dumps(logged)
    by_event = {each["event"]: each for each in logged}
    assert by_event["cli_dags_trigger"]["extra"]["conf"] == {"token": "***"}
    assert (by_event["cli_variables_set"]["extra"]["key"], by_event["cli_hold"]["extra"]["exit_status"]) == (
        "step",
        0,
    )
    of_dag = Client(lab).get("/api/v2/eventLogs", dag_id="partner_export")["event_logs"]
    assert [(each["event"], each["run_id"]) for each in of_dag] == [
        ("cli_dags_publish", None),
        *(
            (f"cli_{each}", "mine")
            for each in ("dags_trigger", "tasks_clear", "runs_clear", "tasks_mark", "runs_mark")
        ),
        ("cli_dags_delete", None),
    ]

    # Over HTTP, the API's function runs under its own role.
    paths = urllib3.request("GET", f"{stack.endpoint}/openapi.json").json()["paths"]
    for path in (path for path, methods in paths.items() if "get" in methods and "{" not in path):
        assert urllib3.request("GET", stack.endpoint + path).status < 500, path
    change = urllib3.request("PATCH", f"{stack.endpoint}/api/v2/dags/moved", json={"is_paused": True})
    assert change.status == 200


def test_the_scheduler_may_find_out_whether_the_stack_sends_email(lab, denied):
    task = {"operator": "airflow.providers.standard.operators.empty.EmptyOperator", "email": "a@example.com"}
    address = f"{lab.stack.endpoint}/api/stillair/v1/definitions/mailing"
    reply = urllib3.request("PUT", address, json={"mailing": {"tasks": {"t": task}}}, timeout=60)
    assert denied == []
    assert "the stack sends no email" in reply.data.decode()


def test_a_viewer_has_only_the_api_and_a_command_says_so(lab, denied):
    statements = lab.stack._template.properties("ViewerPolicy")["PolicyDocument"]["Statement"]
    assert [each["Action"] for each in statements] == [
        ["sqs:GetQueueUrl", "sqs:ListQueueTags"],
        "execute-api:Invoke",
    ]
    for line in ("dags list", "runs show a b", "workers", "audit-log", "partitions list a", "hold"):
        result = run_as(lab, "Viewer", line)
        assert result.returncode == 2
        assert "`stillair ui`, use a role that has its ReaderPolicy" in " ".join(result.stderr.split())


def test_a_command_that_cannot_be_recorded_changes_nothing(lab, denied):
    result = run_as(lab, "Reader", "pools set unrecorded 1")
    assert (result.returncode, "the audit log could not be written" in result.stderr) == (2, True)
    assert [action for _, action, _ in denied] == ["s3:PutObject"]


def test_a_refused_question_leaves_no_entry_and_a_failure_has_its_exit_status(lab, denied):
    lab.publish('with DAG("one"): EmptyOperator(task_id="t")')
    assert run_as(lab, "Operator", "dags delete one").returncode == 1
    assert run_as(lab, "Publisher", "dags trigger one").returncode == 2
    run_id = json.loads(run_as(lab, "Operator", "dags trigger one --json").stdout)["run_id"]
    made, refused = entries(lab, "--dag one")
    assert [each["extra"]["exit_status"] for each in (made, refused)] == [0, 2]
    assert (
        entries(lab, f"--run-id {run_id}") == entries(lab, f"--dag one --after {refused['when']}") == [made]
    )
    assert entries(lab, f"--dag one --before {made['when']}") == [refused]
    listed = run_as(lab, "Reader", "audit-log").stdout
    assert (listed.splitlines()[0], "cli_dags_trigger" in listed) == ("Audit log", True)


def test_a_profile_that_assumes_a_role_is_recorded_as_that_role_and_only_for_changes(lab, tmp_path):
    account = lab.stack.runtime.client("sts").get_caller_identity()["Account"]
    # Credentials with so little time left are fetched again for each request.
    (tmp_path / "config").write_text(
        f"[profile ci]\nrole_arn = arn:aws:iam::{account}:role/deployer\nrole_session_name = job\n"
        "credential_source = Environment\nduration_seconds = 900\n"
    )
    env, before = lab.stack.environment | {"AWS_CONFIG_FILE": str(tmp_path / "config")}, entries(lab)
    for line in ("pools list", "pools set assumed 1"):
        assert stillair_here(*line.split(), "--profile", "ci", env=env).returncode == 0
    made, *earlier = entries(lab)
    assert (made["owner"], earlier) == (f"arn:aws:sts::{account}:assumed-role/deployer/job", before)


def test_a_file_whose_name_is_not_utf_8_is_recorded(lab, tmp_path):
    file = tmp_path / "caf\udce9.json"
    file.write_text('{"imported": {"slots": 1}}')
    assert run_as(lab, "Operator", f"pools import {file}").returncode == 0
    assert entries(lab)[0]["extra"]["file"] == f"{tmp_path}/caf\ufffd.json"


def test_no_role_can_alter_the_audit_log_and_no_task_can_add_to_it(lab, denied):
    stack, settings = lab.stack, lab.stack.runtime.settings
    earlier = Change(number=1, at=filling.START - timedelta(days=1), user="earlier", operation="patch_dag")
    lab.store.db.commit(earlier.save())
    run_as(lab, "Operator", "pools set kept 1")
    before = entries(lab)
    assert (before[0]["event"], before[-1]["owner"]) == ("cli_pools_set", "earlier")
    entry = {"Bucket": settings.bucket, "Key": f"changes/asked/{before[0]['event_log_id']}"}
    item = {
        "TableName": settings.table("partitions"),
        "Key": {"pk": {"S": "CHANGE#"}, "sk": {"S": f"{1:020}"}},
    }
    session = boto3.Session(region_name=stack.environment["AWS_REGION"])
    (worker,) = [each for each in stack._template.ids("AWS::IAM::Role") if each.startswith("Tasks")]

    for caller in (worker, "SchedulerRole", "PublisherPolicy", "OperatorPolicy"):
        keys = {"endpoint_url": stack.endpoint, "aws_access_key_id": caller, "aws_secret_access_key": "any"}
        s3, dynamodb = session.client("s3", **keys), session.client("dynamodb", **keys)
        attempts = [
            (s3.put_object, entry),
            (s3.put_object, entry | {"IfNoneMatch": "*"}),
            (s3.delete_object, entry),
            (dynamodb.delete_item, item),
            (dynamodb.update_item, item | {"UpdateExpression": "REMOVE body"}),
            *[(s3.put_object, entry | {"Key": "changes/asked/2", "IfNoneMatch": "*"})] * (caller == worker),
        ]
        for attempt, request in attempts:
            with pytest.raises(ClientError, match=r"AccessDenied|PreconditionFailed"):
                attempt(**request)
    assert entries(lab) == before
