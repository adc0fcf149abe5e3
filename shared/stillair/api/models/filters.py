"""Airflow's searches by name, its update masks, and its teams."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import BaseModel, Field

from stillair import limits
from stillair.api.refusals import FieldError
from stillair.api.shapes import matches

Pattern = Annotated[str | None, Query(max_length=limits.ID_CHARACTERS)]
UpdateMask = Annotated[list[str] | None, Query(max_length=10, description="The only fields to change.")]
NoTeam = Annotated[None, Field(description="Stillair has no teams, so it must be null.")]


def is_found(name: str, pattern: str | None, prefixes: str | None) -> bool:
    """A prefix is plain text whose case counts. In it too, `|` is or and `~` finds all."""
    starts = ("",) if prefixes in (None, "~") else tuple(each.strip() for each in str(prefixes).split("|"))
    return name.startswith(starts) and matches(pattern, name)


def fields_to_update(body: BaseModel, mask: list[str] | None) -> set[str]:
    known = type(body).model_fields
    for name in mask or ():
        if name not in known:
            raise FieldError(("query", "update_mask"), f"{name!r} is none of {', '.join(known)}.", status=400)
    return body.model_fields_set & set(mask or known)
