"""Keeping a state's secrets out of images. Unlike git, Docker reads no ignore file in a subfolder."""

from collections.abc import Iterator
from pathlib import Path

from stillair.local.state.folders import NAME

RULE = f"**/{NAME}"
DOCKERS = ".dockerignore"
_BUILDS = ("Dockerfile*", "*.Dockerfile", "Containerfile*", "*compose*.y*ml")
# Podman's file, and a Dockerfile's own, are read in place of the folder's.
_OTHERS = (".containerignore", f"?*{DOCKERS}")


def keep_out_of_images(state: Path) -> list[str]:
    """Add the rule wherever a build could take the state in, and say what was done."""
    top, told = next((each.parent for each in state.parents if each.name == NAME), None), []
    for file in _ignore_files(top) if top else ():
        try:
            rules = file.read_bytes() if file.exists() else b""
            if RULE.encode() not in (line.strip().rstrip(b"/") for line in rules.splitlines()):
                with file.open("a") as adding:
                    adding.write("\n" * (rules[-1:] not in b"\n") + f"{RULE}\n")
                told.append(f"Added {RULE} to {file}, so that no image takes in the saved secrets.")
        except OSError as error:
            told.append(
                f"An image could take in the saved secrets, as {file} cannot be changed ({error.strerror}). "
                f"Add the line {RULE} to it."
            )
    return told


def _ignore_files(top: Path) -> Iterator[Path]:
    """A build's context may be any folder up to the repository's top or, without one, the folder above."""
    above = [each for each in (top, *top.parents) if not Path.home().is_relative_to(each)]
    root = next((each for each in above if (each / ".git").exists()), None)
    for folder in above[: above.index(root) + 1 if root else 2]:
        # A project, like many repositories, is built from its top with a Dockerfile one level down.
        levels = ("", "*/") if folder in (top, root) else ("",)
        marks = [DOCKERS, *(level + build for level in levels for build in _BUILDS)]
        if any(any(folder.glob(mark)) for mark in marks):
            yield folder / DOCKERS
        yield from (file for level in levels for other in _OTHERS for file in folder.glob(level + other))
