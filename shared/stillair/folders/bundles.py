"""A bundle is a DAG folder as one zip file. The same files always give the same bytes."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from stillair.folders.settings import BESIDE_PATH, PLUGINS_NAME, PLUGINS_PATH


class BundledFile(NamedTuple):
    content: bytes
    is_executable: bool = False


def pack(files: Mapping[str, BundledFile]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o755 if file.is_executable else 0o644) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(bundle: bytes, folder: Path) -> None:
    """`folder` must be called `dags`. Its parent must be empty, and gets the files that go beside it."""
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        for entry in archive.infolist():
            Path(archive.extract(entry, folder)).chmod(entry.external_attr >> 16 & 0o755)
    for neighbour in list((folder / BESIDE_PATH).glob("*")):
        neighbour.rename(folder.parent / neighbour.name)
    if (folder / PLUGINS_PATH).is_dir():
        (folder.parent / PLUGINS_NAME).symlink_to(Path(folder.name, PLUGINS_PATH))


def files_in(bundle: bytes) -> dict[str, BundledFile]:
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return {
            entry.filename: BundledFile(archive.read(entry), bool(entry.external_attr >> 16 & 0o100))
            for entry in archive.infolist()
        }
