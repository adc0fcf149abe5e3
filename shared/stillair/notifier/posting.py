"""Posting to a receiver that a connection describes. Its address may be a secret, so no error holds it."""

import json
import logging
from urllib.parse import SplitResult, parse_qs, urlsplit

import urllib3

from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.printable import plain
from stillair.runtime import Runtime
from stillair.secrets.backends import AwsBackend
from stillair.secrets.connection_formats import ConnectionFields
from stillair.secrets.masking import Masker
from stillair.throttling import Patience

TIMEOUT_SECONDS = 10
REPLY_BYTES = 2_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")
JSON = {"Content-Type": "application/json; charset=utf-8"}
# How long to wait for the connection. What is not delivered is tried again later.
THROTTLED_SECONDS = 10


class UndeliveredError(StillairError):
    """A receiver did not take a message."""


class Receiver:
    def __init__(self, runtime: Runtime, conn_id: str) -> None:
        patience = Patience(runtime, runtime.elapsed() + THROTTLED_SECONDS)
        entry = AwsBackend(runtime.settings.secrets_prefix, runtime.client, patience).find(
            "connection", conn_id
        )
        if entry is None:
            raise UndeliveredError(
                f"The connection {conn_id!r} is not defined. See: stillair connections add"
            )
        self.runtime = runtime
        self.connection = ConnectionFields.from_entry(entry)
        self.password = (self.connection.password or "").strip()
        self._masker = Masker()
        parts = split(self.password)
        tokens = [*parse_qs(parts.query).get("access_token", []), parts.username or ""]
        for secret in (*self.connection.secrets(), parts.path, parts.path.rpartition("/")[2], *tokens):
            self._masker.add(secret)

    def base_url(self, usual_host: str = "") -> str:
        """From the connection's schema, host and port, as Airflow's HTTP hooks make it."""
        host, port = (self.connection.host or usual_host).rstrip("/"), self.connection.port
        start = host if "://" in host else f"{self.connection.schema or 'https'}://{host}"
        return start + (f":{port}" if port else "")

    def post(self, url: str, body: bytes, headers: dict[str, str]) -> str:
        parts = split(url)
        if parts.scheme != "https" and (parts.scheme, parts.hostname in LOOPBACK) != ("http", True):
            raise UndeliveredError("Its address does not start with https://. Correct its connection.")
        # Its warning of a malformed reply has the address, and Lambda logs what reaches the root logger.
        logging.getLogger("urllib3").propagate = False
        try:
            with urllib3.PoolManager(timeout=TIMEOUT_SECONDS, retries=False) as pool:
                reply = pool.request("POST", url, body=body, headers=headers, preload_content=False)
                text = reply.read(REPLY_BYTES).decode(errors="replace")
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise UndeliveredError(f"The receiver gave no answer ({type(error).__name__}).") from None
        if not 200 <= reply.status < 300:
            raise UndeliveredError(f"The receiver answered {reply.status}: {self.quoted(text)}")
        return text

    def quoted(self, reply: str) -> str:
        return plain(shorten(self._masker.mask(reply), 200))


def split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        raise UndeliveredError("Its address is no URL. Correct its connection.") from None


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
