"""The `Connection` of `airflow.models`, which reads a URI otherwise than the Task SDK's."""

import json
import re
from urllib.parse import parse_qs, urlsplit

from stillair.sdk import airflow2
from stillair.sdk.connections import connections
from stillair.secrets.connection_forms import EXTRA_KEY

CONN_ID_MAX_LEN = 250


class _AnyConnection(type):
    def __instancecheck__(cls, instance: object) -> bool:
        """In Airflow 2, what a hook returns is one of these too."""
        return (
            isinstance(instance, connections.Connection)
            if cls is Connection
            else super().__instancecheck__(instance)
        )


class Connection(connections.Connection, metaclass=_AnyConnection):
    """In Airflow 3, each value of a URI's query that is JSON is read as such."""

    def _read_query(self, uri: str | None) -> None:
        query = parse_qs(urlsplit(uri or "").query, keep_blank_values=True)
        if query and EXTRA_KEY not in query and not airflow2.has_meaning():
            self.extra = json.dumps(self.get_extra_dejson(nested=True))

    def __repr__(self) -> str:
        return self.conn_id or ""


def sanitize_conn_id(conn_id: str | None, max_length: int = CONN_ID_MAX_LEN) -> str | None:
    """The id, if Airflow's database would take it."""
    is_fit = (
        isinstance(conn_id, str) and len(conn_id) <= max_length and re.fullmatch(r"[\w#!().:/\\-]+", conn_id)
    )
    return conn_id if is_fit else None
