"""The base of a class that talks to another system through a connection."""

from collections.abc import Mapping
from typing import Any

from stillair.sdk.connections.connections import Connection, connection_called, hook_classes
from stillair.sdk.execution.logs import Logs

__all__ = ["BaseHook"]


class BaseHook(Logs):
    """A subclass that sets `conn_type` is what `get_hook` makes for connections of that type."""

    _log_config_logger_name = "airflow.task.hooks"

    def __init__(self, logger_name: str | None = None, source: object = None) -> None:
        """Airflow 1.10 required `source`, and never read it."""
        super().__init__()
        self._logger_name = logger_name

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A provider says for itself which of its hooks is for a type.
        if isinstance(conn_type := vars(cls).get("conn_type"), str) and not cls.__module__.startswith(
            "airflow."
        ):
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
        """For Airflow's form, as the next is. Subclasses add to what these give."""
        return {}

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {}

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no get_conn(). Define it to return a client.")
