"""Noting the variables and connections that a file reads as it loads, in a process that is then discarded."""

import json
import os
from typing import Any, Self

from stillair.folders.reports import STAND_IN, Need
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.connections.connections import Connection
from stillair.sdk.connections.variables import Variable, VariableNotFound
from stillair.sdk.exceptions import AirflowNotFoundException
from stillair.secrets.entries import environment_name


class StandIn(str):
    """A missing variable's value: text, a number, a list of one or a dict, as the file would have it."""

    def __int__(self) -> int:
        return 1

    def __float__(self) -> float:
        return 1.0

    def __iter__(self) -> Any:
        return iter([self])

    def __getitem__(self, key: object) -> Self:
        return self

    def get(self, key: object, default: Any = None) -> Any:
        return self if default is None else default

    def items(self) -> list[tuple[Self, Self]]:
        return [(self, self)]

    def values(self) -> list[Self]:
        return [self]

    keys = values


class ReadRecorder:
    """With `stands_in`, a missing value is made up, so that the file goes on to show what else it needs."""

    def __init__(self, stands_in: bool) -> None:
        self.reads: list[Need] = []
        self.missed: set[tuple[str, str]] = set()
        self._stands_in = stands_in

    def install(self) -> None:
        get_variable, get_connection = Variable.get, Connection.get

        def variable(key: str, default: Any = NOTSET, *arguments: Any, **keywords: Any) -> Any:
            has_default = default is not NOTSET or keywords.get("default_var", NOTSET) is not NOTSET
            self._note(Need(kind="variable", name=str(key), is_optional=has_default))
            try:
                return get_variable(key, default, *arguments, **keywords)
            except VariableNotFound as error:
                self._miss(error)
                return StandIn(STAND_IN)

        def connection(conn_id: str) -> Connection:
            self._note(Need(kind="connection", name=str(conn_id)))
            try:
                return get_connection(conn_id)
            except AirflowNotFoundException as error:
                self._miss(error)
                # No host under `.invalid` can ever be reached.
                return Connection(
                    conn_id, "generic", None, f"{STAND_IN}.invalid", STAND_IN, STAND_IN, STAND_IN
                )

        replacements: dict[str, Any] = {"get": variable, "set": _set_here, "delete": _delete_here}
        for name, function in replacements.items():
            setattr(Variable, name, staticmethod(function))
        Connection.get = staticmethod(connection)  # type: ignore[method-assign]

    def _note(self, need: Need) -> None:
        need.line = scope.current_line()
        self.reads.append(need)

    def _miss(self, error: Exception) -> None:
        self.missed.add((self.reads[-1].kind, self.reads[-1].name))
        if not self._stands_in:
            raise error


def _set_here(
    key: str, value: Any, description: str | None = None, serialize_json: bool = False, **unused: object
) -> None:
    """A check changes nothing on the stack."""
    os.environ[environment_name("variable", key)] = json.dumps(value) if serialize_json else str(value)


def _delete_here(key: str, **unused: object) -> None:
    os.environ.pop(environment_name("variable", key), None)
