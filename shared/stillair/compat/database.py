"""What a test's set-up asks of Airflow's database. With no stack, the process's environment stands for it."""

import os

from stillair.sdk.connections import secrets
from stillair.sdk.connections.connections import Connection
from stillair.sdk.exceptions import AirflowFailException
from stillair.secrets.entries import environment_name


def initdb(*args: object, **kwargs: object) -> None:
    """There are no tables to make."""


def merge_conn(conn: Connection, session: object = None) -> None:
    """Adds the connection, unless there is one with its id."""
    if secrets.installed.backend:
        raise AirflowFailException("merge_conn works only in tests. Use `stillair connections add`.")
    os.environ.setdefault(environment_name("connection", conn.conn_id or ""), conn.as_json())
