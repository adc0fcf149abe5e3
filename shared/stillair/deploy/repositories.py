"""A project in its git repository: its CI workflow, and files that git would leave out or change."""

import json
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from stillair.deploy.reading import BUILT
from stillair.deploy.settings import Settings
from stillair.deploy.wheels import Files

WORKFLOW = ".github/workflows/stillair.yml"
PUBLISHES = re.compile(rb"\bstillair\b.*\bdags\s+publish\b")
# A folder's own rules come before the repository's, which may ignore wheels, or take them for text or LFS.
WHEEL_RULES = {
    "shared/.gitignore": b"!/stillair-*.whl\n",
    "shared/.gitattributes": b"/stillair-*.whl binary !filter\n",
}


def top_of(folder: Path) -> Path:
    """The repository that holds the project. A project that is in none is taken to become one."""
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def own_workflow(folder: Path) -> Path | None:
    """A workflow that has our name, or that publishes DAGs already."""
    places = dict.fromkeys((folder.resolve(), top_of(folder)))
    found = (each for place in places for each in sorted(place.glob(".github/workflows/*.y*ml")))
    is_like_ours = (
        each
        for each in found
        if each.is_file() and (each.match(WORKFLOW) or PUBLISHES.search(each.read_bytes()))
    )
    return next(is_like_ours, None)


def workflow(folder: Path, settings: Settings) -> Files:
    """It publishes to `prod` or, where there is none, to the last environment."""
    environment = "prod" if "prod" in settings.stages else list(settings.stages)[-1]
    within = folder.resolve().relative_to(top_of(folder)).as_posix()
    text = (Path(__file__).with_name("starter") / "workflow.yml").read_text(encoding="utf-8")
    text = text.replace("NAME_OF_ENVIRONMENT", json.dumps(environment))
    return {WORKFLOW: text.replace("FOLDER_OF_PROJECT", json.dumps(within, ensure_ascii=False)).encode()}


def wheel_rules(folder: Path) -> Files:
    return {name: rule for name, rule in WHEEL_RULES.items() if not (folder / name).exists()}


def warnings_about(folder: Path, written: Collection[str], needed: Iterable[str]) -> Iterator[str]:
    """`needed` names the files that a fresh clone must have."""
    if WORKFLOW in written and (top := top_of(folder)) != folder.resolve():
        yield f"GitHub looks for workflows at the repository's top. Move {WORKFLOW} to {top / WORKFLOW}."
    names = list(dict.fromkeys([*needed, *written]))
    if (found := _ask_git(folder, "check-ignore", "--", BUILT, *names)) is None:
        return
    if ignored := [name for name in found if name != BUILT]:
        yield (
            f"git ignores {', '.join(ignored[:3])}{' and more' * (len(ignored) > 3)}, which a fresh "
            "clone needs. Change the rule that `git check-ignore --verbose FILE` names."
        )
    if BUILT not in found:
        yield "git does not ignore .aws-sam/, so a clone could deploy an old build. Add it to .gitignore."
    wheels = [name for name in names if name.endswith(".whl")]
    attributes = _ask_git(folder, "check-attr", "text", "eol", "--", *wheels) or []
    said = " ".join(attributes)
    if "text: set" in said or ("text: unspecified" in said and "eol: unspecified" not in said):
        yield (
            f"git takes {wheels[0]} for text, and would damage it. "
            "Add the line `stillair-*.whl binary` to shared/.gitattributes."
        )


def _ask_git(folder: Path, *words: str) -> list[str] | None:
    """None where there is no git, or no repository."""
    if not shutil.which("git"):
        return None
    asked = subprocess.run(["git", *words], cwd=folder, capture_output=True)
    return asked.stdout.decode(errors="replace").splitlines() if asked.returncode in (0, 1) else None
