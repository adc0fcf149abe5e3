"""`stillair dags`."""

import click

from stillair.cli.groups import LazyCommands

PLACES = {
    "check": "dags.previewing:check",
    "delete": "dags.publishing:delete",
    "details": "dags.inspecting:details",
    "list": "dags.managing:list_dags",
    "list-import-errors": "dags.inspecting:list_import_errors",
    # This is Airflow's name for `runs list`.
    "list-runs": "runs:list_runs",
    "next": "dags.previewing:next_runs",
    "next-execution": "dags.inspecting:next_execution",
    "pause": "dags.managing:pause",
    "publish": "dags.publishing:publish",
    "reparse": "dags.publishing:reparse",
    "rollback": "dags.publishing:rollback",
    "show": "dags.previewing:show",
    "state": "dags.managing:state",
    "test": "dags.testing:test",
    "trigger": "dags.managing:trigger_dag",
    "unpause": "dags.managing:unpause",
    "versions": "dags.publishing:versions",
}


@click.group(commands=LazyCommands(PLACES))
def dags() -> None:
    """Check, publish, pause, trigger, roll back and delete DAGs."""
