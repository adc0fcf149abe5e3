"""Stacks that go on from a saved state."""

import errno
import os
import shutil
import socket
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from stillair import names
from stillair.local.corrections import logs
from stillair.local.state import journal, saved
from stillair.local.state.resuming import missed_runs
from stillair.operations.backups.suspending import Lease, read_suspension
from stillair.operations.dags.state import read_head, set_paused
from stillair.operations.stack.pools import get_pool, set_pool
from tests.backups.support import items_of
from tests.containers.docker import FakeDocker
from tests.containers.test_on_the_stack import leftovers, stage
from tests.harness import states_of, stillair_here, tasks_of
from tests.local.state import record
from tests.local.state.support import as_if_killed, remembering, state_of, wait_until

pytestmark = pytest.mark.slow

NOTING = """
import os, time
from pathlib import Path

def note(name):
    with open("{here}/ran", "a") as file:
        print(name, file=file)

def hold(name):
    note(name)
    while not Path("{here}/go").exists():
        time.sleep(0.05)
"""
PIPELINE = """
with DAG("first", schedule=Asset("in")):
    parts = task(task_id="parts")(lambda: note("first.parts") or ["a" * 5000, "b"])()

    @task(pool="one")
    def load(part, ti=None):
        note(f"first.load{ti.map_index}")
        return len(part)

    task(task_id="total", outlets=[Asset("out")])(lambda sizes: note("first.total") or sum(sizes))(
        load.expand(part=parts)
    )
with DAG("second", schedule=Asset("out")):
    task(task_id="t")(lambda: note("second.t"))()
"""
SHARES = 12


def ran(here):
    return sorted((here / "ran").read_text().split()) if (here / "ran").exists() else []


def ask(lab, *words):
    result = stillair_here(*words, env=lab.stack.environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def succeeded(lab):
    tasks = ((run.dag_id, task) for run in lab.runs() for task in run.tasks if task.state == "success")
    return [
        f"{dag_id}.{task.task_id}{task.map_index if task.map_index >= 0 else ''}" for dag_id, task in tasks
    ]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """The state after an event has gone through two DAGs, and its journal's size after each change since."""
    here, sizes = tmp_path_factory.mktemp("pipeline"), []
    with remembering(here / "dags") as lab:
        set_pool(lab.store, "one", 1)
        lab.publish(NOTING.format(here=here) + PIPELINE)
        add = lab.saved.add

        def add_and_measure(entries):
            add(entries)
            if entries[0].key[0] != "log":
                sizes.append((lab.saved.folder / "journal-1").stat().st_size)

        lab.saved.add = add_and_measure
        lab.post("in")
        lab.stack.wait_until_idle()
        assert [run.state for run in lab.runs()] == ["success"] * 2
        return here, as_if_killed(lab, here / "killed"), list(sizes)


@pytest.mark.long
@pytest.mark.parametrize("share", range(SHARES))
def test_after_a_kill_at_any_change_the_runs_finish_at_once_and_no_finished_task_runs_again(
    pipeline, tmp_path, share
):
    here, whole, sizes = pipeline
    every = ["first.load0", "first.load1", "first.parts", "first.total", "second.t"]
    assert len(sizes) > SHARES
    for size in sizes[share::SHARES]:
        folder = tmp_path / str(size)
        os.truncate(shutil.copytree(whole, state_of(folder)) / "journal-1", size)
        (here / "ran").unlink(missing_ok=True)

        with remembering(folder, resumes=False) as lab:
            finished = succeeded(lab)
            lab.stack.resume()
            # The clock does not jump, so nothing here can have waited for a lease or a check.
            lab.stack.wait_until_idle()

            runs = sorted(lab.runs(), key=lambda run: run.dag_id)
            assert [(run.dag_id, run.state) for run in runs] == [("first", "success"), ("second", "success")]
            assert sorted(finished + ran(here)) == every
            assert {task.try_number for run in runs for task in run.tasks} == {1}
            assert tasks_of(runs[0])["total"].return_value == 5001
            assert (get_pool(lab.store, "one").used, lab.errors()) == (0, [])


def test_the_recorded_state_opens_and_its_run_finishes(tmp_path):
    shutil.copytree(record.RECORDED, state_of(tmp_path / "dags"))

    with remembering(tmp_path / "dags", resumes=False) as lab:
        counts = {"runs": 1, "variables": 1, "connections": 2, "objects": 1, "interrupted_tries": 1}
        assert lab.stack.restored.model_dump() == counts
        ask(lab, "variables", "set", "go", "yes")
        lab.stack.resume()
        lab.stack.wait_until_idle()

        (run,) = lab.runs()
        assert tasks_of(run)["second"].return_value == ["first", "hello", "hunter22", "managed", "a,b"]
        assert "said before" in ask(lab, "tasks", "logs", "d", run.run_id, "first")
        assert lab.stack.dead_letters() == {"events": ["dead"]}
        assert get_pool(lab.store, "one").slots == 1


def seen_in_s3(s3):
    found = {}
    for bucket in (each["Name"] for each in s3.list_buckets()["Buckets"]):
        replies = [s3.get_bucket_location(Bucket=bucket), s3.get_bucket_versioning(Bucket=bucket)]
        replies.append(s3.get_bucket_notification_configuration(Bucket=bucket))
        for listed in s3.list_objects_v2(Bucket=bucket).get("Contents", []):
            reply = s3.get_object(Bucket=bucket, Key=listed["Key"])
            names = ("ETag", "LastModified", "Metadata", "ContentType", "VersionId")
            replies += [{name: reply.get(name) for name in names} | {listed["Key"]: reply["Body"].read()}]
            replies += [s3.get_object_tagging(Bucket=bucket, Key=listed["Key"])]
        found[bucket] = [each | {"ResponseMetadata": None} for each in replies]
    return found


def seen(lab):
    s3, ssm, managed, sqs = map(lab.stack.runtime.client, ("s3", "ssm", "secretsmanager", "sqs"))
    secrets = [
        managed.get_secret_value(SecretId=each["ARN"]) for each in managed.list_secrets()["SecretList"]
    ]
    dead = sqs.receive_message(
        QueueUrl=lab.stack.runtime.settings.queue_url(names.dead_letter_queue("events")),
        MessageAttributeNames=["All"],
        MaxNumberOfMessages=10,
        VisibilityTimeout=0,
    )
    return {
        "items": {key: item for key, item in items_of(lab).items() if not key[0].startswith("PULSE")},
        "s3": seen_in_s3(s3),
        "parameters": ssm.get_parameters_by_path(Path="/", Recursive=True, WithDecryption=True)["Parameters"],
        "descriptions": {
            each["Name"]: each.get("Description") for each in ssm.describe_parameters()["Parameters"]
        },
        "secrets": [[each.get(name) for name in ("ARN", "SecretString", "SecretBinary")] for each in secrets],
        "dead": [
            [each[name] for name in ("MessageId", "Body", "MessageAttributes")] for each in dead["Messages"]
        ],
    }


def fill(lab):
    s3, ssm, managed, sqs = map(lab.stack.runtime.client, ("s3", "ssm", "secretsmanager", "sqs"))
    s3.create_bucket(Bucket="mine", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    s3.put_object(Bucket="mine", Key="é/ a+b", Body=b"\0\n", Metadata={"who": "me"}, ContentType="text/csv")
    s3.put_object_tagging(Bucket="mine", Key="é/ a+b", Tagging={"TagSet": [{"Key": "k", "Value": "v"}]})
    s3.copy_object(Bucket="mine", Key="copy", CopySource={"Bucket": "mine", "Key": "é/ a+b"})
    upload = {"Bucket": "mine", "Key": "parts"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=b"part")["ETag"]}
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
    s3.put_bucket_versioning(Bucket="mine", VersioningConfiguration={"Status": "Enabled"})
    for name in ("versioned", "versioned", "gone"):
        s3.put_object(Bucket="mine", Key=name, Body=os.urandom(4))
    s3.delete_objects(Bucket="mine", Delete={"Objects": [{"Key": "gone"}]})
    rule = {"Key": {"FilterRules": [{"Name": "suffix", "Value": ".csv"}]}}
    told = {
        "QueueArn": "arn:aws:sqs:eu-west-1:123456789012:q",
        "Events": ["s3:ObjectCreated:*"],
        "Filter": rule,
    }
    s3.put_bucket_notification_configuration(
        Bucket="mine", NotificationConfiguration={"QueueConfigurations": [told]}
    )
    s3.create_bucket(Bucket="gone")
    s3.delete_bucket(Bucket="gone")
    for name in ("/a/kept", "/a/kept", "/a/gone", "/a/gone-too"):
        ssm.put_parameter(
            Name=name, Value=os.urandom(4).hex(), Type="SecureString", Overwrite=True, Description="d"
        )
    ssm.delete_parameter(Name="/a/gone")
    ssm.delete_parameters(Names=["/a/gone-too"])
    managed.put_secret_value(
        SecretId=managed.create_secret(Name="text", SecretString="1")["ARN"], SecretString="2"
    )
    managed.create_secret(Name="binary", SecretBinary=b"\xff")
    gone = managed.create_secret(Name="gone", SecretString="1")["ARN"]
    managed.delete_secret(SecretId=gone, ForceDeleteWithoutRecovery=True)
    url = lab.stack.runtime.settings.queue_url(names.dead_letter_queue("events"))
    attributes = {"b": {"DataType": "Binary", "BinaryValue": b"\xff"}}
    sqs.send_message(QueueUrl=url, MessageBody="purged")
    sqs.purge_queue(QueueUrl=url)
    sqs.send_message(QueueUrl=url, MessageBody="é", MessageAttributes=attributes)


@pytest.mark.long
def test_all_that_was_answered_for_is_the_same_after_a_kill_and_after_a_stop(tmp_path):
    with remembering(tmp_path / "dags") as lab:
        lab.publish('with DAG("d"): task(task_id="t", queue="heavy")(lambda: print("said") or "x" * 5000)()')
        run = lab.run("d")
        ask(lab, "dags", "pause", "d")
        fill(lab)
        lab.stack.wait_until_idle()
        as_if_killed(lab, tmp_path / "killed")
        before, endpoint = seen(lab), lab.stack.endpoint

    for folder in ("killed", "dags"):
        with remembering(tmp_path / folder, resumes=False) as lab:
            assert seen(lab) == before
            assert "said" in ask(lab, "tasks", "logs", "d", run.run_id, "t")
            assert "dags pause" in ask(lab, "audit-log", "--json")
    assert lab.stack.endpoint == endpoint


@pytest.mark.long
def test_the_snapshot_is_a_backup_that_a_restore_reads(tmp_path, new_lab):
    with remembering(tmp_path / "dags") as lab:
        lab.publish('with DAG("d"): task(task_id="t")(lambda: "x" * 5000)()')
        run = lab.run("d")
        ask(lab, "variables", "set", "empty", "")
        fill(lab)
    other = new_lab()

    ask(other, "restore", lab.saved.folder / "state.backup")

    assert other.show("d", run.run_id).tasks[0].return_value == "x" * 5000
    assert ask(other, "variables", "get", "empty").strip() == ""
    assert list(seen_in_s3(other.stack.runtime.client("s3"))) == [other.stack.runtime.settings.bucket]


def test_an_upload_gives_one_event_however_many_restarts_come_between(tmp_path):
    dag = (
        'with DAG("d", schedule=Asset("a", watchers=[S3Watcher("s3://shop/x")])): EmptyOperator(task_id="t")'
    )
    for number in (1, 2):
        with remembering(tmp_path / "dags") as lab:
            if number == 1:
                lab.publish(dag)
            lab.stack.wait_until_idle()
            assert len(lab.runs()) == number - 1
            with lab.stack.paused():
                lab.stack.runtime.client("s3").put_object(Bucket="shop", Key="x", Body=b"same")
                lab.stack.close()
    with remembering(tmp_path / "dags") as lab:
        lab.stack.wait_until_idle()
        assert [run.state for run in lab.runs()] == ["success"] * 2


WAITS = """
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.providers.standard.sensors.python import PythonSensor

with DAG("d"):
    is_go = lambda: note("poked") or Path("{here}/go").exists()
    PythonSensor(task_id="poking", python_callable=lambda: note("poking") or is_go(), poke_interval=30)
    PythonSensor(task_id="rescheduled", python_callable=is_go, mode="reschedule", poke_interval=100)
    TimeDeltaSensor(task_id="deferred", delta=timedelta(hours=1), deferrable=True)
    task(task_id="retried", retries=1, retry_delay=timedelta(minutes=5))(lambda ti: 1 / (ti.try_number - 1))()
    task(task_id="long", queue="long")(lambda: hold("long"))()
"""


@pytest.mark.long
def test_sensors_timers_retries_and_fargate_tasks_go_on_after_a_stop(tmp_path):
    with remembering(tmp_path / "dags", stage=stage()) as lab:
        lab.publish((NOTING + WAITS).format(here=tmp_path))
        run_id = lab.trigger("d", lab.stack.clock.now())
        waiting = {"poking": "running", "long": "running", "retried": "up_for_retry"}
        wait_until(lambda: {"long", "poking"} <= set(ran(tmp_path)))
        wait_until(lambda: [each.state for each in lab.show("d", run_id).tasks].count("running") == 2)
        wait_until(lambda: states_of(lab.show("d", run_id)).items() >= waiting.items())
    (tmp_path / "go").touch()

    with remembering(tmp_path / "dags", stage=stage()) as lab:
        lab.stack.wait_until_idle()
        done = {name for name, state in states_of(lab.show("d", run_id)).items() if state == "success"}
        assert done == {"poking", "long"}
        lab.settle()

        run = lab.show("d", run_id)
        assert run.state == "success" and lab.errors() == []
        assert {task.task_id for task in run.tasks if task.try_number > 1} == {"retried"}


@pytest.mark.long
def test_a_container_that_a_kill_left_running_is_removed_and_started_again(tmp_path, monkeypatch):
    docker = FakeDocker(tmp_path, monkeypatch)
    script = f"echo t >> {tmp_path}/ran; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo $WORD"
    with remembering(tmp_path / "dags", stage=stage()) as first:
        first.publish(
            "from airflow.providers.docker.operators.docker import DockerOperator\n"
            "with DAG('d', default_args={'image': 'alpine', 'environment': {'WORD': 'done'}}):\n"
            f"    DockerOperator(task_id='t', command=['sh', '-c', {script!r}])"
        )
        run_id = first.trigger("d")
        wait_until(lambda: ran(tmp_path) and '"task":"arn' in str(items_of(first)))
        as_if_killed(first, tmp_path / "killed")
        first.stack._hub.stop_answering()

        with remembering(tmp_path / "killed", stage=stage()) as lab:
            wait_until(lambda: len(ran(tmp_path)) == 2)
            assert docker.left == ["running"]
            (tmp_path / "go").touch()
            lab.settle()

            (task,) = lab.show("d", run_id).tasks
            assert (task.state, task.try_number, task.return_value) == ("success", 1, "done")
            assert leftovers(lab, docker) == []


def test_schedules_treat_the_time_that_the_stack_was_down_as_an_outage(tmp_path):
    with remembering(tmp_path / "dags") as lab:
        start = lab.stack.clock.now()
        lab.publish(f"""
            for name in ("all", "latest", "paused"):
                start = datetime.fromisoformat("{start.isoformat()}")
                with DAG(name, schedule="@daily", start_date=start, catchup=name != "latest"):
                    EmptyOperator(task_id="t")
        """)
        set_paused(lab.store, "paused", True)
        Lease(lab.store, 600).take()

    with remembering(tmp_path / "dags", resumes=False, start_at=start + timedelta(days=3)) as lab:
        assert missed_runs(lab.store) == {"all": (3, True)}
        lab.stack.resume()
        lab.stack.wait_until_idle()

        assert sorted(run.dag_id for run in lab.runs()) == ["all", "all", "all", "latest"]
        assert read_head(lab.store, "paused").is_paused and read_suspension(lab.store) is None


def test_a_full_disk_refuses_the_change_and_all_after_it(tmp_path, monkeypatch):
    def write_a_part(descriptor, data, write=os.write):
        if descriptor != lab.saved._journal._descriptor:
            return write(descriptor, data)
        write(descriptor, data[:5])
        raise OSError(errno.ENOSPC, "No space left on device")

    with remembering(tmp_path / "dags") as lab:
        s3, told = lab.stack.runtime.client("s3"), []
        lab.stack.keeper.on_failure = lambda: told.append(str(lab.stack.keeper.failure))
        s3.create_bucket(Bucket="mine")
        s3.put_object(Bucket="mine", Key="kept")
        with monkeypatch.context() as patch, pytest.raises(ClientError, match="No space left on device"):
            patch.setattr(journal.os, "write", write_a_part)
            s3.put_object(Bucket="mine", Key="refused")
        with pytest.raises(ClientError, match="NotSaved"):
            s3.get_object(Bucket="mine", Key="refused")
        assert len(told) == 1

    with remembering(tmp_path / "dags") as lab:
        listed = lab.stack.runtime.client("s3").list_objects_v2(Bucket="mine")["Contents"]
        assert [each["Key"] for each in listed] == ["kept"]


@pytest.mark.long
def test_a_journal_that_has_grown_is_folded_while_the_stack_works(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "FOLDED_BYTES", 10_000)
    with remembering(tmp_path / "dags") as lab:
        s3, put = lab.stack.runtime.client("s3"), []
        s3.create_bucket(Bucket="mine")
        wait_until(
            lambda: (
                put.append(s3.put_object(Bucket="mine", Key=str(len(put)), Body=bytes(2_000)))
                or not (lab.saved.folder / "journal-1").exists()
            )
        )
        as_if_killed(lab, tmp_path / "killed")
        shutil.rmtree(lab.saved.folder)
        wait_until(lambda: lab.stack.keeper.failure)
        assert "has been deleted" in str(lab.stack.keeper.failure)

    with remembering(tmp_path / "killed") as lab:
        assert lab.stack.restored.objects == len(put)


def test_only_the_latest_logs_are_saved_and_a_port_in_use_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "KEPT_CHARACTERS", 6)
    with remembering(tmp_path / "dags", resumes=False) as lab:
        for text in ("a1", "b1", "c1"):
            lab.stack._hub.logbook.keep("group", "stream", text)
        port = lab.stack._server.server_address[1]

    with socket.create_server(("127.0.0.1", port)), remembering(tmp_path / "dags", resumes=False) as lab:
        lab.stack._hub.logbook.keep("group", "stream", "d1")
        events = lab.stack.runtime.client("logs").filter_log_events(logGroupName="group")["events"]
        assert [each["message"] for each in events] == ["c1", "d1"]
    assert [each.content for each in lab.saved.entries() if each.key[0] == "log"] == [b"c1", b"d1"]
