"""Record a saved state, which every later release must open. Never replace a released recording.

python -m tests.local.state.record FOLDER
"""

import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from stillair import names
from stillair.local.play import publish_locally
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options
from stillair.operations.stack.pools import set_pool
from tests.harness import states_of, write_dag
from tests.local.state.support import as_if_killed, remembering, wait_until

RECORDED = Path(__file__).with_name("format-1")
DAG = """
import time, boto3
from airflow.sdk import Connection, Variable

with DAG("d"):
    @task(pool="one")
    def second(given):
        while not Variable.get("go", None):
            time.sleep(0.2)
        text = boto3.client("s3").get_object(Bucket="mine", Key="a.csv")["Body"].read().decode()
        db, other = Connection.get("db"), Connection.get("other")
        return [given, Variable.get("word"), db.password, other.host, text]

    second(task(task_id="first")(lambda: print("said before") or "first")())
"""


def record(folder, into):
    """The snapshot has what came before a stop, and the journal a run up to a kill."""
    with remembering(folder / "dags", start_at=datetime(2026, 3, 1, tzinfo=UTC)) as lab:
        set_pool(lab.store, "one", 1)
        publish(lab)
        s3, runtime = lab.stack.runtime.client("s3"), lab.stack.runtime
        s3.create_bucket(Bucket="mine")
        s3.put_object(Bucket="mine", Key="a.csv", Body=b"a,b")
        for name, value in {"variables/word": "hello", "connections/db": "postgres://me:hunter22@db"}.items():
            runtime.client("ssm").put_parameter(Name=f"/airflow/{name}", Value=value, Type="SecureString")
        runtime.client("secretsmanager").create_secret(
            Name="airflow/connections/other", SecretString="http://managed"
        )
        dead = runtime.settings.queue_url(names.dead_letter_queue("events"))
        runtime.client("sqs").send_message(QueueUrl=dead, MessageBody="dead")
        lab.stack.keeper.source("recorded")
    with remembering(folder / "dags", start_at=datetime(2026, 3, 2, tzinfo=UTC)) as lab:
        run_id = lab.trigger("d")
        wait_until(lambda: states_of(lab.show("d", run_id))["second"] == "running")
        shutil.copytree(as_if_killed(lab, folder / "killed"), into)


def publish(lab):
    write_dag(lab.folder, DAG)
    publish_locally(lab.stack, check(lab.stack.runtime, lab.folder), Options("recorded", pause_new=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch), Path(sys.argv[1]))
