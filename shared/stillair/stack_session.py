"""The session by which a task, or a command that it runs, reaches a local stack."""

import os
from typing import Any

import boto3
from botocore.config import Config

from stillair.names import ENDPOINT_VARIABLE, LOCAL_KEY, LOCAL_REGION


class _AtEndpoint(boto3.Session):  # type: ignore[misc]
    def client(self, service_name: str, **options: Any) -> Any:
        # botocore refuses these with an endpoint of one's own, and the account's profile may ask for them.
        plain = Config(use_fips_endpoint=False, use_dualstack_endpoint=False)
        config = (options.get("config") or plain).merge(plain)
        pinned = {"endpoint_url": os.environ[ENDPOINT_VARIABLE], "config": config}
        return super().client(service_name, **options | pinned)


def local_session() -> boto3.Session | None:
    """None except under `--task-profile`, where the process's AWS settings lead away from its stack."""
    is_apart = os.environ.get(ENDPOINT_VARIABLE)
    return _AtEndpoint(LOCAL_KEY, LOCAL_KEY, region_name=LOCAL_REGION) if is_apart else None
