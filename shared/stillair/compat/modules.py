"""Each Airflow module that DAG files can import, and where its names come from."""

from stillair.compat.tables import airflow2, airflow3, internals, providers
from stillair.compat.tables.names import Names

AIRFLOW_VERSION = "3.3.2"

MODULES: dict[str, Names] = {}
for _table in (airflow3.MODULES, airflow2.MODULES, internals.MODULES, providers.MODULES):
    for _module, _names in _table.items():
        MODULES[_module] = MODULES.get(_module, {}) | _names

# With the packages that they are in.
PACKAGES = {module.rsplit(".", cut)[0] for module in MODULES for cut in range(module.count(".") + 1)}
