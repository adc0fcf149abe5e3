"""A DAG folder as a team has one: a DAG in each file, with a shared module and templates."""

from pathlib import Path

HELPERS = """\
from datetime import timedelta

DEFAULT_ARGS = {"owner": "data", "retries": 2, "retry_delay": timedelta(minutes=5)}


def table_of(name):
    return f"warehouse.{name}"
"""
DAG = """\
import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, task

from common.helpers import DEFAULT_ARGS, table_of

with DAG(
    "{name}",
    schedule="{minute} 3 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Paris"),
    default_args=DEFAULT_ARGS,
    tags=["{team}"],
    # Their runs would count as part of whatever is being timed.
    is_paused_upon_creation=True,
):

    @task
    def extract(ds=None):
        return [ds]

    @task
    def transform(rows, step):
        return [*rows, step]

    @task(outlets=[Asset("{name}")])
    def load(parts):
        print(table_of("{name}"), parts)

    rows = extract()
    check = BashOperator(task_id="check", bash_command="check.sh")
    load([transform(rows, step) for step in range({steps})]) >> check
"""
TEAMS = ("billing", "growth", "logistics", "search", "support")


def write_folder(folder: Path, files: int) -> Path:
    (folder / "common").mkdir(parents=True)
    (folder / "common/helpers.py").write_text(HELPERS, encoding="utf-8")
    for team in TEAMS:
        (folder / team).mkdir()
        (folder / team / "check.sh").write_text("echo {{ ds }}\n", encoding="utf-8")
    for number in range(files):
        write_dag(folder, number)
    return folder


def write_dag(folder: Path, number: int, steps: int = 3) -> str:
    team = TEAMS[number % len(TEAMS)]
    name = f"{team}_{number:04}"
    source = DAG.format(name=name, team=team, minute=number % 60, steps=steps)
    (folder / team / f"{name}.py").write_text(source, encoding="utf-8")
    return name
