"""Asking the secrets backend that the options name. Only a folder that has one imports this."""

import json
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from stillair.sdk.backends.secrets import EnvironmentVariablesBackend, MetastoreBackend, asked
from stillair.sdk.connections.secrets import installed, report
from stillair.sdk.connections.variables import VariableNotFound
from stillair.sdk.exceptions import AirflowNotFoundException
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder
from stillair.secrets.connection_forms import FIELDS, ConnectionFields
from stillair.secrets.entries import Entry, Kind, SecretsError, from_parameter
from stillair.secrets.masking import secrets_in
from stillair.secrets.unlogged import bodies_unlogged

_AMAZONS = "airflow.providers.amazon.aws.secrets"
# Its backend for Secrets Manager takes these for "not found".
_HIDDEN_FAILURES = ("DecryptionFailure", "InternalServiceError")
_ADVICE = (
    "Check the options that name it and its arguments, and that this process may read what it asks for. "
    "docs/connections.md says what the workers may read."
)
_is_asking = ContextVar("is_asking", default=False)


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
    """For code that asks the backends itself."""
    first, *others = _configured() or [MetastoreBackend()]
    return [first, EnvironmentVariablesBackend(), *others, *[MetastoreBackend()] * bool(_configured())]


def get_custom_secret_backend(worker_mode: bool = False) -> Any:
    """With `worker_mode`, that of the workers if they have one."""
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
    """Airflow would go on to the next place, and perhaps to a default."""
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
