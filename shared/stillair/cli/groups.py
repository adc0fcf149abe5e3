"""Groups that import a command only when it is used, since some load moto or the SDK."""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any

import click

from stillair.cli.completing import offer_values


class _Utf8(click.types.StringParamType):
    """Python hands over bytes that are not UTF-8 as lone surrogates, which no request or item can hold."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = super().convert(value, param, ctx)
        try:
            text.encode()
        except UnicodeEncodeError:
            # The value is left out of the message, since it may be a secret.
            self.fail("The value is not UTF-8. Use valid Unicode text.", param, ctx)
        return text


def _prepared(command: click.Command) -> click.Command:
    """Apply `_Utf8` to every text argument and option, so no command has to. A path may be any bytes."""
    offer_values(command)
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _Utf8()
    if isinstance(command, click.Group) and not isinstance(command.commands, LazyCommands):
        for subcommand in command.commands.values():
            _prepared(subcommand)
    return command


class LazyCommands(UserDict[str, Any]):
    """A group's `commands`. It is given where each is in `cli/commands/`, as `module:name`."""

    def __getitem__(self, name: str) -> click.Command:
        return _prepared(resolve_name(f"{__package__}.commands.{self.data[name]}"))
