"""The files with which an installed Stillair shows type checkers Airflow's names.

They are a partial stub package (PEP 561) whose modules only import our own objects, as the tables say.
It shares no path with a real Airflow. Only the standard library and the tables
may be imported here, since a wheel's build has nothing else.
"""

from collections.abc import Iterator

from stillair.compat.modules import MODULES, PACKAGES
from stillair.compat.tables import providers

FOLDER = "stillair-types"
# Checkers ask Python for its path. Python runs the last of these lines as it starts, which keeps it from
# importing anything from the folder. While a real Airflow is there, it also takes the folder off the path,
# since checkers prefer a stub package anywhere on it to the package itself.
_PATH_FILE = f"""\
# Shows type checkers Stillair's types for `airflow`, unless Apache Airflow is installed.
{FOLDER}
import os, sys; ours = [each for each in sys.path if each.endswith("{FOLDER}")]; \
sys.path_importer_cache.update(dict.fromkeys(ours)); \
any(map(os.path.isfile, map("{{}}/airflow/__init__.py".format, sys.path))) and [*map(sys.path.remove, ours)]
"""


def stub_files() -> dict[str, bytes]:
    """By their paths from site-packages."""
    files = {f"{FOLDER}.pth": _PATH_FILE, f"{FOLDER}/airflow-stubs/py.typed": "partial\n"}
    # Pyright warns of a stub that has no source, unless it is a package and has a folder to merge into.
    files[f"{FOLDER}/airflow/py.typed"] = ""
    modules = {module for module, names in MODULES.items() if names and _is_ours(module)}
    for module in sorted(modules | set(filter(_is_wholly_ours, PACKAGES))):
        path = "/".join([FOLDER, "airflow-stubs", *module.split(".")[1:], "__init__.pyi"])
        files[path] = "".join(_lines(module))
    return {path: text.encode() for path, text in files.items()}


def _is_ours(module: str) -> bool:
    """A stub would hide the module of a provider that has to be installed anyway."""
    return providers.provider_of(module) in (None, *providers.REPLACED, *providers.STOOD_IN_FOR)


def _is_wholly_ours(package: str) -> bool:
    """A package that providers add to has no `__init__.pyi`, so that checkers look for their modules too."""
    return not package.startswith(providers.PREFIX) or providers.provider_of(package) in providers.REPLACED


def _lines(module: str) -> Iterator[str]:
    names = MODULES.get(module, {})
    for name, place in sorted(names.items()):
        source, _, own_name = place.partition(":")
        holder, dot, member = (own_name or name).partition(".")
        if dot:
            yield f"from {source} import {holder} as _{holder}\n{name} = _{holder}.{member}\n"
        else:
            yield f"from {source} import {holder} as {name}\n"
    yield f"__all__ = {sorted(names)}\n__version__: str\n"
    if not _is_wholly_ours(module):
        # The provider has more names, if it is installed.
        yield "from typing import Any\ndef __getattr__(name: str) -> Any: ...\n"
