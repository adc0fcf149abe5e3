"""The API's description of itself."""

from typing import Any, cast

from stillair.api.app import Api
from stillair.api.calls import ThisCall
from stillair.api.openapi import document
from stillair.api.routing import Routes

routes = Routes("", "OpenAPI")


@routes.get("/openapi.json")
def get_openapi(call: ThisCall) -> dict[str, Any]:
    """This document"""
    api = cast(Api, routes.router.api_resolver)
    return call.store.runtime.cached("openapi", lambda: document(api))
