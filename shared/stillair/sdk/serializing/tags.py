"""How a value that is not JSON is stored: {TYPE_KEY: its kind, "value": its content, and any details}."""

from collections.abc import Mapping
from typing import Any, NamedTuple

TYPE_KEY = "__xcom_type__"
# The kind of what an XCom backend gave to be stored.
BACKEND = "backend"


class Parts(NamedTuple):
    """If this were a dataclass, JSON from anywhere could name it, and so make a task store any tag."""

    # The kind is None for content that is stored as itself.
    kind: str | None
    content: Any
    # What else rebuilding it takes. People are not shown these.
    details: Mapping[str, Any] = {}

    def tagged(self) -> dict[str, Any]:
        return {TYPE_KEY: self.kind, "value": self.content, **self.details}


def as_key(key: object) -> str:
    return str.__str__(key) if isinstance(key, str) else str(key)
