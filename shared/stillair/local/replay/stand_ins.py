"""What the local moto lacks, and a replay may fetch: variables, and the objects of an XCom backend."""

import json
import re
from collections.abc import Callable, Container
from functools import partial
from urllib.parse import unquote, urlsplit

from moto.s3.models import s3_backends

from stillair.errors import StillairError
from stillair.local.corrections.routing import Call
from stillair.local.replay.source import Source
from stillair.local.server import Response
from stillair.local.variables import REGION
from stillair.sdk.serializing import xcom
from stillair.secrets.entries import Kind, environment_name
from stillair.secrets.masking import is_sensitive

_STACKS_ADVICE = re.compile(r"Add it with: stillair (variable|connection)s (?:set|add) .*")
_JSON = {"Content-Type": "application/x-amz-json-1.1"}
# A shorter reference could be part of any object's key.
_SHORTEST_REFERENCE = 8


def how_to_give(kind: str, may_fetch: bool = True) -> str:
    if kind == "connection":
        return (
            "Give yours with --connections FILE or AIRFLOW_CONN_*. A replay never reads a deployed stack's."
        )
    fetch = ", or let the replay read the stack's with --stack-variables" if may_fetch else ""
    return f"Give yours with --variables FILE or AIRFLOW_VAR_*{fetch}."


def advised(text: str) -> str:
    """The usual advice for a missing variable or connection would change the deployed stack."""
    return _STACKS_ADVICE.sub(lambda found: how_to_give(found[1]), text)


class Variables:
    """The hub asks it under its lock. `environment` has the names that the task's environment has."""

    def __init__(self, source: Source, prefix: str, environment: Container[str], fetches: bool) -> None:
        self._source, self._environment, self._fetches = source, environment, fetches
        self._name = re.compile(rf"/{re.escape(prefix)}/(variable|connection)s/(.+)")
        self._deleted: set[str] = set()
        # While the whole folder loads, what is missing may be another DAG's.
        self.notes_misses = False

    def answer(self, call: Call) -> Response | None:
        if call.service != "ssm" or call.target not in ("GetParameter", "DeleteParameter"):
            return None
        name = json.loads(call.request.body).get("Name", "")
        if call.target == "DeleteParameter":
            self._deleted.add(name)
        if name in self._deleted or not (found := self._name.fullmatch(name)):
            return None
        kind: Kind = "variable" if found[1] == "variable" else "connection"
        own = call.answer()
        if own.status == 200 or environment_name(kind, found[2]) in self._environment:
            return own
        try:
            value = self._fetch(kind, found[2])
        except StillairError as error:
            return Response(
                400, _JSON, json.dumps({"__type": "ReadingTheStackFailed", "message": str(error)})
            )
        parameter = {"Name": name, "Type": "SecureString", "Value": value}
        return own if value is None else Response(200, _JSON, json.dumps({"Parameter": parameter}))

    def _fetch(self, kind: Kind, key: str) -> str | None:
        may_fetch = kind == "variable" and not is_sensitive(key)
        if may_fetch and self._fetches and (value := self._source.ask("variable", key)) is not None:
            return str(value)
        # Amazon's hooks ask for this one each time, and few stacks have it.
        if self.notes_misses and key != "aws_default":
            why = (
                ""
                if may_fetch or kind == "connection"
                else " Its name is a secret's, so it is never fetched."
            )
            how = how_to_give(kind, may_fetch and not self._fetches)
            self._source.note(
                f"The task looked for the {kind} {key!r}, which is not defined here.{why} {how}"
            )
        return None


class BackendObjects:
    """An object that a pulled XCom names is copied to the local moto when code asks for it there."""

    def __init__(self, source: Source, references: Callable[[], list[bytes]]) -> None:
        self._fetch, self._references = partial(source.ask, "stored_object"), references
        self._named: list[str] = []
        self._asked: set[tuple[str, str]] = set()

    def see(self, call: Call) -> None:
        if call.service != "s3" or call.request.method not in ("GET", "HEAD"):
            return
        bucket, _, key = unquote(urlsplit(call.request.path).path)[1:].partition("/")
        if not key or (bucket, key) in self._asked or not self._is_named(key):
            return
        self._asked.add((bucket, key))
        if (content := self._fetch(bucket, key)) is not None:
            s3 = s3_backends[call.account]["aws"]
            if bucket not in s3.buckets:
                s3.create_bucket(bucket, REGION)
            s3.put_object(bucket, key, content)

    def _is_named(self, key: str) -> bool:
        self._named += (str(xcom.load(text).content) for text in self._references()[len(self._named) :])
        # A backend may store the whole address, or only the end of the key.
        return any(
            key in each
            or (len(end := each.strip('"').rpartition("://")[2]) >= _SHORTEST_REFERENCE and end in key)
            for each in reversed(self._named)
        )
