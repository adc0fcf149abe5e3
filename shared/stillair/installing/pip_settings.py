"""pip's configuration files and PIP_* variables, which uv does not read."""

import ast
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from stillair.installing.files import Line

# As a requirements file has them too.
_LISTS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "trusted-host",
    "constraint",
    "only-binary",
    "no-binary",
)
_SWITCHES = ("no-index", "pre")
_VARIABLES = {
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"],
    "timeout": ["UV_HTTP_TIMEOUT"],
    "retries": ["UV_HTTP_RETRIES"],
}
_SWITCH_VARIABLES = {"no-cache-dir": "UV_NO_CACHE", "break-system-packages": "UV_BREAK_SYSTEM_PACKAGES"}
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}


class PipSettings:
    def __init__(self) -> None:
        variables = {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
        self._values: dict[str, str] = {}
        for name, value in (*_in_files(), *variables.items()):
            name = name.lower().replace("_", "-")
            self._values |= {_ALIASES.get(name, name): value} if value else {}

    def lines(self) -> list[Line]:
        source = Path("pip's configuration")
        lines = [
            Line(source, each, f"--{name}") for name in _LISTS for each in self._values.get(name, "").split()
        ]
        return lines + [Line(source, "", f"--{name}") for name in _SWITCHES if self._is_on(name)]

    def environment(self) -> dict[str, str]:
        """For uv. Its own variables, where a user has set them, overrule pip's ways."""
        # pip takes the best version from all of its indexes, and trusts the system's certificates too.
        like_pip = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_TLS_CA_STORE": "system,bundled"}
        like_pip |= {variable: "1" for name, variable in _SWITCH_VARIABLES.items() if self._is_on(name)}
        if self._values.get("keyring-provider") in ("import", "subprocess"):
            like_pip["UV_KEYRING_PROVIDER"] = "subprocess"
        values = dict(self._values)
        if bundle := values.get("cert") or os.getenv("REQUESTS_CA_BUNDLE") or os.getenv("CURL_CA_BUNDLE"):
            values["cert"] = os.path.expanduser(bundle)
        if "timeout" in values:
            values["timeout"] = values["timeout"].partition(".")[0]
        given = {each: values[name] for name, names in _VARIABLES.items() if name in values for each in names}
        if os.path.isdir(given.get("SSL_CERT_FILE", "")):
            given["SSL_CERT_DIR"] = given.pop("SSL_CERT_FILE")
        return like_pip | dict(os.environ) | given

    def _is_on(self, name: str) -> bool:
        return self._values.get(name, "").lower() in ("1", "y", "yes", "t", "true", "on")


def _in_files() -> list[tuple[str, str]]:
    """In rising precedence. pip knows where its files are, and an environment that has no pip uses none."""
    if not find_spec("pip"):
        return []
    listed = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
    pairs = [line.partition("=")[::2] for line in listed.stdout.splitlines()]
    return [
        (key.removeprefix(section), ast.literal_eval(value))
        for section in ("global.", "install.")
        for key, value in pairs
        if key.startswith(section)
    ]
