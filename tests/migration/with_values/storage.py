"""Paths on S3, common-io's operator and its XCom backend, and libraries' values, on moto."""

import boto3
from airflow.providers.common.io.operators.file_transfer import FileTransferOperator
from airflow.sdk import DAG, Asset, BaseOperator, ObjectStoragePath, task
from airflow.triggers.base import BaseTrigger, TriggerEvent

LAKE = ObjectStoragePath("s3://lake@lake/")


class Summing(BaseTrigger):
    def __init__(self, frame):
        self.frame = frame

    def serialize(self):
        return f"{__name__}.Summing", {"frame": self.frame}

    async def run(self):
        yield TriggerEvent(int(self.frame["qty"].sum()))


class Deferring(BaseOperator):
    template_fields = ("frame",)

    def __init__(self, frame, **arguments):
        super().__init__(**arguments)
        self.frame = frame

    def execute(self, context):
        self.defer(trigger=Summing(self.frame), method_name="done", kwargs={"path": LAKE / "a"})

    def done(self, context, event, path):
        return f"{event} {path}"


with DAG("paths"):

    @task(outlets=[Asset(uri=LAKE / "in")])
    def write(path):
        boto3.client("s3").create_bucket(Bucket="lake")
        path.write_text("one\ntwo\n")
        (path.parent / "deep/b.csv").write_bytes(b"b")
        return path

    @task
    def use(path):
        folder = path.parent
        folder.copy(ObjectStoragePath("s3://other@lake/across"), recursive=True)
        (folder / "deep").move(LAKE / "moved", recursive=True)
        return {
            "path": str(path),
            "listed": [each.name for each in (LAKE / "across/in").iterdir()],
            "csv": [each.key for each in LAKE.glob("**/*.csv")],
            "facts": [path.size(), path.stat().st_size, path.stat().st_mtime > 0, path.checksum() > 0],
            "signed": [
                "AKIALAKE" in path.sign(),
                "AKIAOTHER" in ObjectStoragePath(f"s3://other@{path.path}").sign(),
            ],
            "plain": ObjectStoragePath("s3://lake/out/d.txt").read_text(),
        }

    written = write(LAKE / "in/{{ dag.dag_id }}.txt")
    transfer = FileTransferOperator(
        task_id="transfer", src=written, dst="s3://lake/out/d.txt", dest_conn_id="other"
    )
    transfer >> use(written)

with DAG("libraries"):

    @task
    def bucket():
        boto3.client("s3").create_bucket(Bucket="lake")

    @task(retries=1, retry_delay=1)
    def frames(ti=None):
        import pandas as pd

        made = [pd.DataFrame({"qty": range(count)}) for count in (3, 4)]
        ti.xcom_push("first", made[0])
        1 / (ti.try_number - 1)
        return made

    @task
    def total(frame):
        return frame["qty"].sum()

    @task
    def pod():
        from kubernetes.client import V1Container, V1Pod, V1PodSpec

        return V1Pod(spec=V1PodSpec(containers=[V1Container(name="job", image_pull_policy="Never")]))

    @task
    def report(totals, pod):
        return f"{list(totals)} {pod.spec.containers[0].image_pull_policy}"

    @task
    def count():
        listed = boto3.client("s3").list_objects_v2(Bucket="lake", Prefix="xcoms/").get("Contents", [])
        return sum("/frames/" in each["Key"] for each in listed)

    made = bucket() >> frames()
    report(total.expand(frame=made), made >> pod()) >> count()
    Deferring(task_id="deferring", frame=made["first"])
