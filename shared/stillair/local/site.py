"""What a browser or an Airflow client finds on loopback: the console's files, and a way to the API."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from stillair.console import FILES
from stillair.local.server import Request, Response

FILES_PATH = "/console/"
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# API Gateway decodes a path before it routes, which would make these part of its structure.
ENCODED_TWICE = re.compile("%(?=2F|3F|23|25)", re.IGNORECASE)


class Site:
    """Its server has already refused other origins and other host names."""

    def __init__(self, api: Callable[[Request], Response]) -> None:
        self._api = api

    def answer(self, request: Request) -> Response | None:
        """None for a path that is not the site's."""
        response = self._answer(request)
        return response and response._replace(headers={**response.headers, **HEADERS})

    def _answer(self, request: Request) -> Response | None:
        path, mark, query = request.path.partition("?")
        if path.startswith("/api/") or path == "/openapi.json":
            # An image, a script or a link on another page sends no origin.
            if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
                return json_reply(
                    403, message="The API answers only the console and programs, not other pages."
                )
            return self._api(replace(request, path=ENCODED_TWICE.sub("%25", path) + mark + query))
        if (request.method, path) == ("POST", "/auth/token"):
            # Airflow's clients ask for one first. It is never checked.
            return json_reply(201, access_token="stillair")
        if request.method in ("GET", "HEAD") and (path == "/" or path.startswith(FILES_PATH)):
            return _file(path.removeprefix(FILES_PATH) if path != "/" else "index.html")
        return None


def json_reply(status: int, **fields: str) -> Response:
    return Response(status, {"Content-Type": "application/json"}, json.dumps(fields))


def _file(name: str) -> Response:
    files = {file.relative_to(FILES).as_posix(): file for file in FILES.rglob("*") if file.is_file()}
    if name not in files:
        return json_reply(404, detail="The console has no such file.")
    media_type = MEDIA_TYPES.get(files[name].suffix, "text/plain")
    headers = {"Content-Type": f"{media_type}; charset=utf-8", "Cache-Control": "no-cache"}
    return Response(200, headers, files[name].read_bytes())
