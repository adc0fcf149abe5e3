"""The JSON that producers send to the events queue.

With no `id`, the SQS message's serves, or the one in SNS's envelope. A rejected event's id can be used again
for the corrected one. The JSON Schema cannot check sizes in bytes, nesting, whether a day is in its month or
whether the asset exists, and lacks the rarer forms of ISO 8601 that are read here.
"""

import json
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from stillair import exact_json, limits
from stillair.errors import StillairError
from stillair.times import parse_time

EXPECTED_EVENT = (
    'Expected a JSON object such as {"asset": "NAME or URI", "partition_key": "2026-03-01T05:00:00", '
    '"partition_date": "2026-03-01T05:00:00+00:00", "extra": {}, "id": "ID"}; only "asset" is required.'
)
PROBLEMS_SHOWN = 5
# The usual forms of ISO 8601. `parse_time` also takes the rarer ones.
TIME_PATTERN = (
    r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"
    r"(Z|[+-]([01][0-9]|2[0-3])(:?[0-5][0-9])?)?)?$"
)


class BadEventError(StillairError, ValueError):
    """An event's body cannot be read."""


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _checked_id(value: str) -> str:
    limits.check_id("value", value)
    return value


# Pydantic cannot see what a validator lets through, so each says so for the schema.
GivenTime = Annotated[
    datetime, BeforeValidator(parse_time), WithJsonSchema({"type": "string", "pattern": TIME_PATTERN})
]
GivenId = Annotated[
    str,
    BeforeValidator(_whole_number_as_text),
    AfterValidator(_checked_id),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": limits.ID_CHARACTERS}),
]
GivenObject = Annotated[
    dict[str, Any],
    BeforeValidator(lambda value: {} if value is None else value),
    WithJsonSchema({"type": ["object", "null"]}),
]
GivenLabel = Annotated[
    str, BeforeValidator(lambda value: value or None), WithJsonSchema({"type": "string", "minLength": 1})
]


class Given(BaseModel):
    """People write these, so a field that is not known is a mistake."""

    model_config = ConfigDict(extra="forbid", defer_build=True, ser_json_inf_nan="constants")


class EventBody(Given):
    asset: GivenLabel = Field(description="The asset's name or URI, as a published DAG gives it.")
    partition_key: GivenId | None = Field(None, description="In the format that the consumers' mappers read.")
    partition_date: GivenTime | None = Field(None, description="ISO 8601; UTC if it has no offset.")
    extra: GivenObject = Field({}, description="For the consumers' tasks.")
    id: GivenId | None = Field(None, description="Events with the same id count once.")

    @field_validator("extra", mode="before")
    @classmethod
    def _exact(cls, extra: object) -> object:
        return exact_json.checked("extra", extra, limits.EXTRA_BYTES)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        limits.check_json("asset", self.asset, limits.EXTRA_BYTES)
        return self

    @classmethod
    def from_fields(cls, fields: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise BadEventError(f"{explain(error)} {EXPECTED_EVENT}") from None

    def to_body(self) -> str:
        body = json.dumps(self.model_dump(mode="json", exclude_defaults=True), separators=(",", ":"))
        _check_size(body.encode())
        return body


def event_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **EventBody.model_json_schema(),
        "title": "Stillair asset event",
        "description": (
            f"The body of a message to a stack's events queue, of up to {limits.EVENT_BYTES:,} bytes. "
            f"Of those, extra may have {limits.EXTRA_BYTES:,}, nested up to {limits.JSON_NESTING} levels, "
            f"and partition_key and id {limits.ID_BYTES} each."
        ),
    }


def _check_size(content: bytes) -> None:
    if len(content) > limits.EVENT_BYTES:
        raise BadEventError(
            f"The event is {len(content):,} bytes; the limit is {limits.EVENT_BYTES:,}. "
            "Put the data in S3 and send its address."
        )


def read_json(body: str) -> object:
    content = body.encode()
    _check_size(content)
    try:
        return exact_json.read(content)
    except (ValueError, RecursionError) as error:
        raise BadEventError(f"The body is not JSON ({error}). {EXPECTED_EVENT}") from None


def explain(error: ValidationError) -> str:
    """Write one sentence for each wrong field, without the value, which may be huge."""
    sentences = []
    for problem in error.errors()[:PROBLEMS_SHOWN]:
        field = limits.shorten(".".join(map(str, problem["loc"])), 100)
        reason = {
            "extra_forbidden": "no such field",
            "missing": "it is required",
            "model_type": "it must be a JSON object",
        }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        sentences.append(f"{field or 'Wrong content'}: {reason.rstrip('.')}.")
    return " ".join(sentences)
