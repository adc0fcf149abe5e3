"""Filling, once, the caches that the load of each DAG file would fill. No file could notice that it was done.

Only Stillair's own code runs here. A library that DAG files import is left to them, since its import may
read the environment, start a thread, or depend on what was imported before it.
"""

import importlib
import logging
from datetime import timedelta
from pathlib import Path

import pendulum

from stillair import DAG, Asset, BashOperator, EmptyOperator, PythonOperator, TaskGroup, task
from stillair.folders.reports import FileReport, LoadedDag, MigrationNeeds, Need, Reads
from stillair.folders.settings import import_paths
from stillair.sdk.extensions import installed
from stillair.sdk.loading import folder
from stillair.sdk.loading.serializing import serialize_dag
from stillair.worker import purity, try_process

# Python adapts a function's code in place after a few calls, which in a fork would copy its page.
REHEARSALS = 10


def prepare(root: Path, finds_needs: bool, traces: bool) -> None:
    try_process.preload()
    for module in ("encodings.utf_8_sig", "importlib.readers", "stillair.compat.support.dates"):
        importlib.import_module(module)
    # `sdk/loading/packages.py` looks so for the package of each module that imports from Airflow.
    list(root.glob("*.dist-info/RECORD"))
    for place in import_paths(root):
        installed.offered_in(place)
    loggers = set(logging.root.manager.loggerDict)
    # With no policies to look for, no user code is imported.
    usual, folder.current = folder.current, folder.Folder(policies={}, from_plugins={})
    try:
        for _ in range(REHEARSALS):
            _rehearse(finds_needs)
    finally:
        folder.current = usual
        for name in logging.root.manager.loggerDict.keys() - loggers:
            del logging.root.manager.loggerDict[name]
    if traces:
        importlib.import_module("stillair.worker.tracing")
        purity.preload()


def _rehearse(finds_needs: bool) -> None:
    dags = [_sample("0 3 * * *"), _sample(timedelta(hours=1)), _sample([Asset("s3://bucket/sample")])]
    report = FileReport(
        file="", dags=[LoadedDag(serialized=serialize_dag(dag)) for dag in dags], reads=Reads()
    )
    if finds_needs:
        from stillair.sdk.migration_check.needs import needs_of_dag
        from stillair.sdk.migration_check.source_needs import Source

        needs = [*needs_of_dag(dags[0]), *Source(Path(__file__)).needs, Need(kind="pool", name="")]
        report.migration = MigrationNeeds(needs=needs)
    FileReport.model_validate_json(report.to_json())


def _sample(schedule: str | timedelta | list[Asset]) -> DAG:
    def step(value: object = None) -> None:
        pass

    start, defaults = pendulum.datetime(2020, 1, 1), {"retries": 1, "retry_delay": timedelta(minutes=1)}
    with DAG("sample", schedule=schedule, start_date=start, default_args=defaults, params={"a": 1}) as dag:
        with TaskGroup("group") as group:
            BashOperator(task_id="bash", bash_command="echo {{ ds }}")
            PythonOperator(task_id="python", python_callable=step)
        last = task(outlets=[Asset("s3://bucket/other")])(step)(task(step)())
        EmptyOperator(task_id="empty") >> group >> last
    return dag
