"""Requests to an Airflow server. No error quotes a request or a reply, since either may hold a secret.

Redirects are not followed. `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE` apply. A request that gets a 429,
502, 503 or 504 is sent up to twice more, within 5 s.
"""

import json
import re
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError

from stillair import limits
from stillair.errors import StillairError

# How long the server may be silent, and how long it may take over a whole reply.
PATIENCE_SECONDS = 60
REPLY_BYTES = 64 * 1024 * 1024
# Airflow has its own people to serve.
REQUESTS_AT_ONCE = 4


class UnreachableError(StillairError):
    """No request can succeed, so the whole command stops."""


class ReplyError(StillairError):
    """One request was refused, or its reply is of no use."""

    def __init__(self, message: str, status: int = HTTPStatus.OK) -> None:
        super().__init__(message)
        self.status = status


class _Retry(urllib3.Retry):
    def increment(self, *arguments: Any, response: Any = None, **options: Any) -> Self:
        """urllib3 would read a refusal to its end before trying again, however long that took."""
        again = super().increment(*arguments, response=response, **options)  # type: ignore[misc]
        if response:
            response.close()
        return again

    def get_backoff_time(self) -> float:
        """urllib3's own would ask a busy server again at once."""
        return self.backoff_factor * len(self.history) ** 2


# A busy server is asked again after 1 s, and then after 4 s. One that cannot be reached is not.
RETRY = _Retry(
    total=2,
    connect=False,
    read=False,
    other=0,
    allowed_methods=None,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=1,
    respect_retry_after_header=False,
    raise_on_status=False,
)


class Server:
    def __init__(self, url: str) -> None:
        self.url = _checked_url(url)
        self._pool = _pool_for(self.url)
        self._turn = threading.Semaphore(REQUESTS_AT_ONCE)
        # A kept connection can be closed just as it is used again, which would stop the whole command.
        self._headers = {"Accept": "application/json", "Connection": "close"}
        self._lost: str | None = None

    def identify(self, header: str, value: str) -> None:
        if not re.fullmatch(r"[ -~]+", value):
            raise StillairError(
                "The token or session has a line break or another odd character. Copy it again."
            )
        self._headers[header] = value

    def ask(
        self, path: str, query: Mapping[str, object] | None = None, method: str = "GET", body: object = None
    ) -> Any:
        address = f"{self.url}/{path}" + (f"?{urlencode(query, doseq=True)}" if query else "")
        with self._turn:
            status, reply = self._send(method, address, body)
        asked = f"{method} /{limits.shorten(path, 200)}"
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise ReplyError(f"Airflow answered {asked} with status {status}. {_advice(status)}", status)
        if len(reply) > REPLY_BYTES:
            raise ReplyError(f"The reply to {asked} is over {REPLY_BYTES // 2**20} MB. Check the URL.")
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            raise ReplyError(f"The reply to {asked} is not JSON. Check the URL, and any proxy.") from None

    def _send(self, method: str, address: str, body: object) -> tuple[int, bytes]:
        if self._lost is None:
            try:
                with self._pool.request(
                    method,
                    address,
                    json=body,
                    headers=self._headers,
                    timeout=PATIENCE_SECONDS,
                    retries=RETRY,
                    # Credentials go only to the address that was given.
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                ) as reply:
                    return reply.status, _read(reply) if reply.status < HTTPStatus.MULTIPLE_CHOICES else b""
            except (HTTPError, OSError) as error:
                self._lost = _cause(error)
        raise UnreachableError(
            f"Cannot reach Airflow at {self.url}: {self._lost}. Check the URL and the network."
        )


def _pool_for(url: str) -> urllib3.PoolManager:
    """urllib3 does not read HTTPS_PROXY and NO_PROXY itself."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return urllib3.PoolManager(maxsize=REQUESTS_AT_ONCE)
    try:
        given = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(given.auth) if given.auth else None)
        return urllib3.ProxyManager(given.url, proxy_headers=headers, maxsize=REQUESTS_AT_ONCE)
    except ValueError:
        raise StillairError(f"{parts.scheme.upper()}_PROXY is not the URL of an HTTP proxy.") from None


def _read(reply: urllib3.BaseHTTPResponse) -> bytes:
    content, give_up_at = bytearray(), time.monotonic() + PATIENCE_SECONDS
    while len(content) <= REPLY_BYTES and (more := reply.read1(2**20)):
        content += more
        if time.monotonic() > give_up_at:
            raise TimeoutError
    return bytes(content)


def _cause(error: BaseException) -> str:
    """The system's own error, which urllib3 wraps in one that quotes the request."""
    if isinstance(error, TimeoutError):
        return f"it gave no whole answer within {PATIENCE_SECONDS} s"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    inner = next((each for each in (error.__cause__, *error.args) if isinstance(each, Exception)), None)
    return _cause(inner) if inner else "it does not speak HTTP"


def _advice(status: int) -> str:
    if status < HTTPStatus.BAD_REQUEST:
        return "That is a redirect, which is not followed. Give the final URL, or sign in afresh."
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return "The credentials are wrong, have expired, or lack that right."
    return "Look at the log of Airflow's web server."


def _checked_url(url: str) -> str:
    """Takes off the API's own path, which people often include."""
    advice = "Give the address of Airflow's web server, such as https://airflow.example.com."
    url = url.strip()
    if "@" in url:
        raise StillairError("The URL holds credentials. Take them out, and give them in the environment.")
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not re.fullmatch(r"[!-~]+", url) or re.search("[?#]", url):
        raise StillairError(f"The URL is not usable. {advice}")
    return re.sub(r"(/api/v[12]|/home)?/*$", "", url)
