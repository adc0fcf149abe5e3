"""What a stack has told people."""

import json

from stillair.operations.doctor import examine
from stillair.operations.stack.alerts import latest_messages
from stillair.secrets.backends import AwsBackend


def add_connection(lab, conn_id, **fields):
    runtime = lab.stack.runtime
    backend = AwsBackend(runtime.settings.secrets_prefix, runtime.client)
    backend.put("connection", conn_id, json.dumps({"conn_type": "http", **fields}))


def subscribe(lab):
    """Returns a function that gives the new messages of the stack's topic."""
    sns, sqs = map(lab.stack.runtime.client, ("sns", "sqs"))
    url = sqs.create_queue(QueueName="on-call")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    (topic,) = sns.list_topics()["Topics"]
    sns.subscribe(TopicArn=topic["TopicArn"], Protocol="sqs", Endpoint=arn)

    def heard():
        found = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
        for each in found:
            sqs.delete_message(QueueUrl=url, ReceiptHandle=each["ReceiptHandle"])
        return [json.loads(each["Body"]) for each in found]

    return heard


def sent(lab, channel="topic"):
    """Its alerts, oldest first."""
    messages = reversed(latest_messages(lab.store, 100))
    return [
        alert
        for each in messages
        if (each.channel, each.status) == (channel, "sent")
        for alert in each.alerts
    ]


def findings(lab, probe_seconds=None):
    """Those that are not well, by check. The command would not know the stack's clock."""
    found = examine(lab.store, probe_seconds)
    return {each.check: each for each in found if each.status != "ok" and each.check != "subscribers"}
