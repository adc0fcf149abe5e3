"""Sensors that look at the worker's own machine."""

import glob
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from stillair.sdk.connections.hooks import FSHook
from stillair.sdk.exceptions import AirflowException, AirflowFailException
from stillair.sdk.execution.context import Context
from stillair.sdk.operators.bash import run_command
from stillair.sdk.sensors.base import BaseSensorOperator, DeferrableSensor
from stillair.sdk.triggers.base import BaseTrigger

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords


class BashSensor(BaseSensorOperator):
    """Done when the command exits with 0. If `retry_exit_code` is given, any other code fails the task."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: "Unpack[keywords.ForBashSensor]",
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Context) -> bool:
        exit_code, _ = run_command(self.bash_command, None, self.env, self.output_encoding)
        if self.retry_exit_code is not None and exit_code not in (0, self.retry_exit_code):
            raise AirflowFailException(f"The command exited with code {exit_code}.")
        return exit_code == 0


class FileSensor(DeferrableSensor):
    """Done when the pattern matches a file, or a folder that has a file at any depth.

    It looks on the worker, from the `path` in the extra of `fs_conn_id`. `fs_default` need not exist.
    """

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")
    _pokes_first = True

    def __init__(
        self,
        *,
        filepath: str,
        fs_conn_id: str = FSHook.default_conn_name,
        recursive: bool = False,
        deferrable: bool = False,
        start_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: "Unpack[keywords.ForFileSensor]",
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive
        self.deferrable = deferrable
        self._note_trigger_options(trigger_kwargs)

    @property
    def path(self) -> str:
        return os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath)

    def poke(self, context: Context) -> bool:
        return matches_a_file(self.path, self.recursive)

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        if not event:
            raise AirflowException(f"No file matches {self.filepath}.")

    def _airflows_trigger(self, context: Context) -> BaseTrigger:
        # asyncio is slow to import, and few tasks need it.
        from stillair.sdk.triggers.standard import FileTrigger

        return FileTrigger(self.path, self.recursive, self.poke_interval)

    def _airflows_event(self, context: Context) -> bool:
        return True


def matches_a_file(pattern: str, recursive: bool) -> bool:
    return any(
        os.path.isfile(match) or any(files for _, _, files in os.walk(match))
        for match in glob.iglob(pattern, recursive=recursive)
    )
