"""Declaring routes."""

from collections.abc import Callable
from inspect import getdoc
from typing import Any, TypeVar

from aws_lambda_powertools.event_handler.api_gateway import Router

from stillair.api.recording import record_change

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
