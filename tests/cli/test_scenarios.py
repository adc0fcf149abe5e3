"""The scenarios recorded from Airflow, through the command line."""

import json

import pytest

from tests.conformance import FOLDER, scenario_folder
from tests.harness import stillair_here

SCENARIOS = sorted(folder.name for folder in FOLDER.glob("scenarios/*"))


def comparable(runs, like):
    """Runs in a fixed order, with only the keys that Airflow's record has."""
    task_keys = next(task for run in like for task in run["tasks"]).keys()
    trimmed = [
        {key: run[key] for key in like[0]}
        | {
            "tasks": sorted(
                ({key: task[key] for key in task_keys} for task in run["tasks"]),
                key=lambda task: (task["task_id"], task["map_index"]),
            )
        }
        for run in runs
    ]
    return sorted(trimmed, key=lambda run: json.dumps(run, sort_keys=True))


@pytest.mark.sweep(every=4)
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_gives_airflows_runs(name):
    folder = scenario_folder(name)
    expected = json.loads((folder / "expected.json").read_bytes())["runs"]

    result = stillair_here("run", folder / "dags.py", "--input", folder / "input.json", "--json")

    assert result.stdout, result.stderr
    assert comparable(json.loads(result.stdout)["runs"], expected) == comparable(expected, expected)
    assert result.returncode == (0 if all(run["state"] == "success" for run in expected) else 1)
