"""IAM roles, and the statements that several of the stack's roles and policies share."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from stillair import names
from stillair.deploy.cloudformation import STACK, Json, arn, arn_of, ref, resource, sub
from stillair.deploy.settings import Stage
from stillair.folders.options import judge_stack

TABLES = ("Dags", "Runs", "Partitions")
SECRET_KINDS = ("connections", "variables")
TASK_QUEUES = arn("sqs", f"{STACK}-tasks-*")
RECEIVING = [
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:ReceiveMessage",
]
FINDING_QUEUES = ["sqs:GetQueueUrl", "sqs:ListQueueTags"]

_AMAZON_BACKENDS = "airflow.providers.amazon.aws.secrets"
_SECRETS_MANAGER = f"{_AMAZON_BACKENDS}.secrets_manager.SecretsManagerBackend"
_PARAMETER_STORE = f"{_AMAZON_BACKENDS}.systems_manager.SystemsManagerParameterStoreBackend"
# A backend that is given one of these does not use the role that it runs under.
_OTHER_IDENTITIES = ("role_arn", "aws_access_key_id", "profile_name")


def allow(action: str | list[str], on: object, **others: object) -> Json:
    return {"Effect": "Allow", "Action": action, "Resource": on, **others}


def document(statements: list[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def role(name: str, statements: list[Json], service: str = "lambda", **others: Any) -> Json:
    trust = {
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": f"{service}.amazonaws.com"},
    }
    return resource(
        "AWS::IAM::Role",
        AssumeRolePolicyDocument=document([trust]),
        **others,
        Policies=[{"PolicyName": name, "PolicyDocument": document(statements)}],
    )


def in_bucket(folder: str) -> Json:
    return sub(f"${{Bucket.Arn}}/{folder}*")


# The commands learn the rest of a stack from the tags of its events queue.
FIND_STACK = allow(FINDING_QUEUES, arn_of("EventsQueue"))
FIND_TASK_QUEUES = allow(FINDING_QUEUES, TASK_QUEUES)
SEND_EVENTS = allow("sqs:SendMessage*", arn_of("EventsQueue"))
ADD_TO_AUDIT_LOG = allow("s3:PutObject", in_bucket(names.AUDIT_LOG_FOLDER))
READ_LOGS = allow("logs:FilterLogEvents", arn("logs", f"log-group:/stillair/{STACK}/*"))
READ_STATE = [
    allow(
        ["dynamodb:BatchGetItem", "dynamodb:Query"],
        [each for name in TABLES for each in (arn_of(f"{name}Table"), sub(f"${{{name}Table.Arn}}/index/*"))],
    ),
    allow("s3:GetObject", in_bucket("")),
    # Without this, S3 answers "access denied" for an object that is merely absent.
    allow("s3:ListBucket", arn_of("Bucket")),
]
SEE_HEALTH = [
    allow(
        "sqs:GetQueueAttributes",
        [arn("sqs", f"{STACK}-{queue}") for queue in (*names.OWN_QUEUES, "tasks-*", "dead-*")],
    ),
    allow("scheduler:GetSchedule", arn("scheduler", f"schedule/default/{STACK}-{names.TICK_SCHEDULE}")),
    allow("sns:ListSubscriptionsByTopic", ref("Topic")),
    # These actions take no resource, and give only names, settings and counts.
    allow(
        [
            "cloudwatch:DescribeAlarms",
            "cloudwatch:GetMetricData",
            "lambda:GetAccountSettings",
            "lambda:ListEventSourceMappings",
            "sqs:ListQueues",
        ],
        "*",
    ),
]


def write_state(tables: Sequence[str], folders: Sequence[str]) -> list[Json]:
    return [
        # A transaction needs the action of each of its items.
        allow(
            ["dynamodb:ConditionCheckItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem"],
            [arn_of(f"{table}Table") for table in tables],
            # The first release kept the audit log in these items, and nobody may change them.
            Condition={"ForAllValues:StringNotLike": {"dynamodb:LeadingKeys": ["CHANGE#*"]}},
        ),
        allow(["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"], list(map(in_bucket, folders))),
        allow("sqs:SendMessage*", arn_of("WakeQueue")),
    ]


def write_log(group: str) -> Json:
    return allow(["logs:CreateLogStream", "logs:PutLogEvents"], arn_of(group))


def consume(queue: str, log_group: str) -> list[Json]:
    """What a function needs in order to be triggered by a queue."""
    return [allow(RECEIVING, arn_of(queue)), write_log(log_group)]


def use_secrets(stage: Stage, writable: Sequence[str] = ()) -> Iterator[Json]:
    """Read connections and variables, and change the `writable` kinds. AWS's own KMS keys need no grant."""
    folders = {kind: f"{stage.secrets_prefix}/{kind}" for kind in SECRET_KINDS}
    secrets = [arn("secretsmanager", f"secret:{folder}/*") for folder in folders.values()]
    yield allow("secretsmanager:GetSecretValue", secrets)
    for kind, folder in folders.items():
        changing = ["ssm:DeleteParameter", "ssm:PutParameter"] if kind in writable else []
        yield allow(["ssm:GetParameter", *changing], arn("ssm", f"parameter/{folder}/*"))
        if kind in writable:
            # IAM checks this against the path that is asked for, not the parameters under it.
            yield allow("ssm:GetParametersByPath", arn("ssm", f"parameter/{folder}"))


def operate(stage: Stage, writable_secrets: Sequence[str]) -> list[Json]:
    """What an operator and the API's function are both allowed."""
    return [
        *READ_STATE,
        *write_state(TABLES, [""]),
        FIND_TASK_QUEUES,
        SEND_EVENTS,
        READ_LOGS,
        *SEE_HEALTH,
        *use_secrets(stage, writable_secrets),
        allow("sqs:SendMessage*", [arn_of("AlertsQueue"), TASK_QUEUES]),
        allow(
            ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:ReceiveMessage"],
            arn("sqs", f"{STACK}-dead-*"),
        ),
        allow("secretsmanager:ListSecrets", "*"),
    ]


def use_secrets_backends(stage: Stage) -> list[Json]:
    """Read what the Amazon provider's secrets backends do, as whoever loads a DAG file must."""
    found: list[Json] = []
    for path, arguments in judge_stack(stage.variables).options.secrets_backends:
        given = json.loads(arguments or "{}")
        if path in (_SECRETS_MANAGER, _PARAMETER_STORE) and not any(map(given.get, _OTHER_IDENTITIES)):
            found += (each for each in _read_by_backend(path, given) if each not in found)
    return found


def _read_by_backend(path: str, given: dict[str, Any]) -> Iterator[Json]:
    region = str(given.get("region_name") or "")
    region = region if re.fullmatch(r"[a-z0-9-]+", region) else "${AWS::Region}"
    for kind in SECRET_KINDS:
        prefix = str(given.get(f"{kind}_prefix", f"airflow/{kind}") or "")
        if path == _SECRETS_MANAGER:
            separator = str(given.get("sep", "/"))
            action, start, folder = "secretsmanager:GetSecretValue", "secret:", prefix.rstrip(separator)
        else:
            action, start, folder, separator = "ssm:GetParameter", "parameter/", prefix.strip("/"), "/"
        # An empty prefix gets nothing, since it would open every secret of the account.
        if folder and re.fullmatch(r"[\w/+=.@-]+", folder + separator, re.ASCII):
            yield allow(action, arn(action.partition(":")[0], f"{start}{folder}{separator}*", region))
