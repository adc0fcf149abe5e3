"""Powertools' resolver, with every route and the checks that all requests share."""

import json
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from stillair import exact_json, limits
from stillair.api import routes
from stillair.api.reach import check_route
from stillair.api.refusals import FieldError, Refusal, reply_to
from stillair.api.routing import Call, Route, Routes
from stillair.errors import StillairError
from stillair.handlers import LambdaEvent
from stillair.operations.wording import suggestion

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class Api(APIGatewayHttpResolver):
    def __init__(self) -> None:
        super().__init__(
            debug=False,
            enable_validation=True,
            response_validation_error_http_code=500,
            json_body_deserializer=_read_json,
        )
        self.use([_refuse_what_would_be_ignored])
        self.exception_handler(Exception)(self._refuse)
        # The first route that matches is taken, so a plain word must come before a parameter in its place.
        self.routes = sorted(
            _declared_routes(), key=lambda each: ("<" in each.path, "<map_index>" in each.path)
        )
        for route in self.routes:
            self.route(route.path, route.method, **route.options)(route.function)

    def answer(self, event: LambdaEvent, context: Any, call: Call) -> dict[str, Any]:
        route, path = self._route_for(APIGatewayProxyEventV2(event))
        check_route(call.rights, route.right)
        self.append_context(call=call, route=route)  # type: ignore[no-untyped-call]
        reply: dict[str, Any] = {}
        try:
            reply = self.resolve(event | {"rawPath": path}, context)
        finally:
            if call.entry:
                call.entry.end(reply.get("statusCode"), call.facts)
        if len(json.dumps(reply)) > limits.REPLY_BYTES:
            raise Refusal(413, f"The reply would be over {limits.REPLY_BYTES:,} bytes. {_way_out(route)}")
        return reply

    def _route_for(self, request: APIGatewayProxyEventV2) -> tuple[Route, str]:
        """Find the route, and a path by which Powertools will find it too.

        Powertools cannot match an id with any characters or with slashes, nor tell a 405 from a 404.
        """
        path, method = request.path, request.http_method.upper()
        matches = [(route, match) for route in self.routes if (match := route.pattern.fullmatch(path))]
        for route, match in matches:
            if route.method == method:
                return route, route.encoded_path(match)
        if not matches:
            raise Refusal(404, f"There is no {path}. /openapi.json lists the routes.")
        allowed = ", ".join(each for each in METHODS if any(route.method == each for route, _ in matches))
        raise Refusal(405, f"{path} takes {allowed}, not {method}.", {"Allow": allowed})

    def _refuse(self, error: Exception) -> Response[Any]:
        call: Call = self.context["call"]
        return reply_to(error, call.store.runtime, self.current_event.request_context.request_id)


def _way_out(route: Route) -> str:
    """Only a parameter that the route takes is advised."""
    if name := next((each for each in ("limit", "page_limit") if each in route.parameter_names), None):
        return f"Ask for less, with a smaller `{name}`, or use the `stillair` command."
    return "Ask about less at a time, or use the `stillair` command."


def _declared_routes() -> Iterator[Route]:
    for module in pkgutil.walk_packages(routes.__path__, f"{routes.__name__}."):
        for each in vars(import_module(module.name)).values():
            if isinstance(each, Routes):
                yield from each


def _refuse_what_would_be_ignored(
    app: APIGatewayHttpResolver, next_middleware: NextMiddleware
) -> Response[Any]:
    """A filter that was ignored would give a wrong answer, or change more than was meant."""
    route: Route = app.context["route"]
    for name in app.current_event.query_string_parameters:
        if name not in route.query_names:
            hint = suggestion(name, route.query_names)
            raise FieldError(("query", name), f"Stillair has no parameter {name[:100]!r} here.{hint}")
    if not route.takes_body and (app.current_event.body or "").strip() not in ("", "{}", "null"):
        raise FieldError(("body",), "This route takes no body, so it would be ignored. Leave it out.")
    return next_middleware(app)


def _read_json(text: str) -> Any:
    try:
        return exact_json.checked("body", exact_json.read(text), 2 * limits.REQUEST_BYTES)
    except RecursionError:
        raise FieldError(
            ("body",), f"The body is nested over {limits.JSON_NESTING} deep. Flatten it."
        ) from None
    except StillairError as error:
        raise FieldError(("body",), str(error)) from None
    except ValueError as error:
        raise FieldError(("body",), f"The body is not JSON: {error}.") from None
