"""Keeping boto3 on the local stack in a process that used it before the stack's variables were set."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import NonCallableMock, patch
from weakref import WeakKeyDictionary, WeakSet

import boto3
import botocore.session
from botocore.client import BaseClient, ClientCreator

from stillair.local.variables import DUMMY_KEY

# The addresses of the stacks that have closed. A task may have kept a client from an earlier test.
closed_endpoints: set[str] = set()
# The clients to which a task gave an `endpoint_url`. An earlier client does not show where it got its own.
_addressed: WeakSet[Any] = WeakSet()


@contextmanager
def clients_confined(callers_endpoints: set[str], has_account: bool) -> Iterator[None]:
    """A client that a DAG file made as it was imported would otherwise reach the caller's own account."""
    usual, twins = BaseClient._make_api_call, WeakKeyDictionary[Any, Any]()
    own, create_as_usual = {os.environ.get("AWS_ENDPOINT_URL")}, ClientCreator.create_client
    stale, closed = (callers_endpoints | closed_endpoints) - own, closed_endpoints - callers_endpoints - own

    def create(creator: Any, *arguments: Any, **keywords: Any) -> Any:
        client = create_as_usual(creator, *arguments, **keywords)
        if keywords.get("endpoint_url"):
            _addressed.add(client)
        return client

    def call(client: Any, *arguments: Any, **keywords: Any) -> Any:
        if client not in twins and (
            endpoint := _twins_endpoint(client, closed if client in _addressed else stale)
        ):
            twins[client] = _twin_of(client, endpoint)
        return usual(twins.get(client, client), *arguments, **keywords)

    # A test's own mock of the method sends nothing.
    is_needed = not has_account and not isinstance(usual, NonCallableMock)
    with (
        patch.object(boto3, "DEFAULT_SESSION", None),
        patch.object(ClientCreator, "create_client", create),
        patch.object(BaseClient, "_make_api_call", call) if is_needed else nullcontext(),
    ):
        yield


def _twins_endpoint(client: Any, stale: set[str]) -> str | None:
    """As in a worker, a client keeps an `endpoint_url` that it was given, but not the caller's own keys."""
    if client._ruleset_resolver is None or "is_for_local_stack" in vars(client):
        return None
    given: str | None = client._ruleset_resolver._builtins.get("SDK::Endpoint")
    if given is None or given in stale:
        return os.environ["AWS_ENDPOINT_URL"]
    keys = client._request_signer._credentials
    # Reading other kinds of keys may fetch them.
    if keys is None or keys.method == "explicit" or (keys.method == "env" and keys.access_key == DUMMY_KEY):
        return None
    return given


def _twin_of(client: Any, endpoint: str) -> Any:
    """It has this address, the stack's keys, and the client's own handlers, such as a `Stubber`'s."""
    meta, twin = client.meta, object.__new__(type(client))
    vars(twin).update(vars(client))
    service = meta.service_model.service_name
    config = copy.copy(meta.config)
    config.inject_host_prefix = False
    local = botocore.session.Session().create_client(
        service, meta.region_name, endpoint_url=endpoint, config=config
    )
    for part in ("_endpoint", "_ruleset_resolver", "_request_signer", "_client_config"):
        setattr(twin, part, getattr(local, part))
    return twin
