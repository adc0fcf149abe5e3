"""The cutover's HTTP client, against a server on loopback."""

import json
import socket
import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from stillair.errors import StillairError
from stillair.operations.cutover import server
from stillair.operations.cutover.server import RETRY, ReplyError, Server, UnreachableError


class Scripted(BaseHTTPRequestHandler):
    """Replies with the server's next status. Only a 200's body ever ends."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, body))
        status = self.server.statuses.pop(0)
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"[]")
            while status != 200:
                self.wfile.write(b" " * 1024)

    do_PATCH = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(server, "RETRY", server.RETRY.new(backoff_factor=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as made:
        made.url, made.seen, made.statuses = f"http://127.0.0.1:{made.server_port}", [], [200]
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        yield made
        made.shutdown()


@pytest.fixture
def closed_url():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"


def test_a_busy_server_is_asked_again_with_the_same_body(site):
    site.statuses = [503, 429, 200]
    assert Server(site.url).ask("dags", None, "PATCH", {"a": 1}) == []
    assert [(each["Content-Type"], json.loads(body)) for _, each, body in site.seen] == [
        ("application/json", {"a": 1})
    ] * 3


def test_a_busy_server_gets_a_pause_before_each_repeat(site, monkeypatch):
    site.statuses, pauses = [503, 429, 200], []
    monkeypatch.setattr(server, "RETRY", RETRY)
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=pauses.append))
    Server(site.url).ask("dags")
    assert pauses == [1, 4]


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (500, 1), (302, 1)])
def test_a_refusal_is_reported_and_a_redirect_is_not_followed(site, status, requests):
    site.statuses = [status] * 4
    with pytest.raises(ReplyError) as refusal:
        Server(site.url).ask("dags")
    assert (refusal.value.status, [path for path, *_ in site.seen]) == (status, ["/dags"] * requests)


def test_a_reply_is_read_only_up_to_the_limit(site, monkeypatch):
    monkeypatch.setattr(server, "REPLY_BYTES", 2**20)
    site.statuses = [201]
    with pytest.raises(ReplyError, match="over 1 MB"):
        Server(site.url).ask("dags")


def test_a_server_that_cannot_be_reached_is_named_with_the_cause_alone(site, closed_url):
    with pytest.raises(UnreachableError, match=f"at {closed_url}: Connection refused. Check"):
        Server(closed_url).ask("dags")
    with pytest.raises(UnreachableError, match="SSL"):
        Server(site.url.replace("http:", "https:")).ask("dags")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_gets_the_request_with_its_own_credentials(site, closed_url, monkeypatch, scheme):
    monkeypatch.setenv("HTTP_PROXY", site.url.replace("http://", f"{scheme}me:p%40ss@"))
    assert Server(closed_url).ask("dags") == []
    ((path, headers, _),) = site.seen
    signed = f"Basic {b64encode(b'me:p@ss').decode()}"
    assert (path, headers["Proxy-Authorization"]) == (f"{closed_url}/dags", signed)


def test_a_host_can_go_around_the_proxy_and_a_bad_proxy_is_not_quoted(site, closed_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", closed_url.replace("http://", "socks5://me:hunter2@"))
    with pytest.raises(StillairError, match=r"^HTTP_PROXY is not the URL of an HTTP proxy\.$"):
        Server(site.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert Server(site.url).ask("dags") == []
