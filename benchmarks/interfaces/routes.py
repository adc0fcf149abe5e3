"""A request for each route. Every `GET` is found in the API's own document."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from benchmarks.interfaces.calling import Caller
from benchmarks.interfaces.stock import RUN

AIRFLOW, OWN = "/api/v2", "/api/stillair/v1"
A_RUN = AIRFLOW + "/dags/{dag_id}/dagRuns/{dag_run_id}"
A_TASK = A_RUN + "/taskInstances/{task_id}"
VALUES = {
    "dag_id": "wide",
    "dag_run_id": RUN,
    "run_id": RUN,
    "task_id": "talk",
    "group_id": "models",
    "try_number": 1,
    "task_try_number": 1,
    "version_number": 1,
    "backfill_id": 1,
    "map_index": 0,
    "xcom_key": "return_value",
    "variable_key": "v0",
    "connection_id": "c0",
    "pool_name": "p0",
    "name": "sent",
    "id": "e0",
    "action": "clear",
    "partition_key": "2026-03-01",
}
# A route whose method and path hold the first is asked about the second. Later rows win.
OTHER_VALUES: dict[str, dict[str, object]] = {
    "{map_index}": {"task_id": "each"},
    "/cancel": {"backfill_id": 2},
    "DELETE /api/v2/dags/{dag_id} ": {"dag_id": "asking"},
    "listMapped": {"task_id": "each"},
    "queuedEvents": {"dag_id": "joined"},
    "/hitlDetails": {"dag_id": "asking", "dag_run_id": "mine", "task_id": "approve", "map_index": -1},
    "/task/request": {"dag_id": "asking", "run_id": "mine", "task_id": "approve"},
}
DAYS = {"dag_id": "wide", "from_date": "2026-01-01T00:00:00Z", "to_date": "2026-01-03T00:00:00Z"}
DOCUMENT = {"sent": {"tasks": {"t": {"operator": "airflow.operators.empty.EmptyOperator"}}}}
CONNECTION = {"connection_id": "c0", "conn_type": "http"}
FAIL, LOOK = {"new_state": "failed"}, {"dry_run": True}
# These make what some `GET` reads.
FIRST = [("PUT", OWN + "/definitions/{name}", DOCUMENT), ("POST", AIRFLOW + "/backfills", DAYS)]
LAST = [
    ("POST", AIRFLOW + "/backfills/dry_run", DAYS),
    ("POST", AIRFLOW + "/dags/~/dagRuns/list", {}),
    ("POST", AIRFLOW + "/dags/~/dagRuns/~/taskInstances/list", {}),
    ("POST", OWN + "/me/operator", None),
    *(("POST", f"{OWN}/deadLetters/{action}", LOOK) for action in ("resend", "discard")),
    *(("POST", f"{OWN}/rejectedEvents/{action}", LOOK) for action in ("resend", "dismiss")),
    ("POST", OWN + "/events", {"events": [{"asset": "table_0"}]}),
    ("POST", OWN + "/events/replay", {"dag_id": "daily", "asset": "hours", **LOOK}),
    ("POST", OWN + "/partitions/refresh", LOOK),
    ("POST", OWN + "/partitions/fire", {"dag_id": "daily", "partition_key": "1980-01-01", **LOOK}),
    ("POST", OWN + "/partitions/drop", {"dag_id": "daily", "partition_key": "1980-01-02", **LOOK}),
    ("POST", AIRFLOW + "/assets/events", {"asset_id": "{asset_id}"}),
    ("PATCH", A_TASK + "/{map_index}/hitlDetails", {"chosen_options": ["Approve"]}),
    *(
        ("PATCH", path + end, FAIL)
        for path in (A_TASK, A_TASK + "/{map_index}", A_RUN + "/taskGroupInstances/{group_id}")
        for end in ("/dry_run", "")
    ),
    ("POST", AIRFLOW + "/dags/{dag_id}/clearTaskInstances", {"dag_run_id": RUN, "dry_run": False}),
    ("POST", A_RUN + "/clear", {"dry_run": False}),
    ("PATCH", A_RUN, {"state": "failed"}),
    ("DELETE", A_RUN, None),
    ("POST", AIRFLOW + "/dags/{dag_id}/dagRuns", {"logical_date": None}),
    ("PATCH", AIRFLOW + "/variables/{variable_key}", {"key": "v0", "value": "y"}),
    ("DELETE", AIRFLOW + "/variables/{variable_key}", None),
    ("POST", AIRFLOW + "/variables", {"key": "v0", "value": "y"}),
    ("PATCH", AIRFLOW + "/connections/{connection_id}", CONNECTION),
    ("DELETE", AIRFLOW + "/connections/{connection_id}", None),
    ("POST", AIRFLOW + "/connections", CONNECTION),
    ("PATCH", AIRFLOW + "/pools/{pool_name}", {"pool": "p0", "slots": 3, "include_deferred": False}),
    ("DELETE", AIRFLOW + "/pools/{pool_name}", None),
    ("POST", AIRFLOW + "/pools", {"name": "p0", "slots": 3}),
    ("DELETE", OWN + "/definitions/{name}", None),
    ("PATCH", AIRFLOW + "/dags/{dag_id}", {"is_paused": True}),
    ("PATCH", AIRFLOW + "/dags?dag_id_pattern=sync_1", {"is_paused": True}),
    # While its DAG is paused, a backfill does not end.
    ("POST", AIRFLOW + "/backfills", DAYS | {"reprocess_behavior": "completed"}),
    ("PUT", AIRFLOW + "/backfills/{backfill_id}/cancel", None),
    ("DELETE", AIRFLOW + "/dags/{dag_id}", None),
]


def declared(api: Caller) -> dict[tuple[str, str], list[str]]:
    """Each route, with the query parameters that it needs."""
    return {
        (method.upper(), path): [
            each["name"] for each in route.get("parameters", []) if each["in"] == "query" and each["required"]
        ]
        for path, routes in api("GET", "/openapi.json")["paths"].items()
        for method, route in routes.items()
    }


def requests(api: Caller) -> Iterator[tuple[str, str, str, object]]:
    """In order: the method, the route's path, the address and the body."""
    routes, values = declared(api), VALUES | _ids(api)
    reads = [(method, path, None) for method, path in sorted(routes) if method == "GET"]
    for method, path, body in (*FIRST, *reads, *LAST):
        given = values | {
            k: v
            for part, other in OTHER_VALUES.items()
            if part in f"{method} {path} "
            for k, v in other.items()
        }
        query = {name: given[name] for name in routes.get((method, path), [])}
        query |= {"dag_id": "daily"} if re.search("/partitions/(calendar|detail)", path) else {}
        address = path.format_map({name: quote(str(value)) for name, value in given.items()})
        filled = {"asset_id": given["asset_id"]} if isinstance(body, dict) and "asset_id" in body else body
        yield method, path.partition("?")[0], address + f"?{urlencode(query)}" * bool(query), filled


def _ids(api: Caller) -> dict[str, Any]:
    def first(path: str, things: str, key: str) -> Any:
        return api("GET", AIRFLOW + path)[things][0][key]

    return {
        "asset_id": first("/assets?name_pattern=orders", "assets", "id"),
        "asset_alias_id": first("/assets/aliases", "asset_aliases", "id"),
        "event_log_id": first("/eventLogs", "event_logs", "event_log_id"),
        "import_error_id": first("/importErrors", "import_errors", "import_error_id"),
    }
