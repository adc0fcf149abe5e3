"""The import paths of retry policies, weight rules and run types."""

from stillair.compat.tables.names import Names, ours, public

_RUN_TYPES = ours("sdk.scheduling.run_arguments", "DagRunType")

MODULES: dict[str, Names] = {
    "airflow.sdk.definitions.retry_policy": public(
        "ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule"
    ),
    "airflow.task.priority_strategy": ours("sdk.scheduling.weights", "PriorityWeightStrategy"),
    "airflow.sdk.api.datamodels._generated": _RUN_TYPES,
    "airflow.utils.types": _RUN_TYPES,
}
