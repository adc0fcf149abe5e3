"""Finding a stack by its name. The local one differs only in its endpoint, which boto3 reads itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import boto3

from stillair import names
from stillair.errors import NotFoundError
from stillair.runtime import Runtime, Settings
from stillair.store.stack import Store


@dataclass(frozen=True)
class Connection:
    store: Store
    pauses_new_dags: bool
    # Whether the stack's project routes tasks to queues.
    has_routes: bool = False
    api_url: str = ""


class _CommandRuntime(Runtime):
    logs_to_stderr = True

    def __init__(self, settings: Settings, session: boto3.Session, watch: Callable[..., None] | None) -> None:
        super().__init__(settings, session)
        self._watch = watch

    def new_client(self, service: str) -> Any:
        client = super().new_client(service)
        # The hook is not put on the session, whose own clients renew the credentials, as with AssumeRole.
        if self._watch:
            client.meta.events.register("before-parameter-build", self._watch)
        return client

    def settle_on(self, settings: Settings) -> None:
        self._settings = settings


def connect_to_remains(stack: str, bucket: str, secrets_prefix: str, session: boto3.Session) -> Store:
    """The tables and the bucket of a deleted stack, which has no queues."""
    return Store(_CommandRuntime(Settings(stack, bucket, "", secrets_prefix), session, None))


def connect(stack: str, session: boto3.Session, watch: Callable[..., None] | None = None) -> Connection:
    """`watch` is a botocore hook, called before each request that the connection makes."""
    runtime = _CommandRuntime(Settings(stack, "", ""), session, watch)
    sqs = runtime.client("sqs")
    queue = names.resource(stack, names.EVENTS_QUEUE)
    try:
        url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
        tags = sqs.list_queue_tags(QueueUrl=url).get("Tags", {})
    except sqs.exceptions.QueueDoesNotExist:
        tags = {}
    if names.BUCKET_TAG not in tags:
        raise NotFoundError(
            f"There is no Stillair stack called {stack!r} at {sqs.meta.endpoint_url}. "
            "Deploy it, or check --env or --stack, and the AWS profile and region."
        )
    secrets_prefix = tags.get(names.SECRETS_PREFIX_TAG, names.DEFAULT_SECRETS_PREFIX)
    settings = Settings(
        stack,
        tags[names.BUCKET_TAG],
        url.removesuffix(queue),
        secrets_prefix,
        long_queues=tags.get(names.LONG_QUEUES_TAG, ""),
        console_url=tags.get(names.CONSOLE_URL_TAG, ""),
    )
    runtime.settle_on(settings)
    return Connection(
        Store(runtime),
        tags.get(names.PAUSE_NEW_DAGS_TAG) != "false",
        tags.get(names.HAS_ROUTES_TAG) == "true",
        tags.get(names.API_URL_TAG, ""),
    )
