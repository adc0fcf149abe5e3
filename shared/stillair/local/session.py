"""A boto3 session for the local stack that nothing in the user's environment can redirect."""

import os
import socket
import weakref
from contextlib import suppress
from functools import cache
from io import BufferedReader
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES
from botocore.exceptions import ConnectionClosedError, EndpointConnectionError, ReadTimeoutError
from botocore.loaders import Loader

from stillair.local.variables import DUMMY_KEY, REGION


@cache
def shared_loader() -> Loader:
    """Reading service models is most of the cost of a client, so each process does it once."""
    return Loader()


class LocalSession(boto3.Session):  # type: ignore[misc]
    def __init__(self, endpoint: str) -> None:
        files = dict.fromkeys(("config_file", "credentials_file"), os.devnull)
        # No setting keeps its name in a config file or in the environment.
        defaults_only = {
            name: (None, None, files.get(name, default), convert)
            for name, (_, _, default, convert) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()
        }
        core = botocore.session.Session(defaults_only)
        core.register_component("data_loader", shared_loader())
        super().__init__(DUMMY_KEY, DUMMY_KEY, region_name=REGION, botocore_session=core)
        self._endpoint = endpoint

    def client(self, service_name: str, **options: Any) -> Any:
        direct = Config(proxies={}, inject_host_prefix=False)
        config = (options.get("config") or direct).merge(direct)
        client = super().client(service_name, **options | {"endpoint_url": self._endpoint, "config": config})
        # `debugging/clients.py` redirects no such client.
        client.is_for_local_stack = True
        if service_name in _SHORTENED:
            _shorten(client)
        return client


_SHORTENED = ("dynamodb", "sqs")


def _shorten(client: Any) -> None:
    """Give the client a short way to the hub. botocore still checks, serializes, parses and retries.

    It skips the choice of an endpoint, a signature that the hub would not check, and urllib3.
    """
    client._ruleset_resolver = None
    client._endpoint.http_session = _Transport(client.meta)
    service_id = client.meta.service_model.service_id.hyphenize()
    client.meta.events.register_first(f"choose-signer.{service_id}", lambda **_: UNSIGNED)


class _Transport:
    """Keeps a connection for each request that has been in flight at once."""

    def __init__(self, meta: Any) -> None:
        self._url = urlsplit(meta.endpoint_url)
        self._timeout = meta.config.read_timeout
        # The hub reads the region and the service from the credential's scope.
        scope = f"{DUMMY_KEY}/0/{meta.region_name}/{meta.service_model.signing_name}/"
        self._head = (
            f"POST / HTTP/1.1\r\nHost: {self._url.netloc}\r\nAuthorization: Credential={scope}\r\n".encode()
        )
        self._idle: list[socket.socket] = []
        weakref.finalize(self, _close, self._idle)

    def send(self, request: Any) -> AWSResponse:
        lines = [
            b"%s: %s\r\n" % (name.encode(), value if isinstance(value, bytes) else value.encode())
            for name, value in request.headers.items()
        ]
        connection = self._connection(request.url)
        try:
            connection.sendall(b"".join([self._head, *lines, b"\r\n", request.body]))
            with connection.makefile("rb") as reader:
                response = _read_response(request.url, reader)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise ReadTimeoutError(endpoint_url=request.url) from error
            if isinstance(error, OSError):
                raise ConnectionClosedError(endpoint_url=request.url) from error
            raise
        self._idle.append(connection)
        return response

    def close(self) -> None:
        _close(self._idle)

    def _connection(self, url: str) -> socket.socket:
        with suppress(IndexError):
            return self._idle.pop()
        connection = socket.socket()
        try:
            connection.settimeout(self._timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect((self._url.hostname, self._url.port))
        except OSError as error:
            connection.close()
            raise EndpointConnectionError(endpoint_url=url) from error
        return connection


def _read_response(url: str, reader: BufferedReader) -> AWSResponse:
    """The hub always states a length."""
    first, headers = reader.readline(), {}
    while (line := reader.readline()) != b"\r\n":
        if not line:
            raise ConnectionResetError
        name, _, value = line.decode("latin-1").partition(":")
        headers[name] = value.strip()
    response = AWSResponse(url, int(first.split()[1]), headers, None)
    response._content = reader.read(length := int(headers["Content-Length"]))
    if len(response._content) < length:
        raise ConnectionResetError
    return response


def _close(connections: list[socket.socket]) -> None:
    while connections:
        connections.pop().close()
