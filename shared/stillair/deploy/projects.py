"""`stillair init` and `update`: writing a project's files without losing what the team changed in them.

`.stillair/` remembers what was written last: each file's hash and, except for the library, its text. That
is the base from which the team's changes and Stillair's are merged.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from stillair.deploy.reading import check_files_exist, parse_settings, read_settings
from stillair.deploy.rendering import render, render_template
from stillair.deploy.settings import Settings
from stillair.deploy.stock import SETTINGS_FILE, stock_project
from stillair.errors import StillairError
from stillair.release import PACKAGE, digest_of, library_files

# Files' contents, by path from the project's folder.
Files = dict[str, bytes]

LIBRARY = "shared/stillair/"
COPIED = ("infra/build.py", "infra/Dockerfile", "shared/requirements.txt", "shared/ranges.txt")


def starter_files(folder: Path) -> Files:
    starter = Path(__file__).with_name("starter")
    name = "-".join(re.findall("[a-z][a-z0-9]*", folder.resolve().name.lower()))[:30].rstrip("-")
    name = name if name and not name.startswith(("aws", "ssm")) else "stillair"
    return {
        SETTINGS_FILE: (starter / SETTINGS_FILE).read_bytes().replace(b"NAME_OF_PROJECT", name.encode()),
        "requirements.txt": (starter / "requirements.txt").read_bytes(),
        ".gitignore": b".aws-sam/\n.venv/\n__pycache__/\n",
        ".dockerignore": b".aws-sam\n.git\n.venv\n",
        "dags/example.py": (starter / "example.py.txt").read_bytes(),
    }


def made_from_settings(settings: Settings, settings_text: str, settings_file: str = SETTINGS_FILE) -> Files:
    # `infra/build.py` works out the same digest, to refuse settings that are newer than the template.
    digest = sha256(json.dumps(tomllib.loads(settings_text)).encode()).hexdigest()[:16]
    return {
        "template.yaml": render_template(settings).encode(),
        "infra/Makefile": render("Makefile", settings=settings, file=settings_file, digest=digest).encode(),
    }


def release() -> str:
    """Tells one Stillair from another, which its version number does not when it comes from git."""
    stock = stock_project()
    found = (path for kind in ("*.py", "*.j2") for path in sorted(PACKAGE.rglob(kind)))
    sources = [path for path in found if not path.is_relative_to(PACKAGE / "project")]
    paths = *sources, stock / "template.yaml", *(stock / name for name in COPIED)
    return digest_of(paths)[:16]


def kept_files(settings: Settings, settings_text: str) -> Files:
    stock = stock_project()
    entry_points = [path.relative_to(stock).as_posix() for path in sorted(stock.glob("functions/*/app.py"))]
    return {
        **made_from_settings(settings, settings_text),
        "samconfig.toml": render("samconfig.toml", stages=settings.stages).encode(),
        **{name: (stock / name).read_bytes() for name in (*COPIED, *entry_points)},
        **{LIBRARY + path.as_posix(): (PACKAGE / path).read_bytes() for path in library_files()},
    }


HASHES = ".stillair/hashes.json"
RELEASE = ".stillair/release"
BASES = ".stillair/base/"
FILES_NAMED = 5
CONFLICT_MARK = b"<<<<<<< yours"
# git merge-file's status counts conflicts up to here, and is an error beyond.
MOST_CONFLICTS = 127


@dataclass
class Changes:
    written: list[str] = field(default_factory=list)
    # These were written with the team's edits in.
    merged: list[str] = field(default_factory=list)
    # These were written with both versions between conflict markers.
    conflicts: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    # These are the team's own, and were left as they were.
    kept: list[str] = field(default_factory=list)


def init(folder: Path, overwrites: bool) -> Changes:
    if (folder / HASHES).exists():
        raise StillairError(f"{folder} is a project already. Run `stillair update` in it.")
    starter, path = starter_files(folder), folder / SETTINGS_FILE
    own = {
        name: content for name, content in starter.items() if not (folder / name.partition("/")[0]).exists()
    }
    if SETTINGS_FILE in own:
        text = own[SETTINGS_FILE].decode()
        files = kept_files(parse_settings(text, path), text)
    else:
        files = kept_files(read_settings(path), path.read_text(encoding="utf-8-sig"))
    in_the_way = [name for name, content in files.items() if _read(folder / name) not in (None, content)]
    if in_the_way and not overwrites:
        raise StillairError(
            f"{folder} already has {', '.join(in_the_way[:FILES_NAMED])}, so nothing was written. "
            "Choose another folder, or pass --force to overwrite."
        )
    _write(folder, own | files | _record_of(files))
    return Changes(
        written=[*own, *files], kept=[name for name in starter.keys() - own if (folder / name).exists()]
    )


def update(path: Path, upgrades: bool = False) -> Changes:
    """`path` is the settings file. Nothing is written until every file has been worked out."""
    folder, settings = path.parent, read_settings(path)
    check_files_exist(settings, path)
    files, hashes = kept_files(settings, path.read_text(encoding="utf-8-sig")), _read_hashes(folder)
    if not upgrades and _read(folder / RELEASE) != release().encode():
        raise StillairError(
            "The installed Stillair is not the one that wrote this project, and may be older. Install that "
            "one or, to move the project to this one, run `stillair update --upgrade`."
        )
    changes, writes = Changes(), {}
    for name, new in files.items():
        present = _read(folder / name)
        if present and CONFLICT_MARK in present:
            raise StillairError(
                f"{name} still has a conflict. Choose between the lines marked <<<<<<< and >>>>>>>."
            )
        if present == new or (present is not None and hashes.get(name) == _hash(new)):
            continue
        if present is None or hashes.get(name) == _hash(present):
            writes[name] = new
            changes.written.append(name)
        else:
            writes[name], is_clean = _merge(name, present, _read(folder / BASES / name) or b"", new)
            (changes.merged if is_clean else changes.conflicts).append(name)
    for name in sorted(hashes.keys() - files.keys()):
        is_inside = (folder / name).resolve().is_relative_to(folder.resolve())
        if is_inside and (present := _read(folder / name)) is not None:
            (changes.removed if hashes[name] == _hash(present) else changes.kept).append(name)
    _write(folder, writes | _record_of(files))
    for name in changes.removed:
        (folder / name).unlink()
        # Python would take a package's folder that is left empty for a package still.
        with suppress(OSError):
            os.removedirs((folder / name).parent)
    return changes


def _read_hashes(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / HASHES).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise StillairError(
            f"{folder / HASHES} is missing or damaged, so your edits cannot be told from Stillair's files. "
            "Restore it from version control or, in a new project, run `stillair init`."
        ) from None


def _record_of(files: Files) -> Files:
    bases = {BASES + name: content for name, content in files.items() if not name.startswith(LIBRARY)}
    hashes = {name: _hash(content) for name, content in files.items()}
    return bases | {RELEASE: release().encode(), HASHES: json.dumps(hashes, indent=0).encode() + b"\n"}


def _merge(name: str, edited: bytes, base: bytes, new: bytes) -> tuple[bytes, bool]:
    if not shutil.which("git"):
        raise StillairError(f"You have edited {name}, and merging it needs git. Install git.")
    with tempfile.TemporaryDirectory() as scratch:
        versions = {"yours": edited, "before": base, "Stillair": new}
        _write(Path(scratch), versions)
        merged = subprocess.run(["git", "merge-file", "-p", *versions], cwd=scratch, capture_output=True)
    if not 0 <= merged.returncode <= MOST_CONFLICTS:
        raise StillairError(f"git could not merge {name}: {merged.stderr.decode(errors='replace').strip()}")
    return merged.stdout, merged.returncode == 0


def _read(path: Path) -> bytes | None:
    """What an editor or git does to line ends is no edit."""
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") if path.exists() else None


def _hash(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def _write(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
