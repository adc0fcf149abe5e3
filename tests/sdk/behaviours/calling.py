"""Run with Airflow's Python, or after `compat.install()`, given the file to write and the modules to call.

Each function of those modules uses Airflow's names as a team's code would. What it gives is written.
"""

import enum
import inspect
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import chdir
from datetime import date, timedelta
from importlib import import_module
from pathlib import Path


def raised(function, *args, **kwargs):
    """The name of the error's class. Ours may be a subclass of it."""
    try:
        function(*args, **kwargs)
    except BaseException as error:
        return {"raises": [kind.__name__ for kind in type(error).__mro__]}
    return "nothing"


def plain(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "node_id"):
        return f"<{value.node_id}>"
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple | Iterator):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else f"a {type(value).__name__}"


def results(name):
    module = import_module(name)
    for label, function in list(vars(module).items()):
        if inspect.isfunction(function) and function.__module__ == name and not label.startswith("_"):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                try:
                    yield label, plain(function())
                except BaseException as error:
                    yield label, {"crashed": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    output, *names = sys.argv[1:]
    found = {f"{name}.{label}": result for name in names for label, result in results(name)}
    lines = (f"{json.dumps(label)}: {json.dumps(result)}" for label, result in found.items())
    Path(output).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
