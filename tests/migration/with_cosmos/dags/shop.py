"""Cosmos with its defaults, on DuckDB. As in Airflow, a file with no mention of Airflow is passed over."""

from pathlib import Path

from cosmos import DbtDag, ProfileConfig, ProjectConfig
from cosmos.profiles import DuckDBUserPasswordProfileMapping

whole = DbtDag(
    dag_id="whole",
    project_config=ProjectConfig(Path(__file__).parents[1] / "dbt/shop"),
    profile_config=ProfileConfig(
        "shop", "dev", profile_mapping=DuckDBUserPasswordProfileMapping("warehouse")
    ),
    # One process at a time can write a DuckDB file.
    max_active_tasks=1,
)
