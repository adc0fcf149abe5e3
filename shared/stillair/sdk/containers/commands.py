"""A container's entrypoint and command, as ECS's task definition may show them.

A secret counts wherever it is in the command, so the password `postgres` counts in `psql -U postgres`. A
value that nothing marks as secret, such as one from `os.environ`, stays in the definition.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from stillair.engine.containers import ContainerSpec
from stillair.folders.reports import STAND_IN
from stillair.sdk.connections import secrets
from stillair.sdk.containers.launches import Launch, Objection
from stillair.sdk.exceptions import AirflowFailException
from stillair.secrets.masking import Masker, is_sensitive, secrets_in

SHELL = "/bin/sh"
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_VARIABLE = "STILLAIR_COMMAND"
_SHOWS = "ECS's task definition would show it to all who can read the account."
_FIX = "Pass it only in the environment, or give the image's entrypoint too, so that a shell can hide it."


def set_words(spec: ContainerSpec, entrypoint: list[str] | None, command: list[str]) -> None:
    """A given entrypoint drops the image's command and, in Docker, an empty one drops the image's own.

    ECS may take an empty list for none given, so each gets a word wherever there are two.
    """
    if entrypoint is None:
        spec.command = command or None
        return
    if not (words := [*([] if entrypoint == [""] else entrypoint), *command]):
        raise AirflowFailException("The task has an empty entrypoint and no command. Give the command.")
    spec.entrypoint, spec.command = words[:1], words[1:]


def hide_secrets(launch: Launch) -> None:
    """Moves a command that holds a secret into the environment, from where a shell runs it."""
    spec = launch.spec
    words = [*(spec.entrypoint or ()), *(spec.command or ())]
    if not _holds(words, secrets.installed.reported):
        return
    if not (spec.entrypoint or _starts_shell(words)):
        raise AirflowFailException(f"The container's command holds a secret, and {_SHOWS} {_FIX}")
    launch.environment[_VARIABLE] = shlex.join(words)
    shell, script = words[0] if _starts_shell(words) else SHELL, ["-c", f'eval "exec ${_VARIABLE}"']
    spec.entrypoint, spec.command = ([shell], script) if spec.entrypoint else (None, [shell, *script])


def secret_variables(environment: Mapping[str, str], private: Mapping[str, str]) -> dict[str, str]:
    """Each secret, with the name of a variable that holds it."""
    return {
        secret: name
        for variables, is_private in ((environment, False), (private, True))
        for name, value in variables.items()
        for secret in secrets_in(value, is_private or is_sensitive(name))
    }


def secret_objections(argument: str, words: list[str], variables: Mapping[str, str]) -> Iterator[Objection]:
    """Foresees `hide_secrets`'s refusal of a command that has no entrypoint, and may not be rendered yet."""
    if _starts_shell(words):
        return
    fields = re.findall(r"\{\{-?\s*((?:conn|var)\b.*?)\}\}", " ".join(words), re.DOTALL)
    # `dags check` gives the same stand-in for every variable and connection that it lacks.
    held = (name for secret, name in variables.items() if STAND_IN not in secret and _holds(words, [secret]))
    if any(map(_gives_secret, fields)) or _holds(words, ()):
        yield Objection(argument, f"It holds a secret, and {_SHOWS} {_FIX}")
    elif name := next(held, None):
        yield Objection(argument, f"It holds the secret value of the variable {name}, and {_SHOWS} {_FIX}")


def _gives_secret(field: str) -> bool:
    # A connection's id says nothing about which of its fields is taken.
    last = re.findall(r"\w+", field.partition("|")[0])[-1]
    return last == "get_uri" or is_sensitive(last if field.startswith("conn") else field)


def _holds(words: list[str], known: Iterable[str]) -> bool:
    """A webhook's secret is known by its look."""
    masker = Masker()
    for secret in known:
        masker.add(secret)
    return bool(masker.spans("\n".join(words)))


def _starts_shell(words: list[str]) -> bool:
    return bool(words) and os.path.basename(words[0]) in _SHELLS
