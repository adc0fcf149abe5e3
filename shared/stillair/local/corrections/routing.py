"""Hand an HTTP request to the right part of moto. Its own server would need Flask."""

import base64
import json
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib import import_module
from types import ModuleType
from typing import Any, Self
from urllib.parse import unquote

from botocore.awsrequest import AWSPreparedRequest
from moto.backend_index import backend_url_patterns
from moto.core.botocore_stubber import BotocoreStubber
from moto.core.exceptions import ServiceException
from moto.core.request import Request as MotoRequest
from moto.core.responses import ActionResult, BaseResponse
from moto.core.routing import get_service_router
from moto.core.utils import camelcase_to_underscores
from moto.dynamodb.responses import DynamoHandler
from moto.s3.responses import S3Response
from moto.sqs.responses import SQSResponse
from werkzeug.exceptions import HTTPException

from stillair.local.server import Request, Response
from stillair.local.variables import REGION

_SCOPE = re.compile(r"Credential=[^/]*/\d+/(?P<region>[\w-]+)/(?P<service>[\w.-]+)/")
_HOSTS = (
    "{service}.{region}.amazonaws.com",
    "api.{service}.{region}.amazonaws.com",
    "{service}.amazonaws.com",
    "{service}.{region}.api.aws",
)
# These services' hosts are not named as their signatures are.
_HOST_NAMES = {"ses": "email"}


def _scope_of(request: Request) -> re.Match[str] | None:
    return _SCOPE.search(request.headers.get("Authorization") or unquote(request.path))


def is_signed_for_moto(request: Request) -> bool:
    scope = _scope_of(request)
    return scope is not None and scope["service"] != "execute-api"


@dataclass(frozen=True)
class Call:
    """A request, and what it is for."""

    request: Request
    account: str
    service: str
    region: str
    # The operation, if the service's protocol puts it in a header, and otherwise empty.
    target: str

    @classmethod
    def of(cls, request: Request, account: str) -> Self:
        scope = _scope_of(request)
        # Only S3 is commonly called without a signature.
        service, region = (scope["service"], scope["region"]) if scope else ("s3", REGION)
        api, _, target = request.headers.get("X-Amz-Target", "").rpartition(".")
        return cls(
            request, account, "streams.dynamodb" if "DynamoDBStreams" in api else service, region, target
        )

    def operation(self) -> str:
        if self.target:
            return self.target
        # This only labels a count. What is wrong with a request is for `answer` to say.
        with suppress(Exception):
            return str(get_service_router(self.service).match(self._for_moto())[0].name)
        return self.request.method

    def answer(self) -> Response:
        try:
            return self._answer()
        except HTTPException as error:
            return Response(error.code or 400, dict(error.get_headers()), error.get_body())
        except ValueError as error:
            return self._refusal(400, "BadRequest", f"moto's {self.service} cannot read this one: {error}")
        except ImportError as error:
            fix = f"pip install 'moto[{self.service}]'"
            return self._refusal(
                400, "NotInstalled", f"moto's {self.service} needs more ({error}). Run: {fix}"
            )
        except NotImplementedError as error:
            return self._refusal(400, "NotImplemented", f"moto's {self.service} cannot do this. {error}")
        except Exception as error:
            return self._refusal(500, "InternalFailure", f"moto's {self.service} failed with {error!r}")

    def _answer(self) -> Response:
        if (self.service, self.target) in DIRECT_OPERATIONS:
            return answer_directly(self.account, self.region, self.service, self.target, self.request.body)
        _, _, key = self.request.path.partition("?")[0][1:].partition("/")
        dispatch: Any = {
            "dynamodb": DynamoHandler.dispatch,
            "sqs": SQSResponse.dispatch,
            "s3": S3Response.key_dispatch if key else S3Response.bucket_dispatch,
        }.get(self.service)
        if dispatch:
            request = self._for_moto()
            status, headers, body = dispatch(request, request.raw_url, request.headers)
        else:
            status, headers, body = self._answer_other_service()
        return Response(int(status), dict(headers), body or b"")

    def _answer_other_service(self) -> Any:
        if self.service == "ssm":
            load_ssm()
        for host in _HOSTS:
            host = host.format(service=_HOST_NAMES.get(self.service, self.service), region=self.region)
            url = f"https://{host}{self.request.path}"
            if any(pattern.match(url) for _, pattern in backend_url_patterns):
                prepared = AWSPreparedRequest(
                    self.request.method, url, self._headers(host), self.request.body, False
                )
                answer = BotocoreStubber().process_request(prepared)
                if answer and answer[2] != "Not yet implemented":
                    return answer
        raise NotImplementedError("Skip the call in local runs, or use --no-execute.")

    def _for_moto(self) -> MotoRequest:
        request = self.request
        host = request.headers["Host"]
        url = f"http://{host}{request.path}"
        return MotoRequest.from_primitives(request.method, url, self._headers(host), request.body)

    def _headers(self, host: str) -> dict[str, str]:
        ours = {"host": host, "x-moto-account-id": self.account}
        return {
            name: value for name, value in self.request.headers.items() if name.lower() not in ours
        } | ours

    def _refusal(self, status: int, code: str, reason: str) -> Response:
        return self.error(status, code, f"The local stack sends AWS calls to moto, and {reason}")

    def error(self, status: int, code: str, message: str) -> Response:
        """An error in the form that the service's clients read."""
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        if self.service == "s3":
            return Response(status, {}, error)
        if self.service == "ec2":
            return Response(status, {}, f"<Response><Errors>{error}</Errors></Response>")
        if (
            self.service in ("cloudfront", "route53")
            or "urlencoded" in self.request.headers.get_content_type()
        ):
            return Response(status, {}, f"<ErrorResponse>{error}</ErrorResponse>")
        return Response(status, {"X-Amzn-Errortype": code}, json.dumps({"__type": code, "message": message}))


class _Direct(BaseResponse):
    operation: str

    def _get_action(self) -> str:
        return self.operation

    def determine_response_protocol(self, service_model: Any) -> str:
        return "json"


class _DynamoDB(_Direct, DynamoHandler):
    pass


class _SQS(_Direct, SQSResponse):
    pass


_HANDLERS: dict[str, Any] = {"dynamodb": _DynamoDB, "sqs": _SQS}
DIRECT_OPERATIONS = {
    *(("dynamodb", name) for name in ("GetItem", "PutItem", "UpdateItem", "DeleteItem", "Query")),
    *(("dynamodb", name) for name in ("BatchGetItem", "BatchWriteItem", "TransactWriteItems")),
    *(("sqs", name) for name in ("SendMessage", "SendMessageBatch")),
}


def answer_directly(account: str, region: str, service: str, operation: str, body: bytes) -> Response:
    """A short way into moto's own handlers and checks, for the requests that a stack makes all day.

    It skips the WSGI request, routing, and the walks over the service's model that turn JSON into JSON.
    """
    handler = _HANDLERS[service]()
    handler.operation, handler.current_account, handler.region = operation, account, region
    handler.params = handler.body = json.loads(body, object_hook=_with_bytes)
    handler.uri_match, handler.response_headers, handler.path = {}, {}, ""
    try:
        result = getattr(handler, camelcase_to_underscores(operation))().result
    except ServiceException as error:
        return Response(*handler.serialized(ActionResult(error)))
    text = json.dumps(result or {}, default=lambda data: base64.b64encode(data).decode())
    return Response(200, {"Content-Type": "application/x-amz-json-1.0"}, text)


def _with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    for name in ("B", "BinaryValue"):
        if isinstance(value.get(name), str):
            value[name] = base64.b64decode(value[name])
    if isinstance(value.get("BS"), list):
        value["BS"] = [base64.b64decode(member) for member in value["BS"]]
    return value


class _Ec2Backends:
    def __getitem__(self, account: str) -> Any:
        return import_module("moto.ec2").ec2_backends[account]


@cache
def load_ssm() -> None:
    """Import moto's Parameter Store without the second that it spends importing EC2 for Run Command.

    The caller holds the lock, so that nothing else meets the stand-in for EC2.
    """
    if "moto.ec2" in sys.modules:
        return
    stand_in = sys.modules["moto.ec2"] = ModuleType("moto.ec2")
    vars(stand_in)["ec2_backends"] = _Ec2Backends()
    try:
        import_module("moto.ssm")
    finally:
        del sys.modules["moto.ec2"]
