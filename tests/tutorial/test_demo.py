"""The tour of `make demo`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stillair.local.state.folders import StateFolder


@pytest.mark.long
def test_the_tour_heals_a_day_and_leaves_the_state_of_a_users_own_dev_alone(tmp_path):
    demo = shutil.copytree(Path(__file__).parents[2] / "examples/demo", tmp_path / "demo")

    with StateFolder(demo / "dags"):
        before = set(demo.rglob("*"))
        tour = subprocess.run([sys.executable, demo / "tour.py"], capture_output=True, text=True)

    assert tour.returncode == 0, tour.stderr
    assert "An event has come since the partition's run: hourly_rides 2026-03-01T05." in tour.stdout
    assert set(demo.rglob("*")) == before
