"""Variables, connections, XComs and storage paths, with their backends."""

from stillair.compat.tables.names import Names, ours

_PATH = ours("sdk.connections.object_storage", "ObjectStoragePath")
_STAT = ours("sdk.connections.object_storage", "stat_result")
_STORE = ours("sdk.connections.filesystems", "ObjectStore attach")
_FILESYSTEMS = ours("sdk.connections.filesystems", "Properties get_fs has_fs")
_KEY = ours("engine.tries", "XCOM_RETURN_KEY=RETURN_VALUE")
_XCOM = ours("compat.xcoms", "BaseXCom XCom resolve_xcom_backend") | _KEY
_TAGS = ours("sdk.serializing.airflow_format", "CLASSNAME DATA SCHEMA_ID VERSION serialize")
_SERDE = (
    _TAGS
    | ours("sdk.serializing.airflow_format", "decode encode")
    | ours("sdk.serializing.classes", "allow_class")
    | ours("sdk.serializing.serde", "DEFAULT_VERSION deserialize iter_pydantic_models")
)


def _secrets(names: str) -> Names:
    return ours("sdk.connections.backends", names)


_BASE = _secrets("BaseSecretsBackend")

_LOADING = ours(
    "sdk.connections.backends",
    "clear_secrets_backends_cache ensure_secrets_loaded "
    "get_custom_secret_backend initialize_secrets_backends=ensure_secrets_loaded",
)
_ACCESSORS = ours("sdk.connections.connections", "ConnectionAccessor") | ours(
    "sdk.connections.variables", "VariableAccessor=VariableReader"
)
_SENSITIVE = ours("secrets.masking", "DEFAULT_SENSITIVE_FIELDS should_hide_value_for_key=is_sensitive")

_TABLE = {
    "configuration": _LOADING,
    "io": _FILESYSTEMS,
    "io.path": _PATH,
    "io.storage": _STORE,
    "io.store": _STORE,
    "io.typedef": _FILESYSTEMS,
    "io.utils.stat": _STAT,
    "models": ours("compat.xcoms", "XCom"),
    "models.connection": ours("compat.connections", "CONN_ID_MAX_LEN sanitize_conn_id"),
    "models.xcom": _XCOM | ours("compat.xcoms", "MAX_XCOM_SIZE XComModel=XCom"),
    "providers.common.compat.sdk": _PATH | _KEY | ours("compat.xcoms", "XCom"),
    "sdk": _PATH | ours("compat.xcoms", "BaseXCom"),
    "sdk.bases.secrets_backend": _BASE,
    "sdk.bases.xcom": _XCOM,
    "sdk.configuration": _LOADING,
    "sdk.execution_time.context": _ACCESSORS,
    "sdk.execution_time.secrets_masker": _SENSITIVE,
    "sdk.execution_time.comms": ours("sdk.execution.xcom_backends", "XComResult=Stored"),
    "sdk.execution_time.xcom": _XCOM,
    "sdk.io": _PATH | _STORE | _FILESYSTEMS,
    "sdk.io.fs": _FILESYSTEMS,
    "sdk.io.path": _PATH,
    "sdk.io.stat": _STAT,
    "sdk.io.store": _STORE,
    "sdk.io.typedef": _FILESYSTEMS,
    "sdk.log": ours("sdk.connections.secrets", "amask_secret"),
    "sdk.serde": _SERDE,
    "secrets": _BASE,
    "secrets.base_secrets": _BASE,
    "secrets.environment_variables": _secrets("CONN_ENV_PREFIX EnvironmentVariablesBackend VAR_ENV_PREFIX"),
    "secrets.local_filesystem": _secrets(
        "LocalFilesystemBackend get_connection_parameter_names load_configs_dict load_connections_dict "
        "load_variables"
    ),
    "secrets.metastore": _secrets("MetastoreBackend"),
    "serialization.serde": _SERDE,
    "utils.context": _ACCESSORS,
    "utils.log.secrets_masker": _SENSITIVE,
    "utils.json": _TAGS | ours("sdk.serializing.serde", "XComDecoder XComEncoder deserialize"),
    "utils.xcom": _KEY | ours("compat.xcoms", "MAX_XCOM_SIZE"),
}
MODULES: dict[str, Names] = {f"airflow.{module}": names for module, names in _TABLE.items()}
