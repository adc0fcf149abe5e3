"""Connections as Airflow's database has them: the `Connection` of `airflow.models`, and `merge_conn`."""

import json
import os
import re
from urllib.parse import parse_qs, urlsplit

from stillair.sdk import airflow2
from stillair.sdk.connections import connections, secrets
from stillair.sdk.exceptions import AirflowFailException
from stillair.secrets.connection_formats import EXTRA_KEY
from stillair.secrets.entries import environment_name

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
    """Returns the id if Airflow's database would take it, and else None."""
    is_fit = (
        isinstance(conn_id, str) and len(conn_id) <= max_length and re.fullmatch(r"[\w#!().:/\\-]+", conn_id)
    )
    return conn_id if is_fit else None


def initdb(*args: object, **kwargs: object) -> None:
    """There are no tables to make."""


def merge_conn(conn: connections.Connection, session: object = None) -> None:
    """Adds the connection, unless there is one with its id."""
    if secrets.installed.backend:
        raise AirflowFailException("merge_conn works only in tests. Use `stillair connections add`.")
    os.environ.setdefault(environment_name("connection", conn.conn_id or ""), conn.as_json())
