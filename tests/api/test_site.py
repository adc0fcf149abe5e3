"""The loopback site of `stillair dev` and `stillair ui`, over HTTP."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import boto3
import pytest

from stillair import names
from stillair.api.routes.logs import TOKEN_HEADER
from stillair.local.server import API_BODY_BYTES, LoopbackServer, Response
from stillair.local.signing import Signer
from stillair.local.site import Site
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
            url = json.loads(process.stdout.readline())["url"]
            assert fetch(url, "/").status == 200
            assert json.loads(fetch(url, ME).body)["stack"] == lab.stack.name
            taken = stillair_here("ui", "--port", url.rstrip("/").rpartition(":")[2], env=environment)
            assert (taken.returncode, "is in use" in taken.stderr) == (2, True)
        finally:
            process.terminate()
    assert process.returncode == 0

    runtime = lab.stack.runtime
    queue = runtime.settings.queue_url(names.EVENTS_QUEUE)
    runtime.client("sqs").untag_queue(QueueUrl=queue, TagKeys=[names.API_URL_TAG])
    older = stillair_here("ui", env=environment)
    assert (older.returncode, "stillair update --upgrade" in older.stderr) == (2, True)
