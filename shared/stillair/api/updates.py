"""What the routes that write pools and variables share."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import BaseModel, Field

from stillair.api.refusals import FieldError

UpdateMask = Annotated[list[str] | None, Query(max_length=10, description="The only fields to change.")]
NoTeam = Annotated[None, Field(description="Stillair has no teams, so it must be null.")]


def fields_to_update(body: BaseModel, mask: list[str] | None) -> set[str]:
    known = type(body).model_fields
    for name in mask or ():
        if name not in known:
            raise FieldError(("query", "update_mask"), f"{name!r} is none of {', '.join(known)}.", status=400)
    return body.model_fields_set & set(mask or known)
