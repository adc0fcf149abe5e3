"""The files that did not load, or whose DAGs were refused, when they were last published or parsed."""

from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair.api.calls import ThisCall
from stillair.api.routing import AIRFLOW, Routes
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Limit,
    MaybePattern,
    Offset,
    OrderBy,
    Reply,
    is_found,
    ordered,
    page,
)
from stillair.engine.identities import number_for
from stillair.errors import NotFoundError
from stillair.operations.publishing.sources import all_sources
from stillair.records.sources import load_errors_of
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Import Error")

ORDERS = {
    # Airflow's ids rise with time.
    **dict.fromkeys(("id", "import_error_id", "timestamp"), attrgetter("timestamp")),
    **dict.fromkeys(("stacktrace", "stack_trace"), attrgetter("stack_trace")),
    **{name: attrgetter(name) for name in ("filename", "bundle_name")},
}


class ImportErrorResponse(Reply):
    import_error_id: int
    timestamp: datetime
    filename: str
    bundle_name: str
    stack_trace: str


class ImportErrorCollectionResponse(Reply):
    import_errors: list[ImportErrorResponse]
    total_entries: int


@routes.get("/importErrors")
def get_import_errors(
    call: ThisCall,
    limit: Limit = PAGE_DEFAULT,
    offset: Offset = 0,
    order_by: OrderBy = None,
    filename_pattern: MaybePattern = None,
    filename_prefix_pattern: MaybePattern = None,
    filename: Annotated[str | None, Query()] = None,
    bundle_name: Annotated[str | None, Query()] = None,
) -> ImportErrorCollectionResponse:
    """The files with errors, one entry for each

    `bundle_name` is the source that the file was published from.
    """
    found = [
        each
        for each in _all(call.store)
        if is_found(each.filename, filename_pattern, filename_prefix_pattern)
        and filename in (None, each.filename)
        and bundle_name in (None, each.bundle_name)
    ]
    shown = page(ordered(found, order_by or ["id"], ORDERS), limit, offset)
    return ImportErrorCollectionResponse(import_errors=list(shown), total_entries=len(found))


@routes.get("/importErrors/<import_error_id>")
def get_import_error(call: ThisCall, import_error_id: Annotated[int, Path()]) -> ImportErrorResponse:
    """One file's errors"""
    for each in _all(call.store):
        if each.import_error_id == import_error_id:
            return each
    raise NotFoundError(f"No file has the import_error_id {import_error_id}. It may have been mended.")


def _all(store: Store) -> list[ImportErrorResponse]:
    responses = []
    for source in all_sources(store):
        for file, group in groupby(load_errors_of(store, source), attrgetter("file")):
            errors = list(group)
            responses.append(
                ImportErrorResponse(
                    import_error_id=number_for("import error", source.name, file),
                    timestamp=max(error.at for error in errors),
                    filename=file,
                    bundle_name=source.name,
                    stack_trace=redacted("\n".join(map(str, errors))),
                )
            )
    return responses
