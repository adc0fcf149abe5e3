"""The names of Airflow's core that only providers import. `make migration` finds those that are missing."""

from stillair.compat.tables.names import Names, absent, names_in, ours


def _utilities(names: str) -> Names:
    return ours("compat.support.utilities", names)


_STATS = ours("compat.support.stats", "Stats")
_TIMEOUT = ours("compat.support.timeouts", "timeout")
_VARIABLES = _utilities("AIRFLOW_VAR_NAME_FORMAT_MAPPING DEFAULT_FORMAT_PREFIX ENV_VAR_FORMAT_PREFIX")
_KEYWORDS = _utilities("KeywordParameters")
_REDACT = _utilities("redact")

_TABLE = {
    "api_fastapi.auth.managers.models.resource_details": absent("AssetAliasDetails AssetDetails"),
    "models.asset": absent("expand_alias_to_assets"),
    "models.base": _utilities("ID_LEN"),
    "models.renderedtifields": absent("RenderedTaskInstanceFields"),
    "providers.standard.operators.python": ours("compat.support.other_pythons", "_SERIALIZERS=SERIALIZERS"),
    "providers.standard.utils.python_virtualenv": ours(
        "compat.support.other_pythons", "prepare_virtualenv write_python_script"
    ),
    "sdk._shared.configuration.exceptions": ours("sdk.exceptions", "AirflowConfigException"),
    "sdk._shared.listeners": ours("sdk.extensions.markers", "hookimpl=listener_hookimpl"),
    "sdk._shared.secrets_masker": _REDACT
    | ours("secrets.masking", "should_hide_value_for_key=is_sensitive")
    | names_in("typing", "Redactable=Any Redacted=Any")
    | absent("SecretsMasker _secrets_masker=SecretsMasker"),
    "sdk._shared.module_loading": _utilities("is_valid_dotpath"),
    "sdk.bases.decorator": _KEYWORDS,
    "sdk.definitions._internal.abstractoperator": names_in(
        "stillair.names", "DEFAULT_QUEUE=DEFAULT_TASK_QUEUE"
    ),
    "sdk.execution_time.context": _VARIABLES,
    "sdk.execution_time.secrets_masker": _REDACT,
    "sdk.execution_time.timeout": _TIMEOUT,
    "sdk.log": _REDACT | _utilities("logger_at_level"),
    "sdk.observability.stats": _STATS,
    "security.kerberos": ours("compat.support.kerberos", "get_kerberos_principal renew_from_kt"),
    "security.utils": ours("compat.support.kerberos", "get_components replace_hostname_pattern"),
    "serialization.definitions.mappedoperator": absent("SerializedMappedOperator"),
    "serialization.serialized_objects": absent("SerializedBaseOperator SerializedDAG"),
    "settings": _utilities("json"),
    "stats": _STATS,
    "utils.hashlib_wrapper": _utilities("md5"),
    "utils.helpers": _utilities("as_flattened_list convert_camel_to_snake validate_key"),
    "utils.log.secrets_masker": _REDACT,
    "utils.net": _utilities("get_hostname"),
    "utils.operator_helpers": _KEYWORDS | _VARIABLES,
    "utils.process_utils": _utilities("patch_environ"),
    "utils.strings": _utilities("get_random_string"),
    "utils.timeout": _TIMEOUT,
    "utils.yaml": names_in("yaml", "FullLoader SafeLoader load safe_load_all"),
}
MODULES: dict[str, Names] = {f"airflow.{module}": names for module, names in _TABLE.items()}
