"""`airflow.sdk.serde` and `airflow.utils.json`."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel

from stillair.sdk.serializing import xcom
from stillair.sdk.serializing.airflow_format import CLASSNAME, as_stored, serialize

DEFAULT_VERSION = 0


def deserialize(o: Any, full: bool = True, type_hint: Any = None) -> Any:
    """Unless `full`, this gives what people are shown and imports nothing. `type_hint` is not needed."""
    stored = as_stored(o)
    return xcom.decode(stored) if full else xcom.plain_value(stored)


def iter_pydantic_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from iter_pydantic_models(part)


class XComEncoder(json.JSONEncoder):
    def default(self, o: Any) -> Any:
        return serialize(o)

    def encode(self, o: Any) -> str:
        # As in Airflow, only the outermost tuple stays one.
        return super().encode(serialize(o) if isinstance(o, tuple) else o)


class XComDecoder(json.JSONDecoder):
    def decode(self, s: str, *args: Any) -> Any:
        found = super().decode(s, *args)
        return deserialize(found) if CLASSNAME in s else found

    @staticmethod
    def orm_object_hook(dct: dict[str, Any]) -> Any:
        return deserialize(dct, full=False)
