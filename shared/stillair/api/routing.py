"""Declaring routes: the paths that each matches, what it is given, and whether it is recorded as a change."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from inspect import getdoc, signature
from typing import Annotated, Any, TypeVar, get_args
from urllib.parse import quote, unquote

from aws_lambda_powertools.event_handler import Depends, Request
from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import BaseModel

from stillair.api.reach import check_dags
from stillair.api.rights import Right, Rights, right_for
from stillair.api.shapes import Body
from stillair.documents import JsonObject
from stillair.engine.human_input import SignedInUser, User
from stillair.operations.dags.state import read_head
from stillair.operations.stack.audit_log import OpenEntry
from stillair.store.stack import Store

F = TypeVar("F", bound=Callable[..., Any])

AIRFLOW = "/api/v2"
OWN = "/api/stillair/v1"
RUN = "/dags/<dag_id>/dagRuns/<dag_run_id>"
TASK = f"{RUN}/taskInstances/<task_id>"
MAPPED = f"{TASK}/<map_index>"
PATH_PARAMETER = re.compile(r"<(\w+)>")
# What a path's parameter matches, where that is not just any one segment.
PATTERNS = {
    # Words such as `tries` and `links` stand in the same place.
    "map_index": "-?[0-9]+",
    # As in Airflow, these end their paths and may hold slashes.
    **dict.fromkeys(("variable_key", "xcom_key", "pool_name", "connection_id"), ".+"),
}


@dataclass
class Call:
    """What a route knows of the request that it serves."""

    store: Store
    # The ARN that signed the request, or the name of whoever has signed in. The audit log shows it.
    user: str
    # By `runtime.elapsed()`: when to stop waiting, so as to answer before API Gateway gives up.
    ends_at: float
    # None for a call that IAM has already judged.
    rights: Rights | None = None
    # The issuer's own id for whoever has signed in, which is the token's `sub`.
    subject: str | None = None
    # What the audit log should say beyond the request itself, such as the id of a new run.
    facts: JsonObject = field(default_factory=dict)
    # The audit log's entry, if the request is a change. `Api.answer` ends it once it has the reply.
    entry: OpenEntry | None = None

    @property
    def seconds_left(self) -> float:
        return max(0, self.ends_at - self.store.runtime.elapsed())

    @property
    def person(self) -> User:
        if self.rights is None:
            return User.signed_by(self.user)
        return SignedInUser(id=self.subject or self.user, name=self.user)

    def check_dags(self, dag_ids: Iterable[str | None], way_out: str = "") -> None:
        """Call this before changing anything, and for a dry run, with all the DAGs that a change reaches."""
        if self.rights is not None and not self.rights.cover_all_dags:
            check_dags(self.store, self.rights, dag_ids, way_out)


def _current(request: Request) -> Call:
    call: Call = request.context["call"]
    return call


ThisCall = Annotated[Call, Depends(_current)]


@dataclass
class Route:
    method: str
    path: str
    function: Callable[..., Any]
    # The arguments of Powertools' `route`.
    options: dict[str, Any]
    # The OpenAPI description of a body that the function reads itself.
    raw_body: dict[str, Any] | None

    @cached_property
    def right(self) -> Right | None:
        return right_for(self.method, self.path)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        groups = PATH_PARAMETER.sub(
            lambda name: f"(?P<{name[1]}>{PATTERNS.get(name[1], '[^/]+')})", re.escape(self.path)
        )
        return re.compile(groups, re.DOTALL)

    def encoded_path(self, match: re.Match[str]) -> str:
        """Powertools matches only some characters in a parameter, so it gets each encoded. See `PathId`.

        API Gateway has decoded the path once, but an id's `/` or `?` was sent encoded twice.
        """
        return PATH_PARAMETER.sub(
            lambda name: quote(unquote(match[name[1]]), "", errors="replace"), self.path
        )

    @cached_property
    def takes_body(self) -> bool:
        return bool(self.raw_body) or "body" in signature(self.function).parameters

    @cached_property
    def filters(self) -> type[BaseModel] | None:
        """The model of query parameters that the function takes as its argument `filters`."""
        parameter = signature(self.function).parameters.get("filters")
        return get_args(parameter.annotation)[0] if parameter else None

    @cached_property
    def query_names(self) -> list[str]:
        own = [
            marker.alias or name
            for name, parameter in signature(self.function).parameters.items()
            for marker in get_args(parameter.annotation)
            if isinstance(marker, Query) and name != "filters"
        ]
        return [*(self.filters.model_fields if self.filters else ()), *own]

    @property
    def parameter_names(self) -> list[str]:
        """Those of the query, and the body's fields."""
        body = signature(self.function).parameters.get("body")
        return [*self.query_names, *getattr(body and body.annotation, "model_fields", ())]


class Routes(list[Route]):
    """A function's name is its operation's id, and its docstring is the summary and the description.

    The manual has the summary and the first paragraph. The OpenAPI document has the rest too.

    All but a GET is recorded in the audit log, unless it `only_reads` or is given a true `dry_run`.

    An operator of tags may call a route that operates DAGs only for the `dag_id` in its path or its body.
    With no `dag_id` they are refused, unless the route `finds_dags` itself, for `Call.check_dags`.
    """

    def __init__(self, prefix: str, tag: str) -> None:
        self._prefix, self._tag = prefix, tag

    def get(self, path: str, **options: Any) -> Callable[[F], F]:
        """`options` are Powertools' own, such as `responses`."""
        return self._add("GET", path, only_reads=True, **options)

    def post(self, path: str, status: int = 200, **options: bool) -> Callable[[F], F]:
        return self._add("POST", path, status, **options)

    def put(self, path: str, **options: Any) -> Callable[[F], F]:
        return self._add("PUT", path, **options)

    def patch(self, path: str, **options: bool) -> Callable[[F], F]:
        return self._add("PATCH", path, 200, **options)

    def delete(self, path: str) -> Callable[[F], F]:
        return self._add("DELETE", path, 204)

    def _add(
        self, method: str, path: str, status: int = 200, only_reads: bool = False, **options: Any
    ) -> Callable[[F], F]:
        raw_body, finds_dags = options.pop("raw_body", None), options.pop("finds_dags", False)

        def add(function: F) -> F:
            summary, _, description = (getdoc(function) or "").partition("\n\n")
            described = {
                "summary": summary,
                "description": description,
                "tags": [self._tag],
                "operation_id": function.__name__,
                "status_code": status,
                "openapi_extensions": {"x-changes": not only_reads},
            }
            served = function if only_reads else _recorded(function)
            if right_for(method, self._prefix + path) is Right.OPERATE_DAGS:
                served = _held_to_tags(served, finds_dags)
            self.append(Route(method, self._prefix + path, served, described | options, raw_body))
            return function

        return add


def _held_to_tags(function: Callable[..., Any], finds_dags: bool) -> Callable[..., Any]:
    @wraps(function)
    def check_and_call(call: Call, **arguments: Any) -> Any:
        if call.rights is not None and not call.rights.cover_all_dags:
            dag_id = arguments.get("dag_id") or getattr(arguments.get("body"), "dag_id", None)
            if dag_id or not finds_dags:
                # A DAG that does not exist is a 404, as it is for a viewer.
                call.check_dags([dag_id and read_head(call.store, dag_id).dag_id])
        return function(call, **arguments)

    return check_and_call


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def record_and_call(call: Call, **arguments: Any) -> Any:
        body, filters = arguments.get("body"), arguments.get("filters")
        plain = {name: each for name, each in arguments.items() if name not in ("body", "filters", "request")}
        if not (arguments.get("dry_run") or getattr(body, "dry_run", False)):
            asked = _given(body) | _given(filters) | plain
            call.entry = OpenEntry(call.store, call.user, function.__name__, asked)
        return function(call, **arguments)

    return record_and_call


def _given(model: Body | None) -> dict[str, Any]:
    return model.recorded() if model else {}
