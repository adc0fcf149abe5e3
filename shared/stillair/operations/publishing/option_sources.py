"""Finding the Airflow options that are set for a DAG folder, wherever they are."""

import configparser
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stillair.folders.options import (
    CONFIG_PLACE,
    SETTINGS_FILE,
    VARIABLES_PLACE,
    Judged,
    in_sections,
    in_variables,
    judge,
    unheeded,
)
from stillair.folders.reports import Problem
from stillair.folders.settings import DAGS_NAME

if TYPE_CHECKING:
    from stillair.operations.publishing.folders import Layout

_SHELL = "the shell"
# What starts Airflow in a container. They may be for a developer's machine alone.
_STARTERS = (".env", "Dockerfile", "docker-compose.yaml", "docker-compose.yml", "compose.yaml")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# A line may have several. A value that holds a $ is not known here.
_ASSIGNMENT = re.compile(
    r"""\b(AIRFLOW__\w+)(?:["']?[ \t]*[=:]|[ \t])[ \t]*["']?([^\s"'$\\]*)(?![^\s"'\\])"""
)


def find_options(root: Path, layout: "Layout") -> Judged:
    """The variables of the project's environment come first, then the shell's, then `[dags.config]`."""
    written_for, own = layout.settings.written_for, layout.environment
    judged = judge(
        [
            in_sections(layout.settings.config, SETTINGS_FILE, CONFIG_PLACE),
            in_variables(os.environ, _SHELL, "in this shell"),
            in_variables(own, SETTINGS_FILE, VARIABLES_PLACE),
        ],
        written_for,
    )
    homes = homes_of(root, layout)
    places = [*homes, *(home / "config" for home in homes)]
    for path in files_in(places, "airflow.cfg"):
        file, parser = shown(path, root), configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
        except (OSError, configparser.Error) as error:
            # Its own message would quote the line, which may hold a password.
            message = f"Its options cannot be read ({type(error).__name__}). Mend the file, or remove it."
            judged.errors.append(Problem(file=file, message=message))
        else:
            judged.errors += unheeded(in_sections(parser, file, f"in {path.name}"), judged, written_for)
    for path in files_in(homes, *_STARTERS):
        with suppress(OSError):
            text = _COMMENT.sub("", path.read_text(encoding="utf-8-sig", errors="replace"))
            given = in_variables(dict(_ASSIGNMENT.findall(text)), shown(path, root), f"in {path.name}")
            judged.warnings += unheeded(given, judged, written_for)
    return judged


def only_in_shell(judged: Judged) -> list[Problem]:
    """For a stack that others publish to as well."""
    advice = (
        "is published with the DAGs, and a publication from another shell would drop it. "
        f"Put it {CONFIG_PLACE} in {SETTINGS_FILE}."
    )
    settings = (judged.given[name] for name in judged.options.as_text())
    return [given.problem(advice) for given in settings if given.file == _SHELL]


def homes_of(root: Path, layout: "Layout") -> list[Path]:
    """The DAG folder, and each folder that may be Airflow's home."""
    top = next((each for each in (root, *root.parents) if each.name == DAGS_NAME), root)
    return [root, top, top.parent, *filter(None, [layout.project])]


def files_in(folders: list[Path], *names: str) -> list[Path]:
    paths = (folder.resolve() / name for folder in folders for name in names)
    return list(dict.fromkeys(filter(os.path.isfile, paths)))


def shown(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
