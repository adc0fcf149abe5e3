"""`sam build` makes the layer from the library, and what shared/requirements.txt lists."""

import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stillair.release import NOT_ON_AWS

ROOT = Path(__file__).resolve().parents[2]
# The code that imports one of these says to add it to the requirements.
OPTIONAL = {"babel", "cryptography"}
NOT_ON_LAMBDA = {
    "babel",
    "click",
    "moto",
    "rich",
    "time-machine",
    "types-python-dateutil",
    "uv",
    "watchfiles",
}
LAMBDA = {"python_version": "3.12", "python_full_version": "3.12.0", "sys_platform": "linux", "extra": ""}


def applicable(lines):
    parsed = (Requirement(line) for line in lines if line and not line.startswith("#"))
    return {
        canonicalize_name(each.name): each
        for each in parsed
        if not each.marker or each.marker.evaluate(LAMBDA)
    }


def pins(path):
    return {f"{name}{each.specifier}" for name, each in applicable(path.read_text().splitlines()).items()}


def expected_pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed, unread = set(), applicable(project["dependencies"]).keys() - NOT_ON_LAMBDA
    while unread:
        needed |= unread
        unread = {name for parent in unread for name in applicable(requires(parent) or [])} - needed
    assert not needed & NOT_ON_LAMBDA
    tested = {pin.partition("==")[0]: pin for pin in pins(ROOT / "requirements/dev.txt")}
    return {tested[name] for name in needed}


def test_the_layer_has_every_library_that_the_code_on_aws_imports():
    graph = grimp.build_graph(
        "stillair", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    on_aws = (each for each in graph.find_descendants("stillair") if each.split(".")[1] not in NOT_ON_AWS)
    imported = {
        name.partition(".")[0] for each in on_aws for name in graph.find_modules_directly_imported_by(each)
    }
    providers = packages_distributions()
    needed = {
        canonicalize_name(providers[name][0])
        for name in imported - sys.stdlib_module_names - {"stillair"} - OPTIONAL
    }
    assert needed - applicable((ROOT / "shared/requirements.txt").read_text().splitlines()).keys() == set()


def test_the_ranges_are_the_wheels():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {
        name: each for name, each in applicable(project["dependencies"]).items() if name not in NOT_ON_LAMBDA
    }
    assert applicable((ROOT / "shared/ranges.txt").read_text().splitlines()) == wanted


def test_the_layer_pins_all_that_lambda_needs_at_the_versions_that_are_tested():
    assert pins(ROOT / "shared/requirements.txt") == expected_pins()
