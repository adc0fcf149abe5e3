"""Zipped DAGs. A module at the top of `team.zip` is the DAG file `team.zip/module.py`, as in Airflow."""

import zlib
from contextlib import suppress
from io import BytesIO
from lzma import LZMAError
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

from stillair import limits

SUFFIX = ".zip"
_UNREADABLE = (BadZipFile, EOFError, LZMAError, OSError, RuntimeError, ValueError, zlib.error)


def modules_in(archive: bytes) -> dict[str, bytes]:
    """Return the top-level modules. An archive that is damaged, locked or too large has none."""
    return modules_if_readable(archive) or {}


def modules_if_readable(archive: bytes) -> dict[str, bytes] | None:
    with suppress(*_UNREADABLE), ZipFile(BytesIO(archive)) as files:
        modules = [each for each in files.infolist() if PurePath(each.filename).parent == PurePath()]
        modules = [each for each in modules if each.filename.endswith(".py") and each.filename[0] != "."]
        if sum(each.file_size for each in modules) <= limits.BUNDLE_BYTES:
            return {each.filename: files.read(each) for each in modules}
    return None


def archive_of(file: Path) -> Path | None:
    return next((each for each in file.parents if each.suffix == SUFFIX and each.is_file()), None)


def read(file: Path) -> bytes:
    """Read a file, whether or not it is inside an archive."""
    if not (archive := archive_of(file)):
        return file.read_bytes()
    with ZipFile(archive) as files:
        return files.read(file.relative_to(archive).as_posix())
