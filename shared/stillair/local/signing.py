"""Passing a request on to a stack's API, signed with the user's own AWS credentials."""

from urllib.parse import parse_qsl, quote, urlencode

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from stillair.local.server import Request, Response
from stillair.local.site import json_reply

# Not the browser's cookies, nor a client's own Authorization.
HEADERS_SENT = ("Accept", "Content-Type")
HEADERS_RETURNED = ("Airflow-Continuation-Token", "Allow", "Cache-Control", "Content-Type")
# Past API Gateway's own 30.
TIMEOUT_SECONDS = 35


class Signer:
    def __init__(self, url: str, session: boto3.Session, ca_bundle: str | None = None) -> None:
        self._url, self._session = url, session
        self._http = URLLib3Session(
            verify=ca_bundle or True, proxies=get_environ_proxies(url), timeout=TIMEOUT_SECONDS
        )

    def answer(self, request: Request) -> Response:
        try:
            reply = self._http.send(self._signed(request).prepare())
        except (BotoCoreError, ClientError) as error:
            advice = "Check the network, and that you are still signed in to AWS."
            return json_reply(
                502, detail=f"The stack's API was not reached. {str(error).rstrip('.')}. {advice}"
            )
        headers = {name: reply.headers[name] for name in HEADERS_RETURNED if name in reply.headers}
        return Response(reply.status_code, headers, reply.content)

    def _signed(self, request: Request) -> AWSRequest:
        credentials = self._session.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        path, _, query = request.path.partition("?")
        outgoing = AWSRequest(
            request.method,
            self._url + _as_signed(path, query),
            {name: request.headers[name] for name in HEADERS_SENT if name in request.headers},
            request.body,
        )
        # Frozen for each request, which renews those that are about to expire.
        SigV4Auth(credentials.get_frozen_credentials(), "execute-api", self._session.region_name).add_auth(
            outgoing
        )
        return outgoing


def _as_signed(path: str, query: str) -> str:
    """botocore signs a query as it is written, and AWS checks it with one spelling for each character."""
    strict = urlencode(parse_qsl(query, keep_blank_values=True), quote_via=quote)
    return quote(path, safe="/%") + (strict and f"?{strict}")
