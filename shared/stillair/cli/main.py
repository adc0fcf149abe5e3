"""The command's entry point, and how its errors are shown."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from stillair.cli.hints import aimed
from stillair.cli.terminal import plain
from stillair.errors import StillairError

# Each is the module of the same name, imported when it is used: together they load moto and the SDK.
COMMANDS = ("run", "dev", "dags", "runs", "tasks", "backfill", "events", "pools", "variables", "connections")
# By command.
MODULES = {name: name for name in COMMANDS} | dict.fromkeys(("parallelism", "hold", "release"), "pools")
MODULES |= {"dead-letters": "dead_letters", "audit-log": "audit_log"}
MODULES |= {"init": "projects", "update": "projects"}
MODULES |= {name: name for name in ("install", "lineage", "cutover", "python")}
MODULES |= {
    name: name for name in ("doctor", "workers", "watchers", "alerts", "partitions", "why", "ui", "hitl")
}
OBJECTS_BETWEEN_COLLECTIONS = 50_000


class UnusableError(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = MODULES.get(cmd_name)
        return (
            getattr(import_module(f"stillair.cli.{module}"), cmd_name.replace("-", "_")) if module else None
        )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StillairError as error:
            raise UnusableError(plain(aimed(str(error)))) from None
        except Exception as error:
            from stillair.cli.failures import explain

            if (sentence := explain(error)) is None:
                raise
            raise UnusableError(plain(aimed(sentence))) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stillair")
def main() -> None:
    """Run Airflow DAGs with no server: on this machine, or on Lambda, DynamoDB and SQS."""
    # Imports make many objects and little garbage, and walking them is a fifth of a short command.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
