"""The Amazon provider, against the local stack's moto."""

import json
from datetime import timedelta

from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.hooks.ses import SesHook
from airflow.providers.amazon.aws.hooks.sqs import SqsHook
from airflow.providers.amazon.aws.operators.athena import AthenaOperator
from airflow.providers.amazon.aws.operators.ecs import EcsRunTaskOperator
from airflow.providers.amazon.aws.operators.glue import GlueJobOperator
from airflow.providers.amazon.aws.operators.glue_crawler import GlueCrawlerOperator
from airflow.providers.amazon.aws.operators.s3 import (
    S3CreateBucketOperator,
    S3CreateObjectOperator,
    S3ListOperator,
)
from airflow.providers.amazon.aws.operators.sns import SnsPublishOperator
from airflow.providers.amazon.aws.operators.sqs import SqsPublishOperator
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.amazon.aws.sensors.sqs import SqsSensor
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task


def client(service):
    return AwsBaseHook(client_type=service).conn


with DAG("s3", default_args={"bucket_name": "lake", "bucket": "lake", "s3_bucket": "lake"}):

    @task
    def read(keys):
        return {key: S3Hook().read_key(key, "lake") for key in keys}

    bucket = S3CreateBucketOperator(task_id="bucket")
    # Longer than a Lambda function can run.
    later = WaitSensor(task_id="later", time_to_wait=timedelta(minutes=38), deferrable=True)
    put = S3CreateObjectOperator.partial(task_id="put", data="for {{ dag.dag_id }}").expand(
        s3_key=["in/a", "in/b"]
    )
    waiting = {"deferrable": True, "poke_interval": 600}
    arrived = S3KeySensor(task_id="arrived", bucket_key="in/b", **waiting)
    checked = S3KeySensor(
        task_id="checked",
        bucket_key=["in/a"],
        check_fn=lambda files, **context: files[0]["Size"] > 0,
        **waiting,
    )
    never = S3KeySensor(task_id="never", bucket_key="none", timeout=1000, soft_fail=True, **waiting)
    listed = S3ListOperator(task_id="list", prefix="in/")
    bucket >> [later, arrived, checked, never]
    later >> put
    [arrived, checked] >> listed
    read(listed.output)

with DAG("messages"):

    @task(multiple_outputs=True)
    def make():
        queue = SqsHook().create_queue("orders")["QueueUrl"]
        arn = client("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
        topic = client("sns").create_topic(Name="orders")["TopicArn"]
        raw = {"RawMessageDelivery": "true"}
        client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn["QueueArn"], Attributes=raw)
        return {"queue": queue, "topic": topic}

    @task
    def bodies(ti):
        return sorted(message["Body"] for message in ti.xcom_pull("receive", key="messages"))

    @task
    def mail():
        client("ses").verify_email_identity(EmailAddress="from@example.com")
        SesHook().send_email("from@example.com", "a@example.com; b@example.com", "Done", "<b>Done</b>")
        return client("ses").get_send_quota()["SentLast24Hours"] > 0

    made = make()
    sent = [
        SqsPublishOperator(task_id="sqs", sqs_queue=made["queue"], message_content="by SQS"),
        SnsPublishOperator(task_id="sns", target_arn=made["topic"], message="by SNS"),
    ]
    sent >> SqsSensor(task_id="receive", sqs_queue=made["queue"], deferrable=True) >> bodies()
    mail()

with DAG("analytics"):

    @task
    def role():
        trust = json.dumps({"Version": "2012-10-17", "Statement": []})
        return client("iam").create_role(RoleName="glue", AssumeRolePolicyDocument=trust)["Role"]["RoleName"]

    @task
    def outcomes(ti):
        job_run = client("glue").get_job_run(JobName="deferred", RunId=ti.xcom_pull("glue_deferred"))[
            "JobRun"
        ]
        queries = ti.xcom_pull(["athena", "athena_deferred"])
        texts = [
            client("athena").get_query_execution(QueryExecutionId=each)["QueryExecution"] for each in queries
        ]
        pushed_before_deferring = ti.xcom_pull("glue_deferred", key="glue_job_run_id")
        return [
            job_run["JobRunState"],
            pushed_before_deferring == job_run["Id"],
            [each["Query"] for each in texts],
        ]

    def fail_once(context, result):
        if context["ti"].try_number == 1:
            raise ConnectionError("After the job has been submitted")

    @task
    def submitted():
        return len(client("glue").get_job_runs(JobName="retried")["JobRuns"])

    job = {"script_location": "s3://lake/job.py", "iam_role_name": role(), "num_of_dpus": 2}
    query = {"query": "select '{{ task.task_id }}'", "database": "lake", "output_location": "s3://lake/out"}
    crawler = {"Name": "lake", "Role": "glue", "Targets": {"S3Targets": [{"Path": "s3://lake/in"}]}}
    [
        GlueJobOperator(task_id="glue", job_name="held", **job),
        GlueJobOperator(task_id="glue_deferred", job_name="deferred", deferrable=True, **job),
        GlueCrawlerOperator(task_id="crawl", config=crawler, wait_for_completion=False),
        AthenaOperator(task_id="athena", sleep_time=1, **query),
        AthenaOperator(task_id="athena_deferred", deferrable=True, **query),
    ] >> outcomes()
    (
        GlueJobOperator(task_id="retried", job_name="retried", retries=1, post_execute=fail_once, **job)
        >> submitted()
    )

with DAG(
    "endless",
    default_args={"aws_conn_id": "busy", "deferrable": True, "waiter_delay": 60, "waiter_max_attempts": 11},
):
    GlueJobOperator(task_id="glue", job_name="endless")
    EcsRunTaskOperator(task_id="ecs", task_definition="endless", cluster="main", overrides={})
