"""Finding a team's `airflow_local_settings`, and what documents that are sent to the API share of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.folders.settings import (
    CONFIG_NAME,
    LOCAL_SETTINGS_FILES,
    OUR_FOLDER,
    PLUGINS_NAME,
    PLUGINS_PATH,
    SETTINGS_PATH,
    FolderSettings,
)
from stillair.operations.publishing.option_sources import files_in, homes_of

if TYPE_CHECKING:
    from stillair.operations.publishing.folders import Layout


def find_local_settings(root: Path, layout: "Layout") -> list[Path]:
    """In the order of Airflow's import path. The first is the one that counts."""
    homes = homes_of(root, layout)
    plugins = layout.plugins or root.parent / PLUGINS_NAME
    beside = [each if each.is_dir() else each.parent for each in layout.beside]
    places = [root, *(home / CONFIG_NAME for home in homes), plugins, *homes, *beside]
    return files_in(places, *LOCAL_SETTINGS_FILES)


def top_of(settings: Path) -> Path:
    """Its file or, if it is a package, its folder."""
    return settings.parent if settings.name == "__init__.py" else settings


def zipped_local_settings(root: Path, layout: "Layout") -> Iterator[Path]:
    """MWAA takes its plugins as one archive."""
    for path in files_in(homes_of(root, layout), f"{PLUGINS_NAME}.zip"):
        with suppress(OSError, BadZipFile), ZipFile(path) as archive:
            yield from (path / name for name in LOCAL_SETTINGS_FILES if name in archive.namelist())


def shared_bundle(
    files: Mapping[str, BundledFile], policies: Mapping[str, BundledFile] | None, ignored: list[str]
) -> bytes | None:
    """A folder's plugins and policies without its DAGs, if it has policies or listeners."""
    plugins = (file.content for name, file in files.items() if name.startswith(f"{PLUGINS_PATH}/"))
    if policies is None and not any(b"AirflowPlugin" in each and b"listeners" in each for each in plugins):
        return None
    ours = f"{OUR_FOLDER}/"
    settings = FolderSettings(
        takes_stacks_options=True, ignored=[name for name in ignored if name.startswith(ours)]
    )
    shared = {name: file for name, file in files.items() if name.startswith(ours)} | dict(policies or {})
    return bundles.pack(shared | {SETTINGS_PATH: BundledFile(settings.to_json().encode())})
