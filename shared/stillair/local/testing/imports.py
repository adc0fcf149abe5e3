"""Finding a test's or a script's project, and letting it import DAG files in its own process."""

import logging
import os
import sys
from pathlib import Path

from stillair import compat
from stillair.deploy.layouts import find_layout, on_stage
from stillair.deploy.reading import read_settings
from stillair.deploy.settings import Stage
from stillair.deploy.stock import find_settings
from stillair.errors import NotFoundError
from stillair.folders.settings import DAGS_NAME, PLUGINS_NAME
from stillair.operations.publishing.layout import find_local_settings, find_options, top_of
from stillair.sdk.loading import folder


def dag_folder_of(file: Path) -> Path | None:
    return next((parent for parent in file.resolve().parents if parent.name == DAGS_NAME), None)


def stand_in_for_airflow(root: Path) -> None:
    """From now on `airflow` is ours, with a worker's settings, variables and import paths."""
    layout = on_stage(find_layout(root), project_stage(root))
    judged = find_options(root, layout)
    judged.raise_errors()
    os.environ.update({**layout.environment, **os.environ})
    folder.enter(root)
    folder.current.settings = layout.settings.model_copy(update={"options": judged.options})
    folder.current.unbundled_plugins = layout.plugins or root.parent / PLUGINS_NAME
    # A worker finds these in its bundle. Here they must be put on the path.
    policies = [top_of(each).parent for each in find_local_settings(root, layout)[:1]]
    paths = (*policies, folder.current.plugins, *(each.parent for each in layout.beside))
    sys.path += [path for path in dict.fromkeys(map(str, paths)) if path not in sys.path]
    compat.install()
    # Airflow logs at INFO, and tests that use `caplog` count on that.
    if (log := logging.getLogger()).level == logging.WARNING:
        log.setLevel(logging.INFO)


def project_stage(near: Path) -> Stage | None:
    """The environment whose queues and variables the stack has, chosen as `stillair run` does."""
    path = find_settings(near, Path.cwd())
    stages, name = read_settings(path).stages if path else {}, os.environ.get("STILLAIR_ENV")
    if name and name not in stages:
        raise NotFoundError(f"$STILLAIR_ENV is {name!r}, which is no environment of this project.")
    return stages[name] if name else next(iter(stages.values()), None)
