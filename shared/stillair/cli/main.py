"""The entry point of `stillair`: it finds a command, and shows any error as one sentence."""

import atexit
import gc
import io
import sys
from typing import TYPE_CHECKING, Any

import click

from stillair.cli.airflow_commands import AnswersForAirflow
from stillair.cli.contents import COMMANDS, SECTIONS
from stillair.cli.groups import LazyCommands
from stillair.cli.hints import with_stack_options
from stillair.errors import StillairError
from stillair.printable import plain

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

OBJECTS_BETWEEN_COLLECTIONS = 200_000


class UnusableError(click.ClickException):
    exit_code = 2


class Commands(AnswersForAirflow):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Imports make many objects and little garbage, and walking them is a fifth of a short command.
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(widest), each.summary) for name, each in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        offered = (CompletionItem(name, help=each.summary) for name, each in COMMANDS.items())
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [each for each in offered if each.value.startswith(incomplete)] + options

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StillairError as error:
            raise UnusableError(plain(with_stack_options(str(error)))) from None
        except Exception as error:
            from stillair.cli.failures import explain

            if (sentence := explain(error)) is None:
                raise
            raise UnusableError(plain(with_stack_options(sentence))) from None


@click.group(
    cls=Commands,
    commands=LazyCommands({name: each.place for name, each in COMMANDS.items()}),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="stillair")
def main() -> None:
    """Run Airflow DAGs with no server: on this machine, or on Lambda, DynamoDB and SQS."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
