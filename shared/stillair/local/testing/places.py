"""Where a test's DAG files are. The pytest plugin asks in every run, so this imports nothing of ours."""

import os
from pathlib import Path


def dag_folder_for_tests(top: Path) -> Path:
    """Where Airflow would look, if the test's environment says, and otherwise `dags` in the repository."""
    if named := os.environ.get("AIRFLOW__CORE__DAGS_FOLDER"):
        return Path(named).expanduser().absolute()
    in_home = Path(os.environ.get("AIRFLOW_HOME", top), "dags").expanduser().absolute()
    return in_home if in_home.is_dir() else top / "dags"
