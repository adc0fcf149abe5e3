"""`stillair python`."""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import click

from stillair.errors import NotFoundError
from stillair.local.testing.imports import dag_folder_of, stand_in_for_airflow
from stillair.local.testing.places import dag_folder_for_tests


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="FILE is a module's name, as in: -m unittest")
@click.argument("file", type=click.UNPROCESSED)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def python(is_module: bool, file: str, arguments: tuple[str, ...]) -> None:
    """Run a file as a script that can import `airflow`, such as a DAG file that calls dag.test()."""
    sys.argv, path = [file, *arguments], Path(file).resolve()
    if is_module:
        sys.path.insert(0, str(Path.cwd()))
        stand_in_for_airflow(dag_folder_for_tests(Path.cwd()))
        if not find_spec(file):
            raise NotFoundError(f"There is no module {file}. Install it, or check its name.")
        runpy.run_module(file, run_name="__main__", alter_sys=True)
    elif path.is_file():
        stand_in_for_airflow(dag_folder_of(path) or path.parent)
        runpy.run_path(str(path), run_name="__main__")
    else:
        raise NotFoundError(f"There is no file {file}. Give a Python file, or -m and a module.")
