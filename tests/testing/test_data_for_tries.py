"""What a tested task finds in AWS: the data of `stillair dev`, of the fixture, or of a test's `mock_aws`."""

import json
import os
import subprocess
import sys
from collections import Counter

import boto3
import pytest
from moto import mock_aws

from stillair import Connection, Variable, send_event
from stillair.errors import StillairError
from stillair.local.debugging.origin import Origin
from stillair.local.server import LoopbackServer
from stillair.local.variables import to_reach
from stillair.secrets.backends import AwsBackend
from tests.cli.test_layouts import write
from tests.harness import stillair_here, write_dag
from tests.testing.test_in_process import one_task

READER = """
import os, boto3

with DAG("d"):
    @task
    def read():
        s3 = boto3.client("s3")
        s3.head_object(Bucket="lake", Key="in/a b+é")
        return s3.get_object(Bucket="lake", Key="in/a b+é")["Body"].read().decode()

    @task
    def change():
        s3 = boto3.client("s3")
        s3.copy_object(Bucket="lake", Key="in/copy", CopySource="lake/other")
        s3.delete_object(Bucket="lake", Key="in/gone")
        s3.delete_objects(Bucket="lake", Delete={"Objects": [{"Key": "in/x&y"}]})
        s3.put_object(Bucket="lake", Key="in/over", Body=b"new")
        keys = [each["Key"] for each in s3.list_objects_v2(Bucket="lake", Prefix="in/")["Contents"]]
        head = s3.head_object(Bucket="lake", Key="in/copy")
        seen = [Variable.get("team"), Variable.get("given"), Connection.get("db").host]
        Variable.set("team", "changed")
        over = s3.get_object(Bucket="lake", Key="in/over")["Body"].read().decode()
        return [keys, head["ContentType"], head["Metadata"], over, *seen, Variable.get("team")]

    @task
    def direct():
        boto3.client("s3", endpoint_url=os.environ["DEV"]).put_object(Bucket="lake", Key="direct", Body=b"")

    read(), change()
    if "DEV" in os.environ:
        direct()
"""
KEYS = ["in/a b+é", "in/gone", "in/over", "in/x&y", "other"]


@pytest.fixture
def dev(lab):
    s3, runtime = lab.stack.runtime.client("s3"), lab.stack.runtime
    s3.create_bucket(Bucket="lake")
    for key in KEYS:
        s3.put_object(Bucket="lake", Key=key, Body=b"rows", ContentType="text/csv", Metadata={"by": "me"})
    prefix = runtime.settings.secrets_prefix
    for name in ("team", "given"):
        AwsBackend(prefix, runtime.client).put("variable", name, "dev's")
    runtime.client("secretsmanager").create_secret(
        Name=f"{prefix}/connections/db", SecretString="http://host"
    )
    return lab


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--use-executor"]])
def test_dags_test_sees_devs_data_and_changes_none(dev, tmp_path, options):
    file, before = write_dag(tmp_path / "copy", READER), Counter(dev.stack.requests)
    variables = dev.stack.environment | {"AIRFLOW_VAR_GIVEN": "the shell's"}

    done = stillair_here("dags", "test", "d", "-S", file, "--json", *options, env=variables)

    assert {each["task_id"]: each["return_value"] for each in json.loads(done.stdout)["tasks"]} == {
        "read": "rows",
        "change": [
            ["in/a b+é", "in/copy", "in/over"],
            *("text/csv", {"by": "me"}, "new", "dev's", "the shell's", "host", "changed"),
        ],
    }, done.stderr
    assert f"connections of `stillair dev` at {dev.stack.endpoint}" in done.stderr
    assert all(name.startswith(("Get", "List", "Describe")) for _, name in dev.stack.requests - before)


@pytest.mark.long
def test_a_replay_from_dev_reads_its_objects(dev):
    dev.publish(READER.replace("read(), change()", "read()"))
    run_id = dev.run("d").run_id

    done = stillair_here(
        "tasks", "replay", "d", run_id, "read", "-S", dev.folder, "--json", env=dev.stack.environment
    )

    assert json.loads(done.stdout)["return_value"] == "rows", done.stderr


@pytest.mark.long
def test_a_client_keeps_the_address_that_its_task_gave_it(dev, tmp_path):
    variables = dev.stack.environment | {"DEV": dev.stack.endpoint}

    done = stillair_here(
        "tasks", "test", "d", "direct", "-S", write_dag(tmp_path / "copy", READER), env=variables
    )

    assert done.returncode == 0, done.stderr
    assert dev.stack.runtime.client("s3").head_object(Bucket="lake", Key="direct")["ContentLength"] == 0


@pytest.mark.long
def test_with_dev_stopped_the_banner_and_the_failure_say_that_the_mock_is_empty(tmp_path):
    (stopped := LoopbackServer()).close()
    variables = to_reach(stopped.endpoint) | {"STILLAIR_STACK": "stillair-local"}

    done = stillair_here("tasks", "test", "d", "read", "-S", write_dag(tmp_path, READER), env=variables)

    said = " ".join(done.stderr.split())
    assert done.returncode == 1 and "which does not answer" in said
    assert "asked for s3://lake/in/a b+é" in said
    assert said.count("The mock starts empty") == said.count("--task-profile") == 2


@pytest.mark.parametrize(
    "other",
    [
        {"STILLAIR_STACK": "prod"},
        {"AWS_ACCESS_KEY_ID": "real"},
        {"AWS_ENDPOINT_URL": "https://example.invalid"},
    ],
)
def test_no_other_stack_is_read(other, monkeypatch):
    monkeypatch.setattr(
        "stillair.local.debugging.origin.LocalSession", lambda _: pytest.fail("It was asked.")
    )
    assert (
        Origin.reached_by(to_reach("http://127.0.0.1:1") | {"STILLAIR_STACK": "stillair-local"} | other)
        is None
    )


@pytest.mark.long
def test_tasks_use_a_tests_mock_aws_and_the_stack_stays_apart(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_ENDPOINT_URL")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")

    def work():
        rows = boto3.client("s3").get_object(Bucket="lake", Key="in")["Body"].read()
        s3.put_object(Bucket="lake", Key="out", Body=rows.upper())
        own_keys = boto3.Session("from-a", "connection")
        own_keys.client("sqs").send_message(QueueUrl=queue, MessageBody="done")
        Variable.set("kept", "in the stack")
        send_event("lake")
        return Variable.get("kept")

    for _ in range(2):
        with mock_aws():
            s3, sqs = boto3.client("s3"), boto3.client("sqs")
            s3.create_bucket(Bucket="lake", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
            s3.put_object(Bucket="lake", Key="in", Body=b"rows")
            queue = sqs.create_queue(QueueName="news")["QueueUrl"]

            assert one_task(work).test().xcom_pull("t") == "in the stack"

            assert s3.get_object(Bucket="lake", Key="out")["Body"].read() == b"ROWS"
            assert sqs.receive_message(QueueUrl=queue)["Messages"][0]["Body"] == "done"
            assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == ["lake"]
            assert boto3.client("dynamodb", "us-east-1").list_tables()["TableNames"] == []
            assert boto3.client("ssm", "us-east-1").describe_parameters()["Parameters"] == []


@pytest.mark.long
def test_dag_test_sees_what_the_fixture_holds(stillair, capsys):
    def work():
        rows = boto3.client("s3").get_object(Bucket="lake", Key="in")["Body"].read().decode()
        return [rows, Variable.get("team"), Connection.get("db").host]

    assert one_task(work).test().state == "failed"
    assert "asked for s3://lake/in, which the mock of AWS does not have" in capsys.readouterr().err
    stillair.client("s3").create_bucket(Bucket="lake")
    stillair.client("s3").put_object(Bucket="lake", Key="in", Body=b"rows")
    stillair.set_variable("team", "data")
    stillair.set_connection("db", "http://host")

    assert one_task(work).test().xcom_pull("t") == ["rows", "data", "host"]
    with pytest.raises(StillairError, match="would empty that stack"), mock_aws():
        pass
    assert stillair.client("s3").list_objects_v2(Bucket="lake")["KeyCount"] == 1


@pytest.mark.long
def test_the_fixture_inside_a_mock_still_gives_its_variables(stillair, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with mock_aws():
        boto3.client("s3").create_bucket(Bucket="lake")
        stillair.set_variable("team", "data")

        run = one_task(
            lambda: [Variable.get("team"), boto3.client("s3").list_buckets()["Buckets"][0]["Name"]]
        ).test()

        assert run.xcom_pull("t") == ["data", "lake"]
        assert [each["Name"] for each in boto3.client("s3").list_buckets()["Buckets"]] == ["lake"]


@pytest.mark.long
def test_pytest_imports_from_the_dag_folder_with_no_settings(tmp_path):
    test = "import mine, helper, dags.mine, json\ndef test_it():\n    assert json.dumps(mine.WORD)"
    files = {"dags/mine.py": "WORD = 1", "dags/colorsys.py": "oops", "plugins/helper.py": ""}
    write(tmp_path, files | {"tests/test_mine.py": "import colorsys\n" + test})
    command = [sys.executable, "-P", "-m", "pytest", "--disable-plugin-autoload", "-p", "stillair", "tests"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert "1 passed" in done.stdout, done.stdout + done.stderr
