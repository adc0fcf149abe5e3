"""The wheel that pins a project's Stillair, packed from the files that are running.

What Stillair was installed from may be gone, need credentials, or be a checkout with edits. The installed
files are always at hand, and the same files give the same wheel however they were installed.
"""

import io
import json
import os
import re
import tomllib
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from hashlib import sha256
from importlib.metadata import distributions
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from stillair.deploy.stock import stock_project
from stillair.release import PACKAGE

# Files' contents, by path.
Files = dict[str, bytes]

PIN = "shared/stillair.txt"
INSTALL = f"pip install -r {PIN}"
CARRIED = "stillair/project/"
# What Python, editors and git leave in a checkout.
LITTER = (".*", "__pycache__", "*.pyc", "*~", "#*#", "*.orig", "*.rej")


@dataclass(frozen=True)
class Wheel:
    """`package` has the files under `stillair/`."""

    package: Files

    @cached_property
    def version(self) -> str:
        """The number alone does not tell one commit from another. `infra/build.py` checks this digest."""
        hashes = {name: sha256(content).hexdigest() for name, content in self.package.items()}
        digest = sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]
        return f"{self._project['version']}+{digest}"

    @property
    def path(self) -> str:
        return path_of(self.version)

    def pack(self) -> bytes:
        archive = io.BytesIO()
        with ZipFile(archive, "w") as wheel:
            for name, content in self._members.items():
                entry = ZipInfo(name)
                entry.create_system, entry.external_attr = 3, 0o100644 << 16
                wheel.writestr(entry, content, ZIP_DEFLATED)
        return archive.getvalue()

    def is_at(self, path: Path) -> bool:
        """The files are compared, since another zlib packs them into other bytes."""
        try:
            with ZipFile(path) as wheel:
                return {name: wheel.read(name) for name in wheel.namelist()} == self._members
        except Exception:  # A damaged archive can raise nearly anything.
            return False

    def pin(self) -> bytes:
        lines = [
            f"# This project's Stillair. In the project's folder, install it with: {INSTALL}",
            *(f"# It was installed from {each}" for each in _git_origins()),
            f"./{self.path}",
            "--constraint requirements.txt",
        ]
        return _text(lines)

    @cached_property
    def _project(self) -> dict[str, Any]:
        return dict(tomllib.loads(self.package[CARRIED + "pyproject.toml"].decode())["project"])

    @cached_property
    def _members(self) -> Files:
        # This loads the SDK, which only packing or comparing a wheel should wait for.
        from stillair.compat.stubs import stub_files

        project, about = self._project, f"stillair-{self.version}.dist-info/"
        metadata = [
            "Metadata-Version: 2.1",
            "Name: stillair",
            f"Version: {self.version}",
            f"Summary: {project['description']}",
            f"Requires-Python: {project['requires-python']}",
            *(f"Requires-Dist: {each}" for each in project["dependencies"]),
        ]
        groups = {"console_scripts": project["scripts"], **project["entry-points"]}
        entry_points = (
            line
            for group, entries in groups.items()
            for line in (f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()))
        )
        kind = ["Wheel-Version: 1.0", "Generator: stillair", "Root-Is-Purelib: true", "Tag: py3-none-any"]
        members = dict(sorted((self.package | stub_files()).items())) | {
            about + "METADATA": _text(metadata),
            about + "WHEEL": _text(kind),
            about + "entry_points.txt": _text(list(entry_points)),
        }
        record = [
            f"{name},sha256={urlsafe_b64encode(sha256(content).digest()).decode().rstrip('=')},{len(content)}"
            for name, content in members.items()
        ]
        return members | {about + "RECORD": _text([*record, f"{about}RECORD,,"])}


def installed_wheel() -> Wheel:
    build = tomllib.loads((stock_project() / "pyproject.toml").read_text(encoding="utf-8"))
    layout = build["tool"]["hatch"]["build"]["targets"]["wheel"]
    # In a checkout, the files that a wheel carries are not yet inside the package.
    places = {"stillair": PACKAGE} | {
        target: stock_project() / source for source, target in layout["force-include"].items()
    }
    package = {}
    for target, place in places.items():
        for file in files_under(place, *layout["exclude"]) if place.is_dir() else [place]:
            content = file.read_bytes()
            # git may have checked text out with Windows' line ends.
            content = content if b"\0" in content else content.replace(b"\r\n", b"\n")
            package[(target / file.relative_to(place)).as_posix()] = content
    return Wheel(package)


def path_of(version: str) -> str:
    return f"shared/stillair-{version}-py3-none-any.whl"


def files_under(folder: Path, *left_out: str) -> Iterator[Path]:
    is_unwanted = re.compile("|".join(map(translate, (*LITTER, *left_out)))).match
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(filterfalse(is_unwanted, folders))
        yield from (Path(parent, name) for name in sorted(filterfalse(is_unwanted, names)))


def _git_origins() -> Iterator[str]:
    """The repository and commit that pip recorded, if it did, for whoever reviews the project."""
    for each in distributions(name="stillair", path=[str(PACKAGE.parent)]):
        origin = json.loads(each.read_text("direct_url.json") or "{}")
        if commit := origin.get("vcs_info", {}).get("commit_id"):
            url = urlsplit(origin["url"])
            # A user's name, a password and a query can each hold a token.
            yield f"git+{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}@{commit}"


def _text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
