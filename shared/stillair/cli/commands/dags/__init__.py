"""`stillair dags`."""

import click

from stillair.cli.commands.dags.managing import list_dags, pause, state, trigger_dag, unpause
from stillair.cli.commands.dags.previewing import check, details, next_runs, show
from stillair.cli.commands.dags.publishing import delete, publish, reparse, rollback, versions
from stillair.cli.commands.runs import list_runs


@click.group(
    commands=[
        list_dags,
        state,
        pause,
        unpause,
        trigger_dag,
        check,
        next_runs,
        show,
        details,
        publish,
        versions,
        rollback,
        delete,
        reparse,
    ]
)
def dags() -> None:
    """Check, publish, pause, trigger, roll back and delete DAGs."""


# This is Airflow's name for `runs list`.
dags.add_command(list_runs, "list-runs")
