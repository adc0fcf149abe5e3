"""`stillair version`."""

from importlib import metadata

import click


@click.command()
def version() -> None:
    """Print the version of Stillair that is installed here. `stillair doctor` compares it with a stack's."""
    click.echo(metadata.version("stillair"))
