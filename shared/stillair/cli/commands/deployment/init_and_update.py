"""`stillair init` and `stillair update`."""

from collections.abc import Iterator
from pathlib import Path

import click

from stillair.cli.render.terminal import badge, print_problems, say
from stillair.cli.results import json_option, print_result, wants_json
from stillair.deploy import projects
from stillair.deploy.projects import COPIED_LIBRARY
from stillair.deploy.reading import read_settings, samconfig_disagreements
from stillair.deploy.repositories import warnings_about
from stillair.deploy.stock import SETTINGS_FILE, find_settings
from stillair.errors import NotFoundError


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--force", is_flag=True, help="Overwrite a template or other file of Stillair's that is in the way."
)
@json_option
def init(folder: Path, force: bool) -> None:
    """Write a project that SAM can build and deploy. DAGs, requirements and settings that are there stay."""
    changes = projects.init(folder, force)
    print_result(changes, _print)
    print_problems([], warnings_about(folder, changes.written, projects.needed_files(folder)))
    if not wants_json():
        steps = (
            "stillair preflight, sam build, sam deploy --guided, stillair verify, stillair dags publish dags"
        )
        where = "this folder" if folder == Path() else folder
        say(f"Next, in {where}, run the DAGs on this machine: stillair dev dags")
        say(f"To deploy them: {steps}")


@click.command()
@click.option("--upgrade", is_flag=True, help="Also move the project to the Stillair that is installed.")
@click.option("--workflow", is_flag=True, help="Also add the GitHub workflow, if the project has none.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if anything would change.")
@json_option
def update(upgrade: bool, workflow: bool, check: bool) -> None:
    """Bring the project up to date with its settings, keeping your edits.

    Exits with 1 if an edit conflicts with a change, or is in a copy of the library that is no longer built.
    """
    path = find_settings(Path.cwd())
    if path is None:
        raise NotFoundError(
            f"There is no {SETTINGS_FILE} here or above. Make a project with `stillair init DIR`."
        )
    changes = projects.update(path, upgrade, adds_workflow=workflow, is_dry=check)
    print_result(changes, _print)
    has_changed = any((changes.written, changes.merged, changes.conflicts, changes.removed))
    if check and has_changed:
        say("Nothing was written. Run `stillair update` to make these changes, and commit them.", stderr=True)
        raise SystemExit(1)
    print_problems([], warnings_about(path.parent, changes.written, projects.needed_files(path.parent)))
    if problems := list(_left_to_settle(path.parent, changes)):
        print_problems(problems)
        raise SystemExit(1)
    print_problems([], samconfig_disagreements(path.parent, read_settings(path).stages))
    if not wants_json():
        say("Now run sam build and sam deploy." if has_changed else "The project is up to date.")


def _left_to_settle(folder: Path, changes: projects.Changes) -> Iterator[str]:
    if changes.conflicts:
        yield f"{projects.SETTLE}, in each conflict. Then run `stillair update` again, to check the result."
    elif projects.has_unwatched_layer(folder):
        yield (
            "template.yaml has a layer with `ContentUri: infra/`, which `sam build --cached` would keep "
            "after Stillair or the requirements change. Make that `ContentUri: .`."
        )
    for name in projects.repeated_in_template(folder):
        yield f"template.yaml has {name} twice, and SAM would drop one. Rename or remove your own."
    if changes.edits_to_library:
        yield (
            f"You had edited or added the files that were kept in {COPIED_LIBRARY}. The library now comes "
            "from its wheel, which lacks your changes. If you still need them, make them in a clone of "
            "Stillair, install that, and run `stillair update --upgrade` again. Either way, move "
            f"{COPIED_LIBRARY} out of the project before you build."
        )


def _print(changes: projects.Changes) -> None:
    """The hundreds of files of a copied library have one line."""
    copied = [name for name in changes.removed if name.startswith(COPIED_LIBRARY)]
    for what, names in vars(changes).items():
        for name in (each for each in names if each not in copied):
            say(badge(what.removesuffix("s")), name)
        if copied and what == "removed":
            say(badge(what), f"{len(copied)} files of {COPIED_LIBRARY}, which you had not edited")
