"""Declaring routes, what each is given, and recording in the audit log those that make a change."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from inspect import getdoc
from typing import Annotated, Any, TypeVar

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Depends, Request, Response
from aws_lambda_powertools.event_handler.api_gateway import Router
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import BaseModel

from stillair.api.refusals import status_of
from stillair.documents import JsonObject
from stillair.runtime import Runtime
from stillair.store.audit_log import AuditLog, Change
from stillair.store.stack import Store

F = TypeVar("F", bound=Callable[..., Any])

AIRFLOW = "/api/v2"
OWN = "/api/stillair/v1"


class Routes:
    """A function's name is its operation's id, and its docstring is the summary and the description."""

    def __init__(self, prefix: str, tag: str) -> None:
        self.router = Router()  # type: ignore[no-untyped-call]
        self._prefix, self._tag = prefix, tag

    def _route(
        self, method: str, path: str, status: int = 200, only_reads: bool = False, **options: Any
    ) -> Callable[[F], F]:
        """All but a GET is recorded as a change, unless it `only_reads` or is given a true `dry_run`."""

        def add(function: F) -> F:
            summary, _, description = (getdoc(function) or "").partition("\n\n")
            changes = method != "GET" and not only_reads
            body = {"x-body": options.pop("raw_body")} if "raw_body" in options else {}
            return self.router.route(
                self._prefix + path,
                method,
                summary=summary,
                description=description,
                tags=[self._tag],
                operation_id=function.__name__,
                status_code=status,
                openapi_extensions={"x-changes": changes, **body},
                middlewares=[record_change] if changes else options.pop("middlewares", None),
                **options,
            )(function)

        return add

    def get(self, path: str, **options: Any) -> Callable[[F], F]:
        """`options` are Powertools' own, such as `responses`."""
        return self._route("GET", path, **options)

    def post(self, path: str, status: int = 200, only_reads: bool = False) -> Callable[[F], F]:
        return self._route("POST", path, status, only_reads)

    def put(self, path: str, status: int = 200, **options: Any) -> Callable[[F], F]:
        """`raw_body` describes a body that the function reads itself."""
        return self._route("PUT", path, status, **options)

    def patch(self, path: str, only_reads: bool = False) -> Callable[[F], F]:
        return self._route("PATCH", path, only_reads=only_reads)

    def delete(self, path: str, status: int = 204) -> Callable[[F], F]:
        return self._route("DELETE", path, status)


@dataclass
class Call:
    store: Store
    # The ARN that signed the request.
    user: str
    # By `runtime.elapsed()`: when to stop waiting, so as to answer before API Gateway gives up.
    ends_at: float
    # What a change's record should say beyond the request itself, such as the id of a new run.
    facts: JsonObject = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return max(0, self.ends_at - self.store.runtime.elapsed())


def _current(request: Request) -> Call:
    call: Call = request.context["call"]
    return call


ThisCall = Annotated[Call, Depends(_current)]


# A variable's. A DAG's text is not among its route's arguments.
NEVER_RECORDED = "value"


def record_change(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[Any]:
    call: Call = app.context["call"]
    arguments = dict(app.context["_route_args"])
    body, filters = arguments.pop("body", None), arguments.pop("filters", None)
    if arguments.get("dry_run") or getattr(body, "dry_run", False):
        return next_middleware(app)
    log, now = AuditLog(call.store), call.store.runtime.now()
    change = Change(number=0, at=now, user=call.user, operation=app.context["_route"].operation_id)
    change.describe(_given(body) | _given(filters) | arguments)
    log.begin(change)
    try:
        response = next_middleware(app)
        change.status = response.status_code
    except Exception as error:
        change.status = status_of(error)
        raise
    finally:
        change.describe(call.facts)
        changed = call.facts.get("changed_dags")
        _end(call.store.runtime, log, change, map(str, changed) if isinstance(changed, list) else ())
    return response


def _given(model: BaseModel | None) -> dict[str, Any]:
    return model.model_dump(exclude_unset=True, by_alias=True, exclude={NEVER_RECORDED}) if model else {}


def _end(runtime: Runtime, log: AuditLog, change: Change, dag_ids: Iterable[str]) -> None:
    """The change has been made, so its caller must hear of that whatever happens here."""
    facts = change.model_dump(mode="json", exclude={"at", "details"}, exclude_none=True)
    runtime.log.info("A change was asked for", extra={"action": "api_change", **facts})
    try:
        log.end(change, dag_ids)
    except (BotoCoreError, ClientError):
        runtime.log.warning("A change's outcome was not stored", action="outcome_not_stored")
