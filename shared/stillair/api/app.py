"""Powertools' resolver, with every route and the checks that all requests share."""

import pkgutil
import re
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.api_gateway import Route
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from aws_lambda_powertools.event_handler.openapi.dependant import get_flat_params

from stillair import exact_json, limits
from stillair.api import routes
from stillair.api.refusals import FieldError, Refusal, reply_to
from stillair.api.routing import Call, Routes
from stillair.errors import StillairError
from stillair.operations.publishing.checking import suggestion

# As in Airflow, these end their paths and may hold slashes.
WITH_SLASHES = ("variable_key", "xcom_key", "pool_name")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class Api(APIGatewayHttpResolver):
    def __init__(self) -> None:
        super().__init__(
            debug=False,
            enable_validation=True,
            response_validation_error_http_code=500,
            json_body_deserializer=_read_json,
        )
        self.use([_refuse_the_unheeded])
        self.exception_handler(Exception)(self._refuse)
        self.not_found(self._refuse_path)
        for module in pkgutil.walk_packages(routes.__path__, f"{routes.__name__}."):
            for each in vars(import_module(module.name)).values():
                if isinstance(each, Routes):
                    self.include_router(each.router)

    @property
    def routes(self) -> list[Route]:
        return self._static_routes + self._dynamic_routes

    # Powertools matches only some characters in a parameter.
    @staticmethod
    def _compile_regex(rule: str, base_regex: str = "") -> re.Pattern[str]:
        def group(match: re.Match[str]) -> str:
            if match[1] == "map_index":  # Words such as `tries` and `links` stand in the same place.
                return r"(?P<map_index>-?[0-9]+)"
            return f"(?P<{match[1]}>{'.' if match[1] in WITH_SLASHES else '[^/]'}+)"

        return re.compile(re.sub(r"<(\w+)>", group, re.escape(rule)) + r"\Z", re.DOTALL)

    def _convert_matches_into_route_keys(self, match: re.Match[str]) -> dict[str, str]:
        """API Gateway has decoded the path once, so an id's `/` or `?` comes encoded twice."""
        return {name: unquote(value) for name, value in match.groupdict().items()}

    def _refuse(self, error: Exception) -> Response[Any]:
        call: Call = self.context["call"]
        return reply_to(error, call.store.runtime, self.current_event.request_context.request_id)

    def _refuse_path(self, _: Exception) -> Response[Any]:
        path, method = self.current_event.path, self.current_event.http_method
        known = {each.method for each in self.routes if each.rule.match(path)}
        if not known:
            return self._refuse(Refusal(404, f"There is no {path}. /openapi.json lists the routes."))
        allowed = ", ".join(each for each in METHODS if each in known)
        response = self._refuse(Refusal(405, f"{path} takes {allowed}, not {method}."))
        response.headers["Allow"] = allowed
        return response


def _refuse_the_unheeded(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[Any]:
    """A filter that was ignored would give a wrong answer, or change more than was meant."""
    route, event = app.context["_route"], app.current_event
    if "x-changes" in (route.openapi_extensions or {}):
        known = [
            name
            for param in get_flat_params(route.dependant)
            for name in getattr(param.field_info.annotation, "model_fields", [param.alias])
        ]
        known = [name for name in known if f"<{name}>" not in route.path]
        for name in event.query_string_parameters:
            if name not in known:
                raise FieldError(("query", name), f"Stillair has no such parameter.{suggestion(name, known)}")
        takes_body = route.dependant.body_params or "x-body" in route.openapi_extensions
        if not takes_body and (event.body or "").strip() not in ("", "{}", "null"):
            raise FieldError(("body",), "This route takes no body, so it would be ignored. Leave it out.")
    return next_middleware(app)


def _read_json(text: str) -> Any:
    try:
        return exact_json.checked("body", exact_json.read(text), 2 * limits.REQUEST_BYTES)
    except RecursionError:
        raise FieldError(("body",), f"It is nested over {limits.JSON_NESTING} deep. Flatten it.") from None
    except StillairError as error:
        raise FieldError(("body",), str(error)) from None
    except ValueError as error:
        raise FieldError(("body",), f"It is not JSON: {error}.") from None
