"""`stillair init` and `update`: writing a project's files without losing what the team changed in them.

`.stillair/` remembers what was written last: each file's hash and its text. That is the base from which the
team's changes and Stillair's are merged. The library is one wheel, which is replaced and never merged.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import yaml

from stillair.deploy import repositories
from stillair.deploy.reading import check_files_exist, parse_settings, read_settings
from stillair.deploy.rendering import render, render_template
from stillair.deploy.settings import Settings
from stillair.deploy.stock import SETTINGS_FILE, stock_project
from stillair.deploy.wheels import INSTALL, PIN, Files, Wheel, files_under, installed_wheel, path_of
from stillair.errors import StillairError

TEMPLATE = "template.yaml"
# A project from before the wheel has a copy of the library's files here.
COPIED_LIBRARY = "shared/stillair/"
COPIED = ("infra/build.py", "infra/Dockerfile", "shared/requirements.txt", "shared/ranges.txt")


def starter_files(folder: Path) -> Files:
    starter = Path(__file__).with_name("starter")
    name = "-".join(re.findall("[a-z][a-z0-9]*", folder.resolve().name.lower()))[:30].rstrip("-")
    name = name if name and not name.startswith(("aws", "ssm")) else "stillair"
    return {
        SETTINGS_FILE: (starter / SETTINGS_FILE).read_bytes().replace(b"NAME_OF_PROJECT", name.encode()),
        "requirements.txt": (starter / "requirements.txt").read_bytes(),
        ".gitignore": b".aws-sam/\n.venv/\n__pycache__/\nstillair-verify.md\n",
        ".dockerignore": b".aws-sam\n.git\n.venv\n**/.stillair-dev\n",
        "dags/example.py": (starter / "example.py.txt").read_bytes(),
    }


def made_from_settings(settings: Settings, settings_text: str, settings_file: str = SETTINGS_FILE) -> Files:
    # `infra/build.py` works out the same digest, to refuse settings that are newer than the template.
    digest = sha256(json.dumps(tomllib.loads(settings_text)).encode()).hexdigest()[:16]
    return {
        TEMPLATE: render_template(settings).encode(),
        "infra/Makefile": render("Makefile", settings=settings, file=settings_file, digest=digest).encode(),
    }


def kept_files(settings: Settings, settings_text: str) -> Files:
    stock = stock_project()
    entry_points = [path.relative_to(stock).as_posix() for path in sorted(stock.glob("functions/*/app.py"))]
    return {
        **made_from_settings(settings, settings_text),
        "samconfig.toml": render("samconfig.toml", stages=settings.stages).encode(),
        **{name: _read(stock / name) or b"" for name in (*COPIED, *entry_points)},
    }


HASHES = ".stillair/hashes.json"
RELEASE = ".stillair/release"
BASES = ".stillair/base/"
FILES_NAMED = 5
CONFLICT_MARK = b"<<<<<<< yours"
SETTLE = "Edit the lines from <<<<<<< to >>>>>>>, to keep what you need of yours and of Stillair's"
# git merge-file's status counts conflicts up to here, and is an error beyond.
MOST_CONFLICTS = 127
# The template's line that `infra/build.py` compares with the wheel. It is kept out of merges.
STAMP = re.compile(rb"(?m)^# Written by Stillair (\S+)\n")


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

    @property
    def edits_to_library(self) -> list[str]:
        return [name for name in self.kept if name.startswith(COPIED_LIBRARY)]


def init(folder: Path, overwrites: bool) -> Changes:
    if (folder / HASHES).exists():
        raise StillairError(f"{folder} is a project already. Run `stillair update` in it.")
    starter, path, wheel = starter_files(folder), folder / SETTINGS_FILE, installed_wheel()
    own = {
        name: content for name, content in starter.items() if not (folder / name.partition("/")[0]).exists()
    }
    kept = [name for name in starter if name not in own and (folder / name).exists()]
    if SETTINGS_FILE in own:
        text = own[SETTINGS_FILE].decode()
        settings = parse_settings(text, path)
    else:
        settings, text = read_settings(path), path.read_text(encoding="utf-8-sig")
    files = kept_files(settings, text)
    writes = files | {TEMPLATE: _stamped(files[TEMPLATE], wheel), PIN: wheel.pin()}
    in_the_way = [name for name, content in writes.items() if _read(folder / name) not in (None, content)]
    if in_the_way and not overwrites:
        raise StillairError(
            f"{folder} already has {', '.join(in_the_way[:FILES_NAMED])}, so nothing was written. "
            "Choose another folder, or pass --force to overwrite."
        )
    writes = own | writes | _library(folder, wheel) | _workflow(folder, settings, kept)
    _write(folder, writes | _record_of(files, wheel))
    return Changes(written=list(writes), kept=kept)


def update(path: Path, upgrades: bool = False, adds_workflow: bool = False, is_dry: bool = False) -> Changes:
    """`path` is the settings file. Nothing is written until every file has been worked out."""
    folder, wheel = path.parent, installed_wheel()
    hashes = _read_hashes(folder)
    # This comes first, since the settings may be ones that only the project's own Stillair knows.
    _check_release(folder, wheel, upgrades)
    settings = read_settings(path)
    check_files_exist(settings, path)
    files, changes = kept_files(settings, path.read_text(encoding="utf-8-sig")), Changes()
    writes = _merged(folder, files, hashes, changes)
    template = _stamped(writes.get(TEMPLATE) or _read(folder / TEMPLATE) or b"", wheel)
    added = {TEMPLATE: template} if _stamp_of(folder) != wheel.version or TEMPLATE in writes else {}
    added |= _library(folder, wheel) | (_workflow(folder, settings, changes.kept) if adds_workflow else {})
    changes.written += [name for name in added if name not in writes]
    dropped = sorted(name for name in hashes.keys() - files.keys() if _is_inside(folder, name))
    _sort_leftovers(folder, wheel, {name: hashes[name] for name in dropped}, changes)
    if not is_dry:
        _write(folder, writes | added)
        _remove(folder, [*changes.removed, *(BASES + name for name in dropped)])
        # The record is last, so that an update that was cut short can be run again.
        record = _record_of(files, wheel)
        _write(folder, {name: each for name, each in record.items() if _read(folder / name) != each})
    return changes


def needed_files(folder: Path) -> list[str]:
    kept = list(_read_hashes(folder))
    return [SETTINGS_FILE, PIN, *_wheels_in(folder), *kept, HASHES, RELEASE, *(BASES + name for name in kept)]


def has_unwatched_layer(folder: Path) -> bool:
    """A project with a copy of the library had this line, which a settled conflict may have kept."""
    return bool(re.search(rb"(?m)^ +ContentUri: infra/?$", _read(folder / TEMPLATE) or b""))


def repeated_in_template(folder: Path) -> list[str]:
    """Two additions of one name merge cleanly, and SAM would then drop the first with no word."""
    try:
        document = yaml.compose(
            _read(folder / TEMPLATE) or b"", getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        )
    except yaml.YAMLError:  # SAM says what is wrong with it.
        return []

    def entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
        return node.value if isinstance(node, yaml.MappingNode) else []

    names = Counter(f"{section.value}" for section, _ in entries(document))
    names.update(
        f"{section.value}.{key.value}" for section, of in entries(document) for key, _ in entries(of)
    )
    return [name for name, count in names.items() if count > 1]


def _check_release(folder: Path, wheel: Wheel, upgrades: bool) -> None:
    recorded = (_read(folder / RELEASE) or b"").decode(errors="replace").strip()
    if not upgrades and recorded != wheel.version:
        how = f" with `{INSTALL}`" if (folder / PIN).exists() else ""
        raise StillairError(
            f"The installed Stillair ({wheel.version}) is not the one that wrote this project, and may be "
            f"older. Install that one{how} or, to move the project to this one, run "
            "`stillair update --upgrade`."
        )
    if (stamp := _stamp_of(folder)) not in (None, recorded, wheel.version):
        raise StillairError(
            f"{TEMPLATE} was written by Stillair {stamp}, and the rest of the project by {recorded}. "
            f"Take {TEMPLATE} and .stillair/ from the same commit, or move {TEMPLATE} away to get a new one."
        )


def _merged(folder: Path, files: Files, hashes: dict[str, str], changes: Changes) -> Files:
    writes = {}
    for name, new in files.items():
        present = _read(folder / name)
        present = present and STAMP.sub(b"", present)
        if present and CONFLICT_MARK in present:
            raise StillairError(f"{name} still has a conflict. {SETTLE}.")
        if present == new or (present is not None and hashes.get(name) == _hash(new)):
            continue
        if present is None or hashes.get(name) == _hash(present):
            writes[name] = new
            changes.written.append(name)
        else:
            writes[name], is_clean = _merge(name, present, _read(folder / BASES / name) or b"", new)
            (changes.merged if is_clean else changes.conflicts).append(name)
    return writes


def _stamped(template: bytes, wheel: Wheel) -> bytes:
    return f"# Written by Stillair {wheel.version}\n".encode() + STAMP.sub(b"", template)


def _stamp_of(folder: Path) -> str | None:
    found = STAMP.search(_read(folder / TEMPLATE) or b"")
    return found[1].decode(errors="replace") if found else None


def _library(folder: Path, wheel: Wheel) -> Files:
    """The pin says where the wheel came from, which a Stillair installed from that wheel does not know."""
    is_pinned = f"./{wheel.path}".encode() in (_read(folder / PIN) or b"").splitlines()
    pin = {} if is_pinned else {PIN: wheel.pin()}
    packed = {} if wheel.is_at(folder / wheel.path) else {wheel.path: wheel.pack()}
    return pin | packed | repositories.wheel_rules(folder)


def _workflow(folder: Path, settings: Settings, kept: list[str]) -> Files:
    if own := repositories.own_workflow(folder):
        kept.append(Path(os.path.relpath(own, folder.resolve())).as_posix())
        return {}
    return repositories.workflow(folder, settings)


def _sort_leftovers(folder: Path, wheel: Wheel, dropped: dict[str, str], changes: Changes) -> None:
    """A file that Stillair writes no longer is removed only if it is as Stillair wrote it."""
    in_library = (each.relative_to(folder).as_posix() for each in files_under(folder / COPIED_LIBRARY))
    for name in sorted({*dropped, *in_library}):
        if (present := _read(folder / name)) is not None:
            (changes.removed if dropped.get(name) == _hash(present) else changes.kept).append(name)
    changes.removed += [name for name in _wheels_in(folder) if name != wheel.path]


def _wheels_in(folder: Path) -> list[str]:
    found = folder.glob(path_of("*+" + "[0-9a-f]" * 16))
    return sorted(each.relative_to(folder).as_posix() for each in found)


def _is_inside(folder: Path, name: str) -> bool:
    return (folder / name).resolve().is_relative_to(folder.resolve()) and ".." not in Path(name).parts


def _remove(folder: Path, names: list[str]) -> None:
    for path in (folder / name for name in names if _is_inside(folder, name)):
        path.unlink(missing_ok=True)
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
        # Python would take a package's folder that is left empty for a package still.
        with suppress(OSError):
            os.removedirs(path.parent)


def _read_hashes(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / HASHES).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise StillairError(
            f"{folder / HASHES} is missing or damaged, so your edits cannot be told from Stillair's files. "
            "Restore it from version control or, in a new project, run `stillair init`."
        ) from None


def _record_of(files: Files, wheel: Wheel) -> Files:
    bases = {BASES + name: content for name, content in files.items()}
    hashes = {name: _hash(content) for name, content in files.items()}
    return bases | {HASHES: json.dumps(hashes, indent=0).encode() + b"\n", RELEASE: wheel.version.encode()}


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
