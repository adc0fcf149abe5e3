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
    return Packer().pack(files)


class Packer:
    """Packs a folder again and again, and compresses only the files that have changed since the last time."""

    def __init__(self) -> None:
        # By name: the file, its entry in the directory, and the bytes that it took in the archive.
        self._packed: dict[str, tuple[BundledFile, zipfile.ZipInfo, memoryview]] = {}

    def pack(self, files: Mapping[str, BundledFile]) -> bytes:
        buffer, spans = io.BytesIO(), []
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, file in sorted(files.items()):
                start = buffer.tell()
                if name in self._packed and self._packed[name][0] == file:
                    _, entry, packed = self._packed[name]
                    # `zipfile` has no call that takes an entry which is compressed already.
                    entry.header_offset, archive.start_dir = start, start + buffer.write(packed)
                    archive.filelist.append(entry)
                else:
                    entry = zipfile.ZipInfo(name)
                    entry.external_attr = (0o755 if file.is_executable else 0o644) << 16
                    archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)
                spans.append((name, entry, slice(start, buffer.tell())))
        view = memoryview(bundle := buffer.getvalue())
        self._packed = {name: (files[name], entry, view[span]) for name, entry, span in spans}
        return bundle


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
