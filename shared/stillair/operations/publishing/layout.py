"""What goes with a DAG folder from around it: plugins, Airflow options and `airflow_local_settings`."""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from stillair.errors import NotFoundError, StillairError
from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.folders.options import (
    CONFIG_PLACE,
    SETTINGS_FILE,
    VARIABLES_PLACE,
    Judged,
    in_sections,
    in_variables,
    judge,
    unread_options,
)
from stillair.folders.reports import Problem
from stillair.folders.settings import (
    BESIDE_PATH,
    CONFIG_NAME,
    DAGS_NAME,
    LOCAL_SETTINGS_FILES,
    OUR_FOLDER,
    PLUGINS_NAME,
    PLUGINS_PATH,
    SETTINGS_PATH,
    FolderSettings,
)

_SHELL = "the shell"
# These files start Airflow in a container. They only give warnings, as they may be a developer's own.
_STARTERS = (".env", "Dockerfile", "docker-compose.yaml", "docker-compose.yml", "compose.yaml")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# A line may have several assignments. A value that holds a $ is not known here.
_ASSIGNMENT = re.compile(
    r"""\b(AIRFLOW__\w+)(?:["']?[ \t]*[=:]|[ \t])[ \t]*["']?([^\s"'$\\]*)(?![^\s"'\\])"""
)


@dataclass(frozen=True)
class Layout:
    """How a DAG folder is read, and what goes with it from elsewhere."""

    settings: FolderSettings = field(default_factory=FolderSettings)
    # None means the folder `plugins` beside the DAG folder, if there is one.
    plugins: Path | None = None
    beside: tuple[Path, ...] = ()
    # The environment variables that the workers will have, for files that read them as they load.
    environment: dict[str, str] = field(default_factory=dict)
    # The folder of `stillair.toml`.
    project: Path | None = None

    def companions(self, root: Path) -> dict[str, Path]:
        """The files and folders that go with this DAG folder, by their path in the bundle."""
        plugins = self.plugins or root.parent / PLUGINS_NAME
        if self.plugins and not plugins.is_dir():
            raise NotFoundError(f"There is no folder {plugins}. Make it, or correct `plugins` under [dags].")
        found = {PLUGINS_PATH: plugins} if plugins.is_dir() and plugins.resolve() != root else {}
        taken = {DAGS_NAME: root, PLUGINS_NAME: plugins}
        for path in (Path(os.path.abspath(each)) for each in self.beside):
            if not path.exists():
                raise NotFoundError(f"There is no {path}. Make it, or correct `beside` under [dags].")
            if (other := taken.setdefault(path.name, path)).resolve() != path.resolve():
                raise StillairError(f"{path} and {other} would both be called {path.name!r}. Rename one.")
            if path.name not in (DAGS_NAME, PLUGINS_NAME):
                found[f"{BESIDE_PATH}/{path.name}"] = path
        return found


def find_options(root: Path, layout: Layout) -> Judged:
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
            # The error's own message would quote the line, which may hold a password.
            message = f"The file's options cannot be read ({type(error).__name__}). Mend it, or remove it."
            judged.errors.append(Problem(file=file, message=message))
        else:
            judged.errors += unread_options(in_sections(parser, file, f"in {path.name}"), judged, written_for)
    for path in files_in(homes, *_STARTERS):
        with suppress(OSError):
            text = _COMMENT.sub("", path.read_text(encoding="utf-8-sig", errors="replace"))
            given = in_variables(dict(_ASSIGNMENT.findall(text)), shown(path, root), f"in {path.name}")
            judged.warnings += unread_options(given, judged, written_for)
    return judged


def only_in_shell(judged: Judged) -> list[Problem]:
    """Warn of options that only this shell sets, for a stack that others publish to as well."""
    advice = (
        "is published with the DAGs, and a publication from another shell would drop it. "
        f"Put it {CONFIG_PLACE} in {SETTINGS_FILE}."
    )
    settings = (judged.given[name] for name in judged.options.as_text())
    return [given.problem(advice) for given in settings if given.file == _SHELL]


def homes_of(root: Path, layout: Layout) -> list[Path]:
    """The DAG folder, and each folder that may be Airflow's home."""
    top = next((each for each in (root, *root.parents) if each.name == DAGS_NAME), root)
    return [root, top, top.parent, *filter(None, [layout.project])]


def files_in(folders: list[Path], *names: str) -> list[Path]:
    paths = (folder.resolve() / name for folder in folders for name in names)
    return list(dict.fromkeys(filter(os.path.isfile, paths)))


def shown(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def find_local_settings(root: Path, layout: Layout) -> list[Path]:
    """List the files in the order of Airflow's import path. The first is the one that counts."""
    homes = homes_of(root, layout)
    plugins = layout.plugins or root.parent / PLUGINS_NAME
    beside = [each if each.is_dir() else each.parent for each in layout.beside]
    places = [root, *(home / CONFIG_NAME for home in homes), plugins, *homes, *beside]
    return files_in(places, *LOCAL_SETTINGS_FILES)


def top_of(settings: Path) -> Path:
    """The module's file or, if it is a package, its folder."""
    return settings.parent if settings.name == "__init__.py" else settings


def zipped_local_settings(root: Path, layout: Layout) -> Iterator[Path]:
    """MWAA takes its plugins as one archive."""
    for path in files_in(homes_of(root, layout), f"{PLUGINS_NAME}.zip"):
        with suppress(OSError, BadZipFile), ZipFile(path) as archive:
            yield from (path / name for name in LOCAL_SETTINGS_FILES if name in archive.namelist())


def shared_bundle(
    files: Mapping[str, BundledFile], policies: Mapping[str, BundledFile] | None, ignored: list[str]
) -> bytes | None:
    """If a folder has policies or listeners, bundle them and its plugins for documents sent to the API."""
    plugins = (file.content for name, file in files.items() if name.startswith(f"{PLUGINS_PATH}/"))
    if policies is None and not any(b"AirflowPlugin" in each and b"listeners" in each for each in plugins):
        return None
    ours = f"{OUR_FOLDER}/"
    settings = FolderSettings(
        takes_stacks_options=True, ignored=[name for name in ignored if name.startswith(ours)]
    )
    shared = {name: file for name, file in files.items() if name.startswith(ours)} | dict(policies or {})
    return bundles.pack(shared | {SETTINGS_PATH: BundledFile(settings.to_json().encode())})
