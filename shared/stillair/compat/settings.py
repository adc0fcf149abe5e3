"""`airflow.settings`. Its values depend on the DAG folder being loaded, so each is looked up on use."""

from typing import Any

from stillair.sdk.loading import folder

AIRFLOW_HOME: str
DAGS_FOLDER: str
PLUGINS_FOLDER: str
TIMEZONE: Any


def __getattr__(name: str) -> object:
    if name == "TIMEZONE":
        return folder.default_zone()
    here = folder.current
    folders = {"AIRFLOW_HOME": here.root.parent, "DAGS_FOLDER": here.root, "PLUGINS_FOLDER": here.plugins}
    if name not in folders:
        raise AttributeError(name)
    return str(folders[name])
