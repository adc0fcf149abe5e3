"""Building a view or a reply from the records that have its fields."""

from typing import TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)


def filled(kind: type[M], /, *sources: object, **given: object) -> M:
    """Each field that is not given comes from the first source that has an attribute of its name.

    A source may be None. A field that is itself a model is filled from its value's attributes too.
    """
    names = kind.model_fields.keys() - given.keys()
    found = {name: getattr(each, name) for each in reversed(sources) for name in names if hasattr(each, name)}
    return kind.model_validate(found | given, from_attributes=True)
