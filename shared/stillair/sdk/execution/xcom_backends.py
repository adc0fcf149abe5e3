"""Pushing and pulling through the class that the option core.xcom_backend names."""

from __future__ import annotations

import base64
import inspect
import json
import logging
import pkgutil
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from stillair.sdk import airflow2
from stillair.sdk.exceptions import AirflowConfigException
from stillair.sdk.loading import folder
from stillair.sdk.serializing import xcom
from stillair.sdk.serializing.airflow_format import serialize
from stillair.sdk.serializing.tags import BACKEND, Parts

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance

_IDS = ("key", "task_id", "dag_id", "run_id", "map_index")

_log = logging.getLogger(__name__)


@dataclass
class Stored:
    """What `deserialize_value` and `purge` are given. Its ids are None if the backend did not store it."""

    value: Any = None
    key: str | None = None
    task_id: str | None = None
    dag_id: str | None = None
    run_id: str | None = None
    map_index: int | None = None


def configured() -> Any:
    """Returns the backend's class, or None if the DAG folder has no backend."""
    name = folder.options().xcom_backend
    return _imported(name) if name else None


@cache
def _imported(name: str) -> Any:
    from stillair.compat.xcoms import BaseXCom

    try:
        backend = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AirflowConfigException(
            f"The XCom backend {name} cannot be imported: {error}. Correct the option core.xcom_backend, or "
            "put that module in the DAG folder, the plugins or the requirements."
        ) from error
    if not (isinstance(backend, type) and issubclass(backend, BaseXCom)):
        raise AirflowConfigException(f"The XCom backend {name} must be a subclass of BaseXCom.")
    if _overrides(backend, "get_many"):
        raise AirflowConfigException(
            f"The XCom backend {name} overrides get_many, whose query of Airflow's database cannot run here. "
            "Move that code to deserialize_value."
        )
    if own := [method for method in ("clear", "delete") if _overrides(backend, method)]:
        _log.warning(
            "Stillair does not call %s of the XCom backend %s. Move that code to purge.", own[0], name
        )
    return None if backend is BaseXCom else backend


def _overrides(backend: type, method: str) -> bool:
    owner = next(kind for kind in backend.__mro__ if method in vars(kind))
    return not owner.__module__.startswith("stillair.")


def overriding(method: str) -> Any:
    """Returns the backend's method, or None unless there is a backend that overrides it."""
    backend = configured()
    return getattr(backend, method) if backend and _overrides(backend, method) else None


def push(ti: TaskInstance, key: str, value: Any) -> None:
    if own_set := overriding("set"):
        own_set(value=value, **_ids(ti, key))
    else:
        store(ti, key, value)


def store(ti: TaskInstance, key: str, value: Any) -> None:
    if backend := configured():
        ids = _ids(ti, key)
        taken = inspect.signature(backend.serialize_value).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in taken.values())
        # Before Airflow 2.3, `serialize_value` was given only the value.
        given = backend.serialize_value(
            value, **{name: ids[name] for name in ids if takes_all or name in taken}
        )
        value = _tagged(given, ids | {"backend": folder.options().xcom_backend})
    ti.services.push_xcom(key, xcom.dump(key, value))


def _ids(ti: TaskInstance, key: str) -> dict[str, Any]:
    return {"key": key} | {name: getattr(ti, name) for name in _IDS[1:]}


def _tagged(given: Any, details: dict[str, Any]) -> Parts:
    if not isinstance(given, bytes):
        return Parts(BACKEND, given, details)
    try:
        return Parts(BACKEND, given.decode(), details | {"bytes": True})
    except UnicodeDecodeError:
        return Parts(
            BACKEND, f"<{len(given):,} bytes>", details | {"base64": base64.b64encode(given).decode()}
        )


def pulled(text: bytes) -> Any:
    value, backend = xcom.load(text), configured()
    if type(value) is Parts:
        # Another DAG folder may have stored it, or an earlier version of this one.
        backend = backend or _imported(value.details["backend"])
    return backend.deserialize_value(as_given(value)) if backend else value


def as_given(value: Any) -> Stored:
    """As in Airflow, a backend also gets what was stored without it, such as what a cutover brought."""
    if type(value) is not Parts:
        return Stored(in_airflows_format(value))
    content, details = value.content, value.details
    if "base64" in details:
        content = base64.b64decode(details["base64"])
    return Stored(content.encode() if "bytes" in details else content, *(details[name] for name in _IDS))


def in_airflows_format(value: Any) -> Any:
    return json.dumps(serialize(value)).encode() if airflow2.has_meaning() else serialize(value)


def purge(text: bytes) -> None:
    if (own_purge := overriding("purge")) and type(value := xcom.load(text)) is Parts:
        # Airflow 2's takes a session too.
        own_purge(as_given(value), *[None] * ("session" in inspect.signature(own_purge).parameters))


def purge_earlier(ti: TaskInstance) -> None:
    """As in Airflow, a try begins by removing what a failed or cleared one pushed."""
    if not overriding("purge"):
        return
    for text in ti.services.take_earlier_xcoms():
        try:
            purge(text)
        except Exception as error:
            # What is left behind harms no result, and a try that failed for it would fail each time.
            _log.warning("The XCom backend could not purge an earlier try's value: %r", error)
