"""Run with either Airflow's Python, given the file to write and Airflow's major version."""

import json
import os
import sys
from pathlib import Path

import pendulum


def label_of(instance):
    """Airflow 3 gives the index where there is no label."""
    return None if instance.rendered_map_index == str(instance.map_index) else instance.rendered_map_index


if __name__ == "__main__":
    output, major = sys.argv[1:]
    heard = Path("heard").absolute()
    os.environ.update(HEARD=str(heard), WRITTEN_FOR=major)
    from airflow.models.dagbag import DagBag

    bag, runs = DagBag(), []
    for day in (1, 2):
        date = {"logical_date" if major == "3" else "execution_date": pendulum.datetime(2026, 3, day)}
        instances = bag.dags["looking"].test(**date).get_task_instances()
        look = next(each for each in instances if each.task_id == "look")
        labels = {f"{each.task_id}[{each.map_index}]": [each.state, label_of(each)] for each in instances}
        runs.append({"tasks": labels, "seen": look.xcom_pull("look")})
    found = {"dags": sorted(bag.dags), "runs": runs, "heard": sorted(heard.read_text().splitlines())}
    Path(output).write_text(json.dumps(found), encoding="utf-8")
