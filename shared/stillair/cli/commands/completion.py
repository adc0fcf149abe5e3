"""`stillair completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, options, environments and DAG ids.

    Add `eval "$(stillair completion bash)"` to ~/.bashrc, or the same for zsh to ~/.zshrc, after compinit.
    For fish, add `stillair completion fish | source` to ~/.config/fish/config.fish.
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "stillair", "_STILLAIR_COMPLETE").source())
