"""What a task reads, what policies set and what listeners hear, under each Airflow and here."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.harness import stillair
from tests.migration.airflow_side import recorded

PROJECT = Path(__file__).parent / "context"


@pytest.mark.parametrize("major, install", [("2", "airflow2"), ("3", "airflow")])
def test_the_same_is_seen_and_heard(tmp_path, major, install):
    expected = recorded(install, "record_context.py", shutil.copytree(PROJECT, tmp_path / "home"), major)
    heard, scenario = tmp_path / "heard", tmp_path / "input.json"
    dates = [f"2026-03-0{day}T00:00:00+00:00" for day in (1, 2)]
    scenario.write_text(
        json.dumps({"trigger": [{"dag_id": "looking", "logical_date": each} for each in dates]})
    )

    done = stillair(
        *("run", PROJECT / "dags", "--written-for", major, "--input", scenario, "--json", "-q"),
        env=os.environ | {"HEARD": str(heard), "WRITTEN_FOR": major},
    )

    assert done.returncode == 0, done.stderr
    runs = [
        {
            "tasks": {
                f"{task['task_id']}[{task['map_index']}]": [task["state"], task["rendered_map_index"]]
                for task in run["tasks"]
            },
            "seen": run["tasks"][-1]["return_value"],
        }
        for run in json.loads(done.stdout)["runs"]
    ]
    assert expected["dags"] == ["looking"]
    assert runs == expected["runs"]
    assert sorted(heard.read_text().splitlines()) == expected["heard"]
