"""Connections. They are written to Parameter Store, and their secrets never come back."""

from operator import attrgetter
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import Field

from stillair.api.refusals import FieldError
from stillair.api.routes.variables import changeable, check_new, existing
from stillair.api.routing import AIRFLOW, Call, Routes, ThisCall
from stillair.api.searches import Listing, Pattern
from stillair.api.shapes import Body, Id, NoTeam, PathId, Reply, UpdateMask, fields_to_update
from stillair.errors import LimitError
from stillair.operations.stack.secrets import secrets_of
from stillair.secrets.connection_formats import FIELDS, ConnectionFields, ConnectionFormatError
from stillair.secrets.entries import Entry, Source, storable_json
from stillair.secrets.write_only import EditError, edited, shown

routes = Routes(AIRFLOW, "Connection")

ORDERS = {
    **dict.fromkeys(("id", "conn_id", "connection_id"), attrgetter("connection_id")),
    **{name: attrgetter(name) for name in ("conn_type", "description", "host", "port", "team_name")},
}
# Parameter Store holds less than this of all the fields together. The bound keeps a refusal quick.
Text = Annotated[str, Field(max_length=65_536)]


class ConnectionFilters(Listing):
    connection_id_pattern: Pattern | None = None
    connection_id_prefix_pattern: Pattern | None = None


class ConnectionBody(Body):
    connection_id: Id
    conn_type: Id
    description: Text | None = None
    host: Text | None = None
    login: Text | None = None
    schema_: Text | None = Field(None, alias="schema")
    port: int | None = Field(None, ge=0, le=65_535)
    password: Text | None = None
    extra: Text | None = Field(None, description="The text of a JSON object.")
    team_name: NoTeam = None

    def recorded(self) -> dict[str, Any]:
        """A secret can be typed into any field, so only their names are kept."""
        given = super().recorded()
        return {"connection_id": self.connection_id, "fields": [name for name in FIELDS if name in given]}


class ConnectionResponse(Reply):
    """`source` and `problem` are not in Airflow's reply.

    `source` is `Parameter Store` or `Secrets Manager`. Of a connection in the latter only the id is shown,
    and changing it is a 409. `problem` says why a stored connection cannot be read.
    """

    connection_id: str
    conn_type: str = Field(description="Empty where it is not known.")
    description: str | None = None
    host: str | None = None
    login: str | None = None
    schema_: str | None = Field(None, alias="schema")
    port: int | None = None
    password: str | None = Field(None, description="`***` if there is one.")
    extra: str | None = Field(None, description="The text of a JSON object, with `***` for each secret.")
    team_name: str | None = None
    source: Source = Field(description="Of one in Secrets Manager only the id is shown.")
    problem: str | None = Field(None, description="Why what is stored cannot be read as a connection.")


class ConnectionCollectionResponse(Reply):
    connections: list[ConnectionResponse]
    total_entries: int


@routes.get("/connections")
def get_connections(
    call: ThisCall, filters: Annotated[ConnectionFilters, Query()]
) -> ConnectionCollectionResponse:
    """The connections, with secrets masked"""
    backend = secrets_of(call.store, call.ends_at)
    by_key = {entry.key: _response(entry) for entry in backend.parameters("connection")}
    by_key |= {key: _hidden(key) for key in backend.secret_keys("connection")}
    found = [by_key[key] for key in sorted(by_key) if filters.finds("connection_id", key)]
    return ConnectionCollectionResponse(
        connections=filters.page_of(found, ORDERS, "connection_id"), total_entries=len(found)
    )


@routes.post("/connections", status=201)
def post_connection(call: ThisCall, body: ConnectionBody) -> ConnectionResponse:
    """Make a connection"""
    check_new(call, "connection", body.connection_id, "connection_id")
    return _put(call, body, ConnectionFields(), None)


@routes.get("/connections/<connection_id>")
def get_connection(call: ThisCall, connection_id: PathId) -> ConnectionResponse:
    """A connection, with secrets masked

    A secret can be written, and never read. One under a harmless name, or in `login`, cannot be recognised.

    These are `***`: the `password`; in `extra`, what is under a sensitive name or one that ends in `auth`,
    `cookie`, `credential`, `credentials`, `jaas.config`, `key`, `pass`, `pwd` or `signature`, and the whole
    of an `extra` that is not a JSON object; and in any field, an address's password or token, a webhook of
    Slack, a string with `PWD=` or the like, a private key, and a `Bearer` or `Basic` header.
    """
    return _response(existing(call, "connection", connection_id))


@routes.patch("/connections/<connection_id>")
def patch_connection(
    call: ThisCall, connection_id: PathId, body: ConnectionBody, update_mask: UpdateMask = None
) -> ConnectionResponse:
    """Change a connection

    A field that is left out stays, and so does a secret whose mask is sent back. But a change of where the
    connection leads needs its secrets again. Airflow would send the stored password to the new host.

    Null or empty text removes a field, though as in Airflow a null `password` stays. `***` where none was
    shown is a 422. A connection leads elsewhere with a new `conn_type`, `host`, `port` or `schema`, or a new
    address in `extra`. That is a value with `://`, or one whose name has `account`, `address`, `domain`,
    `dsn`, `endpoint`, `host`, `port`, `prox`, `region`, `server`, `ssl`, `tls`, `uri`, `url` or `verify` in
    it.
    """
    if body.connection_id != connection_id:
        said = f"A connection cannot be renamed. Keep the id {connection_id!r}, or add another connection."
        raise FieldError(("body", "connection_id"), said, status=400)
    entry = changeable(call, "connection", connection_id)
    try:
        stored = ConnectionFields.from_entry(entry)
    except ConnectionFormatError:
        raise ConnectionFormatError(_unreadable(entry)) from None
    return _put(call, body, stored, update_mask)


@routes.delete("/connections/<connection_id>")
def delete_connection(call: ThisCall, connection_id: PathId) -> None:
    """Delete a connection, with its history"""
    entry = changeable(call, "connection", connection_id)
    secrets_of(call.store, call.ends_at).delete("connection", entry.key)


def _put(
    call: Call, body: ConnectionBody, stored: ConnectionFields, mask: list[str] | None
) -> ConnectionResponse:
    given, key = body.model_dump(by_alias=True), body.connection_id
    try:
        connection = edited(stored, {name: given[name] for name in fields_to_update(body, mask) & {*FIELDS}})
    except EditError as error:
        raise FieldError(("body", error.field), str(error)) from None
    text = storable_json(connection.as_json())
    try:
        secrets_of(call.store, call.ends_at).put("connection", key, text)
    except LimitError as error:
        longest = max(FIELDS, key=lambda name: len(str(getattr(connection, name))))
        raise FieldError(("body", longest), str(error)) from None
    return _response(Entry(key, text, "Parameter Store", key))


def _response(entry: Entry) -> ConnectionResponse:
    if entry.source == "Secrets Manager":
        return _hidden(entry.key)
    known = {"connection_id": entry.key, "source": entry.source}
    try:
        fields = shown(ConnectionFields.from_entry(entry))
    except ConnectionFormatError:
        fields = {"problem": _unreadable(entry)}
    return ConnectionResponse.model_validate(known | fields | {"conn_type": fields.get("conn_type") or ""})


def _hidden(key: str) -> ConnectionResponse:
    return ConnectionResponse.model_validate(
        {"connection_id": key, "conn_type": "", "source": "Secrets Manager"}
    )


def _unreadable(entry: Entry) -> str:
    """The parser's own message may quote a name from the stored text."""
    return (
        f"What {entry.place} holds is neither a connection's URI nor its JSON. Delete it, and add it again."
    )
