"""Commands that a command suggests."""

import re
import shlex
from typing import overload

import click

STACK_OPTIONS = ("env", "stack", "profile", "region")
# Sentences suggest a command in backticks, or after a colon at their end. Those left out reach no stack.
SUGGESTED = re.compile(
    r"(?:(?<=`)|(?<=: ))stillair (?!(?:dev|init|install|run|update|dags next)\b)[^`]+(?=`|$)"
)


def hint(words: str, *arguments: str | None) -> str:
    """One that can be pasted into a shell, whatever its arguments hold, and reaches the same stack."""
    stack, values = _stack_words(), [each for each in arguments if each is not None]
    has_dash = any(each.startswith("-") for each in values)
    rest = [*stack, "--", *values] if has_dash else [*values, *stack]
    return " ".join(["stillair", words, *map(shell_word, rest)])


@overload
def aimed(sentence: str) -> str: ...
@overload
def aimed(sentence: None) -> None: ...
def aimed(sentence: str | None) -> str | None:
    """With the commands that it suggests made to reach the same stack, as the operations cannot do."""
    context = click.get_current_context(silent=True)
    noted = context.meta.get(__name__, ()) if context else ()
    words = "".join(f" {shell_word(word)}" for word in noted)
    return sentence and SUGGESTED.sub(lambda command: command[0] + words, sentence)


def in_same_account(sentence: str, stack: str) -> str:
    """For commands that name their stack already."""
    given, named = click.get_current_context().params, f" --stack {stack}"
    words = "".join(f" --{name} {shell_word(given[name])}" for name in ("profile", "region") if given[name])
    return sentence.replace(named, named + words)


def note_stack_options() -> None:
    """Where they outlive the command, whose errors are shown after it has ended."""
    click.get_current_context().meta[__name__] = _stack_words()


def _stack_words() -> list[str]:
    given = click.get_current_context().params
    return [word for name in STACK_OPTIONS if given.get(name) for word in (f"--{name}", given[name])]


def shell_word(word: str) -> str:
    """What cannot be shown is spelt out in $'…', which bash and zsh read back as it was."""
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
