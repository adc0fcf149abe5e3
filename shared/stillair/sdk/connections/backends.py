"""Airflow's secrets backends: the base class, the built-in ones, and asking the one that the options name.

This module is imported only for a DAG folder that has such a backend.
"""

import inspect
import json
import os
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from stillair.errors import StillairError
from stillair.sdk.configuration import conf
from stillair.sdk.connections.connections import Connection
from stillair.sdk.connections.secrets import installed, report
from stillair.sdk.connections.variables import VariableNotFound
from stillair.sdk.exceptions import AirflowNotFoundException
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder
from stillair.sdk.timezone import utcnow
from stillair.secrets.connection_formats import FIELDS, ConnectionFields
from stillair.secrets.entries import Entry, Kind, SecretsError, environment_name, from_parameter
from stillair.secrets.files import connection_fields, read_named
from stillair.secrets.masking import bodies_unlogged, secrets_in

CONN_ENV_PREFIX, VAR_ENV_PREFIX = environment_name("connection", ""), environment_name("variable", "")
_AMAZONS = "airflow.providers.amazon.aws.secrets"
# Amazon's backend for Secrets Manager takes these failures for "not found".
_HIDDEN_FAILURES = ("DecryptionFailure", "InternalServiceError")
_ADVICE = (
    "Check the options that name it and its arguments, and that this process may read what it asks for. "
    "docs/how-to/connections.md#keep-your-secrets-backend says what the workers may read."
)
_is_asking = ContextVar("is_asking", default=False)
Key = tuple[str, str | None, str]


class BaseSecretsBackend:
    """A method that is not overridden raises NotImplementedError, and the next place is asked.

    A subclass has the methods of Airflow 2 or 3, and is in the DAG folder, the plugins or the requirements.
    `get_config` is not called. A backend that raises is an error, even when a default is given. What it reads
    itself comes from the environment or the stack.

    `workers.secrets_backend` is asked before the environment. So is `secrets.backend`, unless both are set:
    then it is asked after. `Variable.set`, `delete` and `keys` still use Parameter Store. `dags check`, `dags
    publish` and tests ask the backend from your machine, unless you set `AIRFLOW__SECRETS__BACKEND=""`.
    """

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
        """Backends that were written before `get_conn_value` override this."""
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
    """Its paths start at the DAG folder. /opt/airflow/dags/ and /usr/local/airflow/dags/ lead there too."""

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


def find_in(path: str, arguments: str | None, kind: Kind, key: str) -> Entry | None:
    """A backend that reads a connection or a variable for its own use is not asked for that one."""
    if _is_asking.get():
        return None
    with _explained(path, kind, key):
        backend = _made(path, arguments, os.getpid())
        try:
            if kind == "variable":
                given = asked(backend.get_variable, key=key)
            else:
                given = asked(backend.get_connection, conn_id=key)
        except (NotImplementedError, AirflowNotFoundException, VariableNotFound):
            return None
    if given is None:
        return None
    if kind == "connection":
        fields = ConnectionFields.of({name: getattr(given, name, None) for name in FIELDS})
        report(fields.secrets())
        text = json.dumps(vars(fields))
    elif isinstance(given, str | bytes):
        text = given if isinstance(given, str) else given.decode(errors="replace")
        # That backend may read the stack's own parameters.
        text = given = from_parameter(text) if _is_amazons(backend, "systems_manager") else text
    else:
        text = json.dumps(given, default=str)
    return Entry(key, text, "a secrets backend", path, given=given)


def ensure_secrets_loaded() -> list[Any]:
    """Returns the backends in the order in which they are asked, for code that asks them itself."""
    first, *others = *_configured(), MetastoreBackend()
    return [first, EnvironmentVariablesBackend(), *others]


def get_custom_secret_backend(worker_mode: bool = False) -> Any:
    """With `worker_mode`, this gives the workers' own backend if they have one."""
    backends = _configured()
    if not backends or not (worker_mode or folder.options().backend):
        return None
    return backends[0 if worker_mode else -1]


def clear_secrets_backends_cache() -> None:
    _made.cache_clear()


def _configured() -> list[Any]:
    return [_made(*each, os.getpid()) for each in folder.options().secrets_backends]


@cache
def _made(path: str, arguments: str | None, pid: int) -> Any:
    """A forked process makes its own, or it would share its parent's sockets."""
    keywords = json.loads(arguments or "{}")
    report(secrets_in(keywords, is_secret=False))
    # Whoever publishes may have another region set, in which the backend would find nothing.
    os.environ.update(installed.backend.reach if installed.backend else {})
    backend = pkgutil.resolve_name(path)(**keywords)
    if _is_amazons(backend, "secrets_manager"):
        backend.client.meta.events.register("after-call.*.GetSecretValue", _raise_hidden_failure)
    return backend


def _is_amazons(backend: object, module: str) -> bool:
    return any(kind.__module__ == f"{_AMAZONS}.{module}" for kind in type(backend).__mro__)


def _raise_hidden_failure(parsed: dict[str, Any], **unused: object) -> None:
    error = parsed.get("Error", {})
    if error.get("Code") in _HIDDEN_FAILURES:
        raise SecretsError(f"AWS said: {error['Code']}: {error.get('Message', '')}")


@contextmanager
def _explained(path: str, kind: Kind, key: str) -> Iterator[None]:
    """Turns any failure into an error. Airflow would go on to the next place, and perhaps to a default."""
    before = _is_asking.set(True)
    try:
        with bodies_unlogged():
            yield
    except Exception as error:
        raise SecretsError(
            f"The secrets backend {path} failed to look up the {kind} {key!r}: "
            f"{one_line(error).rstrip('.')}. {_ADVICE}"
        ) from error
    finally:
        _is_asking.reset(before)


class SecretCache:
    """For a team's own code. As in Airflow, it keeps nothing until `init` finds `secrets.use_cache` set."""

    _entries: dict[Key, tuple[str | None, datetime]] | None = None

    class NotPresentException(Exception):
        """The cache has no such entry, or only one that is too old."""

    @classmethod
    def init(cls) -> None:
        if cls._entries is None and conf.getboolean("secrets", "use_cache", False):
            cls._entries = {}

    @classmethod
    def reset(cls) -> None:
        cls._entries = None

    @classmethod
    def get_variable(cls, key: str, team_name: str | None = None) -> str | None:
        return cls._get(("variable", team_name, key))

    @classmethod
    def get_connection_uri(cls, conn_id: str, team_name: str | None = None) -> str | None:
        return cls._get(("connection", team_name, conn_id))

    @classmethod
    def save_variable(cls, key: str, value: str | None, team_name: str | None = None) -> None:
        cls._save(("variable", team_name, key), value)

    @classmethod
    def save_connection_uri(cls, conn_id: str, uri: str | None, team_name: str | None = None) -> None:
        if uri is not None:
            cls._save(("connection", team_name, conn_id), uri)

    @classmethod
    def invalidate_variable(cls, key: str, team_name: str | None = None) -> None:
        (cls._entries or {}).pop(("variable", team_name, key), None)

    @classmethod
    def _get(cls, key: Key) -> str | None:
        entry = (cls._entries or {}).get(key)
        if entry is None or entry[1] < utcnow():
            raise cls.NotPresentException
        return entry[0]

    @classmethod
    def _save(cls, key: Key, value: str | None) -> None:
        if cls._entries is not None:
            seconds = conf.getint("secrets", "cache_ttl_seconds", 900)
            cls._entries[key] = value, utcnow() + timedelta(seconds=seconds)
