"""Looking up variables and connections, and reporting their secrets to whoever masks the output."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from stillair.documents import digest
from stillair.sdk.loading import folder
from stillair.secrets.entries import Backend, Entry, Kind, environment_name
from stillair.secrets.masking import Masker, is_sensitive, secrets_in


@dataclass
class _Installed:
    backend: Backend | None = None
    on_secret: Callable[[str], None] | None = None
    reported: set[str] = field(default_factory=set)
    # The variables and connections that code has looked for, with what it got.
    answers: dict[tuple[Kind, str], str | None] = field(default_factory=dict)

    @property
    def was_asked(self) -> bool:
        return bool(self.answers)


installed = _Installed()


def install(backend: Backend | None, on_secret: Callable[[str], None]) -> None:
    """With no backend only the environment is read. `on_secret` hears of a secret before user code does."""
    installed.backend = backend
    installed.on_secret, installed.answers = on_secret, {}


def mask_secret(secret: object, name: str | None = None) -> None:
    """Hide a value in logs and errors. Of a dict, or given a name, hide what has a sensitive name."""
    report(secrets_in(secret, is_sensitive(name) if name else not isinstance(secret, Mapping)))


async def amask_secret(secret: object, name: str | None = None) -> None:
    mask_secret(secret, name)


def check_no_team(team_name: str | None) -> None:
    # Airflow 2 has its session in that position.
    if isinstance(team_name, str):
        raise ValueError("Stillair has no teams. Leave out team_name, and give each team a stack.")


def report(secrets: Iterable[str]) -> None:
    for secret in dict.fromkeys(secrets):
        installed.reported.add(secret)
        if installed.on_secret:
            installed.on_secret(secret)


def known_in(text: str) -> list[str]:
    """Returns the reported secrets that the text holds, however they are escaped or encoded."""

    def is_in_text(secret: str) -> bool:
        masker = Masker()
        masker.add(secret)
        return masker.mask(text) != text

    return sorted(filter(is_in_text, installed.reported))


@dataclass(frozen=True)
class _Configured:
    path: str
    arguments: str | None

    def places(self, kind: Kind, key: str) -> list[str]:
        return [f"{key} in the secrets backend {self.path}"]

    def find(self, kind: Kind, key: str) -> Entry | None:
        from stillair.sdk.connections.backends import find_in

        return find_in(self.path, self.arguments, kind, key)


class _Environment:
    def places(self, kind: Kind, key: str) -> list[str]:
        return [f"{environment_name(kind, key)} in the environment"]

    def find(self, kind: Kind, key: str) -> Entry | None:
        name = environment_name(kind, key)
        return Entry(key, os.environ[name], "the environment", name) if name in os.environ else None


def _sources() -> list[Backend | _Configured | _Environment]:
    """Returns the places to look, in Airflow's order. The stack's own stands for a database or backend."""
    configured = [_Configured(*each) for each in folder.options().secrets_backends]
    stacks = [installed.backend] if installed.backend else []
    if not configured:
        return [*stacks, _Environment()]
    return [configured[0], _Environment(), *configured[1:], *stacks]


def find(kind: Kind, key: str) -> Entry | None:
    if not isinstance(key, str):
        raise TypeError(f"A {kind}'s name must be text, not {type(key).__name__}.")
    backend = installed.backend
    if backend is None or backend.readable.has(kind, key):
        entry = _first(_sources(), kind, key)
    elif not (entry := _Environment().find(kind, key)):
        # "Not defined" would let a default stand in for a value that is there.
        backend.readable.check(kind, key)
    installed.answers[kind, key] = entry.text if entry else None
    return entry


def find_before_stack(kind: Kind, key: str) -> Entry | None:
    """Returns the entry that hides whatever is written to the stack under this key, if there is one."""
    return _first(takewhile(lambda source: source is not installed.backend, _sources()), kind, key)


def _first(sources: Iterable[Backend | _Configured | _Environment], kind: Kind, key: str) -> Entry | None:
    return next(filter(None, (source.find(kind, key) for source in sources)), None)


def digest_of_answers(file: str) -> str | None:
    """Files that read the same variables share it. What a connection leads to may differ for each file."""
    answers = sorted(installed.answers.items())
    has_connection = any(kind == "connection" for kind, _ in installed.answers)
    return digest(ascii(answers), file if has_connection else "") if answers else None


def why_missing(kind: Kind, key: str) -> str:
    places = [place for source in _sources() for place in source.places(kind, key)]
    no_stack = "" if installed.backend else " (there is no stack here to ask)"
    command = "variables set {} VALUE" if kind == "variable" else "connections add {} --conn-uri URI"
    namesake = ""
    if kind == "variable" and key in os.environ:
        namesake = (
            "An environment variable has that name, but those, like `variables` in stillair.toml, are not "
            "Airflow's Variables: read them from os.environ. Or is a Variable meant? "
        )
    return (
        f"The {kind} {key!r} is not defined. Looked for {', '.join(places)}{no_stack}. {namesake}"
        f"Add it with: stillair {command.format(shlex.quote(key))}"
    )
