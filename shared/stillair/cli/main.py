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

# Each command's module. It is imported only when it is used: together they load moto and the SDK.
MODULES = {
    "run": "project.run",
    "dev": "project.dev",
    "dags": "dags.dags",
    "runs": "runs.runs",
    "tasks": "runs.tasks",
    "backfill": "runs.backfill",
    "events": "events.events",
    "pools": "stack.pools",
    "variables": "stack.variables",
    "connections": "stack.connections",
    **dict.fromkeys(("parallelism", "hold", "release"), "stack.pools"),
    "dead-letters": "stack.dead_letters",
    "audit-log": "stack.audit_log",
    **dict.fromkeys(("init", "update"), "project.projects"),
    "install": "project.install",
    "lineage": "events.lineage",
    "cutover": "stack.cutover",
    "python": "project.python",
    "doctor": "stack.doctor",
    "workers": "stack.workers",
    "watchers": "events.watchers",
    "alerts": "stack.alerts",
    "partitions": "partitions.partitions",
    "why": "why",
    "ui": "stack.ui",
    "hitl": "runs.hitl",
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
