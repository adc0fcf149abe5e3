"""Writing the commands that a command suggests, so that they can be pasted and reach the same stack."""

import re
import shlex
from typing import overload

import click

STACK_OPTIONS = ("env", "stack", "profile", "region")
# A message suggests a command in backticks, or after a colon at its end. The excepted ones take no stack.
SUGGESTED = re.compile(
    r"(?:(?<=`)|(?<=: ))stillair (?!(?:dev|init|install|run|update|dags next)\b)[^`]+(?=`|$)"
)


def hint(words: str, *arguments: str | None) -> str:
    """Return the command `stillair WORDS ARGUMENTS`, quoted for a shell and with this one's stack options."""
    stack, values = stack_words(), [each for each in arguments if each is not None]
    has_dash = any(each.startswith("-") for each in values)
    rest = [*stack, "--", *values] if has_dash else [*values, *stack]
    return " ".join(["stillair", words, *map(shell_word, rest)])


@overload
def with_stack_options(sentence: str) -> str: ...
@overload
def with_stack_options(sentence: None) -> None: ...
def with_stack_options(sentence: str | None) -> str | None:
    """Add the stack options to each command that the sentence suggests. The operations do not know them."""
    context = click.get_current_context(silent=True)
    noted = context.meta.get(__name__, ()) if context else ()
    words = "".join(f" {shell_word(word)}" for word in noted)
    return sentence and SUGGESTED.sub(lambda command: command[0] + words, sentence)


def in_same_account(sentence: str, stack: str) -> str:
    """Add the profile and the region to each suggested command that names its stack already."""
    given, named = click.get_current_context().params, f" --stack {stack}"
    words = "".join(f" --{name} {shell_word(given[name])}" for name in ("profile", "region") if given[name])
    return sentence.replace(named, named + words)


def note_stack_options() -> None:
    """Keep the options for `with_stack_options`, since an error is shown after its command has ended."""
    click.get_current_context().meta[__name__] = stack_words()


def stack_words() -> list[str]:
    """Return the stack options that the running command was given, as arguments."""
    given = click.get_current_context().params
    return [word for name in STACK_OPTIONS if given.get(name) for word in (f"--{name}", given[name])]


def shell_word(word: str) -> str:
    """Quote a word. Unprintable characters are spelt out in $'…', which bash and zsh read back."""
    if word.isprintable():
        # zsh takes a leading = for the path of a command.
        return f"'{word}'" if word.startswith("=") and shlex.quote(word) == word else shlex.quote(word)
    spelt = (
        each
        if each.isprintable() and each not in "'\\!"
        else "".join(f"\\x{byte:02x}" for byte in each.encode(errors="surrogateescape"))
        for each in word
    )
    return f"$'{''.join(spelt)}'"
