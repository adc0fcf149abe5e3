"""What the providers of Airflow 2.10 and 2.11 import, and the newest do not.

They see the same version of Airflow as all else. Those of 2.10 ask only whether it is 2.10 or later, and
find Airflow 3 by trying names that it had before its release.
"""

from stillair.compat.tables.names import Names, absent, names_in, ours, public


def _old(names: str) -> Names:
    return ours("compat.support.airflow2", names)


def _permissions(names: str) -> Names:
    return _old(" ".join(f"{name}=Permission" for name in names.split()))


_ACCESS = _old("has_access has_access_dag=has_access")
_ENTITY = _permissions("DagAccessEntity")

_TABLE = {
    "api_fastapi.auth.managers.models.resource_details": _ENTITY,
    "assets": public("Asset AssetAlias AssetAll AssetAny")
    | _old("AssetAliasEvent")
    | absent("expand_alias_to_assets"),
    "auth.managers.models.resource_details": _ENTITY | absent("AssetDetails DatasetDetails=AssetDetails"),
    "compat.functools": names_in("functools", "cache cached_property"),
    "models.dag": absent("clear_task_instances"),
    "models.xcom": _old("MAX_XCOM_SIZE"),
    "providers.fab.www.auth": _ACCESS,
    "security.permissions": _permissions("ACTION_CAN_CREATE ACTION_CAN_EDIT RESOURCE_DAG RESOURCE_DAG_RUN"),
    "utils.airflow_flask_app": _old("AirflowApp"),
    "utils.json": _old("AirflowJsonEncoder WebEncoder=AirflowJsonEncoder"),
    "utils.process_utils": _old("execute_in_subprocess"),
    "www.auth": _ACCESS,
    "www.views": _old("AirflowBaseView"),
}
MODULES: dict[str, Names] = {f"airflow.{module}": names for module, names in _TABLE.items()}
