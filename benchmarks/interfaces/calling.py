"""Calling the local stack's API over HTTP."""

import json
from typing import Any

import click
import urllib3

from stillair.local.stack import LocalStack


class Caller:
    def __init__(self, stack: LocalStack) -> None:
        self._endpoint, self._http = stack.endpoint, urllib3.PoolManager(retries=False)

    def __call__(self, method: str, path: str, body: object = None) -> Any:
        reply = self._http.request(
            method, self._endpoint + path, json=body, headers={"Accept": "application/json"}
        )
        if reply.status >= 300:
            raise click.ClickException(f"{method} {path} got {reply.status}: {reply.data[:300]!r}")
        return json.loads(reply.data or "null")
