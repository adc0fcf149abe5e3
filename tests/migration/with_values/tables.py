"""Delta and Iceberg tables on local files, and a model of an older Kubernetes client."""

import os

from airflow.sdk import DAG, task

with DAG("tables"):

    @task
    def make():
        import pyarrow
        from deltalake import DeltaTable, write_deltalake
        from kubernetes.client import V1Container, V1Pod, V1PodSpec
        from pyiceberg.catalog import load_catalog

        home, rows = os.environ["TABLES"], pyarrow.table({"qty": [1, 2]})
        write_deltalake(f"{home}/delta", rows)
        first = DeltaTable(f"{home}/delta", storage_options={"timeout": "31s"})
        write_deltalake(f"{home}/delta", rows, mode="append")
        catalog = load_catalog("lake", uri=f"sqlite:///{home}/catalog.db", warehouse=f"file://{home}")
        catalog.create_namespace("shop")
        table = catalog.create_table("shop.orders", rows.schema)
        table.append(rows)
        return [first, table, V1Pod(spec=V1PodSpec(containers=[V1Container(name="job")]))]

    @task
    def read(values):
        delta, iceberg, pod = values
        return [
            delta.to_pyarrow_table().num_rows,
            iceberg.scan().to_arrow().num_rows,
            pod.spec.containers[0].name,
        ]

    read(make())
