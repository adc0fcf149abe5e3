"""The import paths of the context's objects, async tasks, cluster policies and listeners."""

from stillair.compat.tables.names import Names, ours, public

_ASYNC = ours("sdk.operators.python", "BaseAsyncOperator")
_INSTANCE = ours("sdk.models.task_instance", "TaskInstance=StoredInstance")
_LISTENER = ours("sdk.extensions.markers", "hookimpl=listener_hookimpl")
_MANAGER = ours("sdk.extensions.listeners", "ListenerManager get_listener_manager")
_RUN = ours("sdk.models.dag_run", "DagRun")
_ALERT = ours("sdk.extensions.policies", "UIAlert")

_TABLE = {
    "api_fastapi.common.types": _ALERT,
    "listeners": _LISTENER,
    "listeners.listener": _MANAGER,
    "listeners.types": ours("sdk.extensions.listeners", "AssetEvent"),
    "models": _RUN | _INSTANCE,
    "models.dagrun": _RUN,
    "models.taskinstance": _INSTANCE,
    "policies": ours("sdk.extensions.markers", "hookimpl=policy_hookimpl"),
    "providers.standard.sensors.asset": ours(
        "sdk.sensors.asset",
        "AssetEventSensor AssetEventTimeBound DataIntervalEnd DataIntervalStart LogicalDate RunAfter "
        "RunStart",
    ),
    "sdk": _ASYNC,
    "sdk.bases.operator": _ASYNC,
    "sdk.execution_time.context": ours(
        "sdk.assets.state_store",
        "AssetStateStoreAccessor=AssetStateStore AssetStateStoreAccessors=AssetStateStores",
    ),
    "sdk.execution_time.task_runner": public("RuntimeTaskInstance=TaskInstance")
    | ours("sdk.extensions.listeners", "TaskRunnerMarker"),
    "sdk.listener": _LISTENER | _MANAGER,
    "serialization.definitions.assets": public("SerializedAsset=Asset SerializedAssetAlias=AssetAlias"),
    "settings": ours(
        "sdk.extensions.policies", "dag_policy get_airflow_context_vars pod_mutation_hook task_policy"
    ),
    "www.utils": _ALERT,
}
MODULES: dict[str, Names] = {f"airflow.{module}": names for module, names in _TABLE.items()}
