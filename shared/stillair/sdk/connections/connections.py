"""Connections, and finding the hook for one."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from stillair.sdk.connections.secrets import check_no_team, find, report, why_missing
from stillair.sdk.exceptions import AirflowException, AirflowNotFoundException
from stillair.sdk.execution.logs import LoggingMixin
from stillair.sdk.loading.providers import hook_class_for
from stillair.secrets.connection_formats import EXTRA_KEY, FIELDS, ConnectionFields

_HIDDEN = "XXXXXXXX"
# The hook class for each connection type. A `BaseHook` subclass adds itself when it is defined.
hook_classes: dict[str, Any] = {}


class Connection(ConnectionFields, LoggingMixin):
    """How to reach another system. It is stored as a URI or as a JSON object.

    In Secrets Manager, the JSON may use the other names that Airflow's Amazon backend accepts, such as
    `username`, `database` and `engine`. The values in a URI's query are text. As in Airflow 3, only
    `Connection(uri=...)` from `airflow.models` reads `30` or `false` as JSON, and not with `written_for = 2`.
    """

    EXTRA_KEY = EXTRA_KEY
    id = team_name = None
    is_encrypted = is_extra_encrypted = False

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | Mapping[str, Any] | None = None,
        uri: str | None = None,
        team_name: str | None = None,
    ) -> None:
        check_no_team(team_name)
        address = {"conn_type": conn_type, "host": host, "schema": schema, "port": port, "uri": uri}
        rest = {"description": description, "login": login, "password": password, "extra": extra}
        super().__init__(**vars(ConnectionFields.of(address | rest)))
        self.conn_id = conn_id
        report(self.secrets())
        self._read_query(uri)

    def _read_query(self, uri: str | None) -> None:
        """The SDK leaves the values of a URI's query as text. The subclass in `airflow.models` does not."""

    def __repr__(self) -> str:
        return f"Connection(conn_id={self.conn_id!r}, conn_type={self.conn_type!r}, host={self.host!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash(self.conn_id)

    @classmethod
    def get(cls, conn_id: str) -> Self:
        entry = find("connection", conn_id)
        if entry is None or not entry.text:
            raise AirflowNotFoundException(why_missing("connection", conn_id))
        found: Self = entry.given or cls(conn_id, **vars(ConnectionFields.from_entry(entry)))
        return found

    @classmethod
    def get_connection_from_secrets(cls, conn_id: str, team_name: str | None = None) -> Self:
        check_no_team(team_name)
        return cls.get(conn_id)

    @classmethod
    async def async_get(cls, conn_id: str) -> Self:
        return cls.get(conn_id)

    @classmethod
    def from_uri(cls, uri: str, conn_id: str) -> Self:
        return cls(conn_id, uri=uri)

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        return cls(conn_id, **vars(ConnectionFields.parse_json(value)))

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return self.get_extra_dejson()

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        """With `nested`, each value that is JSON text is read too."""
        extra = super().get_extra_dejson()
        return {name: _parsed(value) for name, value in extra.items()} if nested else extra

    async def aextra_dejson(self) -> dict[str, Any]:
        return self.extra_dejson

    async def aget_uri(self) -> str:
        return self.get_uri()

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | Mapping[str, Any] | None) -> None:
        self.extra = ConnectionFields.of({"extra": value}).extra
        report(self.secrets())

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value or self.password
        report(self.secrets())

    def parse_from_uri(self, *, uri: str) -> None:
        vars(self).update(vars(ConnectionFields.of({"uri": uri, "description": self.description})))
        report(self.secrets())

    def to_dict(self, *, prune_empty: bool = False, validate: bool = True) -> dict[str, Any]:
        fields = {"conn_id": self.conn_id, **self.by_name()}
        if validate:
            json.dumps(fields)
        return {name: value for name, value in fields.items() if not prune_empty or value not in (None, {})}

    def serialize(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("conn_id", *FIELDS)}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        return cls(**data)

    def log_info(self) -> str:
        return self._info(self.extra and _HIDDEN)

    def debug_info(self) -> str:
        return self._info(self.extra_dejson)

    def _info(self, extra: object) -> str:
        return (
            f"id: {self.conn_id}. Host: {self.host}, Port: {self.port}, Schema: {self.schema}, "
            f"Login: {self.login}, Password: {self.password and _HIDDEN}, extra: {extra}"
        )

    def test_connection(self) -> tuple[bool, str]:
        try:
            hook = self.get_hook()
            if not hasattr(hook, "test_connection"):
                return False, f"{type(hook).__name__} has no test_connection method."
            works, message = hook.test_connection()
        except Exception as error:
            return False, str(error)
        return works, message

    def get_hook(self, *, hook_params: Mapping[str, Any] | None = None) -> Any:
        hook_class = hook_classes.get(self.conn_type or "") or hook_class_for(self.conn_type or "")
        if hook_class is None:
            raise AirflowException(
                f"No hook is known for {self.conn_id!r}, a connection of type {self.conn_type!r}. "
                "Require its provider package, import a BaseHook subclass that has that conn_type, or use "
                "the connection's fields."
            )
        id_argument = getattr(hook_class, "conn_name_attr", "conn_id")
        return hook_class(**{id_argument: self.conn_id}, **(hook_params or {}))


def connection_called(conn_id: str) -> Connection:
    """Finds a connection through whichever method a team's test has patched: Airflow 2's, or `get`."""
    from stillair.compat.connections import Connection as Model

    patched = vars(Model).get("get_connection_from_secrets")
    return Model.get_connection_from_secrets(conn_id) if patched else Connection.get(conn_id)


def _parsed(value: object) -> object:
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


class ConnectionAccessor:
    """`conn` in a template."""

    def get(self, conn_id: str, default_conn: Any = None) -> Any:
        try:
            return connection_called(conn_id)
        except AirflowNotFoundException:
            return default_conn

    def __getattr__(self, conn_id: str) -> Connection:
        # copy, pickle and Jinja look for special methods this way.
        if conn_id.startswith("__"):
            raise AttributeError(conn_id)
        return connection_called(conn_id)
