"""What a secrets backend subclasses, and the backends that Airflow itself has."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stillair.errors import StillairError
from stillair.sdk.connections.connections import Connection
from stillair.sdk.connections.secrets import installed
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.loading import folder
from stillair.secrets.connection_forms import FIELDS, ConnectionFields
from stillair.secrets.entries import Kind, environment_name
from stillair.secrets.files import connection_fields, read_named

CONN_ENV_PREFIX, VAR_ENV_PREFIX = environment_name("connection", ""), environment_name("variable", "")


class BaseSecretsBackend:
    """A method that is not overridden raises NotImplementedError, and the next place is asked."""

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_variable(self, key: str, team_name: str | None = None) -> Any:
        raise NotImplementedError

    def get_config(self, key: str) -> str | None:
        return None

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        return self.get_conn_uri(conn_id)

    def get_conn_uri(self, conn_id: str) -> str | None:
        """What backends override that were written before `get_conn_value`."""
        raise NotImplementedError

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        value = asked(self.get_conn_value, conn_id=conn_id)
        return self.deserialize_connection(conn_id, value) if value else None

    def get_connections(self, conn_id: str) -> list[Connection]:
        return list(filter(None, [self.get_connection(conn_id)]))

    def deserialize_connection(self, conn_id: str, value: str) -> Connection:
        return Connection(conn_id, **vars(connection_fields(value)))


def asked(method: Callable[..., Any], **name: str) -> Any:
    """Airflow 2's methods take no `team_name`, and Airflow 3's may require it."""
    has_team = "team_name" in inspect.signature(method).parameters
    return method(*name.values(), **({"team_name": None} if has_team else {}))


class EnvironmentVariablesBackend(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        return os.environ.get(environment_name("connection", conn_id))

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return os.environ.get(environment_name("variable", key))


class MetastoreBackend(BaseSecretsBackend):
    """The stack's own variables and connections stand for those in Airflow's database."""

    def get_variable(self, key: str, team_name: str | None = None, *, session: object = None) -> str | None:
        entry = installed.backend and installed.backend.find("variable", key)
        return entry.text if entry else None

    def get_connection(
        self, conn_id: str, team_name: str | None = None, *, session: object = None
    ) -> Connection | None:
        entry = installed.backend and installed.backend.find("connection", conn_id)
        return Connection(conn_id, **vars(ConnectionFields.from_entry(entry))) if entry else None


class LocalFilesystemBackend(BaseSecretsBackend, LoggingMixin):
    def __init__(
        self,
        variables_file_path: str | None = None,
        connections_file_path: str | None = None,
        configs_file_path: str | None = None,
    ) -> None:
        self.variables_file, self.connections_file = variables_file_path, connections_file_path
        self.configs_file = configs_file_path

    def get_variable(self, key: str, team_name: str | None = None) -> Any:
        return load_variables(self.variables_file).get(key) if self.variables_file else None

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        given = _read(self.connections_file, "connection").get(conn_id) if self.connections_file else None
        return None if given is None else _connection(conn_id, given)

    def get_config(self, key: str) -> str | None:
        return load_configs_dict(self.configs_file).get(key) if self.configs_file else None


def load_variables(file_path: str) -> dict[str, Any]:
    return _read(file_path, "variable")


def load_configs_dict(file_path: str) -> dict[str, Any]:
    return _read(file_path, "option")


def load_connections_dict(file_path: str) -> dict[str, Connection]:
    return {name: _connection(name, given) for name, given in _read(file_path, "connection").items()}


def get_connection_parameter_names() -> set[str]:
    return {"conn_id", "uri", *FIELDS}


def _connection(conn_id: str, given: object) -> Connection:
    if isinstance(given, list):
        if len(given) != 1:
            raise StillairError(f"The file has {len(given)} connections called {conn_id!r}. Keep one.")
        (given,) = given
    return Connection(conn_id, **vars(connection_fields(given)))


def _read(path: str, kind: Kind | str) -> dict[str, Any]:
    """A path under Airflow's home leads into the bundle, as a template's does."""
    with Path(folder.located(path, str(folder.current.root))).open("rb") as file:
        return read_named(file, f"{kind}s", f"Mend {path}, which must end in .json, .yaml or .env.")
