"""`BaseHook`, and the standard provider's hooks for a folder and for a package index."""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

from stillair.sdk.connections.connections import Connection, connection_called, hook_classes
from stillair.sdk.exceptions import AirflowNotFoundException
from stillair.sdk.execution.logs import Logs


class BaseHook(Logs):
    """A subclass that sets `conn_type` is what `get_hook` makes for connections of that type.

    It must have been imported. Failing that, `get_hook` takes the hook of an installed provider.
    """

    _log_config_logger_name = "airflow.task.hooks"

    def __init__(self, logger_name: str | None = None, source: object = None) -> None:
        """Airflow 1.10 required `source`, and never read it."""
        super().__init__()
        self._logger_name = logger_name

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A provider says for itself which of its hooks is for a type.
        conn_type = vars(cls).get("conn_type")
        if isinstance(conn_type, str) and not cls.__module__.startswith("airflow."):
            hook_classes[conn_type] = cls

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return connection_called(conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Connection]:
        return [cls.get_connection(conn_id)]

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        return cls.get_connection(conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: Mapping[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    @classmethod
    async def aget_hook(cls, conn_id: str, hook_params: Mapping[str, Any] | None = None) -> Any:
        return (await cls.aget_connection(conn_id)).get_hook(hook_params=hook_params)

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        """Only Airflow's connection form uses this and the next method. Subclasses extend their results."""
        return {}

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {}

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no get_conn(). Define it to return a client.")


class FSHook(BaseHook):
    conn_name_attr = "fs_conn_id"
    default_conn_name = "fs_default"
    conn_type = "fs"
    hook_name = "File (path)"

    def __init__(self, fs_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fs_conn_id = fs_conn_id

    def get_conn(self) -> None:
        """A folder needs no client."""

    def get_path(self) -> str:
        try:
            return str(self.get_connection(self.fs_conn_id).extra_dejson.get("path", ""))
        except AirflowNotFoundException:
            if self.fs_conn_id != self.default_conn_name:
                raise
            return ""

    @cached_property
    def basepath(self) -> str:
        return self.get_path()

    def test_connection(self) -> tuple[bool, str]:
        exists = os.path.exists(path := self.get_path())
        return exists, f"The path {path!r} {'exists' if exists else 'does not exist'}."


class PackageIndexHook(BaseHook):
    conn_name_attr = "pi_conn_id"
    default_conn_name = "package_index_default"
    conn_type = "package_index"
    hook_name = "Package Index (Python)"

    def __init__(self, pi_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pi_conn_id = pi_conn_id

    def get_conn(self) -> Any:
        return self.get_connection(self.pi_conn_id)

    def get_connection_url(self) -> str:
        """Returns the index's URL with the login and the password in it."""
        connection = self.get_conn()
        if "://" not in (connection.host or ""):
            raise ValueError(f"The connection {self.pi_conn_id!r} has no URL as its host. Give the index's.")
        scheme, _, rest = connection.host.partition("://")
        user = ":".join(quote(part, safe="") for part in (connection.login, connection.password) if part)
        return f"{scheme}://{user}{'@' if user else ''}{rest}"

    def test_connection(self) -> tuple[bool, str]:
        # The URL is not passed as an argument, since other processes could read its password there.
        variables = os.environ | {"PIP_INDEX_URL": self.get_connection_url()}
        command = [sys.executable, "-m", "pip", "index", "versions", "pip", "--retries", "0"]
        is_up = subprocess.run(command, env=variables, capture_output=True, check=False).returncode == 0
        return is_up, f"pip {'found' if is_up else 'did not find'} itself in the index {self.pi_conn_id!r}."
