"""The loopback site of `stillair dev` and `stillair ui`, over HTTP."""

import json
import os
import socket
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import pytest

from stillair.api.routes.logs import TOKEN_HEADER
from stillair.local.server import API_BODY_BYTES, LoopbackServer, Request, Response, is_own, tells_users
from stillair.local.site import Signer, Site
from tests.api.signatures import signer_of
from tests.api.support import shared_lab
from tests.harness import stillair_here

ME = "/api/stillair/v1/me"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        yield lab


def fetch(endpoint, path, method="GET", body=None, **headers):
    with closing(HTTPConnection(endpoint.removeprefix("http://").rstrip("/"))) as connection:
        connection.request(
            method, path, body, {name.replace("_", "-"): each for name, each in headers.items()}
        )
        reply = connection.getresponse()
        return Response(reply.status, reply.headers, reply.read())


@contextmanager
def serving(answer):
    with closing(LoopbackServer()) as server:
        server.start(answer)
        yield server.endpoint


@contextmanager
def signing_for(url):
    session = boto3.Session("key", "secret", "token", region_name="eu-west-1")
    with serving(Site(Signer(url, session).answer).answer) as endpoint:
        yield endpoint


def test_one_port_serves_the_console_the_api_and_aws(lab):
    endpoint = lab.stack.endpoint
    page = fetch(endpoint, "/", Sec_Fetch_Site="cross-site")
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert json.loads(fetch(endpoint, ME, Origin=endpoint, Sec_Fetch_Site="same-origin").body)["stack"] == (
        lab.stack.name
    )
    assert "access_token" in json.loads(fetch(endpoint, "/auth/token", "POST", "{}").body)

    s3 = lab.stack.runtime.client("s3")
    for bucket in ("api", "console"):
        s3.create_bucket(Bucket=bucket)
        s3.put_object(Bucket=bucket, Key="v2/dags", Body=b"mine")
        assert s3.get_object(Bucket=bucket, Key="v2/dags")["Body"].read() == b"mine"


@pytest.mark.parametrize(
    "path", ["/console/../__init__.py", "/console/%2e%2e/__init__.py", "/console//etc/passwd"]
)
def test_no_file_is_served_but_the_consoles(lab, path):
    assert fetch(lab.stack.endpoint, path).status == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "example.test"},
        {"Host": "example.test", "Origin": "http://example.test"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS"])
def test_another_page_cannot_use_the_credentials(headers, method):
    seen = []
    with serving(Site(seen.append).answer) as endpoint:
        refusal = fetch(endpoint, ME, method, **headers)
    assert (refusal.status, seen) == (403, [])
    assert "Access-Control-Allow-Origin" not in refusal.headers


@pytest.mark.parametrize(("index", "query"), [("-1", ""), ("2", "?map=2"), ("%0D%0Ax", "")])
def test_the_link_to_a_request_for_input_leads_to_its_tasks_page(index, query):
    task = "/dags/d/runs/a%2Fb+00:00/tasks/group.t"
    link = Request("GET", f"{task}/required_actions?_options=x&map_index={index}", {}, b"")
    reply = Site(None, "token").answer(link)
    assert (reply.status, reply.headers["Location"]) == (302, f"/#{task}{query}")


def test_only_the_token_opens_the_api():
    seen = []

    def sign_in(body):
        return fetch(endpoint, "/auth/token", "POST", body)

    with serving(
        Site(lambda request: seen.append(request) or Response(200, {}, "{}"), "right").answer
    ) as endpoint:
        refusals = [
            *(fetch(endpoint, path) for path in (ME, "/openapi.json", f"{ME}?token=right")),
            *(
                fetch(endpoint, ME, Authorization=each)
                for each in ("Bearer", "Bearer righ", "Bearer \xe9", "right")
            ),
            fetch(endpoint, ME, Cookie="token=right"),
            *map(sign_in, ("", "[]", '{"password": 1}', '{"password": "\\ud800"}', '{"password": "wrong"}')),
        ]
        assert ({each.status for each in refusals}, seen) == ({401}, [])
        assert all(b"`stillair ui`" in each.body and b"right" not in each.body for each in refusals)

        token = json.loads(sign_in('{"username": "any", "password": "right"}').body)["access_token"]
        assert fetch(endpoint, ME, Authorization=f"Bearer {token}").status == 200


def test_the_token_is_not_among_the_browsers_arguments(lab, monkeypatch):
    opened = []

    def open_in_browser(address):
        page = Path(urlsplit(address).path)
        opened.extend([address, page, page.read_text(), stat.S_IMODE(page.parent.stat().st_mode)])
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", open_in_browser)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = stillair_here("ui", "--port", 0, env=lab.stack.environment | {"BROWSER": "any"})
    console = result.stdout.splitlines()[0].split()[-1]
    address, page, text, mode = opened
    assert console.partition("#token=")[2] not in address
    assert (console in text, mode, page.exists()) == (True, 0o700, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can make a socket as another user.")
def test_a_local_stack_refuses_the_machines_other_users(lab):
    def status(path, user):
        with closing(HTTPConnection(lab.stack.endpoint.removeprefix("http://"))) as connection:
            connection.sock = socket.socket()
            os.fchown(connection.sock.fileno(), user, -1)
            connection.sock.connect((connection.host, connection.port))
            connection.request("GET", path)
            return connection.getresponse().status

    paths = ME, f"/{lab.stack.runtime.settings.bucket}"
    assert [status(path, user) for user in (0, 65534) for path in paths] == [200, 200, 403, 403]


def test_a_connection_that_has_been_closed_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if not tells_users(listener):
            pytest.skip("This system does not say who owns a socket.")
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), listener.getsockname()
            assert is_own(*ends)
        assert not is_own(*ends)
        assert not is_own(listener.getsockname(), ("127.0.0.1", 1))


def test_the_console_itself_cannot_call_the_local_aws(lab):
    assert fetch(lab.stack.endpoint, "/made-by-a-page", "PUT", Origin=lab.stack.endpoint).status == 403


def test_a_huge_body_is_refused_unread(lab):
    assert fetch(lab.stack.endpoint, ME, "POST", Content_Length=str(API_BODY_BYTES + 1)).status == 413


def test_requests_go_on_signed_and_with_nothing_of_the_browsers():
    seen = []

    def gateway(request):
        seen.append(request)
        return Response(409, {"Set-Cookie": "a=b", TOKEN_HEADER: "next"}, '{"detail": "no"}')

    path = "/api/v2/dags/d/dagRuns/manual__01:00+00:00%20a%2Fb?b=x+y%2Bz&a=%C3%A9,*&c="
    with serving(gateway) as url, signing_for(url) as endpoint:
        reply = fetch(endpoint, path, "PATCH", b"{}", Authorization="Bearer mine", Cookie="other=site")

    (request,) = seen
    key, scope = signer_of(request, lambda _: "secret")
    assert (key, scope.split("/")[1:3]) == ("key", ["eu-west-1", "execute-api"])
    assert request.path == (
        "/api/v2/dags/d/dagRuns/manual__01%3A00%2B00%3A00%20a%252Fb?b=x%20y%2Bz&a=%C3%A9%2C%2A&c="
    )
    assert (request.headers["X-Amz-Security-Token"], request.headers["Cookie"]) == ("token", None)
    assert (reply.status, reply.body, reply.headers["Set-Cookie"]) == (409, b'{"detail": "no"}', None)
    assert reply.headers[TOKEN_HEADER] == "next"


def test_an_api_that_cannot_be_reached_is_explained():
    with serving(None) as url:
        pass
    with signing_for(url) as endpoint:
        reply = fetch(endpoint, ME)
    assert (reply.status, "was not reached" in json.loads(reply.body)["detail"]) == (502, True)


def test_ui_finds_the_stacks_api_and_says_what_is_wrong_when_it_cannot(lab):
    environment = os.environ | lab.stack.environment
    command = [sys.executable, "-m", "stillair", "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            ready = json.loads(process.stdout.readline())
            url, token = ready["url"], ready["token"]
            assert (ready["console"], fetch(url, "/").status) == (f"{url}#token={token}", 200)
            assert json.loads(fetch(url, ME, Authorization=f"Bearer {token}").body)["stack"] == lab.stack.name
            assert fetch(url, ME).status == 401
            taken = stillair_here("ui", "--port", url.rstrip("/").rpartition(":")[2], env=environment)
            assert (taken.returncode, "is in use" in taken.stderr) == (2, True)
        finally:
            process.terminate()
    assert process.returncode == 0
