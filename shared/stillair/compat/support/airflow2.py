"""What providers that were written for Airflow 2 take from its core."""

import json
import logging
import subprocess
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, TypedDict

from stillair.sdk.unavailable import unavailable

_NO_WEB_SERVER = "Stillair has no web server to extend. Remove the view."

# Where Google's and Amazon's transfers refuse to push a file as an XCom.
MAX_XCOM_SIZE = 49344

AirflowApp = unavailable("AirflowApp", _NO_WEB_SERVER)
# What a view declares that it needs.
Permission = unavailable("Permission", _NO_WEB_SERVER)


class AirflowBaseView:
    """The Databricks provider makes a view as its operators are imported. Nothing serves it."""

    cannot_run = _NO_WEB_SERVER


def has_access(*args: object) -> Callable[[Any], Any]:
    """So that a view which nothing guards cannot be called."""
    return lambda view: _refuse


def _refuse(*args: object, **kwargs: object) -> None:
    AirflowApp()


class AirflowJsonEncoder(json.JSONEncoder):
    """For showing a value. SageMaker's operators also return their results through it."""

    def default(self, o: Any) -> Any:
        if isinstance(o, date):
            return (o.replace(tzinfo=o.tzinfo or UTC) if isinstance(o, datetime) else o).isoformat()
        if isinstance(o, Decimal):
            return float(o) if int(o.as_tuple().exponent) < 0 else int(o)
        if isinstance(o, set | frozenset):
            return list(o)
        return o.decode(errors="backslashreplace") if isinstance(o, bytes) else repr(o)


def execute_in_subprocess(
    cmd: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None
) -> None:
    with subprocess.Popen(cmd, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or ():
            logging.getLogger("airflow.task").info("%s", line.decode(errors="replace").rstrip())
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, cmd)


class AssetAliasEvent(TypedDict):
    source_alias_name: str
    dest_asset_uri: str
    extra: dict[str, Any]
