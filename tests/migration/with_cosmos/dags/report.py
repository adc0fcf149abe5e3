"""Follows the asset that Cosmos emits for a model."""

import duckdb
from airflow.sdk import DAG, Asset, Connection, task

FILE = Connection.get("warehouse").host

with DAG("report", schedule=[Asset(f"duckdb://{FILE}/shop/main/totals")]):

    @task
    def totals():
        with duckdb.connect(FILE, read_only=True) as database:
            return dict(database.sql("select item, total from totals").fetchall())

    totals()
