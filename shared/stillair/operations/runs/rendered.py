"""A try's rendered fields, which its worker puts in the log."""

import json
from datetime import timedelta

from stillair.documents import JsonObject
from stillair.operations.logs.search import Search
from stillair.records.logs import SKEW, group_of_try
from stillair.records.results import TryRecord
from stillair.runtime import Runtime

# A try renders before it does anything else, so a long one's log need not be searched to its end.
RENDERED_WITHIN = timedelta(minutes=15)


def rendered_fields(
    runtime: Runtime,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    record: TryRecord,
    ends_at: float,
) -> JsonObject:
    """Empty if the try has none, has not got so far, or its log has expired or is yet to arrive."""
    instance = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "map_index": map_index}
    wanted = {"action": "task_rendered", **instance, "try_number": record.number}
    since, until = record.started_at - SKEW, record.started_at + RENDERED_WITHIN
    search = Search(group_of_try(runtime, record), wanted, since, until, record.streams)
    for entries in filter(None, search.entries_by_page(runtime, ends_at)):
        # Some operators have theirs written again as they end. That is not worth another request.
        fields: JsonObject = json.loads(entries[-1].fields["rendered"])
        return fields
    return {}
