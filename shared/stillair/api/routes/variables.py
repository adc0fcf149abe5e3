"""Variables. They are read as tasks read them, and written to Parameter Store."""

from operator import attrgetter
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import Field

from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, Call, Routes, ThisCall
from stillair.api.searches import Listing, Pattern
from stillair.api.shapes import (
    Body,
    Id,
    NoTeam,
    PathId,
    Reply,
    UpdateMask,
    fields_to_update,
)
from stillair.errors import ConflictError, LimitError, NotFoundError
from stillair.operations.stack.secrets import as_storable_json, note_of_unseen, secrets_of
from stillair.secrets.backends import DESCRIPTION_CHARACTERS
from stillair.secrets.entries import Entry, Kind, Source
from stillair.secrets.masking import MASK, redacted
from stillair.secrets.unmasking import MaskedValueError, unmasked

routes = Routes(AIRFLOW, "Variable")

ORDERS = dict.fromkeys(("id", "key"), attrgetter("key")) | {"is_encrypted": attrgetter("is_encrypted")}


class VariableFilters(Listing):
    variable_key_pattern: Pattern | None = None
    variable_key_prefix_pattern: Pattern | None = None


class VariableBody(Body):
    key: Id
    value: Any = Field(description="What is not text is stored as JSON.")
    description: str | None = Field(None, max_length=DESCRIPTION_CHARACTERS)
    team_name: NoTeam = None

    def recorded(self) -> dict[str, Any]:
        """The value may be a secret."""
        return {name: each for name, each in super().recorded().items() if name != "value"}


class VariableResponse(Reply):
    key: str
    value: str
    description: str | None = None
    is_encrypted: bool
    team_name: str | None = None
    source: Source = Field("Parameter Store", description="One in Secrets Manager cannot be changed here.")


class VariableCollectionResponse(Reply):
    variables: list[VariableResponse]
    total_entries: int


@routes.get("/variables")
def get_variables(call: ThisCall, filters: Annotated[VariableFilters, Query()]) -> VariableCollectionResponse:
    """The variables, with secrets masked

    This route reads them all, ten to a request, so with thousands it may run out of time. A secrets backend
    is not asked.
    """
    backend = secrets_of(call.store, call.ends_at)
    by_key = {entry.key: _response(entry) for entry in backend.parameters("variable")}
    by_key |= {key: _hidden(key) for key in backend.secret_keys("variable")}
    found = [by_key[key] for key in sorted(by_key) if filters.finds("variable_key", key)]
    return VariableCollectionResponse(
        variables=filters.page_of(found, ORDERS, "key"), total_entries=len(found)
    )


@routes.post("/variables", status=201)
def post_variable(call: ThisCall, body: VariableBody) -> VariableResponse:
    """Make a variable"""
    check_new(call, "variable", body.key, "key")
    return _put(call, body.key, _text(body, None), body.description)


@routes.get("/variables/<variable_key>")
def get_variable(call: ThisCall, variable_key: PathId) -> VariableResponse:
    """A variable, with secrets masked

    One in Secrets Manager is `***`, and changing it is a 409. The `description` is null, since reading it
    takes the right to list all of the account's parameters.

    A value with a sensitive name is `***`, and so are sensitive keys in JSON and the password in an address.
    """
    return _response(existing(call, "variable", variable_key))


@routes.patch("/variables/<variable_key>")
def patch_variable(
    call: ThisCall, variable_key: PathId, body: VariableBody, update_mask: UpdateMask = None
) -> VariableResponse:
    """Change a variable

    A mask that is sent back where it was shown leaves that secret as it is. Any other mask, as in a list or
    an address that has changed, is a 422.
    """
    if body.key != variable_key:
        said = f"A variable cannot be renamed. Keep the key {variable_key!r}, or add another variable."
        raise FieldError(("body", "key"), said, status=400)
    stored, fields = changeable(call, "variable", variable_key).text, fields_to_update(body, update_mask)
    text = _text(body, stored) if "value" in fields else stored
    return _put(call, variable_key, text, body.description if "description" in fields else None)


@routes.delete("/variables/<variable_key>")
def delete_variable(call: ThisCall, variable_key: PathId) -> None:
    """Delete a variable, with its history"""
    secrets_of(call.store, call.ends_at).delete("variable", changeable(call, "variable", variable_key).key)


def check_new(call: Call, kind: Kind, key: str, field: str) -> None:
    backend = secrets_of(call.store, call.ends_at)
    if backend.find(kind, key):
        said = f"The {kind} {key!r} exists already. Change that one, or choose another name."
        raise FieldError(("body", field), said, status=409)
    try:
        backend.check_writable(kind, key, "-")
    except LimitError as error:
        raise FieldError(("body", field), str(error)) from None


def existing(call: Call, kind: Kind, key: str) -> Entry:
    backend = secrets_of(call.store, call.ends_at)
    if entry := backend.find(kind, key):
        return entry
    places, note = " and ".join(backend.places(kind, key)), note_of_unseen(call.store)
    raise NotFoundError(f"There is no {kind} {key!r}. Looked for {places}. {note}".strip())


def changeable(call: Call, kind: Kind, key: str) -> Entry:
    entry = existing(call, kind, key)
    if entry.source == "Secrets Manager":
        raise ConflictError(
            f"The {kind} {key!r} is {entry.place}, which Stillair never changes. Do it there."
        )
    return entry


def _text(body: VariableBody, stored: str | None) -> str:
    given = body.value if isinstance(body.value, str) else as_storable_json(body.value)
    try:
        return str(unmasked(given, stored, body.key))
    except (MaskedValueError, LimitError) as error:
        raise FieldError(("body", "value"), str(error)) from None


def _put(call: Call, key: str, text: str, description: str | None) -> VariableResponse:
    try:
        secrets_of(call.store, call.ends_at).put("variable", key, text, description)
    except LimitError as error:
        raise FieldError(("body", "value"), str(error)) from None
    return VariableResponse(key=key, value=redacted(text, key), description=description, is_encrypted=True)


def _response(entry: Entry) -> VariableResponse:
    if entry.source == "Secrets Manager":
        return _hidden(entry.key)
    return VariableResponse(
        key=entry.key, value=redacted(entry.text, entry.key), is_encrypted=entry.is_encrypted
    )


def _hidden(key: str) -> VariableResponse:
    return VariableResponse(key=key, value=MASK, is_encrypted=True, source="Secrets Manager")
