"""Variables. Each read asks again, so a task never sees a value from when its file was loaded."""

import json
import logging
import os
from dataclasses import dataclass, field
from typing import Any

from stillair.errors import LimitError
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowRuntimeError
from stillair.sdk.execution.logs import LoggingMixin
from stillair.secrets.entries import SecretsError, environment_name, storable_json
from stillair.secrets.masking import is_sensitive, secrets_in

_log = logging.getLogger(__name__)


class VariableNotFound(AirflowRuntimeError, KeyError):
    """`airflow.sdk` raises an `AirflowRuntimeError` for this, and `airflow.models` a `KeyError`."""

    def __str__(self) -> str:
        # A KeyError would put its message in quotation marks.
        return str(self.args[0])


class VariableNotStored(AirflowRuntimeError, LimitError):
    """Airflow raises an `AirflowRuntimeError` for a refused write, and Cosmos catches that."""


@dataclass(init=False)
class Variable(LoggingMixin):
    """A `session` is Airflow's way to its database, and is not needed.

    `set` writes to Parameter Store, and `keys` lists only what is there. A name has letters, digits and `_ .
    - /`. A value with `{{ }}` needs `serialize_json=True`, which escapes the braces. A name that Secrets
    Manager has must be changed there. With no stack, as in `dags check`, only the environment is read, and
    `set` lasts for the process.
    """

    key: str | None
    value: Any = field(repr=False)
    description: str | None

    id = team_name = is_encrypted = None

    def __init__(
        self,
        key: str | None = None,
        value: Any = None,
        description: str | None = None,
        team_name: str | None = None,
        *,
        val: Any = None,
    ) -> None:
        secrets.check_no_team(team_name)
        self.key, self.value, self.description = key, val if value is None else value, description

    def get_val(self) -> Any:
        return self.value

    def set_val(self, value: Any) -> None:
        self.value = value

    val = property(get_val, set_val)

    @classmethod
    def get(
        cls,
        key: str,
        default: Any = NOTSET,
        deserialize_json: bool = False,
        team_name: str | None = None,
        *,
        default_var: Any = NOTSET,
    ) -> Any:
        secrets.check_no_team(team_name)
        entry = secrets.find("variable", key)
        if entry is None:
            if default is NOTSET and default_var is NOTSET:
                raise VariableNotFound(secrets.why_missing("variable", key))
            return default_var if default is NOTSET else default
        secrets.report(secrets_in(entry.text, is_sensitive(key)))
        if not deserialize_json:
            return entry.text if entry.given is None else entry.given
        try:
            return json.loads(entry.text)
        except json.JSONDecodeError as error:
            raise ValueError(f"The variable {key!r} is not JSON: {error}. Correct {entry.place}.") from None

    @staticmethod
    def get_variable_from_secrets(key: str, team_name: str | None = None) -> Any:
        return Variable.get(key, None, team_name=team_name)

    @classmethod
    def set(
        cls,
        key: str,
        value: Any,
        description: str | None = None,
        serialize_json: bool = False,
        team_name: str | None = None,
        session: object = None,
    ) -> None:
        secrets.check_no_team(team_name)
        text = storable_json(json.dumps(value)) if serialize_json else str(value)
        secrets.report(secrets_in(text, is_sensitive(key)))
        if secrets.installed.backend:
            try:
                secrets.installed.backend.put("variable", key, text, description)
            except LimitError as error:
                raise VariableNotStored(str(error)) from None
        else:
            _log.warning("There is no stack here, so the variable %r is set for this process only.", key)
            os.environ[environment_name("variable", key)] = text
        _warn_if_shadowed(key, text)

    @staticmethod
    def check_for_write_conflict(key: str, team_name: str | None = None) -> None:
        secrets.check_no_team(team_name)
        _warn_if_shadowed(key, None)

    @classmethod
    def update(
        cls,
        key: str,
        value: Any,
        serialize_json: bool = False,
        team_name: str | None = None,
        session: object = None,
    ) -> None:
        """Set a variable that exists."""
        Variable.get(key, team_name=team_name)
        Variable.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(
        cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False
    ) -> Any:
        try:
            return Variable.get(key, deserialize_json=deserialize_json)
        except VariableNotFound:
            if default is None:
                raise ValueError(f"The default for the variable {key!r} is None. Give a value.") from None
        Variable.set(key, default, description, serialize_json=deserialize_json)
        return default

    @classmethod
    def delete(cls, key: str, team_name: str | None = None, session: object = None) -> int:
        """Returns how many were deleted."""
        secrets.check_no_team(team_name)
        name = environment_name("variable", key)
        if secrets.installed.backend is None:
            return int(os.environ.pop(name, None) is not None)
        was_there = secrets.installed.backend.delete("variable", key)
        if not _warn_if_shadowed(key, None) and name in os.environ:
            _log.warning("The variable %r still has a value, from %s in the environment.", key, name)
        return int(was_there)

    @classmethod
    def keys(cls, prefix: str | None = None) -> list[str]:
        """Lists only the variables in Parameter Store, where `set` writes."""
        entries = secrets.installed.backend.parameters("variable") if secrets.installed.backend else []
        return sorted(entry.key for entry in entries if entry.key.startswith(prefix or ""))


def _warn_if_shadowed(key: str, text: str | None) -> bool:
    try:
        entry = secrets.find_before_stack("variable", key)
    except SecretsError as error:
        # The write stands, and whoever reads the variable gets this error.
        _log.warning("%s", error)
        return False
    if entry is None or entry.text == text:
        return False
    _log.warning("Tasks read the variable %r from %s, whatever is set or deleted here.", key, entry.place)
    return True


class VariableReader:
    """`var.value` and `var.json` in a template."""

    def __init__(self, deserialize_json: bool) -> None:
        self._deserialize_json = deserialize_json

    def get(self, key: str, default: Any = NOTSET) -> Any:
        return Variable.get(key, default, deserialize_json=self._deserialize_json)

    def __getattr__(self, key: str) -> Any:
        # copy, pickle and Jinja look for special methods this way.
        if key.startswith("__"):
            raise AttributeError(key)
        return self.get(key)
