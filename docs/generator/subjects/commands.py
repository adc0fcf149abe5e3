"""Every command, from the same objects as `--help`."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import click

from docs.generator.markdown import code, codes, paragraphs, prose, table
from stillair.cli.main import main

# An option that this many commands have in the same words is given once.
SHARED_BY = 5
# Help is written for a terminal, where flags and variables have no marks.
_LITERAL = re.compile(r"`[^`]+`|((?<![\w-])--[a-z][a-z-]*|\$[A-Z][A-Z_]+)")


class Option(NamedTuple):
    flag: str
    usage: str
    meaning: str


def walk(context: click.Context | None = None) -> Iterator[click.Context]:
    """Yield each group and command, in the order of `--help`."""
    context = context or click.Context(main, info_name="stillair")
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            if command and not command.hidden:
                yield (inner := click.Context(command, context, name))
                yield from walk(inner)


def visible_options(context: click.Context) -> list[click.Option]:
    return [each for each in context.command.params if isinstance(each, click.Option) and not each.hidden]


def _text(text: str) -> str:
    return prose(_LITERAL.sub(lambda found: code(found[1]) if found[1] else found[0], text))


def _bounds(kind: object) -> str:
    if not isinstance(kind, click.IntRange | click.FloatRange) or kind.min is None or kind.max is None:
        return ""
    return f" From {kind.min:,} to {kind.max:,}."


def _option(option: click.Option, context: click.Context) -> Option:
    usage = " / ".join(filter(None, (", ".join(sorted(option.opts, key=len)), *option.secondary_opts)))
    if not option.is_flag and not option.count:
        usage += " " + re.sub(r"(INTEGER|FLOAT)( RANGE)?", "N", option.make_metavar(context))
    meaning = _text(option.help or "") + _bounds(option.type) + (" Required." if option.required else "")
    return Option(max(option.opts, key=len), code(usage), meaning.strip())


def _options(context: click.Context) -> list[Option]:
    return [_option(each, context) for each in visible_options(context)]


def _shared(contexts: list[click.Context]) -> list[Option]:
    """Of several options with one flag only the commonest is shared, so that a flag names it."""
    counts = Counter(option for context in contexts for option in _options(context))
    by_flag: dict[str, Option] = {}
    for option, count in counts.most_common():
        if count >= SHARED_BY:
            by_flag.setdefault(option.flag, option)
    return list(by_flag.values())


def _table(options: list[Option]) -> str:
    return table(("Option", "Meaning"), (option[1:] for option in options)) if options else ""


def _help(command: click.Command) -> list[str]:
    text = (
        inspect.cleandoc(command.help or "").partition("\f")[0]
        + "\n\n"
        + inspect.cleandoc(command.epilog or "")
    )
    # Click keeps the lines of a paragraph that starts with \b.
    return [
        f"```text\n{inspect.cleandoc(part[1:])}\n```" if part.startswith("\b") else _text(part)
        for part in re.split(r"\n\s*\n", text)
    ]


def _name(context: click.Context) -> str:
    return context.command_path.removeprefix("stillair ")


def _is_top(context: click.Context) -> bool:
    return context.parent is not None and context.parent.parent is None


def _entry(context: click.Context, shared: list[Option]) -> str:
    command, options = context.command, _options(context)
    heading = f"{'###' if _is_top(context) else '####'} {code(_name(context))}"
    if isinstance(command, click.Group):
        return paragraphs(heading, *_help(command), _table(options))
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    own = [option for option in options if option not in shared]
    others = [option.flag for option in shared if option in options]
    return paragraphs(
        heading,
        f"```text\n{' '.join([context.command_path, *arguments])}\n```",
        *_help(command),
        _table(own),
        f"It {'also ' if own else ''}takes {codes(others)}." if others else "",
    )


def _index(contexts: list[click.Context]) -> str:
    def link(context: click.Context) -> str:
        return f"[{code(context.info_name)}](#{_name(context).replace(' ', '-')})"

    def row(top: click.Context) -> tuple[str, str, str]:
        members = ", ".join(link(each) for each in contexts if each.parent is top)
        return link(top), _text(top.command.get_short_help_str(limit=200)), members

    return table(("Command", "What it does", "Subcommands"), map(row, filter(_is_top, contexts)))


def commands() -> str:
    contexts = list(walk())
    shared = _shared(contexts)
    entries = [_entry(context, shared) for context in contexts]
    return paragraphs(_index(contexts), "### Options that many commands take", _table(shared), *entries)


BLOCKS = {"commands": commands}
