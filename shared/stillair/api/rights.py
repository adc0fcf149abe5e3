"""What each of the stack's policies may call, as the ends of `execute-api` ARNs.

IAM's `*` matches slashes too, so one is used only where all that lies beyond is allowed. Nothing is
denied, since a denial would also bind someone who has a second policy.
"""

_AIRFLOW_READS = ("asset", "backfills", "dag", "eventLogs", "importErrors", "monitor", "pools", "version")
_OWN_READS = ("console/", "events", "lineage", "me", "partitions", "queues", "rejectedEvents", "why")

# A viewer may not read variables or sent definitions, which may hold secrets, nor dead letters, which are
# hidden from others while they are read.
VIEWER = (
    "GET/openapi.json",
    *(f"GET/api/v2/{start}*" for start in _AIRFLOW_READS),
    "POST/api/v2/dags/~/dagRuns/list",
    "POST/api/v2/dags/~/dagRuns/~/taskInstances/list",
    *(f"GET/api/stillair/v1/{start}*" for start in _OWN_READS),
)
PUBLISHER = tuple(f"{method}/api/stillair/v1/definitions*" for method in ("GET", "PUT", "DELETE"))
OPERATOR = ("*",)
