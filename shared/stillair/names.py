"""How a stack's resources are named. `template.yaml` follows the same rules."""

import re
from typing import Literal

Table = Literal["dags", "runs", "partitions"]
TABLES: tuple[Table, ...] = ("dags", "runs", "partitions")

EVENTS_QUEUE = "events"
WAKE_QUEUE = "wake"
ALERTS_QUEUE = "alerts"
OWN_QUEUES = (EVENTS_QUEUE, WAKE_QUEUE, ALERTS_QUEUE)
DEFAULT_TASK_QUEUE = "default"
DEFAULT_POOL = "default_pool"
DEFAULT_OWNER = "airflow"
# SQS names hold 80 characters, which the stack's name and the dead-letter prefix share with this.
TASK_QUEUE_PATTERN = r"[A-Za-z0-9_-]{1,32}"
STACK_CHARACTERS = 36
# SES refuses a whole message for one bad address, such as one with a dot that does not stand between words.
EMAIL_PATTERN = r"(?!\.|[^@]*\.[.@])[\w.%+'=-]{1,64}@(?=.{3,189}$)[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+"

# Tags on the events queue, from which the CLI learns the rest of a stack.
BUCKET_TAG = "stillair:bucket"
PAUSE_NEW_DAGS_TAG = "stillair:pause-new-dags"
SECRETS_PREFIX_TAG = "stillair:secrets-prefix"
HAS_ROUTES_TAG = "stillair:has-routes"
SENDS_EMAIL_TAG = "stillair:sends-email"
LONG_QUEUES_TAG = "stillair:long-queues"
API_URL_TAG = "stillair:api-url"
# Only a stack that hosts its console has these.
CONSOLE_URL_TAG = "stillair:console-url"
CONSOLE_URL_VARIABLE = "STILLAIR_CONSOLE_URL"
SIGN_IN_VARIABLE = "STILLAIR_SIGN_IN"
# Where the local stack is, for a task whose AWS settings lead elsewhere. That stack takes any key.
ENDPOINT_VARIABLE = "STILLAIR_ENDPOINT_URL"
LOCAL_REGION, LOCAL_KEY = "us-east-1", "stillair-local"
# Only a stack with a user pool of its own has this one.
USER_POOL_TAG = "stillair:user-pool"
# A task queue's tag, with the seconds that its workers may run.
TIMEOUT_TAG = "stillair:timeout"
# Only a Fargate queue has this one.
FARGATE_TAG = "stillair:fargate"
# A task queue's workers: their architecture, MB of memory and, on Fargate, vCPUs. As in "arm64 1024 0".
SIZE_TAG = "stillair:size"

# This folder is in the stack's bucket.
AUDIT_LOG_FOLDER = "changes/"

SCHEDULER_LOG = "scheduler"
TOPIC = "alarms"
# Each of the scheduler's schedules sends an event whose `kind` is its name.
TICK_SCHEDULE, REPORT_SCHEDULE, SWEEP_SCHEDULE = SCHEDULES = "tick", "survey", "sweep"
# Each metric has one dimension, the stack's name.
METRICS_NAMESPACE = "Stillair"
METRICS_DIMENSION = "Stack"

# A Fargate task's one container. Its log stream is PREFIX/CONTAINER/ID.
CONTAINER = "worker"
LOG_STREAM_PREFIX = "fargate"
CONTAINERS_QUEUE_VARIABLE = "STILLAIR_CONTAINERS_QUEUE"

# An attribute of a dead letter that is sent again, by which an event without an `id` still counts once.
FIRST_ID_ATTRIBUTE = "stillair-first-id"
# An attribute of an event that the API sends for a caller, whom SQS does not know.
SENT_FOR_ATTRIBUTE = "stillair-sent-for"

# Variables and connections are under this in Secrets Manager and Parameter Store, as in Airflow.
DEFAULT_SECRETS_PREFIX = "airflow"

# Each `stillair verify` has this and a token as its name, with which the names of all that it makes begin.
VERIFICATION_PREFIX = "stillair-verify-"
_VERIFICATION = re.compile(rf"{VERIFICATION_PREFIX}[0-9a-f]{{16}}(?=\.|$)")
# It raises this alarm, and the operator's policy may raise no other.
TESTED_ALARM = "alerts undelivered"


def verification_of(name: str) -> str | None:
    """The `stillair verify` that made this DAG, event or pool, if one did."""
    found = _VERIFICATION.match(name)
    return found[0] if found else None


def resource(stack: str, name: str) -> str:
    return f"{stack}-{name}"


def task_queue(queue: str) -> str:
    return f"tasks-{queue}"


def dead_letter_queue(name: str) -> str:
    return f"dead-{name}"


def past_table(stack: str, table: str, time: str) -> str:
    """A copy of a table as it once was. No stack's name holds a dot."""
    return f"{stack}.at.{time}.{table}"


def container_families(stack: str, queue: str) -> str:
    """How the task definitions of a queue's container tasks begin. The length keeps `a` from `a-b`'s."""
    return f"{stack}-container-{len(queue)}-{queue}-"


def container_secrets(stack: str, queue: str) -> str:
    """A `secrets_prefix` cannot hold an @, so nobody who reads connections can read these."""
    return f"containers@{stack}/{queue}/"


def container_logs(stack: str, queue: str) -> str:
    """The output is not masked yet, so it is outside /stillair/, which people may read."""
    return f"/stillair-containers/{stack}/{queue}"


def system_client(system: str) -> str:
    """A system's client in the user pool."""
    return f"system-{system}"


def cognito_host(prefix: str, region: str) -> str:
    return f"{prefix}.auth.{region}.amazoncognito.com"


def log_stream_of(task_arn: str) -> str:
    return f"{LOG_STREAM_PREFIX}/{CONTAINER}/{task_arn.rpartition('/')[2]}"
