"""docs/tutorial.md is followed to its end, on the installed wheel, outside the checkout."""

import os
import shlex
import sys
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from stillair.deploy.wheels import installed_wheel
from tests.tutorial.page import blocks, first_missing
from tests.tutorial.reader import Reader

INSTALL = "pip install ~/stillair"


def needed(requirements, extras, seen):
    """Yield the installed distributions that pip would choose for these."""
    for each in map(Requirement, requirements):
        applies = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (each.name, *sorted(each.extras))) not in seen:
            seen.add(key)
            yield (found := distribution(each.name))
            yield from needed(found.requires or [], each.extras, seen)


def offline_install(folder):
    """What stands for `INSTALL`, since no test reaches an index.

    The new environment is lent only the libraries that the wheel and pytest declare, so any other is missed.
    """
    wheel, libraries = installed_wheel(), folder / "libraries"
    (file := folder / Path(wheel.path).name).write_bytes(wheel.pack())
    libraries.mkdir()
    for each in needed([*wheel._project["dependencies"], "pytest"], (), set()):
        for name in {path.parts[0] for path in each.files} - {"..", "__pycache__", *os.listdir(libraries)}:
            (libraries / name).symlink_to(each.locate_file(name))
    return f"""
        echo {shlex.quote(str(libraries))} > "$(echo .venv/lib/python*/site-packages)/lent.pth"
        echo "#!$PWD/.venv/bin/python" > .venv/bin/pytest
        echo "import pytest; raise SystemExit(pytest.main())" >> .venv/bin/pytest
        chmod +x .venv/bin/pytest
        pip install --no-index --no-compile {shlex.quote(str(file))}"""


@pytest.mark.long
@pytest.mark.timeout(600)
def test_each_step_gives_the_output_that_the_page_shows(tmp_path):
    (home := tmp_path / "home").mkdir()
    setup, *steps = blocks()
    assert INSTALL in setup.text
    setup = replace(setup, text=setup.text.replace(INSTALL, offline_install(tmp_path)))
    # The rest keep AWS out of reach. PYTHONPATH leads into the checkout, so the reader has the real clock.
    left_out = (
        "PYTEST_",
        "STILLAIR_",
        "AIRFLOW_",
        "XDG_",
        "PIP_",
        "VIRTUAL_ENV",
        "PYTHON",
        "FORCE_",
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
    path = f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.defpath}"
    reader = Reader(
        variables | {"HOME": str(home), "PWD": str(home), "PATH": path, "COLUMNS": "120"}, tmp_path
    )

    try:
        reader.follow([setup, *steps])
        reader.dev.press_ctrl_c()
    finally:
        if reader.dev:
            reader.dev.kill()

    places = reader.second.run("python -c 'import stillair; print(*stillair.__path__)'; command -v stillair")
    assert [Path(each).is_relative_to(home / "solar/.venv") for each in places.splitlines()] == [True, True]


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("Sent 23. …\n…\n\ntotal  384", None),
        ("total 38", "total 38"),
        ("Sent 2…3 See", "Sent 2…3 See"),
        ("total 384\nSent …", "Sent …"),
        ("total 384\ntotal 384", "total 384"),
    ],
)
def test_an_output_must_have_each_line_whole_and_in_order(shown, missing):
    assert first_missing(shown, "Sent 23. See it.\nmore\n  total      384\n") == missing
