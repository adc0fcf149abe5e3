"""Calls that give the same result here as on Airflow. `make migration` checks the recordings against it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "behaviours"
# For each Airflow, the version that its files are written for, and its modules.
SIDES = {"airflow": (3, "graphs", "rendering", "reuse", "schedules_and_assets"), "airflow2": (2, "old_paths")}
RECORDED = {side: json.loads((FOLDER / f"{side}.json").read_text(encoding="utf-8")) for side in SIDES}
DIFFERENT = {
    "graphs.dags_that_are_alike": "A DAG equals only itself, so that two with one id are both reported.",
    "graphs.an_abstract_operator_cannot_be_made": "Operators have no metaclass, which keeps loading quick.",
    "graphs.a_result_assigned_later_is_waited_for": "The dependency is made when the file has run.",
    "schedules_and_assets.descriptions": "Timetables are not put into words.",
}
HERE = """
import os, runpy, sys
from stillair import compat
from stillair.folders.settings import FolderSettings
from stillair.sdk.loading import folder
compat.install()
folder.current.settings = FolderSettings(written_for=int(sys.argv.pop(1)))
sys.path.insert(0, os.getcwd())
runpy.run_path("calling.py", run_name="__main__")
"""


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    found, output = {}, tmp_path_factory.mktemp("behaviours") / "here.json"
    for version, *modules in SIDES.values():
        subprocess.run([sys.executable, "-c", HERE, str(version), output, *modules], cwd=FOLDER, check=True)
        found |= json.loads(output.read_text(encoding="utf-8"))
    return found


def seen_as(ours, theirs):
    """With each error of ours in place of Airflow's, if it is of that class too."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        if "raises" in ours and theirs.get("raises", [None])[0] in ours["raises"]:
            return theirs
        return {key: seen_as(value, theirs.get(key)) for key, value in ours.items()}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return list(map(seen_as, ours, theirs))
    return ours


@pytest.mark.slow
def test_each_call_gives_what_it_gives_on_airflow(here):
    theirs = RECORDED["airflow"] | RECORDED["airflow2"]
    different = {name: ours for name, ours in here.items() if seen_as(ours, theirs[name]) != theirs[name]}

    assert here.keys() == theirs.keys()
    assert not [name for name, result in [*theirs.items(), *here.items()] if "crashed" in str(result)]
    assert {name: ours for name, ours in different.items() if name not in DIFFERENT} == {}
    assert different.keys() == DIFFERENT.keys()
