"""The requests to ECS."""

import os
from dataclasses import dataclass
from typing import Any, Self

from stillair import names
from stillair.documents import digest
from stillair.records.messages import JobMessage, TaskOrder
from stillair.store.blobs import content_name
from stillair.store.stack import Store

MESSAGE_VARIABLE = "STILLAIR_MESSAGE"
# A task's overrides may have 8,192 characters, in which the message is quoted.
INLINE_CHARACTERS = 3_000

Task = dict[str, Any]


class NotLaunchedError(Exception):
    """ECS answered, and started nothing."""


@dataclass(frozen=True)
class FargateQueue:
    cluster: str
    task_definition: str
    concurrency: int
    capacity: str
    network: dict[str, Any]

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            os.environ["STILLAIR_CLUSTER"],
            os.environ["STILLAIR_TASK_DEFINITION"],
            int(os.environ["STILLAIR_CONCURRENCY"]),
            os.environ["STILLAIR_CAPACITY"],
            {
                "subnets": os.environ["STILLAIR_SUBNETS"].split(","),
                "securityGroups": os.environ["STILLAIR_SECURITY_GROUPS"].split(","),
                "assignPublicIp": os.environ["STILLAIR_PUBLIC_IP"],
            },
        )

    @property
    def family(self) -> str:
        return self.task_definition.rpartition("/")[2].partition(":")[0]


class Fargate:
    """Make one for each invocation."""

    def __init__(self, store: Store, queue: FargateQueue) -> None:
        self.queue = queue
        self._store = store
        self._ecs = store.runtime.client("ecs")
        # ECS may not list them yet.
        self._just_started: set[str] = set()

    def count_running(self) -> int:
        pages = self._ecs.get_paginator("list_tasks").paginate(
            cluster=self.queue.cluster, family=self.queue.family
        )
        return len({*pages.search("taskArns"), *self._just_started} - {None})

    def run(self, message: JobMessage, number: int) -> str:
        """The same message and number start one container, however often they are given. Returns its ARN."""
        queue = self.queue
        variable = {"name": MESSAGE_VARIABLE, "value": _pack(self._store, message)}
        request = {
            "cluster": queue.cluster,
            "taskDefinition": queue.task_definition,
            "capacityProviderStrategy": [{"capacityProvider": queue.capacity, "weight": 1}],
            "networkConfiguration": {"awsvpcConfiguration": queue.network},
            "overrides": {"containerOverrides": [{"name": names.CONTAINER, "environment": [variable]}]},
        }
        # Of the whole request, since ECS refuses a token that it has seen with other parameters.
        reply = self._ecs.run_task(**request, clientToken=digest(str(request), str(number), length=64))
        if not reply.get("tasks"):
            raise NotLaunchedError("; ".join(each.get("reason", "") for each in reply.get("failures", [])))
        arn: str = reply["tasks"][0]["taskArn"]
        self._just_started.add(arn)
        return arn

    def describe(self, arn: str) -> Task | None:
        return next(
            iter(self._ecs.describe_tasks(cluster=self.queue.cluster, tasks=[arn]).get("tasks", [])), None
        )


def log_stream_of(arn: str) -> str:
    return f"{names.LOG_STREAM_PREFIX}/{names.CONTAINER}/{arn.rpartition('/')[2]}"


def message_of(store: Store, task: Task) -> JobMessage | None:
    """None for a container that someone started by hand."""
    containers = task.get("overrides", {}).get("containerOverrides", [])
    variables = {
        each["name"]: each["value"] for container in containers for each in container.get("environment", [])
    }
    return unpack(store, variables[MESSAGE_VARIABLE]) if MESSAGE_VARIABLE in variables else None


def unpack(store: Store, text: str) -> JobMessage:
    return JobMessage.from_body(text if text.startswith("{") else store.blobs.get(text).decode())


def _pack(store: Store, message: JobMessage) -> str:
    """Overrides show in ECS's console and events, so users' values are kept out of them."""
    body = message.to_body()
    if (
        len(body) <= INLINE_CHARACTERS
        and isinstance(message.order, TaskOrder)
        and not (message.order.conf or message.order.callback)
    ):
        return body
    name = content_name("launches", body.encode())
    store.blobs.put(name, body.encode())
    return name
