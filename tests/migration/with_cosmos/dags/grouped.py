"""A task group from a manifest, as the docs recommend. Its variable makes a dbt test fail."""

from pathlib import Path

from airflow.sdk import DAG, task
from cosmos import DbtTaskGroup, ProfileConfig, ProjectConfig
from cosmos.profiles import DuckDBUserPasswordProfileMapping

PROJECT = Path(__file__).parents[1] / "dbt/shop"

with DAG("grouped", max_active_tasks=1):

    @task
    def copies():
        return 2

    copies() >> DbtTaskGroup(
        group_id="shop",
        project_config=ProjectConfig(PROJECT, manifest_path=PROJECT / "target/manifest.json"),
        profile_config=ProfileConfig(
            "shop", "dev", profile_mapping=DuckDBUserPasswordProfileMapping("warehouse")
        ),
        operator_args={"vars": {"copies": "{{ ti.xcom_pull('copies') }}"}},
    )
