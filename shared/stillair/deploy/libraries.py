"""The distributions that a project's workers will have, going by the metadata of those installed here."""

import re
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from stillair.deploy.stock import stock_project
from stillair.installing.files import REQUIREMENT, canonical, extras_of, named_in
from stillair.providers import AIRFLOWS_OWN, TAKEN_FOR_GRANTED, undeclared_by


def libraries_of(requirements: Iterable[Path]) -> set[str]:
    files = [stock_project() / "shared/requirements.txt", *requirements]
    pending = [line for file in files for line in named_in(file)]
    seen: set[tuple[str, str]] = set()
    while pending:
        if not (requirement := REQUIREMENT.fullmatch(pending.pop())):
            continue
        name = canonical(requirement["name"])
        for extra in ("", *map(canonical, extras_of(requirement))):
            if (name, extra) not in seen:
                seen.add((name, extra))
                pending += (line for line in _required_by(name) if extra in _extras_that_bring(line))
    return {name for name, _ in seen}


def _required_by(name: str) -> Iterable[str]:
    if name in AIRFLOWS_OWN:
        return TAKEN_FOR_GRANTED
    found = next(iter(distributions(name=name)), None)
    return [*(found.requires or []), *undeclared_by({name: found.version})] if found else []


def _extras_that_bring(requirement: str) -> list[str]:
    return [canonical(extra) for extra in re.findall(r"""extra\s*==\s*["'](.+?)["']""", requirement)] or [""]
