"""`stillair install`."""

import site
import sys
from importlib.metadata import distributions, requires
from pathlib import Path

import click

from stillair.deploy.stock import find_settings, stock_project, version_number
from stillair.errors import NotFoundError
from stillair.installing.files import canonical, pins_in, read
from stillair.release import PACKAGE


@click.command()
@click.argument("requirements", type=click.Path(dir_okay=False, path_type=Path), required=False)
def install(requirements: Path | None) -> None:
    """Install a requirements file beside Stillair: Airflow's providers, but not Airflow.

    The default is the files of the project's queues or, outside a project, requirements.txt.
    """
    if requirements and not requirements.exists():
        raise NotFoundError(
            f"There is no file {requirements}. If that is a package, add it to requirements.txt, which the "
            "workers are built from too, and run `stillair install` alone."
        )
    from stillair.installing import request, resolving, typed

    tested = pins_in(read(stock_project() / "shared/requirements.txt"))
    is_users = PACKAGE.is_relative_to(site.getusersitepackages())
    for file in [requirements] if requirements else _of_the_project():
        installed = [each for each in distributions() if each.name]
        target = resolving.Target(
            uv=[sys.executable, "-m", "uv"],
            needs=requires("stillair") or [],
            versions={
                canonical(each.name): each.version for each in installed if canonical(each.name) in tested
            },
            install_options=["--compile-bytecode", *["--prefix", site.getuserbase()] * is_users],
            installed=installed,
            version=version_number(),
        )
        click.echo(f"Installing {file}.", err=True)
        resolving.install(request.Request(file), target)
    typed.mark_providers(sys.path)


def _of_the_project() -> list[Path]:
    files = [Path("requirements.txt")]
    if path := find_settings(Path.cwd()):
        from stillair.deploy.reading import read_settings

        named = dict.fromkeys(queue.requirements for queue in read_settings(path).queues.values())
        files = [path.parent / name for name in named if name] or [path.parent / files[0]]
    for file in files:
        if not file.is_file():
            raise NotFoundError(f"There is no {file}. Give a file: stillair install REQUIREMENTS")
    return files
