import json
import sys
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stillair.errors import StillairError
from stillair.local.account.lending import TaskAccount
from stillair.local.clock import _real_time
from stillair.local.variables import ACCOUNT_VARIABLE, KEYS_TOKEN_FILE, KEYS_URL
from tests.containers.bench import stage
from tests.containers.docker import FakeDocker
from tests.harness import stillair_here, tasks_of, write_dag

DAGS = """
import boto3

REGION = boto3.Session().region_name

with DAG("d", tags=[REGION]):
    @task(outlets=[Asset("made")])
    def write():
        boto3.client("s3").put_object(Bucket="lake", Key="from-task", Body=b"1")
        Variable.set("seen", Variable.get("seen", "no") + "!")
        send_event("sent")
        send_event("sent", extra={"own": True}, client=boto3.client("sqs"))
        return "x" * 100_000

    @task
    def read(large):
        return [len(large), Variable.get("seen"), REGION, datetime.now().year]

    read(write())

with DAG("after", schedule=Asset("sent"), max_active_runs=1):
    EmptyOperator(task_id="t")
"""


@pytest.mark.long
def test_tasks_reach_the_account_and_nothing_of_the_stack_does(cloud, new_lab):
    with TaskAccount("dev") as account:
        lab = new_lab(account=account, start_at=datetime(2020, 5, 1, tzinfo=UTC))
        (change,) = [each for each in lab.publish(DAGS).changes if each.dag_id == "d"]
        run = lab.run("d")

    assert tasks_of(run)["read"].return_value == [100_000, "no!", "eu-west-2", 2020], run
    assert change.status == "added"
    assert lab.runs("after")
    assert lab.stack.requests["sqs", "SendMessage"] >= 2
    asked = cloud.requests()
    assert [(each["what"], each["key"], each["region"]) for each in asked] == [
        ("sts:GetCallerIdentity", "DEVKEY", "eu-west-2"),
        ("s3:PutObject", "DEVKEY", "eu-west-2"),
    ]
    # AWS would refuse a signature from the stack's year.
    signed_at = datetime.strptime(asked[1]["date"], "%Y%m%dT%H%M%S%z")
    assert abs(signed_at.timestamp() - _real_time()) < 900
    assert str(account).startswith("the AWS account 123456789012 in eu-west-2, as arn:aws:sts::123456789012:")


def test_a_test_reaches_the_account_and_a_key_that_it_returns_is_masked(cloud, tmp_path):
    source = """
        import boto3

        with DAG("d"):
            @task
            def leak():
                boto3.client("s3").list_buckets()
                return {"key": boto3.Session().get_credentials().secret_key}
            leak()
    """
    done = stillair_here(
        "dags", "test", "d", "-S", write_dag(tmp_path, source), "--task-profile", "dev", "--json"
    )

    assert json.loads(done.stdout)["tasks"][0]["return_value"] == {"key": "***"}, done.stderr
    assert [each["what"] for each in cloud.requests()] == ["sts:GetCallerIdentity", "s3:ListBuckets"]


@pytest.mark.long
def test_a_key_that_a_worker_returns_is_masked_in_the_table(cloud, tmp_path):
    source = """
        import boto3

        with DAG("d"):
            task(lambda: boto3.Session().get_credentials().secret_key, task_id="leak")()
    """
    options = "--task-profile", "dev", "--use-executor"

    done = stillair_here("dags", "test", "d", "-S", write_dag(tmp_path, source), *options)

    assert '"***"' in done.stdout and cloud.secret not in done.stdout + done.stderr


@pytest.mark.long
def test_no_ambient_setting_lets_a_task_out(cloud, new_lab, monkeypatch):
    with TaskAccount("dev") as account:
        for name, value in (account.environment | {"AWS_PROFILE": "dev"}).items():
            monkeypatch.setenv(name, value)
        lab = new_lab()
        lab.publish(DAGS)
        run = lab.run("d")

    assert "NoSuchBucket" in tasks_of(run)["write"].tries[-1].error
    assert [each["what"] for each in cloud.requests()] == ["sts:GetCallerIdentity"]


@pytest.mark.long
def test_programs_reach_the_account_but_no_other_profile_and_their_keys_are_masked(cloud, new_lab):
    script = (
        "import boto3; boto3.client('s3').list_buckets(); "
        "print('key', boto3.Session().get_credentials().secret_key)"
    )
    commands = f'env; cat $AWS_CONFIG_FILE; {sys.executable} -c "{script}"'
    commands += f" && env -u _X_AMZN_TRACE_ID {sys.executable} -m stillair variables set from_bash yes"
    source = f"""
        import boto3

        with DAG("d"):
            BashOperator(task_id="bash", bash_command={commands!r})
            @task
            def leak():
                raise ValueError(boto3.Session(profile_name="dev").get_credentials().secret_key)
            @task
            def other():
                boto3.Session(profile_name="prod").client("s3").list_buckets()
            leak(), other()
    """
    with TaskAccount("dev") as account:
        lab = new_lab(account=account)
        lab.publish(source)
        tasks = tasks_of(lab.run("d"))

    assert tasks["bash"].state == "success", lab.logs
    assert tasks["leak"].tries[-1].error == "ValueError: ***"
    assert "profile (prod) could not be found" in tasks["other"].tries[-1].error
    assert "key ***" in [record.get("output") for record in lab.logs]
    assert cloud.secret not in json.dumps(lab.logs, default=str)
    assert [each["what"] for each in cloud.requests()] == ["sts:GetCallerIdentity", "s3:ListBuckets"]


@pytest.mark.long
def test_a_wait_takes_real_time_and_a_retry_does_not(cloud, new_lab):
    source = """
        import time_machine

        def now():
            return time_machine.escape_hatch.time.time()

        with DAG("d", schedule=Asset("files", watchers=[S3Watcher("s3://lake/in/*")])):
            for mode in ("poke", "reschedule"):
                @task.sensor(task_id=mode, mode=mode, poke_interval=2)
                def wait(task_state_store):
                    first = task_state_store.get("first") or task_state_store.set("first", now())
                    return PokeReturnValue(bool(first), first and now() - first)
                wait()

            @task(retries=1, retry_delay=timedelta(days=1))
            def flaky(ti):
                assert ti.try_number == 2
            flaky()
    """
    with TaskAccount("dev") as account:
        lab = new_lab(account=account)
        lab.publish(source)
        lab.publish(source)
        tasks = tasks_of(lab.run("d"))

    assert min(tasks["poke"].return_value, tasks["reschedule"].return_value) >= 1.9
    assert tasks["flaky"].state == "success"
    (warning,) = [each["message"] for each in lab.logs if each.get("action") == "bucket_unheard"]
    assert "bucket lake does not report to this stack" in warning


@pytest.mark.long
def test_a_container_gets_the_keys_and_its_log_does_not(cloud, new_lab, tmp_path, monkeypatch):
    docker = FakeDocker(tmp_path, monkeypatch)
    with TaskAccount("dev") as account:
        lab = new_lab(account=account, stage=stage())
        lab.publish("""
            from airflow.providers.docker.operators.docker import DockerOperator

            with DAG("d"):
                script = "echo $AWS_REGION $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY"
                DockerOperator(task_id="t", image="alpine", command=["sh", "-c", script])
        """)
        (task,) = lab.run("d").tasks

    assert task.return_value == "eu-west-2 DEVKEY ***"
    assert cloud.secret not in str(docker.calls)
    assert [each["what"] for each in cloud.requests()] == ["sts:GetCallerIdentity"]


@pytest.mark.long
def test_the_option_names_the_account_before_anything_runs(cloud, tmp_path):
    write_dag(tmp_path, DAGS)
    (tmp_path / "input.json").write_text('{"trigger": [{"dag_id": "d"}]}')
    words = "run", tmp_path / "dags.py", "--input", tmp_path / "input.json", "--task-profile"

    result, unknown = stillair_here(*words, "role"), stillair_here(*words, "deb")

    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("Tasks reach the AWS account 123456789012 in eu-west-2, as arn:aws:sts::")
    assert "mock" not in result.stderr
    assert (unknown.returncode, unknown.stdout) == (2, "")
    assert [each["what"] for each in cloud.requests()] == [
        "sts:AssumeRole",
        "sts:GetCallerIdentity",
        "s3:PutObject",
    ]


def ask(account, token=None):
    reach = json.loads(account.environment[ACCOUNT_VARIABLE])
    headers = {"Authorization": token or Path(reach[KEYS_TOKEN_FILE]).read_text()}
    try:
        with urllib.request.urlopen(urllib.request.Request(reach[KEYS_URL], headers=headers)) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return error.read().decode()


@pytest.mark.long
def test_a_role_is_assumed_once_for_all_tasks(cloud):
    with TaskAccount("role") as account:
        first, second = ask(account), ask(account)
        assert "Only this stack's tasks" in ask(account, token="guess")
        assert account.for_container({"A": "1"}).items() >= {
            ("AWS_SESSION_TOKEN", first["Token"]),
            ("A", "1"),
        }
        assert account.for_container({"AWS_ACCESS_KEY_ID": "own"}) == {"AWS_ACCESS_KEY_ID": "own"}

    assert first == second
    assert "assumed-role/engineer" in str(account)
    assert [each["what"] for each in cloud.requests()] == ["sts:AssumeRole", "sts:GetCallerIdentity"]


@pytest.mark.long
def test_keys_that_expire_are_renewed_and_a_lapsed_login_says_so_until_it_is_mended(cloud, tmp_path):
    def issue(key, seconds):
        expiry = datetime.fromtimestamp(_real_time() + seconds, UTC).isoformat()
        keys = {"AccessKeyId": key, "SecretAccessKey": f"secret-{key}", "SessionToken": f"token-{key}"}
        (tmp_path / "keys.json").write_text(json.dumps({"Version": 1, "Expiration": expiry, **keys}))

    issue("ONE", 30)
    with TaskAccount("process") as account:
        issue("TWO", 2)
        assert ask(account)["AccessKeyId"] == "TWO"
        time.sleep(2)
        assert "aws sts get-caller-identity --profile process" in ask(account)
        issue("THREE", 3600)
        assert ask(account)["AccessKeyId"] == "THREE"
        assert account.lent == ["secret-TWO", "token-TWO", "secret-THREE", "token-THREE"]


@pytest.mark.long
def test_keys_that_a_tool_writes_to_the_file_are_taken_up(cloud, tmp_path):
    with TaskAccount("dev") as account:
        config = tmp_path / "config"
        config.write_text(config.read_text().replace("DEVKEY", "NEWKEY"))
        assert ask(account)["AccessKeyId"] == "NEWKEY"


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("deb", "no AWS profile called 'deb' for --task-profile. Did you mean 'dev'?"),
        ("", "no AWS profile called ''"),
        ("sso", "missing or has expired. Sign in with: aws sso login --profile sso"),
        ("keyless", "has no credentials"),
        ("nowhere", "has no region"),
        ("process", "cannot be used: Error when retrieving credentials"),
    ],
)
@pytest.mark.long
def test_a_profile_that_cannot_be_used(cloud, profile, words):
    with pytest.raises(StillairError) as raised, TaskAccount(profile):
        pass

    assert words in str(raised.value)
    assert cloud.requests() == []
