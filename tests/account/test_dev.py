"""`stillair dev --task-profile`, as a user starts it."""

from pathlib import Path

import pytest

from tests.cli.test_dev_remembers import running
from tests.harness import write_dag
from tests.local.state.support import wait_until

DAG = """
import boto3, os, time

with DAG("d"):
    @task
    def write():
        print(boto3.Session().get_credentials().secret_key)
        boto3.client("s3").put_object(Bucket="lake", Key="from-dev", Body=b"1")
        Variable.set("seen", "yes")

    @task
    def read():
        open("{here}/began", "w").close()
        while not os.path.exists("{here}/go"):
            time.sleep(0.05)
        return boto3.client("s3").get_object(Bucket="lake", Key="from-dev")["Body"].read().decode()

    write() >> read()
"""


@pytest.mark.long
def test_a_run_goes_on_in_the_account_after_a_kill_and_no_key_is_saved(cloud, tmp_path):
    dags = write_dag(tmp_path / "dags", DAG.format(here=tmp_path)).parent
    with running(dags, "--task-profile", "dev") as first:
        run_id = first.ask("dags", "trigger", "d")["run_id"]
        wait_until((tmp_path / "began").exists)
        first.process.kill()
    assert "Tasks reach the AWS account 123456789012" in first.shown()
    (tmp_path / "go").touch()

    with running(dags, "--task-profile", "dev") as second:
        run = second.ask("runs", "show", "d", run_id, until=lambda run: run["state"] != "running")
        assert {task["task_id"]: task["return_value"] for task in run["tasks"]} == {
            "write": None,
            "read": "1",
        }
        assert second.reach["restored"]["variables"] == 1
    assert second.process.returncode == 0

    asked = [each["what"] for each in cloud.requests() if each["what"] != "sts:GetCallerIdentity"]
    assert asked == ["s3:PutObject", "s3:GetObject"]
    state = Path(second.reach["state_folder"])
    saved = b"".join(file.read_bytes() for file in state.iterdir())
    assert (state.name, b"***" in saved, cloud.secret.encode() in saved) == ("123456789012", True, False)
