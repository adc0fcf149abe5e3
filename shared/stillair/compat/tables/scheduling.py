"""The import paths of retry policies and weight rules."""

from stillair.compat.tables.names import Names, public

MODULES: dict[str, Names] = {
    "airflow.sdk.definitions.retry_policy": public(
        "ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule"
    ),
}
