"""The standard provider's hooks for a folder and for a package index."""

import os
import subprocess
import sys
from functools import cached_property
from typing import Any
from urllib.parse import quote

from stillair.sdk.connections.hooks import BaseHook
from stillair.sdk.exceptions import AirflowNotFoundException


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
        """With the login and the password in it."""
        connection = self.get_conn()
        if "://" not in (connection.host or ""):
            raise ValueError(f"The connection {self.pi_conn_id!r} has no URL as its host. Give the index's.")
        scheme, _, rest = connection.host.partition("://")
        user = ":".join(quote(part, safe="") for part in (connection.login, connection.password) if part)
        return f"{scheme}://{user}{'@' if user else ''}{rest}"

    def test_connection(self) -> tuple[bool, str]:
        # The URL is not an argument, which other processes can read.
        variables = os.environ | {"PIP_INDEX_URL": self.get_connection_url()}
        command = [sys.executable, "-m", "pip", "index", "versions", "pip", "--retries", "0"]
        is_up = subprocess.run(command, env=variables, capture_output=True, check=False).returncode == 0
        return is_up, f"pip {'found' if is_up else 'did not find'} itself in the index {self.pi_conn_id!r}."
